"""What agents resend, and what models really write, through each protocol."""

import base64
import json
import unicodedata

import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from pictures import data_url, encode, noise
from serving import Server, user, write_agent_model
from ventriloquist import Dummy, xml_call

CHAT, TEXT, RESPONSES, MESSAGES = (
    f"/v1/{name}" for name in ("chat/completions", "completions", "responses", "messages")
)
BREAKS = "one\u2028two\u2029three\x85four"
CODE = "Hm.</think>\n\n    return 1"
UNKNOWN = xml_call("search", query="foxes")
PATCH = xml_call("patch", input="+ a fox")
LINES = [BREAKS, CODE, UNKNOWN, PATCH, "Hm.", "again ", '{"age": null}', "a<|im_start|>b"]
READ = {"name": "read", "parameters": {"type": "object"}}
PDF = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjQK"}


@pytest.fixture(scope="module")
def dummy(tmp_path_factory):
    return Dummy(tmp_path_factory.mktemp("dummy"), LINES)


@pytest.fixture(scope="module")
def server(weir, dummy):
    with Server(weir, dummy.folder) as running:
        yield running


def request(path, history, **fields):
    if path == RESPONSES:
        return {"input": history, "max_output_tokens": 50} | fields
    return {"prompt" if path == TEXT else "messages": history, "max_tokens": 50} | fields


def ignored(answer):
    assert answer.status == 200, answer.body
    return answer.headers.get("X-Weir-Ignored", "")


def prompt(server, path, history, **fields):
    """What the model reads, and what was ignored."""
    answer = server.post(f"{path}/render", request(path, history, **fields))
    left_out = ignored(answer)
    return server.post("/detokenize", {"tokens": answer.json["token_ids"]}).json["prompt"], left_out


def calls(*ids):
    made = [{"id": id, "function": {"name": "read", "arguments": "{}"}} for id in ids]
    return [*user("Go"), {"role": "assistant", "tool_calls": made}]


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def results_in(text):
    return [turn[5:].split("<|")[0] for turn in text.split("<|im_start|>") if turn[:4] == "tool"]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("cab", ["A", "B", "C"]),
        ("c", ["[No result]", "[No result]", "C"]),
        ("a", ["A"]),
        ("bxy", ["X", "B", "Y"]),
        ("aab", ["A", "B", "A"]),
    ],
)
def test_results_go_by_id(server, given, shown):
    history = calls("a", "b", "c") + [result(id, id.upper()) for id in given]
    assert results_in(prompt(server, CHAT, history)[0]) == shown


def test_a_result_that_comes_a_turn_late_is_not_taken_for_another(server):
    history = calls("a") + calls("b") + [result("a", "A")]
    late = "[The result of an earlier call of read]\nA"
    assert results_in(prompt(server, CHAT, history)[0]) == ["[No result]", late]


RESPONSES_ITEMS = [
    ({"type": "agent_message", "author": "lead", "content": "Count."}, "From lead", ""),
    ({"type": "additional_tools", "tools": [{"type": "function", **READ}]}, '"read"', ""),
    ({"type": "shell_call", "call_id": "a", "action": {"commands": "ls"}}, "=shell>", ""),
    ({"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "a.c"}]}, "a.c", ""),
    ({"type": "mcp_call", "name": "ask", "arguments": "{}", "output": "42"}, "tool\n42", ""),
    ({"type": "function_call_output", "output": "", "status": "incomplete"}, "not finish", ""),
    ({"type": "current_time_reminder", "current_time": "noon"}, "noon", ""),
    ({"type": "compaction", "encrypted_content": "x"}, "[Left out", "input[1]"),
    ({"type": "of_next_year"}, "[Left out", "input[1]"),
    ({"id": "msg_1"}, "[Left out", "input[1]"),
]


@pytest.mark.parametrize(("item", "shown", "reported"), RESPONSES_ITEMS)
def test_no_item_ends_a_conversation(server, item, shown, reported):
    text, left_out = prompt(server, RESPONSES, [*user("Go"), item, *user("On")])
    assert shown in text
    assert left_out == reported


@pytest.mark.parametrize(
    ("block", "is_shown"),
    [
        ({"type": "document", "source": {"type": "text", "data": "word " * 40}}, True),
        ({"type": "search_result", "source": "a", "title": "b", "content": "word " * 40}, True),
        ({"type": "document", "source": PDF}, False),
        ({"type": "image", "source": {"type": "url", "url": "https://a.example/a.png"}}, False),
        ({"type": "browser_state", "tabs": []}, False),
    ],
)
def test_a_block_is_refused_only_as_the_user_says_it(server, block, is_shown):
    def ask(history):
        return server.post(f"{MESSAGES}/count_tokens", {"messages": history})

    said = user([block])
    assert ask(said).status == (200 if is_shown else 400)
    later = ask([*said, {"role": "assistant", "content": "No."}, *user("On")])
    assert ignored(later) == ("" if is_shown else "messages[0].content[0]")
    assert (later.json["input_tokens"] > 200) == is_shown
    returned = ask(user([{"type": "tool_result", "tool_use_id": "a", "content": [block]}]))
    assert bool(ignored(returned)) != is_shown


def test_a_text_file_an_error_and_the_old_calls_are_shown(server):
    data = "data:text/plain;base64," + base64.b64encode("grün".encode()).decode()
    history = [
        *user([{"type": "file", "file": {"filename": "a.txt", "file_data": data}}]),
        {"role": "assistant", "function_call": {"name": "read", "arguments": "{}"}},
        {"role": "function", "name": "read", "content": "No.", "is_error": True},
    ]
    text, left_out = prompt(server, CHAT, history)
    assert ("a.txt:\ngrün" in text, "<function=read>" in text, left_out) == (True, True, "")
    assert results_in(text) == ["[The tool failed.]\nNo."]


def test_the_billing_part_takes_nothing_with_it(server):
    parts = [{"type": "text", "text": t} for t in ("x-anthropic-billing-header: a;", "Be kind.")]
    text, _ = prompt(server, CHAT, [{"role": "system", "content": parts}, *user("Go")])
    assert text.startswith("<|im_start|>system\nBe kind.<|")


def test_no_field_is_dropped_in_silence_at_any_depth(server):
    named = [{"role": "user", "content": "Go", "name": "Ada", "cache_control": {"a": 1}}] * 40
    body = request(CHAT, named, stream_options={"odd": 1}, max_completion_tokens=1)
    text = json.dumps(body).replace('"name"', '"content": "Stop", "name"', 1)
    first = ["messages[0].content:repeated", "max_tokens", "messages[0].name", "stream_options.odd"]
    assert ignored(server.post(CHAT, text)).split(",")[:5] == [*first, "messages[1].name"]


def test_a_scaled_image_is_reported(weir, tmp_path):
    with Server(weir, write_agent_model(weir, tmp_path / "m"), "--image-pixels", 4096) as server:
        for side, reported in (64, ""), (96, "messages[0].content[0]:resolution"):
            url = data_url(encode(noise(side, side), "PNG"))
            history = user([{"type": "image_url", "image_url": {"url": url}}])
            assert ignored(server.post(CHAT, request(CHAT, history))) == reported


def test_a_loose_schema_is_enforced_as_far_as_it_can_be(server, dummy):
    def ask(age, **more):
        schema = {"properties": {"age": age}, "required": ["age"], "type": "object"}
        form = {"format": {"type": "json_schema", "name": "a", "schema": schema, **more}}
        return server.post(RESPONSES, request(RESPONSES, "Go", text=form, **dummy.says(LINES[6])))

    odd = {"type": "string", "pattern": r"(a)\1", "nullable": True}
    loose = ask(odd)
    assert ignored(loose) == "text.format#/properties/age/pattern"
    assert Response(**loose.json).output_text == LINES[6]
    assert ask(odd, strict=True).error["param"] == "text.format"
    assert "null" not in Response(**ask(odd | {"nullable": False}).json).output_text


def test_the_model_sees_a_formats_descriptions(server):
    def shown(schema, **more):
        form = {"type": "json_schema", "json_schema": {"schema": schema, **more}}
        return prompt(server, CHAT, user("Go"), response_format=form)[0]

    assert shown({"properties": {"description": {}}}) == prompt(server, CHAT, user("Go"))[0]
    assert "In capitals" in shown({"properties": {"a": {"description": "In capitals"}}})
    assert "A fox" in shown({}, description="A fox")


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"structured_outputs": {"choice": ["a.(b"]}}, "a.(b"),
        ({"guided_regex": "x{3}|y{99}z"}, "xxx"),
        ({"json_schema": {"const": 7}}, "7"),
        ({"logit_bias": [[ord("X") - 33, 9]], "n_predict": 2, "max_tokens": None}, "XX"),
        ({"logit_bias": [[0, False], [1, 9]], "stop_token_ids": [1], "max_tokens": -1}, ""),
    ],
)
def test_the_dialects_of_other_servers(server, fields, text):
    answer = server.post(CHAT, request(CHAT, user("Go"), temperature=0, stop="") | fields)
    assert (ignored(answer), answer.json["choices"][0]["message"]["content"]) == ("", text)


def test_a_call_of_a_tool_that_was_not_offered_reaches_the_client(server, dummy):
    tools = [{"type": "function", **READ}, {"type": "apply_patch"}]
    body = request(RESPONSES, "Go", tools=tools, **dummy.says(UNKNOWN))
    answer = server.post(RESPONSES, body)
    assert ignored(answer) == "tools[1]"
    assert [(c["name"], c["arguments"]) for c in answer.json["output"]] == [
        ("search", '{"query": "foxes"}')
    ]
    only = {"type": "allowed_tools", "mode": "auto", "tools": tools[:1]}
    output = server.post(RESPONSES, body | {"tool_choice": only}).json["output"]
    assert "search" not in [item.get("name") for item in output]


def test_a_custom_tool_in_chat_completions(server, dummy):
    tools = [{"type": "custom", "custom": {"name": "patch"}}]
    body = request(CHAT, user("Go"), tools=tools, **dummy.says(PATCH))
    (call,) = ChatCompletion(**server.post(CHAT, body).json).choices[0].message.tool_calls
    assert (call.custom.name, call.custom.input) == ("patch", "+ a fox")
    events = server.post(CHAT, body | {"stream": True}).events
    (piece,) = [c for e in events for c in e["choices"][0]["delta"].get("tool_calls", [])]
    assert piece["custom"] == call.custom.model_dump()


def test_reasoning_is_closed_so_that_an_answer_follows(server, dummy):
    def ask(line, path=CHAT, **fields):
        body = request(path, user("Go"), enable_thinking=True, **dummy.says(line)) | fields
        return server.post(path, body).json

    (sound,) = ask(CODE)["choices"]
    assert (sound["message"]["content"], "reasoning_closed" in sound) == ("    return 1", False)
    (ended,) = ask("Hm.", logprobs=True)["choices"]
    assert (ended["reasoning_closed"], ended["message"]["reasoning_content"]) == ("ended", "Hm.")
    assert [t["token"] for t in ended["logprobs"]["content"]][:3] == ["Hm.", "\n", "</think>"]
    assert ended["message"]["content"]
    looped = ask("again ", MESSAGES, presence_penalty=0, max_tokens=600)
    assert (looped["reasoning_closed"], looped["content"][1]["text"][:6]) == ("loop", "again ")
    server.logged("reasoning_closed=loop")


@pytest.mark.parametrize("path", [CHAT, TEXT, RESPONSES, MESSAGES])
def test_no_event_holds_what_a_client_may_take_for_a_lines_end(server, dummy, path):
    body = request(path, "Go" if path == TEXT else user("Go"), stream=True, **dummy.says(BREAKS))
    answer = server.post(path, body)
    assert answer.body.decode().splitlines() == answer.body.decode().split("\n")[:-1]
    assert BREAKS in json.dumps(answer.events, ensure_ascii=False)


def test_replies_have_the_null_fields_too(server, dummy):
    def ask(path):
        return server.post(path, request(path, user("Go"), **dummy.says("Hm."))).json

    assert {"refusal", "annotations"} <= set(ask(CHAT)["choices"][0]["message"])
    assert {"previous_response_id", "error", "user", "completed_at"} <= set(ask(RESPONSES))
    assert set(Message.model_fields) - set(ask(MESSAGES)) <= {"diagnostics"}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_text_offset_counts_the_characters_of_the_text_as_it_was_sent(weir, assets, form):
    context, rest = (unicodedata.normalize(form, text) for text in ("한 café 山🦊", " fox é"))
    with Server(weir, assets / "practice-model/model") as server:

        def offsets(text):
            body = {"prompt": text, "echo": True, "logprobs": 0, "max_tokens": 1}
            return server.post(TEXT, body).json["choices"][0]["logprobs"]["text_offset"]

        *own, after = offsets(context)
        both = offsets(context + rest)
    assert (own[0], own[-1], after) == (0, len(context) - 1, len(context))
    assert both[: len(own) + 1] == [*own, after]
    assert both[-1] == len(context + rest)


def test_a_hidden_token_takes_no_place_in_the_text(server, dummy):
    body = request(TEXT, "Go", logprobs=0, **dummy.says(LINES[7]))
    (choice,) = server.post(TEXT, body).json["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("ab", [0, 1, 1, 2])


def test_one_users_prompt_does_not_show_in_anothers_counts(weir):
    with Server(weir, "random:tiny-llama", "--api-key", "one", "--api-key", "two") as server:

        def cached(key="one", **fields):
            body = {"prompt": "My code is 4821.", "max_tokens": 1} | fields
            return server.post(TEXT, body, {"X-Api-Key": key}).json["timings"]["cache_n"]

        def claude_code(device, session):
            name = json.dumps({"device_id": device, "session_id": session})
            return {"metadata": {"user_id": name}}

        people = [{}, {"key": "two"}, {"user": "a"}, {"safety_identifier": "a"}, claude_code(1, 1)]
        assert [cached(**who) for who in [*people, claude_code(2, 1)]] == [0] * 6
        assert all(cached(**who) for who in [*people, claude_code(1, 2), {"prompt_cache_key": "a"}])
