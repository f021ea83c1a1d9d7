"""What a comparison asks of each program, and what it keeps of each run."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any

PHASES = ("prefill", "decode")


@dataclass(frozen=True)
class Workload:
    """As in `weir bench`: each stream reads `depth + prompt` tokens, and then generates."""

    prompt: int = 0
    generate: int = 0
    depth: int = 0
    streams: int = 1

    @staticmethod
    def parse(text: str) -> "Workload":
        """From the form "prompt=512,generate=128"."""
        names = [each.name for each in fields(Workload)]
        pairs = [item.partition("=") for item in text.split(",")]
        if not all(name in names and value.isdecimal() for name, _, value in pairs):
            raise ValueError(f"{text!r} is not a list of NAME=N, with names from {names}")
        workload = Workload(**{name: int(value) for name, _, value in pairs})
        if not workload.phases or workload.generate == 1 or workload.streams == 0:
            raise ValueError(f"{text!r} needs a stream, and a prompt or 2 tokens to generate")
        return workload

    @property
    def read(self) -> int:
        return self.depth + self.prompt

    @property
    def phases(self) -> list[str]:
        return [phase for phase, n in zip(PHASES, (self.prompt, self.generate), strict=True) if n]

    def label(self, phase: str) -> str:
        parts = [f"{phase} {self.read if phase == 'prefill' else self.generate}"]
        parts += [f"after {self.read}"] * (phase == "decode" and self.read > 0)
        parts += [f"× {self.streams} streams"] * (self.streams > 1)
        return " ".join(parts)


@dataclass
class Record:
    """One run of one program. A run that failed has an `error`."""

    name: str
    candidate: bool
    workload: Workload
    rounds: int  # How many such runs were planned.
    commands: list[list[str]] = field(default_factory=list)
    rates: dict[str, float] = field(default_factory=dict)  # Tokens a second, by phase.
    peak_bytes: int = 0
    weir: dict[str, Any] | None = None  # The line that `weir bench` printed.
    error: str | None = None

    def line(self) -> str:
        return json.dumps(asdict(self)) + "\n"

    @staticmethod
    def parse(line: str) -> "Record":
        try:
            members = json.loads(line)
            return Record(**members | {"workload": Workload(**members["workload"])})
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{line[:60]!r} is not a record") from error

    def rate(self, phase: str) -> float | None:
        """The phase's rate, if it is one that a clock could have given."""
        rate = self.rates.get(phase)
        valid = isinstance(rate, int | float) and math.isfinite(rate) and rate > 0
        return rate if valid and not self.error else None
