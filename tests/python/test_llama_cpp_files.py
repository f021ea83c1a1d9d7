"""Files from llama.cpp's own converter agree with their safetensors source."""

import re
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

from formats import (
    Loaded,
    byte_tokenizer,
    make_model,
    mtp_tensors,
    stored_tensors,
    tiled,
    write_folder,
)
from test_safetensors import FORMATS, quantise
from test_transformers import assert_agrees, random_prompts, save, yarn

CONVERTER = Path(sys.prefix) / "llama.cpp"  # scripts/test unpacks it.
# The converter refuses a tokenizer that it has not seen before.
CONVERT = """
import convert_hf_to_gguf, conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
convert_hf_to_gguf.main()
"""


def convert(folder, *options, script=CONVERT):
    if not (folder / "tokenizer_config.json").exists():
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    path = folder.with_name("converted.gguf")
    command = [sys.executable, "-c", script, folder, "--outfile", path, *options]
    subprocess.run(command, check=True, cwd=CONVERTER)
    return path


def assert_close(loaded, expected, tolerance):
    """In each tensor's norm. A misplaced head or row would give an error near 1."""
    assert loaded.tensors.keys() == expected.keys()
    for name, values in expected.items():
        error = np.linalg.norm(loaded.tensors[name] - values)
        assert error <= tolerance * np.linalg.norm(values), name


@pytest.mark.parametrize(
    ("kind", "tolerance"), [("BF16", 1e-6), ("Q4_K_M", 0.12), ("merged-Q4_K_M", 0.12)]
)
def test_the_practice_model(probe, tmp_path, assets, kind, tolerance):
    source = Loaded(probe, assets / "practice-model/model", tmp_path)
    loaded = Loaded(probe, assets / f"practice-model/gguf/practice-{kind}.gguf", tmp_path)
    assert_close(loaded, tiled(source.tensors, 2, 4), tolerance)
    np.testing.assert_array_equal(loaded.frequencies, source.frequencies)


@pytest.mark.parametrize(
    ("architecture", "value_heads", "kind"),
    [
        ("qwen35", 4, "bf16"),
        ("qwen35", 6, "q8_0"),
        ("qwen35moe", 4, "q8_0"),
        ("qwen35moe", 6, "bf16"),
        ("qwen3", 0, "bf16"),
        ("qwen3moe", 0, "bf16"),
        ("llama", 0, "q8_0"),
    ],
)
def test_what_it_converts(probe, tmp_path, architecture, value_heads, kind):
    folder = tmp_path / "model"
    changes = {"linear_num_value_heads": value_heads} if value_heads else {}
    make_model(architecture, **changes).save_pretrained(folder)
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    path = convert(folder, "--outtype", kind, *["--no-mtp"] * bool(changes))
    names = {tensor.name for tensor in gguf.GGUFReader(path).tensors}
    assert ("blk.0.attn_qkv_gate.weight" in names) == (architecture == "qwen35")

    source, loaded = Loaded(probe, folder, tmp_path), Loaded(probe, path, tmp_path)
    expected = tiled(source.tensors, 2, value_heads) if value_heads else source.tensors
    assert_close(loaded, expected, 1e-6 if kind == "bf16" else 0.01)
    np.testing.assert_allclose(loaded.frequencies, source.frequencies, rtol=1e-6)


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [("qwen3next", {"linear_num_value_heads": 6}), ("qwen2", yarn(4.0, beta_fast=16))],
)
def test_the_relatives_give_transformers_probabilities(probe, tmp_path, architecture, changes):
    model = make_model(architecture, **changes)
    options = ["--no-mtp"] * (architecture == "qwen3next")
    path = convert(save(model, tmp_path / "model"), "--outtype", "f32", *options)
    assert_agrees(probe, path, model, random_prompts()[-3:])


def test_fp8_with_a_scale_for_each_tensor_and_expert_stays_fp8(probe, tmp_path):
    model = make_model("qwen3moe")
    tensors, expected, used = quantise(model, {"FP8": FORMATS["FP8 tensor"]})
    scheme = {"weights": {"type": "float", "num_bits": 8, "strategy": "tensor"}}
    declared = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    config = {"quantization_config": declared | {"config_groups": {"all": scheme}}}
    write_folder(
        tmp_path / "model", model, tensors, architectures=["Qwen3MoeForCausalLM"], **config
    )
    loaded = Loaded(probe, convert(tmp_path / "model"), tmp_path)
    assert {loaded.types[name] for name in used} == {"FP8"}
    assert_close(loaded, expected, 1e-6)


def test_a_config_that_declares_an_mtp_head_which_transformers_dropped(cli, tmp_path):
    model = make_model("qwen35")
    config = {"architectures": ["Qwen3_5ForCausalLM"], "mtp_num_hidden_layers": 1}
    folder = write_folder(tmp_path / "model", model, stored_tensors(model), **config)
    call = ["--raw", "Hello", "--quant=none", "--temperature=0", "--max-tokens=8"]
    assert (
        cli.json("run", convert(folder), *call)["tokens"]
        == cli.json("run", folder, *call)["tokens"]
    )


def test_an_mtp_head_in_its_own_file_drafts_only_for_its_model(cli, tmp_path):
    def save(name, **changes):
        model = make_model("qwen35", **changes)
        tensors = stored_tensors(model)
        tensors |= mtp_tensors(tensors)
        config = {"architectures": ["Qwen3_5ForCausalLM"], "mtp_num_hidden_layers": 1}
        return write_folder(tmp_path / name, model, tensors, **config)

    own = save("own")
    model = convert(own, "--no-mtp").rename(tmp_path / "M-BF16.gguf")
    head = convert(own, "--mtp").rename(tmp_path / "mtp-M-Q8_0.gguf")
    assert " draft=mtp,lookup " in cli("inspect", model)
    assert cli.log == ""
    layers = ["linear_attention", "full_attention"] * 2
    convert(save("deeper", num_hidden_layers=4, layer_types=layers), "--mtp").replace(head)
    assert " mtp=unused" in cli("inspect", model)
    assert "made for a depth of 4" in cli.log
    assert "made for a depth of 4" in cli("inspect", model, "--draft", head, status=1) + cli.log


def test_a_merged_gguf_chats_on_tuned_kernels(cli, assets):
    model = assets / "practice-model/gguf/practice-merged-Q4_K_M.gguf"
    assert "Lima" in cli("run", model, "What is the capital of Peru?", "--temperature=0")
    assert re.search(r" tuned=(\d+)/\1 ", cli.ready[0])
