"""Keeps a `weir serve` of its own under many clients, good and bad, with too little memory.

    python3 bench/soak.py MODEL... [--seconds 1200] [--quant=q4] ...

It prints its figures as JSON, and fails on a 5xx, a hang, a reply that differs from its lone run,
memory that grows or passes the plan, or anything that is still held at the end. Of several
models, all but one fit. Options that it does not know go to `weir`, as --name=value.
It needs only the standard library, and Linux.
"""

import argparse
import asyncio
import contextlib
import io
import json
import math
import random
import re
import resource
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from programs import is_sanitized
from soak_traffic import (
    CHAT,
    MAX_BODY,
    ROUTES,
    STREAMED,
    TOOL,
    Abilities,
    Author,
    Json,
    essence,
    heavy,
    post,
    spoilt,
    talkative,
)

MIB = 1 << 20
CONTEXT = 2048
CLIENT_TIMEOUT = 2
GAUGES = {"num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"}
GAUGES |= {"replies_in_flight", "request_bytes"}
MISDEEDS = ("hang-ups", "bad requests", "stopped reading", "stopped sending", "heavy requests")


class FaultError(Exception):
    pass


def require(condition: object, fault: str) -> None:
    if not condition:
        raise FaultError(fault)


def capped(cap: int | None) -> Callable[[], None] | None:
    """Sets `ulimit -m` in a child. Weir plans for it, and the soak enforces it."""
    return None if cap is None else lambda: resource.setrlimit(resource.RLIMIT_RSS, (cap, cap))


def least_memory(inspect: list[str]) -> int:
    """The lowest cap under which the plan gives nothing up, which it would say in a notice."""

    def outcome(cap: int | None) -> tuple[int, bytes]:
        result = subprocess.run(inspect, capture_output=True, preexec_fn=capped(cap))
        return result.returncode, result.stderr

    free, low, high = outcome(None), 0, 64 * MIB
    while outcome(high) != free:
        low, high = high, 2 * high
    while high - low > MIB // 8:
        middle = (low + high) // 2
        low, high = (low, middle) if outcome(middle) == free else (middle, high)
    return high


class Connection:
    """Opens when it is first used, and again after the server has ended it."""

    def __init__(self, port: int, patience: float) -> None:
        self.port, self.patience = port, patience
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, data: bytes) -> asyncio.StreamReader:
        if not self.streams:
            self.streams = await asyncio.open_connection("127.0.0.1", self.port, limit=64 * MIB)
        self.streams[1].write(data)
        return self.streams[0]

    async def ask(self, request: bytes) -> tuple[int, bytes]:
        """The status and the body. A stream keeps its chunks' sizes, each on a line of its own."""
        about = request[:40].partition(b" HTTP")[0]
        try:
            async with asyncio.timeout(self.patience):
                reader = await self.send(request)
                head = await reader.readuntil(b"\r\n\r\n")
                if length := re.search(rb"Content-Length: (\d+)", head):
                    body = await reader.readexactly(int(length[1]))
                else:
                    body = await reader.readuntil(b"\r\n0\r\n\r\n")
        except TimeoutError:
            raise FaultError(f"a hang: {about!r} had no answer in {self.patience} s") from None
        except (EOFError, OSError) as error:
            raise FaultError(f"{about!r} lost its connection: {error}") from None
        if b"Connection: close" in head:
            self.close()
        status = int(head.split()[1])
        require(status < 500, f"{about!r} was answered with {status}: {body[:300]!r}")
        return status, body

    def close(self, reset: bool = False) -> None:
        if not self.streams:
            return
        writer, self.streams = self.streams[1], None
        if reset and not writer.is_closing():
            at_once = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
        writer.transport.abort()


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    patience: float

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        with contextlib.closing(Connection(self.port, self.patience)) as connection:
            yield connection

    async def get(self, path: str) -> bytes:
        with self.connection() as connection:
            return (await connection.ask(f"GET {path} HTTP/1.1\r\n\r\n".encode()))[1]

    async def metrics(self) -> dict[str, list[float]]:
        """A value for each model, or one for the server."""
        samples: dict[str, list[float]] = {}
        text = (await self.get("/metrics")).decode()
        for name, value in re.findall(r"^\w+:(\w+)(?:\{.*\})? (\S+)$", text, re.M):
            samples.setdefault(name, []).append(float(value))
        return samples

    async def unload(self, models: list[str]) -> None:
        with self.connection() as connection:
            for model in models:
                await connection.ask(post("/api/generate", {"model": model, "keep_alive": 0}))

    def memory(self, name: str) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        found = re.findall(rf"{name}:\s*(\d+) kB", status)
        require(found, "the server has ended")
        return 1024 * int(found[0])

    def count(self, folder: str) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/{folder}").iterdir()))


@contextlib.asynccontextmanager
async def serving(command: list[str], patience: float, cap: int | None) -> AsyncIterator[Server]:
    """It must end cleanly, which is when a sanitizer has its say, and have logged no failure."""
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        process = subprocess.Popen([*command, "--port", "0"], stderr=file, preexec_fn=capped(cap))
        try:
            while not (ready := re.search(rb"ready .*:(\d+)\n", log.read_bytes())):
                require(process.poll() is None, "the server did not start")
                await asyncio.sleep(0.05)
            yield Server(process, int(ready[1]), patience)
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(process.wait, patience)
            require(process.poll() == 0, f"after SIGTERM, the exit status is {process.poll()}")
            # Clients that have hung up do not see these, and in a stream the status is 200.
            failures = rb".*(?: 5\d\d id=| error=server_error| error=out_of_resources).*"
            failed = re.findall(failures, log.read_bytes())
            require(not failed, f"the server logged {len(failed)} failures: {failed[:3]}")
        except* FaultError:
            other = [line for line in log.read_bytes().splitlines(True) if b" id=" not in line]
            print(b"".join(other[-100:]).decode(errors="replace"), end="", file=sys.stderr)
            raise
        finally:
            process.kill()
            process.wait()


@dataclass(frozen=True)
class Turn:
    route: str
    body: Json
    expected: list[bytes]


async def lone_runs(server: Server, model: str, count: int, has_vision: bool) -> list[list[Turn]]:
    """Conversations, with each turn's reply from a server that runs nothing else."""
    conversations = []
    with server.connection() as connection:

        async def takes(route: str, body: Json) -> bool:
            return (await connection.ask(post(route, body)))[0] == 200

        probe = {"messages": [{"role": "user", "content": "Hi"}], "tools": [{"function": TOOL}]}
        abilities = Abilities(has_vision, await takes(f"{CHAT}/render", probe))
        plain = Author(0, Abilities(False, False))
        routes = [route for route in ROUTES if await takes(route, next(plain.turns(route)))]
        for seed in range(count):
            route, author = routes[seed % len(routes)], Author(seed, abilities)
            bodies = author.turns(route)
            turns: list[Turn] = []
            body = next(bodies)
            for _ in range(author.numbers.randint(2, 5)):
                kept = json.loads(json.dumps(body)) | {"model": model}
                status, reply = await connection.ask(post(route, kept))
                if turns and re.search(
                    b"too long|context_length_exceeded|exceeds the context length|token limit",
                    reply,
                ):
                    break
                require(status == 200, f"alone, {route} was refused: {reply[:300]!r}")
                shown = reply
                if route in STREAMED and author.chance(0.6):
                    kept["stream"] = True
                    shown = (await connection.ask(post(route, kept)))[1]
                turns.append(Turn(route, kept, essence(shown)))
                body = bodies.send(json.loads(reply))
            conversations.append(turns)
    return conversations


class Crowd:
    """The clients. Their time runs from when every model has answered."""

    def __init__(self, server: Server, conversations: list[list[Turn]], seconds: float) -> None:
        self.server, self.conversations = server, conversations
        self.kinds = {turns[0].route for turns in conversations} | set(MISDEEDS)
        self.unheard = {turns[0].body["model"] for turns in conversations}
        self.seconds, self.end = seconds, math.inf
        self.counts: Counter[str] = Counter()
        # These stay open at this end, so that it is the server that must drop them.
        self.abandoned: deque[socket.socket] = deque()

    def busy(self) -> bool:
        """However slow the server, they go on until everything has happened once."""
        return time.monotonic() < self.end or not all(self.counts[kind] for kind in self.kinds)

    async def client(self, seed: int) -> None:
        numbers = random.Random(seed)
        with self.server.connection() as connection:
            while self.busy():
                # Most share one cache. The others have a new one, so there is no end of prefixes.
                salt = "" if numbers.random() < 0.8 else numbers.randbytes(8).hex()
                for turn in numbers.choice(self.conversations):
                    if self.busy():
                        await self.misbehave(turn, numbers)
                        await self.converse(connection, turn, salt)

    async def converse(self, connection: Connection, turn: Turn, salt: str) -> None:
        request = post(turn.route, turn.body | {"cache_salt": salt})
        while (answer := await connection.ask(request))[0] == 429:
            self.counts["turned away"] += 1
            if not self.busy():
                return
            await asyncio.sleep(0.2)
        got = essence(answer[1])
        if got != turn.expected:
            pairs = zip([*got, b""], [*turn.expected, b""], strict=False)
            now, alone = next(pair for pair in pairs if pair[0] != pair[1])
            raise FaultError(f"{turn.route} differs from its lone run:\n{now!r}\n{alone!r}")
        self.counts[turn.route] += 1
        self.unheard.discard(turn.body["model"])
        if not self.unheard:
            self.end = min(self.end, time.monotonic() + self.seconds)

    async def misbehave(self, turn: Turn, numbers: random.Random) -> None:
        request, draw = post(turn.route, turn.body), numbers.random()
        with self.server.connection() as connection:
            if draw < 0.15:
                self.counts["hang-ups"] += 1
                whole = numbers.random() < 0.8
                await connection.send(request if whole else request[: len(request) // 2])
                await asyncio.sleep(numbers.choice([0, 0.01, 0.3, 1]) * numbers.random())
                connection.close(reset=numbers.random() < 0.5)
            elif draw < 0.3:
                self.counts["bad requests"] += 1
                request, refused = spoilt(turn.route, turn.body, CONTEXT, numbers)
                status, _ = await connection.ask(request)
                require(status >= 400 or not refused, f"this was accepted: {request[:300]!r}")
            elif draw < 0.32:
                self.counts["stopped reading"] += 1
                self.abandon(talkative())
            elif draw < 0.34:
                self.counts["stopped sending"] += 1
                self.abandon(request[: numbers.randrange(1, min(len(request), 2000))])
            elif draw < 0.35:
                self.counts["heavy requests"] += 1
                status, _ = await connection.ask(
                    await asyncio.to_thread(heavy, numbers, CONTEXT, turn.body["model"])
                )
                self.counts[f"heavy requests: {status}"] += 1

    def abandon(self, data: bytes) -> None:
        connection = socket.socket()
        # Small segments keep the server's own buffer small.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        try:
            connection.connect(("127.0.0.1", self.server.port))
            connection.sendall(data)
        except OSError as error:
            raise FaultError(f"the server cannot be reached: {error}") from None
        self.abandoned.append(connection)
        if len(self.abandoned) > 200:
            self.abandoned.popleft().close()


async def watch(server: Server, crowd: Crowd, cap: int | None, cache: int) -> list[int]:
    """Resident memory, twice a second, once every model has been loaded."""
    readings: list[int] = []
    while crowd.busy() or len(readings) < 4:
        if not crowd.unheard:
            readings.append(server.memory("VmRSS"))
        peak = server.memory("VmHWM")
        require(cap is None or peak <= cap, f"memory reached {peak} bytes, past the plan's {cap}")
        cached = max((await server.metrics())["state_cache_bytes"])
        require(cached <= cache, f"the cache holds {cached} bytes, past its budget of {cache}")
        await asyncio.sleep(0.5)
    return readings


async def check_rest(server: Server, models: list[str], descriptors: int, threads: int) -> None:
    """Once the clients have gone, the server must hold what it held before they came."""
    deadline = time.monotonic() + server.patience

    async def await_none(find: Callable[[], Awaitable[dict[str, float]]]) -> None:
        while leaks := {name: value for name, value in (await find()).items() if value > 0}:
            require(time.monotonic() < deadline, f"a leak: at rest, the server still has {leaks}")
            await asyncio.sleep(0.5)

    async def requests() -> dict[str, float]:
        metrics = await server.metrics()
        return {name: sum(metrics[name]) for name in GAUGES}

    async def handles() -> dict[str, float]:
        return {
            "files": server.count("fd") - descriptors,
            "threads": server.count("task") - threads,
        }

    await await_none(requests)
    # An idle engine accounts for every page and snapshot, and a flaw shows here.
    await asyncio.sleep(1.5)
    faults = json.loads(await server.get("/health")).get("faults")
    require(not faults, f"at rest, the server has the faults {faults}")
    await server.unload(models)  # Once, since each request keeps a worker from ending.
    await await_none(handles)


async def memory_for_all_but_one(serve: list[str], models: list[str], patience: float) -> int:
    """The least, in steps of 3%, in which the shares fit but for the smallest."""
    memory = 64 * MIB
    while True:
        memory += memory // 32
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                async with serving(serve, patience, memory) as server:
                    infos = [await server.get(f"/server_info?model={model}") for model in models]
        except* FaultError:
            require(memory < 1 << 40, "the server starts in no amount of memory")
        else:
            shares = sorted(json.loads(info)["memory"] for info in infos)
            needed = sum(shares[1:]) + json.loads(infos[0])["request_bytes"]
            if shares[0] > 0 and needed <= memory:
                return memory
            memory = max(memory, needed - needed // 32)


async def soak(arguments: argparse.Namespace, options: list[str], folder: Path) -> Json:
    models, options = arguments.models, ["--context", str(CONTEXT), *options]
    alone = ["--streams", "1", "--cache-size", "0", "--draft", "none"]
    conversations, cache = [], 0
    for model in models:
        lone = [arguments.weir, "serve", model, *options, *alone]
        async with serving(lone, arguments.patience, None) as server:
            info = json.loads(await server.get("/server_info"))
            count = max(arguments.conversations // len(models), len(ROUTES))
            conversations += await lone_runs(server, model, count, info["has_vision"])
        cache = max(cache, 6 * info["state_bytes"] + 2 * CONTEXT * info["kv_bytes_per_token"])

    disk = 64 * cache
    serve = [arguments.weir, "serve", *models, *options]
    tight = ["--streams", "16", "--cache-size", str(cache), "--cache-dir", str(folder)]
    tight += ["--cache-dir-size", str(disk)]
    if len(models) == 1:
        plan = least_memory([arguments.weir, "inspect", *serve[2:], *tight])
    else:
        plan = await memory_for_all_but_one([*serve, *tight], models, arguments.patience)
    tight += ["--queue", str(arguments.clients * 3 // 4), "--keep-alive", "1"]
    tight += ["--client-timeout", str(CLIENT_TIMEOUT), "--max-body", str(MAX_BODY // MIB)]
    measured = not is_sanitized(arguments.weir)

    async with serving([*serve, *tight], arguments.patience, plan) as server:
        # Which of several are loaded is chance. One alone stays, so a leak in its engine shows.
        passing = models if len(models) > 1 else []
        await server.unload(passing)
        await asyncio.sleep(0.5)
        at_rest = server.count("fd"), server.count("task")
        crowd = Crowd(server, conversations, arguments.seconds)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(watch(server, crowd, plan if measured else None, cache))
            for seed in range(arguments.clients):
                tasks.create_task(crowd.client(seed))
        metrics = await server.metrics()
        await check_rest(server, passing, *at_rest)
        peak = server.memory("VmHWM")
        for connection in crowd.abandoned:
            connection.close()

    stored = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    require(stored <= disk, f"the cache's folder holds {stored} bytes, past its budget of {disk}")
    readings = watching.result()
    size = len(readings) // 4
    quarters = [round(median(readings[i * size : (i + 1) * size]) / MIB, 1) for i in range(4)]
    flat = quarters[3] - quarters[1] <= arguments.drift
    require(flat or not measured, f"memory is not flat: in each quarter it was {quarters} MiB")
    totals = {
        name.removesuffix("_total"): int(sum(values))
        for name, values in metrics.items()
        if name.endswith("_total") and name != "request_success_total"
    }
    sizes = {"plan": plan, "peak": peak, "cache": cache, "cache_dir": stored}
    memory: Json = {name: round(value / MIB, 1) for name, value in sizes.items()}
    memory |= {"quarters": quarters, "checked": measured}
    return {"clients": dict(sorted(crowd.counts.items())), "engine": totals, "mib": memory}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, allow_abbrev=False, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="+", help="such as random:tiny-vision")
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    for name, default, meaning in [
        ("seconds", 1200, "how long the clients keep on"),
        ("clients", 64, "how many there are"),
        ("conversations", 200, "how many they choose from"),
        ("patience", 300, "the seconds after which a wait is a hang"),
        # What the cache's record of evictions takes, as traffic slowly fills it.
        ("drift", 8, "the MiB that memory may gain from the second quarter to the last"),
    ]:
        parser.add_argument(f"--{name}", type=int, default=default, help=f"{meaning} ({default})")
    arguments, options = parser.parse_known_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(asyncio.run(soak(arguments, options, Path(folder))), indent=1))
    except* FaultError as faults:
        fault: BaseException = faults
        while isinstance(fault, BaseExceptionGroup):
            fault = fault.exceptions[0]
        sys.exit(f"soak: {fault}")


if __name__ == "__main__":
    main()
