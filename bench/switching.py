"""Mixed clients on three models, in memory that holds two. It fails unless every reply is the one
that its model gives alone, and the server stays within its memory.

    python3 bench/switching.py [CHAT CHAT EMBEDDER] [--seconds 300] [--context 2048] ...

Options that it does not know go to `weir serve`. It needs only the standard library.
"""

import argparse
import contextlib
import json
import random
import re
import resource
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import is_sanitized

MODELS = ["random:smollm2-360m", "random:qwen3.5-0.8b", "random:qwen3-embedding-0.6b"]
Request = tuple[str, dict[str, Any]]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    pid: int
    url: str
    log: Path

    def ask(self, route: str, body: dict[str, Any] | None = None) -> bytes:
        data = json.dumps(body).encode() if body else None
        try:
            with opener.open(self.url + route, data, timeout=600) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            raise SystemExit(f"{route} got {error.code}: {error.read().decode()}") from error

    def answer(self, request: Request) -> list[bytes]:
        """What the model said, in any protocol, without ids and times."""
        said = (
            rb'"(?:logprob|embeddings?)":(\[[^}]*\]|[-\d.e+]+)|"(?:text|content)":("(?:\\.|[^"])*")'
        )
        return [b"".join(groups) for groups in re.findall(said, self.ask(*request))]

    def peak_bytes(self) -> int:
        return (
            int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])
            << 10
        )


@contextlib.contextmanager
def serving(command: list[str], memory: int = resource.RLIM_INFINITY) -> Iterator[Server]:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_RSS, (memory, memory))

    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*command, "--port", "0"], stderr=log, preexec_fn=limit)
        try:
            while not (ready := re.search(r"ready .*url=(\S+)\n", Path(log.name).read_text())):
                if process.poll() is not None:
                    raise SystemExit(Path(log.name).read_text())
                time.sleep(0.05)
            yield Server(process.pid, ready[1], Path(log.name))
        finally:
            process.kill()
            process.wait()


def requests_for(model: str, embeds: bool) -> Iterator[Request]:
    numbers = random.Random(model)
    for seed in range(4):
        texts = ["".join(numbers.choices("abcdefg ", k=numbers.randint(20, 200))) for _ in range(3)]
        if embeds:
            yield "/v1/embeddings", {"model": model, "input": texts}
            yield "/api/embed", {"model": model, "input": texts[0], "dimensions": 32}
            continue
        chat = {"model": model, "messages": [{"role": "user", "content": texts[0]}]}
        sampled = {"seed": seed, "max_tokens": 16}
        yield "/v1/chat/completions", chat | sampled | {"logprobs": True, "stream": seed % 2 == 0}
        yield "/v1/messages", chat | sampled
        yield (
            "/v1/responses",
            {"model": model, "input": texts[1], "seed": seed, "max_output_tokens": 16},
        )
        options = {"seed": seed, "num_predict": 16}
        yield "/api/chat", chat | {"options": options, "logprobs": True, "keep_alive": 60 * seed}


def memory_for_two(serve: list[str], models: list[str]) -> int:
    """The least, in steps of 3%, in which the two largest shares fit and three do not."""
    memory = 64 << 20
    while True:
        memory += memory // 32
        with contextlib.suppress(SystemExit), serving([*serve, *models], memory) as server:
            infos = [json.loads(server.ask(f"/server_info?model={model}")) for model in models]
            shares = sorted(info["memory"] for info in infos)
            needed = sum(shares[1:]) + infos[0]["request_bytes"]
            if shares[0] > 0 and needed <= memory:
                return memory
            memory = max(memory, needed - needed // 32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    for name, default in {"seconds": 300, "clients": 8, "context": 2048}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"({default})")
    arguments, options = parser.parse_known_args()
    if len(arguments.models) != len(MODELS):
        parser.error("give three models; with none, write Weir's options as --name=value")
    serve = [arguments.weir, "serve", "--context", str(arguments.context), *options]

    cases = []
    for model in arguments.models:
        with serving([*serve, model]) as server:
            requests = requests_for(model, model == arguments.models[-1])
            cases += [(request, server.answer(request)) for request in requests]

    memory = memory_for_two(serve, arguments.models)
    with serving([*serve, *arguments.models], memory) as server:
        end = time.monotonic() + arguments.seconds

        def client(seed: int) -> list[tuple[bool, float]]:
            numbers, results = random.Random(seed), []
            while (began := time.monotonic()) < end:
                request, alone = numbers.choice(cases)
                results.append((server.answer(request) == alone, time.monotonic() - began))
            return results

        with ThreadPoolExecutor(arguments.clients) as pool:
            results = [each for some in pool.map(client, range(arguments.clients)) for each in some]
        peak, log = server.peak_bytes(), server.log.read_text()
    equal, ousted = sum(same for same, _ in results), log.count("to make room")
    slowest = max(seconds for _, seconds in results)
    print(f"{equal} of {len(results)} replies equal their lone runs; slowest {slowest:.1f} s")
    print(f"{log.count(': loaded, ')} loads, of which {ousted} needed another model's room")
    print(f"memory peaked at {peak >> 20} MiB of {memory >> 20}")
    if equal < len(results) or ousted == 0 or (peak > memory and not is_sanitized(arguments.weir)):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
