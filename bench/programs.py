"""Runs a workload on one benchmark program, and reads what it printed."""

import itertools
import json
import os
import re
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

from records import Record, Workload


class RunError(Exception):
    pass


def is_sanitized(program: str) -> bool:
    """A sanitizer's own memory is in no plan, and it holds on to what is freed."""
    return bool(re.search(b"__[at]san_init", Path(program).read_bytes()))


def execute(command: list[str], timeout: float) -> tuple[str, str, int]:
    """The command's standard output, its log, and the most memory that it held."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=log)
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            late = timer.finished.is_set()
            timer.cancel()
            process.kill()
        output.seek(0)
        log.seek(0)
        printed, logged = (file.read().decode(errors="replace") for file in (output, log))
        if process.returncode != 0:
            last = logged.strip().rpartition("\n")[2]
            ending = f"ran past {timeout:g} s" if late else f"exited with {process.returncode}"
            raise RunError(f"it {ending}: {last[:200]!r}")
        return printed, logged, usage.ru_maxrss * 1024


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise RunError(f"it ran with {what} {found!r}, not {wanted!r}")


class Program(ABC):
    """A command with its model and settings, to which a workload's flags are added."""

    reports_in_log = False

    def __init__(self, command: list[str], threads: int):
        self.command = command
        self.threads = threads

    def can_run(self, workload: Workload) -> bool:
        return True

    def tune(self, workload: Workload, trials: int, timeout: float) -> "Program":
        """This program at the best settings that it can find for the workload."""
        return self

    @abstractmethod
    def flags(self, workload: Workload) -> list[str]:
        """One string for each process that the workload takes."""

    @abstractmethod
    def read(self, output: str, record: Record) -> None:
        """Adds one process's figures, if it did the work that it was asked for."""

    def measure(self, record: Record, timeout: float) -> None:
        self.run(self.flags(record.workload), record, timeout)

    def run(self, processes: list[str], record: Record, timeout: float) -> None:
        try:
            for flags in processes:
                record.commands.append(self.command + flags.split())
                output, log, peak = execute(record.commands[-1], timeout)
                record.peak_bytes = max(record.peak_bytes, peak)
                self.read(f"{output}\n{log}" if self.reports_in_log else output, record)
        except (RunError, OSError) as error:
            record.error = str(error)
        except (ValueError, LookupError, TypeError) as error:
            record.error = f"its output cannot be read: {error!r}"


class Weir(Program):
    def flags(self, workload: Workload) -> list[str]:
        sizes = " ".join(f"--{name} {value}" for name, value in vars(workload).items())
        return [f"{sizes} --threads {self.threads} --repeat 1 --no-ceilings --json"]

    def read(self, output: str, record: Record) -> None:
        workload = record.workload
        record.weir = line = dict(json.loads(output))
        expect("threads", line["threads"], self.threads)
        expect("prompt_n", line["prompt_n"], max(workload.read, 1) * workload.streams)
        expect("predicted_n", line["predicted_n"], max(workload.generate, 1) * workload.streams)
        record.rates = {
            "prefill": line["prompt_per_second"],
            "decode": line["predicted_per_second"],
        }


class LlamaBench(Program):
    """One stream. llama.cpp's takes a depth with -d, and ik_llama.cpp's with -gp."""

    # Of both projects. Each is tried if the program has it, and the command does not.
    SETTINGS = ("-rtr 1", "-fa 0", "-fa 1", "-ub 256", "-mqkv 1", "-muge 1", "-thp 1", "-ctk q8_0")

    def __init__(self, command: list[str], threads: int, best: dict[str, str] | None = None):
        super().__init__(command, threads)
        self.best = best or {}  # More flags, for each phase.

    @cached_property
    def usage(self) -> str:
        try:
            done = subprocess.run([self.command[0], "--help"], capture_output=True, timeout=60)
        except (OSError, subprocess.SubprocessError):
            return ""  # Its runs will say why.
        return done.stdout.decode(errors="replace")

    def can_run(self, workload: Workload) -> bool:
        return workload.streams == 1

    def tune(self, workload: Workload, trials: int, timeout: float) -> Program:
        """Each setting takes turns with the best so far, since a machine's speed drifts."""
        best = dict.fromkeys(workload.phases, "")
        for phase, setting in itertools.product(best, self.SETTINGS):
            flag = setting.split()[0]
            if not self.is_open(flag) or flag in best[phase].split():
                continue
            sums = {best[phase]: 0.0, f"{best[phase]} {setting}": 0.0}
            for trial in range(trials):
                for more in reversed(sums) if trial % 2 else sums:
                    record = Record("", False, workload, trials)
                    self.run([self.test(workload, phase) + more], record, timeout)
                    sums[more] += record.rate(phase) or 0
            best[phase] = max(sums, key=sums.__getitem__)
        return LlamaBench(self.command, self.threads, best)

    def is_open(self, flag: str) -> bool:
        """Whether the program has the flag, and the command has it under neither of its names."""
        names = re.search(rf"({flag}), *(--[\w-]+)", self.usage)
        return names is not None and not set(names.groups()) & set(self.command)

    def test(self, workload: Workload, phase: str) -> str:
        if phase == "prefill":
            sizes = f"-p {workload.read} -n 0"
        elif "--n-depth" in self.usage:
            sizes = f"-p 0 -n {workload.generate} -d {workload.read}"
        else:
            sizes = f"-p 0 -n 0 -gp {workload.read},{workload.generate}"
        return f"{sizes} -t {self.threads} -r 1 -o json"

    def flags(self, workload: Workload) -> list[str]:
        return [self.test(workload, phase) + self.best.get(phase, "") for phase in workload.phases]

    def read(self, output: str, record: Record) -> None:
        (test,) = json.loads(output[output.index("[\n") :])  # Some builds log to standard output.
        expect(
            "n_prompt + n_depth", test["n_prompt"] + test.get("n_depth", 0), record.workload.read
        )
        if test["n_gen"]:
            expect("n_gen", test["n_gen"], record.workload.generate)
        record.rates["decode" if test["n_gen"] else "prefill"] = test["avg_ts"]


class LlamaBatchedBench(Program):
    """Any number of streams. Both projects print the same table, and only one has JSON."""

    reports_in_log = True  # As ik_llama.cpp's does.

    def flags(self, workload: Workload) -> list[str]:
        read, streams = max(workload.read, 1), workload.streams
        context = -(-(read + workload.generate) // 256) * 256 * streams
        sizes = f"-npp {read} -ntg {workload.generate} -npl {streams} -c {context}"
        return [f"{sizes} -t {self.threads} -tb {self.threads}"]

    def read(self, output: str, record: Record) -> None:
        table = [line.split("|")[1:-1] for line in output.splitlines() if line.startswith("|")]
        if len(table) != 3:
            raise RunError("it printed no table with one result")
        row = {name.strip(): float(value) for name, value in zip(table[0], table[2], strict=True)}
        expect("PP", row["PP"], max(record.workload.read, 1))
        expect("TG", row["TG"], record.workload.generate)
        expect("B", row["B"], record.workload.streams)
        rates = {"prefill": row["S_PP t/s"], "decode": row["S_TG t/s"]}
        record.rates = {phase: rates[phase] for phase in record.workload.phases}


def recognise(command: list[str], threads: int) -> Program:
    if command[1:2] == ["bench"]:
        return Weir(command, threads)
    if command and Path(command[0]).name == "llama-bench":
        return LlamaBench(command, threads)
    if command and Path(command[0]).name == "llama-batched-bench":
        return LlamaBatchedBench(command, threads)
    raise ValueError(
        f"{' '.join(command)!r} is not `weir bench`, llama-bench or llama-batched-bench"
    )
