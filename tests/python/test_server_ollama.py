"""Ollama's API, through its own client, LangChain's classes and Open WebUI's requests."""

import base64
import json
import re

import ollama
import pydantic
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_ollama import ChatOllama, OllamaLLM

from pictures import encode, noise
from serving import Server, user, write_agent_model
from ventriloquist import Dummy, xml_call

CALLS = "Hm</think>Sure." + xml_call("weather", city="Lima", days=2)
GREEDY = {"temperature": 0, "num_predict": 12, "presence_penalty": 0, "ignore_eos": True}


def weather(city: str, days: int) -> str:
    """The forecast."""
    return f"{city} {days}"


class Order(pydantic.BaseModel):
    urgent: bool


@pytest.fixture(scope="module")
def server(weir, tmp_path_factory):
    with Server(weir, write_agent_model(weir, tmp_path_factory.mktemp("agent") / "m")) as running:
        yield running


@pytest.fixture(scope="module")
def speaker(weir, tmp_path_factory):
    """A server, and the options that make it say a line."""
    dummy = Dummy(tmp_path_factory.mktemp("dummy"), [CALLS, "a\u2028b\u0085c"])
    with Server(weir, dummy.folder, "--quant", "none") as running:
        yield running, dummy.says


def same_chat(server, messages, think=True, **more):
    """Through OpenAI's protocol."""
    body = {"messages": messages, "enable_thinking": think, "max_tokens": 12, "logprobs": True}
    return server.post("/v1/chat/completions", body | GREEDY | more).json


def assert_same(ours, theirs):
    assert ours.prompt_eval_count == theirs["usage"]["prompt_tokens"]
    expected = [each["logprob"] for each in theirs["choices"][0]["logprobs"]["content"]]
    assert [each.logprob for each in ours.logprobs] == expected


@pytest.mark.parametrize("think", [None, False, True, "high"])
def test_a_chat_is_the_same_in_either_protocol_streamed_or_not(server, think):
    asked = {"messages": user("Hi"), "options": GREEDY, "think": think, "logprobs": True}
    whole = server.ollama().chat("any", **asked)
    assert_same(whole, same_chat(server, user("Hi"), think is not False))
    assert (whole.model, whole.done, whole.done_reason, whole.eval_count) == (
        "any",
        True,
        "length",
        12,
    )
    assert whole.eval_duration > 0 and 0 < whole.prompt_eval_duration < whole.total_duration
    lines = list(server.ollama().chat("any", **asked, stream=True))
    assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
    for part in "content", "thinking":
        assert "".join(line.message[part] or "" for line in lines if part in line.message) == (
            whole.message.get(part) or ""
        )


def test_a_stream_is_the_default_and_has_an_object_on_every_line(speaker):
    server, says = speaker
    body = {"model": "m", "prompt": "Hi", "think": False, "options": says("a\u2028b\u0085c")}
    answer = server.post("/api/generate", body)
    assert answer.headers["Content-Type"] == "application/x-ndjson"
    lines = [json.loads(line) for line in answer.body.decode().splitlines()]
    assert "".join(line["response"] for line in lines) == "a\u2028b\u0085c"
    assert lines[-1]["done_reason"] == "stop"


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_comes_whole_with_an_object_for_its_arguments(speaker, stream):
    server, says = speaker
    reply = server.ollama().chat(
        "m", user("Hi"), tools=[weather], options=says(CALLS), stream=stream
    )
    lines = list(reply) if stream else [reply]
    (call,) = [call for line in lines for call in line.message.tool_calls or []]
    assert (call.function.name, call.function.arguments) == ("weather", {"city": "Lima", "days": 2})
    assert "".join(line.message.thinking or "" for line in lines) == "Hm"
    assert lines[-1].done_reason == "stop"


def test_a_result_finds_its_call_by_the_tools_name(server):
    def call(name, **more):
        return {"function": {"name": name, "arguments": {"n": 1}}} | more

    ours = [{"role": "assistant", "thinking": "Both.", "tool_calls": [call("a"), call("b")]}]
    ours += [{"role": "tool", "tool_name": name, "content": name * 5} for name in "ba"]
    theirs = [
        {
            "role": "assistant",
            "reasoning_content": "Both.",
            "tool_calls": [call(n, id=n) for n in "ab"],
        }
    ]
    theirs += [{"role": "tool", "tool_call_id": name, "content": name * 5} for name in "ab"]
    reply = server.ollama().chat("m", user("Go") + ours, options=GREEDY, logprobs=True)
    assert_same(reply, same_chat(server, user("Go") + theirs))


def test_an_image_comes_before_its_text(server):
    image = encode(noise(96, 64), "PNG")
    url = "data:image/png;base64," + base64.b64encode(image).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]
    theirs = same_chat(server, user(parts))
    asked = {"options": GREEDY, "logprobs": True}
    assert_same(
        server.ollama().chat(
            "m", [{"role": "user", "content": "What?", "images": [image]}], **asked
        ),
        theirs,
    )
    assert_same(server.ollama().generate("m", "What?", images=[image], **asked), theirs)
    refused = server.post("/api/generate", {"prompt": "What?", "images": ["AAAA"]})
    assert refused.status == 400 and refused.error.startswith("images[0] cannot be used")


def test_formats(server):
    reply = server.ollama().chat(
        "m",
        user("Hi"),
        format=Order.model_json_schema() | {"additionalProperties": False},
        think=False,
    )
    Order.model_validate_json(reply.message.content)
    assert (
        server.ollama()
        .generate("m", "Hi", format="json", think=False, options=GREEDY)
        .response.startswith("{")
    )


def test_generate_raw_with_a_system_prompt_and_from_a_context(server):
    client = server.ollama()
    raw = client.generate("m", "abc", raw=True, options=GREEDY)
    completion = server.post("/v1/completions", {"prompt": "abc", "max_tokens": 12} | GREEDY).json
    assert (raw.response, raw.context) == (completion["choices"][0]["text"], None)
    first = client.generate("m", "Hi", system="Be.", options=GREEDY, logprobs=True)
    assert_same(first, same_chat(server, [{"role": "system", "content": "Be."}, *user("Hi")]))
    assert len(first.context) == first.prompt_eval_count + first.eval_count
    assert (
        client.generate("m", "So?", context=first.context, options=GREEDY).context[
            : len(first.context)
        ]
        == first.context
    )


def test_langchain(server, speaker):
    chat = ChatOllama(
        model="m", base_url=server.url, reasoning=False, temperature=0, num_predict=12
    )
    whole = chat.invoke("Hi")
    usage = same_chat(server, user("Hi"), False, ignore_eos=False)["usage"]
    assert whole.usage_metadata["output_tokens"] == usage["completion_tokens"]
    assert "".join(chunk.content for chunk in chat.stream("Hi")) == whole.content
    assert (
        OllamaLLM(
            model="m", base_url=server.url, reasoning=False, temperature=0, num_predict=12
        ).invoke("Hi")
        == whole.content
    )
    closed = Order.model_json_schema() | {"additionalProperties": False}
    options = {"num_predict": 99, "temperature": 0}
    assert set(chat.with_structured_output(closed).invoke("Hi", options=options)) == {"urgent"}

    server, says = speaker
    agent = ChatOllama(model="m", base_url=server.url).bind_tools([weather])
    asked = agent.invoke("Hi", options=says(CALLS))
    (call,) = asked.tool_calls
    assert (call["name"], call["args"]) == ("weather", {"city": "Lima", "days": 2})
    history = [HumanMessage("Hi"), asked, ToolMessage("Sunny", tool_call_id=call["id"])]
    assert (
        agent.invoke(history, options=says(CALLS)).usage_metadata["input_tokens"]
        > asked.usage_metadata["input_tokens"]
    )


def test_what_open_webui_and_copilot_ask(server):
    assert tuple(map(int, server.get("/api/version").json["version"].split("."))) >= (0, 6, 4)
    (listed,) = server.get("/api/tags").json["models"]
    name = listed["model"]
    assert (
        name == listed["name"]
        and name.endswith(":latest")
        and re.fullmatch("[0-9a-f]{64}", listed["digest"])
    )
    assert [each["name"] for each in server.get("/api/ps").json["models"]] == [name]
    for key in "model", "name":
        shown = server.post("/api/show", {key: name}).json
    assert shown["capabilities"] == ["completion", "tools", "vision", "thinking"]
    assert (
        shown["model_info"][shown["model_info"]["general.architecture"] + ".context_length"] == 8192
    )
    assert server.ollama().show(name).details.quantization_level == "q8"
    assert server.request("HEAD", "/").status == 200

    options = {"num_predict": 3, "mirostat": 0, "stop": ["\n\n"], "num_ctx": 2048, "seed": -1}
    body = {
        "model": name,
        "messages": user("Hi"),
        "options": options,
        "stream": False,
        "keep_alive": -1,
    }
    answer = server.post(
        "/api/chat", body | {"metadata": {"chat_id": "1"}, "format": "", "tools": None}
    )
    assert (answer.status, answer.headers["X-Weir-Ignored"]) == (200, "options.num_ctx")


@pytest.mark.parametrize("stream", [False, True])
def test_nothing_is_truncated(server, stream):
    messages = [*user("a" * 9000), {"role": "assistant", "content": "b"}, *user("c")]
    with pytest.raises(ollama.ResponseError, match="exceeds the context length") as refusal:
        list(server.ollama().chat("m", messages, stream=stream))
    assert refusal.value.status_code == 400


def test_routes_and_settings_that_weir_lacks_say_so(server):
    client = server.ollama()
    for call in (
        client.pull,
        client.push,
        client.delete,
        client.create,
        lambda m: client.copy(m, "n"),
    ):
        with pytest.raises(ollama.ResponseError, match="Weir does not offer /api/"):
            call("m")
    for more, words in [
        ({"template": "{{ .Prompt }}"}, "template is not supported"),
        ({"suffix": "}"}, "cannot fill in the middle"),
        ({"options": {"mirostat": 2}}, "options.mirostat is not supported"),
        ({"format": "yaml"}, "format"),
    ]:
        answer = server.post("/api/generate", {"prompt": "Hi"} | more)
        assert answer.status == 400 and words in answer.error
