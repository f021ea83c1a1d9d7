"""Writes a GGUF file of seeded random weights in a published Qwen3.5 shape, for timing.

Weir, llama.cpp and ik_llama.cpp all load it. For another type, such as Q4_K_M, write BF16 and give
that to llama-quantize. It needs the `gguf` package.
"""

import argparse
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
ATTENTION_INTERVAL = 4
HEAD_SIZE = 256
STATE_SIZE = 128
TAPS = 4


@dataclass(frozen=True)
class Shape:
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    value_heads: int
    ffn_width: int
    key_heads: int = 16
    vocabulary: int = 248320


# The head of each is tied to its embedding.
SHAPES = {
    "qwen3.5-0.8b": Shape(1024, 24, 8, 2, 16, 3584),
    "qwen3.5-2b": Shape(2048, 24, 8, 2, 16, 6144),
    "qwen3.5-4b": Shape(2560, 32, 16, 4, 32, 9216),
    "tiny": Shape(256, 4, 2, 1, 4, 512, key_heads=2, vocabulary=512),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    bounds: tuple[float, float] | None = None  # Of one that stays in f32. A matrix has none.


def tensors(shape: Shape) -> Iterator[Tensor]:
    hidden, norm = shape.hidden, (0.75, 1.25)
    values = shape.value_heads * STATE_SIZE
    channels = 2 * shape.key_heads * STATE_SIZE + values
    queries, keys = shape.heads * HEAD_SIZE, shape.kv_heads * HEAD_SIZE
    delta = [
        Tensor("attn_qkv.weight", (channels, hidden)),
        Tensor("attn_gate.weight", (values, hidden)),
        Tensor("ssm_alpha.weight", (shape.value_heads, hidden)),
        Tensor("ssm_beta.weight", (shape.value_heads, hidden)),
        Tensor("ssm_conv1d.weight", (channels, TAPS), (-1, 1)),
        Tensor("ssm_a", (shape.value_heads,), (-0.5, -0.01)),
        Tensor("ssm_dt.bias", (shape.value_heads,), (-3, -1)),
        Tensor("ssm_norm.weight", (STATE_SIZE,), norm),
        Tensor("ssm_out.weight", (hidden, values)),
    ]
    attention = [
        Tensor("attn_q.weight", (2 * queries, hidden)),
        Tensor("attn_k.weight", (keys, hidden)),
        Tensor("attn_v.weight", (keys, hidden)),
        Tensor("attn_q_norm.weight", (HEAD_SIZE,), norm),
        Tensor("attn_k_norm.weight", (HEAD_SIZE,), norm),
        Tensor("attn_output.weight", (hidden, queries)),
    ]
    common = [
        Tensor("attn_norm.weight", (hidden,), norm),
        Tensor("post_attention_norm.weight", (hidden,), norm),
        Tensor("ffn_gate.weight", (shape.ffn_width, hidden)),
        Tensor("ffn_up.weight", (shape.ffn_width, hidden)),
        Tensor("ffn_down.weight", (hidden, shape.ffn_width)),
    ]
    yield Tensor("token_embd.weight", (shape.vocabulary, hidden))
    yield Tensor("output_norm.weight", (hidden,), norm)
    for layer in range(shape.layers):
        for tensor in (delta if (layer + 1) % ATTENTION_INTERVAL else attention) + common:
            yield Tensor(f"blk.{layer}.{tensor.name}", tensor.shape, tensor.bounds)


def random_bytes(random: np.random.Generator, count: int) -> NDArray[np.uint8]:
    return random.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]


def random_matrix(random: np.random.Generator, tensor: Tensor, kind: Type) -> NDArray[np.uint8]:
    """Uniform codes, made as they are stored. A product is about as large as its input."""
    rows, columns = tensor.shape
    largest = math.sqrt(3 / columns)
    if kind == Type.BF16:
        levels = np.linspace(-largest, largest, 256, dtype=np.float32).view(np.uint32) >> 16
        return levels.astype(np.uint16)[random_bytes(random, rows * columns)].view(np.uint8)

    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random_bytes(random, rows * columns // weights * size).reshape(-1, size)
    if kind == Type.Q8_0:
        blocks[blocks == 0x80] = 0  # No quantiser gives -128, and some kernels rely on that.
    # Each block's scale keeps a random sign and a few random low bits.
    scales = blocks.view(np.uint16)[:, 0]
    scales &= 0x807F
    scales ^= np.float16(largest / (8 if kind == Type.Q4_0 else 127)).view(np.uint16)
    return blocks


def add_shape(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(262144)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.ffn_width)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_full_attention_interval(ATTENTION_INTERVAL)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_rope_dimension_count(HEAD_SIZE // 4)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_rope_freq_base(1e7)
    writer.add_ssm_conv_kernel(TAPS)
    writer.add_ssm_state_size(STATE_SIZE)
    writer.add_ssm_group_count(shape.key_heads)
    writer.add_ssm_time_step_rank(shape.value_heads)
    writer.add_ssm_inner_size(shape.value_heads * STATE_SIZE)


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """Every byte, then pairs and triples of them, so that there are as many merges as in life."""
    stand_ins = itertools.count(256)  # GPT-2's spellings of the bytes that do not print.
    letters = [
        chr(byte if 32 < byte < 127 or (byte > 160 and byte != 173) else next(stand_ins))
        for byte in range(256)
    ]
    tokens, merges = list(letters), []
    for index in range(size - len(letters) - len(CONTROL_TOKENS)):
        left, right = tokens[index // 256], letters[index % 256]
        tokens.append(left + right)
        merges.append(f"{left} {right}")
    types = [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.CONTROL] * len(CONTROL_TOKENS)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen35")
    writer.add_token_list(tokens + CONTROL_TOKENS)
    writer.add_token_types(types)
    writer.add_token_merges(merges)
    writer.add_eos_token_id(size - 1)
    writer.add_chat_template(CHAT_TEMPLATE)


def write(path: Path, name: str, kind: Type) -> None:
    """Holds one tensor in memory at a time."""
    shape = SHAPES[name]
    writer = gguf.GGUFWriter(path, "qwen35")
    writer.add_name(f"random {name}")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind.name}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(writer, shape)
    add_vocabulary(writer, shape.vocabulary)
    for tensor in tensors(shape):
        stored = Type.F32 if tensor.bounds else kind
        weights, size = gguf.GGML_QUANT_SIZES[stored]
        length = math.prod(tensor.shape) // weights * size
        writer.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), length, stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    random = np.random.default_rng(0)
    for tensor in tensors(shape):
        if tensor.bounds:
            low, high = tensor.bounds
            writer.write_tensor_data(random.uniform(low, high, tensor.shape).astype(np.float32))
        else:
            writer.write_tensor_data(random_matrix(random, tensor, kind))
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("type", choices=["Q4_0", "Q8_0", "BF16"], help="of every matrix")
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    try:
        write(arguments.file, arguments.shape, Type[arguments.type])
    except OSError as error:
        parser.exit(1, f"cannot write {arguments.file}: {error.strerror or error}\n")


if __name__ == "__main__":
    main()
