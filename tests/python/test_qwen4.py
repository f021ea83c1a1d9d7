"""Qwen4 against transformers, from each kind of file, on prompts well past the indexer's budget."""

import functools
import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.modeling_layers import MtpLayerHC
from transformers.models.qwen4 import modeling_qwen4
from transformers.models.qwen4_exp import modeling_qwen4_exp
from transformers.models.qwen4_moe import modeling_qwen4_moe as modeling

import test_safetensors
from formats import make_model, redrawn
from serving import Server, user
from test_llama_cpp_files import convert
from test_speculation import assert_drafts_agree
from test_transformers import (
    TOLERANCE,
    assert_agrees,
    mean_kl,
    reference_logprobs,
    save,
    weir_logprobs,
)
from test_vision import EXACT, PAIR, difference, write_seeing

END = 256
TABLE = "model.layers.1.ple.ple_embedding.ngram_embedding"
lower_first = functools.partial(modeling.select_topk_indices, deterministic=True)


@pytest.fixture(autouse=True)
def ties_go_to_the_lower_block(monkeypatch):
    for module in modeling, modeling_qwen4, modeling_qwen4_exp:
        select(monkeypatch, lower_first, module)


def select(monkeypatch, choose, module=modeling):
    monkeypatch.setattr(
        module, "select_topk_indices", lambda scores, budget, *_, **__: choose(scores, budget)
    )


def prompts(longest=150):
    """With end tokens alone and in pairs, which cut the n-grams."""
    tokens = np.random.default_rng(0).integers(256, size=longest)
    tokens[[20, 47, 48, 100]] = END
    return [tokens.tolist(), *(tokens[50 : 50 + n].tolist() for n in (1, 2, 3, 36))]


MODELS = {
    "experts": ("qwen4moe", {}),
    "flash-next": ("qwen4exp", {"linear_num_value_heads": 6, "output_gate_type": None}),
    "dense": ("qwen4", {"tie_word_embeddings": True}),
    "blocks of 2": ("qwen4moe", {"indexer_compress_ratio": 2, "hc_count": 3, "ngram_size": 2}),
    "blocks of 16": ("qwen4moe", {"indexer_compress_ratio": 16, "ple_conv_kernel_size": 3}),
    "two tables": ("qwen4moe", {"ple_layer_ids": [1, 2], "ngram_size": 5, "heads_per_ngram": 2}),
}


@pytest.mark.parametrize("name", MODELS)
def test_random_models(probe, tmp_path, name):
    architecture, changes = MODELS[name]
    model = make_model(architecture, **changes)
    assert_agrees(probe, save(model, tmp_path), model, prompts())


def test_a_budget_of_more_than_a_span(probe, tmp_path):
    model = make_model("qwen4moe", indexer_budget=576)
    assert_agrees(probe, save(model, tmp_path), model, prompts(700)[:1])


def higher_first(monkeypatch, model):
    def choose(scores, budget):
        chosen = lower_first(scores.flip(-1), budget)
        return torch.where(chosen < 0, chosen, scores.shape[-1] - 1 - chosen)

    select(monkeypatch, choose)


def own_block_forced(monkeypatch, model):
    def choose(scores, budget):
        ends = torch.arange(3, scores.shape[-2], 4)
        scores[..., ends, ends // 4] = 1e9
        return lower_first(scores, budget)

    select(monkeypatch, choose)


def full_attention(monkeypatch, model):
    for layer in model.model.layers[2:]:
        layer.self_attn.indexer.token_budget = 1024


def convolution_reset(monkeypatch, model):
    ple = model.model.layers[1].ple
    whole = ple._short_conv

    def in_parts(z, *_, **__):
        return torch.cat([whole(part, None) for part in z.tensor_split([21, 48, 49, 101], 1)], 1)

    ple._short_conv = in_parts


def silu_gate(monkeypatch, model):
    for layer in model.model.layers[:2]:
        layer.linear_attn.norm.activation = "silu"


@pytest.mark.parametrize(
    "mistake", [higher_first, own_block_forced, full_attention, convolution_reset, silu_gate]
)
def test_the_comparison_sees_each_likely_mistake(probe, tmp_path, monkeypatch, mistake):
    model = make_model("qwen4moe", indexer_n_heads=2)  # With few heads, many blocks score 0.
    actual = weir_logprobs(probe, save(model, tmp_path), prompts()[:1])
    assert (actual - reference_logprobs(model, prompts()[:1])).abs().max() < TOLERANCE
    mistake(monkeypatch, model)
    assert (actual - reference_logprobs(model, prompts()[:1])).abs().max() > 5 * TOLERANCE


def test_images(ask_about, tmp_path):
    text = make_model("qwen4moe")
    folder = write_seeing(tmp_path / "m", text, transformers.Qwen4MoeForConditionalGeneration)
    assert difference(folder, PAIR, ask_about(folder, PAIR, *EXACT, "--chunk=15")) < TOLERANCE


class Mtp:
    """transformers' own layer, over all that came before each draft."""

    def __init__(self, target):
        self.target = target
        settings = {"layer_types": ["indexed_attention"], "num_hidden_layers": 1}
        self.config = type(target.config)(
            **target.config.to_dict() | settings | {"ple_layer_ids": []}
        )
        self.config._attn_implementation = target.config._attn_implementation
        self.config._experts_implementation = "eager"
        parts = ["DecoderLayer", "RMSNorm", "GatedResidual"]
        classes = [getattr(modeling, f"Qwen4MoeText{part}") for part in parts]
        self.layer = redrawn(MtpLayerHC(self.config, *classes, 0)).eval()

    def tensors(self):
        names = {"enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}
        names |= {"e_proj": "fc_embedding", "h_proj": "fc_hidden", "mtp_block": "layers.0"}
        parts = ((name.partition("."), weight) for name, weight in self.layer.named_parameters())
        return {f"mtp.{names.get(a, a)}.{b}": weight.data for (a, _, b), weight in parts}

    def logits(self, tokens, count, choose):
        model, streams = self.target.model, []
        mixers = model.hyper_connection_mixer, self.layer.hyper_connection_mixer
        hooks = [m.register_forward_pre_hook(lambda _, x: streams.append(x[0])) for m in mixers]
        model(torch.tensor([tokens[:-1]]))
        hidden, following = streams[0], tokens[1:]
        for _ in range(count):
            embedded = model.embed_tokens(torch.tensor([following]))
            angles = model.rotary_emb(embedded, torch.arange(len(following)).expand(3, 1, -1))
            mask = modeling.create_compression_mask(
                config=self.config, inputs_embeds=embedded, attention_mask=None, cache=None
            )
            row = self.target.lm_head(self.layer(embedded, hidden, angles, mask, None, None))[0, -1]
            hidden, following = (
                torch.cat([hidden, streams[-1][:, -1:]], 1),
                [*following, choose(row)],
            )
            yield row
        for hook in hooks:
            hook.remove()


def edit(folder, change=lambda tensors: tensors, **config):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | config))
    return folder


FLASH_NEXT = {"architectures": ["Qwen4ExpForCausalLM"], "model_type": "qwen4_exp_text"}


def test_the_mtp_head_from_each_kind_of_file(probe, tmp_path):
    model = make_model("qwen4moe", indexer_budget=128).eval()
    head = Mtp(model)
    folder = save(model, tmp_path / "model")
    edit(folder, lambda tensors: tensors | head.tensors(), **FLASH_NEXT, mtp_num_hidden_layers=1)
    whole = convert(folder, "--outtype", "f32").rename(tmp_path / "whole.gguf")
    apart = convert(folder, "--outtype", "f32", "--mtp").rename(tmp_path / "head.gguf")
    files = [(folder, "mtp"), (whole, "mtp"), (folder, apart)]
    assert assert_drafts_agree(probe, files, head, 3) > 0


def test_a_gguf_with_its_table_inside_or_beside_it(cli, probe, tmp_path):
    model = make_model("qwen4exp", mtp_num_hidden_layers=1)
    folder = save(model, tmp_path / "model")
    assert_agrees(probe, convert(folder, "--outtype", "f32", "--no-mtp"), model, prompts())
    cli("inspect", tmp_path / "converted.gguf")
    assert "'attention.compress_ratios' are all 0" in cli.log

    main = convert(folder, "--outtype", "f32", "--no-mtp", "--no-ple").rename(tmp_path / "M.gguf")
    assert "lacks its n-gram table" in cli.error(1, "inspect", main)
    table = convert(folder, "--outtype", "f32", "--ple-only").rename(tmp_path / "M-ple.gguf")
    assert_agrees(probe, tmp_path, model, prompts())
    assert "is an n-gram table" in cli.error(1, "inspect", table)


@pytest.mark.parametrize("experts", ["FP8 block", "NVFP4 modelopt"])
def test_quantised_experts_with_an_fp8_table(probe, tmp_path, experts):
    model = make_model("qwen4moe")
    stored = load_file(save(model, tmp_path) / "model.safetensors")
    for name in [name for name in stored if ".experts." in name]:
        del stored[name]
    for name, stack in model.named_parameters():
        prefix, _, kind = name.rpartition(".")
        parts = ["gate_proj", "up_proj"] if kind == "gate_up_proj" else [kind]
        for expert, matrix in enumerate(stack.data if prefix.endswith("experts") else []):
            for part, rows in zip(parts, matrix.chunk(len(parts)), strict=True):
                tensors, values = test_safetensors.FORMATS[experts](*rows.shape)
                stored |= {f"{prefix}.{expert}.{part}.{k}": v for k, v in tensors.items()}
                rows.copy_(values)
    for name in [name for name in stored if name.startswith(TABLE)]:
        stored[name] = (stored[name] * 64).to(torch.float8_e4m3fn)
    stored[f"{TABLE}.weight_scale"] = torch.tensor([1 / 64], dtype=torch.bfloat16)
    table = model.get_submodule(TABLE).weight
    table.data = (table.data * 64).to(torch.float8_e4m3fn).float() / 64
    assert_agrees(probe, edit(tmp_path, lambda _: stored), model, prompts()[-1:])


def test_rounded_weights_and_a_copy_stay_close(cli, probe, tmp_path):
    model = make_model("qwen4moe", hidden_size=256, indexer_budget=128)
    folder, copy = save(model, tmp_path / "model"), tmp_path / "copy"
    edit(folder, lambda tensors: tensors | Mtp(model).tensors())
    cli("quantize", folder, copy, "--quant=q8", "--calibration-tokens=256")
    assert json.loads((copy / "weir.json").read_text())["version"] == 2
    assert " draft=mtp," in cli("inspect", copy)
    expected = reference_logprobs(model, prompts())
    for path, quant, most in (folder, "q8", 0.01), (folder, "q4", 0.2), (copy, "auto", 0.01):
        assert 0 < mean_kl(expected, weir_logprobs(probe, path, prompts(), quant)) < most


EFFORTS = """{%- set effort = reasoning_effort | default('high') -%}
{%- if effort not in ['off', 'low', 'high', 'xhigh'] %}{{ raise_exception('effort') }}{% endif -%}
[{{ effort }}]{% for message in messages %}{{ message.content }}{% endfor %}"""


def test_the_tokenizers_folder_comes_from_the_hub_and_has_its_own_efforts(weir, hub, tmp_path):
    folder = save(make_model("qwen4moe"), tmp_path / "model")
    (folder / "tokenizer-compat").mkdir()
    shutil.move(folder / "tokenizer.json", folder / "tokenizer-compat")
    (folder / "tokenizer-compat/chat_template.jinja").write_text(EFFORTS)
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen4Tokenizer"}')
    files = (path for path in folder.rglob("*") if path.is_file())
    hub.publish("a/b", {str(path.relative_to(folder)): path.read_bytes() for path in files})
    with Server(weir, "a/b", environment=hub.environment()) as server:
        for asked, used in (None, "high"), ("medium", "high"), ("none", "off"), ("off", "off"):
            body = {"messages": user("Hi"), "reasoning_effort": asked}
            tokens = server.post("/v1/chat/completions/render", body).json["token_ids"]
            assert server.post("/detokenize", {"tokens": tokens}).json["prompt"] == f"[{used}]Hi"
