"""bench/soak.py in its short form, and in a longer one; and bench/switching.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from serving import write_agent_model

SOAK = Path(__file__).resolve().parents[2] / "bench/soak.py"


@pytest.mark.parametrize(
    ("seconds", "conversations"), [(8, 20), pytest.param(120, 100, marks=pytest.mark.full)]
)
def test_the_server_holds_up(weir, tmp_path, seconds, conversations):
    model = write_agent_model(weir, tmp_path / "model")
    options = f"--seconds {seconds} --conversations {conversations} --threads 1".split()
    options += ["--drift", "24"]  # In so short a run, look-up drafting is still filling its store.
    command = [sys.executable, SOAK, model, "--weir", weir, *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout)
    assert figures["engine"]["prefix_cache_hits"] > 0
    assert figures["mib"]["cache_dir"] > 0


def test_three_models_in_memory_for_two(weir):
    models = ["random:tiny", "random:tiny-moe", "random:tiny-embedder"]
    script = SOAK.with_name("switching.py")
    command = [sys.executable, script, *models, "--weir", weir, "--seconds", "5", "--threads", "2"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
