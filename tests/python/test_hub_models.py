"""No weights are downloaded until the model is known to run, and to fit."""

import json
import resource

import pytest

from formats import gguf_tensors, make_model, stored_tensors, write_folder, write_gguf

HEADERS = 1 << 16  # Bytes that may be read of weights which are not downloaded.
RUN = ["--raw", "Hello", "--max-tokens=4", "--temperature=0", "--logprobs"]
SMALL_MACHINE = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_RSS, (90 << 20,) * 2)}


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("hub"), make_model("qwen35")
    (folder / "gguf").mkdir()
    write_gguf(folder / "gguf/M-F32.gguf", "qwen35", model, gguf_tensors("qwen35", model))
    write_folder(folder / "safetensors", model, stored_tensors(model))
    return folder


@pytest.fixture(params=["safetensors", "gguf"])
def folder(request, repositories):
    return repositories / request.param


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_only_an_engine_downloads_weights(cli, hub, folder):
    hub.publish("a/b", files_of(folder))

    def report(name):
        return [
            line
            for line in cli("inspect", name, "--context=64").splitlines()[1:]
            if "free" not in line
        ]

    assert report("a/b") == report(folder)
    assert cli("tokenize", "hf.co/a/b", input=b"Hi") == cli("tokenize", folder, input=b"Hi")
    assert hub.weight_bytes() <= 2 * HEADERS
    assert cli.json("list") == []
    assert cli.json("run", "a/b", *RUN)["logprobs"] == cli.json("run", folder, *RUN)["logprobs"]
    hub.requests.clear()
    cli("run", "b", *RUN)
    assert hub.requests == []


@pytest.mark.parametrize("command", [["pull"], ["run"], ["serve", "--port=0"]])
def test_a_model_that_cannot_fit_is_not_downloaded(cli, hub, folder, command):
    hub.publish("a/b", files_of(folder))
    call = [*command, "a/b", *(RUN if command == ["run"] else [])]
    assert "of memory is free" in cli.error(1, *call, after_notices=True, **SMALL_MACHINE)
    assert hub.weight_bytes() <= HEADERS
    cli("pull", "a/b", "--force", **SMALL_MACHINE)
    assert len(cli.json("list")) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "gemma3"}, "'gemma3'"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "'bitsandbytes'"),
        ({"architectures": ["Qwen3_5ForSequenceClassification"]}, "classifiers other than"),
    ],
)
def test_a_config_that_is_refused_costs_no_request_for_weights(
    cli, hub, repositories, change, words
):
    files = files_of(repositories / "safetensors")
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | change).encode()
    hub.publish("a/b", files)
    for call in (["pull", "a/b"], ["run", "a/b", *RUN]):
        assert words in cli.error(1, *call, after_notices=True)
    assert "model.safetensors" not in hub.downloads()
    assert cli.json("list") == []


def test_a_gguf_is_refused_by_its_header(cli, hub, repositories):
    (data,) = files_of(repositories / "gguf").values()
    hub.publish("a/b", {"M-F32.gguf": data.replace(b"qwen35", b"gemma3")})
    assert "'gemma3'" in cli.error(1, "pull", "a/b")
    assert hub.weight_bytes() <= HEADERS


def test_a_drafter_is_downloaded_only_to_run(cli, hub, repositories):
    hub.publish("a/small", files_of(repositories / "gguf"))
    model = [repositories / "safetensors", "--draft", "a/small"]
    assert " draft=model " in cli("inspect", *model)
    assert hub.weight_bytes() <= HEADERS
    assert cli.json("run", *model, *RUN, "--draft-tokens=2")["timings"]["draft_n_accepted"] > 0


def test_a_cached_config_can_be_edited(cli, hub, repositories):
    files = files_of(repositories / "safetensors")
    config = json.loads(files["config.json"])
    stretched = config | {"rope_scaling": {"rope_type": "linear", "factor": 4}}
    snapshot = hub.publish("a/b", files | {"config.json": json.dumps(stretched).encode()})
    assert "'linear'" in cli.error(1, "run", "a/b", *RUN, after_notices=True)
    (snapshot / "config.json").write_text(json.dumps(config))
    for _ in range(2):
        cli("run", "a/b", *RUN)
        assert "used as you edited it" in cli.log


def test_ollamas_names_are_explained(cli):
    assert "ollama:NAME:TAG" in cli.error(1, "run", "qwen3.5:0.8b", "Hi")
