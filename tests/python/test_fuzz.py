"""Runs each libFuzzer target from sound seeds. WEIR_FUZZ_SECONDS sets how long for."""

import os
import struct
import subprocess

import gguf
import numpy as np
import pytest

from conftest import ROOT
from formats import ARCHITECTURES, Type, gguf_tensors, make_model, write_folder, write_gguf
from test_safetensors import FORMATS, quantise

pytestmark = pytest.mark.full

SMALL = {"hidden_size": 64, "intermediate_size": 64, "moe_intermediate_size": 64, "head_dim": 32}
SMALL |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
SMALL |= {"shared_expert_intermediate_size": 64}


def gguf_seeds(folder):
    for architecture in ARCHITECTURES:
        model = make_model(architecture, **SMALL)
        tensors = gguf_tensors(architecture, model)
        for name in (name for name in tensors if "ffn_down" in name):
            shape = gguf.quant_shape_to_byte_shape(tensors[name].shape, Type.NVFP4)
            tensors[name] = np.zeros(shape, np.uint8), Type.NVFP4
        tensors["blk.0.ffn_down.scale" if "moe" not in architecture else "x"] = np.float32([2])
        path = write_gguf(folder / "seed.gguf", architecture, model, tensors)
        yield path.read_bytes()[: gguf.GGUFReader(path).data_offset]


def safetensors_seeds(folder):
    formats = {name: make for name, make in FORMATS.items() if name != "GPTQ shuffled"}
    for architecture in ARCHITECTURES:
        model = make_model(architecture, **SMALL)
        write_folder(folder, model, quantise(model, formats)[0])
        weights = (folder / "model.safetensors").read_bytes()
        header = weights[8 : 8 + struct.unpack_from("<Q", weights)[0]]
        yield (folder / "config.json").read_bytes() + b"\0" + header


SEEDS = {"gguf": gguf_seeds, "safetensors": safetensors_seeds}


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_crashes_hangs_or_bloats(target, tmp_path):
    corpus, scratch = tmp_path / "corpus", tmp_path / "scratch"
    corpus.mkdir()
    scratch.mkdir()
    for i, seed in enumerate(SEEDS[target](tmp_path)):
        (corpus / str(i)).write_bytes(seed)
    seconds = os.environ.get("WEIR_FUZZ_SECONDS", "30")
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-malloc_limit_mb=256"]
    fuzzer = ROOT / "build-fuzz/fuzzers" / target
    subprocess.run([fuzzer, corpus, *limits, "-print_final_stats=1"], cwd=scratch, check=True)
