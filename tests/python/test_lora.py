"""Adapters that PEFT saves, and that llama.cpp converts, against PEFT's own forward pass."""

import copy
import subprocess
import sys

import peft
import pytest
import torch
import transformers

from formats import make_model, random_gguf
from test_llama_cpp_files import CONVERTER, convert
from test_transformers import (
    assert_agrees,
    mean_kl,
    random_prompts,
    reference_logprobs,
    save,
    weir_logprobs,
)
from test_vision import EXACT, PAIR, difference, write_seeing

PROMPTS = random_prompts()[-4:-2]


def adapt(base, folder, **settings):
    """The adapted model. Everything that the adapter holds is random."""
    settings = {"r": 6, "lora_alpha": 9, "target_modules": "all-linear"} | settings
    model = peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(**settings))
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = 0.06 * torch.randn(weight.shape)
    model.save_pretrained(folder, save_embedding_layers=False)
    return model.eval()


def convert_adapter(folder, base):
    path = folder.with_suffix(".gguf")
    command = [sys.executable, "convert_lora_to_gguf.py", folder, "--base", base, "--outfile", path]
    subprocess.run([*command, "--outtype", "f32"], check=True, cwd=CONVERTER)
    return path


EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]
CASES = {
    "hybrid": ("qwen35", {"use_rslora": True}),
    "patterns": ("qwen3", {"rank_pattern": {"q_proj": 3}, "alpha_pattern": {"down_proj": 2}}),
    "embedding of a tied head": ("qwen35", {"target_modules": ["embed_tokens", "v_proj"]}),
    "saved whole": ("qwen2", {"modules_to_save": ["lm_head", "input_layernorm"]}),
    "experts": ("qwen3moe", {"target_modules": [], "target_parameters": EXPERTS}),
    "experts by their old names": (
        "qwen3moe",
        {"target_modules": ["gate_proj", "up_proj", "down_proj"]},
    ),
    "every layer of a mixture": (
        "qwen35moe",
        {"alpha_pattern": {r"^model\.layers\.1\.self_attn\.q_proj": 2}},
    ),
    "every layer of an older mixture": ("qwen3moe", {}),
    "fused inputs": ("qwen3next", {"target_modules": ["in_proj_qkvz", "in_proj_ba", "out_proj"]}),
    "qwen4": ("qwen4", {}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_peft_folder(probe, tmp_path, name):
    architecture, settings = CASES[name]
    base = make_model(architecture, **{"indexer_budget": 128} if architecture == "qwen4" else {})
    model = adapt(base, tmp_path / "lora", **settings)
    assert (
        reference_logprobs(model, PROMPTS) - reference_logprobs(base, PROMPTS)
    ).abs().max() > 0.05
    assert_agrees(probe, save(base, tmp_path / "base"), model, PROMPTS, lora=[tmp_path / "lora", 1])


@pytest.mark.parametrize("architecture", ["qwen35", "llama"])
def test_either_kind_of_adapter_on_either_kind_of_model(probe, tmp_path, architecture):
    hybrid = architecture == "qwen35"
    base = make_model(
        architecture, **{"linear_num_value_heads": 6, "mtp_num_hidden_layers": 1} if hybrid else {}
    )
    folder, lora = save(base, tmp_path / "base"), tmp_path / "lora"
    model = adapt(base, lora)
    converted = convert(folder, "--outtype", "f32", *["--no-mtp"] * hybrid)
    for adapter in lora, convert_adapter(lora, folder):
        for path in folder, converted:
            assert_agrees(probe, path, model, PROMPTS, lora=[adapter, 0.25, adapter, 0.75])


def test_over_quantised_weights(cli, probe, tmp_path):
    base = make_model("qwen3")
    model = adapt(base, tmp_path / "lora")
    path = convert(save(base, tmp_path / "base"), "--outtype", "q8_0")
    expected = reference_logprobs(model, PROMPTS)
    merged = weir_logprobs(probe, path, PROMPTS, "auto", lora=[tmp_path / "lora", 1])
    assert (
        mean_kl(expected, merged)
        < 0.005
        < 0.05
        < mean_kl(expected, weir_logprobs(probe, path, PROMPTS))
    )
    cli("inspect", path, "--lora", tmp_path / "lora")
    assert "changes 14 quantised matrices" in cli.log


def test_in_a_vision_encoder(ask_about, tmp_path):
    folder = write_seeing(tmp_path / "base")
    base = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    model = adapt(base, tmp_path / "lora", target_modules=["qkv", "linear_fc1", "o_proj"])
    merged = write_seeing(tmp_path / "merged")
    model.merge_and_unload().save_pretrained(merged)
    reply = ask_about(folder, PAIR, *EXACT, "--lora", tmp_path / "lora")
    assert difference(merged, PAIR, reply) < 1e-3 < 0.01 < difference(folder, PAIR, reply)


def test_a_saved_cache_serves_only_the_same_adapter_at_the_same_scale(cli, tmp_path):
    base = make_model("qwen35")
    adapt(base, tmp_path / "lora")
    call = ["run", save(base, tmp_path / "base"), "a b " * 40, "--raw", "--max-tokens=1"]

    def cached(*options):
        return cli.json(*call, "--cache-dir", tmp_path / "cache", *options)["timings"]["cache_n"]

    assert cached("--lora", tmp_path / "lora") == 0
    assert cached("--lora", f"{tmp_path}/lora:1") > 100
    assert cached("--lora", f"{tmp_path}/lora:0.5") == 0
    assert cached() == 0


def test_what_does_not_fit_is_refused_by_name(cli, tmp_path):
    folder = save(make_model("qwen3"), tmp_path / "base")
    for words, base, settings in [
        (
            "down_proj.lora_A.weight' has the shape",
            make_model("qwen3", intermediate_size=64),
            {"target_modules": ["down_proj"]},
        ),
        (
            "layers.2.mlp.down_proj.lora_A.weight' has no place",
            make_model("qwen3", num_hidden_layers=3),
            {},
        ),
        ("'use_dora'", make_model("qwen3"), {"use_dora": True}),
    ]:
        adapt(base, tmp_path / "lora", **settings)
        assert words in cli.error(1, "inspect", folder, "--lora", tmp_path / "lora")
    for start in "pissa_niter_4", "OLoRA", "astra", "loftq":
        (tmp_path / "lora/adapter_config.json").write_text(f'{{"init_lora_weights": "{start}"}}')
        assert "began as" in cli.error(1, "inspect", folder, "--lora", tmp_path / "lora")
    assert "has no adapter_config.json" in cli.error(1, "inspect", folder, "--lora", folder)
    assert "does not exist" in cli.error(1, "inspect", folder, "--lora", tmp_path / "none")
    model = random_gguf(tmp_path, "tiny", "Q4_0")
    assert "is no adapter" in cli.error(1, "inspect", folder, "--lora", model)
