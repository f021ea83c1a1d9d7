"""Runs clang-tidy in parallel, and remembers what was clean in a cache that all checkouts share."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

# Warnings are the compiler's job, and clang does not know all of g++'s.
COMMAND = ["clang-tidy-22", "--quiet", "--extra-arg=-w"]
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
FOLDER = re.compile(r"(?:-I|-iquote)(.+)")
SYSTEMS = {"windows": "x86_64-windows-gnu", "macos": "aarch64-macos.14.0"}


@dataclass
class Unit:
    """A source file or a batch of them, with the arguments of each of its compilations."""

    source: Path
    build: str  # Whose database has its flags. With none, `arguments` are the flags.
    arguments: list[str] = field(default_factory=list)

    @cached_property
    def inputs(self) -> set[Path]:
        """The source and every project header that it may include, whatever the #ifs say."""
        search = [Path(flag[1]) for flag in map(FOLDER.fullmatch, self.arguments) if flag]
        found: set[Path] = set()
        waiting = [self.source]
        while waiting:
            path = waiting.pop().resolve()
            if path not in found and path.is_file():
                found.add(path)
                waiting += [at / name for name in includes(path) for at in [path.parent, *search]]
        return found

    def key(self, root: Path) -> str:
        """Changes with anything that the verdict depends on, but not with the checkout's place."""
        settings = [folder / ".clang-tidy" for folder in self.source.parents]
        files = self.inputs | {p for p in settings if p.is_relative_to(root) and p.is_file()}
        texts = {path: path.read_bytes().replace(bytes(root), b"") for path in files}
        hashes = [f"{path} {hashlib.sha256(text).hexdigest()}" for path, text in texts.items()]
        facts = [version(), *COMMAND, *self.arguments, *sorted(hashes)]
        return hashlib.sha256("\0".join(facts).replace(str(root), "").encode()).hexdigest()


@cache
def includes(path: Path) -> list[str]:
    return [os.fsdecode(name) for name in INCLUDE.findall(path.read_bytes())]


@cache
def version() -> str:
    banner = subprocess.check_output([COMMAND[0], "--version"], text=True)
    return next(line for line in banner.splitlines() if "version" in line)


def compilations(root: Path, build: str) -> dict[Path, Unit]:
    units: dict[Path, Unit] = {}
    for entry in json.loads((root / build / "compile_commands.json").read_bytes()):
        source = Path(entry["file"])
        units.setdefault(source, Unit(source, build)).arguments += shlex.split(entry["command"])
    return units


@cache
def flags_for_system(triple: str) -> list[str]:
    """The headers and macros that zig gives its Clang for that target."""
    command = [sys.executable, "-m", "ziglang", "c++", "-target", triple, "-E", "-xc++", os.devnull]
    verbose = os.environ | {"ZIG_VERBOSE_CC": "1"}
    log = subprocess.run(command, env=verbose, capture_output=True, text=True, check=True).stderr
    found = re.findall(r"(?<= )(-isystem \S+|-target \S+|-D\S+|-nostdinc\S*)", log)
    return [word for flag in found for word in flag.split()]


def unit_apart(root: Path, source: Path) -> Unit:
    """For a source of another system, or one that stands in for a missing library."""
    flags = ["-std=c++20", f"-I{root}/include", f"-I{root}/src"]
    if source.parent.name in SYSTEMS:
        flags += ["-DNOMINMAX", *flags_for_system(SYSTEMS[source.parent.name])]
    return Unit(source, "", flags)


def units_for(root: Path, files: list[Path], build: str) -> list[Unit]:
    """The sources among `files`, and for each other file, a unit that includes it."""
    units = compilations(root, build)
    crossed = []
    if (root / "build-arm/compile_commands.json").is_file():
        # Arm's own sources, and those that have a part for it.
        for source, unit in compilations(root, "build-arm").items():
            if source not in units:
                units[source] = unit
            elif source in files and re.search(rb"__(aarch64|x86_64)__", source.read_bytes()):
                crossed.append(unit)

    for file in files:
        is_apart = file.parent.name in SYSTEMS or file.name.startswith("no_")
        if is_apart and file.suffix == ".cpp":
            units[file] = unit_apart(root, file)

    chosen = [units[file] for file in files if file in units] + crossed
    covered = {path for unit in chosen for path in unit.inputs}
    unused = []
    for file in files:
        if file in covered:
            continue
        if user := next((unit for unit in units.values() if file in unit.inputs), None):
            chosen.append(user)
            covered |= user.inputs
        else:
            unused.append(file.relative_to(root))
    if unused:
        print("clang-tidy: skipping what this build does not use:", *unused)
    return chosen


def check(root: Path, files: list[Path], build: str) -> bool:
    clean = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir/tidy"
    clean.mkdir(parents=True, exist_ok=True)

    def passes(unit: Unit) -> bool:
        key = unit.key(root)
        command = [*COMMAND, str(unit.source)]
        command += ["-p", unit.build] if unit.build else ["--", *unit.arguments]
        result = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + result.stderr, end="", flush=True)
        elif unit.key(root) == key:  # Nothing was edited meanwhile.
            (clean / key).touch()
        return result.returncode == 0

    units = units_for(root, files, build)
    stale = [unit for unit in units if not (clean / unit.key(root)).exists()]
    print(f"clang-tidy: {len(stale)} to check, {len(units) - len(stale)} known clean", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(passes, stale)))
