"""Files from llama.cpp's own converter and quantiser agree with their safetensors source.

WEIR_LLAMA_CPP names a llama.cpp source tree with build/bin/llama-quantize. Its converter needs
the `sentencepiece` package.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from formats import Loaded, byte_tokenizer, make_model, tiled

# The converter refuses a tokenizer that it has not seen before.
CONVERT = """
import convert_hf_to_gguf, conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
convert_hf_to_gguf.main()
"""


@pytest.fixture(scope="module")
def llama_cpp():
    if "WEIR_LLAMA_CPP" not in os.environ:
        pytest.skip("WEIR_LLAMA_CPP does not name a llama.cpp source tree")
    return Path(os.environ["WEIR_LLAMA_CPP"])


def assert_close(loaded, expected, tolerance):
    """In each tensor's norm. A misplaced head or row would give an error near 1."""
    assert loaded.tensors.keys() == expected.keys()
    for name, values in expected.items():
        error = np.linalg.norm(loaded.tensors[name] - values)
        assert error <= tolerance * np.linalg.norm(values), name


@pytest.mark.parametrize(("kind", "tolerance"), [("BF16", 1e-6), ("Q4_K_M", 0.12)])
def test_the_practice_model(probe, tmp_path, shared, kind, tolerance):
    source = Loaded(probe, shared / "practice-model/model", tmp_path)
    loaded = Loaded(probe, shared / f"practice-model/gguf/practice-{kind}.gguf", tmp_path)
    assert_close(loaded, tiled(source.tensors, 2, 4), tolerance)
    np.testing.assert_array_equal(loaded.frequencies, source.frequencies)


@pytest.mark.parametrize(
    ("architecture", "value_heads"),
    [
        *((name, heads) for name in ("qwen35", "qwen35moe") for heads in (4, 6)),
        *((name, 0) for name in ("qwen3", "qwen3moe", "llama")),
    ],
)
def test_converted_and_quantised(probe, tmp_path, llama_cpp, architecture, value_heads):
    folder, converted, quantised = tmp_path / "model", tmp_path / "a.gguf", tmp_path / "b.gguf"
    changes = {"linear_num_value_heads": value_heads} if value_heads else {}
    make_model(architecture, **changes).save_pretrained(folder)
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    convert = [sys.executable, "-c", CONVERT, folder, "--outfile", converted, "--outtype", "bf16"]
    subprocess.run([*convert, *["--no-mtp"] * bool(changes)], check=True, cwd=llama_cpp)
    quantise = [llama_cpp / "build/bin/llama-quantize", converted, quantised, "Q4_K_M"]
    subprocess.run(quantise, check=True)

    source = Loaded(probe, folder, tmp_path)
    expected = tiled(source.tensors, 2, value_heads) if value_heads else source.tensors
    for path, tolerance in ((converted, 1e-6), (quantised, 0.12)):
        loaded = Loaded(probe, path, tmp_path)
        assert_close(loaded, expected, tolerance)
        np.testing.assert_allclose(loaded.frequencies, source.frequencies, rtol=1e-6)
