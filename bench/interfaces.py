"""Times each feature through each interface, beside the engine's own time or the best library's.

    ~/.cache/weir/venv/bin/python bench/interfaces.py [--only chat tools ...]

It fails if an interface adds more than 10% and 5 ms. It needs what scripts/test builds and fetches,
and a hub for `pull`.
"""

import argparse
import contextlib
import functools
import itertools
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jobs
import ways
from jobs import FEATURES, Json
from serve import serving
from servers import Server
from ways import PROTOCOLS, Call

SHARE, LEAST_SECONDS = 0.10, 0.005
SCALES = {"small": 1, "large": 10}
CACHE = 256 << 20  # It is soon full, as an old server's is. One that grows waits for new memory.
COMMAND_LINE = "Command line"
PULL = """import sys, huggingface_hub
huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=["model.safetensors", "[cgt]*.json"])
"""


@dataclass
class Figure:
    """A busy machine only ever slows a run, so each side's best stands."""

    seconds: float = math.inf
    own: float = math.inf

    def add(self, seconds: float, own: float) -> None:
        self.seconds, self.own = min(self.seconds, seconds), min(self.own, own)

    def is_within(self) -> bool:
        return self.seconds - self.own <= max(SHARE * self.own, LEAST_SECONDS)


def timed(call: Call) -> tuple[float, Any]:
    began = time.perf_counter()
    output = call()
    return time.perf_counter() - began, output


class Bench:
    def __init__(self, build: Path, folder: Path, held: contextlib.ExitStack):
        self.build, self.folder, self.held = build, folder, held
        self.weir, self.model = str(build / "weir"), str(folder / "model")
        os.environ["HF_HUB_CACHE"] = str(folder / "hub")
        pipes: Json = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.program = held.enter_context(subprocess.Popen([build / "bench/interfaces"], **pipes))

    @functools.cached_property
    def module(self) -> Any:
        sys.path.insert(0, str(self.build / "python"))
        import weir

        return weir.load(self.model, draft="none", streams=32, cache_size=CACHE)

    @functools.cached_property
    def server(self) -> Server:
        return self.serve(self.model)

    @functools.cached_property
    def switcher(self) -> Server:
        """It has two models, and memory for one."""
        (self.folder / "other").unlink(missing_ok=True)
        (self.folder / "other").symlink_to(self.model)
        size = sum(file.stat().st_size for file in Path(self.model).iterdir())
        return self.serve(self.model, str(self.folder / "other"), f"--memory={size + (800 << 20)}")

    def serve(self, model: str, *more: str) -> Server:
        options = [*more, "--draft=none", f"--cache-size={CACHE}"]
        settings = argparse.Namespace(weir=self.weir, model=model, clients=32, options=options)
        return self.held.enter_context(serving(settings))

    def clear(self) -> None:
        for name in "hub", "copy":
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def in_cpp(self, job: Json) -> Json:
        self.clear()
        assert self.program.stdin and self.program.stdout
        print(json.dumps(job), file=self.program.stdin, flush=True)
        return dict(json.loads(self.program.stdout.readline() or sys.exit("the C++ side failed")))

    def reference(self, job: Json, cold: bool) -> Json:
        """The C++ API's run. Its `own` is a library's time, where there is one to compare with."""
        if cold and job["kind"] not in ("pull", "quantize"):
            # A virtual machine is slow to give memory that was not used just now.
            self.in_cpp(job | {"cold": True})
        run = self.in_cpp(job | {"cold": cold})
        if job["kind"] == "tokenize":
            from tokenizers import Tokenizer

            loading, library = timed(lambda: Tokenizer.from_file(f"{self.model}/tokenizer.json"))
            run["own"] = cold * loading + timed(lambda: library.encode_batch_fast([job["text"]]))[0]
        if job["kind"] == "pull":
            self.clear()
            command = [sys.executable, "-c", PULL, job["model"]]
            run["own"] = timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]
        return run

    def call(self, way: str, feature: str, job: Json) -> Call | None:
        if feature == "switching":
            if way not in PROTOCOLS or not PROTOCOLS[way](job):
                return None
            away = job | {"kind": "embed", "texts": ["a"], "model": f"{self.folder}/other"}
            load_the_other = ways.over_http(self.switcher, "OpenAI", away)
            assert load_the_other and load_the_other()
            return ways.over_http(self.switcher, way, job)
        if way == COMMAND_LINE:
            return ways.command_line(self.weir, job, self.folder)
        if feature in ("pull", "quantize", "eval"):
            return None
        return (
            ways.over_http(self.server, way, job)
            if way in PROTOCOLS
            else ways.python(self.module, job)
        )

    def measure(self, feature: str, job: Json, figures: dict[str, Figure]) -> None:
        """One round. Each call has a new salt, so that it finds nothing in the cache."""

        def salted() -> Json:
            return {"model": self.model, "cache_salt": str(time.time_ns())} | job

        is_cold = feature in ("switching", "pull", "quantize")
        reference = functools.cache(lambda cold: self.reference(salted(), cold))
        run = reference(is_cold)
        figures.setdefault("C++", Figure()).add(run["seconds"], run["own"])
        for way in [COMMAND_LINE, "Python", *PROTOCOLS]:
            if call := self.call(way, feature, salted() | {"count": run["count"]}):
                own = reference(is_cold or way == COMMAND_LINE)["own"]
                self.clear()
                seconds, output = timed(call)
                if (made := ways.count(job, output)) != run["count"]:
                    raise SystemExit(f"{feature}: {way} made {made}, and C++ {run['count']}")
                figures.setdefault(way, Figure()).add(seconds, own)


def prepare(folder: Path, weir: Path, layers: int) -> None:
    if not (folder / "source").exists():
        jobs.write_model(folder / "source", layers)
    if not (folder / "model").exists():
        (folder / "text.txt").write_text(jobs.PROSE[:1000])
        words = [f"{folder}/source", f"{folder}/model", f"--calibration={folder}/text.txt"]
        subprocess.run(
            [weir, "quantize", *words, "--no-mtp", "--quiet"], check=True, capture_output=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--layers", type=int, default=24, help="fewer make a gap stand out (24)")
    parser.add_argument("--rounds", type=int, default=6, help="the most; the least is 2 (6)")
    parser.add_argument("--folder", type=Path, help="keeps the model for another run")
    arguments = parser.parse_args()
    print("| Feature | Size | Interface | ms | Engine or library | Added | Share |")
    print("| --- | --- | --- | --: | --: | --: | --: |")
    misses = 0
    with contextlib.ExitStack() as held:
        folder = arguments.folder or Path(held.enter_context(tempfile.TemporaryDirectory()))
        prepare(folder, arguments.build / "weir", arguments.layers)
        bench = Bench(arguments.build, folder, held)
        for feature, (size, scale) in itertools.product(arguments.only, SCALES.items()):
            figures: dict[str, Figure] = {}
            job = FEATURES[feature](jobs.Draw(folder, scale, random.Random(feature + size)))
            for done in range(1, arguments.rounds + 1):
                bench.measure(feature, job, figures)
                if done >= 2 and all(figure.is_within() for figure in figures.values()):
                    break
            for way, figure in figures.items():
                seconds, own = 1000 * figure.seconds, 1000 * figure.own
                share = f"{seconds / own - 1:+.0%}{'' if figure.is_within() else ' (too much)'}"
                cells = [feature, size, way, f"{seconds:.0f} | {own:.0f} | {seconds - own:.0f}"]
                print("|", " | ".join(cells), "|", share, "|", flush=True)
                misses += not figure.is_within()
        bench.clear()
    if misses:
        raise SystemExit(f"in {misses} rows, the interface adds more than 10% and 5 ms")


if __name__ == "__main__":
    main()
