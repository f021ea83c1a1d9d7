"""The Python package, as the test preset lays it out in the build folder."""

import itertools
import json
import math
import os
import re
import signal
import subprocess
import sys
import threading

import jsonschema
import pytest
from PIL import Image
from tokenizers import Tokenizer

from conftest import BUILD
from formats import make_model, stored_tensors, write_folder
from manual import ROOT, examples
from serving import PATIENCE, Server, user
from test_server_tools import TEMPLATE

if not any(BUILD.glob("python/weir/_core.*.so")):
    pytest.skip("the module is not built; the test preset builds it", allow_module_level=True)
sys.path.insert(0, str(BUILD / "python"))
import weir

LETTERS = {"logit_bias": dict.fromkeys(map(ord, "abcdefgh"), 100), "ignore_eos": True}
NULLS = {"refusal": None, "annotations": []}  # The protocol has these in every message.
GREEDY = {"temperature": 0, "presence_penalty": 0}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(BUILD / "python")}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the weather in a city.", "parameters": CITY}
QUESTIONS = {
    "pick": {"type": "choice", "instructions": "Which?", "criteria": {"z": "last", "a": None}},
    "true": {"type": "noul", "instructions": "Is it so?"},
    "rate": {"type": "score", "instructions": "How much?", "criteria": ["low", "high"]},
}


@pytest.fixture(scope="module")
def tiny():
    with weir.load("random:tiny", threads=1) as model:
        yield model


@pytest.fixture(scope="module")
def slow():
    """A reply with no `max_tokens` outlasts a test, and there is room for only one."""
    with weir.load("random:tiny", threads=1, isa="scalar", streams=1) as model:
        yield model


@pytest.fixture(scope="module")
def practice(assets):
    with weir.load(assets / "practice-model/model", threads=1) as model:
        yield model


@pytest.fixture(scope="module")
def server():
    with Server(BUILD / "weir", "random:tiny") as running:
        yield running


def test_a_chat_gives_the_servers_tokens_and_scores(tiny, server):
    options = {"max_tokens": 12, "seed": 5, "temperature": 0.8, "top_k": 6} | LETTERS
    messages = [{"role": "system", "content": "Süß."}, *user("Hi")]
    reply = tiny.chat(messages, logprobs=2, **options)
    body = {"messages": messages, "logprobs": True, "top_logprobs": 2} | options
    (choice,) = server.post("/v1/chat/completions", body).json["choices"]
    assert (reply.message | NULLS, reply.finish_reason) == (choice["message"], "length")
    for ours, theirs in zip(reply.logprobs, choice["logprobs"]["content"], strict=True):
        expected = [each["logprob"] for each in [theirs, *theirs["top_logprobs"]]]
        assert [ours.logprob, *ours.top.values()] == pytest.approx(expected, rel=1e-7)
    assert tiny.detokenize(reply.tokens) == reply.text
    assert tiny.chat(messages, **options).timings.cache_n > 0


def test_a_last_message_is_continued_as_the_server_continues_it(tiny, server):
    messages = [*user("Hi"), {"role": "assistant", "content": "Well,"}]
    options = {"max_tokens": 12, "temperature": 0, "continue_final_message": True} | LETTERS
    reply = tiny.chat(messages, **options)
    theirs = server.post("/v1/chat/completions", {"messages": messages} | options).json
    assert reply.message | NULLS == theirs["choices"][0]["message"]
    with pytest.raises(ValueError, match="cannot be continued"):
        tiny.chat(user("Hi"), **options)


def test_a_list_runs_as_one_batch_and_gives_what_each_gives_alone(tiny):
    options = {"max_tokens": 9, "seed": 1} | LETTERS
    texts = ["one", "two two", "three"]
    for call, inputs in [(tiny.generate, texts), (tiny.chat, texts), (tiny.chat, map(user, texts))]:
        inputs = list(inputs)
        together = [reply.text for reply in call(inputs, **options)]
        assert together == [call(each, **options).text for each in inputs]
    assert tiny.generate([]) == tiny.chat([]) == tiny.score([]) == []


def test_a_stream_adds_up_to_its_reply_and_outlives_its_model():
    stream = weir.load("random:tiny").generate("a", stream=True, max_tokens=20, **LETTERS)
    deltas = list(stream)
    assert [delta.tokens for delta in deltas] == [[token] for token in stream.reply().tokens]
    assert "".join(delta.text for delta in deltas) == stream.reply().text
    assert len(deltas) == 20


def test_leaving_a_stream_stops_the_model(slow):
    stream = slow.chat("Go", stream=True, **LETTERS)
    for _ in stream:
        break
    assert stream.reply().finish_reason == "cancelled"


def test_other_threads_run_meanwhile_and_may_close_the_model():
    model = weir.load("random:tiny", threads=1, isa="scalar")
    closer = threading.Timer(0.2, model.close)
    stream = model.chat("Go", stream=True, **LETTERS)
    closer.start()
    assert stream.reply().finish_reason == "cancelled"
    closer.join()
    with pytest.raises(ValueError, match="closed"):
        model.tokenize("a")


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_batch_and_leaves_the_model_usable(interruptible):
    script = """
import weir
model = weir.load("random:tiny", threads=1, isa="scalar", streams=1)
try:
    print("begun", flush=True)
    model.generate(["a"] * 99, ignore_eos=True)
except KeyboardInterrupt:
    print(len(model.generate("a", max_tokens=3, ignore_eos=True).tokens))
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
        try:
            assert process.stdout.readline() == "begun\n"
            threading.Timer(0.3, process.send_signal, [signal.SIGINT]).start()
            assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == ("3\n", 0)
        finally:
            process.kill()


def test_ctrl_c_stops_a_load(interruptible):
    calls = []

    def interrupt(*call):
        calls.append(call)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        weir.load("random:tiny", progress=interrupt)
    assert len(calls) == 1


def test_a_drafter_is_named_or_loaded_and_changes_no_reply():
    options = {"max_tokens": 30, "seed": 3} | LETTERS
    reply = weir.load("random:tiny", draft="random:tiny", draft_tokens=3).generate("a", **options)
    plain = weir.load("random:tiny", draft="none").generate("a", **options)
    assert reply.timings.draft_n_accepted > plain.timings.draft_n == 0
    assert reply.text == plain.text


def test_a_forked_child_is_refused_and_exits_and_the_process_keeps_its_denormals():
    script = """
import os, weir
model = weir.load("random:tiny", threads=2)
model.generate("a", max_tokens=2)
if os.fork():
    print(os.wait()[1], float("1e-320") / 2 > 0)
    running = model.generate("a", ignore_eos=True, stream=True)
else:
    try:
        model.generate("a")
    except weir.Error as error:
        print("fork" in str(error))
"""
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, text=True, env=ENVIRONMENT, timeout=PATIENCE)
    assert output == "True\n0 True\n"


def test_a_score_is_the_probability_that_generation_gave(tiny):
    reply = tiny.generate("ab", max_tokens=6, logprobs=0, seed=2, **LETTERS)
    score, other = tiny.score(["ab" + reply.text, "xyz"])
    assert score.tokens == [ord("b"), *reply.tokens]
    assert score.logprobs[1:] == [each.logprob for each in reply.logprobs]
    assert other == tiny.score("xyz")
    assert other.perplexity == pytest.approx(math.exp(-sum(other.logprobs) / 2))


def test_a_schema_and_a_required_tool_bind_a_random_model(tiny, tmp_path):
    word = {"enum": ["é", "b"]}
    schema = CITY | {"properties": {"city": word}, "additionalProperties": False}
    jsonschema.validate(json.loads(tiny.chat("Hi", schema=schema, seed=1).text), schema)
    tools = [{"type": "function", "function": WEATHER | {"parameters": schema, "strict": True}}]
    model = make_model("llama", vocab_size=300, eos_token_id=256, max_position_embeddings=1024)
    write_folder(tmp_path, model, stored_tensors(model))
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    reply = weir.load(tmp_path).chat("Hi", tools=tools, tool_choice="get_weather", seed=1)
    (call,) = reply.tool_calls
    assert (call.name, reply.finish_reason) == ("get_weather", "tool_calls")
    jsonschema.validate(call.arguments, schema)


def test_a_decision_is_the_servers(tiny, server):
    decision = tiny.decide({"n": 1.0}, QUESTIONS)
    expected = server.post("/v1/systemone", {"state": {"n": 1.0}, "questions": QUESTIONS}).json
    assert decision.answers == {k: weir.Answer(**v) for k, v in expected["answers"].items()}
    assert list(decision.answers["pick"].probabilities) == ["z", "a"]
    assert not decision.calibrated
    assert tiny.decide({"n": 1.0}, QUESTIONS, temperature=3).answers != decision.answers


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: m.chat("a", temprature=1), TypeError, "'temprature' is not an option"),
        (lambda m: m.generate("a", think=True), TypeError, "'think' is not an option"),
        (lambda m: m.chat("a", max_tokens="3"), TypeError, "max_tokens must be an int, not str"),
        (lambda m: m.chat("a", max_tokens=2**40), ValueError, "max_tokens is out of range"),
        (lambda m: m.chat("a", top_p=2), ValueError, "top.p"),
        (lambda m: m.chat(None), TypeError, "a chat must be a str or a list"),
        (lambda m: m.chat([{"role": "user", "content": 1}]), TypeError, "content must be a str"),
        (lambda m: m.chat([{"role": "robot", "content": "a"}]), ValueError, "robot"),
        (lambda m: m.chat(user([{"type": "audio"}])), ValueError, "not a text, image"),
        (lambda m: m.chat(user([{"type": "image", "image": b"?"}])), ValueError, "JPEG"),
        (lambda m: m.chat(["a"], stream=True), ValueError, "cannot be streamed"),
        (lambda m: m.generate(["a", "a" * 9000]), weir.ContextOverflowError, "8,?192"),
        (lambda m: m.generate("\ud800"), UnicodeEncodeError, "surrogate"),
        (lambda m: m.generate([1, 2]), TypeError, "must be a str, not int"),
        (lambda m: m.detokenize([10**6]), ValueError, "1000000"),
        (lambda m: m.score("a"), ValueError, "two tokens"),
        (lambda m: m.decide("a", {}), ValueError, "question"),
        (lambda _: weir.load("random:tiny", quant="q5"), ValueError, "not one of auto, q8"),
        (lambda _: weir.load("random:tiny", threads=-1), ValueError, "threads"),
        (lambda _: weir.load("/no/such/folder"), weir.ModelError, "/no/such/folder"),
    ],
)
def test_a_mistake_raises_an_ordinary_exception(tiny, call, error, words):
    with pytest.raises(error, match=words):
        call(tiny)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    weir.load("random:tiny", cache_dir="~/kept").close()
    assert (tmp_path / "kept/pages").is_dir()


def test_notices_are_logged_and_progress_is_reported(caplog, tmp_path):
    calls = []
    options = {"cache_size": 0, "cache_dir": tmp_path, "context": 64}
    model = weir.load("random:tiny", progress=lambda *call: calls.append(call), **options)
    assert model.info.context == 64
    assert any("--cache-dir is not used" in message for message in caplog.messages)
    assert calls[-1] == ("loading", calls[-1][2], calls[-1][2])


def test_a_trained_model_calls_tools_and_reads_their_results(practice):
    options = {"tools": [{"type": "function", "function": WEATHER}], **GREEDY}
    messages = user("What is the weather in Oslo and Lima?")
    reply = practice.chat(messages, **options)
    assert [call.arguments for call in reply.tool_calls] == [{"city": "Oslo"}, {"city": "Lima"}]
    messages.append(reply.message)
    for call, sky in zip(reply.tool_calls, ["cloudy", "windy"], strict=True):
        messages.append({"role": "tool", "tool_call_id": call.id, "content": sky})
    assert practice.chat(messages, **options).text == "It is cloudy and windy."


def test_a_trained_model_reasons_and_sees(practice, tmp_path):
    reply = practice.chat("What is the capital of Peru?", think=True, **GREEDY)
    assert ("Peru" in reply.reasoning, reply.text) == (True, "The capital of Peru is Lima.")
    Image.new("RGB", (64, 64), "red").save(tmp_path / "red.png")
    parts = [{"type": "image", "image": tmp_path / "red.png"}]
    parts.append({"type": "text", "text": "What colour is this?"})
    assert practice.chat(user(parts), **GREEDY).text == "It is red."


def test_the_manuals_examples_run_and_pass_the_type_checker(assets, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "photo.jpg")
    model = assets / "practice-model/model"
    script = "".join(
        examples("README.md", "python", model) + examples("docs/python.md", "python", model)
    )
    (tmp_path / "examples.py").write_text(script)
    subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, env=ENVIRONMENT, check=True)
    checker = [sys.executable, "-m", "mypy", tmp_path / "examples.py"]
    subprocess.run(checker, cwd=ROOT, check=True)


def test_the_type_hints_name_every_option_of_the_tables():
    rows = re.findall(r'row\("(\w+)", &(\w)::', (ROOT / "src/base/option_tables.h").read_text())
    hints = {"S": weir.Options.__annotations__, "E": weir.LoadOptions.__annotations__}
    # `draft` takes a model's name too.
    assert [name for name, table in rows if name not in hints[table]] == ["draft_model"]


def test_a_batch_is_an_iterator_over_a_file_or_endless_rows(tiny, tmp_path):
    options = LETTERS | {"max_tokens": 5, "seed": 2}
    (tmp_path / "rows.csv").write_text("Land;n\nPeru;1\nChad;2\n", "utf-16")
    alone = [tiny.chat(f"See {land}", **options).text for land in ("Peru", "Chad")]
    results = list(tiny.batch(tmp_path / "rows.csv", "See {land}", **options))
    assert [(each.row, each.output) for each in results] == list(enumerate(alone, 1))
    endless = tiny.batch(itertools.cycle([{"land": "Peru"}, {}]), "See {land}", **options)
    first, second = itertools.islice(endless, 2)
    assert (first.input, first.output, second.output) == ({"land": "Peru"}, alone[0], None)
    assert "no 'land'" in second.error
    (decided,) = tiny.batch(["A state"], questions=QUESTIONS)
    assert decided.output["true"]["noul"] == tiny.decide("A state", QUESTIONS).answers["true"].noul
    with pytest.raises(ZeroDivisionError):
        list(tiny.batch((str(1 / n) for n in (1, 0)), **options))
    with pytest.raises(weir.ArgumentError, match="no column 'town'"):
        tiny.batch(tmp_path / "rows.csv", "See {town}")
