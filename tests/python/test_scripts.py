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


def test_run_on_another_system_says_in_one_line_what_to_do(project, tmp_path):
    def refusal(*tools):
        for name in tools:
            (tmp_path / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
        result = run(project / "scripts/run", env={"PATH": str(tmp_path), "HOME": str(tmp_path)})
        assert (result.returncode, result.stdout) == (1, "")
        (line,) = result.stderr.splitlines()
        assert "conda env create -f environment.yml" in line
        return line

    assert "has no cmake" in refusal("bash", "dirname", "readlink")
    (project / "CMakeLists.txt").write_text("project(weir NONE)\nfind_library(A absent REQUIRED)")
    assert "Could not find A" in refusal("cmake", "ninja", "flock", "mkdir", "grep", "rm")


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


def lint_file(project, name, text, *options):
    (project / "build").mkdir(exist_ok=True)
    (project / "build/compile_commands.json").write_text("[]")
    (project / name).write_text(text)
    result = run(sys.executable, "scripts/lint.py", *options, name, cwd=project)
    return result.returncode, result.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("src/a.cu", "__global__ void f( ){}", "__global__ void f() {}"),
        ("src/a.cuh", "int  f( );", "int f();"),
        ("tests/a.py", "import os\nprint( 'a' )", 'print("a")'),
    ],
)
def test_lint_fails_until_it_has_fixed_a_file(project, name, before, after):
    (project / "tests").mkdir()
    assert lint_file(project, name, before)[0] == 1
    assert lint_file(project, name, before, "--fix") == (0, "lint: clean")
    assert (project / name).read_text().strip() == after


def test_lint_knows_a_browsers_names_from_mistakes(project):
    assert lint_file(project, "src/a.js", "document.body?.remove();") == (0, "lint: clean")
    for mistake in ["documnet.body.remove();", "const unused = 1;", "function ("]:
        assert lint_file(project, "src/a.js", mistake) == (1, "lint: deno lint failed")


SKIPS = """import pytest
def test_expected(): pytest.skip("there is one CPU")
def test_unexpected(): pytest.skip("no reason")
@pytest.mark.skip(reason="no reason")
def test_marked(): pass
"""


def test_only_a_listed_skip_passes(tmp_path):
    (tmp_path / "test_some.py").write_text(SKIPS)
    (tmp_path / "test_all.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--continue-on-collection-errors"]
    result = run(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ROOT / "tests/python"})
    assert result.returncode == 1
    assert " 1 failed, 1 skipped, 2 errors " in result.stdout
