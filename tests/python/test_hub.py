"""Downloads, against a mock hub that misbehaves and against huggingface_hub."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import filelock
import huggingface_hub
import pytest

from mock_hub import MockHub, blob_name, self_signed
from serving import eventually

REPO = "owner/model"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
MODEL = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
    "generation_config.json": b'{"top_k": 20}',
    "preprocessor_config.json": b"",
    WEIGHTS: random.Random(1).randbytes(300_000),
}
CLUTTER = {
    "README.md": b"# A model",
    "pytorch_model.bin": b"pickle",
    "consolidated.safetensors": b"another copy",
    "onnx/config.json": b"[]",
    "onnx/model.safetensors": b"yet another",
}
SHARDS = {"model-1 of 2#?.safetensors": b"first", "model-2.safetensors": b"second"}
SHARDED = {name: data for name, data in MODEL.items() if name != WEIGHTS} | SHARDS
SHARDED[INDEX] = json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}).encode()
GGUFS = {
    name: name.encode()
    for name in [
        "M-1.5B-Q4_K_M.gguf",
        "M-1.5B-UD-Q4_K_M.gguf",
        "M-1.5B-UD-Q4_K_XL.gguf",
        "M-1.5B.Q8_0.gguf",
        "BF16/M-1.5B-BF16-00001-of-00002.gguf",
        "BF16/M-1.5B-BF16-00002-of-00002.gguf",
        "mmproj-BF16.gguf",
        "mmproj-F16.gguf",
        "mtp-M-1.5B-BF16.gguf",
        "mtp-M-1.5B-Q8_0.gguf",
        "mtp-N-Q8_0.gguf",
        "dspark-M-1.5B-Q8_0.gguf",
        "eagle3-M-1.5B-Q8_0.gguf",
    ]
}


class Client:
    def __init__(self, program, hub):
        self.program = program
        self.hub = hub

    def start(self, command, repo=REPO, preexec_fn=None, **variables):
        return subprocess.Popen(
            [self.program, command, repo],
            env=self.hub.environment(**variables),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=preexec_fn,
        )

    def __call__(self, *arguments, status=0, **variables):
        with self.start(*arguments, **variables) as process:
            try:
                output, self.log = process.communicate(timeout=60)
            finally:
                process.kill()
        assert process.returncode == status, self.log
        return output

    def error(self, *arguments, **variables):
        """The one line "KIND: MESSAGE"."""
        self(*arguments, status=1, **variables)
        (line,) = [x for x in self.log.splitlines() if not x.startswith(("notice: ", "done: "))]
        return line


@pytest.fixture
def client(probe, hub):
    return Client(probe("hub"), hub)


@pytest.fixture
def snapshot(hub):
    return hub.publish(REPO, MODEL | CLUTTER)


def contents(folder):
    files = [path for path in folder.rglob("*") if not path.is_dir()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def partial_blob(snapshot):
    return snapshot.parents[1] / "blobs" / f"{blob_name(WEIGHTS, MODEL[WEIGHTS])}.incomplete"


def on_weights(hub, change):
    """Applies change(response) wherever the weights are sent."""
    hub.tamper = lambda request, response: request.path.startswith("/storage") and change(response)


def ranges(hub):
    return [r.headers["Range"] for r in hub.requests if r.path.startswith("/storage")]


def python_download(hub, **options):
    options |= {"endpoint": hub.url, "cache_dir": hub.cache, "token": False}
    return huggingface_hub.snapshot_download(REPO, **options)


# What is downloaded


@pytest.mark.parametrize("model", [MODEL, SHARDED], ids=["single", "sharded"])
def test_downloads_what_the_model_needs_and_then_never_asks_again(client, hub, model):
    snapshot = hub.publish(REPO, model | CLUTTER)
    assert client("resolve") == str(snapshot)
    assert contents(snapshot) == model
    assert "done: downloading config.json" in client.log

    hub.requests.clear()
    assert client("resolve") == str(snapshot)
    assert client("list") == f"{REPO} {sum(map(len, model.values()))}\n"
    assert hub.requests == []


def test_only_pull_updates_and_it_fetches_only_the_change(client, hub, snapshot):
    client("resolve")
    newer = hub.publish(REPO, MODEL | {"config.json": b"{ }"})
    hub.downloads()
    assert client("resolve") == str(snapshot)
    assert client("pull") == client("resolve") == str(newer)
    assert hub.downloads() == ["config.json"]


def test_a_failed_update_leaves_the_old_model_in_use(client, hub, snapshot):
    client("resolve")
    hub.publish(REPO, MODEL | {WEIGHTS: b"new weights"})
    on_weights(hub, lambda response: setattr(response, "status", 404))
    assert client.error("pull").startswith("hub_refused")
    assert client("resolve", HF_HUB_OFFLINE=1) == str(snapshot)


def set_aside(snapshot):
    return list(contents(snapshot.parents[1] / "set-aside").values())


@pytest.mark.parametrize("by", ["weir", "huggingface_hub", "one that saves no listing"])
@pytest.mark.parametrize("command", ["resolve", "pull"])
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        (WEIGHTS, lambda data: data[:10]),
        (WEIGHTS, lambda data: data[:-1] + b"?"),
        ("tokenizer.json", lambda data: data + b" "),
        ("chat_template.jinja", lambda data: b"?" + data[1:]),
        ("generation_config.json", lambda _: bytes(5)),
    ],
)
def test_a_damaged_file_never_runs_and_is_replaced(
    client, hub, snapshot, by, command, name, damage
):
    client("resolve") if by == "weir" else python_download(hub, allow_patterns=list(MODEL))
    if "listing" in by:
        shutil.rmtree(snapshot.parents[1] / "trees")
    before = (snapshot / name).stat()
    (snapshot / name).write_bytes(damage(MODEL[name]))
    os.utime(snapshot / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"'{name}' is missing or damaged" in client.error(command, HF_HUB_OFFLINE=1)
    hub.downloads()
    client(command)
    assert f"'{name}' is damaged" in client.log
    assert contents(snapshot) == MODEL
    assert hub.downloads() == [name]
    assert set_aside(snapshot) == [damage(MODEL[name])]


def test_weights_are_hashed_once_until_they_are_written(client, hub, snapshot):
    python_download(hub, allow_patterns=list(MODEL))
    for hashes in (True, False):
        client("resolve")
        assert (f"checking {WEIGHTS}" in client.log) == hashes


@pytest.mark.parametrize("name", ["chat_template.jinja", "config.json"])
@pytest.mark.parametrize("through_the_link", [True, False])
def test_an_edit_is_used_until_a_pull_sets_it_aside(client, hub, snapshot, name, through_the_link):
    client("resolve")
    edit = MODEL[name] + b" " if through_the_link else MODEL[name].upper()
    if not through_the_link:
        (snapshot / name).unlink()
    (snapshot / name).write_bytes(edit)
    (snapshot / "generation_config.json").unlink()  # So that the hub is asked.
    client("resolve")
    assert client.log.count("used as you edited it") == 1
    assert contents(snapshot) == MODEL | {name: edit}
    assert client("list").startswith(REPO)
    client("pull")
    assert (contents(snapshot), set_aside(snapshot)) == (MODEL, [edit])


@pytest.mark.parametrize("name", ["chat_template.jinja", "tokenizer_config.json"])
def test_a_model_without_its_template_does_not_start(client, hub, snapshot, name):
    client("resolve")
    (snapshot / name).unlink()
    assert client("list") == ""
    assert f"'{name}' is missing" in client.error("resolve", HF_HUB_OFFLINE=1)
    hub.publish(REPO, MODEL | {WEIGHTS: b"newer weights"})
    assert client("resolve") == str(snapshot)
    assert contents(snapshot) == MODEL


@pytest.mark.parametrize(
    ("quant", "names"),
    [
        ("", ["M-1.5B-Q4_K_M.gguf"]),
        (":q4_k_m", ["M-1.5B-Q4_K_M.gguf"]),
        (":UD-Q4_K_M", ["M-1.5B-UD-Q4_K_M.gguf"]),
        (":Q4_K_XL", ["M-1.5B-UD-Q4_K_XL.gguf"]),
        (":Q8_0", ["M-1.5B.Q8_0.gguf"]),
        (":M-1.5B.Q8_0.gguf", ["M-1.5B.Q8_0.gguf"]),
        ("/M-1.5B.Q8_0.gguf", ["M-1.5B.Q8_0.gguf"]),
        (":BF16", [name for name in GGUFS if name.startswith("BF16/")]),
        (
            "/BF16/M-1.5B-BF16-00002-of-00002.gguf",
            [name for name in GGUFS if name.startswith("BF16/")],
        ),
    ],
)
def test_chooses_a_gguf_file_a_vision_tower_and_an_mtp_head(client, hub, quant, names):
    snapshot = hub.publish(REPO, GGUFS | {"config.json": b"{}"})
    assert client("resolve", REPO + quant) == str(snapshot / names[0])
    head = "mtp-M-1.5B-BF16.gguf" if "BF16" in quant else "mtp-M-1.5B-Q8_0.gguf"
    assert contents(snapshot) == {name: GGUFS[name] for name in [*names, "mmproj-BF16.gguf", head]}
    (listed,) = client("list").splitlines()
    assert client("resolve", listed.split()[0], HF_HUB_OFFLINE=1) == str(snapshot / names[0])


@pytest.mark.parametrize(
    ("quants", "asked", "chosen", "listed"),
    [
        (["BF16", "Q8_0"], "", "Q8_0", "Q8_0"),
        (["IQ4_XS-4.19bpw", "IQ3_S-3.06bpw"], ":IQ4_XS", "IQ4_XS-4.19bpw", "IQ4_XS"),
        (["IQ4_XS-4.19bpw", "IQ4_XS-3.9bpw"], ":4.19bpw", "IQ4_XS-4.19bpw", "IQ4_XS-4.19bpw"),
        (["Q8_0-MTP", "Q4_0-MTP"], ":q8_0", "Q8_0-MTP", "Q8_0"),
        (["Q8_0-MTP", "Q8_0"], ":Q8_0", "Q8_0", "Q8_0"),
        (["BF16", "F16"], ":F16", "F16", "F16"),
    ],
)
def test_finds_a_quantisation_anywhere_in_a_name(client, hub, quants, asked, chosen, listed):
    snapshot = hub.publish(REPO, {f"M-{quant}.gguf": quant.encode() for quant in quants})
    assert client("resolve", REPO + asked) == str(snapshot / f"M-{chosen}.gguf")
    assert client("list").split()[0] == f"{REPO}:{listed}"


@pytest.mark.parametrize("name", ["model_mtp.safetensors", "hadamard_packing.json"])
def test_a_file_that_no_other_names_is_downloaded(client, hub, name):
    snapshot = hub.publish(REPO, MODEL | {name: b"{}"})
    client("resolve")
    assert name in contents(snapshot)


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/3", "commit"])
def test_a_revision_is_kept_beside_main(client, hub, snapshot, revision):
    other = hub.publish(f"{REPO}@{revision}", MODEL | {WEIGHTS: b"older weights"})
    name = f"{REPO}@{other.name if revision == 'commit' else revision}"
    for variables in ({}, {"HF_HUB_OFFLINE": 1}):
        assert client("resolve", name, **variables) == str(other)
        assert client("resolve", **variables) == str(snapshot)
    assert client("list").split()[::2] == [REPO, name]
    assert "Invalid rev id" in client.error("resolve", f"{REPO}@absent")


def test_an_update_keeps_the_other_quantisations(client, hub):
    hub.publish(REPO, GGUFS)
    client("pull", f"{REPO}:Q8_0")
    hub.publish(REPO, GGUFS | {"README.md": b"news"})
    client("pull", f"{REPO}:Q4_K_M")
    assert client("list").split()[::2] == [f"{REPO}:Q4_K_M", f"{REPO}:Q8_0"]


@pytest.mark.parametrize(
    ("files", "quant", "words"),
    [
        (GGUFS, ":K_M", "from 'BF16', 'Q4_K_M', 'UD-Q4_K_M', 'UD-Q4_K_XL', 'Q8_0'"),
        ({"a-Q4_K_M.gguf": b"a", "b-Q4_K_M.gguf": b"b"}, "", "from 'a-Q4_K_M', 'b-Q4_K_M'"),
        ({"a-00002-of-00002.gguf": b"a"}, "", "1 of the 2 parts"),
        (MODEL, ":Q8_0", "leave out ':Q8_0'"),
        (CLUTTER, "", "neither"),
        (
            {"config.json": b"{}", INDEX: b'{"weight_map": {"a": "../../x.safetensors"}}'},
            "",
            "../x",
        ),
    ],
)
def test_a_repository_that_does_not_fit_is_explained(client, hub, files, quant, words):
    hub.publish(REPO, files)
    error = client.error("resolve", REPO + quant)
    assert error.startswith("bad_model")
    assert words in error
    assert client("list") == ""


SPELLINGS = {
    "Qwen/Qwen3.5-4B": "Qwen/Qwen3.5-4B",
    "a_b/c-GGUF:Q4_K_M": "a_b/c-GGUF:Q4_K_M",
    "hf.co/a/b:Q8_0": "a/b:Q8_0",
    "hf.co/a/b:latest": "a/b",
    "huggingface.co/a/b/": "a/b",
    "hf://a/b": "a/b",
    "hf://models/a/b@v1/Q8/c.gguf": "a/b:Q8/c.gguf@v1",
    "https://huggingface.co/a/b?library=x#y": "a/b",
    "https://www.huggingface.co/a/b/tree/main": "a/b",
    "https://huggingface.co/a/b/tree/refs%2Fpr%2F3/Q8_0": "a/b:Q8_0@refs/pr/3",
    "https://huggingface.co/a/b/blob/main/config.json": "a/b",
    "https://huggingface.co/a/b/resolve/v2/c%20d.gguf?download=true": "a/b:c d.gguf@v2",
    "https://huggingface.co/a/b?show_file_info=Q8%2Fc.gguf": "a/b:Q8/c.gguf",
    "a/b/c.gguf": "a/b:c.gguf",
    "a/b/c.gguf@v1": "a/b:c.gguf@v1",
    "a/b@refs/pr/3": "a/b@refs/pr/3",
    "a/b:Q4_0@v1": "a/b:Q4_0@v1",
    "a/b@v1:Q4_0": "a/b:Q4_0@v1",
}
NO_IDS = ["", "a", "./a", "../a", "/a/b", "a/b/", "a/b/c", "a/b:", "a--b/c", "a b/c", "random:x"]
NO_IDS += [
    "dir/a.gguf",
    "a/b@",
    "a/b@../../x",
    "a/b:Q@/x",
    "hf://datasets/a/b",
    "https://x.org/a/b",
]
NO_IDS += ["tests/python/mistyped.gguf"]


def test_a_bare_name_means_the_one_downloaded_model_that_has_it(client, hub, snapshot):
    assert client("id", "model") == ""
    client("resolve")
    assert client("id", "Model") == REPO
    hub.publish("other/model", GGUFS)
    client("resolve", "other/model:Q8_0")
    assert f"one of 'other/model:Q8_0', '{REPO}'" in client.error("id", "model")
    assert client("id", "model:q8_0") == "other/model:Q8_0"


def test_tells_ids_from_paths(client, hub, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    assert {name: client("id", name) for name in SPELLINGS} == SPELLINGS
    assert client("id", f"{hub.url}/a/b/tree/v1") == "a/b@v1"
    assert [name for name in NO_IDS if client("id", name)] == []
    assert client.error("pull", "../a").startswith("invalid_argument")
    assert hub.requests == []


# One cache with huggingface_hub


def test_huggingface_hub_takes_over_a_download(client, hub, snapshot):
    client("pull")
    hub.downloads()
    assert python_download(hub, allow_patterns=list(MODEL), local_files_only=True) == str(snapshot)
    assert huggingface_hub.scan_cache_dir(hub.cache).warnings == []
    python_download(hub)
    assert hub.downloads() == sorted(CLUTTER)


def test_the_cache_is_laid_out_as_huggingface_hub_does_it(client, hub, snapshot):
    def layout():
        paths = [path for path in hub.cache.rglob("*") if path.is_file()]
        (tree,) = [json.loads(path.read_bytes()) for path in paths if path.parent.name == "trees"]
        links = {path: path.is_symlink() and path.readlink() for path in paths}
        return links, tree, (snapshot.parents[1] / "refs/main").read_bytes()

    python_download(hub, allow_patterns=list(MODEL))
    expected = layout()
    shutil.rmtree(hub.cache)
    client("pull")
    assert layout() == expected


@pytest.mark.parametrize("has_listing", [True, False])
@pytest.mark.parametrize(
    "left_out", [None, "model-2.safetensors", INDEX, "tokenizer.json", "chat_template.jinja"]
)
def test_completes_what_huggingface_hub_began(client, hub, has_listing, left_out):
    snapshot = hub.publish(REPO, SHARDED)
    python_download(hub, ignore_patterns=left_out)
    if not has_listing:
        shutil.rmtree(snapshot.parents[1] / "trees")
    hub.requests.clear()
    assert client("resolve") == str(snapshot)
    assert contents(snapshot) == SHARDED
    assert bool(hub.requests) == bool(left_out)
    assert hub.downloads() == ([left_out] if left_out else [])


def test_starts_without_a_settings_file_that_cannot_be_had_and_says_so(client, hub, snapshot):
    python_download(hub, ignore_patterns="generation_config.json")
    hub.tamper = lambda _, response: setattr(response, "status", 503)
    for variables in [{}, {"HF_HUB_OFFLINE": "1"}]:
        assert client("resolve", **variables) == str(snapshot)
        assert "without 'generation_config.json'" in client.log


def test_waits_for_the_lock_of_huggingface_hub(client, hub, snapshot):
    name = blob_name(WEIGHTS, MODEL[WEIGHTS])
    with filelock.FileLock(hub.cache / ".locks" / "models--owner--model" / f"{name}.lock"):
        process = client.start("resolve")
        assert any("waiting for another process" in line for line in process.stderr)
        (snapshot.parents[1] / "blobs" / name).write_bytes(MODEL[WEIGHTS])
    assert process.communicate(timeout=60)[0] == str(snapshot)
    assert WEIGHTS not in hub.downloads()


def test_two_processes_download_each_file_once(client, hub, snapshot):
    sending, may_send = threading.Event(), threading.Event()
    on_weights(hub, lambda _: (sending.set(), may_send.wait(60)))
    first = client.start("resolve")
    assert sending.wait(60)
    second = client.start("resolve")
    assert any("waiting for another process" in line for line in second.stderr)
    may_send.set()
    assert first.communicate(timeout=60)[0] == second.communicate(timeout=60)[0] == str(snapshot)
    assert hub.downloads() == sorted(name for name, data in MODEL.items() if data)


@pytest.mark.full
def test_a_real_download_equals_that_of_huggingface_hub(probe, hub_model, tmp_path, monkeypatch):
    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    expected = hub_model(repo)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    folder = tmp_path / subprocess.check_output([probe("hub"), "pull", repo], text=True)
    assert (folder / WEIGHTS).exists()
    for path in folder.iterdir():
        assert path.readlink() == (expected / path.name).readlink()
        assert path.read_bytes() == (expected / path.name).read_bytes()


# Several connections

LARGE = MODEL | {WEIGHTS: random.Random(2).randbytes(20_000_000)}


def test_a_large_file_comes_in_ranges_over_several_connections(client, hub):
    snapshot, together = hub.publish(REPO, LARGE), threading.Barrier(4, timeout=60)
    on_weights(hub, lambda _: 1 < len(ranges(hub)) <= 5 and together.wait())
    client("resolve")
    assert contents(snapshot) == LARGE
    assert ranges(hub)[0] == "bytes=0-1048575"
    assert hub.weight_bytes() == len(LARGE[WEIGHTS])
    assert sum(f"/resolve/{snapshot.name}/{WEIGHTS}" in r.path for r in hub.requests) == 1


@pytest.mark.parametrize("fault", ["no ranges", "no ends", "cut", "expired link", "503"])
def test_a_large_file_survives_what_a_server_does_to_ranges(client, hub, fault):
    snapshot, data = hub.publish(REPO, LARGE), LARGE[WEIGHTS]

    def change(response):
        start = int(response.headers["Content-Range"].split()[1].split("-")[0])
        if fault == "no ranges":
            response.status, response.body, response.headers = 200, data, {}
        elif fault == "no ends":
            response.body = data[start:]
            response.headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        elif fault == "cut":
            response.cut_after = 700_000
        elif start > 0 and start not in failed:
            failed.add(start)
            response.status = 503 if fault == "503" else 403

    failed = set()
    on_weights(hub, change)
    client("resolve")
    assert contents(snapshot) == LARGE
    assert fault != "no ranges" or len(ranges(hub)) == 1


def test_a_failed_piece_leaves_a_start_that_is_resumed(client, hub):
    snapshot = hub.publish(REPO, LARGE)

    def fail_late(response):
        if int(response.headers["Content-Range"].split()[1].split("-")[0]) > 10_000_000:
            response.status = 400

    on_weights(hub, fail_late)
    assert "HTTP 400" in client.error("resolve")
    (partial,) = hub.cache.rglob("*.incomplete")
    kept = partial.read_bytes()
    assert len(kept) > 10_000_000 and LARGE[WEIGHTS].startswith(kept)
    hub.tamper, hub.requests = lambda *_: None, []
    client("resolve")
    assert contents(snapshot) == LARGE
    assert hub.weight_bytes() == len(LARGE[WEIGHTS]) - len(kept)


# A bad line


def test_resumes_for_as_long_as_it_advances(client, hub, snapshot):
    on_weights(hub, lambda response: setattr(response, "cut_after", 30_000))
    client("resolve")
    assert contents(snapshot) == MODEL
    assert ranges(hub) == [None] + [f"bytes={start}-" for start in range(30_000, 300_000, 30_000)]


def test_a_transfer_that_falls_silent_is_begun_again(client, hub, snapshot):
    def stall(response):
        if len(ranges(hub)) == 1:
            response.cut_after, response.stalls = 0, True

    on_weights(hub, stall)
    client("resolve", HF_HUB_DOWNLOAD_TIMEOUT=1)
    assert (contents(snapshot), ranges(hub)) == (MODEL, [None, None])


def test_a_cut_after_the_last_byte_costs_nothing(client, hub, snapshot):
    def leave_open(response):
        response.body = b"%x\r\n%s\r\n" % (len(response.body), response.body)
        response.headers |= {"Transfer-Encoding": "chunked", "Content-Length": []}
        response.cut_after = len(response.body)

    on_weights(hub, leave_open)
    client("resolve")
    assert (contents(snapshot), ranges(hub)) == (MODEL, [None])


@pytest.mark.parametrize(
    ("status", "length", "headers"),
    [(200, 50, {}), (200, 400_000, {}), (206, 1001, {"Content-Range": "bytes 1000-1000/1001"})],
)
def test_an_answer_of_the_wrong_length_is_named_and_spoils_nothing(
    client, hub, snapshot, status, length, headers
):
    def swap(response):
        response.status, response.body = status, bytes(length)
        response.headers = headers | {"Retry-After": 0}

    partial_blob(snapshot).parent.mkdir(parents=True)
    partial_blob(snapshot).write_bytes(MODEL[WEIGHTS][:1000])
    on_weights(hub, swap)
    assert f"has {length} bytes, not the 300000 listed" in client.error("resolve")
    assert partial_blob(snapshot).read_bytes() == MODEL[WEIGHTS][:1000]


def test_a_wrong_hash_in_a_listing_lasts_only_as_long_as_the_hub_sends_it(client, hub, snapshot):
    def misname(_, response):
        name = blob_name(WEIGHTS, MODEL[WEIGHTS]).encode()
        response.body = response.body.replace(name, name[::-1])

    hub.tamper = misname
    assert "wrong hash" in client.error("resolve")
    hub.tamper = lambda *_: None
    assert client("resolve") == client("resolve", HF_HUB_OFFLINE=1) == str(snapshot)


@pytest.mark.parametrize("form", ["no host", "only a query", "a second header"])
def test_reads_every_page_of_a_listing(client, hub, snapshot, form):
    def relink(request, response):
        if link := response.headers.get("Link"):
            response.headers["Link"] = {
                "no host": link.replace(hub.url, ""),
                "only a query": link.replace(hub.url + request.path, ""),
                "a second header": [f'<{hub.url}{request.path}>; rel="first"', link],
            }[form]

    hub.tamper = relink
    client("resolve")
    assert contents(snapshot) == MODEL


@pytest.mark.parametrize(
    ("status", "header", "words"),
    [(200, "Link", "has no end"), (302, "Location", "redirects")],
)
def test_links_that_go_round_are_given_up(client, hub, snapshot, status, header, words):
    def go_round(request, response):
        if "/tree/" in request.path:
            target = request.path if status == 302 else f"<{request.path}>; rel=next"
            response.status, response.headers = status, {header: target}

    hub.tamper = go_round
    assert words in client.error("resolve")
    assert not hub.cache.exists()


@pytest.mark.parametrize("fault", [429, 500, 502, "cut", "hang up"])
def test_every_request_may_fail_once(client, hub, fault):
    def fail_first(request, response):
        if [r.target for r in hub.requests].count(request.target) > 1:
            return
        if fault == "hang up":
            raise OSError
        if fault == "cut":
            response.cut_after = len(response.body) // 2
        else:
            response.status, response.headers["Retry-After"] = fault, 0

    snapshot = hub.publish(REPO, SHARDED)
    hub.tamper = fail_first
    client("resolve")
    assert contents(snapshot) == SHARDED


def test_a_blocked_storage_host_is_named(client, hub, snapshot):
    def block(response):
        response.status, response.headers["Retry-After"] = 403, 0

    on_weights(hub, block)
    error = client.error("resolve")
    assert error.startswith("network")
    assert "HTTP 403 from 'localhost'" in error
    assert len(ranges(hub)) == 6  # A link may have expired, and each try gets a new one.


def test_the_second_process_resumes_when_the_first_is_killed(client, hub, snapshot):
    def stall(response):
        if response.status == 200:
            response.cut_after, response.stalls = 100_000, True

    on_weights(hub, stall)
    with client.start("resolve") as first:
        try:
            partial = partial_blob(snapshot)
            eventually(lambda: partial.exists() and partial.stat().st_size == 100_000)
            second = client.start("resolve")
            assert any("waiting for another process" in line for line in second.stderr)
        finally:
            first.kill()
    assert second.communicate(timeout=60)[0] == str(snapshot)
    assert (contents(snapshot), ranges(hub)) == (MODEL, [None, "bytes=100000-"])


@pytest.mark.parametrize(("room", "asked"), [(100, [None]), (100_000, [None, "bytes=100000-"])])
def test_a_full_disk_is_named_and_the_next_run_resumes(client, hub, snapshot, room, asked):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    error = client.error("resolve", preexec_fn=limit_files)
    assert error.startswith("resources")
    assert "HF_HUB_CACHE" in error
    assert client("list") == ""
    assert not list(hub.cache.rglob("*.tmp"))
    client("resolve")
    assert ranges(hub) == asked
    assert contents(snapshot) == MODEL


def test_a_model_larger_than_the_disk_is_refused_before_it_is_fetched(client, hub, snapshot):
    def inflate(_, response):
        response.body = response.body.replace(b"300000", b"%d" % 2**60)

    hub.tamper = inflate
    assert "free; make room" in client.error("resolve")
    assert WEIGHTS not in hub.downloads()


@pytest.mark.parametrize("trouble", ["spoilt", "too long", "200", "416", "wrong range"])
def test_starts_again_where_resuming_goes_wrong(client, hub, snapshot, trouble):
    kept = {"spoilt": bytes(1000), "too long": bytes(400_000)}.get(trouble, MODEL[WEIGHTS][:1000])
    partial_blob(snapshot).parent.mkdir(parents=True)
    partial_blob(snapshot).write_bytes(kept)

    def change(response):
        if response.status == 206 and trouble != "spoilt":
            response.status = int(trouble) if trouble.isdigit() else 206
            response.body = MODEL[WEIGHTS]
            response.headers["Content-Range"] = "bytes 0-299999/300000"

    on_weights(hub, change)
    client("resolve")
    assert contents(snapshot) == MODEL
    assert not partial_blob(snapshot).exists()


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
@pytest.mark.parametrize(("extra", "words"), [(0, "wrong hash"), (1, "sent more")])
def test_wrong_bytes_are_never_kept(client, hub, snapshot, name, extra, words):
    def spoil(request, response):
        if request.path.endswith(f"/{name}") and response.status == 200:
            response.body = bytes(len(response.body) + extra)
            response.headers["Content-Length"], response.cut_after = [], len(response.body)

    hub.tamper = spoil
    assert words in client.error("resolve")
    assert not list(hub.cache.glob(f"*/blobs/{blob_name(name, MODEL[name])}*"))
    assert client("list") == ""


@pytest.mark.parametrize("header", [{"Retry-After": 1}, {"RateLimit": '"api";r=0;t=1'}])
def test_waits_as_long_as_a_rate_limit_asks(client, hub, snapshot, header):
    def limit(_, response):
        if len(hub.requests) == 1:
            response.status, response.headers = 429, header

    hub.tamper = limit
    assert client("resolve") == str(snapshot)
    assert "(HTTP 429); retrying in 1 s" in client.log


@pytest.mark.parametrize("header", [{}, {"Retry-After": "soon"}])
def test_backs_off_where_a_rate_limit_names_no_time(client, hub, snapshot, header):
    def limit(_, response):
        if len(hub.requests) <= 2:
            response.status, response.headers = 429, header

    hub.tamper = limit
    assert client("resolve") == str(snapshot)
    assert "(HTTP 429); retrying in 1 s" in client.log


@pytest.mark.parametrize("wait", [3600, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_wait_is_reported_instead(client, hub, wait):
    def limit(_, response):
        response.status, response.headers = 429, {"Retry-After": wait}

    hub.tamper = limit
    assert "HTTP 429, and it asks for a wait of " in client.error("resolve")
    assert len(hub.requests) == 1


@pytest.mark.parametrize(
    ("status", "kind", "tries"),
    [(status, "hub_refused", 1) for status in (401, 403, 404)]
    + [(400, "network", 1), (429, "network", 6), (503, "network", 6)],
)
def test_a_refusal_is_told_from_a_failure(client, hub, status, kind, tries):
    def answer(_, response):
        response.status = status
        response.headers["Retry-After"] = 0

    hub.tamper = answer
    error = client.error("resolve")
    assert error.startswith(kind)
    assert f"HTTP {status}" in error
    assert len(hub.requests) == tries
    assert not hub.cache.exists()


def test_a_hub_that_hangs_up_is_a_network_error(client, hub):
    def hang_up(*_):
        raise OSError

    hub.tamper = hang_up
    assert client.error("resolve").startswith("network")


@pytest.mark.parametrize(
    ("route", "old", "new", "words"),
    [
        ("revision", '"sha": "', '"sha": "../../../', "no valid commit"),
        ("revision", "{", "<html>", "no valid commit"),
        ("tree", "[", "<html>", "not a list"),
        ("tree", '"config.json"', '"../../../../a.gguf"', "no safe path"),
        ("tree", '"config.json"', '"/a.gguf"', "no safe path"),
        ("tree", '"config.json"', '"a\\u0000.gguf"', "no safe path"),
        ("tree", '"oid": "', '"oid": "../../../', "no valid size and hash"),
        ("tree", '"lfs": {"oid": "', '"lfs": {"oid": "../../../', "no valid size and hash"),
        ("tree", '"size": ', '"size": -', "no valid size and hash"),
        ("tree", '"lfs": {"oid": "', '"lfs": {"oid": "****', "hub_refused: the hub withholds"),
    ],
)
def test_a_malformed_answer_writes_nothing(client, hub, snapshot, tmp_path, route, old, new, words):
    def rewrite(request, response):
        if f"/{route}/" in request.path:
            response.body = response.body.replace(old.encode(), new.encode())

    hub.tamper = rewrite
    assert words in client.error("resolve")
    assert list(tmp_path.iterdir()) == []


# The environment


@pytest.mark.parametrize("other_host", ["name", "port"])
def test_the_token_goes_to_the_endpoint_alone(client, hub, snapshot, other_host):
    with MockHub(hub.home) as other:
        other.commits, other.requests = hub.commits, hub.requests
        hub.link_url = hub.storage_url = other.url if other_host == "port" else hub.storage_url
        client("resolve", HF_TOKEN="secret\r\n")
    seen = {(f"http://{r.headers['Host']}", r.headers["Authorization"]) for r in hub.requests}
    assert seen == {(hub.url, "Bearer secret"), (hub.storage_url, None)}


def test_the_token_follows_a_new_name_but_no_redirect_elsewhere(client, hub, snapshot):
    def rename(request, response):
        if "/owner/old/" in request.path:
            moved = request.target.replace("/owner/old/", f"/{REPO}/")
            response.status, response.headers = 307, {"Location": moved}

    def pass_on(request, response):
        if "?" not in request.target:
            response.status, response.headers = 307, {"Location": f"{request.target}?signed"}

    with MockHub(hub.home) as storage:
        hub.tamper, hub.storage_url = rename, storage.url
        storage.tamper, storage.commits = pass_on, hub.commits
        assert contents(Path(client("resolve", "owner/old", HF_TOKEN="secret"))) == MODEL
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer secret"}
    assert [request.headers["Authorization"] for request in storage.requests] == [None, None]


def test_the_token_file_serves_when_the_variable_is_unset(client, hub):
    hub.home.mkdir()
    (hub.home / "token").write_text("from-file\n")
    for variables in [{}, {"HF_TOKEN": "from-variable"}, {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}]:
        assert "from-" not in client.error("resolve", **variables)
    sent = [request.headers["Authorization"] for request in hub.requests]
    assert sent == ["Bearer from-file", None, "Bearer from-variable", None, None]


def test_an_expired_login_does_not_block_a_public_model(client, hub, snapshot):
    def expire(request, response):
        if request.headers["Authorization"]:
            response.status, response.headers = 401, {"X-Error-Message": "OAuth token has expired"}

    hub.tamper = expire
    assert client("resolve", HF_TOKEN="old") == str(snapshot)
    assert client.log.count("refused your token (HTTP 401: 'OAuth token has expired')") == 1
    assert sum(bool(request.headers["Authorization"]) for request in hub.requests) == 1
    assert "hf auth login" in client.error("resolve", "owner/private", HF_TOKEN="old")


def test_the_cache_is_where_the_variables_say(client, tmp_path, snapshot):
    for variables, folder in [
        ({"HF_HUB_CACHE": tmp_path / "a"}, "a"),
        ({"HF_HOME": "~/b"}, "b/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": tmp_path / "c"}, "c/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": ""}, ".cache/huggingface/hub"),
    ]:
        path = client("resolve", HOME=tmp_path, **variables)
        assert path.startswith(f"{tmp_path}/{folder}/models--")


def test_offline_mode_asks_nothing(client, hub, snapshot):
    for command in ["resolve", "pull"]:
        assert "HF_HUB_OFFLINE" in client.error(command, HF_HUB_OFFLINE="True")
    assert hub.requests == []
    client("pull", HF_HUB_OFFLINE=0)
    hub.requests.clear()
    assert client("pull", HF_HUB_OFFLINE=1) == str(snapshot)
    assert hub.requests == []


def test_goes_through_a_proxy_unless_exempt(client, hub, snapshot):
    with MockHub(hub.home) as proxy:
        proxy.heads, proxy.commits = hub.heads, hub.commits
        client("resolve", http_proxy=proxy.url)
        assert hub.requests == []
        assert proxy.requests[0].target.startswith(hub.url)
        proxy.requests.clear()
        client("pull", http_proxy=proxy.url, no_proxy="127.0.0.1")
        assert proxy.requests == []


def test_trusts_the_certificates_that_it_is_told_to_and_stays_on_https(probe, hub, tmp_path):
    tls, certificate = self_signed(tmp_path)
    with MockHub(hub.home, tls) as secure:
        snapshot = secure.publish(REPO, MODEL)
        client = Client(probe("hub"), secure)
        assert "set SSL_CERT_FILE" in client.error("pull")
        for variable in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
            assert client("pull", **{variable: certificate}) == str(snapshot)

        secure.publish(REPO, MODEL | {WEIGHTS: b"new weights"})
        secure.storage_url = hub.url
        assert client.error("pull", SSL_CERT_FILE=certificate).startswith("network")
        assert hub.requests == []
