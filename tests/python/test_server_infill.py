"""Fill in the middle, as llama.cpp's editor plugins, OpenAI's client and Ollama's ask for it."""

import pytest
from tokenizers import AddedToken, Tokenizer

from formats import make_model, stored_tensors, write_folder
from serving import Server, user
from ventriloquist import Dummy

MARKS = [
    f"<|{name}|>"
    for name in ("fim_prefix", "fim_middle", "fim_suffix", "fim_pad", "repo_name", "file_sep")
]
GREEDY = {"temperature": 0, "presence_penalty": 0}
PLAIN = {"logit_bias": dict.fromkeys(range(64, 90), 100)} | GREEDY
GAP = {"input_prefix": "def f(x):\n", "input_suffix": "\nprint(f(1))\n"}
BODY = "a\n    b<think>\n    c</think>\n  d<tool_call>e"


def add_marks(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens([AddedToken(mark, normalized=False) for mark in MARKS])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


@pytest.fixture(scope="module", params=["qwen3", "qwen35"])
def server(weir, tmp_path_factory, request):
    model = make_model(request.param, max_position_embeddings=8192)
    folder = write_folder(tmp_path_factory.mktemp("coder"), model, stored_tensors(model))
    add_marks(folder)
    with Server(weir, folder) as running:
        yield running


@pytest.fixture(scope="module")
def speaker(weir, tmp_path_factory):
    dummy = Dummy(tmp_path_factory.mktemp("dummy"), [BODY, *MARKS])
    add_marks(dummy.folder)
    with Server(weir, dummy.folder, "--quant", "none") as running:
        yield running, dummy.says


def complete(server, prompt, **more):
    return server.post("/v1/completions", {"prompt": prompt, "max_tokens": 16} | PLAIN | more).json


def test_the_prompt_is_llama_cpps(server):
    extra = [{"filename": "a.py", "text": "import b\n"}]
    reply = server.post(
        "/infill", GAP | PLAIN | {"prompt": "  ret", "input_extra": extra, "n_predict": 16}
    ).json
    spelt = (
        "<|repo_name|>myproject\n<|file_sep|>a.py\nimport b\n<|file_sep|>filename\n"
        "<|fim_prefix|>def f(x):\n  ret<|fim_suffix|>\nprint(f(1))\n<|fim_middle|>"
    )
    expected = complete(server, spelt)
    assert reply["content"] == expected["choices"][0]["text"]
    assert reply["tokens_evaluated"] == expected["usage"]["prompt_tokens"]
    assert (reply["stop"], reply["stop_type"], reply["truncated"]) == (True, "limit", False)


def test_a_suffix_makes_a_gap_in_either_protocol(server):
    expected = complete(server, "<|fim_prefix|>a = <|fim_suffix|>\nb<|fim_middle|>")["choices"][0][
        "text"
    ]
    reply = server.openai().completions.create(
        model="m", prompt="a = ", suffix="\nb", extra_body=PLAIN
    )
    assert reply.choices[0].text == expected
    assert (
        server.ollama().generate("m", "a = ", "\nb", options=PLAIN | {"num_predict": 16}).response
        == expected
    )
    assert "insert" in server.ollama().show("m").capabilities


def test_a_mark_in_a_file_stays_text(server):
    assert complete(server, MARKS[1], suffix=MARKS[0])["usage"]["prompt_tokens"] == 3 + 2 * len(
        MARKS[0]
    )


def test_the_cache_follows_the_cursor(server):
    lines = [f"value_{i} = {i * i}\n" for i in range(80)]
    body = {
        "input_extra": [{"filename": "b.py", "text": "b = 1\n" * 200}],
        "input_suffix": "\n",
    } | PLAIN

    def read(prefix, **more):
        reply = server.post("/infill", body | {"input_prefix": prefix, "n_predict": 4} | more).json
        return reply["timings"]["prompt_n"], reply["content"]

    text = "".join(lines)
    assert read(text, n_predict=0)[0] > 2400
    for typed in ["t", "to", "total = ", "total", "total = sum(\n"]:
        count, content = read(text + typed)
        assert count < 60
        assert content == read(text + typed, cache_salt=typed)[1]
    assert read("".join(lines[:70]))[0] < 300
    assert read("x = 1")[0] < 30  # Another file of the same project.


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("line", "more", "content", "stop_type"),
    [
        (BODY, {}, BODY, "eos"),
        (BODY, {"n_indent": 4}, BODY.partition("d")[0], "limit"),
        (BODY, {"stop": ["c"]}, "a\n    b<think>\n    ", "word"),
        ("a\n    b<|file_sep|>e", {}, "a\n    b", "eos"),
    ],
)
def test_where_a_filling_ends(speaker, stream, line, more, content, stop_type):
    server, says = speaker
    answer = server.post("/infill", GAP | says(line) | more | {"stream": stream})
    events = answer.events if stream else [answer.json]
    assert "".join(event["content"] for event in events) == content
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]
    assert events[-1]["stop_type"] == stop_type and b"[DONE]" not in answer.body


def test_a_late_reply_ends_with_its_line(server):
    lines = {
        "logit_bias": {198: 100, 64: 100},
        "ignore_eos": True,
        "seed": 1,
        "temperature": 9,
        "top_k": 0,
        "top_p": 1,
    }
    reply = server.post("/infill", GAP | lines | {"t_max_predict_ms": 1}).json
    assert reply["content"].endswith("\n") and reply["tokens_predicted"] < 4000


def test_what_the_plugins_send(server):
    sent = {
        "id_slot": 0,
        "cache_prompt": True,
        "top_k": 40,
        "top_p": 0.99,
        "n_predict": 4,
        "n_indent": 0,
    }
    sent |= {
        "samplers": ["top_k", "top_p", "infill"],
        "t_max_prompt_ms": 500,
        "t_max_predict_ms": 1000,
    }
    fields = ["content", "timings/prompt_n", "truncated", "tokens_cached"]
    answer = server.post("/infill", GAP | sent | {"response_fields": fields})
    assert list(answer.json) == fields
    assert answer.headers["X-Weir-Ignored"] == "samplers,t_max_prompt_ms"
    assert [each["index"] for each in server.post("/infill", GAP | sent | {"n_cmpl": 2}).json] == [
        0,
        1,
    ]
    assert server.get("/props").json["default_generation_settings"]["n_ctx"] == 8192


def test_a_model_without_the_tokens_is_refused(weir):
    with Server(weir, "random:tiny") as server:
        for route, body in ("/infill", GAP), ("/v1/completions", {"prompt": "a", "suffix": "b"}):
            answer = server.post(route, body)
            assert answer.status == 400 and "<|fim_prefix|>" in answer.error["message"]
        prompt = server.post("/apply-template", {"messages": user("Hi")}).json["prompt"]
        assert prompt == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
