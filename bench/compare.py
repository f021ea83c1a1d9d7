"""Times a build of Weir against another, or against its rivals, and gives one verdict.

`run` interleaves the programs and judges them. `judge` does so again from saved records.
docs/internals/benchmarking.md has examples and the rules.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import chart
from programs import Program, Weir, recognise
from records import Record, Workload
from verdict import FEWEST_ROUNDS, Judgement, Limits, judge


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    run = verbs.add_parser("run", help="measure, then judge")
    pair = ("NAME", "COMMAND")
    run.add_argument("--candidate", nargs=2, metavar=pair, required=True, help="`weir bench MODEL`")
    run.add_argument(
        "--baseline",
        nargs=2,
        metavar=pair,
        required=True,
        action="append",
        help="`weir bench`, llama-bench or llama-batched-bench, with its model and flags; "
        "of a NAME's commands, the first that can run a workload does",
    )
    run.add_argument(
        "--workload",
        action="append",
        help="such as depth=0,prompt=512,generate=128,streams=1, which is the default",
    )
    run.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    run.add_argument("--rounds", type=int, default=5)
    run.add_argument("--trials", type=int, default=2, help="of each of a rival's settings")
    run.add_argument("--timeout", type=float, default=1800, help="seconds for one process")
    run.add_argument("--records", type=Path, help="add a JSON line to this file for each run")
    saved = verbs.add_parser("judge", help="judge saved records")
    saved.add_argument("files", type=Path, nargs="+", metavar="RECORDS")
    for verb in (run, saved):
        verb.add_argument("--margin", type=float, default=Limits.margin, help="the least gain")
        verb.add_argument("--noise", type=float, default=Limits.noise, help="the widest spread")
        verb.add_argument("--chart", type=Path, help="draw the medians in this SVG file")
        verb.add_argument("--caption", default="", help="the chart's last line")
    return parser


def schedule(arguments: argparse.Namespace) -> list[tuple[Program, Record]]:
    """Every run in order. Each round starts with the next program, so drift favours none."""
    if arguments.rounds < 1 or arguments.threads < 1:
        raise ValueError("--rounds and --threads must be at least 1")
    candidate = arguments.candidate[0]
    entrants: dict[str, list[Program]] = {}
    for name, command in [arguments.candidate, *arguments.baseline]:
        entrants.setdefault(name, []).append(recognise(shlex.split(command), arguments.threads))
    if [type(program) for program in entrants[candidate]] != [Weir]:
        raise ValueError("the candidate must be `weir bench`, under a name of its own")

    runs = []
    for workload in map(Workload.parse, arguments.workload or ["prompt=512,generate=128"]):
        chosen = []
        for name, programs in entrants.items():
            able = [program for program in programs if program.can_run(workload)]
            if not able:
                raise ValueError(f"{name} needs a llama-batched-bench command for several streams")
            chosen.append((name, able[0].tune(workload, arguments.trials, arguments.timeout)))
        for _ in range(arguments.rounds):
            for name, program in chosen:
                runs.append((program, Record(name, name == candidate, workload, arguments.rounds)))
            chosen = chosen[1:] + chosen[:1]
    return runs


def measure(arguments: argparse.Namespace) -> Iterator[Record]:
    runs = schedule(arguments)
    if arguments.rounds < FEWEST_ROUNDS:
        print(f"a verdict needs {FEWEST_ROUNDS} rounds in all", file=sys.stderr)
    with open(arguments.records or os.devnull, "a", encoding="utf-8") as file:
        for number, (program, record) in enumerate(runs, 1):
            program.measure(record, arguments.timeout)
            print(record.line(), end="", file=file, flush=True)
            workload = record.workload
            rates = [f"{workload.label(p)}: {record.rate(p) or 0:.1f}" for p in workload.phases]
            result = record.error or ", ".join(rates)
            print(f"[{number}/{len(runs)}] {record.name}: {result}", file=sys.stderr)
            yield record


def load(files: list[Path]) -> list[Record]:
    return [Record.parse(line) for file in files for line in file.read_text().splitlines()]


def report(records: list[Record], judgement: Judgement) -> None:
    print("| Tokens a second | Program | p50 | p95 | Spread | Peak MiB | Candidate's p50 over it |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    for figure in judgement.figures:
        for series in [figure.candidate, *figure.baselines]:
            ratio = "" if series is figure.candidate else f"{figure.candidate.p50 / series.p50:.2f}"
            cells = [figure.label, series.name, f"{series.p50:.1f}", f"{series.p95:.1f}"]
            cells += [f"{series.spread:.0%}", f"{series.peak_bytes >> 20}", ratio]
            print("|", " | ".join(cells), "|")
    rivals = (shlex.join(c) for record in records if not record.weir for c in record.commands)
    print(
        "",
        *dict.fromkeys(rivals),
        *judgement.reasons,
        f"verdict: {judgement.verdict.name.lower()}",
        sep="\n",
    )


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    if not (arguments.margin >= 0 and arguments.noise >= 0):
        parser.error("--margin and --noise must be at least 0")
    try:
        records = list(measure(arguments)) if arguments.verb == "run" else load(arguments.files)
        judgement = judge(records, Limits(arguments.margin, arguments.noise))
        report(records, judgement)
        if arguments.chart:
            arguments.chart.write_text(chart.draw(judgement.figures, arguments.caption), "utf-8")
    except (ValueError, OSError) as error:
        parser.error(str(error))
    return judgement.verdict


if __name__ == "__main__":
    sys.exit(main())
