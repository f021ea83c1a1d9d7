"""A mixture that does not fit reads its experts as they are routed to, and says the same."""

import re

import gguf
import pytest

from formats import Type, gguf_tensors, make_model, write_gguf
from program import memory_for_experts, within
from serving import Server

EXPERTS = 40
PROMPT = "The quick brown fox jumps over the lazy dog. " * 4
OPTIONS = ["--context=512", "--chunk=64"]
RUN = [
    PROMPT,
    "--raw",
    "--logprobs",
    "--seed=1",
    "--temperature=1",
    "--max-tokens=30",
    "--ignore-eos",
    *OPTIONS,
]


@pytest.fixture
def model(tmp_path):
    shape = {"num_experts": EXPERTS, "num_experts_per_tok": 3, "moe_intermediate_size": 128}
    dense = make_model("qwen35moe", **shape)
    tensors = gguf_tensors("qwen35moe", dense)
    for name, values in tensors.items():
        if "_exps" in name:
            kind = Type.Q8_0 if "down" in name else Type.Q4_0
            tensors[name] = gguf.quantize(values, kind), kind
    return write_gguf(
        tmp_path / "m.gguf", "qwen35moe", dense, tensors, lambda w: w.add_expert_count(EXPERTS)
    )


@pytest.mark.parametrize("count", [3, 12])
def test_the_plan_chooses_it_and_no_bit_changes(cli, weir, model, count):
    whole = cli.json("run", model, *RUN)
    assert "resident_experts" not in cli.ready[0]
    short = cli.json("run", model, *RUN, **within(memory_for_experts(weir, count, model, *OPTIONS)))
    assert f"resident_experts={count}" in cli.ready[0]
    assert f"the {count} of each layer's {EXPERTS} that are used most" in cli.log
    assert (short["tokens"], short["logprobs"]) == (whole["tokens"], whole["logprobs"])


def test_a_saved_cache_serves_both_kinds_of_run(cli, weir, model, tmp_path):
    folder = ["--cache-dir", tmp_path / "cache"]
    cli("run", model, *RUN, *folder)
    memory = memory_for_experts(weir, 16, model, *OPTIONS, *folder)
    reply = cli.json("run", model, *RUN, *folder, "--cache-size=4MiB", **within(memory))
    assert "resident_experts" in cli.ready[0]
    assert reply["timings"]["cache_n"] > 100


def test_a_read_error_fails_the_request_with_its_cause(weir, model):
    options = [model, *OPTIONS, "--cache-size=0"]
    with Server(weir, *options, **within(memory_for_experts(weir, 3, *options))) as server:
        model.write_bytes(model.read_bytes()[:-1000])
        answer = server.post("/v1/completions", {"prompt": PROMPT})
        assert answer.status >= 500
        assert "m.gguf' was overwritten" in answer.error["message"]
        assert server.process.poll() is None


def test_qwen4_runs_in_4_gib(cli):
    plan = cli("inspect", "random:qwen4-35b-a3b", **within(4 << 30))
    assert 8 < int(re.search(r"resident_experts=(\d+)", plan)[1]) < 40
