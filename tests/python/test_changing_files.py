"""A model's files and its cache folder change under a running server."""

import http.client
import json
import os
import resource
import shutil
import time

import pytest

from formats import gguf_tensors, make_model, stored_tensors, write_folder, write_gguf
from serving import Answer, Server, eventually

REQUEST = {"prompt": "A weir raises the level of a river. " * 4, "max_tokens": 4, "logprobs": 0}


def ask(server):
    return server.post("/v1/completions", REQUEST | {"temperature": 0})


def scores(answer):
    return answer.json["choices"][0]["logprobs"]["token_logprobs"]


@pytest.fixture(params=["safetensors", "gguf"])
def weights(request, tmp_path):
    """The model's file, and a fine-tune's file of the same size."""
    model, files = make_model("qwen35"), []
    for name in ("served", "tuned"):
        if request.param == "gguf":
            tensors = gguf_tensors("qwen35", model)
            files.append(write_gguf(tmp_path / f"{name}.gguf", "qwen35", model, tensors))
        else:
            files.append(
                write_folder(tmp_path / name, model, stored_tensors(model)) / "model.safetensors"
            )
        model.model.embed_tokens.weight.data += 0.01
    return files


@pytest.mark.parametrize("keeps_time", [False, True])
def test_an_overwritten_file_fails_requests_and_spoils_no_cache(
    weir, weights, tmp_path, keeps_time
):
    served, tuned = weights
    original, before = served.read_bytes(), served.stat()
    with Server(weir, served) as server:
        right = scores(ask(server))
    with Server(weir, served, "--cache-dir", tmp_path / "cache") as server:
        served.write_bytes(tuned.read_bytes())
        if keeps_time:
            os.utime(served, ns=(before.st_atime_ns, before.st_mtime_ns))
        health = server.get("/health")
        assert health.status == 503 and "was overwritten" in health.json["error"]
        failure = ask(server)
        assert failure.status == 500 and served.name in failure.error["message"]
        server.process.terminate()
        server.process.wait()
    served.write_bytes(original)
    with Server(weir, served, "--cache-dir", tmp_path / "cache") as server:
        assert scores(ask(server)) == right


def test_a_file_that_is_replaced_or_only_relabelled_goes_on_serving(weir, weights, tmp_path):
    served, tuned = weights
    with Server(weir, served, "--cache-size=0") as server:
        right = scores(ask(server))
        changes = [
            lambda: served.chmod(0o400),
            lambda: os.link(served, tmp_path / "link"),
            lambda: tuned.replace(served),
        ]
        for change in changes:
            change()
            assert (scores(ask(server)), server.get("/health").status) == (right, 200)


def test_a_cache_folder_that_vanishes_is_made_again(weir, tmp_path):
    folder = tmp_path / "deep/cache"
    with Server(weir, "random:tiny", "--cache-dir", folder) as server:
        eventually(lambda: list(folder.glob("states/*-*-*")))  # The warm-up's.
        shutil.rmtree(tmp_path / "deep", ignore_errors=True)
        ask(server)
        eventually(lambda: list(folder.glob("pages/*")))
    assert (folder / "pages").stat().st_mode & 0o777 == 0o700


def test_a_file_that_cannot_be_opened_now_is_kept(cli, weir, tmp_path):
    model = ["random:tiny-llama", "--cache-dir", tmp_path]
    cli("run", *model, REQUEST["prompt"], "--raw", "--max-tokens", "1")
    saved = set(tmp_path.glob("*/*"))
    with Server(weir, *model) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", "/health")
        connection.getresponse().read()
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (0, 0))
        connection.request("POST", "/v1/completions", json.dumps(REQUEST))
        assert Answer.read(connection.getresponse()).status == 200
        connection.close()
        server.logged("skipped the cache file .*: Too many open files")
    assert saved <= set(tmp_path.glob("*/*"))


def test_unused_entries_expire_after_a_week_and_nothing_else_does(cli, tmp_path):
    call = ["run", "random:tiny", REQUEST["prompt"], "--max-tokens=1", "--cache-dir", tmp_path]
    (tmp_path / "pages").mkdir(0o755)
    mine = [tmp_path / "pages" / name for name in ("index.html", "partial-header", "partial-a.txt")]
    for path in mine:
        path.write_text("mine")

    def reused_after(days, *options):
        for path in tmp_path.glob("*/*"):
            os.utime(path, (time.time() - days * 86400,) * 2)
        return cli.json(*call, *options)["timings"]["cache_n"] > 0

    assert [reused_after(days) for days in (0, 6.9, 7.1)] == [False, True, False]
    assert reused_after(900, "--cache-dir-days=0")
    assert all(path.read_text() == "mine" for path in mine)
    assert (tmp_path / "pages").stat().st_mode & 0o777 == 0o755


def test_an_idle_server_lets_entries_expire(weir, tmp_path):
    with Server(weir, "random:tiny", "--cache-dir", tmp_path, "--cache-dir-days=0.00002") as server:
        ask(server)
        eventually(lambda: list(tmp_path.glob("pages/*")))
        eventually(lambda: not list(tmp_path.glob("*/*")))
