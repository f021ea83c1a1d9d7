"""The protocols through their official clients, on a model of random weights."""

import json
import re
import subprocess

import anthropic
import openai
import pytest

from serving import Server, user

CHAT, TEXT, RESPONSES, MESSAGES = (
    f"/v1/{name}" for name in ("chat/completions", "completions", "responses", "messages")
)
CONTEXT = 512
BASE = {
    CHAT: {"messages": user("Hi"), "max_tokens": 12},
    TEXT: {"prompt": "Hi", "max_tokens": 12},
    RESPONSES: {"input": "Hi", "max_output_tokens": 12},
    MESSAGES: {"messages": user("Hi"), "max_tokens": 12},
}
# Random weights would write any byte. With this they write letters.
LETTERS = {"logit_bias": {str(token): 50 for token in b"abcdefghijklmnopqrstuvwxyz"}}
SAMPLING = {"seed": 1, "temperature": 1, "top_p": 1, "presence_penalty": 0}
SEEDED = LETTERS | SAMPLING

# The client's opinion of /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def server(weir):
    with Server(weir, "random:tiny", "--context", CONTEXT) as running:
        yield running


def text_of(server, path, **fields):
    answer = server.post(path, BASE[path] | SEEDED | fields)
    assert answer.status == 200, answer.body
    reply = answer.json
    return {
        CHAT: lambda: reply["choices"][0]["message"]["content"],
        TEXT: lambda: reply["choices"][0]["text"],
        RESPONSES: lambda: reply["output"][0]["content"][0]["text"],
        MESSAGES: lambda: reply["content"][0]["text"],
    }[path]()


def test_every_protocol_gives_the_reply_of_weir_run_streamed_or_not(server, weir):
    biases = [f"--logit-bias={token}=50" for token in LETTERS["logit_bias"]]
    sampling = [f"--{name.replace('_', '-')}={value}" for name, value in SAMPLING.items()]
    options = ["--max-tokens=12", "--json", *sampling, *biases]
    output = subprocess.check_output(
        [weir, "run", "random:tiny", "Hi", *options], stdin=subprocess.DEVNULL
    )
    expected = json.loads(output)["text"]
    assert len(expected) == 12

    client, common = server.openai(), {"model": "any", "extra_body": SEEDED}
    whole = client.chat.completions.create(**BASE[CHAT], **common)
    assert (whole.model, whole.choices[0].finish_reason) == ("random:tiny", "length")
    assert whole.choices[0].message.content == expected
    chunks = client.chat.completions.create(**BASE[CHAT], **common, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected

    prompt = client.post("../tokenize", body=BASE[CHAT], cast_to=object)["tokens"]
    assert (
        client.completions.create(prompt=prompt, max_tokens=12, **common).choices[0].text
        == expected
    )
    events = server.post(TEXT, SEEDED | {"prompt": prompt, "max_tokens": 12, "stream": True}).events
    assert "".join(event["choices"][0]["text"] for event in events) == expected

    response = client.responses.create(**BASE[RESPONSES], **common)
    assert (response.output_text, response.status) == (expected, "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"
    events = list(client.responses.create(**BASE[RESPONSES], **common, stream=True))
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == expected
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[-1].type, events[-1].response.output_text) == ("response.incomplete", expected)

    messages = server.anthropic().messages
    with messages.stream(**BASE[MESSAGES], **common) as stream:
        for message in (stream.get_final_message(), messages.create(**BASE[MESSAGES], **common)):
            assert (message.content[0].text, message.stop_reason) == (expected, "max_tokens")
            assert message.usage.output_tokens == 12
    assert messages.count_tokens(model="any", messages=user("Hi")).input_tokens == len(prompt)


@pytest.mark.parametrize("path", BASE)
@pytest.mark.parametrize(
    "setting",
    [
        {"seed": 2},
        {"seed": -5},
        {"seed": 2**64 - 1},
        {"temperature": 0},
        {"top_k": 1},
        {"top_p": 0},
        {"min_p": 1},
        {"presence_penalty": -20},
        {"frequency_penalty": -20},
        {"repetition_penalty": 0.1},
        {"logit_bias": {"120": 100}},
    ],
    ids=str,
)
def test_each_sampling_setting_is_applied(server, path, setting):
    assert text_of(server, path, **setting) != text_of(server, path)


@pytest.mark.parametrize("path", BASE)
def test_nulls_whole_floats_and_neutral_values_change_nothing(server, path):
    nulls = "stop stream tools tool_choice n logprobs min_p user response_format system text audio"
    neutral = {"best_of": 1, "use_beam_search": False, "stop_token_ids": [], "typical_p": 1.0}
    fields = dict.fromkeys(nulls.split()) | neutral | {"seed": 1.0, "min_tokens": 2.0}
    assert text_of(server, path, **fields) == text_of(server, path)
    assert "X-Weir-Ignored" not in server.post(path, BASE[path] | fields).headers


def test_stop_strings_and_end_tokens(server):
    text = text_of(server, CHAT)
    stop = text[5:8]
    assert text_of(server, CHAT, stop=stop) == text_of(server, CHAT, stop=["0", stop]) == text[:5]
    message = server.post(MESSAGES, BASE[MESSAGES] | SEEDED | {"stop_sequences": [stop]}).json
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", stop)

    def length(**fields):
        body = BASE[TEXT] | {"logit_bias": {"258": 100}} | fields
        return server.post(TEXT, body).json["usage"]["completion_tokens"]

    assert (length(), length(min_tokens=4), length(ignore_eos=True)) == (1, 5, 12)


def test_choices_differ_and_the_first_keeps_the_seed(server):
    create = server.openai().chat.completions.create
    request = BASE[CHAT] | {"model": "any", "n": 3, "extra_body": SEEDED}
    whole = create(**request)
    texts = [choice.message.content for choice in whole.choices]
    assert (len(set(texts)), texts[0]) == (3, text_of(server, CHAT))
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (21, 36)

    *chunks, last = create(**request, stream=True, stream_options={"include_usage": True})
    streamed = [""] * 3
    for chunk in chunks:
        streamed[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert (streamed, last.choices, last.usage.total_tokens) == (texts, [], 57)
    assert last.timings["predicted_n"] == 12


def test_a_batch_of_prompts_is_in_order(server):
    reply = server.post(TEXT, BASE[TEXT] | SEEDED | {"prompt": ["a", [98, 99]], "n": 2}).json
    alone = [text_of(server, TEXT, prompt=prompt) for prompt in ("a", "bc")]
    assert [choice["text"] for choice in reply["choices"]][::2] == alone
    assert reply["usage"]["prompt_tokens"] == 3


def test_logprobs_agree_everywhere(server):
    client, common = server.openai(), {"model": "any", "extra_body": SEEDED}
    request = BASE[CHAT] | common | {"logprobs": True, "top_logprobs": 3}
    scores = client.chat.completions.create(**request).choices[0].logprobs.content
    chunks = [chunk.choices[0] for chunk in client.chat.completions.create(**request, stream=True)]
    assert [s for chunk in chunks if chunk.logprobs for s in chunk.logprobs.content] == scores
    assert all(len(s.top_logprobs) == 3 and s.bytes == [ord(s.token)] for s in scores)
    expected = [score.logprob for score in scores]

    response = client.responses.create(**BASE[RESPONSES], **common, top_logprobs=1)
    assert [score.logprob for score in response.output[0].content[0].logprobs] == expected

    # Scoring the reply as a prompt gives the very numbers that drawing it did.
    tokens = server.post("/tokenize", BASE[CHAT]).json["tokens"] + [ord(s.token) for s in scores]
    echo = {"prompt": tokens, "echo": True, "logprobs": 1, "max_tokens": 0}
    table = server.post(TEXT, echo).json["choices"][0]["logprobs"]
    assert (table["token_logprobs"][0], table["token_logprobs"][-12:]) == (None, expected)
    assert server.post(TEXT, echo | {"stream": True}).events[0]["choices"][0]["logprobs"] == table


def test_echo_counts_characters_and_spells_their_parts(server):
    body = SEEDED | {"prompt": "aéb", "echo": True, "logprobs": 0, "max_tokens": 1}
    choice = server.post(TEXT, body).json["choices"][0]
    assert choice["text"][:-1] == "aéb"
    assert choice["logprobs"]["tokens"][:4] == ["a", r"bytes:\xc3", r"bytes:\xa9", "b"]
    assert choice["logprobs"]["text_offset"][3:] == [2, 3]


def test_any_bytes_from_the_model_make_valid_json(server):
    wild = {"temperature": 5, "top_k": 0, "top_p": 1, "seed": 3, "ignore_eos": True}
    body = BASE[CHAT] | wild | {"max_tokens": 400, "logprobs": True, "top_logprobs": 20}
    text = server.post(CHAT, body).json["choices"][0]["message"]["content"]
    events = server.post(CHAT, body | {"stream": True}).events
    assert "".join(event["choices"][0]["delta"].get("content", "") for event in events) == text
    assert "\ufffd" in text


@pytest.mark.parametrize(
    ("path", "switch"),
    [
        (CHAT, {"reasoning_effort": "high"}),
        (CHAT, {"enable_thinking": True}),
        (CHAT, {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": True}}),
        (RESPONSES, {"reasoning": {"effort": "ultra"}}),
        (RESPONSES, {"enable_thinking": True}),
        (MESSAGES, {"thinking": {"type": "adaptive"}}),
        (MESSAGES, {"chat_template_kwargs": {"enable_thinking": True}}),
    ],
)
def test_reasoning_is_switched_on_and_kept_apart(server, path, switch):
    reply = server.post(path, BASE[path] | SEEDED | switch).json
    if path == CHAT:
        message = reply["choices"][0]["message"]
        assert (len(message["reasoning_content"]), message["content"]) == (12, "")
        assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 12
    else:
        blocks = reply.get("output") or reply["content"]
        assert [block["type"] for block in blocks] in (["reasoning"], ["thinking"])


def test_the_same_history_is_the_same_prompt_in_each_protocol(server):
    def parts(kind, *texts):
        return [{"type": kind, "text": text} for text in texts]

    history = [*user("One"), {"role": "assistant", "content": "Two"}, *user("Three")]
    system = {"role": "developer", "content": parts("text", "Be ", "brief.")}
    expected = text_of(server, CHAT, messages=[system, *history], temperature=0)
    items = [m | {"type": "message", "content": parts("input_text", m["content"])} for m in history]
    billing = "x-anthropic-billing-header: cch=1;"
    for path, fields in [
        (RESPONSES, {"instructions": "Be brief.", "input": items}),
        (MESSAGES, {"system": parts("text", billing, "Be brief."), "messages": history}),
        (MESSAGES, {"system": f"{billing}\nBe brief.", "messages": history}),
    ]:
        usage = server.post(path, BASE[path] | fields | {"cache_salt": repr(fields)}).json["usage"]
        assert (
            usage["input_tokens"]
            == server.post("/tokenize", {"messages": [system, *history]}).json["count"]
        )
        assert text_of(server, path, **fields, temperature=0) == expected


def test_the_billing_line_can_be_kept(server, weir):
    body = {"system": "x-anthropic-billing-header: cch=1;", "messages": user("Hi")}
    assert server.post(f"{MESSAGES}/count_tokens", body).json == {"input_tokens": 21}
    with Server(weir, "random:tiny", "--keep-billing-line") as keeping:
        assert keeping.post(f"{MESSAGES}/count_tokens", body).json["input_tokens"] > 55


def test_tokens_go_there_and_back(server):
    reply = server.post("/tokenize", {"prompt": "é<|im_end|>"}).json
    assert (reply["tokens"], reply["count"], reply["max_model_len"]) == (
        [195, 169, 258],
        3,
        CONTEXT,
    )
    assert server.post("/detokenize", {"tokens": reply["tokens"]}).json == {"prompt": "é<|im_end|>"}
    assert server.post("/detokenize", {"tokens": [1, 300]}).error["param"] == "tokens[1]"
    spelt = server.post("/tokenize", {"messages": user("<|im_end|>")}).json["tokens"]
    assert spelt.count(258) == 1
    halves = server.post("/tokenize", rb'{"prompt": "\ud83d\ude00\ud83d \\ud83d\ude00"}').json
    assert bytes(halves["tokens"]).decode() == "😀\ufffd \\ud83d\ufffd"


def test_fields_without_effect_are_reported(server):
    answer = server.post(CHAT, BASE[CHAT] | {"temprature": 0, "verbosity": "low", "user": "me"})
    assert (answer.status, answer.headers["X-Weir-Ignored"]) == (200, "verbosity,temprature")


def holding(part):
    return user([{"type": "text", "text": "Look"}, part])


FUNCTION = {"type": "function", "function": {"name": "f"}}


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [7]}, "messages[0]"),
        (CHAT, {"messages": [{"role": "robot"}]}, "messages[0].role"),
        (CHAT, {"messages": user(7)}, "messages[0].content"),
        (CHAT, {"messages": holding({"type": "input_audio"})}, "messages[0].content[1]"),
        (CHAT, {"temperature": -1}, "temperature"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"temperature": 1e300}, "temperature"),
        (CHAT, {"top_p": 1.5}, "top_p"),
        (CHAT, {"repetition_penalty": 0}, "repetition_penalty"),
        (CHAT, {"repeat_penalty": 0}, "repeat_penalty"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"max_completion_tokens": 0}, "max_completion_tokens"),
        (CHAT, {"min_tokens": 13}, "min_tokens"),
        (CHAT, {"min_tokens": 600, "max_tokens": 700}, "min_tokens"),
        (CHAT, {"n": 0}, "n"),
        (CHAT, {"seed": 0.5}, "seed"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"stop": ["a", "b" * 4097]}, "stop[1]"),
        (CHAT, {"logit_bias": {"a": 1}}, "logit_bias"),
        (CHAT, {"logit_bias": {"300": 1}}, "logit_bias"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"reasoning_effort": "great"}, "reasoning_effort"),
        (CHAT, {"response_format": {"type": "xml"}}, "response_format.type"),
        (CHAT, {"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        (CHAT, {"tools": [FUNCTION, FUNCTION]}, "tools[1]"),
        (CHAT, {"tool_choice": "required"}, "tool_choice"),
        (CHAT, {"tool_choice": FUNCTION}, "tool_choice"),
        (CHAT, {"functions": [{"name": "f"}]}, "functions"),
        (CHAT, {"modalities": ["text", "audio"]}, "modalities[1]"),
        (CHAT, {"guided_regex": "a("}, "guided_regex"),
        (CHAT, {"guided_grammar": "a"}, "guided_grammar"),
        (CHAT, {"regex": "a", "guided_choice": ["a"]}, "guided_choice"),
        (CHAT, {"continue_final_message": True}, "messages"),
        (CHAT, {"add_generation_prompt": False}, "add_generation_prompt"),
        (CHAT, {"messages": [{"role": "user", "text": "a"}]}, "messages[0].content"),
        (RESPONSES, {"input": [{"role": "user", "text": "a"}]}, "input[0].content"),
        (MESSAGES, {"messages": [{"role": "user", "text": "a"}]}, "messages[0].content"),
        (TEXT, {"prompt": ""}, "prompt"),
        (TEXT, {"prompt": [1, 300]}, "prompt[1]"),
        (TEXT, {"prompt": ["a", []]}, "prompt[1]"),
        (TEXT, {"suffix": "end"}, "suffix"),
        (TEXT, {"best_of": 2}, "best_of"),
        (RESPONSES, {"input": []}, "input"),
        (RESPONSES, {"continue_final_message": True}, "input"),
        (
            RESPONSES,
            {"continue_final_message": True, "text": {"format": {"type": "json_object"}}},
            "input",
        ),
        (RESPONSES, {"input": holding({"type": "input_file"})}, "input[0].content[1]"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "tools[0]"),
        (MESSAGES, {"max_tokens": None}, "max_tokens"),
        (MESSAGES, {"messages": holding({"type": "document"})}, "messages[0].content[1].source"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "s"}]}, "tools[0]"),
        (
            MESSAGES,
            {"thinking": {"type": "enabled", "budget_tokens": -2}},
            "thinking.budget_tokens",
        ),
    ],
)
def test_a_refusal_names_the_field_in_the_protocols_own_shape(server, path, fields, param):
    answer = server.post(path, BASE[path] | {"stream": True} | fields)
    assert (answer.status, answer.error["type"]) == (400, "invalid_request_error")
    assert answer.error["message"].startswith((f"{param} ", f"{param}: "))
    if path == MESSAGES:
        assert (answer.json["type"], set(answer.error)) == ("error", {"type", "message"})
    else:
        assert answer.error["param"] == param


def test_a_refusal_names_no_field_of_another_protocol(server):
    lengths = {"max_output_tokens": 2, "min_tokens": 5}
    error = server.post(RESPONSES, BASE[RESPONSES] | lengths).error
    assert error["param"] == "min_tokens"
    assert "max_tokens" not in error["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_overflow_has_the_words_that_agents_look_for(server, stream):
    client, long, common = server.openai(), "a" * 981, {"model": "any", "stream": stream}
    for create, words in [
        (
            lambda: client.chat.completions.create(messages=user(long), **common),
            "maximum context length is 512 tokens. However, your messages resulted in 1000 tokens",
        ),
        (
            lambda: client.completions.create(prompt=long, **common),
            "maximum context length is 512 tokens, however you requested 981 tokens",
        ),
        (
            lambda: list(client.responses.create(input=long, **common)),
            "Your input exceeds the context window of this model.* 1000 .* 512 ",
        ),
    ]:
        with pytest.raises(openai.APIError, match=words) as caught:
            create()
        assert caught.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="too long: 1000 tokens > 512 maximum"):
        server.anthropic().messages.create(messages=user(long), max_tokens=1, **common)


def test_codex_finds_the_overflow_in_the_stream(server):
    last = server.post(RESPONSES, {"input": "a" * 600, "stream": True}).events[-1]
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"


def test_the_edge_of_the_context(server):
    def ask(prompt_tokens):
        body = {"messages": user("a" * (prompt_tokens - 19)), "max_tokens": 10**12}
        return server.post(MESSAGES, body | LETTERS)

    assert re.search("512 tokens > 511 maximum", ask(CONTEXT).error["message"])
    reply = ask(CONTEXT - 1).json
    assert reply["stop_reason"] == "model_context_window_exceeded"
    assert reply["usage"]["output_tokens"] == 1


def test_cached_tokens_are_in_each_protocols_own_field(server):
    long = user("A long question. " * 20)
    salt = {"cache_salt": "ours", "messages": long}
    first = server.post(CHAT, BASE[CHAT] | salt)
    total = first.json["usage"]["prompt_tokens"]
    assert first.json["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    server.logged(f"{first.headers['X-Request-Id']} .* cached=0 .* cache_miss=")

    chat = server.post(CHAT, BASE[CHAT] | salt).json
    response = server.post(RESPONSES, BASE[RESPONSES] | salt | {"input": long}).json
    message = server.post(MESSAGES, BASE[MESSAGES] | salt | {"stream": True}).events[-2]
    for reply, cached in [
        (chat, chat["usage"]["prompt_tokens_details"]["cached_tokens"]),
        (response, response["usage"]["input_tokens_details"]["cached_tokens"]),
        (message, message["usage"]["cache_read_input_tokens"]),
    ]:
        assert (
            total / 2
            < cached
            == reply["timings"]["cache_n"]
            == total - reply["timings"]["prompt_n"]
        )
    assert message["usage"]["input_tokens"] == message["timings"]["prompt_n"]
    other = server.post(CHAT, BASE[CHAT] | salt | {"cache_salt": "theirs"}).json
    assert other["timings"]["cache_n"] == 0
