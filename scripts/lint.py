"""Gives each file to its linters. Start it through scripts/lint, which sets them up."""

import os
import subprocess
import sys
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parent.parent


def project_files() -> list[Path]:
    """Every file that git tracks or would track. An unpacked archive has no git to ask."""
    if (ROOT / ".git").exists():
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        names = subprocess.check_output(command, cwd=ROOT).split(b"\0")
        paths = {ROOT / os.fsdecode(name) for name in names}
    else:
        folders = [path for path in ROOT.iterdir() if not path.name.startswith("build")]
        paths = {path for folder in folders for path in folder.rglob("*")}
    return sorted(path for path in paths if path.is_file())


def select(files: list[Path], arguments: list[str]) -> list[Path]:
    chosen: set[Path] = set()
    for argument in arguments:
        matches = [file for file in files if file.is_relative_to(Path(argument).resolve())]
        if not matches:
            sys.exit(f"lint: {argument!r} is not a file or folder of the project")
        chosen.update(matches)
    return sorted(chosen)


def is_shell(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".sh" or file.readline(80) == b"#!/usr/bin/env bash\n"


def passes(command: list[str], files: list[Path]) -> bool:
    names = [str(file.relative_to(ROOT)) for file in files]
    return not files or subprocess.run(command + names, cwd=ROOT, check=False).returncode == 0


def main(arguments: list[str]) -> int:
    files = select(project_files(), arguments) if arguments else project_files()
    cpp = [file for file in files if file.suffix in {".h", ".cpp"}]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    module = [sys.executable, "-m"]
    results = {
        "clang-format": passes(["clang-format", "--dry-run", "--Werror"], cpp),
        "ruff check": passes([*module, "ruff", "check", "--quiet"], python),
        "ruff format": passes([*module, "ruff", "format", "--quiet", "--diff"], python),
        "mypy": passes([*module, "mypy", "--no-error-summary"], typed),
        "shellcheck": passes(["shellcheck", "--external-sources"], list(filter(is_shell, files))),
        "clang-tidy": tidy.check(ROOT, cpp),
    }
    failed = [name for name, passed in results.items() if not passed]
    print(f"lint: {', '.join(failed)} failed" if failed else "lint: clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
