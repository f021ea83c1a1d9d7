"""Writes a GGUF file of seeded random weights in a published shape, for timing.

Weir and its rivals all load it. Q4_K_M and IQ4_XS are the mixtures of types that
llama-quantize writes under those names. It needs the `gguf` package.
"""

import argparse
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
STATE_SIZE = 128
NORM = (0.75, 1.25)
TAPS = 4
STREAMS = 4
INDEX_HEADS = 4
INDEX_SIZE = 128
NGRAM_HEADS = 16
NGRAM_ROWS = 1_000_003  # For each head: a tenth of the 35B's, to spare the disk.
TABLE = "per_layer_token_embd.weight"
# For each type, where a block's f16 scales are, and their sizes relative to the first. The second
# scale of a K type is that of its minimum, and centres the weights.
SCALES: dict[Type, dict[int, float]] = {
    Type.Q4_0: {0: 1},
    Type.Q8_0: {0: 1},
    Type.Q4_K: {0: 1, 2: 7.5},
    Type.Q5_K: {0: 1, 2: 15.5},
    Type.Q6_K: {208: 1},
    Type.IQ4_XS: {0: 1},
    Type.IQ3_S: {0: 1},
    Type.IQ2_XS: {0: 1},
}
FILE_TYPES = ["Q4_0", "Q4_K_M", "IQ4_XS", "IQ3_S", "IQ2_XS", "Q8_0", "BF16"]


@dataclass(frozen=True)
class Shape:
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    value_heads: int  # With none, it is Qwen3-Embedding.
    ffn_width: int
    key_heads: int = 16
    vocabulary: int = 248320
    tied: bool = True
    experts: int = 0  # Each as wide as `ffn_width`, as is the shared one.
    active_experts: int = 0
    rank: int = 0  # Of Qwen4's hyper-connections. Its indexer and its table go with them.

    @property
    def head_size(self) -> int:
        return 256 if self.value_heads else 128

    @property
    def architecture(self) -> str:
        if not self.value_heads:
            return "qwen3"
        return "qwen4exp" if self.rank else "qwen35moe" if self.experts else "qwen35"


SHAPES = {
    "qwen3.5-0.8b": Shape(1024, 24, 8, 2, 16, 3584),
    "qwen3.5-2b": Shape(2048, 24, 8, 2, 16, 6144),
    "qwen3.5-4b": Shape(2560, 32, 16, 4, 32, 9216),
    "qwen3.5-9b": Shape(4096, 32, 16, 4, 32, 12288, tied=False),
    "qwen3.5-35b-a3b": Shape(2048, 40, 16, 2, 32, 512, tied=False, experts=256, active_experts=8),
    "qwen4-35b-a3b": Shape(2048, 40, 16, 2, 32, 512, 16, 248320, False, 256, 8, rank=256),
    "qwen3-embedding-0.6b": Shape(1024, 28, 16, 8, 0, 3072, vocabulary=151669),
    "tiny": Shape(256, 4, 2, 1, 4, 512, key_heads=2, vocabulary=512),
    "tiny-moe": Shape(256, 4, 4, 1, 4, 256, 2, 512, tied=False, experts=4, active_experts=2),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    bounds: tuple[float, float] | None = None  # Of one that stays in f32. A matrix has none.


def feed_forward(shape: Shape) -> Iterator[Tensor]:
    hidden, width = shape.hidden, shape.ffn_width
    kinds: dict[str, tuple[int, ...]] = {"": ()}
    if shape.experts:
        kinds = {"_exps": (shape.experts,), "_shexp": ()}
        largest = math.sqrt(3 / hidden)
        yield Tensor("ffn_gate_inp.weight", (shape.experts, hidden), (-largest, largest))
        yield Tensor("ffn_gate_inp_shexp.weight", (hidden,), (-largest, largest))
    for suffix, count in kinds.items():
        yield Tensor(f"ffn_gate{suffix}.weight", (*count, width, hidden))
        yield Tensor(f"ffn_up{suffix}.weight", (*count, width, hidden))
        yield Tensor(f"ffn_down{suffix}.weight", (*count, hidden, width))


def connection(shape: Shape, norm: str, hyper: str) -> Iterator[Tensor]:
    width = STREAMS * shape.hidden
    if not shape.rank:
        yield Tensor(f"{norm}.weight", (shape.hidden,), NORM)
        return
    yield Tensor(f"{hyper}_norm.weight", (width,), NORM)
    yield Tensor(f"{hyper}_down.weight", (shape.rank, width))
    yield Tensor(f"{hyper}_up.weight", (width, shape.rank))
    if norm != "output_norm":
        yield Tensor(f"{hyper}_inject.weight", (STREAMS, width))


def indexer(shape: Shape) -> Iterator[Tensor]:
    for kind, heads in ("q", INDEX_HEADS), ("k", 1):
        yield Tensor(f"indexer.{kind}_proj.weight", (heads * INDEX_SIZE, shape.hidden))
        yield Tensor(f"indexer.{kind}_norm.weight", (INDEX_SIZE,), NORM)


def ngrams(shape: Shape) -> Iterator[Tensor]:
    width = STREAMS * shape.hidden
    yield Tensor(TABLE, (NGRAM_HEADS * NGRAM_ROWS, shape.hidden // NGRAM_HEADS))
    yield Tensor("blk.1.ple_key.weight", (width, shape.hidden))
    yield Tensor("blk.1.ple_value.weight", (shape.hidden, shape.hidden))
    yield Tensor("blk.1.ple_conv1d.weight", (width, TAPS), (-1, 1))
    for kind in "key", "query", "conv":
        yield Tensor(f"blk.1.ple_norm_{kind}.weight", (width,), NORM)


def tensors(shape: Shape) -> Iterator[Tensor]:
    hidden = shape.hidden
    values = shape.value_heads * STATE_SIZE
    channels = 2 * shape.key_heads * STATE_SIZE + values
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    delta = [
        Tensor("attn_qkv.weight", (channels, hidden)),
        Tensor("attn_gate.weight", (values, hidden)),
        Tensor("ssm_alpha.weight", (shape.value_heads, hidden)),
        Tensor("ssm_beta.weight", (shape.value_heads, hidden)),
        Tensor("ssm_conv1d.weight", (channels, TAPS), (-1, 1)),
        Tensor("ssm_a", (shape.value_heads,), (-0.5, -0.01)),
        Tensor("ssm_dt.bias", (shape.value_heads,), (-3, -1)),
        Tensor("ssm_norm.weight", (STATE_SIZE,), NORM),
        Tensor("ssm_out.weight", (hidden, values)),
    ]
    attention = [
        Tensor("attn_q.weight", ((2 if values else 1) * queries, hidden)),
        Tensor("attn_k.weight", (keys, hidden)),
        Tensor("attn_v.weight", (keys, hidden)),
        Tensor("attn_q_norm.weight", (shape.head_size,), NORM),
        Tensor("attn_k_norm.weight", (shape.head_size,), NORM),
        Tensor("attn_output.weight", (hidden, queries)),
        *(indexer(shape) if shape.rank else ()),
    ]
    common = [
        *connection(shape, "attn_norm", "hc_attn"),
        *connection(shape, "post_attention_norm" if values else "ffn_norm", "hc_ffn"),
        *feed_forward(shape),
    ]
    yield Tensor("token_embd.weight", (shape.vocabulary, hidden))
    if not shape.tied:
        yield Tensor("output.weight", (shape.vocabulary, hidden))
    yield from connection(shape, "output_norm", "output_hc")
    if shape.rank:
        yield from ngrams(shape)
    for layer in range(shape.layers):
        is_delta = values and (layer + 1) % ATTENTION_INTERVAL
        for tensor in (delta if is_delta else attention) + common:
            yield Tensor(f"blk.{layer}.{tensor.name}", tensor.shape, tensor.bounds)


def stored_type(tensor: Tensor, shape: Shape, file_type: str) -> Type:
    if tensor.bounds:
        return Type.F32
    if ".indexer." in tensor.name:
        return Type.BF16
    if tensor.name == TABLE:
        return Type.Q4_0
    if file_type not in ("Q4_K_M", "IQ4_XS"):
        return Type[file_type]
    *_, layer, role, _ = ["", *tensor.name.split(".")]
    if role == ("token_embd" if shape.tied else "output"):
        return Type.Q6_K
    has_values = role in ("attn_v", "attn_qkv")
    if file_type == "IQ4_XS":
        return Type.Q5_K if has_values and shape.heads >= 4 * shape.kv_heads else Type.IQ4_XS
    if has_values or role.startswith("ffn_down"):
        inner = int(layer) - shape.layers // 8
        if inner < 0 or int(layer) >= 7 * shape.layers // 8 or inner % 3 == 2:
            return Type.Q6_K
    return Type.Q4_K


def random_bytes(random: np.random.Generator, count: int) -> NDArray[np.uint8]:
    return random.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]


def random_blocks(
    random: np.random.Generator, count: int, kind: Type, scale: float
) -> NDArray[np.uint8]:
    """Uniform codes and sub-scales. Each block's scales keep a few random low bits."""
    blocks = random_bytes(random, count * gguf.GGML_QUANT_SIZES[kind][1]).reshape(count, -1)
    if kind == Type.Q8_0:
        blocks[blocks == 0x80] = 0  # No quantiser gives -128, and some kernels rely on that.
    for offset, size in SCALES[kind].items():
        scales = blocks.view(np.uint16)[:, offset // 2]
        scales &= 0x800F if kind == Type.Q4_0 else 0xF  # Its codes are off centre, so signs vary.
        scales ^= np.float16(scale * size).view(np.uint16)
    return blocks


@functools.cache
def deviation(kind: Type) -> float:
    """Of the weights of blocks with a scale of 1."""
    return float(gguf.dequantize(random_blocks(np.random.default_rng(0), 256, kind, 1), kind).std())


def random_matrix(random: np.random.Generator, tensor: Tensor, kind: Type) -> NDArray[np.uint8]:
    """Made as it is stored. A product is about as large as its input."""
    count, wanted = math.prod(tensor.shape), 1 / math.sqrt(tensor.shape[-1])
    if kind == Type.BF16:
        largest = math.sqrt(3) * wanted
        levels = np.linspace(-largest, largest, 256, dtype=np.float32).view(np.uint32) >> 16
        return levels.astype(np.uint16)[random_bytes(random, count)].view(np.uint8)
    blocks = count // gguf.GGML_QUANT_SIZES[kind][0]
    return random_blocks(random, blocks, kind, wanted / deviation(kind))


def add_shape(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(262144)
    writer.add_embedding_length(shape.hidden)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.active_experts)
        writer.add_expert_feed_forward_length(shape.ffn_width)
        writer.add_expert_shared_feed_forward_length(shape.ffn_width)
    else:
        writer.add_feed_forward_length(shape.ffn_width)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    if not shape.value_heads:
        writer.add_rope_freq_base(1e6)
        writer.add_pooling_type(gguf.PoolingType.LAST)
        return
    writer.add_full_attention_interval(ATTENTION_INTERVAL)
    writer.add_rope_dimension_count(shape.head_size // 4)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_rope_freq_base(1e7)
    writer.add_ssm_conv_kernel(TAPS)
    writer.add_ssm_state_size(STATE_SIZE)
    writer.add_ssm_group_count(shape.key_heads)
    writer.add_ssm_time_step_rank(shape.value_heads)
    writer.add_ssm_inner_size(shape.value_heads * STATE_SIZE)


def add_qwen4_shape(writer: gguf.GGUFWriter, shape: Shape) -> None:
    sizes = {
        "hyper_connection.count": STREAMS,
        "hyper_connection.low_rank": shape.rank,
        "attention.indexer.head_count": INDEX_HEADS,
        "attention.indexer.key_length": INDEX_SIZE,
        "attention.indexer.top_k": 2048,
        "embedding_length_per_layer_input": shape.hidden // NGRAM_HEADS,
        "ple.ngram_size": 3,
        "ple.heads_per_ngram": NGRAM_HEADS // 2,
        "ple.conv_kernel": TAPS,
        "ple.eos_token_id": shape.vocabulary - len(CONTROL_TOKENS),
    }
    for key, size in sizes.items():
        writer.add_uint32(f"qwen4exp.{key}", size)
    ratios = [0 if (layer + 1) % ATTENTION_INTERVAL else 4 for layer in range(shape.layers)]
    writer.add_array("qwen4exp.attention.compress_ratios", ratios)
    writer.add_array("qwen4exp.ple.layers", [1])
    words = {
        "layer_multipliers": [23703573157769, 20109073645365, 8052911324071],
        "head_offsets": [NGRAM_ROWS * head for head in range(NGRAM_HEADS)],
        "head_vocab_sizes": [NGRAM_ROWS - 2 * head for head in range(NGRAM_HEADS)],
    }
    kinds = gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.UINT64
    for key, values in words.items():
        writer.add_key_value(f"qwen4exp.ple.{key}", values, *kinds)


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


def write(path: Path, name: str, shape: Shape, file_type: str) -> None:
    """Holds one tensor in memory at a time."""
    writer = gguf.GGUFWriter(path, shape.architecture)
    writer.add_name(f"random {name}")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{file_type}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(writer, shape)
    if shape.rank:
        add_qwen4_shape(writer, shape)
    add_vocabulary(writer, shape.vocabulary)
    for tensor in tensors(shape):
        stored = stored_type(tensor, shape, file_type)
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
            kind = stored_type(tensor, shape, file_type)
            writer.write_tensor_data(random_matrix(random, tensor, kind))
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("type", choices=FILE_TYPES)
    parser.add_argument("file", type=Path)
    parser.add_argument("--layers", type=int, help="fewer than the shape has, to fit in memory")
    arguments = parser.parse_args()
    shape = SHAPES[arguments.shape]
    if arguments.layers is not None:
        if not 1 <= arguments.layers <= shape.layers:
            parser.error(f"--layers must be from 1 to {shape.layers}")
        shape = replace(shape, layers=arguments.layers)
    try:
        write(arguments.file, arguments.shape, shape, arguments.type)
    except OSError as error:
        parser.exit(1, f"cannot write {arguments.file}: {error.strerror or error}\n")


if __name__ == "__main__":
    main()
