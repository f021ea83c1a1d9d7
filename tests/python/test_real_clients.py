"""Coding agents, an agent framework and an evaluation harness, as their makers ship them."""

import itertools
import json
import subprocess
import sys

import pydantic
import pytest

import agent_episode
from serving import Server

SMOL = "HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.mark.full
@pytest.mark.parametrize("agent", agent_episode.AGENTS)
def test_a_coding_agent_finishes_an_episode_from_the_cache(weir, tmp_path, agent):
    alone = ["unshare", "--net", "--map-root-user", sys.executable, agent_episode.__file__]
    done = subprocess.run([*alone, weir, agent, tmp_path], stdout=subprocess.PIPE, check=True)
    episode = json.loads(done.stdout)
    assert (episode["status"], episode["output"].strip()) == (0, agent_episode.LAST_WORDS)
    assert (tmp_path / "work/den.txt").read_text() == "fox\n"
    turns = episode["turns"]
    assert [(turn["status"], turn["saw"]) for turn in turns] == [(200, False)] * 2 + [(200, True)]
    for before, after in itertools.pairwise(turn["timings"] for turn in turns):
        # The template drops the think block that the prompt ended with.
        assert after["cache_n"] >= before["cache_n"] + before["prompt_n"] - 2


@pytest.fixture(scope="module")
def smol(weir, hub_model):
    with Server(weir, hub_model(SMOL), "--threads", 2) as server:
        yield server


class Zoo(pydantic.BaseModel):
    animals: set[str] = pydantic.Field(min_length=2, max_length=4)


@pytest.mark.full
def test_pydantic_ai_returns_a_typed_object_with_a_set(smol, monkeypatch):
    from pydantic_ai import Agent

    monkeypatch.setenv("OPENAI_BASE_URL", f"{smol.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    agent = Agent("openai:weir", output_type=Zoo, retries=0, model_settings={"temperature": 0})
    zoo = agent.run_sync("List the animals: a fox, an owl and another fox.").output
    smol.logged("finish=tool_calls")
    assert all(any(word in animal for animal in zoo.animals) for word in ("fox", "owl"))


@pytest.mark.full
def test_lm_eval_runs_with_its_remote_tokenizer(smol):
    import datasets
    import lm_eval

    rows = [
        {"question": "The capital of France is", "choices": ["Rome", "Paris"], "answer": 1},
        {"question": "A week has seven", "choices": ["days", "bananas"], "answer": 0},
    ]
    task = {
        "task": "facts",
        "custom_dataset": lambda **_: {"test": datasets.Dataset.from_list(rows)},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
    }
    model = {"base_url": f"{smol.url}/v1/completions", "tokenizer_backend": "remote"}
    results = lm_eval.simple_evaluate("local-completions", model, [task], bootstrap_iters=0)
    assert results["results"]["facts"]["acc,none"] == 1
    smol.logged("GET /tokenizer_info 200")
