"""Small random models, written in each file format by the format's own libraries."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

Type = gguf.GGMLQuantizationType

COMMON = {
    "vocab_size": 288,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 1024,
    "eos_token_id": 256,
}
HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 512,
}
# By GGUF architecture: transformers' model type, and its settings.
ARCHITECTURES = {
    "qwen35": ("qwen3_5_text", HYBRID | {"tie_word_embeddings": True}),
    "qwen35moe": ("qwen3_5_moe_text", HYBRID | EXPERTS | {"shared_expert_intermediate_size": 512}),
    "qwen3": ("qwen3", {}),
    "qwen3moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "llama": ("llama", {"rope_parameters": LLAMA3}),
}
QWEN4 = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "linear_attention", "full_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "hc_lowrank": 32,
    "indexer_n_heads": 4,
    "indexer_head_dim": 32,
    "indexer_kv_heads": 1,
    "indexer_compress_ratio": 4,
    "indexer_budget": 32,
    "output_gate_type": "sigmoid",
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
    },
}
TABLE = {"ple_layer_ids": [2], "ngram_vocab_size_base": 100, "split_ngram_parts": 16}
QWEN4_MOE = QWEN4 | TABLE | {"num_experts": 8, "num_experts_per_tok": 2}
QWEN4_MOE |= {"moe_intermediate_size": 32, "shared_expert_intermediate_size": 32}
# Likewise. Only llama.cpp's converter writes their GGUF files.
RELATIVES = {
    "qwen4": ("qwen4_text", QWEN4),
    "qwen4moe": ("qwen4_moe_text", QWEN4_MOE),
    "qwen4exp": ("qwen4_exp_text", QWEN4_MOE),
    "qwen3next": ("qwen3_next", HYBRID | EXPERTS | {"shared_expert_intermediate_size": 512}),
    "qwen2": ("qwen2", {}),
}


def make_model(architecture, **changes):
    """Every weight is random, the norms too, and exact in bf16."""
    model_type, settings = (ARCHITECTURES | RELATIVES)[architecture]
    config = transformers.AutoConfig.for_model(model_type, **COMMON | settings | changes)
    torch.manual_seed(0)
    return redrawn(transformers.AutoModelForCausalLM.from_config(config))


def redrawn(model):
    for name, weight in model.named_parameters():
        noise = torch.randn(weight.shape) * (0.06 if weight.ndim > 1 else 0.2)
        if "ple." in name and weight.ndim > 1:
            noise *= 4
        centre = weight.data if "norm" in name else 0
        weight.data = (centre + noise).bfloat16().float()
    return model


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {letter: i for i, letter in enumerate(alphabet)}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def stored_tensors(model):
    """The model's tensors by their names in a file, with the experts one by one."""
    tensors = {}
    for name, weight in model.named_parameters():
        prefix, _, kind = name.rpartition(".")
        if not prefix.endswith("experts"):
            tensors[name] = weight.data
            continue
        parts = ["gate_proj", "up_proj"] if kind == "gate_up_proj" else [kind]
        for expert, matrix in enumerate(weight.data):
            for part, rows in zip(parts, matrix.chunk(len(parts)), strict=True):
                tensors[f"{prefix}.{expert}.{part}.weight"] = rows.clone()
    return tensors


def mtp_tensors(tensors):
    """An MTP head for a hybrid's stored tensors, with a copy of its attention layer."""
    head = {
        k.replace("model.layers.1", "mtp.layers.0"): v.clone()
        for k, v in tensors.items()
        if ".layers.1." in k
    }
    for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        head[f"mtp.{norm}.weight"] = torch.zeros(256)
    return head | {"mtp.fc.weight": torch.eye(256, 512)}


def as_weir_offers(model):
    """The tensors as the checkpoint layer promises them, each as a matrix."""
    hybrid = model.config.model_type.startswith("qwen3_5")
    tensors = {}
    for stored, weight in stored_tensors(model).items():
        name = stored.removeprefix("model.").removesuffix(".weight")
        if hybrid and name.endswith("norm") and not name.endswith("linear_attn.norm"):
            weight = 1 + weight
        if name.endswith("A_log"):
            name, weight = name.replace("A_log", "decay"), -weight.double().exp().float()
        tensors[name] = (weight if weight.ndim == 2 else weight.reshape(1, -1)).numpy()
    return tensors


def write_folder(folder, model, tensors, **config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model.config.to_dict() | config))
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    save_file({k: v.contiguous() for k, v in tensors.items()}, folder / "model.safetensors")
    return folder


def tiled(tensors, key_heads, value_heads, size=128):
    """The tensors with value head j in slot (j mod r) * key_heads + j // r."""
    slots = np.arange(value_heads).reshape(key_heads, -1).T.ravel()
    # Where the value heads lie: on which axis, after how many key heads' worth, and how long each.
    places = {
        "in_proj_qkv": (0, 2 * key_heads, size),
        "in_proj_z": (0, 0, size),
        "in_proj_a": (0, 0, 1),
        "in_proj_b": (0, 0, 1),
        "conv1d": (1, 2 * key_heads, 4 * size),
        "decay": (1, 0, 1),
        "dt_bias": (1, 0, 1),
        "out_proj": (1, 0, size),
    }
    moved = dict(tensors)
    for name, values in tensors.items():
        if place := places.get(name.rpartition(".")[2]):
            axis, before, length = place
            heads = np.concatenate([np.arange(before), before + slots])
            moved[name] = values.take((heads[:, None] * length + np.arange(length)).ravel(), axis)
    return moved


def as_gguf_offers(model):
    tensors, config = as_weir_offers(model), model.config
    if not config.model_type.startswith("qwen3_5"):
        return tensors
    heads = config.linear_num_key_heads, config.linear_num_value_heads
    return tiled(tensors, *heads, config.linear_value_head_dim)


def gguf_tensors(architecture, model):
    """The model as a GGUF holds it, under the `gguf` package's names."""
    arch = next(k for k, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(arch, model.config.num_hidden_layers)
    stacks = {}
    for name, weight in as_gguf_offers(model).items():
        name = re.sub(r"experts\.\d+", "experts", name if name == "lm_head" else f"model.{name}")
        suffix = {"decay": "", "dt_bias": ".bias"}.get(name.rpartition(".")[2], ".weight")
        name = name.replace("decay", "A_log").replace("dt_bias", "dt_proj")
        if architecture == "llama" and name.endswith(("q_proj", "k_proj")):
            halves = weight.reshape(-1, 2, model.config.head_dim // 2, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        if name.endswith("conv1d"):
            weight = weight.reshape(-1, 4)
        stacks.setdefault(names.get_name(name) + suffix, []).append(weight)
    return {name: np.stack(stack).squeeze() for name, stack in stacks.items()}


def write_gguf(path, architecture, model, tensors, edit=None, **options):
    """A tensor is an array of floats, or a pair of raw blocks and their type."""
    config = model.config
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_rope_dimension_count(2 * len(frequencies(model)))
    if architecture.endswith("moe"):
        writer.add_expert_count(EXPERTS["num_experts"])
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
    if architecture == "qwen35moe":
        writer.add_expert_shared_feed_forward_length(config.shared_expert_intermediate_size)
    if architecture.startswith("qwen35"):
        writer.add_full_attention_interval(2)
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_state_size(config.linear_key_head_dim)
        writer.add_ssm_group_count(config.linear_num_key_heads)
        writer.add_ssm_time_step_rank(config.linear_num_value_heads)
        writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
    vocabulary = byte_tokenizer().get_vocab()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([gguf.TokenType.NORMAL] * 256 + [gguf.TokenType.CONTROL])
    writer.add_eos_token_id(256)
    if edit:
        edit(writer)
    for name, tensor in tensors.items():
        data, raw_type = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=raw_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def frequencies(model):
    return model.model.rotary_emb.inv_freq.numpy()


class Loaded:
    """What Weir reads from a checkpoint, through the `tensors` probe."""

    def __init__(self, probe, path, scratch):
        dump = scratch / "tensors.f32"
        run = subprocess.run([probe("tensors"), path, dump], capture_output=True, text=True)
        if run.returncode != 0:
            assert run.returncode == 1 and run.stderr.count("\n") == 1, run
            raise ValueError(run.stderr)
        first, *lines = run.stdout.splitlines()
        self.frequencies = np.array(first.split(), np.float32)
        self.tensors, self.types = {}, {}
        values = np.fromfile(dump, np.float32)
        for name, rows, columns, kind in map(str.split, lines):
            matrix, values = np.split(values, [int(rows) * int(columns)])
            self.tensors[name], self.types[name] = matrix.reshape(int(rows), -1), kind

    def assert_equal(self, expected):
        assert self.tensors.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_array_equal(self.tensors[name], values, err_msg=name, strict=True)


def random_gguf(folder, shape, kind, *options):
    """A file of bench/random_gguf.py's."""
    path = folder / f"{shape}-{kind}.gguf"
    writer = Path(__file__).resolve().parents[2] / "bench/random_gguf.py"
    subprocess.run([sys.executable, writer, shape, kind, path, *options], check=True)
    return path
