"""Models in Ollama's store, laid out as its own converter writes them."""

import hashlib
import json

import numpy as np
import pytest
from safetensors.torch import load_file

from drafters import Mtp
from formats import gguf_tensors, make_model, stored_tensors, write_folder, write_gguf
from pictures import encode, noise
from test_speculation import assert_drafts_agree
from test_vision import EXACT, ROPE, TEMPLATE, TOWER, write_seeing

SETTINGS = ["--quant=none", "--max-tokens=8", "--ignore-eos", "--seed=1", "--logprobs"]


@pytest.fixture
def pull(cli, tmp_path):
    """Puts a model's layers in a store that the program finds."""
    store = tmp_path / "store"
    cli.environment["OLLAMA_MODELS"] = str(store)

    def put(path, **layers):
        listed = []
        for kind, data in layers.items():
            digest = hashlib.sha256(data).hexdigest()
            (store / "blobs").mkdir(parents=True, exist_ok=True)
            (store / f"blobs/sha256-{digest}").write_bytes(data)
            listed.append(
                {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"}
            )
        (store / "manifests" / path).parent.mkdir(parents=True, exist_ok=True)
        (store / "manifests" / path).write_text(json.dumps({"layers": listed}))

    return put


def export(path, architecture, model, more=(), edit=lambda writer: None):
    tensors = gguf_tensors(architecture, model)
    tensors["blk.0.ssm_dt"] = tensors.pop("blk.0.ssm_dt.bias")

    def describe(writer):
        writer.add_head_count_kv([0, 2])
        writer.add_bool(f"{architecture}.ssm.v_head_reordered", True)
        edit(writer)

    return write_gguf(path, architecture, model, tensors | dict(more), describe)


def test_a_modelfiles_messages_and_stop_strings_apply_also_in_a_copy(cli, pull, tmp_path):
    blob = export(tmp_path / "blob", "qwen35", make_model("qwen35")).read_bytes()
    turns = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
    pull("host/library/plain/latest", model=blob)
    pull(
        "host/library/mario/latest",
        model=blob,
        system=b"You are Mario.",
        messages=json.dumps(turns).encode(),
        params=b'{"stop": ["<|im_start|>", "xx"]}',
    )
    cli("quantize", "ollama:mario", tmp_path / "copy", "--calibration-tokens=64")

    def prompt(system):
        shown = [("system", system), ("user", "Q"), ("assistant", "A"), ("user", "Hi")]
        text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in shown)
        return len(
            json.loads(
                cli("tokenize", "ollama:plain", input=f"{text}<|im_start|>assistant\n".encode())
            )
        )

    (x,) = json.loads(cli("tokenize", "ollama:plain", input=b"x"))
    for model in "ollama:mario", tmp_path / "copy":
        call = ["run", model, "Hi", "--max-tokens=8", f"--logit-bias={x}=100", "--temperature=0"]
        reply = cli.json(*call)
        assert (reply["timings"]["prompt_n"], reply["tokens"]) == (
            prompt("You are Mario."),
            [x] * 2,
        )
        reply = cli.json(*call, "--system=No.", "--stop=y")
        assert (reply["timings"]["prompt_n"], reply["text"]) == (prompt("No."), "x" * 8)


def test_a_model_runs_in_place_under_each_of_its_names(cli, pull, tmp_path):
    model = make_model("qwen35")
    folder = write_folder(tmp_path / "m", model, stored_tensors(model))
    blob = export(tmp_path / "blob", "qwen35", model).read_bytes()
    settings = b'{"temperature": 0.5, "top_k": 3, "top_p": 1, "presence_penalty": 0}'
    for path in "host/library/qwen/latest", "host/library/qwen/4b", "hf.co/Owner/M-GGUF/Q8_0":
        pull(path, model=blob, params=settings, license=b"None")
    same = ["--temperature=0.5", "--top-k=3", "--top-p=1", "--presence-penalty=0"]
    expected = cli.json("run", folder, "Hi", "--raw", *SETTINGS, *same)
    for name in "qwen", "qwen:4B", "library/qwen", "hf.co/Owner/M-GGUF:Q8_0":
        reply = cli.json("run", f"ollama:{name}", "Hi", "--raw", *SETTINGS)
        assert reply["tokens"] == expected["tokens"]
    cli("run", "ollama:qwen", "Hi", *SETTINGS[:2])
    assert "plain ChatML" in cli.log
    assert "'qwen:4b', 'qwen:latest'" in cli.error(1, "run", "ollama:qwen:9b", "Hi")
    pull("host/library/cloud/latest", params=settings)
    assert "not one GGUF" in cli.error(1, "run", "ollama:cloud", "Hi")


def test_an_empty_store_is_named(cli, pull):
    assert "/store'; set OLLAMA_MODELS" in cli.error(1, "run", "ollama:qwen", "Hi")


@pytest.mark.parametrize("architecture", ["qwen35", "qwen35moe"])
def test_an_mtp_head_under_transformers_names(probe, tmp_path, architecture):
    model = make_model(architecture).eval()
    head = Mtp.random(architecture, model)
    own = {k: v.numpy() for k, v in head.tensors.items() if "layers" not in k or ".experts." in k}
    for name, values in gguf_tensors(architecture, head.donor).items():
        if name.startswith("blk.") and "_exps" not in name:
            own[name.replace("blk.", "mtp.layers.")] = values - np.float32("norm" in name)
    assert_drafts_agree(
        probe, [(export(tmp_path / "blob", architecture, model, own), "mtp")], head, 3
    )


def test_a_tower_inside_the_model(ask_about, cli, pull, tmp_path):
    text = make_model("qwen35", rope_parameters=ROPE | {"partial_rotary_factor": 0.25})
    folder, tower = write_seeing(tmp_path / "m", text), {}
    for name, values in load_file(folder / "model.safetensors").items():
        _, is_visual, name = name.partition("visual.")
        name = "v." + name.replace("blocks", "blk").replace("attn.proj", "attn_out").replace(
            ".proj", ""
        )
        if "attn.qkv" in name:
            tower |= {
                name.replace("attn.qkv", f"attn_{k}"): v.numpy()
                for k, v in zip("qkv", values.chunk(3), strict=True)
            }
        elif is_visual:
            tower[name] = (values.flatten(0, 1) if values.ndim == 5 else values).numpy()

    def describe(writer):
        tokens = writer.kv_data[0]["tokenizer.ggml.tokens"].value
        writer.add_token_list([*tokens, "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"])
        writer.add_token_types([1] * 256 + [3] * 4)
        writer.add_chat_template(TEMPLATE)
        writer.add_rope_dimension_sections(ROPE["mrope_section"])
        sizes = {
            "block_count": 2,
            "embedding_length": 72,
            "attention.head_count": TOWER["num_heads"],
            "shortest_edge": 4096,
        }
        for key, value in sizes.items():
            writer.add_uint32(f"qwen35.vision.{key}", value)
        writer.add_array("qwen35.vision.image_mean", [0.4, 0.5, 0.6])
        writer.add_array("qwen35.vision.image_std", [0.3, 0.4, 0.5])

    pull(
        "host/library/qwen/latest",
        model=export(tmp_path / "blob", "qwen35", text, tower, describe).read_bytes(),
    )
    files = [encode(noise(160, 96))]
    expected, reply = (
        ask_about(name, files, *EXACT, "--top-p=1") for name in (folder, "ollama:qwen")
    )
    np.testing.assert_allclose(reply["logprobs"], expected["logprobs"], atol=1e-4, rtol=0)
