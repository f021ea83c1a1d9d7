"""Runs each libFuzzer target from sound seeds. WEIR_FUZZ_SECONDS sets how long for."""

import itertools
import json
import os
import random
import struct
import subprocess

import gguf
import numpy as np
import pytest
from tokenizers import AddedToken, models

from conftest import ROOT
from deciders import REQUEST, asset, picture
from drafters import Dflash
from formats import ARCHITECTURES, Type, gguf_tensors, make_model, write_folder, write_gguf
from pictures import data_url, encode, every_kind, noise
from test_grammar import random_pattern, random_schema
from test_safetensors import FORMATS, quantise
from test_server_decisions import multipart
from test_templates import EXPRESSIONS, HEADERS, STATEMENTS, function, outputs
from text_probe import SCRIPTS, assemble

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
    path = Dflash(make_model("qwen3", **SMALL), second=True).write_gguf(folder / "seed.gguf")
    yield path.read_bytes()[: gguf.GGUFReader(path).data_offset]


def safetensors_seeds(folder):
    formats = {name: make for name, make in FORMATS.items() if name != "GPTQ shuffled"}
    for architecture in ARCHITECTURES:
        model = make_model(architecture, **SMALL)
        write_folder(folder, model, quantise(model, formats)[0])
        weights = (folder / "model.safetensors").read_bytes()
        header = weights[8 : 8 + struct.unpack_from("<Q", weights)[0]]
        yield (folder / "config.json").read_bytes() + b"\0" + header


def jinja_seeds(_):
    return [source.encode() for source in [*outputs(EXPRESSIONS), *STATEMENTS, HEADERS]]


def tokenizer_seeds(_):
    for style, text in itertools.product(["qwen35", "smollm"], SCRIPTS):
        tokenizer = assemble(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")]), style)
        tokenizer.add_tokens([AddedToken("<a>", lstrip=True), AddedToken("é", single_word=True)])
        yield f"{tokenizer.to_str()}\0aab <a> é{text}".encode()


def tool_parser_seeds(_):
    optional = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    tool = json.dumps(function("f", s={"type": "string"}, o={"$ref": "#"}, m=optional))
    values = {"s": "é\n", "o": '{"a": [1]}', "m": "None"}
    xml = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    objects = [{"name": "f", "arguments": values}, {"arguments": values, "name": "f"}]
    for body in [f"<function=f>\n{xml}</function>", *map(json.dumps, objects)]:
        yield f"{tool}\0So:\n\n<tool_call>\n{body}\n</tool_call>".encode()


def schema_seeds(_):
    rng = random.Random(0)
    for _ in range(40):
        yield json.dumps(random_schema(rng, 2)).encode()
        yield random_pattern(rng, 3).encode()
    yield b'{"type": "number", "multipleOf": 0.25, "exclusiveMinimum": -1.5, "format": "date"}'


def image_seeds(_):
    picture = noise(9, 7)
    yield from every_kind(picture).values()
    for kind in "JPEG", "PNG", "WEBP":
        yield encode(picture, kind, orientation=6)
    yield encode(picture.convert("LA"), "WEBP", save_all=True, append_images=[noise(9, 7, seed=1)])
    yield data_url(encode(picture)).encode()


def multipart_seeds(_):
    assets = {"<a>": {"type": "image", "part": "a"}, "<a>b": asset(picture(0, (2, 2)))}
    request = json.dumps(REQUEST | {"state": {"x": ["<a>b <a>", 1e-7]}, "assets": assets}).encode()
    body, headers = multipart([("request", request), ("a", picture(1, (2, 2)))])
    yield headers["Content-Type"].encode() + b"\0" + body
    yield b"application/json\0" + json.dumps(REQUEST).encode()


SEEDS = {"gguf": gguf_seeds, "safetensors": safetensors_seeds, "schema": schema_seeds}
SEEDS |= {"jinja": jinja_seeds, "tokenizer": tokenizer_seeds, "tool_parser": tool_parser_seeds}
SEEDS |= {"image": image_seeds}
SEEDS |= {"multipart": multipart_seeds}


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_crashes_hangs_or_bloats(target, tmp_path):
    corpus, scratch = tmp_path / "corpus", tmp_path / "scratch"
    corpus.mkdir()
    scratch.mkdir()
    for i, seed in enumerate(SEEDS[target](tmp_path)):
        (corpus / str(i)).write_bytes(seed)
    seconds = os.environ.get("WEIR_FUZZ_SECONDS", "30")
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-malloc_limit_mb=256"]
    fuzzer = ROOT / "build-asan/fuzzers" / target
    subprocess.run([fuzzer, corpus, *limits, "-print_final_stats=1"], cwd=scratch, check=True)
