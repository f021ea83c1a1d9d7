"""Safetensors checkpoints give the values that transformers and compressed-tensors read."""

import numpy as np
import pytest
import torch
from auto_round.export.export_to_awq.utils import WQLinear_GEMM
from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.entrypoints.convert.converters.autoawq import AutoAWQConverter
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.lifecycle.forward import dequantize

from formats import (
    ARCHITECTURES,
    Loaded,
    as_weir_offers,
    frequencies,
    make_model,
    stored_tensors,
    write_folder,
)

FP8 = torch.float8_e4m3fn


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_what_transformers_saves_is_read_back(probe, tmp_path, architecture):
    model = make_model(architecture)
    expected, expected_frequencies = as_weir_offers(model), frequencies(model)
    model.bfloat16().save_pretrained(tmp_path, max_shard_size="1MB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    loaded = Loaded(probe, tmp_path, tmp_path)
    loaded.assert_equal(expected)
    # Torch's pow may be one unit out, where ours is rounded correctly.
    np.testing.assert_array_max_ulp(loaded.frequencies, expected_frequencies, 2)
    assert np.mean(loaded.frequencies == expected_frequencies) > 0.9


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_either_form_of_experts_under_a_longer_prefix(probe, tmp_path, fused, dtype):
    model = make_model("qwen35moe").to(dtype)
    tensors = dict(model.named_parameters()) if fused else stored_tensors(model)
    tensors = {k.replace("model.", "model.language_model."): v.data for k, v in tensors.items()}
    tensors["mtp.layers.0.input_layernorm.weight"] = torch.ones(256)
    write_folder(tmp_path, model, tensors)
    Loaded(probe, tmp_path, tmp_path).assert_equal(as_weir_offers(model.float()))


# Each format below takes a shape, and gives a module's tensors and the weights that they stand for.


def scales(*shape, dtype=torch.bfloat16):
    return (torch.rand(shape) * 0.01 + 0.002).to(dtype)


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape).int()


def fp8(scale_name, grid, stored=lambda scale: scale, **arguments):
    def make(rows, columns):
        weight, scale = (torch.randn(rows, columns) * 8).to(FP8), scales(*grid(rows, columns))
        args = QuantizationArgs(num_bits=8, type="float", **arguments)
        values = dequantize(weight, scale.float(), args=args)
        return {"weight": weight, scale_name: stored(scale)}, values

    return make


def blocks(rows, columns):
    return -(-rows // 128), -(-columns // 128)


def nvfp4(modelopt):
    def make(rows, columns):
        packed = torch.randint(0, 256, (rows, columns // 2), dtype=torch.uint8)
        scale = (torch.rand(rows, columns // 16) ** 4 * 448).to(FP8)
        levels = unpack_fp4_from_uint8(packed, rows, columns).float()
        if modelopt:
            factor = torch.tensor(1.37e-4)
            values = levels * (scale.float() * factor).repeat_interleave(16, 1)
            return {"weight": packed, "weight_scale": scale, "weight_scale_2": factor}, values
        divisor = torch.tensor([7301.0])
        args = QuantizationArgs(num_bits=4, type="float", strategy="tensor_group", group_size=16)
        values = dequantize(levels, scale.float(), args=args, global_scale=divisor)
        return {
            "weight_packed": packed,
            "weight_scale": scale,
            "weight_global_scale": divisor,
        }, values

    return make


def integers(group, symmetric, bits=4, packing="pack-quantized"):
    def make(rows, columns):
        layout = {"strategy": "group", "group_size": group} if group else {"strategy": "channel"}
        args = QuantizationArgs(num_bits=bits, symmetric=symmetric, **layout)
        scheme = QuantizationScheme(targets=["Linear"], weights=args)
        scale = scales(rows, columns // (group or columns), dtype=torch.float32)
        zeros = torch.randint(-8, 8, scale.shape, dtype=torch.int8) * (not symmetric)
        scale /= 2 ** (bits - 4)
        state = {"weight": torch.randn(rows, columns) * 0.03, "weight_scale": scale}
        compressor = BaseCompressor.get_value_from_registry(packing)
        packed = compressor.compress(state | {"weight_zero_point": zeros}, scheme)
        return packed, compressor.decompress(packed, scheme)["weight"]

    return make


def awq(rows, columns):
    groups = columns // 64
    tensors = {"qweight": words(columns, rows // 8), "qzeros": words(groups, rows // 8)}
    unpacked = AutoAWQConverter.unpack_awq(*tensors.values(), 4)
    codes, zeros = (part & 15 for part in AutoAWQConverter.reverse_awq_order(*unpacked, 4))
    scale = scales(groups, rows, dtype=torch.float16)
    group = torch.arange(columns) // 64
    return tensors | {"scales": scale}, ((codes - zeros[group]) * scale.float()[group]).T


def gptq(shuffled, zero_bias=1):
    def nibbles(packed):
        return (packed[..., None] >> torch.arange(0, 32, 4) & 15).flatten(1)

    def make(rows, columns):
        group = (torch.randperm(columns) if shuffled else torch.arange(columns)) // 128
        groups = -(-columns // 128)
        qweight, qzeros = words(columns // 8, rows), words(groups, rows // 8)
        scale = scales(groups, rows, dtype=torch.float16)
        zeros = nibbles(qzeros) + zero_bias & 15
        values = (nibbles(qweight.T) - zeros[group].T) * scale.float()[group].T
        tensors = {"qweight": qweight, "qzeros": qzeros, "scales": scale, "g_idx": group.int()}
        return tensors | {"bias": torch.zeros(rows)}, values

    return make


def auto_round(packer, bits):
    """Packed and unpacked by AutoRound's own modules."""

    def make(rows, columns):
        scale = scales(rows, columns // 64, dtype=torch.float16).float() / 2 ** (bits - 4)
        zeros = torch.randint(-3, 4, scale.shape) + 2 ** (bits - 1)
        linear = torch.nn.Linear(columns, rows, bias=False)
        module = packer.QuantLinear(bits, 64, columns, rows, False)
        module.device = "cpu"
        module.pack(linear, scale, zeros, device="cpu")
        tensors = {name: getattr(module, name) for name in ("qweight", "qzeros", "scales")}
        module.scales = module.scales.float()
        return tensors, module(torch.eye(columns)).T

    return make


BLOCK = {"strategy": "block", "block_structure": [128, 128]}
FORMATS = {
    "FP8 block": fp8("weight_scale_inv", blocks, **BLOCK),
    "FP8 block-4d": fp8("weight_scale", blocks, lambda scale: scale[:, None, :, None], **BLOCK),
    "FP8 row": fp8("weight_scale", lambda rows, _: (rows, 1), strategy="channel"),
    "FP8 tensor": fp8("weight_scale", lambda *_: (), strategy="tensor"),
    "NVFP4 modelopt": nvfp4(modelopt=True),
    "NVFP4 compressed-tensors": nvfp4(modelopt=False),
    "INT4 symmetric": integers(32, symmetric=True),
    "INT4 asymmetric": integers(16, symmetric=False),
    "INT4 row": integers(None, symmetric=True),
    "INT8 symmetric": integers(32, symmetric=True, bits=8),
    "INT8 asymmetric": integers(64, symmetric=False, bits=8),
    "INT8 unpacked": integers(None, symmetric=True, bits=8, packing="int-quantized"),
    "INT8 unpacked-asymmetric": integers(32, symmetric=False, bits=8, packing="int-quantized"),
    "GPTQ8 auto-round": auto_round(qlinear_torch_zp, 8),
    "AWQ gemm": awq,
    "GPTQ ordered": gptq(shuffled=False),
    "GPTQ shuffled": gptq(shuffled=True),
}


def quantise(model, formats):
    """The projections take the formats in turn. Returns the tensors, and what they stand for."""
    tensors, expected, used = stored_tensors(model), as_weir_offers(model), {}
    for i, name in enumerate(name for name in list(expected) if name.endswith("_proj")):
        used[name] = list(formats)[i % len(formats)]
        parts, values = formats[used[name]](*tensors.pop(f"model.{name}.weight").shape)
        tensors |= {f"model.{name}.{part}": tensor for part, tensor in parts.items()}
        expected[name] = values.contiguous().numpy()
    return tensors, expected, used


def ragged_model():
    """Its widths are not whole blocks of 128 or 256."""
    return make_model("qwen3", hidden_size=320, intermediate_size=576, head_dim=96)


@pytest.mark.parametrize("names", [*([name] for name in FORMATS), list(FORMATS)], ids=str)
def test_quantised_formats_decode_exactly_alone_and_mixed(probe, tmp_path, names):
    model = ragged_model()
    tensors, expected, used = quantise(model, {name: FORMATS[name] for name in names})
    loaded = Loaded(probe, write_folder(tmp_path, model, tensors), tmp_path)
    loaded.assert_equal(expected)
    assert all(loaded.types[name] == kind.split()[0] for name, kind in used.items())


def test_gptq_v2_stores_its_zero_points_as_they_are(probe, tmp_path):
    model = ragged_model()
    tensors, expected, _ = quantise(model, {"GPTQ": gptq(shuffled=False, zero_bias=0)})
    declared = {"quant_method": "gptq", "bits": 4, "checkpoint_format": "gptq_v2"}
    write_folder(tmp_path, model, tensors, quantization_config=declared)
    Loaded(probe, tmp_path, tmp_path).assert_equal(expected)


def auto_round_awq(rows, columns):
    scale = scales(rows, columns // 64, dtype=torch.float16).float()
    zeros, codes = torch.randint(0, 16, scale.shape), torch.randint(0, 16, (rows, columns))
    linear = torch.nn.Linear(columns, rows, bias=False)
    linear.weight.data = (codes - zeros.repeat_interleave(64, 1)) * scale.repeat_interleave(64, 1)
    given = {"scales": scale.T.contiguous(), "zeros": zeros.T.contiguous(), "device": "cpu"}
    module = WQLinear_GEMM.from_linear(linear, 4, 64, **given)
    return {n: getattr(module, n) for n in ("qweight", "qzeros", "scales")}, linear.weight.data


@pytest.mark.parametrize(
    ("packing", "formats"),
    [
        ("auto_round:auto_gptq", [auto_round(qlinear_torch_zp, bits) for bits in (4, 8)]),
        ("auto_round", [auto_round(qlinear_torch, bits) for bits in (4, 8)]),
        ("auto_round:gptqmodel", [auto_round(qlinear_torch, 4)]),
        ("auto_round:auto_awq", [auto_round_awq]),
    ],
)
def test_auto_round_in_each_packing_with_mixed_bits(probe, tmp_path, packing, formats):
    model = ragged_model()
    tensors, expected, _ = quantise(model, dict(enumerate(formats)))
    declared = {"quant_method": "auto-round", "bits": 4, "packing_format": packing}
    declared["extra_config"] = {"k_proj": {"bits": 8}, "lm_head": {"bits": 16}}
    write_folder(tmp_path, model, tensors, quantization_config=declared)
    Loaded(probe, tmp_path, tmp_path).assert_equal(expected)


@pytest.mark.parametrize(
    ("kind", "part", "change", "message"),
    [
        ("GPTQ shuffled", "g_idx", lambda t: t * 2, "g_idx' does not give each group"),
        ("GPTQ ordered", "bias", lambda t: t + 1, "biases"),
        ("GPTQ ordered", "qzeros", lambda t: t[1:], "qzeros' has the shape"),
        ("FP8 block", "weight_scale_inv", lambda t: t[:4], "grouping of tensor"),
        ("INT4 row", "weight_packed", lambda t: t.repeat(1, 3), "weight_packed' has the shape"),
        ("NVFP4 modelopt", "weight_scale", lambda t: t.view(torch.uint8), "the type 'U8'"),
        ("NVFP4 modelopt", "weight_scale_2", lambda t: t.repeat(2), "scale_2' has the shape"),
        ("FP8 row", "weight", lambda t: (t.float() * np.nan).to(FP8), "holds a NaN"),
        ("FP8 row", "weight", lambda t: t.to(torch.float8_e5m2), "the type 'F8_E5M2'"),
    ],
)
def test_a_wrong_part_is_refused_by_name(probe, tmp_path, kind, part, change, message):
    model = ragged_model()
    tensors, _, _ = quantise(model, {kind: FORMATS[kind]})
    name = f"model.layers.1.mlp.up_proj.{part}"
    write_folder(tmp_path, model, tensors | {name: change(tensors[name])})
    with pytest.raises(ValueError, match=message):
        Loaded(probe, tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"quant_method": "bitsandbytes"}, "'bitsandbytes'"),
        ({"quant_method": "gptq", "bits": 3}, "3 bits"),
        ({"quant_method": "auto-round", "extra_config": {"a": {"bits": 2}}}, "2 bits"),
        ({"quant_method": "auto-round", "data_type": "mx_fp"}, "'mx_fp'"),
        ({"quant_method": "auto-round", "packing_format": "auto_round:mlx"}, "'auto_round:mlx'"),
        ({"quant_method": "auto-round", "rotation_config": {"a": 1}}, "rotated"),
        ({"quant_method": "gptq", "group_size": 96}, "groups of 96"),
        ({"quant_method": "gptq", "checkpoint_format": "marlin"}, "'marlin'"),
        ({"quant_method": "awq", "version": "gemv"}, "'gemv'"),
        ({"quant_method": "compressed-tensors", "transform_config": {"a": 1}}, "rotated"),
    ],
)
def test_other_methods_are_refused_by_name(probe, tmp_path, declared, message):
    write_folder(tmp_path, make_model("qwen3"), {}, quantization_config=declared)
    with pytest.raises(ValueError, match=message):
        Loaded(probe, tmp_path, tmp_path)


def test_weights_that_a_manifest_calls_rotated_are_refused(probe, tmp_path):
    """Nothing else marks them: the config and the tensors are those of a plain model."""
    model = make_model("qwen3")
    model.save_pretrained(tmp_path)
    (tmp_path / "hadamard_packing.json").write_text('{"kind": "hadamard-weight-fold"}')
    with pytest.raises(ValueError, match=r"rotated weights.*GGUF"):
        Loaded(probe, tmp_path, tmp_path)
