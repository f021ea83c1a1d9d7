"""`weir quantize`, `weir eval` and `weir inspect`."""

import json
import re
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from formats import byte_tokenizer, make_model, stored_tensors, write_folder
from program import within
from serving import eventually

TEXT = (Path(__file__).resolve().parents[2] / "LICENSE").read_text()
VERSION_1 = Path(__file__).resolve().parents[1] / "data/quantised-v1"
FEW = ["--calibration-tokens", "1024"]
SCORE = ["--window", "128", "--windows", "4"]


@pytest.fixture
def texts(tmp_path):
    """One to calibrate on, and another to score."""
    paths = tmp_path / "first half.txt", tmp_path / "second half.txt"
    paths[0].write_text(TEXT[:5000])
    paths[1].write_text(TEXT[5000:])
    return paths


def saved(folder, architecture="qwen35", **changes):
    model = make_model(architecture, **changes)
    return model.eval(), write_folder(folder, model, stored_tensors(model))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def decode(tensors, name, columns):
    """A matrix, by docs/quantisation.md alone."""
    codes = tensors[f"{name}.codes"]
    if codes.dtype == np.uint8:
        words = codes.reshape(len(codes), -1, 4).astype(int)
        codes = np.concatenate([words & 15, words >> 4], -1).reshape(len(codes), -1) - 8
    width = codes.shape[1]
    weights = codes * tensors[f"{name}.group_scales"].astype(float).repeat(32, 1)
    weights *= tensors[f"{name}.block_scales"].repeat(256, 1)[:, :width]
    for start in range(0, width, 256):
        length = min(256, width - start)
        size = 64 if length == 192 else length
        index = np.arange(size)
        hadamard = (-1.0) ** np.bitwise_count(index[:, None] & index)
        block = weights[:, start : start + length]
        block[:] = (block.reshape(len(block), -1, size) @ hadamard).reshape(block.shape)
    return torch.tensor(weights[:, :columns], dtype=torch.float32)


def predictions(model, text):
    """The log-probabilities that `weir eval` scores under SCORE, and the tokens that follow."""
    windows = torch.tensor(byte_tokenizer().encode(text).ids[: 4 * 128]).reshape(4, 128)
    with torch.no_grad():
        return model(windows).logits[:, 64:-1].double().log_softmax(-1), windows[:, 65:, None]


def test_the_copy_and_its_figures_agree_with_transformers(cli, tmp_path, texts):
    model, source = saved(tmp_path / "source", hidden_size=200, intermediate_size=448)
    expected, tokens = predictions(model, texts[1].read_text())
    cli("quantize", source, tmp_path / "copy", "--calibration", texts[0], "--bits", "6", *FEW)

    tensors = {}
    for path in (tmp_path / "copy").glob("*.safetensors"):
        tensors |= load_file(path)
    assert {t.dtype.name for n, t in tensors.items() if n.endswith("codes")} == {"int8", "uint8"}
    for stored, weight in model.named_parameters():
        name = stored.removeprefix("model.").removesuffix(".weight")
        if weight.ndim == 2:
            weight.data = decode(tensors, name, weight.shape[1])
    actual, _ = predictions(model, texts[1].read_text())
    divergence = (expected.exp() * (expected - actual)).sum(-1).ravel()

    score = ["eval", tmp_path / "copy", texts[1], "--reference", source, *SCORE]
    figures = cli.json(*score, "--quant", "none")
    assert figures["tokens"] == 4 * 63
    for name, value in {
        "perplexity": (-actual.gather(-1, tokens).mean()).exp(),
        "reference_perplexity": (-expected.gather(-1, tokens).mean()).exp(),
        "kl_mean": divergence.mean(),
        "kl_p99": divergence.quantile(0.99, interpolation="higher"),
        "top1_agreement": (actual.argmax(-1) == expected.argmax(-1)).double().mean(),
    }.items():
        assert figures[name] == pytest.approx(value.item(), rel=1e-3), name

    as_stored = cli.json(*score)
    assert as_stored["kl_mean"] == pytest.approx(figures["kl_mean"], abs=0.003)
    weights = sum(weight.numel() for weight in model.parameters() if weight.ndim == 2)
    stored = sum(t.nbytes for n, t in tensors.items() if n.endswith(("codes", "scales")))
    assert 5.7 < 8 * stored / weights <= 6
    # In memory, matrices this small gain a good deal by being padded to whole panels.
    assert 8 * stored / weights < as_stored["bits_per_weight"] < 6.4


@pytest.mark.parametrize("architecture", ["qwen35", "qwen35moe", "qwen3moe", "llama"])
def test_calibration_beats_rounding_at_load(cli, tmp_path, texts, architecture):
    model, source = saved(tmp_path / "source", architecture, tie_word_embeddings=False)
    cli("quantize", source, tmp_path / "copy", "--calibration", texts[0], "--bits", "4.5")
    # Rounding at load leaves the embedding exact, so give it the copy's, to compare the rest.
    outer = load_file(tmp_path / "copy/outer.safetensors")
    model.model.embed_tokens.weight.data = decode(outer, "embed_tokens", model.config.hidden_size)
    write_folder(source, model, stored_tensors(model))
    score = [texts[1], "--reference", source, *SCORE]
    rounded = cli.json("eval", source, *score, "--quant", "q4")
    assert "weir quantize" in cli.log
    calibrated = cli.json("eval", tmp_path / "copy", *score)
    assert "weir quantize" not in cli.log
    assert calibrated["bits_per_weight"] < rounded["bits_per_weight"] + 0.15
    assert calibrated["kl_mean"] < 0.6 * rounded["kl_mean"]


def test_the_bytes_are_the_same_on_every_instruction_set(cli, tmp_path):
    """With no text, so that what the model writes for itself is covered too."""
    for name, options in {"a": ["--threads", "3"], "b": ["--isa", "scalar"]}.items():
        cli("quantize", "random:tiny-moe", tmp_path / name, "--calibration-tokens", "64", *options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_the_bytes_of_a_long_calibration_are_the_same_on_any_threads(cli, tmp_path, texts):
    """Its moments come from several slabs of tokens, the last of them part full."""
    text = ["--calibration", texts[0], "--calibration-tokens", "2100"]
    for name, options in {"a": ["--threads", "3"], "b": ["--isa", "scalar", "--threads=1"]}.items():
        cli("quantize", "random:tiny-qwen4", tmp_path / name, *text, *options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_model_too_large_to_write_its_own_text_asks_for_one(cli, tmp_path):
    call = ["quantize", "random:qwen3.5-0.8b", tmp_path / "copy", "--calibration-tokens=64"]
    assert "give --calibration" in cli.error(1, *call, **within(450 << 20))
    assert not list(tmp_path.glob("copy*"))


@pytest.mark.parametrize("source", ["model", "gguf/practice-BF16.gguf"])
def test_a_copy_of_the_practice_model_answers(cli, tmp_path, assets, source):
    cli("quantize", assets / "practice-model" / source, f"{tmp_path}/new/copy/", *FEW)
    answer = cli("run", tmp_path / "new/copy", "What is the capital of Peru?", "--temperature", "0")
    assert answer == "The capital of Peru is Lima.\n"


def test_version_1_opens_and_says_what_it_said(cli):
    recorded = json.loads((VERSION_1 / "reply.json").read_text())
    reply = cli.json("run", VERSION_1, *recorded["arguments"])
    assert reply["tokens"] == recorded["tokens"]
    np.testing.assert_allclose(reply["logprobs"], recorded["logprobs"], atol=1e-5)


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("weir.json", lambda b: b.replace(b'"version": 1', b'"version": 99'), "upgrade Weir"),
        ("weir.json", lambda b: b.replace(b'"key_heads": 1', b'"key_heads": 0'), "key_heads"),
        ("weir.json", lambda b: b.replace(b'"hidden": 64', b'"hidden": 99'), "embed_tokens"),
        ("weir.json", None, "run `weir quantize` again"),
        ("layer-1.safetensors", lambda b: b[:-1], "layer-1.safetensors"),
        ("layer-0.safetensors", None, "layer-0.safetensors"),
    ],
)
def test_a_damaged_copy_is_refused(cli, tmp_path, file, damage, words):
    path = shutil.copytree(VERSION_1, tmp_path / "copy") / file
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert words in cli.error(1, "run", path.parent, "--raw", "a")


def test_nothing_is_overwritten_or_left_half_written(cli, tmp_path, texts):
    place = tmp_path / "place"
    (place / "copy").mkdir(parents=True)
    (place / "copy/notes").write_text("mine")
    quantize = ["quantize", "random:tiny", place / "copy", "--calibration", texts[0], *FEW]
    assert "exists already" in cli.error(1, *quantize)
    assert contents(place / "copy") == {"notes": b"mine"}

    shutil.rmtree(place / "copy")
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))}
    assert "free some space" in cli.error(1, *quantize, **limit)
    assert not list(place.iterdir())

    mine = [place / "copy.weir-partial/notes", place / "copy.weir-partial-1/weir.json"]
    for path in mine:
        path.parent.mkdir()
        path.write_text("mine")
    with cli.start("quantize", "random:qwen3-0.6b", place / "copy") as killed:
        try:
            eventually(lambda: list(place.glob("*/layer-0.safetensors")))
            assert "another process is writing" in cli.error(1, *quantize)
        finally:
            killed.kill()
    cli(*quantize)
    assert set(place.iterdir()) == {place / "copy", *(path.parent for path in mine)}
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_an_empty_folder_is_filled_and_stays_the_same_folder(cli, tmp_path):
    folder = tmp_path / "volume"
    (folder / "lost+found").mkdir(parents=True)
    folder.chmod(0o750)
    before = folder.stat()
    cli("quantize", "random:tiny", ".", "--calibration-tokens=64", cwd=folder)
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
    assert {"weir.json", "lost+found"} < {path.name for path in folder.iterdir()}
    assert not list(folder.glob(".*"))


def test_a_copy_lacks_an_mtp_head_only_if_asked(cli, tmp_path):
    model = make_model("qwen35")
    tensors = stored_tensors(model) | {"mtp.norm.weight": torch.ones(256)}
    call = ["quantize", write_folder(tmp_path / "m", model, tensors), tmp_path / "copy", *FEW]
    assert "--no-mtp" in cli.error(1, *call)
    cli(*call, "--no-mtp")


def test_wrong_calls_name_their_cause(cli, tmp_path, texts):
    short = tmp_path / "short.txt"
    short.write_text("Too short.")
    quantize = ["quantize", "random:tiny", tmp_path / "copy"]
    assert "4.5 to 8.5" in cli.error(2, *quantize, "--bits", "3")
    assert "has 10 tokens" in cli.error(1, *quantize, "--calibration", short)
    assert "No such file" in cli.error(1, *quantize, "--calibration", tmp_path / "absent")
    assert "has 10 tokens" in cli.error(1, "eval", "random:tiny", short)
    assert "holds no tasks" in cli.error(2, "eval", "random:tiny", tmp_path)
    cli("eval", "random:tiny", texts[0], "--reference", VERSION_1, *SCORE, status=1)
    assert "different vocabularies" in cli.log


def test_a_text_scores_the_same_however_it_was_saved(cli, tmp_path):
    def perplexity(encoding, newline):
        (tmp_path / "text").write_text(TEXT, encoding, newline=newline)
        return cli.json("eval", "random:tiny", tmp_path / "text", *SCORE)["perplexity"]

    assert (
        perplexity("utf-8", "\n") == perplexity("utf-8-sig", "\r\n") == perplexity("utf-16", "\r\n")
    )


def test_inspect_shows_the_plan_without_loading(cli):
    report = cli("inspect", "random:qwen3.5-0.8b", "--quant", "q4", "--context", "4096")
    assert "752393024 parameters" in report
    (row,) = [line for line in report.splitlines() if "mlp.down_proj" in line]
    assert row.split()[1:7] == ["24", "1024", "x", "3584", "bf16", "q4"]
    assert "7.1 KiB a token" in report  # Six layers and the MTP head, at 8 bits.
    assert " weights=q4:151,q8:36 " in report
    assert " context=4096 tuned=187/187 draft=mtp,lookup gpu=" in report.splitlines()[-1]
    assert cli.log == ""


def test_the_ready_line_and_the_slow_route(cli):
    cli("run", "random:tiny", "a", "--max-tokens", "1", "--json", "--context", "99")
    (line,) = cli.ready
    assert re.fullmatch(
        r"weir: ready device=cpu isa=\w+ weights=q8:(\d+) threads=\d+ context=99 tuned=\1/\1 "
        r"draft=mtp,lookup gpu=[\w-]+\n",
        line,
    )
    assert "weir: " not in cli.log
    cli("run", "random:tiny", "a", "--max-tokens", "1", "--isa", "scalar")
    assert "because --isa scalar" in cli.log
    assert " tuned=0/" in cli.ready[0]


def test_auto_takes_q4_where_the_machine_cannot_hold_q8(cli):
    assert " weights=q8:187 " in cli("inspect", "random:qwen3.5-0.8b", **within(2000 << 20))
    assert " weights=q4:151," in cli("inspect", "random:qwen3.5-0.8b", **within(800 << 20))
    assert "this machine can spare 800" in cli.log


def test_what_cannot_fit_is_refused_before_loading(cli):
    line = cli.error(1, "run", "random:qwen3.8-27b", "a", "--quant=none", **within(8 << 30))
    assert "weights 47" in line
    assert "of memory is free" in line


@pytest.mark.full
def test_the_quality_of_smollm2(cli, tmp_path, wikitext, hub_model):
    source = hub_model("HuggingFaceTB/SmolLM2-360M-Instruct")
    score = [wikitext["test"], "--reference", source, "--windows", "8"]
    assert cli.json("eval", source, *score, "--quant", "q8")["kl_mean"] <= 0.002
    text = ["--calibration", wikitext["valid"], "--calibration-tokens", "8192"]
    for name, options, most in [("given", text, 0.033), ("written", [], 0.050)]:
        cli("quantize", source, tmp_path / name, *options, timeout=900)
        figures = cli.json("eval", tmp_path / name, *score)
        assert figures["bits_per_weight"] <= 5.03
        assert figures["kl_mean"] <= most
