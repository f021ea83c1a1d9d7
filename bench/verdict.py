"""From a comparison's records to its one verdict. What is missing or in doubt never promotes."""

import enum
import json
import math
import statistics
from dataclasses import dataclass, field

from records import Record, Workload

FEWEST_ROUNDS = 3
WEIR_FIELDS = ("build", "model_digest", "tokens_digest", "cpus_before", "cpus_after")


class Verdict(enum.IntEnum):
    """Each is the tool's exit status. 1 and 2 are left for a crash and a wrong call."""

    PROMOTE = 0
    RETAIN = 3
    REJECT = 4
    BLOCKED = 5


@dataclass(frozen=True)
class Limits:
    margin: float = 0.02  # A smaller difference is none.
    noise: float = 0.15  # The widest spread of a series that overlaps another.


@dataclass
class Series:
    """One program's rates in one phase. The percentiles are of time, so p95 is the slow end."""

    name: str
    rates: list[float]
    peak_bytes: int

    @property
    def p50(self) -> float:
        return statistics.median(self.rates)

    @property
    def p95(self) -> float:
        return sorted(self.rates, reverse=True)[math.ceil(0.95 * len(self.rates)) - 1]

    @property
    def spread(self) -> float:
        return (max(self.rates) - min(self.rates)) / self.p50

    def against(self, other: "Series", limits: Limits) -> str:
        apart = min(self.rates) > max(other.rates) or max(self.rates) < min(other.rates)
        if not apart and max(self.spread, other.spread) > limits.noise:
            return "noisy"
        gain = min(self.p50 / other.p50, self.p95 / other.p95) - 1
        return "better" if gain > limits.margin else "worse" if gain < -limits.margin else "level"


@dataclass
class Figure:
    label: str
    candidate: Series
    baselines: list[Series]


@dataclass
class Judgement:
    verdict: Verdict
    reasons: list[str]
    figures: list[Figure] = field(default_factory=list)


def distinct(records: list[Record], key: str) -> int:
    """How many values the runs of Weir gave for one field."""
    return len({json.dumps(r.weir[key]) for r in records if r.weir and r.weir.get(key)})


def faults(runs: list[Record], phase: str) -> list[str]:
    """Why one program's runs of one workload are not a whole series."""
    if errors := [run.error for run in runs if run.error]:
        return errors[:1]
    planned = max([FEWEST_ROUNDS] + [run.rounds for run in runs])
    valid = sum(run.rate(phase) is not None for run in runs)
    found = [f"it has {valid} of {planned} figures"] * (valid < max(planned, len(runs)))
    lines = [run.weir for run in runs if run.weir is not None]
    found += [f"it gave no {key}" for key in WEIR_FIELDS if not all(x.get(key) for x in lines)]
    found += ["its build changed"] * (distinct(runs, "build") > 1)
    return found


def gather(
    records: list[Record], names: list[str], workload: Workload, phase: str, missing: list[str]
) -> Figure | None:
    """The series that there are. What keeps any from being whole is added to `missing`."""
    series = {}
    for name in names:
        runs = [record for record in records if record.name == name]
        missing += [f"{name}, {workload.label(phase)}: {fault}" for fault in faults(runs, phase)]
        if rates := [rate for run in runs if (rate := run.rate(phase))]:
            series[name] = Series(name, rates, max(run.peak_bytes for run in runs))
    candidate = series.pop(names[0], None)
    return Figure(workload.label(phase), candidate, list(series.values())) if candidate else None


def judge(records: list[Record], limits: Limits) -> Judgement:
    candidates = list(dict.fromkeys(r.name for r in records if r.candidate))
    baselines = list(dict.fromkeys(r.name for r in records if not r.candidate))
    if len(candidates) != 1 or not baselines or candidates[0] in baselines:
        return Judgement(Verdict.BLOCKED, ["the records need one candidate and a baseline"])

    figures: list[Figure] = []
    changed: list[str] = []
    doubts: list[str] = []
    for workload in dict.fromkeys(record.workload for record in records):
        runs = [record for record in records if record.workload == workload]
        label = workload.label(workload.phases[-1])
        if distinct(runs, "model_digest") > 1:
            doubts.append(f"{label}: the runs of Weir had different models")
        elif distinct(runs, "tokens_digest") > 1:
            changed.append(f"{label}: the runs of Weir generated different tokens")
        for phase in workload.phases:
            if figure := gather(runs, candidates + baselines, workload, phase, doubts):
                figures.append(figure)
    lines = [record.weir for record in records if record.weir]
    if len({json.dumps(x.get(key)) for x in lines for key in ("cpus_before", "cpus_after")}) > 1:
        doubts.append("the CPUs' affinity, governor or frequency limits changed")

    outcomes: dict[str, list[str]] = {"better": [], "level": [], "worse": [], "noisy": []}
    for figure in figures:
        for baseline in figure.baselines:
            outcome = figure.candidate.against(baseline, limits)
            outcomes[outcome].append(f"{figure.label}: {outcome} against {baseline.name}")
    if changed:
        return Judgement(Verdict.REJECT, changed, figures)
    if doubts or outcomes["noisy"]:
        return Judgement(Verdict.BLOCKED, doubts + outcomes["noisy"], figures)
    if outcomes["worse"] or not outcomes["better"]:
        return Judgement(Verdict.RETAIN, outcomes["worse"] or ["nothing is better"], figures)
    return Judgement(Verdict.PROMOTE, outcomes["better"], figures)
