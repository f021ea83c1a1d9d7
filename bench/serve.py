"""Loads a `weir serve` of its own, on loopback, and prints what its clients see.

    python3 bench/serve.py MEASURE [MODEL] [--quant q4] ...

Options that it does not know go to `weir`. It needs only the standard library.
"""

import argparse
import contextlib
import itertools
import json
import random
import resource
import selectors
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from servers import PATIENCE, Server, running
from soak_traffic import hard_schema, many_questions, photograph

numbers = random.Random(0)


@dataclass
class Stream:
    """One streamed completion. Bytes are parsed afterwards, as the client shares the cores."""

    connection: socket.socket
    sent: float
    pieces: list[tuple[float, bytes]] = field(default_factory=list)
    done: bool = False

    def tokens(self) -> list[tuple[float, dict[str, Any]]]:
        """When each token's chunk was whole, and its choice."""
        found, rest = [], b""
        for moment, piece in self.pieces:
            *lines, rest = (rest + piece).split(b"\n")
            for line in lines:
                if line.startswith((b'data: {"error', b"HTTP/1.1 4", b"HTTP/1.1 5")):
                    raise SystemExit(b"".join(piece for _, piece in self.pieces[-3:]).decode())
                if line.startswith(b"data: {") and b'"finish_reason":null' in line:
                    found.append((moment, json.loads(line[6:])["choices"][0]))
        return found

    def times(self) -> list[float]:
        return [moment for moment, _ in self.tokens()]

    def duration(self) -> float:
        self.tokens()  # Which ends the program at an error.
        return self.pieces[-1][0] - self.sent


def connect(server: Server) -> socket.socket:
    return socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE)


def begin(server: Server, route: str, request: dict[str, Any]) -> Stream:
    streamed = {"ignore_eos": True, "temperature": 0, "stream": True}
    body = json.dumps(request if route == "systemone" else streamed | request)
    head = f"POST /v1/{route} HTTP/1.1\r\nConnection: close\r\nContent-Length: {len(body)}"
    stream = Stream(connect(server), time.perf_counter())
    stream.connection.sendall(f"{head}\r\n\r\n{body}".encode())
    return stream


def complete(server: Server, prompt: list[int], tokens: int, **settings: Any) -> Stream:
    return begin(server, "completions", {"prompt": prompt, "max_tokens": tokens} | settings)


def follow(streams: list[Stream], until: Callable[[], bool] = lambda: False) -> list[Stream]:
    with selectors.DefaultSelector() as selector:
        for stream in streams:
            selector.register(stream.connection, selectors.EVENT_READ, stream)
        while selector.get_map() and not until():
            if not (ready := selector.select(PATIENCE)):
                raise SystemExit(f"the server was silent for {PATIENCE} s")
            for key, _ in ready:
                piece = key.data.connection.recv(1 << 16)
                key.data.pieces.append((time.perf_counter(), piece))
                if not piece:
                    key.data.done = True
                    selector.unregister(key.fileobj)
                    key.data.connection.close()
    return streams


def prompt_of(length: int) -> list[int]:
    return [numbers.randrange(256) for _ in range(length)]


def serving(arguments: argparse.Namespace, *more: str) -> contextlib.AbstractContextManager[Server]:
    options = ["--streams", str(arguments.clients), *arguments.options, *more]
    return running([arguments.weir, "serve", arguments.model, *options])


def throughput(arguments: argparse.Namespace) -> None:
    """Decode speed as `weir bench` defines it: from when every stream has begun, to the end."""
    sizes = ["--prompt", arguments.prompt, "--generate", arguments.generate]
    sizes += ["--streams", arguments.clients, "--repeat", 1]
    bench = [arguments.weir, "bench", arguments.model, "--json", "--no-ceilings", *map(str, sizes)]
    shares = []
    with serving(arguments) as server:

        def rate(tokens: int) -> float:
            prompts = [prompt_of(arguments.prompt) for _ in range(arguments.clients)]
            times = [s.times() for s in follow([complete(server, p, tokens) for p in prompts])]
            first, end = max(t[0] for t in times), max(t[-1] for t in times)
            return sum(moment > first for t in times for moment in t) / (end - first)

        rate(8)
        for _ in range(arguments.repeat):
            direct = json.loads(subprocess.check_output([*bench, *arguments.options]))
            ceiling, served = direct["predicted_per_second"], rate(arguments.generate)
            shares.append(served / ceiling)
            print(f"weir bench {ceiling:.1f} tok/s, served {served:.1f} tok/s: {shares[-1]:.1%}")
    print(f"median {median(shares):.1%}")


def equality(arguments: argparse.Namespace) -> None:
    """Sampled text and log-probabilities, together and alone. No cached work is shared."""
    prompts = [prompt_of(arguments.prompt + i) for i in range(arguments.clients)]
    with serving(arguments) as server:

        def start(i: int, salt: str) -> Stream:
            settings = {"temperature": 1, "seed": i, "logprobs": 2, "cache_salt": salt}
            return complete(server, prompts[i], arguments.generate, **settings)

        together = follow([start(i, "together") for i in range(len(prompts))])
        alone = [follow([start(i, "alone")])[0] for i in range(len(prompts))]
    replies = [[choice for _, choice in stream.tokens()] for stream in together + alone]
    equal = sum(a == b for a, b in zip(replies, replies[len(prompts) :], strict=False))
    print(f"{equal} of {len(prompts)} replies of {min(map(len, replies))} tokens are equal")
    if equal != len(prompts):
        raise SystemExit(1)


def stall(arguments: argparse.Namespace) -> None:
    intrude(arguments, lambda server: complete(server, prompt_of(arguments.long), 1))


def photo(arguments: argparse.Namespace) -> None:
    def ask(server: Server) -> Stream:
        return begin(server, "chat/completions", photograph(numbers, arguments.megapixels))

    intrude(arguments, ask)


def schema(arguments: argparse.Namespace) -> None:
    """Masks take time only with a model that has a real vocabulary."""
    intrude(arguments, lambda server: begin(server, "completions", hard_schema(numbers, 16)))


def questions(arguments: argparse.Namespace) -> None:
    intrude(arguments, lambda server: begin(server, "systemone", many_questions(numbers, 1024)))


def restore(arguments: argparse.Namespace) -> None:
    prompt = prompt_of(arguments.long)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(1 + arguments.repeat):
            is_saved = any(Path(folder).iterdir())
            with serving(arguments, "--cache-dir", folder) as server:
                alone = follow([complete(server, prompt, 1)])[0].duration()
            if is_saved:
                with serving(arguments, "--cache-dir", folder) as server:
                    compare(arguments, server, lambda server: complete(server, prompt, 1), alone)


def load(arguments: argparse.Namespace) -> None:
    """Another model is loaded, and answers."""
    other = {"model": "random:smollm2-360m"}
    with serving(arguments, other["model"]) as server:

        def ask(server: Server) -> Stream:
            return complete(server, prompt_of(arguments.prompt), 1, keep_alive=0, **other)

        for _ in range(arguments.repeat):
            compare(arguments, server, ask, follow([ask(server)])[0].duration())


def intrude(arguments: argparse.Namespace, ask: Callable[[Server], Stream]) -> None:
    with serving(arguments) as server:
        for _ in range(arguments.repeat):
            compare(arguments, server, ask, follow([ask(server)])[0].duration())


def compare(
    arguments: argparse.Namespace, server: Server, ask: Callable[[Server], Stream], alone: float
) -> None:
    """What a heavy request and a running stream do to each other."""
    steady = complete(server, prompt_of(arguments.prompt), 1 << 20)
    follow([steady], lambda: len(steady.pieces) > 40)
    usual = median(b - a for a, b in itertools.pairwise(steady.times()))
    heavy = ask(server)
    follow([steady, heavy], lambda: heavy.done)
    seen = len(steady.pieces)
    follow([steady], lambda: len(steady.pieces) > seen + 2)
    steady.connection.close()

    # The client reads nothing while it writes a request.
    times = [moment for moment in steady.times() if moment > heavy.sent]
    worst = max(b - a for a, b in itertools.pairwise(times))
    shared = heavy.duration()
    own = usual * sum(moment < heavy.sent + shared for moment in times)
    print(
        f"usual step {usual * 1000:.0f} ms, longest gap {worst * 1000:.0f} ms: "
        f"{worst / usual:.1f} steps; the request alone {alone:.2f} s, beside the stream "
        f"{shared:.2f} s: {shared / alone:.2f} times, or {(shared - own) / alone:.2f} "
        "without the stream's steps"
    )


def idle(arguments: argparse.Namespace) -> None:
    """What open connections cost once each has made a request."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with serving(arguments) as server, contextlib.ExitStack() as stack:
        threads, memory = server.status("Threads"), server.status("VmRSS")
        for _ in range(arguments.connections):
            connection = stack.enter_context(connect(server))
            connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            connection.recv(1 << 16)
        each = (server.status("VmRSS") - memory) / arguments.connections
        print(
            f"{arguments.connections} connections: {threads} threads before, "
            f"{server.status('Threads')} after; {each:.1f} KiB each"
        )


def main() -> None:
    intruders = (stall, photo, schema, questions, restore, load)
    measures = {each.__name__: each for each in (throughput, equality, idle, *intruders)}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model", nargs="?", default="random:qwen3.5-0.8b")
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    sizes = {"clients": 16, "prompt": 16, "generate": 64, "long": 4000, "connections": 1000}
    for name, default in (sizes | {"megapixels": 24, "repeat": 3}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"({default})")
    arguments, options = parser.parse_known_args()
    # Replies to random tokens tend to loop, and look-up would make a false figure of that.
    arguments.options = options if "--draft" in options else [*options, "--draft", "none"]
    measures[arguments.measure](arguments)


if __name__ == "__main__":
    main()
