"""Tools and formats in every protocol, on random weights that a grammar keeps in line."""

import json

import pytest
from tokenizers import Tokenizer

from formats import make_model, stored_tensors, write_folder
from serving import Answer, Server, user

CHAT, TEXT, RESPONSES, MESSAGES = (
    f"/v1/{name}" for name in ("chat/completions", "completions", "responses", "messages")
)
TEMPLATE = """
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for m in messages %}[{{ m.role }}]{{ m.reasoning_content }}|{{ m.content }}
  {%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
{%- endfor %}[assistant]"""
POISON = 290  # A token whose embedding is not a number.
SCHEMA = {
    "type": "object",
    "properties": {"size": {"enum": ["small"]}, "count": {"const": 3}},
    "required": ["size", "count"],
    "additionalProperties": False,
}
VALUE = {"size": "small", "count": 3}
ORDER = {"name": "order", "parameters": SCHEMA, "strict": True}
OTHER = {"name": "other", "parameters": {"type": "object", "properties": {}}}
FORCED = {
    CHAT: {
        "messages": user("Go"),
        "tools": [{"type": "function", "function": tool} for tool in (OTHER, ORDER)],
        "tool_choice": {"type": "function", "function": {"name": "order"}},
    },
    RESPONSES: {
        "input": "Go",
        "tools": [{"type": "function", **tool} for tool in (OTHER, ORDER)],
        "tool_choice": {"type": "function", "name": "order"},
    },
    MESSAGES: {
        "messages": user("Go"),
        "max_tokens": 200,
        "tools": [{"name": "order", "input_schema": SCHEMA, "strict": True}],
        "tool_choice": {"type": "tool", "name": "order"},
    },
}


@pytest.fixture(scope="module")
def server(weir, tmp_path_factory):
    model = make_model(
        "llama",
        vocab_size=300,
        tie_word_embeddings=False,
        eos_token_id=256,
        max_position_embeddings=4096,
    )
    tensors = stored_tensors(model)
    tensors["model.embed_tokens.weight"][POISON] = float("nan")
    folder = write_folder(tmp_path_factory.mktemp("model"), model, tensors)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    with Server(weir, folder, "--quant", "none") as running:
        yield running


def test_a_chosen_tool_is_called(server):
    client = server.openai()
    with client.chat.completions.stream(
        model="any", **FORCED[CHAT] | {"tools": FORCED[CHAT]["tools"][1:]}
    ) as stream:
        completions = [
            stream.get_final_completion(),
            client.chat.completions.create(model="any", **FORCED[CHAT]),
        ]
    for completion in completions:
        (call,) = completion.choices[0].message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("order", VALUE)
        assert completion.choices[0].finish_reason == "tool_calls"

    with client.responses.stream(model="any", **FORCED[RESPONSES]) as stream:
        pieces = [e.delta for e in stream if e.type == "response.function_call_arguments.delta"]
    (call,) = client.responses.create(model="any", **FORCED[RESPONSES]).output
    assert len(pieces) > 1
    assert json.loads("".join(pieces)) == json.loads(call.arguments) == VALUE

    messages = server.anthropic().messages
    with messages.stream(model="any", **FORCED[MESSAGES]) as stream:
        for reply in (stream.get_final_message(), messages.create(model="any", **FORCED[MESSAGES])):
            assert (reply.stop_reason, [block.input for block in reply.content]) == (
                "tool_use",
                [VALUE],
            )


def test_allowed_tools_narrow_a_required_call(server):
    allowed = {"mode": "required", "tools": [FORCED[CHAT]["tool_choice"]]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    for seed in range(4):
        body = FORCED[CHAT] | {"tool_choice": choice, "parallel_tool_calls": False, "seed": seed}
        (call,) = server.post(CHAT, body).json["choices"][0]["message"]["tool_calls"]
        assert call["function"]["name"] == "order"


def test_a_call_that_is_cut_off_is_never_complete(server):
    cut = {"max_tokens": 45, "max_output_tokens": 45}
    choice = server.post(CHAT, FORCED[CHAT] | cut).json["choices"][0]
    assert (choice["finish_reason"], choice["message"].get("tool_calls")) == ("length", None)
    reply = server.post(MESSAGES, FORCED[MESSAGES] | cut).json
    assert (reply["stop_reason"], reply["content"]) == ("max_tokens", [])
    events = server.post(RESPONSES, FORCED[RESPONSES] | cut | {"stream": True}).events
    assert not [event for event in events if event["type"].endswith(".done")]
    assert [item["status"] for item in events[-1]["response"]["output"]] == ["incomplete"]


def codex_request():
    patch = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    shop = {"type": "namespace", "name": "shop", "description": "A shop."}
    return {
        "instructions": "Be brief.",
        "input": [
            {
                "type": "message",
                "role": "developer",
                "content": [{"type": "input_text", "text": "Careful."}],
            },
            *user("Go"),
            {
                "type": "reasoning",
                "summary": [],
                "content": [{"type": "reasoning_text", "text": "Hm."}],
                "encrypted_content": None,
            },
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "On it."}],
            },
            {
                "type": "function_call",
                "namespace": "shop",
                "name": "order",
                "call_id": "1",
                "arguments": "{}",
            },
            {"type": "custom_tool_call", "name": "apply_patch", "call_id": "2", "input": "+a"},
            {"type": "function_call_output", "call_id": "1", "output": "Done."},
            {
                "type": "custom_tool_call_output",
                "call_id": "2",
                "output": [{"type": "input_text", "text": "No."}],
            },
        ],
        "tools": [
            shop | {"tools": [{"type": "function", **ORDER}]},
            {"type": "custom", "name": "apply_patch", "format": patch},
            {"type": "web_search"},
        ],
        "tool_choice": {"type": "function", "namespace": "shop", "name": "order"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "session",
    }


def test_what_codex_sends(server):
    answer = server.post(RESPONSES, codex_request())
    (call,) = answer.json["output"]
    assert (call["namespace"], call["name"], json.loads(call["arguments"])) == (
        "shop",
        "order",
        VALUE,
    )
    assert answer.headers["X-Weir-Ignored"] == "tools[1].format,tools[2]"

    text = {"type": "string", "description": "Text that follows this grammar:\nstart: /.+/"}
    functions = [
        {"name": "shop__order", "description": "A shop.", "parameters": SCHEMA},
        {
            "name": "apply_patch",
            "parameters": {"type": "object", "properties": {"input": text}, "required": ["input"]},
        },
    ]
    expected = "".join(json.dumps({"type": "function", "function": f}) for f in functions) + (
        "[system]|Be brief.[system]|Careful.[user]|Go[assistant]Hm.|On it."
        '<tool_call>{"name": "shop__order", "arguments": {}}</tool_call>'
        '<tool_call>{"name": "apply_patch", "arguments": {"input": "+a"}}</tool_call>'
        "[tool]|Done.[tool]|No.[assistant]"
    )
    assert (
        server.post("/tokenize", {"prompt": expected}).json["count"]
        == answer.json["usage"]["input_tokens"]
    )


def claude_code_request():
    def text(words):
        return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}

    said = [
        {"type": "thinking", "thinking": "Hm.", "signature": "weir:"},
        {"type": "tool_use", "id": "1", "name": "order", "input": VALUE},
    ]
    result = {
        "type": "tool_result",
        "tool_use_id": "1",
        "content": [text("Done.")],
        "is_error": False,
    }
    return FORCED[MESSAGES] | {
        "system": [text("x-anthropic-billing-header: cch=1;"), text("One."), text("Two.")],
        "messages": [
            *user([text("Note."), text("Go")]),
            {"role": "assistant", "content": said},
            *user([result, text("More.")]),
            {"role": "system", "content": "Late."},
        ],
        "metadata": {"user_id": "me"},
        "thinking": {"type": "enabled", "budget_tokens": 31999},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "high"},
    }


def test_what_claude_code_sends(server):
    body = claude_code_request()
    answer = server.post(f"{MESSAGES}?beta=true", body)
    assert (answer.json["stop_reason"], answer.headers["X-Weir-Ignored"]) == ("tool_use", None)
    tool = {"type": "function", "function": {"name": "order", "parameters": SCHEMA}}
    expected = json.dumps(tool) + (
        "[system]|One.\n\nTwo.[user]|Note.\n\nGo[assistant]Hm.|"
        f"<tool_call>{json.dumps({'name': 'order', 'arguments': VALUE})}</tool_call>"
        "[tool]|Done.[user]|More.[system]|Late.[assistant]"
    )
    count = server.post(f"{MESSAGES}/count_tokens", body).json["input_tokens"]
    assert count == server.post("/tokenize", {"prompt": expected}).json["count"]


def damaged(value):
    """The value with each of its parts in turn replaced by things that it should not be."""
    yield from (None, True, -1, 1e40, "", "?", [], [None], {}, {"type": "?"})
    if isinstance(value, dict):
        yield from (value | {key: bad} for key in value for bad in damaged(value[key]))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], bad, *value[i + 1 :]] for bad in damaged(item))


@pytest.mark.full
def test_no_damage_to_a_request_is_a_server_error(server):
    call = {"id": "1", "function": {"name": "order", "arguments": "{}"}}
    history = [*user([{"type": "text", "text": "Go"}]), {"role": "assistant", "tool_calls": [call]}]
    settings = {"n": 1, "stop": ["a"], "seed": 1, "logit_bias": {"1": 1}, "stream": False}
    for path, body in [
        (CHAT, FORCED[CHAT] | settings | {"messages": history}),
        (TEXT, formatted(SCHEMA)[1][2] | settings | {"prompt": [[1]], "echo": True, "logprobs": 1}),
        (RESPONSES, codex_request()),
        (MESSAGES, claude_code_request()),
    ]:
        short = {"max_tokens": 1, "max_output_tokens": 1}
        bodies = [bad | short for bad in damaged(body) if isinstance(bad, dict)]
        assert {server.post(path, bad).status for bad in bodies} == {200, 400}


def formatted(schema):
    """(path, the field that holds the format, a body)."""
    flat = {"type": "json_schema", "name": "order", "schema": schema, "strict": True}
    nested = {"response_format": {"type": "json_schema", "json_schema": flat}, "max_tokens": 200}
    hello = {"messages": user("Go"), "max_tokens": 200}
    return [
        (CHAT, "response_format", hello | nested),
        (TEXT, "response_format", {"prompt": "Go"} | nested),
        (RESPONSES, "text.format", {"input": "Go", "text": {"format": flat}}),
        (MESSAGES, "output_config.format", hello | {"output_config": {"format": flat}}),
    ]


def test_a_schema_is_enforced(server):
    chat, text, response, message = (server.post(p, body).json for p, _, body in formatted(SCHEMA))
    texts = [
        chat["choices"][0]["message"]["content"],
        text["choices"][0]["text"],
        response["output"][0]["content"][0]["text"],
        message["content"][0]["text"],
    ]
    assert list(map(json.loads, texts)) == [VALUE] * 4
    anything = {"messages": user("Go"), "max_tokens": 9, "response_format": {"type": "json_object"}}
    assert server.post(CHAT, anything).json["choices"][0]["message"]["content"].lstrip()[0] == "{"


def test_what_cannot_be_enforced_is_refused_by_its_path_unless_the_tool_is_lax(server):
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": r"(a)\1"}}}
    for path, field, body in formatted(schema):
        answer = server.post(path, body | {"stream": True})
        assert answer.status == 400
        assert answer.error["message"].startswith(field)
        assert "#/properties/a/pattern" in answer.error["message"]

    def call(strict):
        tool = {"type": "function", "name": "order", "parameters": schema, "strict": strict}
        return server.post(RESPONSES, FORCED[RESPONSES] | {"tools": [tool], "max_output_tokens": 9})

    assert call(True).error["param"] == "tools"
    assert call(False).headers["X-Weir-Ignored"] == "tools#order/properties/a/pattern"


def test_a_logit_that_is_not_finite_fails_its_own_request_only(server):
    sound = {"prompt": [1, 2], "max_tokens": 2000, "ignore_eos": True, "seed": 1}
    with server.start(TEXT, sound) as neighbour:
        answer = server.post(TEXT, {"prompt": [1, POISON]})
        events = server.post(TEXT, {"prompt": [1, POISON], "stream": True}).events
        assert Answer.receive(neighbour).json["choices"] == server.post(TEXT, sound).json["choices"]
    assert (answer.status, answer.error["type"]) == (500, "server_error")
    assert "finite" in answer.error["message"]
    assert events == [answer.json]
