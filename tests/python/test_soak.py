"""bench/soak.py in its short form and in a longer one, on one model and on several."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from serving import write_agent_model
from soak_traffic import ROUTES
from test_server_infill import add_marks

SOAK = Path(__file__).resolve().parents[2] / "bench/soak.py"


LENGTHS = [(8, 20), pytest.param(120, 100, marks=pytest.mark.full)]


def soak(weir, models, seconds, conversations):
    options = f"--seconds {seconds} --conversations {conversations} --threads=1".split()
    options += ["--drift", "24"]  # In so short a run, look-up drafting is still filling its store.
    command = [sys.executable, SOAK, *models, "--weir", weir, *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def agent(weir, tmp_path):
    """It takes every route."""
    folder = write_agent_model(weir, tmp_path / "model")
    tokenizer = add_marks(folder)
    tokenizer.add_tokens(["yes", "no"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize(("seconds", "conversations"), LENGTHS)
def test_the_server_holds_up(weir, agent, seconds, conversations):
    figures = soak(weir, [agent], seconds, conversations)
    assert set(ROUTES) < set(figures["clients"])
    assert figures["engine"]["prefix_cache_hits"] > 0
    assert figures["mib"]["cache_dir"] > 0


@pytest.mark.parametrize(("seconds", "conversations"), LENGTHS)
def test_five_models_in_memory_for_four(weir, agent, seconds, conversations):
    others = [f"random:tiny-{kind}" for kind in ("qwen4", "bonsai", "embedder", "decider")]
    figures = soak(weir, [agent, *others], seconds, conversations)
    assert figures["engine"]["model_loads"] > 5
