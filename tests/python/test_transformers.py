"""At --quant none, every log-probability is within 1e-3 of transformers' in f32."""

import json
import subprocess

import numpy as np
import pytest
import torch
import transformers

from formats import byte_tokenizer, make_model

TOLERANCE = 1e-3
CHUNK = 48
# One to three tokens of context, and each side of a chunk, a page and a span of pages.
LENGTHS = [1, 2, 3, 4, 47, 48, 49, 63, 64, 65, 129, 513]


def weir_logprobs(probe, model, prompts, quant="none", yarn=1, lora=()):
    """After each token of each prompt, with the prompts run as one batch."""
    lines = "".join(" ".join(map(str, [*prompt, 0])) + "\n" for prompt in prompts)
    command = [probe("logits"), model, quant, str(CHUNK), str(yarn), *map(str, lora)]
    output = subprocess.run(command, input=lines.encode(), stdout=subprocess.PIPE, check=True)
    logits = np.frombuffer(output.stdout, np.float32).reshape(sum(map(len, prompts)), -1)
    return torch.tensor(logits).log_softmax(-1)


def reference_logprobs(model, prompts):
    with torch.no_grad():
        return torch.cat([model.eval()(torch.tensor([p])).logits[0] for p in prompts]).log_softmax(
            -1
        )


def mean_kl(expected, actual):
    return (expected.exp() * (expected - actual)).sum(-1).mean()


def assert_agrees(probe, folder, model, prompts, **opening):
    actual = weir_logprobs(probe, folder, prompts, **opening)
    difference = actual - reference_logprobs(model, prompts)
    print(f"largest difference {difference.abs().max():.1e}")
    assert difference.abs().max() < TOLERANCE


def random_prompts(vocabulary=288):
    generator = np.random.default_rng(0)
    return [generator.integers(vocabulary, size=length).tolist() for length in LENGTHS]


def save(model, folder, dtype=torch.float32, **options):
    """Leaves the model with the values that were saved, in f32."""
    for weight in model.parameters():
        weight.data = weight.data.to(dtype)
    model.save_pretrained(folder, **options)
    for weight in model.parameters():
        weight.data = weight.data.float()
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    return folder


RAGGED = {
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_attention_heads": 6,
    "num_key_value_heads": 1,
    "head_dim": 24,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 20,
}
MODELS = {
    "one value head": ("qwen35", torch.float32, {"linear_num_value_heads": 2}),
    "two value heads": ("qwen35", torch.bfloat16, {"head_dim": 256}),
    "three value heads": ("qwen35", torch.float16, {"linear_num_value_heads": 6}),
    "ragged and untied": ("qwen35", torch.float32, RAGGED | {"tie_word_embeddings": False}),
    "hybrid experts": ("qwen35moe", torch.bfloat16, {"num_experts": 8, "num_experts_per_tok": 3}),
    "qwen3": ("qwen3", torch.bfloat16, {}),
    "qwen3 experts": ("qwen3moe", torch.float32, {}),
    "experts not renormalised": ("qwen3moe", torch.float32, {"norm_topk_prob": False}),
    "llama": ("llama", torch.float16, {"hidden_size": 192}),
    "qwen3-next": ("qwen3next", torch.bfloat16, {"linear_num_value_heads": 6}),
    "qwen2.5": ("qwen2", torch.bfloat16, {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_random_models(probe, tmp_path, name):
    architecture, dtype, changes = MODELS[name]
    model = make_model(architecture, **changes)
    assert_agrees(probe, save(model, tmp_path, dtype), model, random_prompts())


def yarn(factor, **more):
    stretch = {"rope_type": "yarn", "factor": factor, "original_max_position_embeddings": 256}
    return {"rope_parameters": stretch | {"rope_theta": 1e4} | more}


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("qwen35", yarn(4.0, partial_rotary_factor=0.25)),
        ("qwen2", yarn(2.5, truncate=False, beta_fast=16, beta_slow=2)),
        ("qwen3", yarn(4.0, attention_factor=1.3)),
        ("llama", yarn(4.0, mscale=2.0, mscale_all_dim=1.0)),
    ],
)
def test_yarn_from_a_config(probe, tmp_path, architecture, settings):
    model = make_model(architecture, **settings)
    assert_agrees(probe, save(model, tmp_path), model, random_prompts()[-3:])


def test_yarn_as_an_option_and_in_a_copy(cli, probe, tmp_path):
    plain = save(make_model("qwen3", max_position_embeddings=256), tmp_path / "plain")
    model = make_model("qwen3", **yarn(4.0))
    prompts = random_prompts()[-1:]
    assert_agrees(probe, plain, model, prompts, yarn=4)
    assert " context=256 " in cli("inspect", plain)
    assert " context=1024 " in cli("inspect", plain, "--yarn=4")
    cli("quantize", plain, tmp_path / "copy", "--yarn=4", "--quant=q8", "--calibration-tokens=64")
    copied = weir_logprobs(probe, tmp_path / "copy", prompts, "auto")
    assert mean_kl(reference_logprobs(model, prompts), copied) < 0.003
    assert "by 4 already" in cli.error(2, "inspect", tmp_path / "copy", "--yarn=2")


def test_a_nested_config_in_shards(probe, tmp_path):
    text = make_model("qwen35")
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    config = transformers.Qwen3_5Config(
        text_config=text.config.to_dict(), vision_config=vision, tie_word_embeddings=True
    )
    model = transformers.Qwen3_5ForConditionalGeneration(config)
    model.model.language_model.load_state_dict(text.model.state_dict())
    save(model, tmp_path, max_shard_size="2MB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_agrees(probe, tmp_path, text, random_prompts()[:6])


def load(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer, transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def chat(tokenizer, *turns):
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=False)]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


def test_the_practice_model(probe, assets):
    folder = assets / "practice-model/model"
    tokenizer, model = load(folder)
    prompt = chat(tokenizer, *["What is 7 + 5?", "7 + 5 = 12"] * 4, "Tell me a story about a fox.")
    assert_agrees(probe, folder, model, [prompt[:1], prompt[:3], prompt])


def test_smollm2(weir, probe, hub_model):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer, model = load(folder)
    question = "Why does a weir raise the level of a river?"
    prompt = chat(tokenizer, question)
    options = ["--quant", "none", "--seed", "1", "--temperature", "0.8", "--max-tokens", "40"]
    command = [weir, "run", folder, question, "--json", "--logprobs", *options]
    reply = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    tokens = prompt + reply["tokens"]
    assert_agrees(probe, folder, model, [tokens])
    expected = reference_logprobs(model, [tokens])[len(prompt) - 1 : -1]
    chosen = expected[range(len(expected)), reply["tokens"]]
    np.testing.assert_allclose(reply["logprobs"], chosen, atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize(("quant", "most"), [("q8", 0.003), ("q4", 0.15)])
def test_rounded_weights_stay_close(probe, tmp_path, quant, most):
    """In mean KL. A misplaced row or a wrong rotation would give more than 1."""
    model = make_model("qwen35", hidden_size=320, intermediate_size=448)
    prompts = random_prompts()[-3:-1]
    expected = reference_logprobs(model, prompts)
    actual = weir_logprobs(probe, save(model, tmp_path), prompts, quant)
    assert 0 < mean_kl(expected, actual) < most
