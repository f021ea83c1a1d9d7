"""Replicas behind vllm-router, on loopback, as deploy/cluster.py starts them."""

import http.client
import json
import os
import random
import re
import runpy
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from serving import PATIENCE, Server, eventually, raw_post, user

LAUNCHER = Path(__file__).resolve().parents[2] / "deploy/cluster.py"
CHAT = "/v1/chat/completions"
JSON = {"Content-Type": "application/json"}
GATE_ROUTES = ["OPEN_ROUTES", "ROUTES", "REWRITTEN", "STORED"]
LETTERS = {"logit_bias": dict.fromkeys(map(ord, "abcdefgh"), 100), "ignore_eos": True}
# Too much for the sockets to hold, so it cannot end unread.
LONG = {"prompt": "a", "max_tokens": 8000, "logprobs": 20, "stream": True} | LETTERS


def launch(weir, *arguments):
    environment = {"PATH": str(weir.parent), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, LAUNCHER, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)


class Endpoint(Server):
    """A server that something else started."""

    def __init__(self, port):
        self.port, self.url = int(port), f"http://127.0.0.1:{port}"


class Cluster(Server):
    def __init__(self, weir, *options):
        self.process = launch(weir, *options or ["random:tiny", "--replicas", 3], "--port", 0)
        self.log = []
        self.reader = threading.Thread(target=lambda: self.log.extend(self.process.stderr))
        self.reader.start()
        try:
            self.url, port = self.logged(r"cluster: ready url=(\S+:(\d+))").groups()
        except BaseException:
            self.close()
            raise
        self.port = int(port)
        found = re.findall(r"replica \d pid=(\d+) port=(\d+)", "".join(self.log))
        self.replicas = {int(pid): Endpoint(port) for pid, port in found}


@pytest.fixture(scope="module")
def single(weir):
    with Server(weir, "random:tiny") as server:
        yield server


def test_the_render_routes_give_the_tokens_that_a_reply_would_follow(single):
    tokens = single.post("/tokenize", {"messages": user("Hi")}).json["tokens"]
    assert single.post(f"{CHAT}/render", {"messages": user("Hi")}).json == {"token_ids": tokens}
    assert single.post("/v1/responses/render", {"input": "Hi"}).json == {"token_ids": tokens}
    texts = single.post("/v1/completions/render", {"prompt": ["a", "bc"]}).json
    assert texts == [{"token_ids": [97]}, {"token_ids": [98, 99]}]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["random:nothing"], 1, "replica 0 did not start"),
        (["random:tiny", "--quant", "q9"], 2, "is not one of auto"),
        (["random:tiny", "--api-key", " "], 2, "the API key is empty"),
        (["random:tiny", "--host", "0.0.0.0"], 2, "allow that with --no-api-key"),
        (["random:tiny", "--replicas", "0"], 2, "at least 1"),
    ],
)
def test_a_cluster_that_cannot_start_says_why(weir, arguments, status, words):
    process = launch(weir, *arguments, "--port", 0)
    assert words in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == status


def test_the_gate_checks_keys_and_sites_and_keeps_the_routers_routes_shut(weir, single):
    key = {"Authorization": "Bearer k", "Content-Type": "application/json"}
    body = {"messages": user("Hi"), "max_tokens": 2}
    with Cluster(weir, "--workers", single.url, "--api-key", "k") as cluster:
        assert cluster.post(CHAT, body, key).status == 200
        assert cluster.anthropic("k").messages.create(model="any", **body).usage.output_tokens == 2
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"x-api-key": "é"}):
            assert cluster.post(CHAT, body, headers).status == 401
        for header in ({"Origin": "http://other.test"}, {"Host": "other.test"}):
            assert cluster.post(CHAT, body, key | header).status == 403
        assert cluster.get("/health").json == {"status": "ready"}
        assert (cluster.get("/").status, cluster.get("/v1/models", key).status) == (200, 200)

        routes = ["/list_workers", "/workers", "/get_loads", "/flush_cache", "//list_workers/"]
        routes += [f"/remove_worker?url={single.url}", "/v1/models/../../list_workers"]
        routes += ["/assets/%2e%2e/list_workers", "/v1/models/a/..%2F..%2F..%2Fworkers"]
        statuses = {
            cluster.request(m, r, headers=key).status for r in routes for m in ("GET", "POST")
        }
        assert statuses == {404}

        with cluster.connect(raw_post("/v1/completions", LONG, key)):
            single.await_load(1)
        single.await_load(0)  # The hang-up reached the replica.
        single.logged("/v1/completions 499 ")


def converse(server, number):
    """Five turns under a common system prompt: the replies, and the tokens that were reused."""
    messages = [{"role": "system", "content": "Answer with letters. " * 5}]
    texts, reused = random.Random(number), 0
    for _ in range(5):
        messages += user(texts.randbytes(60).hex())
        body = {"messages": messages, "max_tokens": 24, "seed": number} | LETTERS
        answer = server.post(CHAT, body, JSON)
        assert "X-Weir-Ignored" not in answer.headers
        reused += answer.json["usage"]["prompt_tokens_details"]["cached_tokens"]
        messages.append(answer.json["choices"][0]["message"])
    return messages, reused


def test_conversations_stay_with_their_cache_and_the_cluster_stops_whole(weir, single):
    with Cluster(weir) as cluster, ThreadPoolExecutor(12) as pool:
        (alone, reused_alone), (routed, reused) = (
            zip(*pool.map(converse, [server] * 24, range(24)), strict=True)
            for server in (single, cluster)
        )
        served = [
            r.metrics()["vllm:e2e_request_latency_seconds_count"] for r in cluster.replicas.values()
        ]
        print(f"reused {sum(reused)} of {sum(reused_alone)} tokens; requests served: {served}")
        assert routed == alone
        assert sum(reused) >= 0.9 * sum(reused_alone) > 0
        assert min(served) > 0

        with cluster.anthropic().messages.stream(
            model="any", messages=user("Hi"), max_tokens=4, extra_body=LETTERS
        ) as stream:
            assert len(stream.get_final_text()) == 4
        response = cluster.openai().responses.create(
            model="any", input="Hi", max_output_tokens=16, extra_body=LETTERS
        )
        assert len(response.output_text) == 16

        cluster.process.terminate()
        assert cluster.process.wait(PATIENCE) == 0
        assert not any(Path(f"/proc/{pid}").exists() for pid in cluster.replicas)


def test_every_route_of_a_server_is_one_of_the_gate():
    source = (LAUNCHER.parents[1] / "src/server/routes.cpp").read_text()
    paths = re.findall(r'Route\{(?:\.path = )?"(/[^"]+)"', source)
    known = [runpy.run_path(LAUNCHER)[name].fullmatch for name in GATE_ROUTES]
    assert len(paths) > 30
    assert [p for p in paths if not any(has(re.sub("/$", "/a", p)) for has in known)] == []


def test_what_the_router_cannot_carry_gets_a_lone_servers_answer(weir, single):
    def same(path, body, field):
        answers = [server.post(path, body, JSON) for server in (single, cluster)]
        assert [answer.status for answer in answers] == [200, 200], answers[1].body
        assert answers[0].json[field] == answers[1].json[field]
        return answers[1].json

    sampled = {"seed": 1, "max_tokens": 8} | LETTERS
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": r"(a)\1"}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}]
    with Cluster(weir) as cluster:
        assert cluster.post(CHAT, {"messages": user("Hi"), "tools": tools}, JSON).status == 400
        same("/v1/embeddings", {"input": ["a", "b"], "cache_salt": "s"}, "data")
        same("/api/embed", {"input": "a"}, "embeddings")
        ranking = {"query": "a", "documents": ["b"]}
        assert cluster.post("/rerank", ranking, JSON).body == single.post("/rerank", ranking).body
        for number in range(6):
            history = user(f"Conversation {number}, which is long enough to be worth keeping.")
            for turn in range(3):
                reply = same("/v1/messages", {"messages": history} | sampled, "content")
                assert turn == 0 or reply["timings"]["prompt_n"] < 40
                history += [{"role": "assistant", "content": reply["content"]}, *user("More.")]

            responses = cluster.openai().responses
            settings = {"model": "any", "max_output_tokens": 16, "extra_body": LETTERS}
            first = responses.create(input=f"{number}" * 99, **settings)
            second = responses.create(input="More.", previous_response_id=first.id, **settings)
            assert second.usage.input_tokens_details.cached_tokens > 99
            assert responses.retrieve(first.id).output_text == first.output_text
            responses.delete(first.id)
            assert cluster.get(f"/v1/responses/{first.id}").status == 404


def begin(server, number):
    body = {"messages": user(random.Random(number).randbytes(60).hex()), "seed": number}
    body |= {"max_tokens": 3000, "stream": True} | LETTERS
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
    connection.request("POST", CHAT, json.dumps(body), JSON)
    response = connection.getresponse()
    assert response.status == 200
    return response


def finish(response):
    """The reply's text, or None if its stream broke."""
    try:
        with response:
            events = re.findall(rb"^data: (.*)$", response.read(), re.M)
    except (http.client.HTTPException, OSError):
        return None
    if events[-1:] != [b"[DONE]"]:
        return None
    return "".join(json.loads(e)["choices"][0]["delta"].get("content", "") for e in events[:-1])


@pytest.mark.full
def test_a_killed_replica_fails_only_its_own_requests_and_comes_back(weir, single):
    expected = [finish(response) for response in [begin(single, n) for n in range(6)]]
    with Cluster(weir) as cluster:
        responses = [begin(cluster, number) for number in range(6)]
        load = {p: r.metrics()["vllm:num_requests_running"] for p, r in cluster.replicas.items()}
        victim = max(load, key=load.get)
        os.kill(victim, signal.SIGKILL)
        early = begin(cluster, 0)  # The router has yet to notice, and this prompt was on a replica.

        texts = [finish(response) for response in responses]
        failed = [number for number, text in enumerate(texts) if text is None]
        print(f"{len(failed)} of 6 failed; running on each replica: {list(load.values())}")
        assert 0 < len(failed) <= load[victim] < 6
        for number in failed:
            texts[number] = finish(begin(cluster, number))
        assert [*texts, finish(early)] == [*expected, expected[0]]

        cluster.logged("ended with -9; starting it again")
        eventually(lambda: len(re.findall(r"replica \d: ready", "".join(cluster.log))) == 4)
        assert cluster.replicas[victim].get("/health").status == 200
