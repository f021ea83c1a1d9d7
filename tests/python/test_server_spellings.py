"""One request, as different people and programs write it, on every route."""

import copy
import functools
import json
import operator
import os

import pytest

from pictures import data_url, encode, noise
from serving import Answer, Server, raw_post, user, write_agent_model

CHAT, TEXT, RESPONSES, MESSAGES, DECISIONS = (
    f"/v1/{name}"
    for name in ("chat/completions", "completions", "responses", "messages", "systemone")
)
WORDS = "Grüße\r\n你好 👋"
PICTURE = data_url(encode(noise(32, 32)))
SCHEMA = {"type": "array", "items": {"type": "string", "maxLength": 2}, "minItems": 1}
PARAMETERS = {"type": "object"}
FORMAT = {"name": "f", "strict": True, "schema": SCHEMA}
TOOL = {"name": "f", "description": "d", "parameters": PARAMETERS, "strict": False}
COMMON = {"model": "m", "user": "u", "metadata": {"a": "b"}, "stream": False, "cache_salt": ""}
COMMON |= {"temperature": 0, "seed": 7, "top_k": 5, "top_p": 1, "min_p": 0, "min_tokens": 2}
COMMON |= {"presence_penalty": 1, "frequency_penalty": 1, "repetition_penalty": 1}
COMMON |= {"logit_bias": {"65": 1}, "ignore_eos": False, "best_of": 1, "typical_p": 1}
KEYWORDS = {"chat_template_kwargs": {"tone": "kind", "enable_thinking": False}}
KEYWORDS |= {"enable_thinking": False, "thinking_token_budget": 2}
CONVERSATION = {
    "messages": [
        {"role": "system", "content": "S"},
        *user([{"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}}]),
        {
            "role": "assistant",
            "content": "A",
            "refusal": "R",
            "reasoning_content": "T",
            "tool_calls": [
                {
                    "id": "1",
                    "index": 0,
                    "type": "function",
                    "function": {"name": "f", "arguments": "{}"},
                }
            ],
        },
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": WORDS}]},
    ],
    "tools": [{"type": "function", "function": TOOL}],
    "tool_choice": "none",
    "parallel_tool_calls": True,
    "reasoning_effort": "low",
    "reasoning": {"enabled": True, "max_tokens": 3},
} | KEYWORDS
BLOCKS = {
    "system": [{"type": "text", "text": "S", "cache_control": {"type": "ephemeral"}}],
    "messages": [
        *user([{"type": "image", "source": {"type": "base64", "data": PICTURE.partition(",")[2]}}]),
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "T", "signature": "s"},
                {"type": "tool_use", "id": "1", "name": "f", "input": {}},
            ],
        },
        *user([{"type": "tool_result", "tool_use_id": "1", "content": WORDS, "is_error": False}]),
    ],
    "tools": [{"type": "custom", "name": "f", "description": "d", "input_schema": PARAMETERS}],
    "tool_choice": {"type": "none", "disable_parallel_tool_use": False},
    "thinking": {"type": "enabled", "budget_tokens": 2, "display": "summarized"},
    "context_management": {"edits": [{"type": "clear_thinking", "keep": "all"}]},
} | KEYWORDS
CHOICES = {"max_tokens": 4, "n": 2, "stop": ["z"], "stream_options": {"include_usage": True}}
# Each has about every field that its route reads.
BODIES = {
    CHAT: COMMON
    | CONVERSATION
    | CHOICES
    | {"max_completion_tokens": 4, "logprobs": True, "top_logprobs": 1, "modalities": ["text"]}
    | {"response_format": {"type": "json_schema", "json_schema": FORMAT}, "functions": []},
    TEXT: COMMON
    | CHOICES
    | {"prompt": [[72, 105], WORDS], "logprobs": 1, "echo": True, "suffix": ""},
    RESPONSES: COMMON
    | KEYWORDS
    | {
        "instructions": "S",
        "input": [
            *user([{"type": "input_image", "image_url": PICTURE, "detail": "auto"}]),
            {"type": "reasoning", "summary": [], "content": [{"type": "text", "text": "T"}]},
            {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": WORDS},
        ],
        "tools": [{"type": "function", **TOOL}],
        "tool_choice": "none",
        "text": {"format": {"type": "json_schema", **FORMAT}},
        "reasoning": {"effort": "low", "context": "all_turns"},
        "max_output_tokens": 4,
        "top_logprobs": 1,
        "include": [],
        "truncation": "disabled",
    },
    MESSAGES: COMMON
    | BLOCKS
    | {"max_tokens": 4, "stop_sequences": ["z"]}
    | {"output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}}},
    f"{MESSAGES}/count_tokens": BLOCKS,
    f"{CHAT}/render": CONVERSATION,
    f"{TEXT}/render": {"prompt": WORDS},
    f"{RESPONSES}/render": {"input": WORDS},
    DECISIONS: {
        "model": "m",
        "state": WORDS,
        "images": [PICTURE],
        "cache_salt": "",
        "thinking": {"enabled": False},
        "questions": {
            "a": {"type": "noul", "instructions": "I", "criteria": {"true": "T", "false": "F"}},
            "b": {"type": "score", "criteria": ["L", "H"]},
        },
    },
    "/tokenize": {"model": "m", "prompt": WORDS, "return_token_strs": True},
    "/detokenize": {"model": "m", "tokens": [72, 105]},
}
RESULTS = ("choices", "output", "content", "answers", "token_ids", "tokens", "prompt")
RESULTS += ("input_tokens", "error", "detail")
every_route = pytest.mark.parametrize("route", BODIES)


@pytest.fixture(scope="module")
def server(weir, tmp_path_factory):
    model = write_agent_model(weir, tmp_path_factory.mktemp("agent") / "model")
    # With no cache, the counts of tokens show a change in the prompt, and nothing else.
    with Server(weir, model, "--context", 400, "--cache-size", 0) as running:
        yield running


def outcome(answer):
    assert answer.status < 500, answer.body
    reply = json.loads(answer.body, object_hook=lambda found: found | {"id": None})
    if isinstance(reply, dict):
        reply = {key: reply.get(key) for key in (*RESULTS, "usage")}
    return answer.status, answer.headers["X-Weir-Ignored"], reply


def clean(server, route):
    expected = outcome(server.post(route, BODIES[route]))
    assert expected[:2] == (200, None), expected
    return expected


def places(value, path=()):
    """The path of everything in a body, with its value."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            yield from places(item, (*path, key))


def changed(body, path, *value):
    """With this value at the path, or with nothing there."""
    body = copy.deepcopy(body)
    holder = functools.reduce(operator.getitem, path[:-1], body)
    holder.__setitem__(path[-1], *value) if value else holder.pop(path[-1])
    return body


@every_route
def test_a_null_is_a_missing_field(server, route):
    clean(server, route)
    body = BODIES[route]
    # These hold the client's own keys and values, where a null is a value like any other.
    data = {"schema", "parameters", "input_schema", "logit_bias"}
    paths = [p for p, _ in places(body) if isinstance(p[-1], str) and not data & set(p[:-1])]
    paths = [p for p in paths if p not in [("state",), ("questions", "a"), ("questions", "b")]]
    differing = [
        path
        for path in paths
        if outcome(server.post(route, changed(body, path, None)))
        != outcome(server.post(route, changed(body, path)))
    ]
    assert differing == []


@every_route
def test_whole_numbers_may_have_a_point_or_an_exponent(server, route):
    for ending in ".0", "e0":
        body = BODIES[route]
        for path, value in places(BODIES[route]):
            if type(value) is int:
                body = changed(body, path, f"@{value}{ending}@")
        text = json.dumps(body).replace('"@', "").replace('@"', "")
        assert outcome(server.post(route, text)) == clean(server, route)


@every_route
def test_a_body_as_editors_and_shells_save_it(server, route):
    text = json.dumps(BODIES[route], indent="\t", ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    expected = clean(server, route)
    for encoding in "utf-8", "utf-16-le", "utf-16-be", "utf-32-le":
        assert outcome(server.post(route, f"\ufeff{text}".encode(encoding))) == expected
    for encoding in "utf-16-le", "utf-16-be":
        answer = server.post(route, text.encode(encoding))
        assert (answer.status // 100, b"UTF-16 with a byte-order mark" in answer.body) == (4, True)
    answer = server.post(route, '{"prompt": "Grüße"}'.encode("cp1252"))
    assert (answer.status // 100, b"UTF-8" in answer.body) == (4, True)


@every_route
def test_a_request_as_http_clients_send_it(server, route):
    data = json.dumps(BODIES[route]).encode()
    length = b"cOnTeNt-LeNgTh:%d \r\n" % len(data)
    chunked = b"TRANSFER-ENCODING: Chunked\r\n"
    chunks = b"9;a=b\r\n%s\r\n%X\r\n%s\r\n0\r\nA: b\r\n\r\n" % (data[:9], len(data) - 9, data[9:])
    expected = clean(server, route)
    for target, head, body in [
        (f"{route}/", length + b"content-type: Application/JSON; charset=UTF-8\r\n", data),
        (route.replace("/", "//"), length + b"Content-Type: text/plain\r\n", data + b"\r\n"),
        (f"{server.url}{route}?api-version=1", length + b"Content-Encoding: Identity\r\n", data),
        (route, length + b"Connection: Upgrade\r\nUpgrade: h2c\r\n", data),
        (route, chunked + b"expect: 100-Continue\r\n", chunks),
    ]:
        with server.connect(b"POST %s HTTP/1.1\r\n%s\r\n" % (target.encode(), head)) as connection:
            if b"expect" in head:
                assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            connection.sendall(body)
            assert outcome(Answer.receive(connection)) == expected, target
            connection.sendall(raw_post("/tokenize", {"prompt": "a"}))
            assert Answer.receive(connection).status == 200


@pytest.mark.parametrize("path", ["/health", "/v1/models", "/version", "/assets/app.js"])
def test_a_slash_too_many_in_a_get(server, path):
    for spelling in f"/{path}", f"{path}/":
        assert server.get(spelling).body == server.get(path).body


def test_a_head_with_bare_line_feeds_is_told_so(server):
    with server.connect(b"GET /health HTTP/1.1\nHost: localhost\n\n") as connection:
        assert "CRLF" in Answer.receive(connection).error["message"]


def test_a_key_from_a_file_keeps_no_line_end(weir):
    with Server(weir, "random:tiny", environment=os.environ | {"WEIR_API_KEY": "k\r\n"}) as server:
        for header in {"AUTHORIZATION": "bearer  k"}, {"X-Api-Key": "k"}:
            assert server.get("/version", header).status == 200
        assert server.get("/version").status == 401


PREFILLED = [*user("Hi"), {"role": "assistant", "content": "{<|im_end|>"}]


def test_an_assistants_last_message_is_continued(server):
    vllm = {"messages": PREFILLED, "continue_final_message": True, "add_generation_prompt": False}
    opened = server.post("/tokenize", {"messages": user("Hi")}).json["tokens"]
    tokens = server.post("/tokenize", vllm).json["tokens"]
    assert tokens == [*opened, *b"{<|im_end|>"]
    settings = {"max_tokens": 20, "seed": 1, "logit_bias": {"259": -100}}
    text = server.post(TEXT, settings | {"prompt": tokens}).json["choices"][0]["text"]
    assert server.post(CHAT, settings | vllm).json["choices"][0]["message"]["content"] == text
    reply = server.anthropic().messages.create(
        model="any", messages=PREFILLED, max_tokens=20, extra_body=settings
    )
    assert (reply.content[0].text, reply.usage.input_tokens) == (text, len(tokens))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"thinking": {"type": "adaptive"}}, "turn thinking off"),
        ({"output_format": {"type": "json_object"}}, "in a format"),
        ({"messages": BLOCKS["messages"][:2]}, "no reasoning or tool calls"),
        ({"messages": PREFILLED[1:]}, "follows another"),
    ],
)
def test_what_cannot_be_continued_says_why(server, fields, words):
    body = {"messages": PREFILLED, "max_tokens": 9} | fields
    if (
        "thinking" in words or "reasoning" in words
    ):  # Unless it is asked for, it is a finished turn.
        assert server.post(MESSAGES, body).status == 200
    answer = server.post(MESSAGES, body | {"continue_final_message": True})
    assert answer.status == 400
    assert words in answer.error["message"]
