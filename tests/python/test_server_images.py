"""Images through each protocol, by the official clients."""

import base64
import resource
import select
import socket
import subprocess

import pytest

from pictures import data_url, encode, halves, noise
from serving import Server

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
ROUTES = [CHAT, RESPONSES, MESSAGES]
RED, GREEN, BLUE = (220, 30, 30), (30, 180, 50), (30, 60, 220)
IMAGE = "<|vision_start|>{}<|vision_end|>".format
PAD = "<|image_pad|>"
PICTURE = data_url(encode(noise(96, 64)))  # Six tokens.


@pytest.fixture(scope="module")
def tiny(weir):
    with Server(weir, "random:tiny-vision", "--image-pixels", 400_000) as server:
        yield server


@pytest.fixture(scope="module")
def practice(weir, assets):
    with Server(weir, assets / "practice-model/model") as server:
        yield server


def image(route, url, **more):
    if route == CHAT:
        return {"type": "image_url", "image_url": {"url": url, **more}}
    if route == RESPONSES:
        return {"type": "input_image", "image_url": url, "detail": "auto", **more}
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
    return {"type": "image", "source": source}


def text(route, words):
    return {"type": "input_text" if route == RESPONSES else "text", "text": words}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def tool_round(route, parts):
    """A call, and its result."""
    if route == CHAT:
        call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": "1", "content": parts}
        return [{"role": "assistant", "tool_calls": [call]}, result]
    if route == RESPONSES:
        call = {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}
        return [call, {"type": "function_call_output", "call_id": "1", "output": parts}]
    call = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": parts}
    return [{"role": "assistant", "content": [call]}, user(result)]


def ask(server, route, messages, most=12):
    """The reply's text, and the prompt's tokens: all of them, and those that were cached."""
    common = {"model": "any", "extra_body": {"temperature": 0}}
    if route == CHAT:
        reply = server.openai().chat.completions.create(
            messages=messages, max_tokens=most, **common
        )
        usage = reply.usage
        cached = usage.prompt_tokens_details.cached_tokens
        return reply.choices[0].message.content, usage.prompt_tokens, cached
    if route == RESPONSES:
        reply = server.openai().responses.create(input=messages, max_output_tokens=most, **common)
        usage = reply.usage
        return reply.output_text, usage.input_tokens, usage.input_tokens_details.cached_tokens
    reply = server.anthropic().messages.create(messages=messages, max_tokens=most, **common)
    usage = reply.usage
    cached = usage.cache_read_input_tokens
    total = usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0)
    return "".join(block.text for block in reply.content), total, cached


def refusal(server, route, *messages):
    key = "input" if route == RESPONSES else "messages"
    answer = server.post(route, {key: list(messages), "max_tokens": 1})
    assert answer.status == 400
    return answer.error["message"]


def rendered(server, *messages):
    tokens = server.post("/tokenize", {"messages": list(messages)}).json["tokens"]
    return server.post("/detokenize", {"tokens": tokens}).json["prompt"], tokens


def test_an_image_keeps_its_place_and_a_spelled_pad_stays_text(tiny):
    parts = [text(CHAT, "a"), image(CHAT, PICTURE), image(CHAT, PICTURE), text(CHAT, PAD)]
    prompt, tokens = rendered(tiny, user(*parts))
    assert f"user\na{IMAGE(PAD * 6)}{IMAGE(PAD * 6)}{PAD}<|im_end|>" in prompt
    assert tokens.count(267) == 12


def test_the_protocols_give_one_answer(tiny):
    def reply(route, url):
        return ask(tiny, route, [user(text(route, "a"), image(route, url), text(route, "b"))])[:2]

    expected = reply(CHAT, PICTURE)
    assert [reply(route, PICTURE) for route in ROUTES] == [expected] * 3
    assert reply(CHAT, data_url(encode(halves(RED, BLUE, (96, 64))))) != expected
    parts = [text(MESSAGES, "a"), image(MESSAGES, PICTURE), text(MESSAGES, "b")]
    count = tiny.anthropic().messages.count_tokens(model="any", messages=[user(*parts)])
    assert count.input_tokens == expected[1]


def test_the_budget_and_low_detail(tiny):
    large = data_url(encode(halves(RED, BLUE, (1000, 1000))))
    for detail, side in ("high", 19), ("low", 16):
        assert rendered(tiny, user(image(CHAT, large, detail=detail)))[1].count(267) == side**2


@pytest.mark.parametrize("route", ROUTES)
def test_the_practice_model_sees_and_remembers(practice, route):
    def question(*colours):
        pictures = [data_url(encode(halves(colour, colour))) for colour in colours]
        return user(*(image(route, url) for url in pictures), text(route, "What colour is this?"))

    assert ask(practice, route, [question(RED)])[0] == "It is red."
    assert ask(practice, route, [question(GREEN)])[0] == "It is green."
    first = [question(BLUE, RED)]
    answer, length, _ = ask(practice, route, first)
    assert answer == "They are blue and red."
    later = [{"role": "assistant", "content": answer}, {"role": "user", "content": "Count to 3."}]
    assert ask(practice, route, first + later)[2] >= length


def test_a_tools_result_may_hold_an_image(practice):
    def conversation(route):
        return [
            user(text(route, "Look")),
            *tool_round(route, [text(route, "a"), image(route, PICTURE)]),
        ]

    prompt, tokens = rendered(practice, *conversation(CHAT))
    assert f"<tool_response>\na{IMAGE(PAD * 6)}\n</tool_response>" in prompt
    assert [ask(practice, route, conversation(route))[1] for route in ROUTES] == [len(tokens)] * 3


@pytest.mark.parametrize("route", ROUTES)
def test_an_address_is_refused_with_no_connection(tiny, route):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"
        message = refusal(tiny, route, user(image(route, address)))
        assert "[0].content[0] cannot be used: the image is an address" in message
        assert select.select([listener], [], [], 0)[0] == []


@pytest.mark.parametrize("route", ROUTES)
def test_an_image_that_cannot_be_used_is_named(tiny, route):
    cut = data_url(base64.b64decode(PICTURE.partition(",")[2])[:-99])
    message = refusal(tiny, route, user(text(route, "a"), image(route, cut)))
    assert "[0].content[1] cannot be used: the PNG image cannot be read" in message
    for role in "system", "assistant":
        misplaced = {"role": role, "content": [image(route, PICTURE)]}
        history = [misplaced, user(text(route, "a"))]
        body = {"input" if route == RESPONSES else "messages": history, "max_tokens": 1}
        assert "[0].content[0]" in tiny.post(route, body).headers["X-Weir-Ignored"]


def test_a_stored_file_is_refused(tiny):
    assert "keeps no files" in refusal(
        tiny, RESPONSES, user({"type": "input_image", "file_id": "1"})
    )
    stored = {"type": "image", "source": {"type": "file", "file_id": "1"}}
    assert "keeps no files" in refusal(tiny, MESSAGES, user(stored))


def test_a_text_only_model_refuses_an_image(weir):
    with Server(weir, "random:tiny") as server:
        for route in ROUTES:
            assert "cannot see images" in refusal(server, route, user(image(route, PICTURE)))


def test_a_tower_whose_file_has_shrunk_fails_only_its_requests(weir, tmp_path):
    (tmp_path / "text").write_text("A weir raises the level of a river. " * 4)
    quantize = [weir, "quantize", "random:tiny-vision", tmp_path / "copy", "--quant=q8"]
    subprocess.run([*quantize, "--calibration", tmp_path / "text"], check=True)
    with Server(weir, tmp_path / "copy") as server:
        (tmp_path / "copy/vision.safetensors").write_bytes(b"")
        failure = server.post(CHAT, {"messages": [user(image(CHAT, PICTURE))]})
        assert (failure.status, server.get("/health").status) == (500, 503)
        assert "vision.safetensors' was overwritten" in failure.error["message"]
        assert ask(server, CHAT, [user(text(CHAT, "a"))])[1] > 0


def test_an_image_that_free_memory_cannot_hold_fails_alone(weir):
    with Server(weir, "random:tiny-vision") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_RSS, (100 << 20, 100 << 20))
        answers = []
        for side in 4000, 3000:
            url = data_url(encode(halves(RED, BLUE, (side, side)).convert("1", dither=0)))
            answers.append(server.post("/tokenize", {"messages": [user(image(CHAT, url))]}))
        assert [answer.status for answer in answers] == [503, 200]
        assert "can take 137.3 MiB to decode" in answers[0].error["message"]


@pytest.mark.full
def test_a_request_has_a_limit_on_all_its_pixels(tiny):
    vast = image(CHAT, data_url(encode(halves(RED, BLUE, (8000, 8000)).convert("1", dither=0))))
    assert "content[15] is one image too many" in refusal(tiny, CHAT, user(*[vast] * 100))
