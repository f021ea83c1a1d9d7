"""The requests of bench/growth.py give the right results at their largest. Nothing is timed."""

import json
import re
import subprocess

import jsonschema
import pytest
import tokenizers
import torch
import transformers

import growth
import slight_model
from growth import CHAT, MEGABYTE, chat, prose
from serving import Server
from slight_model import ATTENTION, DELTA, LONG_TOKEN

NAMES_ONLY = slight_model.TEMPLATE.replace("tool | tojson", "tool.function.name")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return slight_model.write(
        tmp_path_factory.mktemp("slight") / "m", [DELTA, ATTENTION], NAMES_ONLY
    )


@pytest.fixture(scope="module")
def server(weir, model):
    with Server(weir, model, "--quant", "none") as running:
        yield running


@pytest.fixture(scope="module")
def tokenizer(model):
    return tokenizers.Tokenizer.from_file(str(model / "tokenizer.json"))


def last_row_only(module, query, key, value, mask, scaling, **_):
    """In the last layer, the next token depends on no other."""
    weights = (query[:, :, -1:] @ key.mT * scaling).softmax(-1)
    return (weights @ value).expand_as(query).transpose(1, 2), None


def reference_scores(model, tokens):
    transformers.AttentionInterface.register("last_row_only", last_row_only)
    reference = transformers.Qwen3_5ForCausalLM.from_pretrained(
        model, attn_implementation="last_row_only"
    )
    with torch.no_grad():
        return reference(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1].log_softmax(-1)


def test_a_context_of_128000_tokens_is_scored_as_transformers_does_and_read_once(
    server, model, tokenizer
):
    request = chat(prose(5 * 128_000), logprobs=True, top_logprobs=20)
    tokens = server.post("/tokenize", request).json["tokens"]
    cold, warm = (server.post(CHAT, request).json for _ in range(2))
    assert cold["timings"]["prompt_n"] > 128_000
    assert warm["timings"]["prompt_n"] < 16
    assert warm["choices"] == cold["choices"]
    (scored,) = cold["choices"][0]["logprobs"]["content"]
    best = reference_scores(model, tokens).topk(20).values.tolist()
    assert [top["logprob"] for top in scored["top_logprobs"]] == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "qwen3_6", "qwen3_8"])
def test_2000_messages_and_200_tools_make_the_prompt_of_transformers(
    weir, assets, tokenizer, tmp_path, name
):
    template = (assets / f"chat-templates/{name}.jinja").read_text()
    messages, tools = growth.conversation(2000), growth.tools(200)
    with Server(
        weir, slight_model.write(tmp_path / "m", [DELTA], template), "--stock-template", "all"
    ) as server:
        tokens = server.post("/tokenize", {"messages": messages, "tools": tools}).json["tokens"]
    for message in messages:
        message.setdefault("content", "")
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    text = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).apply_chat_template(
        messages, tools, chat_template=template, add_generation_prompt=True, tokenize=False
    )
    equal = tokens == tokenizer.encode(text).ids  # Too long for pytest to explain.
    assert equal


@pytest.mark.parametrize(("count", "strict"), [(200, True), (1000, True), (1000, False)])
def test_a_forced_call_among_many_tools_keeps_to_its_own_schema(server, count, strict):
    tools = growth.tools(count, strict)
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    request = chat(tools=tools, tool_choice="required", parallel_tool_calls=False)
    request |= {"n": 6, "temperature": 1, "seed": 1, "max_tokens": 2000}
    choices = server.post(CHAT, request).json["choices"]
    calls = [choice["message"]["tool_calls"][0]["function"] for choice in choices]
    assert len({call["name"] for call in calls}) > 1
    for call in calls:
        arguments, formats = json.loads(call["arguments"]), jsonschema.FormatChecker()
        jsonschema.validate(arguments, schemas[call["name"]], format_checker=formats)


def test_255_options_get_their_labels_probabilities(weir, server, model, tokenizer):
    request = json.dumps(growth.decision(255))
    command = [weir, "decide", model, "-", "--show-prompts"]
    shown = json.loads(subprocess.check_output(command, input=request, text=True))
    labels = re.findall(r"^([A-Z]+)\. ", shown["text"], re.M)
    scores = reference_scores(model, tokenizer.encode(shown["text"]).ids)
    wanted = scores[[tokenizer.token_to_id(label) for label in labels]].softmax(-1).tolist()
    found = server.post("/v1/systemone", request).json["answers"]["q0"]["probabilities"]
    assert list(found) == slight_model.WORDS[:255]
    assert list(found.values()) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(
    "size", [MEGABYTE // 5, pytest.param(10 * MEGABYTE, marks=pytest.mark.full)]
)
@pytest.mark.parametrize("kind", growth.TEXTS)
def test_a_long_text_has_the_tokens_of_the_library(server, tokenizer, kind, size):
    text = growth.TEXTS[kind](size)
    # The library's regular expressions give up on so many spaces. Each 128 more are one more token.
    left_out = size // 128 - 10 if kind == "spaces" else 0
    wanted = tokenizer.encode_batch_fast([text.replace(" " * 128, "", left_out)])[0].ids
    wanted[1:1] = tokenizer.encode(" " * 128).ids * left_out
    equal = server.post("/tokenize", {"content": text}).json["tokens"] == wanted
    assert equal


def test_a_prompt_that_is_far_too_long_is_refused_with_its_count(server, tokenizer):
    frame = len(
        tokenizer.encode("<|im_start|>user\n<|im_end|>\n<|im_start|>assistant\n<think></think>")
    )
    answer = server.post(CHAT, chat("0123456789" * MEGABYTE))
    assert f"resulted in {10 * MEGABYTE + frame} tokens" in answer.error["message"]


def test_the_values_in_past_calls_are_bounded_as_a_bodys_are(server):
    calls = [growth.call(i, {"rows": [0] * 400_000}) for i in range(3)]
    answer = server.post(CHAT, chat(messages=chat()["messages"] + calls))
    assert "arguments hold more than 1048576 JSON values" in answer.error["message"]


def deltas(server, request):
    return [event["choices"][0]["delta"] for event in server.post(CHAT, request).events]


def test_a_reply_of_10_megabytes_arrives_whole_up_to_its_stop_string(server):
    def text(**more):
        pieces = deltas(server, growth.long_reply(10 * MEGABYTE, **more))
        whole = "".join(delta.get("content") or "" for delta in pieces)
        return len(whole), set(whole)

    assert text(stop=["x" * 4000 + "y"]) == (10 * MEGABYTE // 1024 * 1024, {"x"})
    # It is looked for from the first byte of token 9,000.
    assert text(stop=["xxx"], min_tokens=9000) == (8999 * len(LONG_TOKEN) - 2, {"x"})


def test_an_argument_of_10_megabytes_streams_out_and_comes_back(server, tokenizer):
    calls = [
        call
        for delta in deltas(server, growth.long_call(10 * MEGABYTE))
        for call in delta.get("tool_calls", [])
    ]
    (value,) = json.loads("".join(call["function"]["arguments"] for call in calls) + '"}').values()
    assert (len(value) > 0.99 * 10 * MEGABYTE, len(value) % len(LONG_TOKEN), set(value)) == (
        True,
        0,
        {"x"},
    )
    request = {"messages": [*chat()["messages"], growth.call(0, {"text": value})]}
    tokens = server.post("/tokenize", request).json["tokens"]
    assert tokens.count(tokenizer.token_to_id(LONG_TOKEN)) == len(value) // len(LONG_TOKEN)


def test_the_benchmark_objects_to_what_grows_too_fast():
    def faults(seconds, memory, **kind):
        small, large = growth.Cost(1, 10**7, 10**6), growth.Cost(seconds, memory, 10**7)
        return growth.judge(growth.Case("", 10, chat, **kind), small, large)[2]

    assert faults(10, 10**8, is_text=True) == faults(100, 10**8, attends=True) == []
    assert faults(100, 10**9) == ["time", "memory"]
    assert faults(10, 19 * 10**7, is_text=True) == ["copies"]
