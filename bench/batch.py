"""Times `weir batch` against the engine's own batched rates, or watches its memory.

    python3 bench/batch.py decisions|extraction MODEL [--rows 200] [OPTIONS OF WEIR]
    python3 bench/batch.py memory random:tiny [--rows 1000000]

The engine's time is that of the tokens which the batch computed, at `weir bench`'s rates: that
of a whole chunk for prefill, and of 32 short streams for decode. Some rows are then run alone, and
must be equal.
"""

import argparse
import json
import random
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from programs import execute

PROMPT = "Give the customer's name and the product as JSON.\n\n{line}"
TEXT = {"type": "string", "maxLength": 40}
SCHEMA = {"properties": {"name": TEXT, "product": TEXT}, "required": ["name", "product"]}
TEAMS = dict.fromkeys(["billing", "technical", "sales"])
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team should take this?", "criteria": TEAMS},
    "upset": {"type": "noul", "instructions": "Is the customer upset?"},
}
SUMMARY = r"rows in ([\d.]+) s; prompt (\d+) tokens \((\d+) reused\); replies (\d+)"


def ticket(number: int) -> str:
    pick = random.Random(number).choice
    return (
        f"Order {number}: {pick(['Ana', 'Bo', 'Chidi', 'Dara', 'Emil'])} writes that the "
        f"{pick(['lamp', 'kettle', 'router', 'bicycle', 'desk'])} "
        f"{pick(['came late', 'was billed twice', 'does not work', 'is lovely'])}, and asks for "
        f"{pick(['a refund', 'a new one', 'a call today', 'the price of two more'])}."
    )


@dataclass
class Job:
    weir: str
    model: list[str]  # With its options.
    folder: Path

    def file(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def call(self, command: str, *arguments: str) -> tuple[str, str, int]:
        return execute([self.weir, command, *self.model, *arguments], timeout=7200)

    def batch(self, rows: int, *options: str) -> tuple[list[float], int]:
        """The figures of its summary, and its peak memory."""
        with (self.folder / "rows.txt").open("w") as file:
            file.writelines(ticket(number) + "\n" for number in range(rows))
        (self.folder / "out.jsonl").unlink(missing_ok=True)
        paths = [str(self.folder / "rows.txt"), "--out", str(self.folder / "out.jsonl")]
        _, log, peak = self.call("batch", *paths, *options)
        return [float(figure) for figure in re.findall(SUMMARY, log)[0]], peak

    def rates(self, *options: str) -> tuple[float, float]:
        printed = self.call("bench", "--json", "--no-ceilings", "--repeat", "3", *options)[0]
        runs = [json.loads(line) for line in printed.splitlines()]
        return (
            median(run["prompt_per_second"] for run in runs),
            median(run["predicted_per_second"] for run in runs),
        )


def time_rows(job: Job, rows: int, repeat: int, decides: bool) -> None:
    schema = job.file(
        "schema.json", json.dumps(SCHEMA | {"additionalProperties": False, "type": "object"})
    )
    asked = ["--schema", schema, "--temperature", "0", "--no-think"]
    questions = ["--questions", job.file("questions.json", json.dumps(QUESTIONS))]
    for _ in range(repeat):
        options = questions if decides else ["--prompt", PROMPT, *asked]
        (seconds, prompt, reused, replies), _ = job.batch(rows, *options)
        prefill = job.rates("--prompt", "512", "--generate", "2")[0]
        decode = job.rates("--streams", "32", "--prompt", "16", "--generate", "64")[1]
        # Prefill gives each reply its first token.
        own = (prompt - reused) / prefill + max(0, replies - rows) / decode
        print(f"{seconds:.2f} s; the engine's own time is {own:.2f} s: {own / seconds:.1%}")

    def alone(text: str) -> Any:
        if not decides:
            return json.loads(job.call("run", PROMPT.replace("{line}", text), *asked)[0])
        request = job.file("request.json", json.dumps({"state": text, "questions": QUESTIONS}))
        return json.loads(job.call("decide", request)[0])["answers"]

    results = [json.loads(line) for line in (job.folder / "out.jsonl").read_text().splitlines()]
    sample = results[:: max(1, rows // 10)]
    if differing := [each["row"] for each in sample if each["output"] != alone(each["input"])]:
        raise SystemExit(f"rows {differing} differ from their lone runs")
    print(f"{len(sample)} rows equal their lone runs")


def watch_memory(job: Job, rows: int) -> None:
    for count in (rows // 100, rows // 10, rows):
        (seconds, *_), peak = job.batch(count, "--raw", "--max-tokens", "1")
        print(f"{count:,} rows: {seconds:.1f} s, {peak / 2**20:.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("measure", choices=["decisions", "extraction", "memory"])
    parser.add_argument("model")
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    parser.add_argument("--rows", type=int, help="(200, or a million for memory)")
    parser.add_argument("--repeat", type=int, default=3, help="(3)")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        job = Job(arguments.weir, [arguments.model, *options], Path(folder))
        if arguments.measure == "memory":
            watch_memory(job, arguments.rows or 1_000_000)
        else:
            time_rows(
                job, arguments.rows or 200, arguments.repeat, arguments.measure == "decisions"
            )


if __name__ == "__main__":
    main()
