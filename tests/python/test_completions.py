"""Tab completion, typed into each real shell."""

import os
import shutil
import subprocess

import pexpect
import pytest

from conftest import BUILD

SHELLS = {
    "bash": (["--norc"], ". /usr/share/bash-completion/bash_completion"),
    "zsh": (["-f"], "fpath+=$XDG_DATA_DIRS/zsh/site-functions; autoload compinit; compinit -u -D"),
    "fish": ([], "true"),
}


@pytest.fixture(scope="module")
def prefix(weir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    command = ["cmake", "--install", BUILD, "--prefix", folder, "--component", "program"]
    subprocess.run(command, check=True, capture_output=True)
    return folder


def test_the_program_offers_what_may_come_next(cli):
    def offered(*words):
        mode, *lines = cli("__complete", *words).splitlines()
        return mode, [line.split("\t")[0] for line in lines]

    assert offered("qu") == ("words", ["quantize"])
    assert offered("run", "--top") == ("words", ["--top-k", "--top-p"])
    assert offered("run", "--device", "") == ("words", ["auto", "cpu", "cuda"])
    assert offered("run", "--seed", "") == ("words", [])
    assert offered("run", "--json", "--seed", "1", "") == ("files", [])
    assert offered("run", "model", "") == ("words", [])
    assert offered("eval", "model", "") == ("files", [])
    assert offered("serve", "model", "") == ("files", [])  # It takes several.
    assert "--port" in offered("serve", "model", "-")[1]
    assert offered("nonsense", "") == ("words", [])


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_options_values_files_and_models(shell, prefix, tmp_path):
    program = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    (tmp_path / "my weights.gguf").touch()
    repo = tmp_path / "hub/models--owner--tiny"
    for name, text in {
        "refs/main": "0" * 40,
        f"snapshots/{'0' * 40}/tiny-Q4_K_M.gguf": "GGUF",
    }.items():
        (repo / name).parent.mkdir(parents=True)
        (repo / name).write_text(text)
    environment = {
        "PATH": f"{prefix}/bin:{os.defpath}",
        "XDG_DATA_DIRS": f"{prefix}/share",
        "HOME": str(tmp_path),
        "HF_HOME": str(tmp_path),
        "TERM": "vt100",
    }
    options, set_up = SHELLS[shell]
    with pexpect.spawn(program, options, env=environment, cwd=tmp_path, timeout=60) as child:
        child.delaybeforesend = None
        child.sendline(set_up)
        # Ctrl-A then goes to the start of the line, so that it is printed and not run.
        for typed, completed in [
            ("weir ser\t--dev\tcp\t", "[serve][--device][cpu]"),
            ("weir run my\t", "[run][my weights.gguf]"),
            ("weir run own\t", "[run][owner/tiny:Q4_K_M]"),
            ("weir run owner/tiny:Q\t", "[run][owner/tiny:Q4_K_M]"),
        ]:
            child.sendline(f"{typed}\x01printf '[%s]' ")
            child.expect_exact(f"[weir]{completed}")
