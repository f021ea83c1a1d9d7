"""Replays a coding agent's conversation against `weir serve`, and against llama.cpp's server.

    python3 bench/replay.py MODEL_FOLDER --template FILE... [--rival llama-server --gguf FILE]

It starts each server itself, on loopback, and restarts it once. For every request it compares the
tokens that were computed with those after the longest prefix in common with that server's earlier
work. It fails if Weir computes more than 16 beyond that.

The model really writes each reply's reasoning, held to one digit so that any model will do and both
servers write the same. The client then supplies the tool call. It needs only the standard library.
"""

import argparse
import contextlib
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from servers import running

Json = dict[str, Any]
ALLOWANCE = 16
WORDS = ["the", "fox", "ran", "home", "and", "found", "a", "small", "red", "river", "stone", "tree"]


def in_common(one: list[int], other: list[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


@dataclass
class Turn:
    kind: str
    computed: int
    needed: int
    milliseconds: float


@dataclass
class Server:
    command: list[str]
    is_weir: bool
    post: Callable[[str, Json], Any] = field(init=False)
    earlier: list[list[int]] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)

    @contextlib.contextmanager
    def started(self) -> Iterator[None]:
        with running(self.command) as server:
            self.post = server.post
            yield

    def encode(self, text: str) -> list[int]:
        return list(self.post("/tokenize", {"content": text})["tokens"])

    def prompt(self, request: Json) -> list[int]:
        if self.is_weir:
            return list(self.post("/tokenize", request)["tokens"])
        return self.encode(self.post("/apply-template", request)["prompt"])

    def ask(self, kind: str, messages: list[Json], tools: list[Json], reasoning: int = 48) -> str:
        """The reply's reasoning."""
        request: Json = {"messages": messages, "chat_template_kwargs": {"enable_thinking": True}}
        request |= {"tools": tools} if tools else {}
        prompt = self.prompt(request)
        (digit,) = self.encode("7")
        request |= {"max_tokens": reasoning, "temperature": 0, "logit_bias": {str(digit): 100}}
        start = time.perf_counter()
        timings = self.post("/v1/chat/completions", request)["timings"]
        first_token = 1000 * (time.perf_counter() - start) - timings["predicted_ms"]
        read = timings["cache_n"] + timings["prompt_n"]
        if (read, timings["predicted_n"]) != (len(prompt), reasoning):
            raise SystemExit(f"a prompt of {len(prompt)} tokens was answered with {timings}")

        common = max((in_common(prompt, other) for other in self.earlier), default=0)
        if kind == "edit":
            (turn_start,) = self.encode("<|im_start|>")
            common = max(i for i in range(common) if prompt[i] == turn_start)
        self.earlier.append(prompt + [digit] * reasoning)
        self.turns.append(Turn(kind, timings["prompt_n"], len(prompt) - common, first_token))
        return "7" * reasoning


def replay(server: Server, keep_reasoning: bool) -> None:
    draw = random.Random(0)

    def prose(words: int) -> str:
        return " ".join(draw.choices(WORDS, k=words))

    def say(role: str, content: str, **more: Any) -> Json:
        return {"role": role, "content": content, **more}

    def reply(kind: str, content: str, **more: Any) -> None:
        reasoning = server.ask(kind, messages, tools)
        more |= {"reasoning_content": reasoning} if keep_reasoning else {}
        messages.append(say("assistant", content, **more))

    def tool_round(kind: str, number: int) -> None:
        arguments = json.dumps({"path": prose(3), "recursive": True, "lines": [1, number]})
        function = {"name": f"tool_{number % 4}", "arguments": arguments}
        reply(kind, "", tool_calls=[{"id": f"c{number}", "type": "function", "function": function}])
        messages.append(say("tool", prose(draw.randint(20, 120)), tool_call_id=f"c{number}"))

    kinds = {"path": "string", "recursive": "boolean", "lines": "array"}
    schema = {"type": "object", "properties": {k: {"type": v} for k, v in kinds.items()}}
    functions = [
        {"name": f"tool_{i}", "description": prose(30), "parameters": schema} for i in range(4)
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    messages = [say("system", prose(10)), say("user", "Go.")]
    with server.started():
        while (short := 4000 - len(server.prompt({"messages": messages, "tools": tools}))) > 0:
            messages[0]["content"] += " " + prose(short // 4 + 10)
        messages[1] = say("user", prose(40))
        kind = "first request"
        for number in range(30):
            tool_round(kind, number)
            kind = "tool round"
            if number % 3 == 2:
                side = [say("system", "Write a title for this."), say("user", prose(60))]
                server.ask("side request", side, [], reasoning=8)
            if number % 10 == 9:
                reply(kind, prose(30))
                messages.append(say("user", prose(60)))
                kind = "next user message"
        server.ask(kind, messages, tools)
        messages[-1] = say("user", messages[-1]["content"][:150] + " No, wait. " + prose(10))
        tool_round("edit", 30)
    with server.started():
        tool_round("after a restart", 31)


def report(title: str, servers: dict[str, Server]) -> None:
    columns = ["needed", "computed", "worst excess", "median ms to first token"]
    heads = [f"{name}: {column}" for name in servers for column in columns]
    print(f"\n{title}\n\n| Requests | {' | '.join(heads)} |\n| --- |{' --: |' * len(heads)}")
    kinds = [turn.kind for turn in servers["Weir"].turns]
    for kind in [*dict.fromkeys(kinds), "all"]:
        cells = []
        for server in servers.values():
            turns = [turn for turn in server.turns if kind in (turn.kind, "all")]
            cells += [sum(t.needed for t in turns), sum(t.computed for t in turns)]
            cells.append(max(t.computed - t.needed for t in turns))
            cells.append(round(median(t.milliseconds for t in turns)))
        print(f"| {kind} ({len(turns)}) | {' | '.join(map(str, cells))} |", flush=True)


def make_servers(arguments: argparse.Namespace, template: Path, scratch: Path) -> dict[str, Server]:
    (model := scratch / "model").mkdir()
    for path in arguments.model.iterdir():
        if path.name != "chat_template.jinja":
            (model / path.name).symlink_to(path.resolve())
    (model / "chat_template.jinja").symlink_to(template.resolve())
    threads = ["--threads", str(arguments.threads)]
    weir = [arguments.weir, "serve", str(model), "--cache-dir", str(scratch / "cache"), *threads]
    servers = {"Weir": Server(weir + arguments.options, is_weir=True)}
    if arguments.rival:
        rival = [arguments.rival, "-m", arguments.gguf, "-c", "32768", *threads]
        rival += ["--jinja", "--chat-template-file", str(template)]
        servers["llama-server"] = Server(rival, is_weir=False)
    return servers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path, help="a model's folder")
    parser.add_argument("--template", type=Path, nargs="+", required=True, help="Jinja files")
    parser.add_argument("--reasoning", nargs="+", choices=["kept", "dropped"])
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    parser.add_argument("--rival", help="the path of llama-server")
    parser.add_argument("--gguf", help="the same model, for the rival")
    parser.add_argument("--threads", type=int, default=2)
    arguments, options = parser.parse_known_args()
    arguments.options = options  # They go to `weir serve`.
    if bool(arguments.rival) != bool(arguments.gguf):
        parser.error("--rival and --gguf go together")

    excess = 0
    for template in arguments.template:
        for reasoning in arguments.reasoning or ["kept", "dropped"]:
            with tempfile.TemporaryDirectory() as scratch:
                servers = make_servers(arguments, template, Path(scratch))
                for server in servers.values():
                    replay(server, keep_reasoning=reasoning == "kept")
            report(f"{template.stem}, reasoning {reasoning}", servers)
            excess = max(excess, *(t.computed - t.needed for t in servers["Weir"].turns))
    if excess > ALLOWANCE:
        raise SystemExit(f"Weir computed {excess} tokens more than were needed in one turn")


if __name__ == "__main__":
    main()
