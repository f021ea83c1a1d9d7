"""Several models in one server: names, memory, unloading, and their file."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from formats import make_model, stored_tensors, write_folder
from serving import Answer, Server, eventually, user

CHAT = "/v1/chat/completions"
TINY, MOE, EMBEDDER = "random:tiny", "random:tiny-moe", "random:tiny-embedder"
ASK = {"messages": user("Hello " * 30), "max_tokens": 12, "seed": 1, "logprobs": True}
ENDLESS = {"prompt": "a", "stream": True, "max_tokens": 8000, "ignore_eos": True}
# Each takes 100 MiB, and requests take 32.
THREE = "".join(f'[models.{name}]\nmodel = "{TINY}"\nmemory = "120MiB"\n' for name in "abc")
HOLDS_TWO = ("--memory", "300MiB")


@pytest.fixture
def serve(weir, tmp_path):
    def start(text, *options, encoding="utf-8", **more):
        (tmp_path / "models.toml").write_text(text, encoding)
        return Server(weir, [], "--config", tmp_path / "models.toml", *options, **more)

    return start


def ask(server, model, **more):
    answer = server.post(CHAT, ASK | {"model": model} | more)
    assert answer.status == 200, answer.body
    return answer.json


def loaded(server):
    models = server.get("/v1/models").json["data"]
    return {each["id"] for each in models if each["status"]["value"] == "loaded"}


def endless(server, model):
    """A stream that has begun."""
    connection = server.start("/v1/completions", ENDLESS | {"model": model})
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection


def test_each_model_loads_on_first_use_and_answers_as_it_does_alone(weir):
    with Server(weir, [TINY, MOE, EMBEDDER]) as server:
        assert [each.id for each in server.openai().models.list()] == [TINY, MOE, EMBEDDER]
        assert server.openai().models.retrieve(MOE).id == MOE
        assert server.get(f"/props?model={MOE.replace(':', '%3A')}").json["model_path"] == MOE
        assert server.ollama().show(EMBEDDER).capabilities == ["embedding"]
        assert loaded(server) == set()
        listed = server.get("/v1/models").json["data"][1]["max_model_len"]
        replies = {model: ask(server, model) for model in (MOE, TINY)}
        assert server.get(f"/server_info?model={MOE}").json["context_length"] == listed
        assert server.post("/v1/embeddings", {"input": "a"}).json["model"] == EMBEDDER
        assert loaded(server) == {TINY, MOE, EMBEDDER}
        ask(server, TINY)
        counts = [server.metrics(model)["vllm:generation_tokens_total"] for model in (TINY, MOE)]
        assert counts == [
            2 * replies[TINY]["usage"]["completion_tokens"],
            replies[MOE]["usage"]["completion_tokens"],
        ]
    for model, reply in replies.items():
        with Server(weir, model) as alone:
            assert (reply["model"], reply["choices"]) == (model, ask(alone, "any")["choices"])


def test_a_request_names_only_what_the_server_was_given(weir, hub, tmp_path):
    model = make_model("qwen3")
    folder = write_folder(tmp_path / "other", model, stored_tensors(model))
    hub.publish("a/b", {path.name: path.read_bytes() for path in folder.iterdir()})
    question = {"state": "", "questions": {"q": {"type": "noul", "instructions": "So?"}}}
    with Server(weir, [TINY, MOE], environment=hub.environment()) as server:
        for name in str(folder), "a/b", "random:tiny-llama":
            for route in (
                CHAT,
                "/v1/messages",
                "/v1/responses",
                "/v1/embeddings",
                "/api/chat",
                "/api/show",
            ):
                assert server.post(route, ASK | {"model": name}).status == 404
            assert server.post("/v1/systemone", question | {"model": name}).status == 404
            assert server.get(f"/v1/models/{name}").status == 404
        assert server.post("/v1/systemone", question | {"model": MOE}).json["model"] == MOE
        assert ask(server, "Random:Tiny:latest")["model"] == TINY
    assert hub.requests == []


def test_all_serves_what_is_downloaded_and_never_downloads_again(weir, cli, hub, tmp_path):
    model = make_model("qwen3")
    files = {
        p.name: p.read_bytes()
        for p in write_folder(tmp_path / "m", model, stored_tensors(model)).iterdir()
    }
    assert "no model is downloaded" in cli.error(1, "serve", "--all")
    snapshots = {name: hub.publish(name, files) for name in ("a/one", "a/two")}
    hub.publish("a/alien", files | {"config.json": b'{"model_type": "gemma3"}'})
    for name in "a/one", "a/two", "a/alien":
        cli("pull", name, "--force")
    hub.requests.clear()
    with Server(weir, [], "--all", environment=hub.environment()) as server:
        assert [each.model for each in server.ollama().list().models] == [
            "a/one:latest",
            "a/two:latest",
        ]
        server.logged("a/alien: left out: .*gemma3")
        (snapshots["a/two"] / "model.safetensors").unlink()
        refused = server.post("/v1/completions", {"model": "a/two", "prompt": "a"})
        assert "`weir pull`" in refused.error["message"]
        assert server.post("/v1/completions", {"model": "a/one", "prompt": "a"}).status == 200
    assert hub.requests == []


def test_the_model_idle_longest_makes_way(serve):
    with serve(THREE, *HOLDS_TWO) as server:
        for model in "abac":
            ask(server, model)
        assert loaded(server) == {"a", "c"}
        ask(server, "b")
        assert loaded(server) == {"b", "c"}
        assert server.metrics("b")["weir:model_loads_total"] == 2
        assert server.metrics("a")["vllm:request_success_total length"] == 2


def test_a_busy_model_is_waited_for_and_takes_no_newcomer_meanwhile(serve):
    with serve(THREE, *HOLDS_TWO, "--isa", "scalar") as server, ThreadPoolExecutor() as pool:
        first, second = endless(server, "a"), endless(server, "b")
        third = pool.submit(ask, server, "c")
        eventually(lambda: server.metrics()["weir:replies_in_flight"] == 3)
        ask(server, "b")
        assert loaded(server) == {"a", "b"} and not third.done()
        first.close()
        third.result()
        assert loaded(server) == {"b", "c"}
        assert server.metrics("b")["vllm:num_requests_running"] == 1
        second.close()


def test_a_client_that_stops_waiting_costs_no_model_its_place(serve):
    with serve(THREE, *HOLDS_TWO, "--isa", "scalar") as server:
        with endless(server, "a"), endless(server, "b"):
            with server.start(CHAT, ASK | {"model": "c"}):
                eventually(lambda: server.metrics()["weir:replies_in_flight"] == 3)
            ask(server, "a")
            ask(server, "b")
        assert loaded(server) == {"a", "b"}


@pytest.mark.parametrize("others", [[], [MOE]])
def test_keep_alive_is_honoured(weir, others):
    with Server(weir, [TINY, *others]) as server:
        client = server.ollama()
        assert client.generate(TINY, keep_alive="1h30m").done_reason == "load"
        (running,) = client.ps().models
        started = client.list().models[0].modified_at
        assert abs((running.expires_at - started).total_seconds() - 5400) < 100
        assert client.chat(TINY, keep_alive=0).done_reason == "unload"
        assert client.ps().models == []
        server.logged("unloaded, as it is idle")
        assert client.chat(TINY, keep_alive=0).done_reason == "unload"
        assert server.get("/health").status == 200
        before = ask(server, TINY, keep_alive=0.2)["choices"]
        eventually(lambda: not loaded(server))
        assert ask(server, TINY, keep_alive=-1)["choices"] == before
        assert client.ps().models[0].expires_at.year > started.year + 50
        assert server.post(CHAT, ASK | {"keep_alive": "soon"}).error["param"] == "keep_alive"


def test_a_conversation_survives_its_models_unloading(serve, tmp_path):
    with serve(
        THREE.replace("120", "130"), *HOLDS_TWO, "--cache-dir", tmp_path / "cache"
    ) as server:
        first = ask(server, "a")
        ask(server, "b", cache_salt="b")
        ask(server, "c", cache_salt="c")
        assert "a" not in loaded(server)
        again = ask(server, "a")
        assert again["choices"] == first["choices"]
        assert again["timings"]["prompt_n"] < 20 < again["timings"]["cache_n"]


def test_a_model_that_fails_to_load_harms_no_other(weir, cli, tmp_path):
    model = make_model("qwen3")
    good = write_folder(tmp_path / "good", model, stored_tensors(model))
    cut, absent = shutil.copytree(good, tmp_path / "cut"), tmp_path / "absent"
    assert "does not exist" in cli.error(
        1, "serve", absent, tmp_path / "nor this", "--port", "0", after_notices=True
    )
    with Server(weir, [absent, TINY, cut]) as server:
        before = ask(server, TINY)
        (cut / "model.safetensors").write_bytes(b"short")
        for broken, cause in (absent, "does not exist"), (cut, "model.safetensors"):
            answer = server.post("/v1/completions", {"model": str(broken), "prompt": "a"})
            assert answer.status == 500 and cause in answer.error["message"]
        assert server.get("/health").status == 200 and loaded(server) == {TINY}
        assert ask(server, "")["choices"] == before["choices"]
        assert server.get(f"/v1/models/{cut}").json["id"] == str(cut)
        shutil.copytree(good, absent)
        eventually(
            lambda: (
                server.post("/v1/completions", {"model": str(absent), "prompt": "a"}).status == 200
            )
        )


def test_a_stop_answers_those_who_wait_for_a_model(serve):
    with serve(THREE, "--memory", "160MiB", "--isa", "scalar") as server:
        with endless(server, "a"):
            waiting = server.start(CHAT, ASK | {"model": "b"})
            eventually(lambda: server.metrics()["weir:replies_in_flight"] == 2)
            server.process.terminate()
            server.logged("stopping after")
        with waiting:
            assert Answer.receive(waiting).status == 200
        assert server.process.wait() == 0


def prompt_of(server, **body):
    return server.post("/apply-template", {"messages": user("Hi")} | body).json["prompt"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_names_options_and_defaults(serve, encoding):
    text = f"""
        [models.plain]
        model = "{TINY}"\r
        [models."pirate-1.5"]
        model = "{TINY}"
        aliases = ["gpt-4o", "claude"]
        context = 512
        system = "Sé un pirata."
        think = true
        temperature = 0.25
        top-k = 3
        max_tokens = 7
    """
    with serve(text, "--context", 1024, "--seed", 4, encoding=encoding) as server:
        listed = {
            each["id"]: each["max_model_len"] for each in server.get("/v1/models").json["data"]
        }
        assert list(listed.items()) == [
            ("plain", 1024),
            ("pirate-1.5", 512),
            ("gpt-4o", 512),
            ("claude", 512),
        ]
        spelt = [{"role": "system", "content": "Sé un pirata."}, *user("Hi")]
        assert prompt_of(server, model="claude") == prompt_of(
            server, model="plain", messages=spelt, enable_thinking=True
        )
        own = {
            "messages": [{"role": "system", "content": "No."}, *user("Hi")],
            "reasoning_effort": "none",
        }
        assert prompt_of(server, model="claude", **own) == prompt_of(server, model="plain", **own)

        bare = server.post(CHAT, {"model": "gpt-4o", "messages": user("Hi"), "logprobs": True}).json
        settings = {"temperature": 0.25, "top_k": 3, "max_tokens": 7, "seed": 4}
        assert bare["model"] == "pirate-1.5"
        assert (
            bare["choices"]
            == ask(server, "plain", messages=spelt, enable_thinking=True, **settings)["choices"]
        )


def test_one_model_takes_its_defaults_as_flags(weir):
    options = (
        "--system",
        "Be brief.",
        "--think",
        "--temperature",
        0,
        "--max-tokens",
        5,
        "--alias",
        "mine",
    )
    with Server(weir, TINY, *options) as server:
        assert re.search(r"(?s)system\nBe brief.*<think>\n$", prompt_of(server))
        assert [each.id for each in server.openai().models.list()] == [TINY, "mine"]
        body = {"messages": user("Hi"), "ignore_eos": True}
        first, second = (server.post(CHAT, body).json for _ in range(2))
        assert first["choices"] == second["choices"] and first["usage"]["completion_tokens"] == 5
        assert server.post(CHAT, body | {"max_tokens": 9}).json["usage"]["completion_tokens"] == 9
        count = server.post("/v1/messages/count_tokens", body).json["input_tokens"]
        assert count == first["usage"]["prompt_tokens"]


def test_models_on_one_line_keep_their_order(serve):
    with serve(f'models = {{ b = {{ model = "{TINY}" }}, a = {{ model = "{TINY}" }} }}') as server:
        assert [each["id"] for each in server.get("/v1/models").json["data"]] == ["b", "a"]


def test_a_path_in_the_file_is_from_its_folder(serve, tmp_path):
    model = make_model("qwen3")
    write_folder(tmp_path / "near", model, stored_tensors(model))
    with serve('[models.near]\ncache_dir = "kept"', cwd="/") as server:
        assert server.post("/v1/completions", {"prompt": "a"}).json["model"] == "near"
    assert (tmp_path / "kept/pages").is_dir()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no model"),
        ("[models.a]\nmodel = 'x", "line 2: this is not TOML"),
        ("[models.a]\n\ntemprature = 1", "line 3: 'temprature' is not an option"),
        ("[models.a]\ntop_p = 2", "line 2: top_p: it must be"),
        ("[models.a]\nthink = 'no'", "line 2: think: it must be true or false"),
        ("[models.a]\ncontext = [1, 2]", "line 2: context: it must be one"),
        ("[models.qwen3.5]\ncontext = 1", 'needs quotes, as in [models."qwen3.5"]'),
        ("[a]\nmodel = 'x'", "line 1: 'a' is outside any model"),
        ("[[models]]\nmodel = 'x'", "[models.NAME]"),
        ("[models.a]\n[models.b]\naliases = ['A:latest']", "two models are called"),
    ],
)
def test_a_fault_in_the_file_is_named(cli, tmp_path, text, words):
    (tmp_path / "m.toml").write_text(text)
    assert words in cli.error(
        2, "serve", "--port", "0", "--config", tmp_path / "m.toml", after_notices=True
    )


def test_what_belongs_to_one_model_is_not_given_to_several(cli):
    assert "--config" in cli.error(2, "serve", TINY, MOE, "--alias", "x")
    assert TINY in cli.error(2, "serve", TINY, TINY, "--port", "0", after_notices=True)
