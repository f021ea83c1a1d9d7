"""The prefix cache, as users of the program meet it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROMPT = "All work and no play. " * 20


def run(weir, *options, prompt=PROMPT, env=None):
    command = [weir, "run", "random:tiny", "--json", "--logprobs", "--seed=1", "--max-tokens=8"]
    command += options
    return subprocess.run(command, input=prompt, env=env, capture_output=True, text=True)


def reused(result):
    return json.loads(result.stdout)["timings"]["cache_n"]


def test_a_folder_carries_a_prompt_to_a_run_on_other_threads_and_kernels(weir, tmp_path):
    folder = ["--cache-dir", str(tmp_path / "cache")]
    cold, warm = run(weir, *folder), run(weir, *folder, "--isa=scalar", "--threads=1", "--chunk=5")
    assert reused(cold) == 0
    assert reused(warm) > len(PROMPT)
    assert json.loads(warm.stdout)["logprobs"] == json.loads(cold.stdout)["logprobs"]

    other = run(weir, *folder, "--quant=q4")
    assert reused(other) == 0
    assert "other weights, other settings" in other.stderr
    off = run(weir, *folder, "--cache-size=0")
    assert reused(off) == 0
    assert "--cache-dir is not used" in off.stderr


# Preloaded, it kills the program halfway through its first large write to a file.
FATAL_WRITE = """
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void* bytes, size_t size) {
  struct stat status;
  const bool fatal = size > 1024 && fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const ssize_t written = syscall(SYS_write, file, bytes, fatal ? size / 2 : size);
  if (fatal) syscall(SYS_kill, getpid(), SIGKILL);
  return written;
}
"""


def test_a_kill_in_mid_write_loses_only_that_entry(weir, tmp_path, tmp_path_factory):
    killer = tmp_path_factory.mktemp("preload") / "fatal_write.so"
    compiler = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", killer]
    subprocess.run(compiler, input=FATAL_WRITE, text=True, check=True)
    folder = ["--cache-dir", str(tmp_path)]
    run(weir, *folder)
    other = "Another prompt, and a long one. " * 60
    victim = run(weir, *folder, prompt=other, env=os.environ | {"LD_PRELOAD": str(killer)})
    assert victim.returncode == -signal.SIGKILL
    assert list(tmp_path.glob("*/partial-*"))
    assert reused(run(weir, *folder)) > len(PROMPT)
    warm, cold = run(weir, *folder, prompt=other), run(weir, prompt=other)
    assert json.loads(warm.stdout)["logprobs"] == json.loads(cold.stdout)["logprobs"]
    assert not list(tmp_path.glob("*/partial-*"))


@pytest.mark.parametrize("size", ["", "-1", "8 GiB", "8GiBs", "GiB", "nan", "1e3", "9999999999T"])
def test_a_size_that_is_none_is_a_wrong_call(weir, size):
    result = run(weir, "--cache-size", size)
    assert (result.returncode, "such as 8GiB" in result.stderr) == (2, True)


@pytest.mark.parametrize("size", ["auto", "1.5GiB", "64m", "1GB", "1000"])
def test_sizes(weir, size):
    assert run(weir, "--cache-size", size).returncode == 0


def test_a_cache_that_cannot_fit_or_be_kept_says_so(weir, tmp_path):
    assert "which is what fits in memory" in run(weir, "--cache-size=1000TiB").stderr
    (tmp_path / "file").touch()
    result = run(weir, "--cache-dir", str(tmp_path / "file"))
    assert (result.returncode, "give --cache-dir another folder" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("template", "reasoning"),
    [("qwen3_5_think", "kept"), ("qwen3_5_think", "dropped"), ("qwen3_8", "kept")],
)
@pytest.mark.long
def test_an_agents_conversation_is_read_once(weir, assets, template, reasoning):
    command = [sys.executable, ROOT / "bench/replay.py", assets / "practice-model/model"]
    command += ["--template", assets / f"chat-templates/{template}.jinja"]
    subprocess.run([*command, "--reasoning", reasoning, "--weir", weir], check=True)
