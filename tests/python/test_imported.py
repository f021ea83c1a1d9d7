"""Whole models run from GGUF files and quantised safetensors, on the imported panels."""

import re
import resource
import subprocess

import gguf
import numpy as np
import pytest
import torch

from formats import Type, gguf_tensors, make_model, random_gguf, write_folder, write_gguf
from test_gguf import PACKAGE_TYPES, random_blocks
from test_safetensors import FORMATS, quantise, ragged_model

TOKENS = np.random.default_rng(0).integers(0, 256, 24).tolist()


def logits(probe, path, quant, chunk=512):
    line = " ".join(map(str, TOKENS)).encode()
    output = subprocess.check_output([probe("logits"), path, quant, str(chunk)], input=line)
    return np.frombuffer(output, np.float32).reshape(len(TOKENS) - 1, -1)


def assert_panels_hold_the_decoded_weights(probe, path):
    """8-bit activations cost a few hundredths, and a misplaced code or scale about 1."""
    exact, kept = logits(probe, path, "none"), logits(probe, path, "auto")
    assert np.linalg.norm(kept - exact) < 0.06 * np.linalg.norm(exact)
    np.testing.assert_array_equal(logits(probe, path, "auto", chunk=1), kept)


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        *(
            (name, {"linear_num_value_heads": n})
            for name in ("qwen35", "qwen35moe")
            for n in (4, 6)
        ),
        ("qwen3", {}),
        ("qwen3moe", {}),
        ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 1e5}}),
    ],
)
def test_a_gguf_gives_the_logits_of_its_source(probe, tmp_path, architecture, changes):
    model = make_model(architecture, **changes)
    path = write_gguf(tmp_path / "a.gguf", architecture, model, gguf_tensors(architecture, model))
    with torch.no_grad():
        expected = model(torch.tensor([TOKENS])).logits[0, :-1].numpy()
    np.testing.assert_allclose(logits(probe, path, "none"), expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", PACKAGE_TYPES[2:])
def test_every_gguf_type(probe, tmp_path, name):
    kind, random = Type[name], np.random.default_rng(0)
    size = gguf.GGML_QUANT_SIZES[kind][0]
    # Of many random blocks, those whose weights have a sane size.
    blocks = random_blocks(kind, 2**21 // size, size)
    if kind == Type.NVFP4:
        blocks[:, :4] &= 0x0F
    blocks = blocks[np.abs(gguf.dequantize(blocks, kind).std(axis=1) - 0.04) < 0.02]
    blocks = blocks[np.abs(gguf.dequantize(blocks, kind).mean(axis=1)) < 0.05]
    assert len(blocks) > 10

    model = make_model("qwen3")
    tensors = gguf_tensors("qwen3", model)
    for key, weights in tensors.items():
        if weights.ndim == 2:
            tensors[key] = (
                random.choice(blocks, weights.size // size).reshape(len(weights), -1),
                kind,
            )
    path = write_gguf(tmp_path / "a.gguf", "qwen3", model, tensors)
    assert_panels_hold_the_decoded_weights(probe, path)


@pytest.mark.parametrize("names", [*([name] for name in FORMATS), list(FORMATS)], ids=str)
def test_every_safetensors_format_alone_and_mixed(probe, tmp_path, names):
    model = ragged_model()
    tensors, _, _ = quantise(model, {name: FORMATS[name] for name in names})
    assert_panels_hold_the_decoded_weights(probe, write_folder(tmp_path, model, tensors))


@pytest.mark.parametrize("kind", ["IQ2_XS", "IQ3_S"])
def test_lattice_weights_stay_as_small_as_their_file_when_memory_is_short(cli, tmp_path, kind):
    path = random_gguf(tmp_path, "qwen3.5-0.8b", kind, "--layers=4")
    stored = sum(t.n_bytes for t in gguf.GGUFReader(path).tensors if t.tensor_type.name == kind)
    options = ["--chunk=8", "--device=cpu"]
    options += ["--prompt=9", "--generate=3", "--repeat=1", "--no-ceilings"]

    def within(limit):
        return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_RSS, (limit, limit))}

    wide = cli.json("bench", path, *options)
    assert wide["weight_bytes"] > 1.2 * stored and "widened" in cli.log
    cli("bench", path, *options, status=1, **within(stored))
    least = float(re.search(r"needs ([\d.]+) MiB", cli.log)[1])
    compact = cli.json("bench", path, *options, **within(int((least + 0.1) * 2**20)))
    assert compact["weight_bytes"] < 1.02 * stored and "of 4 of 4 layers" in cli.log
    assert compact["tokens_digest"] == wide["tokens_digest"]


@pytest.mark.parametrize(
    ("kind", "options", "kv"),
    [
        ("Q4_0", [], "q8"),
        ("Q4_K_M", [], "q8"),
        ("Q8_0", [], "f16"),
        ("BF16", [], "f16"),
        ("BF16", ["--quant=q4"], "q8"),
        ("Q4_0", ["--quant=none"], "f32"),
        ("Q4_0", ["--kv=f16"], "f16"),
    ],
)
def test_only_weights_of_4_bits_take_8_bit_pages_unasked(cli, tmp_path, kind, options, kv):
    path = random_gguf(tmp_path, "tiny", kind)
    sizes = ["--prompt=2", "--generate=2", "--repeat=1", "--no-ceilings", "--device=cpu"]
    assert cli.json("bench", path, *sizes, *options)["kv"] == kv
