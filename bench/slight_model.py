"""Writes a random model so slight that a request's time is nearly all outside the forward pass.

It has the layout, the pre-tokenizer and the control tokens of Qwen3.5, at a width of 32.
"""

import itertools
import json
import math
import random
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

DELTA, ATTENTION = "linear_attention", "full_attention"
WIDTH = 32
CONTEXT = 262_144
LONG_TOKEN = "x" * 1024
HANZI = [chr(0x4E00 + i) for i in range(500)]
SYLLABLES = [consonant + vowel for consonant in "bdklmnrst" for vowel in "aeiou"]
WORDS = [left + right for left, right in itertools.product(SYLLABLES, repeat=2)]
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TAGS = [f"<{end}{tag}>" for tag in ["think", "tool_call", "tool_response"] for end in ["", "/"]]
PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = """\
{% for tool in tools or [] %}{{ tool | tojson }}
{% endfor %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}{% for call in message.tool_calls %}<tool_call>
<function={{ call.function.name }}>
{% for name, value in call.function.arguments | items %}<parameter={{ name }}>
{{ value }}
</parameter>
{% endfor %}</function>
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
<think></think>{% endif %}"""


def spell(data: bytes) -> str:
    """In GPT-2's alphabet, which moves the bytes that do not print to U+0100 onwards."""
    hidden = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in data)


def merges() -> Iterator[tuple[bytes, bytes]]:
    for unit, longest in [(b"x", len(LONG_TOKEN)), (b" ", 128)]:
        for power in range(int(math.log2(longest))):
            yield unit * 2**power, unit * 2**power
    pairs = [a + b for a, b in itertools.product("ABCDEFGHIJ", map(chr, range(65, 91)))]
    for text in [*SYLLABLES, *HANZI, *pairs]:
        data = text.encode()
        yield from ((data[:end], data[end : end + 1]) for end in range(1, len(data)))
    yield from ((word[:2].encode(), word[2:].encode()) for word in WORDS)
    yield from ((b" ", word.encode()) for word in WORDS)


def tokenizer() -> dict[str, Any]:
    pairs = [(spell(left), spell(right)) for left, right in dict.fromkeys(merges())]
    tokens = [spell(bytes([byte])) for byte in range(256)] + [a + b for a, b in pairs]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    split = {"pattern": {"Regex": PATTERN}, "behavior": "Isolated", "invert": False}
    levels = dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
    return {
        "added_tokens": [
            {"id": len(tokens) + i, "content": text, "special": text in SPECIAL} | flags
            for i, text in enumerate(SPECIAL + TAGS)
        ],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "Split"} | split, {"type": "ByteLevel"} | levels],
        },
        "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": pairs},
    }


def shapes(layer_types: Sequence[str], vocabulary: int) -> Iterator[tuple[str, list[int]]]:
    square, norm = [WIDTH, WIDTH], [WIDTH]
    delta = {"in_proj_qkv": [3 * WIDTH, WIDTH], "in_proj_z": square, "out_proj": square}
    delta |= {"in_proj_a": [1, WIDTH], "in_proj_b": [1, WIDTH], "conv1d": [3 * WIDTH, 1, 4]}
    attention = {"q_proj": [2 * WIDTH, WIDTH], "k_proj": square, "v_proj": square, "o_proj": square}
    mixers = {
        DELTA: ("linear_attn", delta | {"norm": norm}),
        ATTENTION: ("self_attn", attention | {"q_norm": norm, "k_norm": norm}),
    }
    yield "model.embed_tokens.weight", [vocabulary, WIDTH]
    yield "model.norm.weight", norm
    for layer, kind in enumerate(layer_types):
        module, mixer = mixers[kind]
        parts = {f"{module}.{name}": shape for name, shape in mixer.items()}
        parts |= {f"mlp.{name}_proj": square for name in ["gate", "up", "down"]}
        parts |= {"input_layernorm": norm, "post_attention_layernorm": norm}
        yield from ((f"model.layers.{layer}.{name}.weight", shape) for name, shape in parts.items())
        if kind == DELTA:
            yield from ((f"model.layers.{layer}.{module}.{n}", [1]) for n in ["A_log", "dt_bias"])


def write(folder: Path, layer_types: Sequence[str], template: str = TEMPLATE) -> Path:
    text = tokenizer()
    vocabulary = text["added_tokens"][-1]["id"] + 1
    heads = ["num_attention_heads", "num_key_value_heads"]
    heads += ["linear_num_key_heads", "linear_num_value_heads"]
    widths = ["hidden_size", "intermediate_size", "head_dim"]
    widths += ["linear_key_head_dim", "linear_value_head_dim"]
    config = {
        "model_type": "qwen3_5_text",
        "layer_types": layer_types,
        "num_hidden_layers": len(layer_types),
        "linear_conv_kernel_dim": 4,
        "vocab_size": vocabulary,
        "max_position_embeddings": CONTEXT,
        "tie_word_embeddings": True,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e7,
            "partial_rotary_factor": 0.25,
            "mrope_section": [2, 1, 1],
            "mrope_interleaved": True,
        },
        **dict.fromkeys(heads, 1),
        **dict.fromkeys(widths, WIDTH),
    }
    header, data, draw = {}, bytearray(), random.Random(0)
    for name, shape in shapes(layer_types, vocabulary):
        count, begin = math.prod(shape), len(data)
        data += struct.pack(f"<{count}f", *(draw.uniform(-0.3, 0.3) for _ in range(count)))
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [begin, len(data)]}
    index = json.dumps(header).encode()
    folder.mkdir(parents=True)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(index)) + index + data)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(text))
    (folder / "chat_template.jinja").write_text(template)
    return folder
