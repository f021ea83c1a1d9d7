"""A wrong drafter still gives the right text, so the drafters are held to their formulas."""

import json
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import formats
from drafters import Dflash, Mtp
from serving import Server, user

TOLERANCE = 1e-3
PROMPT = np.random.default_rng(0).integers(256, size=58).tolist()  # The reply crosses a page.
ANIMALS = ["fox", "cat", "dog", "owl", "frog", "bear", "mouse", "horse", "rabbit", "duck"]


@torch.no_grad()
def assert_drafts_agree(probe, files, reference, count, prompt=PROMPT, biased=3, length=16):
    """Replays each of Weir's rounds. Each of `files` is a model and its drafter."""

    def run(model, drafter):
        command = [probe("drafts"), model, drafter, *map(str, [count, length, biased, *prompt])]
        line, _, data = subprocess.check_output(command).partition(b"\n")
        return [int(word) for word in line.split()], np.frombuffer(data, np.float32)

    def choose(row):
        drafts.append(int((row + 100 * (torch.arange(len(row)) < biased)).argmax()))
        return drafts[-1]

    results = [run(*pair) for pair in files]
    reply, rows, done, accepted = results[0][0], [], 1, 0
    while done < length - 1:
        drafts = []
        rows += reference.logits(prompt + reply[:done], min(count, length - 1 - done), choose)
        kept = int(np.cumprod(np.equal(drafts, reply[done : done + len(drafts)])).sum())
        done, accepted = done + kept + 1, accepted + kept
    for tokens, logits in results:
        assert tokens == reply
        np.testing.assert_allclose(logits, torch.cat(rows), atol=TOLERANCE, rtol=0)
    return accepted


@pytest.mark.parametrize("architecture", ["qwen35", "qwen35moe"])
def test_mtp_logits_from_every_kind_of_file(probe, tmp_path, architecture):
    model = formats.make_model(architecture).eval()
    head = Mtp.random(architecture, model)
    own = formats.gguf_tensors(architecture, model)
    outer = {name: tensor for name, tensor in own.items() if not name.startswith("blk.")}
    folder = formats.write_folder(
        tmp_path / "m", model, formats.stored_tensors(model) | head.tensors
    )
    whole = head.write_gguf(tmp_path / "whole.gguf", architecture, own)
    bare = formats.write_gguf(tmp_path / "Tiny-UD-F32.gguf", architecture, model, own)
    apart = head.write_gguf(tmp_path / "mtp-Tiny-Q8_0.gguf", architecture, outer)
    files = [(folder, "mtp"), (whole, "mtp"), (bare, "mtp"), (folder, apart)]
    assert assert_drafts_agree(probe, files, head, 3) > 0


def test_mtp_logits_of_the_practice_model(probe, assets):
    folder = assets / "practice-model/model"
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    settings = model.config.to_dict() | {"num_hidden_layers": 1, "layer_types": ["full_attention"]}
    donor = transformers.AutoModelForCausalLM.from_config(type(model.config)(**settings)).float()
    tensors = {k: v.float() for k, v in load_file(folder / "model.safetensors").items()}
    own = {k.removeprefix("mtp."): v for k, v in tensors.items() if k.startswith("mtp.")}
    assert donor.model.load_state_dict(own, strict=False).missing_keys == ["embed_tokens.weight"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    question = user("Tell me a story about a fox.")
    prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True)["input_ids"]
    files = [(folder, "mtp"), (assets / "practice-model/gguf/practice-BF16.gguf", "mtp")]
    head = Mtp(model, donor.eval(), tensors)
    assert assert_drafts_agree(probe, files, head, 3, prompt, biased=0, length=30) > 15


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    layers = ["linear_attention", "full_attention", "linear_attention", "full_attention"]
    model = formats.make_model("qwen35", num_hidden_layers=4, layer_types=layers).eval()
    folder = tmp_path_factory.mktemp("target")
    return model, formats.write_folder(folder, model, formats.stored_tensors(model))


@pytest.mark.parametrize(("second", "causal"), [(False, None), (True, False), (True, True)])
def test_dflash_logits(probe, tmp_path, target, second, causal):
    model, folder = target
    drafter = Dflash(model, second, causal)
    files = [drafter.write_folder(tmp_path / "d"), drafter.write_gguf(tmp_path / "dflash-d.gguf")]
    assert_drafts_agree(probe, [(folder, file) for file in files], drafter, 4)


@torch.no_grad()
def test_the_selector_chooses_dflash2s_drafts(probe, tmp_path, target):
    """Its choices leave no mark on the logits, so they are read from what the target accepts."""
    model, folder = target
    drafter = Dflash(model, second=True)
    drafter.TOP = 250
    drafter.w["candidate_selector.successor_codebook"] *= 10
    files = [(folder, drafter.write_folder(tmp_path / "d"))]
    assert assert_drafts_agree(probe, files, drafter, 4, biased=2, length=40) > 5


def ask(server, question, **fields):
    body = {"messages": user(question), "temperature": 0, "max_tokens": 120} | fields
    return server.post("/v1/chat/completions", body).json


def story_acceptance(weir, model, count, quant):
    with Server(weir, model, "--quant", quant, "--draft", "mtp", "--draft-tokens", count) as server:
        replies = [ask(server, f"Tell me a story about a {animal}.") for animal in ANIMALS]
        metrics = server.metrics()
    totals = [sum(r["timings"][key] for r in replies) for key in ("draft_n_accepted", "draft_n")]
    kinds = ("accepted", "draft")
    assert totals == [metrics[f"vllm:spec_decode_num_{kind}_tokens_total"] for kind in kinds]
    print(model.name, count, totals)
    return totals


@pytest.mark.parametrize(("count", "figures"), [(1, [277, 296]), (3, [424, 474])])
def test_the_practice_models_acceptance_is_pytorchs(weir, assets, count, figures):
    folder = assets / "practice-model"
    assert story_acceptance(weir, folder / "model", count, "none") == figures
    assert story_acceptance(weir, folder / "gguf/practice-BF16.gguf", count, "none") == figures
    accepted, made = story_acceptance(weir, folder / "gguf/practice-Q4_K_M.gguf", count, "auto")
    assert accepted / made > figures[0] / figures[1] - 0.06


def test_a_quantised_copy_keeps_its_head_and_runs_without_it(weir, cli, assets, tmp_path):
    copy = tmp_path / "copy"
    cli("quantize", assets / "practice-model/model", copy, "--calibration-tokens", "1024")
    accepted, made = story_acceptance(weir, copy, 1, "auto")
    assert accepted / made > 0.85

    (copy / "layer-4.safetensors").unlink()
    assert cli("run", copy, "Count to 5.", "--temperature", "0") == "1, 2, 3, 4, 5\n"
    assert "the MTP head is not used" in cli.log
    assert " draft=lookup mtp=unused " in cli.ready[0]
    assert "layer-4.safetensors" in cli.error(1, "run", copy, "Hi", "--draft", "mtp")


def test_schemas_stops_and_penalties_give_the_same_reply_from_every_drafter(weir, assets):
    folder = assets / "practice-model"
    record = {"type": "object", "properties": {"name": {"type": "string"}, "age": {"const": 7}}}
    schema = {"type": "json_schema", "json_schema": {"name": "r", "schema": record}}
    requests = [
        ("Ada is a fox aged 3. Write that as JSON.", {"response_format": schema}),
        ("Tell me a story about a fox.", {"stop": ["was"], "min_tokens": 9}),
        ("Tell me a story about a owl.", {"max_tokens": 11, "presence_penalty": 1.5}),
        ("Say some random words.", {"temperature": 1, "seed": 5, "frequency_penalty": 0.5}),
        ("Repeat: fox cat dog owl frog bear mouse horse rabbit duck", {"stop": ["use h"]}),
    ] * 2

    def replies(*options):
        with Server(weir, folder / "model", *options) as server, ThreadPoolExecutor(5) as pool:
            answers = list(pool.map(lambda r: ask(server, r[0], logprobs=True, **r[1]), requests))
        return [a["choices"] for a in answers], sum(
            a["timings"]["draft_n_accepted"] for a in answers
        )

    expected, accepted = replies("--draft", "none")
    assert accepted == 0
    for drafter in ("auto", "mtp", "lookup", folder / "gguf/practice-Q4_K_M.gguf"):
        choices, accepted = replies("--draft", drafter, "--draft-tokens", 6)
        assert choices == expected and accepted > 0, drafter
    assert replies()[0] == expected


def test_the_ready_line_names_the_drafters(cli, tmp_path, target):
    def ready(model, *options):
        return cli("inspect", model, "--device", "cpu", *options).rpartition(" draft=")[2].strip()

    model, folder = target
    assert ready("random:tiny") == "mtp,lookup"
    assert ready("random:tiny", "--draft", "none") == "none"
    assert ready("random:tiny", "--draft", "random:tiny-llama") == "model"
    assert ready(folder) == "lookup mtp=absent"
    drafter = Dflash(model, second=False).write_folder(tmp_path / "d")
    assert ready(folder, "--draft", drafter, "--draft-tokens", "9") == "dflash"
    assert "at most 5 drafts" in cli.log


def test_the_vision_encoder_and_then_the_head_give_way_as_memory_shrinks(cli):
    def report(mib):
        def limit():
            resource.setrlimit(resource.RLIMIT_RSS, (mib << 20, mib << 20))

        ready = cli("inspect", "random:tiny-vision", "--device", "cpu", preexec_fn=limit)
        return ready.rpartition(" draft=")[2].strip(), "set aside for the vision" in cli.log

    assert report(200) == ("mtp,lookup", False) and cli.log == ""
    assert report(120) == ("mtp,lookup", True)
    assert report(105) == ("lookup mtp=unused", True)
    assert "memory is short, so the MTP head is not used" in cli.log


def test_a_server_gives_up_streams_as_inspect_plans(weir):
    before = resource.getrlimit(resource.RLIMIT_RSS)
    resource.setrlimit(resource.RLIMIT_RSS, (101 << 20, before[1]))
    try:
        server = Server(weir, "random:tiny", "--draft", "none")
    finally:
        resource.setrlimit(resource.RLIMIT_RSS, before)
    with server:
        streams = int(server.logged(r"only (\d+) request")[1])
        assert server.get("/server_info").json["max_running_requests"] == streams < 16


def test_a_drafter_for_another_model_is_refused_by_the_difference(cli, tmp_path, target):
    model, folder = target

    def refusal(drafter, of=folder):
        return cli.error(1, "run", of, "Hi", "--raw", "--draft", drafter)

    assert "has no MTP head" in refusal("mtp")
    assert "a vocabulary of 300, and this model's is 288" in refusal("random:tiny")
    assert "does not exist" in refusal(tmp_path / "nothing")

    other = formats.write_folder(tmp_path / "other", model, formats.stored_tensors(model))
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert f"has 'b' for token {ids['b']}, and this model has 'a'" in refusal(other)

    narrow = Dflash(formats.make_model("qwen3", hidden_size=128), second=False)
    assert "a width of 128, and this model's is 256" in refusal(narrow.write_folder(tmp_path / "n"))
    drafter = Dflash(model, second=True)
    deep = drafter.write_folder(tmp_path / "deep", num_target_layers=9)
    assert "a depth of 9, and this model's is 4" in refusal(deep)
    file = drafter.write_gguf(tmp_path / "d.gguf")
    assert "a vocabulary of 288, and this model's is 300" in refusal(file, "random:tiny")
    for path in (deep, file):
        assert "give this to --draft" in cli.error(1, "run", path, "Hi")
    assert "from 1 to 15" in cli.error(2, "run", folder, "Hi", "--raw", "--draft-tokens", "16")


def test_bench_simulates_an_acceptance_and_says_so(cli):
    bench = ["bench", "random:tiny", "--prompt", "8", "--repeat", "1", "--no-ceilings"]
    plain = cli.json(*bench)
    assert plain["draft_n"] == 0 and "simulated_acceptance" not in plain
    line = cli.json(*bench, "--generate", "1000", "--accept", "0.7", "--draft-tokens", "1")
    assert line["simulated_acceptance"] == pytest.approx(0.7)
    assert line["draft_n_accepted"] / line["draft_n"] == pytest.approx(0.7, abs=0.05)
    assert "SIMULATED" in cli(*bench, "--accept", "0.7")
    assert "from 0 to 1" in cli.error(2, *bench, "--accept", "1.5")
    assert "needs a network" in cli.error(2, *bench, "--accept", "0.5", "--draft", "none")


def test_a_drafter_comes_from_the_hub_by_its_files_name(cli, hub, tmp_path, target):
    model, folder = target
    file = Dflash(model, second=True).write_gguf(tmp_path / "d.gguf")
    hub.publish("a/b", {"dflash-M-F32.gguf": file.read_bytes(), "M-Q4_K_M.gguf": b"unread"})
    command = ["run", folder, "Hi", "--raw", "--max-tokens", "20", "--seed", "1", "--logprobs"]
    drafted = cli.json(*command, "--draft", "a/b:dflash-M-F32.gguf", "--draft-tokens", "3")
    assert drafted["timings"]["draft_n"] > 0
    assert drafted["logprobs"] == cli.json(*command, "--draft", "none")["logprobs"]
