"""GGUF files give the values that the `gguf` package reads, under the right names."""

import struct
import subprocess

import gguf
import numpy as np
import pytest

from formats import (
    ARCHITECTURES,
    Loaded,
    Type,
    as_gguf_offers,
    frequencies,
    gguf_tensors,
    make_model,
    write_gguf,
)

PACKAGE_TYPES = [
    *["F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K"],
    *["Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4", "TQ1_0", "TQ2_0", "IQ1_S", "IQ1_M"],
    *["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"],
]
UP, UP_IN_WEIR = "blk.1.ffn_up.weight", "layers.1.mlp.up_proj"


@pytest.fixture(scope="module")
def dense():
    return make_model("qwen35")


@pytest.fixture
def write(tmp_path, dense):
    """write(tensors, edit) makes a file of the dense model with those changes."""

    def write(changes=None, edit=None, **options):
        tensors = gguf_tensors("qwen35", dense) | (changes or {})
        tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        return write_gguf(tmp_path / "model.gguf", "qwen35", dense, tensors, edit, **options)

    return write


def random_blocks(kind, *shape):
    """Every bit is random, so every field of the type is tried."""
    size = gguf.quant_shape_to_byte_shape(shape, kind)
    blocks = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    if kind == Type.NVFP4:
        blocks.reshape(-1, 36)[:, :4] &= 0x7F  # Its scales have no sign bit.
    return blocks


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Some scales are infinite, or NaN.
@pytest.mark.parametrize("name", PACKAGE_TYPES)
def test_every_type_decodes_exactly_as_the_package_does(probe, tmp_path, write, name):
    blocks = random_blocks(Type[name], 256, 512)
    loaded = Loaded(probe, write({"blk.1.ffn_down.weight": (blocks, Type[name])}), tmp_path)
    expected = gguf.dequantize(blocks, Type[name])
    assert np.isfinite(expected).mean() > 0.9
    np.testing.assert_array_equal(loaded.tensors["layers.1.mlp.down_proj"], expected)


def retype(path, name, type_id):
    """Gives a matrix a type that the package cannot write."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(name.encode()) + len(name) + 20, type_id)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(("type_id", "bits", "levels"), [(41, 1, [-1, 1]), (42, 2, [-1, 0, 1, 2])])
def test_q1_0_and_q2_0_which_the_package_lacks(probe, tmp_path, write, type_id, bits, levels):
    random = np.random.default_rng(0)
    codes = random.integers(0, 2**bits, (512 * 256 * bits // 128, 128 // bits), np.uint8)
    scale = random.random((len(codes), 1)).astype(np.float16)
    fields = np.unpackbits(codes[..., None], axis=2, count=bits, bitorder="little")
    packed = np.packbits(fields.reshape(len(codes), -1), axis=1, bitorder="little")
    room = np.resize(np.hstack([scale.view(np.uint8), packed]), (512, 256))
    loaded = Loaded(probe, retype(write({UP: room.view(np.int8)}), UP, type_id), tmp_path)
    expected = np.float32(levels)[codes] * scale
    np.testing.assert_array_equal(loaded.tensors[UP_IN_WEIR], expected.reshape(512, 256))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_in_q8_0(probe, tmp_path, architecture, fused):
    model = make_model(architecture)
    for weight in (w for w in model.parameters() if w.ndim > 1 and w.shape[-1] % 32 == 0):
        rounded = gguf.dequantize(gguf.quantize(weight.data.numpy(), Type.Q8_0), Type.Q8_0)
        weight.data.numpy()[:] = rounded
    tensors = gguf_tensors(architecture, model)
    fusions = {"1.attn_qkv": ["attn_q", "attn_k", "attn_v"]}
    if architecture.endswith("moe"):
        fusions["1.ffn_gate_up_exps"] = ["ffn_gate_exps", "ffn_up_exps"]
    if architecture.startswith("qwen35"):
        fusions["0.attn_qkv_gate"] = ["attn_qkv", "attn_gate"]
        fusions["0.ssm_beta_alpha"] = ["ssm_beta", "ssm_alpha"]
    for whole, parts in fusions.items() if fused else []:
        rows = [tensors.pop(f"blk.{whole[0]}.{part}.weight") for part in parts]
        tensors[f"blk.{whole}.weight"] = np.concatenate(rows, axis=-2)
    for name, tensor in tensors.items():
        if tensor.ndim > 1 and tensor.shape[-1] % 32 == 0:
            tensors[name] = gguf.quantize(tensor, Type.Q8_0), Type.Q8_0
    if architecture == "llama":
        plain = 500000 ** -np.linspace(0, 1, 32, endpoint=False)
        tensors["rope_freqs.weight"] = np.float32(plain / frequencies(model))

    loaded = Loaded(probe, write_gguf(tmp_path / "a.gguf", architecture, model, tensors), tmp_path)
    loaded.assert_equal(as_gguf_offers(model))
    np.testing.assert_allclose(loaded.frequencies, frequencies(model), rtol=1e-6)


def test_nvfp4_experts_each_take_their_own_scale(probe, tmp_path):
    model = make_model("qwen3moe")
    blocks, factors = random_blocks(Type.NVFP4, 3, 256, 256), np.float32([0.5, 2, 8])
    tensors = gguf_tensors("qwen3moe", model)
    tensors["blk.0.ffn_up_exps.weight"] = blocks, Type.NVFP4
    tensors["blk.0.ffn_up_exps.scale"] = tensors["blk.0.ffn_up_exps.input_scale"] = factors
    loaded = Loaded(probe, write_gguf(tmp_path / "a.gguf", "qwen3moe", model, tensors), tmp_path)
    for expert, values in enumerate(gguf.dequantize(blocks, Type.NVFP4)):
        actual = loaded.tensors[f"layers.0.mlp.experts.{expert}.up_proj"]
        np.testing.assert_array_equal(actual, values * factors[expert])


@pytest.mark.parametrize("kind", [Type.F16, Type.Q8_0])
def test_a_scale_beside_any_type_is_applied(probe, tmp_path, write, dense, kind):
    blocks = gguf.quantize(gguf_tensors("qwen35", dense)[UP], kind)
    path = write({UP: (blocks, kind), "blk.1.ffn_up.scale": np.float32([0.3])})
    expected = gguf.dequantize(blocks, kind) * np.float32(0.3)
    np.testing.assert_array_equal(Loaded(probe, path, tmp_path).tensors[UP_IN_WEIR], expected)


def test_a_split_model_opens_by_any_part_or_its_folder(probe, tmp_path, write, dense):
    write(split_max_tensors=10, small_first_shard=True)
    parts = sorted(tmp_path.glob("*.gguf"))
    (tmp_path / "mmproj-F16.gguf").touch()
    for path in (parts[0], parts[2], tmp_path):
        Loaded(probe, path, tmp_path).assert_equal(as_gguf_offers(dense))
    parts[1].replace(parts[2])
    with pytest.raises(ValueError, match=f"cannot open .*{parts[1].name}"):
        Loaded(probe, parts[0], tmp_path)
    parts[2].replace(parts[0])
    with pytest.raises(ValueError, match="is not part 1 of 4"):
        Loaded(probe, parts[0], tmp_path)
    write()
    with pytest.raises(ValueError, match="holds 2 GGUF models"):
        Loaded(probe, tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("blocks", "declared", "present"),
    [(3, 1, False), (3, 1, True), (2, 1, False), (2, 1, True), (3, 0, True)],
)
def test_the_tensors_tell_layers_from_an_mtp_block(
    probe, tmp_path, write, dense, blocks, declared, present
):
    def declare(writer):
        writer.add_block_count(blocks)
        writer.add_nextn_predict_layers(declared)

    block = {"blk.2.nextn.eh_proj.weight": np.zeros((256, 512), np.float32)} if present else {}
    Loaded(probe, write(block, declare), tmp_path).assert_equal(as_gguf_offers(dense))


@pytest.mark.parametrize(
    ("tensors", "edit", "message"),
    [
        ({UP: None}, None, f"'{UP}' is missing"),
        ({UP: np.zeros((256, 512), np.float32)}, None, r"\[256, 512\], but .* \[512, 256\]"),
        ({UP: np.zeros((512, 256), np.int32)}, None, "the type I32"),
        ({"blk.1.attn_q.bias": np.zeros(512, np.float32)}, None, "'blk.1.attn_q.bias'"),
        ({}, lambda w: w.add_string("general.architecture", "gemma3"), "'gemma3'"),
        ({}, lambda w: w.add_string("general.architecture", "clip"), "mmproj"),
        ({}, lambda w: w.add_rope_scaling_type(gguf.RopeScalingType.LINEAR), "'linear'"),
        ({}, lambda w: w.add_block_count(1), "more layers than the 1"),
        ({}, lambda w: w.add_pooling_type(gguf.PoolingType.CLS), "the pooling 'cls'"),
        ({}, lambda w: w.add_causal_attention(False), "not causal.*attention.causal"),
        ({"cls.output.weight": np.zeros((2, 256), np.float32)}, None, "classifiers other than"),
        ({}, lambda w: w.add_type("adapter"), "LoRA"),
        ({}, lambda w: w.add_sliding_window(128), "sliding-window"),
        ({}, lambda w: w.add_head_count_kv([1, 2]), "different counts of KV heads"),
        ({}, lambda w: w.add_head_count(0), "head_count' should be from 1"),
        ({}, lambda w: w.add_string("qwen35.block_count", "2"), "block_count' should be a whole"),
        ({}, lambda w: w.add_uint32("prism.hadamard.version", 3), "rotated"),
    ],
)
def test_a_model_that_would_run_wrongly_is_refused(probe, tmp_path, write, tensors, edit, message):
    with pytest.raises(ValueError, match=message):
        Loaded(probe, write(tensors, edit), tmp_path)


def test_a_vocabulary_of_any_architecture_tokenizes_but_does_not_run(weir, tmp_path, dense):
    path = write_gguf(tmp_path / "vocabulary.gguf", "qwen2", dense, {})
    assert subprocess.check_output([weir, "tokenize", path], input=b"<|endoftext|>") == b"[256]\n"
    run = subprocess.run([weir, "run", path, "--raw", "Hello"], input=b"", capture_output=True)
    assert run.returncode == 1 and b"only a vocabulary" in run.stderr


def patch(after, skip, value):
    def damage(data):
        at = data.index(after) + len(after) + skip
        return data[:at] + value + data[at + len(value) :]

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-40], "cut off at"),
        (lambda data: data[:1500], "cut off in field 'tokenizer.ggml.tokens'"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda _: b"<html><body>Not found", "HTML page"),
        (lambda data: b"GGML" + data[4:], "not a GGUF file"),
        (patch(b"GGUF", 0, b"\0\0\0\3"), "big-endian"),
        (patch(b"GGUF", 4, b"\xff" * 8), "count of tensors"),
        (patch(b"ggml.tokens", 8, b"\xff" * 8), "impossible number.*tokenizer.ggml.tokens"),
        (patch(UP.encode(), 4, struct.pack("<QQ", 2**40, 2**40)), f"impossible shape.*{UP}"),
        (patch(UP.encode(), 20, b"\x8b"), f"type 139, which tensor '{UP}'"),
        (patch(UP.encode(), 24, bytes(8)), "overlap"),
        (patch(UP.encode(), 24, b"\1"), "misaligned"),
    ],
)
def test_a_damaged_file_is_refused_by_name(probe, tmp_path, write, damage, message):
    path = write()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        Loaded(probe, path, tmp_path)
