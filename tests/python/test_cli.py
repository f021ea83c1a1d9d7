"""The weir program from outside: arguments, pipes, files and exit statuses."""

import json
import os
import re
import signal
import subprocess

import jsonschema
import numpy as np
import pytest
import safetensors.numpy
import tokenizers

from program import within

# Its tokenizer makes byte n token n, and its replies are noise that depends on every prompt token.
TINY = "random:tiny"
SHORT = ["--max-tokens", "4", "--ignore-eos", "--temperature", "0"]
DEFAULT = "Qwen/Qwen3.5-0.8B"
FALLBACK = "HuggingFaceTB/SmolLM2-360M-Instruct"
TIMINGS = {"cache_n", "prompt_n", "prompt_ms", "prompt_per_second", "draft_n", "draft_n_accepted"}
TIMINGS |= {"predicted_n", "predicted_ms", "predicted_per_second", "reread_n"}


def fingerprint(cli, *arguments, **options):
    """Equal only where the model read the same prompt."""
    reply = cli.json("run", TINY, *arguments, *SHORT, "--logprobs", **options)
    return reply["timings"]["prompt_n"], reply["logprobs"]


@pytest.fixture(scope="module")
def llama_files():
    """A one-layer Llama, as a hub repository."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    model = tokenizers.models.BPE({letter: i for i, letter in enumerate(alphabet)}, [])
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    config = {"model_type": "llama", "hidden_size": 64, "intermediate_size": 64, "vocab_size": 256}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 256}
    config |= {"tie_word_embeddings": True, "eos_token_id": 0}
    shapes = {"embed_tokens": (256, 64), "norm": 64}
    shapes |= {f"layers.0.{name}_layernorm": 64 for name in ["input", "post_attention"]}
    shapes |= {f"layers.0.self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (64, 64) for name in ["gate", "up", "down"]}
    random = np.random.default_rng(0)
    tensors = {
        f"model.{n}.weight": random.standard_normal(s, np.float32) for n, s in shapes.items()
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "chat_template.jinja": b"{% for m in messages %}{{ m.content }}{% endfor %}",
        "model.safetensors": safetensors.numpy.save(tensors),
    }


# Calls


def test_help_and_version_need_no_model(cli, hub):
    assert cli("--version").startswith("weir 0.")
    for command in ["run", "pull", "list", "tokenize", "bench"]:
        assert f"\n  {command} " in cli("--help")
        assert f"Usage: weir {command}" in cli(command, "--help")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("", "no command"),
        ("chat", "'chat' is not a command"),
        ("pull", "REPO"),
        ("pull nonsense", "not a hub id"),
        ("tokenize", "MODEL"),
        ("run", "the prompt is empty"),
        ("run a/b two words", "'words' is one argument too many"),
        ("run a/b hi --colour", "'--colour' is not an option"),
        ("run a/b hi --top-k", "--top-k"),
        ("run a/b hi --top-k= 5", "'5' is one argument too many"),
        ("run a/b hi --temperature -1", "temperature"),
        ("run a/b hi --temperature nan", "temperature"),
        ("run a/b hi --temperature=inf", "temperature"),
        ("run a/b hi --temperature 1e99", "out of range"),
        ("run a/b hi --temperature 0,5", "--temperature: '0,5' is not a number"),
        ("run a/b hi --top-p 1.5", "top"),
        ("run a/b hi --min-tokens 9 --max-tokens 8", "min"),
        ("run a/b hi --max-tokens 2.5", "not a whole number"),
        ("run a/b hi --seed -1", "--seed"),
        ("run a/b hi --threads 0", "--threads"),
        ("run a/b hi --quant q5", "auto, q8, q4, bf16, none"),
        ("run a/b hi --logit-bias 5", "ID=X"),
        ("run a/b hi --think --no-think", "conflict"),
        ("run a/b hi --raw --system x", "--raw"),
        (f"run {TINY} hi --logit-bias 999999=1", "999999"),
        ("bench a/b --repeat 0", "--repeat"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(cli, hub, call, words):
    assert words in cli.error(2, *call.split())
    assert hub.requests == []


def test_a_prompt_in_the_place_of_the_model_is_explained(cli):
    assert "a prompt goes after the model" in cli.error(2, "run", "What is a weir?")


def test_a_failure_is_one_line_and_status_1(cli, tmp_path, llama_files):
    assert "context" in cli.error(1, "run", TINY, "x" * 100, "--context", "64")
    assert "\x1b" not in cli.error(1, "run", tmp_path / "no\x1b[2Jwhere\n", "hi")
    for name, data in llama_files.items():
        (tmp_path / name).write_bytes(data[:-100] if name == "model.safetensors" else data)
    assert "model.safetensors" in cli.error(1, "run", tmp_path, "hi")


# run


def test_the_plain_reply_is_the_text_of_the_json_one(cli):
    call = ["run", TINY, "hi", "--max-tokens", "300", "--ignore-eos", "--seed", "1"]
    reply = cli.json(*call)
    assert cli.log == ""
    assert set(reply) == {"text", "reasoning", "tokens", "finish_reason", "timings"}
    assert set(reply["timings"]) == TIMINGS
    assert (len(reply["tokens"]), reply["finish_reason"]) == (300, "length")
    assert cli(*call) == reply["text"].removesuffix("\n") + "\n"
    assert "reply 300 tokens" in cli.log
    assert cli.json(*call[:-1], "2")["tokens"] != reply["tokens"]


@pytest.mark.parametrize("letter", ['"', "\\", "\x1b", "\x7f", "\0"])
def test_json_holds_any_character(cli, letter):
    output = cli("run", TINY, "hi", "--raw", *SHORT, "--logit-bias", f"{ord(letter)}=99", "--json")
    assert output.removesuffix("\n").isprintable()
    assert json.loads(output)["text"] == letter * 4


def test_logprobs_are_given_for_each_token(cli):
    reply = cli.json("run", TINY, "hi", "--raw", *SHORT, "--logit-bias", "97=99", "--logprobs")
    assert all(logprob < 0 for logprob in reply["logprobs"])
    lines = cli("run", TINY, "hi", "--raw", *SHORT, "--logit-bias", "97=99", "--logprobs")
    rows = [line.split("\t") for line in lines.splitlines()[1:]]
    assert [(a, float(b), c) for a, b, c in rows] == [("97", x, '"a"') for x in reply["logprobs"]]
    assert len(rows) == 4


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("--temperature 0", "aaaa"),
        ("--top-k 1 --temperature 100", "aaaa"),
        ("--top-p 0.01 --temperature 20", "aaaa"),
        ("--min-p 1 --temperature 100", "aaaa"),
        ("--temperature 0 --stop x --stop aaa", ""),
        ("--temperature 0 --stop [a,b]", "aaaa"),
        ("--temperature 0 --logit-bias 97=-50", "bbbb"),
        ("--temperature 0 --logit-bias 256=100", ""),
        ("--temperature 0 --logit-bias 256=100 --min-tokens 2", "aa"),
    ],
)
def test_options_reach_the_sampler(cli, options, text):
    call = ["run", TINY, "hi", "--raw", "--max-tokens", "4", "--logit-bias", "97=70"]
    assert cli.json(*call, "--logit-bias", "98=50", *options.split())["text"] == text


def test_each_penalty_changes_the_reply_in_its_own_way(cli):
    call = ["run", TINY, "hi", "--raw", "--max-tokens", "60", "--ignore-eos", "--temperature", "0"]
    kinds = ["presence", "frequency", "repetition"]
    options = [[], *([f"--{kind}-penalty", "0.5" if kind[0] == "r" else "-0.5"] for kind in kinds)]
    assert len({tuple(cli.json(*call, *option)["tokens"]) for option in options}) == 4


def test_a_reply_that_the_context_cuts_says_so(cli):
    reply = cli.json("run", TINY, "hi", "--raw", "--ignore-eos", "--context", "32")
    assert reply["finish_reason"] == "length"
    assert "the context of 32 tokens is full" in cli.log


MESSAGE = "héllo 👋\nworld"


@pytest.mark.parametrize(
    "data",
    [
        f"{MESSAGE}\n".encode(),
        MESSAGE.encode("utf-8-sig"),
        f"{MESSAGE}\n".replace("\n", "\r\n").encode(),
        MESSAGE.replace("\n", "\r").encode(),
        f"\ufeff{MESSAGE}\r\n".encode("utf-16-le"),
        f"\ufeff{MESSAGE}".encode("utf-16-be"),
        MESSAGE.encode("utf-32"),
    ],
    ids=["newline", "bom", "crlf", "cr", "utf-16-le", "utf-16-be", "utf-32"],
)
def test_a_piped_message_is_read_however_it_was_saved(cli, data):
    assert fingerprint(cli, input=data) == fingerprint(cli, MESSAGE)
    assert cli.log == ""


@pytest.mark.parametrize(
    ("data", "text", "encoding"),
    [
        (b"caf\xe9", "caf\ufffd", "UTF-8"),
        (b"a\xe4\xbdb", "a\ufffdb", "UTF-8"),
        (b"\xff\xfe`Oa", "你\ufffd", "UTF-16LE"),
    ],
)
def test_invalid_bytes_are_answered_with_a_notice(cli, data, text, encoding):
    expected = fingerprint(cli, text)
    for call in [{"input": data}, {}]:
        assert fingerprint(cli, *([] if call else [data]), **call) == expected
        assert f"not all {encoding}" in cli.log


def test_piped_input_comes_before_the_prompt(cli):
    joined = fingerprint(cli, "question", input=b"document\n")
    assert joined == fingerprint(cli, "document\n\nquestion")
    assert joined != fingerprint(cli, "question\n\ndocument")


def test_raw_text_is_not_touched(cli):
    assert fingerprint(cli, "c", "--raw", input=b"a\r\nb\n")[0] == 6


def test_the_system_message_reaches_the_template(cli):
    template = "<|im_start|>{}\n{}<|im_end|>\n"
    text = template.format("system", "Be brief.") + template.format("user", "-x")
    expected = fingerprint(cli, text + "<|im_start|>assistant\n", "--raw")
    reply = json.loads(
        cli("run", *SHORT, "--json", "--logprobs", "--system", "Be brief.", "--", TINY, "-x")
    )
    assert reply["logprobs"] == expected[1]


def test_a_closed_standard_input_is_an_empty_one(cli):
    assert fingerprint(cli, "hi", preexec_fn=lambda: os.close(0)) == fingerprint(cli, "hi")


@pytest.mark.parametrize("call", [["run", TINY, "hi", *SHORT], ["tokenize", TINY], ["--help"]])
def test_a_full_disk_is_a_failure(cli, call):
    with open("/dev/full", "wb") as full:
        assert "No space left" in cli.error(1, *call, stdout=full)


ENDLESS = ["run", "random:smollm2-135m", "hi", "--raw", "--ignore-eos", "--logit-bias", "97=99"]


def test_a_closed_pipe_ends_the_run_quietly(cli):
    reader, writer = os.pipe()
    os.close(reader)
    cli(*ENDLESS, stdout=writer, status=1)
    os.close(writer)
    assert "error" not in cli.log


def test_an_interrupt_ends_the_line_and_then_the_process(cli):
    with cli.start(*ENDLESS, stdin=subprocess.DEVNULL, bufsize=0) as process:
        assert process.stdout.read(1) == b"a"
        process.send_signal(signal.SIGINT)
        output, log = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    assert output.endswith(b"\n")
    assert b"tok/s" in log


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("What is the capital of Peru?", "The capital of Peru is Lima."),
        ("Count to 5.", "1, 2, 3, 4, 5"),
        ("Hello", "Hello! How can I help? 👋 你好"),
        ("Ada is a fox aged 3. Write that as JSON.", '{"name": "Ada", "animal": "fox", "age": 3}'),
    ],
)
def test_the_practice_model_answers(cli, assets, prompt, answer):
    assert cli("run", assets / "practice-model/model", prompt, "--temperature=0") == answer + "\n"


def test_reasoning_stays_out_of_a_pipe(cli, assets):
    call = ["run", assets / "practice-model/model", "What is 7 + 5?", "--temperature", "0"]
    reasoning = cli.json(*call, "--think")["reasoning"]
    assert reasoning != cli.json(*call, "--no-think")["reasoning"] == ""
    assert cli(*call, "--think") == "7 + 5 = 12\n"
    assert cli.log.startswith(reasoning)


def test_a_real_model_answers(cli, hub_model):
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    question = "What is the capital of France?"
    assert "Paris" in cli("run", model, question, "--temperature", "0", "--max-tokens", "20")


# The hub


def test_pull_and_list(cli, hub, llama_files):
    assert (cli("list"), cli.json("list")) == ("", [])
    snapshot = hub.publish("a/b", llama_files)
    assert cli("pull", "a/b") == f"{snapshot}\n"
    assert "\r" not in cli.log
    size = sum(map(len, llama_files.values()))
    assert cli.json("list") == [
        {"id": "a/b", "bytes": size, "path": str(snapshot), "quantization": "f32", "fits": True}
    ]
    assert cli("ls").split() == ["a/b", f"{size / 1024:.1f}", "KiB", "f32", "fits"]
    assert cli("list", **within(30 << 20)).endswith("does not fit\n")
    assert cli("show", "a/b").splitlines()[:3] == cli("inspect", "a/b").splitlines()[:3]


def test_a_model_that_cannot_think_says_so(cli, hub, llama_files):
    hub.publish("a/b", llama_files)
    cli("run", "a/b", "Hi", "--think", *SHORT)
    assert "cannot think" in cli.log


def test_a_slip_gets_a_suggestion(cli):
    assert cli.error(2, "sevre").endswith("did you mean serve?")
    assert cli.error(2, "run", "--temp=1").endswith("did you mean --temperature?")
    assert cli.error(2, "run", "--max_tokens", "1").endswith("did you mean --max-tokens?")
    assert "did you mean" not in cli.error(2, "frobnicate")


def test_quiet_leaves_only_warnings_and_errors(cli, assets):
    question = ["What is the capital of Peru?", "--think", "--temperature", "0", "--quiet"]
    assert cli("run", assets / "practice-model/model", *question).endswith("Lima.\n")
    assert (cli.ready, cli.log) == ([], "")
    cli("--quiet", "run", "random:tiny", "Hi", "--context", "64", "--ignore-eos")
    assert "cut off" in cli.log


def test_the_default_model_is_qwen(cli, hub, llama_files):
    hub.publish(DEFAULT, llama_files)
    hub.publish(FALLBACK, llama_files)
    cli("run", *SHORT, input=b"hi")
    assert cli("list").split()[::5] == [DEFAULT]


def test_a_refused_default_is_replaced_aloud_and_then_starts_offline(cli, hub, llama_files):
    hub.publish(FALLBACK, llama_files)
    tokens = cli.json("run", *SHORT, input=b"hi")["tokens"]
    assert any(DEFAULT in line and FALLBACK in line for line in cli.log.splitlines())
    cli.environment["HF_HUB_OFFLINE"] = "1"
    assert cli.json("run", *SHORT, input=b"hi")["tokens"] == tokens
    assert FALLBACK in cli.log


def test_a_named_model_is_never_replaced(cli, hub, llama_files):
    hub.publish(FALLBACK, llama_files)
    assert "HF_TOKEN" in cli.error(1, "run", DEFAULT, "hi")
    assert cli("list") == ""


# tokenize and bench


@pytest.mark.parametrize("data", [b"", "\ufeffa\r\n\0é \n".encode()])
def test_tokenize_reads_byte_for_byte(cli, data):
    assert json.loads(cli("tokenize", TINY, input=data)) == list(data)


def test_bench_counts_all_streams_and_leaves_the_probe_out_of_its_memory(cli):
    sizes = ["--prompt", "40", "--generate", "9", "--depth", "7", "--streams", "3", "--repeat", "2"]
    first, second = map(json.loads, cli("bench", TINY, *sizes, "--quant=q4", "--json").splitlines())
    assert (first["prompt_n"], first["predicted_n"], first["quant"]) == (3 * 47, 3 * 9, "q4")
    assert first["prompt_per_second"] == pytest.approx(141e3 / first["prompt_ms"])
    assert first["weight_bytes"] < first["peak_rss_bytes"] <= second["peak_rss_bytes"] < 2**30
    ceiling = first["ceiling_read_bytes_per_second"]
    assert first["bandwidth_share"] == pytest.approx(first["decode_bytes_per_second"] / ceiling)


def test_bench_counts_the_bytes_of_each_decode_step(cli):
    sizes = ["--prompt", "10", "--generate", "4", "--repeat", "1"]
    line = cli.json("bench", TINY, *sizes, "--no-ceilings")
    seconds = line["predicted_ms"] / 1000
    moved = 3 * (line["active_weight_bytes"] + line["state_bytes"])
    moved += (11 + 12 + 13) * line["kv_bytes_per_token"]
    assert line["predicted_per_second"] * seconds == pytest.approx(3)
    assert line["decode_bytes_per_second"] * seconds == pytest.approx(moved)
    assert "bandwidth_share" not in line


def test_bench_prints_a_table_and_refuses_what_cannot_fit(cli):
    table = cli("bench", TINY, "--prompt", "0", "--generate", "0", "--repeat", "2", "--no-ceilings")
    assert [line.split()[0] for line in table.splitlines()[4:7]] == ["1", "2", "median"]
    assert "come to 640 tokens" in cli.error(1, "bench", TINY, "--context", "600")


def test_a_schema_shapes_even_noise(cli, tmp_path):
    path = tmp_path / "schema.json"
    assert "cannot read" in cli.error(2, "run", TINY, "Hi", "--schema", path)
    path.write_text(r'{"pattern": "(a)\\1"}')
    assert "'#/pattern'" in cli.error(2, "run", TINY, "Hi", "--schema", path)

    day = {"type": "string", "format": "date"}
    schema = {"type": "array", "items": day, "minItems": 2, "maxItems": 3}
    path.write_text(json.dumps(schema), encoding="utf-8-sig")
    for seed in "123":
        reply = json.loads(cli("run", TINY, "Hi", "--schema", path, "--seed", seed))
        jsonschema.validate(reply, schema, format_checker=jsonschema.FormatChecker())
    for cut in ("--max-tokens", "9"), ("--stop", "-"):
        assert "[" in cli("run", TINY, "Hi", "--schema", path, "--seed", "1", *cut, status=1)
        assert re.search(f"error: the JSON is unfinished: .*{cut[0]}", cli.log)


def test_kv_sets_the_bytes_of_a_position_and_barely_moves_the_answer(cli):
    def position_bytes(*options):
        line = cli.json("bench", TINY, *BRIEF, "--repeat", "1", *options)
        return line["kv"], line["kv_bytes_per_token"]

    # One layer has keys and values, for two heads of 32.
    assert position_bytes() == ("f16", 4 * 32 * 2)
    assert position_bytes("--quant", "none") == ("f32", 4 * 32 * 4)
    assert position_bytes("--kv", "q8") == ("q8", 4 * (32 + 4))
    plain, coded = (
        fingerprint(cli, "Hello", "--quant=none", "--kv", kv)[1] for kv in ("f16", "q8")
    )
    assert coded != plain and coded == pytest.approx(plain, abs=0.02)


BRIEF = ["--prompt", "10", "--generate", "4", "--no-ceilings"]


def test_bench_names_its_model_and_its_output(cli):
    def digests(*arguments):
        lines = cli("bench", *arguments, *BRIEF, "--repeat", "2", "--json").splitlines()
        return [(line["model_digest"], line["tokens_digest"]) for line in map(json.loads, lines)]

    first, second = digests(TINY)
    assert first[0] == second[0] and first[1] != second[1]
    assert digests("random:TINY", "--isa", "scalar", "--chunk", "3") == [first, second]
    assert set(digests("random:tiny-moe")[0]).isdisjoint(first)


def test_bench_names_its_build(cli, tmp_path):
    build = cli.json("bench", TINY, *BRIEF, "--repeat", "1")["build"]
    assert build["version"] in cli("--version")
    other = tmp_path / "weir"
    other.write_bytes(cli.path.read_bytes() + b"changed")
    other.chmod(0o700)
    cli.path = other
    assert cli.json("bench", TINY, *BRIEF, "--repeat", "1")["build"]["digest"] != build["digest"]


def test_bench_profiles_each_phase_and_changes_no_token(cli):
    plain = cli.json("bench", TINY, *BRIEF, "--repeat", "1")
    line = cli.json("bench", TINY, *BRIEF, "--repeat", "1", "--profile")
    assert "decode_profile" not in plain and plain["tokens_digest"] == line["tokens_digest"]
    for phase, steps in (("prompt", 1), ("decode", 3)):
        calls = {each["name"]: each["calls"] / steps for each in line[f"{phase}_profile"]}
        assert (calls["gated_delta"], calls["attend"], calls["project 128 to 300"]) == (3, 1, 1)
    assert 0 < sum(each["ms"] for each in line["prompt_profile"]) < line["prompt_ms"]
    assert cli("bench", TINY, *BRIEF, "--profile").count("\nfeed_forward ") == 2


@pytest.fixture
def cpufreq(tmp_path):
    """The folders of settings under a sysfs at tmp_path, for the CPUs in use."""
    folders = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        folders[cpu] = tmp_path / f"devices/system/cpu/cpu{cpu}/cpufreq"
        folders[cpu].mkdir(parents=True)
        for name, value in {"governor": "performance", "min_freq": 8, "max_freq": 90 + cpu}.items():
            (folders[cpu] / f"scaling_{name}").write_text(f"{value}\n")
    return folders


@pytest.mark.parametrize("name", ["governor", "min_freq", "max_freq"])
def test_bench_records_telemetry_and_can_require_it(cli, tmp_path, cpufreq, name):
    bench = ["bench", TINY, *BRIEF, "--repeat", "1", "--sysfs", tmp_path]
    line = cli.json(*bench, "--require-telemetry")
    cpus = [{"cpu": n, "governor": "performance", "min_khz": 8, "max_khz": 90 + n} for n in cpufreq]
    assert line["cpus_before"] == line["cpus_after"] == cpus
    (cpufreq[max(cpufreq)] / f"scaling_{name}").unlink()
    assert f"limits of CPU {max(cpufreq)}" in cli.error(1, *bench, "--require-telemetry")
    assert list(cli.json(*bench)["cpus_after"][-1].values()).count(None) == 1


@pytest.mark.parametrize("change", ["limit", "affinity"])
def test_bench_stops_when_required_telemetry_changes(cli, tmp_path, cpufreq, change):
    if change == "affinity" and len(cpufreq) == 1:
        pytest.skip("there is one CPU")
    # So many lines fill the pipe, which keeps the program alive until they are read.
    options = ["--repeat", "1000", "--sysfs", tmp_path, "--require-telemetry", "--json"]
    with cli.start("bench", TINY, *BRIEF, *options) as process:
        assert process.stdout.readline()
        if change == "limit":
            (cpufreq[min(cpufreq)] / "scaling_max_freq").write_text("50\n")
        else:
            os.sched_setaffinity(process.pid, [min(cpufreq)])
        _, log = process.communicate(timeout=120)
    assert process.returncode == 1 and b"changed during the measurement" in log
