"""Runs each libFuzzer target from sound seeds, one on each core at a time.

WEIR_FUZZ_SECONDS sets how long for. A failure prints the path of its input, which the target takes
as an argument.
"""

import gzip
import itertools
import json
import os
import random
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
from tokenizers import AddedToken, models

from conftest import BUILD, ROOT
from deciders import REQUEST, asset, picture, write_decider
from drafters import Dflash, Mtp
from formats import (
    ARCHITECTURES,
    RELATIVES,
    Type,
    gguf_tensors,
    make_model,
    write_folder,
    write_gguf,
)
from mock_hub import tree_entry
from pictures import data_url, encode, every_kind, noise
from serving import write_agent_model
from test_grammar import random_pattern, random_schema
from test_llama_cpp_files import convert
from test_lora import EXPERTS, adapt, convert_adapter
from test_safetensors import FORMATS, quantise
from test_server_decisions import multipart
from test_server_images import image, text, user
from test_server_infill import GAP, add_marks
from test_server_tools import CHAT, FORCED, MESSAGES, RESPONSES, SCHEMA, TEXT
from test_templates import EXPRESSIONS, HEADERS, STATEMENTS, function, outputs
from test_ternary import Q2_0, Bonsai
from test_transformers import save
from test_vision import write_mmproj, write_seeing
from text_probe import SCRIPTS, assemble

pytestmark = pytest.mark.full

SMALL = {"hidden_size": 64, "intermediate_size": 64, "moe_intermediate_size": 64, "head_dim": 32}
SMALL |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
SMALL |= {"shared_expert_intermediate_size": 64}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0}
SAMPLING = {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.1}


def gguf_header(path):
    return path.read_bytes()[: gguf.GGUFReader(path).data_offset]


def gguf_seeds(scratch):
    path = scratch / "seed.gguf"
    for architecture in ARCHITECTURES:
        model = make_model(architecture, **SMALL)
        tensors = gguf_tensors(architecture, model)
        for name in (name for name in tensors if "ffn_down" in name):
            shape = gguf.quant_shape_to_byte_shape(tensors[name].shape, Type.NVFP4)
            tensors[name] = np.zeros(shape, np.uint8), Type.NVFP4
        tensors["blk.0.ffn_down.scale" if "moe" not in architecture else "x"] = np.float32([2])
        yield gguf_header(write_gguf(path, architecture, model, tensors))
    yield gguf_header(Dflash(make_model("qwen3", **SMALL), second=True).write_gguf(path))
    model = make_model("qwen35")
    for others in gguf_tensors("qwen35", model), {}:
        yield gguf_header(Mtp.random("qwen35", model).write_gguf(path, "qwen35", others))
    yield gguf_header(write_mmproj(path, write_seeing(scratch / "seeing")))
    qwen4 = save(make_model("qwen4exp", mtp_num_hidden_layers=1), scratch / "qwen4")
    yield gguf_header(convert(qwen4, "--outtype", "f16", "--no-mtp"))
    yield Bonsai(256).write(path, Q2_0).read_bytes()[: 24 << 10]  # The gguf package cannot read it.


def packed(folder, **more):
    """As the `folder` target takes one. `more` is other JSON files, by their stems."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()} | {"tokenizer.json": b"{}"}
    for name, data in files.items():
        if name.endswith(".safetensors"):
            files[name] = data[8 : 8 + struct.unpack_from("<Q", data)[0]]
    files |= {f"{stem}.json": json.dumps(value).encode() for stem, value in more.items()}
    return b"\0".join(name.encode() + b"\n" + data for name, data in files.items())


def folder_seeds(scratch):
    formats = {name: make for name, make in FORMATS.items() if name != "GPTQ shuffled"}
    template = [{"name": "default", "template": "a"}]
    groups = {"0": {"weights": {"type": "int", "num_bits": 4, "block_structure": [128, 128]}}}
    for architecture in ARCHITECTURES:
        model = make_model(architecture, **SMALL)
        yield packed(
            write_folder(scratch / architecture, model, quantise(model, formats)[0]),
            generation_config=SAMPLING | {"do_sample": True, "eos_token_id": [1, 2]},
            tokenizer_config={"chat_template": template, "eos_token": {"content": "b"}},
            quantize_config={"quant_method": "gptq", "group_size": 32, "config_groups": groups},
        )
    yield packed(Dflash(model, second=True).write_folder(scratch / "drafter"))
    manifest = {"MODEL_MANIFEST": {"files": [{"path": "config.json", "sha256": "0"}]}}
    yield packed(write_decider(scratch / "decider", "pplx-v1.1"), **manifest)

    for architecture in RELATIVES:
        yarn = {"rope_parameters": YARN} if architecture == "qwen2" else {}
        yield packed(save(make_model(architecture, **yarn), scratch / architecture))
    yield packed(scratch / "qwen2", embedding_config={"pooling": "mean", "normalize": False})
    quantize = [BUILD / "weir", "quantize", "random:tiny-qwen4", scratch / "version 2"]
    subprocess.run([*quantize, "--calibration-tokens=64"], check=True)
    yield packed(scratch / "version 2")

    write_agent_model(BUILD / "weir", scratch / "copy")
    vocabulary = {"pre_tokenizer": "gpt-2", "tokens": ["a"], "types": [1], "merges": ["a a"]}
    yield packed(scratch / "copy", vocabulary=vocabulary)


def adapter_seeds(scratch):
    base = make_model("qwen3moe", **SMALL)
    folder = save(base, scratch / "base")
    convert(folder, "--outtype", "f16").rename(scratch / "base.gguf")
    attention = {"target_modules": ["q_proj", "embed_tokens"], "alpha_pattern": {"q_proj": 2}}
    experts = {"target_modules": [], "target_parameters": EXPERTS, "use_rslora": True}
    whole = {"target_modules": ["o_proj"], "modules_to_save": ["lm_head", "input_layernorm"]}
    for number, settings in enumerate([attention, experts, whole, {"target_modules": ["v_proj"]}]):
        adapt(base, lora := scratch / f"lora{number}", **settings)
        (lora / "README.md").unlink()
        yield b"peft\0" + packed(lora)
    yield b"gguf\0" + gguf_header(convert_adapter(lora, folder))
    kinds = enumerate(["model", "params", "system", "messages", "projector"])
    layers = [{"mediaType": f"image.{kind}", "digest": f"sha256:{i}"} for i, kind in kinds]
    blobs = [
        SAMPLING | {"stop": ["a"], "repeat_penalty": 1},
        "S",
        [{"role": "user", "content": "U"}],
    ]
    yield "\0".join(["ollama", *map(json.dumps, [{"layers": layers}, *blobs])]).encode()


def rows_seeds(_):
    table = 'Title\r\n\r\nName;note\r\né;"a ""b""\r\nc"\r\n=1;;x\r\n'
    for encoding in "utf-8", "utf-8-sig", "utf-16", "utf-32":
        yield b"csv\0{name} {{x}} {note}\0" + table.encode(encoding)
    yield b'csv\0\0sep=|\na|b\n1|"2"\n'
    yield b'txt\0{a}\0a\tb\n"1\t2\n'
    yield b"txt\0{line}\0one\rtwo\n\n"
    yield b'jsonl\0{a}\0{"a": [1e3, null]}\n"b"\n{"\n'
    yield b'json\0\0{"a": "b"}'


def settings_seeds(_):
    manual = (ROOT / "docs/several-models.md").read_text()
    yield b"toml\0" + re.search("```toml\n(.*?)```", manual, re.S)[1].encode()
    inline = 'a = {lora = ["x:0.5"], memory = "1.5GiB", unload_after = "1h2m"}'
    dotted = "b.think = false\nb.yarn = 2e0\nb.seed = 0x1_0\nb.system = '''\nS'''"
    yield f"toml\0[models]\n{inline}\n{dotted}".encode()
    chat = {"format": "weir-chat", "version": 1, "model": "random:tiny-vision", "think": True}
    chat |= {"settings": [{"name": "seed", "value": "1"}], "reasoning_effort": "low"}
    messages = [{"role": "user", "content": "U", "images": [data_url(encode(noise(2, 2)))]}]
    messages += [{"role": "assistant", "content": "A", "reasoning": "R"}]
    yield b"chat\0" + json.dumps(chat | {"messages": messages}).encode()


def config_seeds(_):
    """Shapes that fill no block of any kernel."""
    rng = random.Random(0)
    for _ in range(100):
        model_type, settings = rng.choice(list((ARCHITECTURES | RELATIVES).values()))
        sizes = {key: rng.choice([1, rng.randint(2, 19)]) for key in [*SMALL, "vocab_size"]}
        sizes["head_dim"] = 2 * rng.randint(1, 20)
        sizes["num_hidden_layers"] = settings.get("num_hidden_layers", 2)
        for shared, heads in [
            ("num_key_value_heads", "num_attention_heads"),
            ("linear_num_key_heads", "linear_num_value_heads"),
        ]:
            sizes[shared] = rng.randint(1, 2)
            sizes[heads] = sizes[shared] * rng.randint(1, 5)
        if "layer_types" in settings:
            sizes["partial_rotary_factor"] = min(1, 2.5 / sizes["head_dim"])
        if "hc_lowrank" in settings:
            sizes |= {"rope_parameters": {"rope_theta": 1e4}, "hidden_size": 8, "hc_lowrank": 3}
            sizes |= {"indexer_head_dim": 6, "indexer_budget": 4, "num_experts": 3}
        yield json.dumps({"model_type": model_type} | settings | sizes).encode()


def cache_seeds(_):
    return [name + b"\0" + bytes(48 + 16) for name in (b"*-64", b"partial-abcdef", b"notes.txt")]


def hub_seeds(_):
    link = b'</api/models/a/b/tree/main?cursor=1>; rel="next", </>; rel=first'
    parts = [f"Q8/m-UD-Q8_K_XL-0000{i}-of-00002.gguf" for i in (1, 2)]
    folder = ["config.json", "model.safetensors.index.json", "readout.safetensors"]
    for name, paths in [(b"a/b", folder), (b"a/b:q8_k_xl", [*parts, "m.Q4_0.gguf", "mmproj.gguf"])]:
        yield b"\0".join([name, link, json.dumps([tree_entry(p, b"") for p in paths]).encode()])
    saved = {"m.gguf": {"size": 1, "blob_id": "a" * 40, "lfs_sha256": "b" * 64, "xet_hash": "c"}}
    for page in {"format_version": 1, "files": saved}, {"sha": "a" * 40, "weight_map": {"a": "b"}}:
        yield b"a/b\0\0" + json.dumps(page).encode()


def request_bodies():
    url = data_url(encode(noise(2, 2)))
    shown = {route: user(image(route, url), text(route, "Hi")) for route in FORCED}
    call = {"name": "order", "arguments": '{"count": 3}'}
    shape = {"type": "json_schema", "name": "s", "schema": SCHEMA}
    thinking = {"type": "enabled", "budget_tokens": 9}
    yield from FORCED.items()

    turns = [
        {"role": "system", "content": "Be brief."},
        shown[CHAT],
        {"role": "assistant", "reasoning": "Hm", "tool_calls": [{"id": "1", "function": call}]},
        {"role": "tool", "tool_call_id": "1", "content": "Done"},
    ]
    more = {"n": 2, "stop": ["a"], "seed": 1, "logit_bias": {"1": -2}, "min_tokens": 1}
    more |= {"stream": True, "stream_options": {"include_usage": True}, "cache_salt": "s"}
    more |= SAMPLING | {"response_format": {"type": "json_schema", "json_schema": shape}}
    yield CHAT, {"messages": turns, "logprobs": True, "top_logprobs": 2, "max_tokens": 99} | more
    yield f"{CHAT}/render", {"messages": turns, "chat_template_kwargs": {"enable_thinking": True}}
    yield TEXT, {"prompt": ["a", "b"], "logprobs": 1} | more
    yield TEXT, {"prompt": [[1, 2]], "echo": True, "max_tokens": 0}

    items = [
        shown[RESPONSES],
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
        {"type": "function_call", "call_id": "1"} | call,
        {"type": "function_call_output", "call_id": "1", "output": "Done"},
        {"type": "custom_tool_call", "call_id": "2", "name": "patch", "input": "x"},
        {"type": "custom_tool_call_output", "call_id": "2", "output": "Done"},
    ]
    tools = [{"type": "namespace", "name": "n", "tools": FORCED[RESPONSES]["tools"]}]
    tools += [{"type": "custom", "name": "patch"}]
    more = {"instructions": "Be brief.", "reasoning": {"effort": "low"}, "max_output_tokens": 99}
    yield RESPONSES, {"input": items, "tools": tools} | more
    yield RESPONSES, {"input": "Hi", "text": {"format": shape}}

    use = {"type": "tool_use", "id": "1", "name": "order", "input": {"count": 3}}
    turns = [
        shown[MESSAGES],
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, use]},
        user({"type": "tool_result", "tool_use_id": "1", "content": "Done"}),
    ]
    more = {"system": "Be brief.", "thinking": thinking, "max_tokens": 99}
    more |= {"context_management": {"edits": [{"type": "clear_thinking", "keep": "all"}]}}
    yield MESSAGES, {"messages": turns, "output_config": {"format": shape}} | more
    yield f"{MESSAGES}/count_tokens", {"messages": turns}
    yield "/tokenize", {"prompt": "a", "return_token_strs": True}
    yield "/detokenize", {"tokens": [1, 2]}


def request_seeds(scratch):
    add_marks(write_agent_model(BUILD / "weir", scratch / "model"))
    for path, body in request_bodies():
        yield f"{path}\0\0{json.dumps(body)}".encode()
    call = {"function": {"name": "f", "arguments": {"a": 1}}}
    history = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_name": "f"}]
    ollama = {"options": SAMPLING | {"num_predict": 3}, "format": SCHEMA, "think": "low"}
    for path, body in {
        "/api/chat": ollama | {"messages": [{"role": "user", "content": "a"}, *history]},
        "/api/generate": ollama | {"prompt": "a", "system": "b", "context": [1, 2]},
        "/infill": GAP | {"input_extra": [{"filename": "a", "text": "b"}], "n_indent": 2},
        TEXT: {"prompt": "a", "suffix": "b", "keep_alive": "1h30m"},
        "/apply-template": {"messages": [{"role": "user", "content": "a"}]},
        "/v1/responses/input_tokens": {"input": [{"role": "user", "content": "a"}]},
        "/api/embeddings": {"prompt": "a"},
        "/api/embed": {"input": ["a", "b"], "truncate": True, "dimensions": 8},
        "/v1/embeddings": {"input": [[1, 2]], "encoding_format": "base64"},
        "/v1/rerank": {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1},
    }.items():
        yield f"{path}\0\0{json.dumps(body)}".encode()
    yield b"/tokenize\0gzip\0" + gzip.compress(b'{"prompt": "a"}')


def jinja_seeds(_):
    return [source.encode() for source in [*outputs(EXPRESSIONS), *STATEMENTS, HEADERS]]


def tokenizer_seeds(_):
    for style, script in itertools.product(["qwen35", "smollm"], SCRIPTS):
        tokenizer = assemble(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")]), style)
        tokenizer.add_tokens([AddedToken("<a>", lstrip=True), AddedToken("é", single_word=True)])
        yield f"{tokenizer.to_str()}\0aab <a> é{script}".encode()
    for name in "qwen35", "llama-bpe", "smollm":
        yield f"{name}\n1a\n1b\n1ab\n3<a>\n4é\n5pad\n+a b\0aab<a>é".encode()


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


TARGETS = sorted(
    re.findall(r"^weir_fuzzer\((\w+)", (ROOT / "tests/fuzz/CMakeLists.txt").read_text(), re.M)
)
# Their seeds are those of other tests, which have refusals among them.
SOUND_SHARES = {"jinja": 0.5, "schema": 0.5}
SOUND_SHARES["folder"] = 0.85  # An n-gram table's layout is in its tensors, which a seed lacks.


def fuzz(target, scratch, seeds):
    """How many of the seeds get past every check, and then the fuzzer's run."""
    # libFuzzer's own measure of memory would count this process's peak, which a child inherits.
    environment = os.environ | {"ASAN_OPTIONS": "hard_rss_limit_mb=2048"}
    command = [ROOT / "build-asan/fuzzers" / target, f"-artifact_prefix={scratch}/"]
    command += ["-timeout=10", "-malloc_limit_mb=256", "-rss_limit_mb=0"]

    def run(*arguments):
        options = {"capture_output": True, "text": True, "errors": "replace"}
        return subprocess.run([*command, *arguments], cwd=scratch, env=environment, **options)

    accepted = re.search(r"^accepted (\d+)", run("-detect_leaks=0", *seeds).stderr, re.M)
    seconds = os.environ.get("WEIR_FUZZ_SECONDS", "15")
    return int(accepted[1]) if accepted else 0, run("corpus", f"-max_total_time={seconds}")


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory):
    """For each target that was selected, its seeds and the future of `fuzz`."""
    chosen = [item for item in request.session.items if item.module is request.module]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        started = {}
        for target in (item.callspec.params["target"] for item in chosen):
            scratch = tmp_path_factory.mktemp(target)
            (scratch / "corpus").mkdir()
            seeds = []
            for seed in globals()[f"{target}_seeds"](scratch):
                seeds.append(scratch / f"corpus/seed-{len(seeds)}")
                seeds[-1].write_bytes(seed)
            started[target] = seeds, pool.submit(fuzz, target, scratch, seeds)
        yield started


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_crashes_hangs_or_bloats(target, runs):
    seeds, future = runs[target]
    accepted, run = future.result()
    assert run.returncode == 0, run.stderr[-8000:]
    assert accepted >= len(seeds) * SOUND_SHARES.get(target, 1)
    print(f"{accepted} of {len(seeds)} seeds accepted;", *re.findall(r".*\tDONE .*", run.stderr))
