"""What one request may take of a server: its memory, its streams and its log."""

import contextlib
import gzip
import json
import resource
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from pictures import data_url, encode
from serving import PATIENCE, Client, Server, eventually, user

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
MIB = 1 << 20
HELLO = {"prompt": "Hello", "max_tokens": 1}
ENDLESS = {"prompt": "a", "ignore_eos": True, "max_tokens": 8000}


def limited(kind, size):
    return lambda: resource.setrlimit(kind, (size, size))


def pictures(side, count=1):
    part = {
        "type": "image_url",
        "image_url": {"url": data_url(encode(Image.new("1", (side,) * 2)))},
    }
    return {"messages": user([part] * count), "max_tokens": 1}


def await_rest(server):
    eventually(lambda: server.metrics()["weir:request_bytes"] == 0)


@pytest.fixture(scope="module")
def tight(weir):
    cap = limited(resource.RLIMIT_RSS, 200 * MIB)
    with Server(weir, "random:tiny-vision", preexec_fn=cap) as server:
        assert 32 * MIB < server.get("/server_info").json["request_bytes"] < 48 * MIB
        yield server


TOO_MUCH = {
    "text": lambda: (TEXT, {"prompt": "a" * 4 * MIB}),
    "values": lambda: (TEXT, {"prompt": [1] * 500_000}),
    "messages": lambda: (CHAT, {"messages": user("hi") * 40_000}),
    "pixels": lambda: (CHAT, pictures(4000)),
    "choices": lambda: (TEXT, ENDLESS | {"n": 128, "stop": [f"{i:4000}" for i in range(256)]}),
    "echo": lambda: (TEXT, {"prompt": "a" * 8000, "echo": True, "logprobs": 20}),
    "reply": lambda: (TEXT, ENDLESS | {"n": 16, "logprobs": 20}),
    "schema": lambda: (TEXT, HELLO | {"regex": "(a|b)*a(a|b){14}", "n": 128}),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_a_request_that_needs_more_than_the_budget_gets_413(tight, kind):
    answer = tight.post(*TOO_MUCH[kind]())
    assert (answer.status, "of memory" in answer.error["message"]) == (413, True)
    await_rest(tight)
    assert tight.post(TEXT, HELLO).status == 200


def test_a_body_counts_at_its_decompressed_size(tight):
    body = gzip.compress(json.dumps(HELLO).encode().ljust(30 * MIB))
    assert tight.post(TEXT, body, {"Content-Encoding": "gzip"}).status == 413


def test_images_past_the_context_are_counted_but_not_kept(tight):
    count = tight.post("/tokenize", pictures(1024, 40)).json["count"]
    assert count > 40 * 1024
    assert f"resulted in {count} tokens" in tight.post(CHAT, pictures(1024, 40)).error["message"]


def test_large_requests_share_the_budget_and_leave_room_for_small_ones(tight):
    with contextlib.ExitStack() as connections:
        for held in range(1, 8):  # Each is 4 MiB of a body that never ends.
            head = f"POST {TEXT} HTTP/1.1\r\nContent-Length: {5 * MIB}\r\n\r\n".encode()
            connections.enter_context(tight.connect(head + b" " * 4 * MIB))
            eventually(lambda n=held: tight.metrics()["weir:request_bytes"] == n * 4 * MIB)
        answer = tight.post("/tokenize", pictures(2000))
        assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
        assert tight.post(TEXT, HELLO).status == 200
    await_rest(tight)
    assert tight.post("/tokenize", pictures(2000)).status == 200


def test_long_salts_keep_users_apart(tight):
    def reused(ending):
        body = HELLO | {"prompt": "b" * 100, "cache_salt": "s" * 100_000 + ending}
        return tight.post(TEXT, body).json["timings"]["cache_n"]

    assert [reused("x"), reused("y"), reused("x")] == [0, 0, 99]


def test_a_short_request_passes_a_batch_of_long_ones(weir):
    with Server(weir, "random:tiny", "--streams", 2) as server:
        with server.start(TEXT, ENDLESS | {"prompt": [f"{i}" for i in range(200)]}):
            server.await_load(2, 198)
            assert server.post(TEXT, HELLO).status == 200
            assert server.metrics()["vllm:request_success_total length"] < 10
        await_rest(server)


def test_a_stop_string_costs_no_rereading(tight):
    prompt = list(b"A fox and an owl: ")
    cycle = {"temperature": 0, "frequency_penalty": 2, "max_tokens": 26}
    cycle["logit_bias"] = dict.fromkeys(map(str, range(ord("a"), ord("z") + 1)), 100)
    text = tight.post(TEXT, cycle | {"prompt": prompt}).json["choices"][0]["text"]
    cut = cycle | {"prompt": prompt, "stop": text[20:24], "cache_salt": "cut"}
    kept = tight.post(TEXT, cut).json["choices"][0]["text"]
    assert kept == text[:20]
    timings = tight.post(TEXT, cut | {"prompt": [*prompt, *kept.encode(), 33]}).json["timings"]
    assert (timings["prompt_n"], timings["reread_n"]) == (1, 0)


def test_what_is_read_again_is_counted_and_explained(weir):
    with Server(weir, "random:tiny", "--cache-size", "200KiB") as server:
        server.post(TEXT, HELLO | {"prompt": "c" * 1000})
        timings = server.post(TEXT, HELLO | {"prompt": "c" * 1100}).json["timings"]
        assert timings["reread_n"] == 1000
        assert "evicted; raise --cache-size" in timings["cache_miss"]
        server.logged(f' reread=1000 cache_miss="{timings["cache_miss"]}"')


@pytest.mark.parametrize("reads_again", [False, True])
def test_a_log_that_nobody_reads_loses_lines_and_stops_nothing(weir, reads_again):
    command = [weir, "serve", "random:tiny", "--port", "0", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = next(line for line in process.stderr if "ready " in line)
            server = Client(int(ready.rpartition(":")[2]))
            for _ in range(4000):
                assert server.get("/version").status == 200
            process.terminate()
            if reads_again:
                lines = process.stderr.readlines()
                lost = sum(int(line.split()[4]) for line in lines if "the log lost" in line)
                assert lost > 0
                assert lost + sum("the log lost" not in line for line in lines) == 4001
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_it_serves_within_a_limit_on_its_address_space(weir, kind):
    if b"san_init" in Path(weir).read_bytes():
        pytest.skip("a sanitizer reserves terabytes")
    server = Server(weir, "random:tiny-vision", preexec_fn=limited(kind, 600 * MIB))
    with server, contextlib.ExitStack() as connections:
        for _ in range(20):
            connections.enter_context(server.start("/tokenize", pictures(2000)))
        assert server.post(CHAT, pictures(1024)).status == 200
