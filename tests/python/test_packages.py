"""What users install, tried outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from conftest import BUILD
from manual import ROOT, examples
from serving import Server

CHAT = ["run", "random:tiny", "Hello", "--max-tokens", "8", "--seed", "1"]
LICENCES = {f"copyright.{name}.js" for name in ("marked", "purify", "highlight")}


def run(*command, **options):
    pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    result = subprocess.run(command, **pipes, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def check_program(installed, built):
    assert run(installed, *CHAT, cwd="/", env={}) == run(built, *CHAT)
    assert "--replicas" in run(installed.with_name("weir-cluster"), "--help")
    with Server(installed, "random:tiny") as server:
        assert server.get("/").body == (ROOT / "web/index.html").read_bytes()


def check_library(prefix, folder):
    folder.mkdir()
    (folder / "main.cpp").write_text(examples("docs/cpp.md", "cpp", "random:tiny")[0])
    (folder / "CMakeLists.txt").write_text(examples("docs/cpp.md", "cmake")[0])
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    assert str(ROOT) not in (folder / "build/build.ninja").read_text()
    assert run(folder / "build/hello").strip()


def test_a_program_builds_against_the_installed_library(weir, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first place")
    prefix = (tmp_path / "first place").rename(tmp_path / "moved")
    check_program(prefix / "bin/weir", weir)
    check_library(prefix, tmp_path / "project")


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is not Debian")
def test_the_debian_packages_work_and_name_their_libraries(weir, tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (program,), (library,) = tmp_path.glob("weir_*.deb"), tmp_path.glob("libweir-dev_*.deb")
    for package in (program, library):
        run("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    check_program(usr / "bin/weir", weir)
    check_library(usr, tmp_path / "project")
    assert {path.name for path in (usr / "share/doc/weir").iterdir()} >= {"copyright", *LICENCES}
    assert (usr / "share/zsh/vendor-completions/_weir").is_file()

    depends = re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "--field", program, "Depends"))
    provided = {os.path.basename(path) for path in run("dpkg", "-L", *depends).splitlines()}
    assert set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", usr / "bin/weir"))) <= provided


@pytest.mark.full
def test_a_wheel_from_git_gives_the_module_and_the_command(weir, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    # With the test preset's compiler and flags, ccache has nearly everything. It builds HEAD.
    same = {"CXX": "c++", "CMAKE_ARGS": "-DWEIR_WERROR=ON"}
    pip = [python, "-m", "pip", "--no-cache-dir"]
    run(*pip, "wheel", f"git+{ROOT.as_uri()}", cwd=tmp_path, env=os.environ | same)
    (wheel,) = tmp_path.glob("weir_llm-*.whl")
    names = {os.path.basename(name) for name in zipfile.ZipFile(wheel).namelist()}
    assert names >= {"py.typed", "_core.pyi", "LICENSE", "LICENSE.nanobind", *LICENCES}

    run(*pip, "install", "--no-index", wheel)
    check_program(python.with_name("weir"), weir)
    chat = "import weir; print(weir.load('random:tiny').chat('Hello', max_tokens=8, seed=1).text)"
    assert run(python, "-c", chat, cwd="/", env={}) == run(weir, *CHAT)
