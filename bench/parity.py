"""Fails unless one build of weir comes within a margin of another's speed, in prefill and decode.

A busy machine only ever slows a run. So the builds run in turn, each figure is its best so far, and
the rounds end once the candidate has caught up.
"""

import argparse
import os
import sys

from programs import Weir
from records import PHASES, Record, Workload

WORKLOAD = Workload(prompt=512, generate=64)


def measure(program: str, settings: list[str]) -> dict[str, float]:
    record = Record(program, True, WORKLOAD, 1)
    Weir([program, "bench", *settings], len(os.sched_getaffinity(0))).measure(record, 600)
    return sys.exit(f"{program}: {record.error}") if record.error else record.rates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidate")
    parser.add_argument("baseline")
    parser.add_argument("settings", nargs=argparse.REMAINDER, help="a model and its options")
    parser.add_argument("--margin", type=float, default=0.03)
    parser.add_argument("--rounds", type=int, default=20, help="the most; the least is 3")
    options = parser.parse_args()

    ours, theirs = dict.fromkeys(PHASES, 0.0), dict.fromkeys(PHASES, 0.0)
    for rounds in range(1, options.rounds + 1):
        for program, best in [(options.candidate, ours), (options.baseline, theirs)]:
            for name, rate in measure(program, options.settings).items():
                best[name] = max(best[name], rate)
        is_level = all(ours[name] >= (1 - options.margin) * theirs[name] for name in PHASES)
        if is_level and rounds >= 3:
            break
    for name in PHASES:
        rates = f"{ours[name]:.1f} against {theirs[name]:.1f} tokens a second"
        print(f"{name}: {ours[name] / theirs[name]:.3f} ({rates}, {rounds} rounds)")
    return 0 if is_level else 1


if __name__ == "__main__":
    sys.exit(main())
