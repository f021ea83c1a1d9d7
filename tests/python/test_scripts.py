"""The scripts, on a one-file project in a path with spaces, with stand-ins for Debian's tools."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FILES = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.25)
project(weir CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_executable(weir src/main.cpp)
""",
    "src/word.h": 'inline const char* word() { return "old"; }\n',
    "src/main.cpp": """#include <stdio.h>

#include "word.h"

int main(int argc, char** argv) {
  printf("%s %c", word(), getchar());
  for (int i = 1; i < argc; ++i) printf(" [%s]", argv[i]);
  return fopen("marker", "r") ? 7 : 0;
}
""",
}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my weir"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name in ["CMakePresets.json", ".clang-format", ".clang-tidy"]:
        shutil.copy(ROOT / name, folder)
    (folder / "src").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


def run(*command, **options):
    return subprocess.run(command, input="x", capture_output=True, text=True, **options)


def test_run_builds_only_when_stale_and_leaves_the_streams_and_folder_to_weir(project, tmp_path):
    first = run(project / "scripts/run")
    assert (first.returncode, first.stdout) == (0, "old x [run]")
    assert "building" in first.stderr

    (tmp_path / "marker").touch()
    second = run("my weir/scripts/run", "a b", "", cwd=tmp_path)
    assert (second.returncode, second.stdout, second.stderr) == (7, "old x [a b] []", "")

    moved = project.rename(tmp_path / "moved")
    (moved / "src/word.h").write_text(FILES["src/word.h"].replace("old", "new"))
    assert run(moved / "scripts/run").stdout == "new x [run]"

    (moved / "src/word.h").write_text("nonsense")
    broken = run(moved / "scripts/run")
    assert (broken.returncode, broken.stdout) == (1, "")


def test_run_installs_the_missing_build_packages_and_says_which(project, tmp_path):
    tools = {
        "dpkg-query": "for p; do case $p in ccache | libedit-dev | clang-22) ;; "
        '*) echo " $p=installed ";; esac; done; exit 1',
        "apt-get": 'cat; echo "apt-get $*"',
        "sudo": '"$@"',
    }
    for name, body in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    result = run(project / "scripts/run", env=os.environ | {"PATH": f"{tmp_path}:/usr/bin:/bin"})
    assert result.stdout == "old x [run]"
    assert "installing Debian packages: ccache libedit-dev\n" in result.stderr
    assert "install --no-install-recommends ccache libedit-dev\n" in result.stderr


def test_a_clean_verdict_is_shared_by_checkouts_until_an_input_changes(project, tmp_path):
    def lint(folder, *flags):
        subprocess.run(["cmake", "--preset", "release", "--fresh", *flags], cwd=folder, check=True)
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        result = run(sys.executable, "scripts/lint.py", "src", cwd=folder, env=environment)
        return result.returncode, "1 known clean" in result.stdout

    assert lint(project) == (0, False)
    other = shutil.copytree(project, tmp_path / "other weir")
    assert lint(other) == (0, True)
    assert lint(other, "-DCMAKE_CXX_FLAGS=-DOTHER") == (0, False)
    (other / "src/word.h").write_text("inline const char* word() { return 0; }\n")
    assert lint(other) == lint(other) == (1, False)
    with (project / ".clang-tidy").open("a") as settings:
        settings.write("# A change.\n")
    assert lint(project) == (0, False)
