"""Sends `weir serve` each kind of request at a large size and at ten times that.

    python3 bench/growth.py [--template FILE...] [--only WORD...]

Each request meets a new server, on loopback, with one thread and a slight random model. The table
gives the processor time that the server took, and how far its peak memory rose. The script fails
where either grows faster than the job needs. It uses Qwen's templates if scripts/assets has
fetched them, and needs only the standard library.
"""

import argparse
import json
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slight_model
from serve import serving
from servers import Server
from slight_model import ATTENTION, DELTA, HANZI, LONG_TOKEN, WORDS

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parents[1]
CHAT = "/v1/chat/completions"
MEGABYTE = 10**6

SLACK = 2  # For noise, for caches that a larger job outgrows, and for buffers that double.
LEAST_SECONDS = 0.03  # A smaller figure is mostly noise, and counts as this.
LEAST_BYTES = 4 << 20
MOST_COPIES = 16  # Memory for each byte of a request and its response, where text is the job.


def prose(size: int) -> str:
    return "".join(" " + word for word in random.Random(size).choices(WORDS, k=size // 5))


TEXTS: dict[str, Callable[[int], str]] = {
    "prose": prose,
    "one word": lambda size: prose(size * 5 // 4).replace(" ", ""),
    "spaces": lambda size: "a" + " " * size + "b",
    "digits": lambda size: "0123456789" * (size // 10),
    "CJK": lambda size: "".join(random.Random(size).choices(HANZI, k=size // 3)),
}


def chat(text: str = "Go.", **more: Any) -> Json:
    messages = [{"role": "user", "content": text}]
    return {
        "messages": messages,
        "max_tokens": 1,
        "temperature": 0,
        "enable_thinking": False,
    } | more


def call(number: int, arguments: Json) -> Json:
    function = {"name": "tool_0", "arguments": json.dumps(arguments)}
    calls = [{"id": f"c{number}", "type": "function", "function": function}]
    return {"role": "assistant", "reasoning_content": prose(40), "tool_calls": calls}


def conversation(count: int) -> list[Json]:
    """An agent's: a request, a call, its result and an answer, over and over."""

    def message(i: int) -> Json:
        role = ["user", "call", "tool", "assistant"][i % 4] if i + 1 < count else "user"
        if role == "call":
            return call(i, {"path": prose(20 + i % 7 * 5), "lines": [1, i]})
        result = {"tool_call_id": f"c{i - 1}"} if role == "tool" else {}
        return {"role": role, "content": f"{i}{prose(100)}"} | result

    return [message(i) for i in range(count)]


def tools(count: int, strict: bool = False) -> list[Json]:
    """No two have the same schema, and every value has a bounded length."""

    def schema(i: int) -> Json:
        def text(**more: Any) -> Json:
            return {"type": "string", "maxLength": 30 + i % 20} | more

        def record(**properties: Json) -> Json:
            closed = {"required": list(properties), "additionalProperties": False}
            return {"type": "object", "properties": properties} | closed

        return record(
            path=text(description=prose(60)),
            mode={"enum": WORDS[i : i + 5]},
            ticket=text(pattern=f"^{WORDS[i]}-[0-9]{{1,6}}$"),
            limit={"type": "integer", "minimum": 1, "maximum": 100 + i},
            link=text(format="uri"),
            owner=record(mail=text(format="email"), since=text(format="date-time")),
            tags={"type": "array", "items": text(), "maxItems": 2},
        )

    functions = [
        {"name": f"tool_{i}", "description": prose(100), "parameters": schema(i), "strict": strict}
        for i in range(count)
    ]
    return [{"type": "function", "function": function} for function in functions]


def decision(options: int, questions: int = 1) -> Json:
    criteria = {word: prose(20) for word in WORDS[:options]}
    asked = {
        f"q{i}": {"type": "choice", "instructions": WORDS[i], "criteria": criteria}
        for i in range(questions)
    }
    return {"state": prose(5000), "questions": asked}


def repeating(token: str, count: int, **more: Any) -> Json:
    """The model is made to write that one token, wherever a grammar lets it."""
    bias = {str(slight_model.tokenizer()["model"]["vocab"][token]): 100}
    return chat(max_tokens=count, logit_bias=bias, stream=True) | more


def long_reply(size: int, **more: Any) -> Json:
    return repeating(LONG_TOKEN, size // len(LONG_TOKEN), **more)


def long_call(size: int) -> Json:
    schema = {"properties": {"text": {"type": "string"}}, "required": ["text"]}
    tool = {"type": "function", "function": {"name": "write", "parameters": schema, "strict": True}}
    return long_reply(size, tools=[tool], tool_choice="required")


def past_call(size: int) -> Json:
    result = {"role": "tool", "tool_call_id": "c0", "content": "Done."}
    return {"messages": [*chat()["messages"], call(0, {"text": prose(size)}), result]}


@dataclass
class Case:
    name: str
    size: int  # The larger of the two.
    body: Callable[[int], Json]
    path: str = CHAT
    status: int = 200
    attends: bool = False  # Then its time may grow as the square of its size.
    is_text: bool = False  # Then its memory is held to MOST_COPIES.
    templated: bool = False  # Then it runs on every template, and otherwise on the first.


def cases() -> Iterator[Case]:
    def text_case(name: str, body: Callable[[int], Json], path: str = CHAT, **more: Any) -> Case:
        return Case(f"Bytes {name}", 10 * MEGABYTE, body, path, is_text=True, **more)

    def of_text(make: Callable[[int], str]) -> Callable[[int], Json]:
        return lambda size: chat(make(size))

    def plain(count: int) -> list[Json]:
        return [{"role": ["assistant", "user"][i % 2], "content": prose(100)} for i in range(count)]

    yield Case("Tokens of context", 128_000, lambda n: chat(prose(5 * n)), attends=True)
    yield Case("Tokens of context, no attention", 128_000, lambda n: chat(prose(5 * n)))
    yield Case("Tokens of a streamed reply", 128_000, lambda n: repeating("x", n))
    scored: Json = {"stream": False, "logprobs": True, "top_logprobs": 20}
    yield Case(
        "Tokens with 20 scores each", 10_000, lambda n: repeating("x", n, **scored), is_text=True
    )
    yield Case("Messages", 2000, lambda n: chat(messages=conversation(n)), templated=True)
    yield Case("Messages, Anthropic's", 2000, lambda n: chat(messages=plain(n)), "/v1/messages")
    responses = "/v1/responses"
    yield Case(
        "Messages, Responses",
        2000,
        lambda n: {"input": plain(n), "max_output_tokens": 1},
        responses,
    )
    yield Case("Tools", 200, lambda n: chat(tools=tools(n)), templated=True)
    forced: Json = {"tool_choice": "required", "max_tokens": 100}
    yield Case("Tools, forced", 200, lambda n: chat(tools=tools(n), **forced))
    yield Case("Tools, strict and forced", 200, lambda n: chat(tools=tools(n, True), **forced))
    yield Case("Options of a decision", 255, decision, "/v1/systemone")
    yield Case("Questions of a decision", 1000, lambda n: decision(2, n), "/v1/systemone")
    for name, make in TEXTS.items():
        yield text_case(f"of {name}", of_text(make), "/tokenize", templated=name == "prose")
    yield Case("Bytes of a refused prompt", 30 * MEGABYTE, of_text(prose), status=400, is_text=True)
    yield text_case("of a past call's argument", past_call, "/tokenize", templated=True)
    yield text_case("of a streamed call's argument", long_call)
    yield text_case("of a streamed reply", long_reply)
    near_misses = ["x" * length + "y" for length in (1, 100, 1000, 4000)]
    yield text_case("searched for stop strings", lambda n: long_reply(n, stop=near_misses))


@dataclass
class Cost:
    seconds: float
    memory: int
    traffic: int  # The bytes of the request and its response.


def processor_seconds(server: Server) -> float:
    user, system = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(weir: str, model: Path, case: Case, size: int) -> Cost:
    body = json.dumps(case.body(size), ensure_ascii=False).encode()
    settings = argparse.Namespace(weir=weir, model=model, clients=4, options=["--threads", "1"])
    with serving(settings) as server:
        server.post(CHAT, chat(tools=tools(1), tool_choice="required"))
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # The peak starts again from here.
        before, began = server.status("VmRSS"), processor_seconds(server)
        received = len(server.send(case.path, body, case.status))
        seconds = processor_seconds(server) - began
        return Cost(seconds, 1024 * (server.status("VmHWM") - before), len(body) + received)


def judge(case: Case, small: Cost, large: Cost) -> tuple[float, float, list[str]]:
    """The ratios of time and of memory, and what is wrong."""
    slower = max(large.seconds, LEAST_SECONDS) / max(small.seconds, LEAST_SECONDS)
    larger = max(large.memory, LEAST_BYTES) / max(small.memory, LEAST_BYTES)
    faults = {
        "time": slower > SLACK * (100 if case.attends else 10),
        "memory": larger > SLACK * 10,
        "copies": case.is_text and large.memory > LEAST_BYTES + MOST_COPIES * large.traffic,
    }
    return slower, larger, [name for name, found in faults.items() if found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    qwen = sorted(ROOT.glob("build-assets/chat-templates/*.jinja"), reverse=True)
    parser.add_argument("--template", type=Path, nargs="+", default=qwen, help="Jinja files")
    parser.add_argument("--only", nargs="+", default=[""], help="words from the rows' names")
    parser.add_argument("--weir", default=str(ROOT / "build/weir"))
    arguments = parser.parse_args()
    templates = {path.stem: path.read_text() for path in arguments.template}
    templates = templates or {"plain": slight_model.TEMPLATE}
    chosen = [case for case in cases() if any(word in case.name for word in arguments.only)]
    if not chosen:
        parser.error("--only matches no row")

    print("| Size in | Template | Size | Seconds at a tenth | Seconds | Ratio", end=" ")
    print(f"| MiB at a tenth | MiB | Ratio | Too much |\n| --- | --- |{' --: |' * 7} --- |")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for case in chosen:
            for name in list(templates)[: None if case.templated else 1]:
                if not (model := Path(scratch, f"{name}-{case.attends}")).exists():
                    # The last layer would attend only from the last token.
                    layers = [ATTENTION if case.attends else DELTA, DELTA]
                    slight_model.write(model, layers, templates[name])
                sizes = case.size // 10, case.size
                small, large = (measure(arguments.weir, model, case, size) for size in sizes)
                slower, larger, faults = judge(case, small, large)
                failures += bool(faults)
                print(
                    f"| {case.name} | {name} | {case.size:,} "
                    f"| {small.seconds:.2f} | {large.seconds:.2f} | {slower:.1f} "
                    f"| {small.memory / 2**20:.0f} | {large.memory / 2**20:.0f} | {larger:.1f} "
                    f"| {', '.join(faults)} |",
                    flush=True,
                )
    if failures:
        raise SystemExit(f"in {failures} rows, time or memory grew faster than the job needs")


if __name__ == "__main__":
    main()
