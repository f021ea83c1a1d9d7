"""Gives each file to its linters. Start it through scripts/lint, which sets them up."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parent.parent
CLANG_FORMAT = "clang-format-14"  # Versions disagree about the same file.
DENO_LINT = [sys.executable, "-m", "deno", "lint", "--no-config"]
DENO_LINT += ["--rules-include=no-undef,eqeqeq", "--rules-exclude=no-window,no-window-prefix"]
# What the page takes from the browser and Deno lacks, and the libraries that it loads.
PAGE_GLOBALS = ["document", "matchMedia", "NodeFilter", "DOMPurify", "hljs", "katex", "marked"]
PAGE_GLOBALS += ["requestAnimationFrame", "cancelAnimationFrame", "indexedDB", "IDBKeyRange"]


def git_files(*arguments: str) -> set[Path]:
    names = subprocess.check_output(["git", *arguments, "-z"], cwd=ROOT).split(b"\0")
    return {ROOT / os.fsdecode(name) for name in names}


def uncommitted() -> set[Path]:
    new = git_files("ls-files", "--others", "--exclude-standard")
    return new | git_files("diff", "--name-only", "HEAD")


def project_files() -> list[Path]:
    """Every file that git tracks or would track. An unpacked archive has no git to ask."""
    if (ROOT / ".git").exists():
        paths = git_files("ls-files", "--cached", "--others", "--exclude-standard")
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


def lint_javascript(files: list[Path]) -> bool:
    """Deno's linter. It cannot be told a browser's globals, so its reports of those are dropped."""
    if not files:
        return True
    result = subprocess.run([*DENO_LINT, "--json", *files], stdout=subprocess.PIPE, check=False)
    report = json.loads(result.stdout)
    allowed = {f"{name} is not defined" for name in PAGE_GLOBALS}
    faults = [f"{error['file_path']}: {error['message']}" for error in report["errors"]]
    faults += [
        f"{each['filename'].removeprefix('file://')}:{each['range']['start']['line']}: "
        f"{each['message']} [{each['code']}]"
        for each in report["diagnostics"]
        if each["message"] not in allowed
    ]
    for fault in faults:
        print(fault, flush=True)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/lint")
    parser.add_argument("paths", nargs="*", metavar="FILE|FOLDER", help="default: the checkout")
    parser.add_argument("--fix", action="store_true", help="first reformat, and apply safe fixes")
    parser.add_argument("--changed", action="store_true", help="only what is not yet committed")
    parser.add_argument("--build", default="build", help="where clang-tidy finds each file's flags")
    options = parser.parse_args()

    files = select(project_files(), options.paths) if options.paths else project_files()
    if options.changed:
        if not (ROOT / ".git").exists():
            parser.error("--changed needs a git checkout")
        files = sorted(uncommitted().intersection(files))
    cpp = [file for file in files if file.suffix in {".h", ".cpp"}]
    cuda = [file for file in files if file.suffix in {".cu", ".cuh"}]
    javascript = [file for file in files if file.suffix == ".js"]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    ruff = [sys.executable, "-m", "ruff"]
    if options.fix:  # The checks below report whatever these cannot mend.
        passes([CLANG_FORMAT, "-i"], cpp + cuda)
        passes([*ruff, "check", "--quiet", "--fix-only"], python)
        passes([*ruff, "format", "--quiet"], python)
    results = {
        "clang-format": passes([CLANG_FORMAT, "--dry-run", "--Werror"], cpp + cuda),
        "ruff check": passes([*ruff, "check", "--quiet"], python),
        "ruff format": passes([*ruff, "format", "--quiet", "--diff"], python),
        "mypy": passes([sys.executable, "-m", "mypy", "--no-error-summary"], typed),
        "shellcheck": passes(["shellcheck", "--external-sources"], list(filter(is_shell, files))),
        "deno lint": lint_javascript(javascript),
        "clang-tidy": tidy.check(ROOT, cpp, options.build),
    }
    failed = [name for name, passed in results.items() if not passed]
    print(f"lint: {', '.join(failed)} failed" if failed else "lint: clean")
    return 1 if failed else 0


if __name__ == "__main__":
    os.environ["DENO_NO_UPDATE_CHECK"] = "1"
    sys.exit(main())
