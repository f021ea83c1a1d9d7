"""The state cache, as users of the program meet it."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROMPT = "All work and no play. " * 20


def run(weir, *options, prompt=PROMPT):
    command = [weir, "run", "random:tiny", "--json", "--logprobs", "--seed=1", "--max-tokens=8"]
    return subprocess.run([*command, *options], input=prompt, capture_output=True, text=True)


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


def test_a_kill_in_mid_write_loses_only_that_entry(weir, tmp_path):
    folder = ["--cache-dir", str(tmp_path)]
    run(weir, *folder)
    saved = len(list(tmp_path.glob("pages/*")))
    other = "Another prompt, and a long one. " * 60
    command = [weir, "run", "random:tiny", other, "--max-tokens=1", *folder]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(command, **quiet) as victim:
        while victim.poll() is None and len(list(tmp_path.glob("pages/*"))) == saved:
            time.sleep(0)
        victim.kill()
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
