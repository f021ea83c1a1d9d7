"""`weir serve` as an HTTP server: its guards, limits, connections and life cycle."""

import contextlib
import gzip
import json
import os
import resource
import signal
import socket
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zstandard

from serving import PATIENCE, Answer, Server, eventually, raw_post, user

CHAT, TEXT, RESPONSES, MESSAGES = (
    f"/v1/{name}" for name in ("chat/completions", "completions", "responses", "messages")
)
SHORT = {"prompt": "Hi", "max_tokens": 4, "temperature": 0}
# These outlast any test, on the slowest kernels.
SLOW_MODEL = ("random:smollm2-135m", "--isa", "scalar", "--quant", "none", "--chunk", 1)
ENDLESS = {"prompt": "Hi", "max_tokens": 8000, "ignore_eos": True}
MIB = 1 << 20


@pytest.fixture(scope="module")
def server(weir):
    with Server(weir, "random:tiny", "--max-body", 1, "--client-timeout", 1) as running:
        yield running


@pytest.fixture(scope="module")
def slow(weir):
    with Server(weir, *SLOW_MODEL, "--streams", 4, "--queue", 1, "--keep-alive", 1) as running:
        yield running


def read_until(connection, words):
    data = b""
    while words not in data:
        more = connection.recv(65536)
        assert more, data
        data += more
    return data


def test_it_describes_itself(server, weir):
    assert server.get("/health").json == {"status": "ready", "model": "random:tiny", "notices": []}
    version = subprocess.check_output([weir, "--version"], text=True).split()[1]
    assert server.get("/version").json == {"version": version}
    info = server.get("/server_info").json
    assert (info["context_length"], info["max_running_requests"]) == (8192, 16)
    server.logged(f"{info['ready']} url={server.url}\n")
    assert [model.id for model in server.openai().models.list()] == ["random:tiny"]
    assert [model.id for model in server.anthropic().models.list()] == ["random:tiny"]
    assert server.openai().models.retrieve("any/name").id == "random:tiny"


def test_health_carries_the_notices(slow):
    assert any("scalar" in notice for notice in slow.get("/health").json["notices"])


def test_it_answers_503_while_the_model_loads(weir, hub):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        endpoint = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        environment = hub.environment() | {"HF_ENDPOINT": endpoint}
        with Server(weir, "some/model", environment=environment, wait=False) as server:
            health, reply = server.get("/health"), server.post(TEXT, SHORT)
            assert (health.status, health.json) == (503, {"status": "loading"})
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1")


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--port", "70000"], 2, "--port"),
        (["--api-key", ""], 2, "--api-key"),
        (["--api-key", " \n"], 2, "--api-key"),
        (["--api-key", "k", "--no-api-key"], 2, "--no-api-key"),
        (["--host", "0.0.0.0", "--port", "0"], 2, "allow that with --no-api-key"),
        (["--port", "TAKEN"], 1, "choose another --host or --port"),
    ],
)
def test_a_bad_start_is_one_line(weir, server, options, status, words):
    options = [str(server.port) if option == "TAKEN" else option for option in options]
    command = [weir, "serve", "random:tiny", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert words in result.stderr


def test_routes_and_methods(server):
    assert server.get("/nowhere").status == 404
    assert server.post(f"{MESSAGES}/batches", {}).json["error"]["type"] == "not_found_error"
    wrong = server.get(CHAT)
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST")
    assert server.get(RESPONSES, {"Upgrade": "websocket"}).status == 426
    assert server.post(f"{TEXT}/?beta=true", SHORT).status == 200
    with server.connect(b"HEAD /health HTTP/1.1\r\nConnection: close\r\n\r\n") as connection:
        assert connection.makefile("rb").read().endswith(b"\r\n\r\n")


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.2:80", "[::1]:8080"])
def test_loopback_names_are_welcome(server, host):
    assert server.get("/health", {"Host": host}).status == 200


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Host", "weir.example"),
        ("Host", "localhost.example"),
        ("Host", "127.0.0.1.example:80"),
        ("Origin", "http://weir.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ],
)
def test_a_foreign_site_is_refused_with_the_flag_that_allows_it(server, header, value):
    answer = server.post(TEXT, SHORT, {header: value})
    assert answer.status == 403
    assert f"--allow-{header.lower()}" in answer.error["message"]
    assert "Access-Control-Allow-Origin" not in answer.headers


def test_allowed_sites_and_the_key(weir):
    site = "https://app.example"
    options = ["--allow-host", "Weir.example", "--allow-origin", f"{site}/", "--api-key", "s3cret"]
    with Server(weir, "random:tiny", *options) as server:
        assert server.get("/health", {"Host": "weir.example:9"}).status == 200
        assert server.get("/health", {"Origin": server.url}).status == 200
        assert server.get("/health", {"Origin": f"{site}.example"}).status == 403
        asking = {"Origin": site, "Access-Control-Request-Headers": "authorization"}
        preflight = server.request("OPTIONS", CHAT, headers=asking)
        assert preflight.status == 204
        assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"

        for key in ["", "s3cre", "s3cret1", "S3CRET"]:
            answer = server.post(TEXT, SHORT, {"Authorization": f"Bearer {key}", "Origin": site})
            assert (answer.status, answer.error["code"]) == (401, "invalid_api_key")
            assert answer.headers["Access-Control-Allow-Origin"] == site
        assert server.post(MESSAGES, {}).error["type"] == "authentication_error"
        assert {server.get(p).status for p in ("/metrics", "/server_info", "/v1/models")} == {401}
        assert server.get("/health").json == {"status": "ready"}
        assert server.get("/health", {"x-api-key": "s3cret"}).json["model"] == "random:tiny"
        assert server.openai("s3cret").models.list().data
        assert server.anthropic("s3cret").models.list().data
    assert "s3cret" not in "".join(server.log)


def test_the_key_may_come_from_the_environment(weir):
    with Server(weir, "random:tiny", environment=os.environ | {"WEIR_API_KEY": "k"}) as server:
        assert [server.post(TEXT, SHORT, {"x-api-key": k}).status for k in "jk"] == [401, 200]


@pytest.mark.parametrize("key", ["", " \n"])
def test_an_empty_key_in_the_environment_is_an_error(cli, key):
    cli.environment["WEIR_API_KEY"] = key
    assert "WEIR_API_KEY" in cli.error(2, "serve", "random:tiny", "--port", "0")


def test_a_server_is_open_to_the_network_only_when_told(weir):
    with Server(weir, "random:tiny", "--host", "0.0.0.0", "--no-api-key") as server:
        assert server.post(TEXT, SHORT).status == 200
        assert "anyone who can reach" in server.get("/health").json["notices"][0]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstandard.compress)],
)
def test_compressed_bodies(server, encoding, compress):
    headers = {"Content-Encoding": encoding}
    body = json.dumps(SHORT).encode()
    expected = server.post(TEXT, body).json["choices"]
    assert server.post(TEXT, compress(body.ljust(MIB)), headers).json["choices"] == expected
    assert server.post(TEXT, compress(body[:9]) + compress(body[9:]), headers).status == 200
    assert server.post(TEXT, compress(body.ljust(MIB + 1)), headers).status == 413
    for damaged in (b"", body, compress(body)[:-3]):
        assert server.post(TEXT, damaged, headers).error["code"] == "invalid_encoding"


def test_an_unknown_encoding_is_refused(server):
    assert server.post(TEXT, SHORT, {"Content-Encoding": "br"}).status == 415


def test_the_body_limit_holds_however_the_body_comes(server):
    body = json.dumps(SHORT).encode()
    assert server.post(TEXT, body.ljust(MIB)).status == 200
    assert server.post(TEXT, iter([body[:5], body[5:]])).status == 200
    # These clients send everything before they read, and still get their answer.
    for large in (body.ljust(8 * MIB), iter([body, *[b" " * MIB] * 8])):
        answer = server.post(MESSAGES, large)
        assert (answer.status, answer.error["type"]) == (413, "request_too_large")


def test_a_client_that_expects_100_hears_it_or_the_refusal(server):
    body = json.dumps(SHORT).encode()
    head = b"POST /v1/completions HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with server.connect(head % len(body)) as connection:
        assert read_until(connection, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert Answer.receive(connection).status == 200
    with server.connect(head % (MIB + 1)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "a"', "not valid JSON at line 1, column 15"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"seed": 1e999}', "out of range"),
        (b"[]", "must be a JSON object"),
        (b"[" * 100_000, "deeper than 128"),
    ],
    ids=range(6),
)
def test_bad_json(server, body, words):
    answer = server.post(TEXT, body)
    assert answer.status == 400
    assert words in answer.error["message"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 hello\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"GET /health HTTP/1.1\r\nA: " + b"a" * 100_000 + b"\r\n\r\n", 431),
        (b"GET /health HTTP/1.1\r\n" + b"A: a\r\n" * 20_000 + b"\r\n", 431),
        (b"GET /health HTTP/1.1\r\nHos", 408),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", 408),
    ],
    ids=range(8),
)
def test_bad_http_is_answered_and_closed(server, data, status):
    with server.connect(data) as connection:
        answer = Answer.receive(connection)
        assert (answer.status, connection.recv(1)) == (status, b"")
        assert answer.error["message"]


def test_pipelined_requests_are_answered_in_order(server):
    requests = raw_post(TEXT, SHORT | {"stream": True}) + raw_post("/tokenize", {"prompt": "a"})
    with server.connect(requests + b"GET /version HTTP/1.0\r\n\r\n") as connection:
        data = connection.makefile("rb").read()
    assert data.index(b"[DONE]") < data.index(b'"tokens":[97]') < data.index(b'"version"')


def test_http_1_0_gets_a_stream_without_chunks(server):
    request = raw_post(TEXT, SHORT | {"stream": True}).replace(b"HTTP/1.1", b"HTTP/1.0")
    with server.connect(request) as connection:
        assert connection.makefile("rb").read().endswith(b"}\n\ndata: [DONE]\n\n")


def test_a_client_that_stops_reading_is_dropped(server):
    talkative = ENDLESS | {"stream": True, "logprobs": 20, "n": 64}
    with server.start(TEXT, talkative) as connection:
        request = read_until(connection, b"\r\n\r\n").split(b"X-Request-Id: ")[1][:24].decode()
        server.logged(f"499 id={request}")
    server.await_load(0)


def test_idle_connections_cost_no_thread(server):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    process = Path(f"/proc/{server.process.pid}")
    threads = len(list((process / "task").iterdir()))
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(1000)]
        eventually(lambda: len(list((process / "fd").iterdir())) > 1000)
        assert len(list((process / "task").iterdir())) == threads
        connections[500].sendall(raw_post(TEXT, SHORT))
        assert Answer.receive(connections[500]).status == 200


def test_replies_do_not_depend_on_their_neighbours(server):
    def ask(i):
        body = {"prompt": f"{i} " * (9 * i + 1), "max_tokens": 40, "seed": i, "logprobs": 1}
        return server.post(TEXT, body | {"ignore_eos": True}).json["choices"]

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(ask, range(24))) == [ask(i) for i in range(24)]


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_frees_its_request(slow, stream):
    aborted = slow.metrics()["vllm:request_success_total abort"]
    with slow.start(TEXT, ENDLESS | {"stream": stream, "n": 2}):
        slow.await_load(2)
    slow.await_load(0)
    eventually(lambda: slow.metrics()["vllm:request_success_total abort"] == aborted + 2)


def test_a_full_queue_says_when_to_retry(slow):
    assert slow.post(TEXT, SHORT | {"n": 6}).error["param"] == "n"
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(slow.start(TEXT, ENDLESS))
        slow.await_load(4, waiting=1)
        answer = slow.post(MESSAGES, {"messages": user("Hi"), "max_tokens": 1})
        assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
        assert answer.error["type"] == "rate_limit_error"
        assert slow.get("/health").status == 200
    slow.await_load(0)
    assert slow.post(TEXT, SHORT | {"max_tokens": 1}).status == 200


def test_streams_are_kept_alive_during_a_long_prompt(slow):
    long = user("a" * 8000)
    waits = [
        (CHAT, {"messages": long}, b"\n: keep-alive\n\n"),
        (MESSAGES, {"messages": long, "max_tokens": 1}, b"event: ping\n"),
        (RESPONSES, {"input": long}, b'"response.in_progress","sequence_number":2'),
    ]
    connections = [slow.start(path, body | {"stream": True}) for path, body, _ in waits]
    for connection, (_, _, words) in zip(connections, waits, strict=True):
        with connection:
            read_until(connection, words)
    slow.await_load(0)


def test_sigterm_answers_what_is_in_flight_and_takes_no_more(weir):
    body = ENDLESS | {"max_tokens": 300}
    request = raw_post(TEXT, body)
    with (
        Server(weir, "random:tiny") as server,
        server.connect() as idle,
        server.connect(request[:-1]) as unfinished,
    ):
        assert server.get("/health").status == 200
        server.process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        unfinished.sendall(request[-1:])
        answer = Answer.receive(unfinished)
        assert answer.json["usage"]["completion_tokens"] == 300
        assert answer.headers["Connection"] == "close"
        assert server.process.wait(PATIENCE) == 0


def test_a_second_signal_ends_the_replies(weir):
    with Server(weir, *SLOW_MODEL) as server, server.start(TEXT, ENDLESS) as connection:
        server.await_load(1)
        server.process.send_signal(signal.SIGTERM)
        server.logged("stopping")
        server.process.send_signal(signal.SIGINT)
        assert connection.recv(1) == b""
        assert server.process.wait(PATIENCE) == 0


def test_metrics_count_what_the_replies_say(weir):
    with Server(weir, "random:tiny") as server:
        body = {"messages": user("Hi " * 100), "max_tokens": 5, "ignore_eos": True}
        usages = [server.post(CHAT, body).json["usage"] for _ in range(2)]
        metrics = server.metrics()
    prompt = sum(usage["prompt_tokens"] for usage in usages)
    cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    expected = {
        "num_requests_running": 0,
        "num_requests_waiting": 0,
        "kv_cache_usage_perc": 0,
        "prompt_tokens_total": prompt,
        "generation_tokens_total": 10,
        "prefix_cache_queries_total": prompt,
        "prefix_cache_hits_total": cached,
        "request_success_total length": 2,
        "time_to_first_token_seconds_count": 2,
        "inter_token_latency_seconds_bucket +Inf": 8,
        "e2e_request_latency_seconds_count": 2,
    }
    assert {name: metrics[f"vllm:{name}"] for name in expected} == expected


def test_the_log_has_one_line_a_request_and_none_of_its_text(server):
    good = server.post(CHAT, {"messages": user("private"), "max_tokens": 1, "odd\nkey": 1})
    bad = server.post(CHAT, {"messages": [{"role": "private"}]})
    server.logged(
        rf"POST {CHAT} 200 id={good.headers['X-Request-Id']} ms=\d+ "
        r"ignored='odd\\x0akey' prompt=26 "
    )
    server.logged(
        rf"POST {CHAT} 400 id={bad.headers['X-Request-Id']} .* param=messages\[0\].role\n"
    )
    assert sum(good.headers["X-Request-Id"] in line for line in server.log) == 1
    assert "private" not in "".join(server.log)
