#!/usr/bin/env python3
"""Runs replicas of `weir serve` behind vllm-router, which keeps each conversation with its cache.

Each replica gets its own share of the cores, and one that dies is started again. Options that are
not listed here go to `weir serve`. Clients reach the router only through a gate, which checks their
key and passes on none of the routes that change the router.
"""

from __future__ import annotations

import argparse
import asyncio
import ctypes
import hmac
import http.client
import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

with suppress(ImportError):  # It comes with the router: see `join_environment`.
    import aiohttp
    from aiohttp import web

ROUTER_OPTIONS = {
    "--policy": "cache_aware",
    # The router's own 64 would queue four batches on one replica while the others idle.
    "--balance-abs-threshold": "4",
    # Its five tries at a request must not all go to a replica that has just died.
    "--cb-failure-threshold": "2",
    "--cb-timeout-duration-secs": "5",
    "--health-check-interval-secs": "1",
    "--health-success-threshold": "1",
    "--worker-startup-check-interval": "1",
}
CHATTER = re.compile(r"DEBUG: |weir: (GET /health|POST \S+/render) 200 ")
COLOUR = re.compile(r"\x1b\[[\d;]*m")
PR_SET_PDEATHSIG = 1
# Weir's own routes. The router would take any other as a command, or pass it on unseen.
OPEN_ROUTES = re.compile(r"/|/health|/assets/\w[\w.-]*")
ROUTES = re.compile(
    r"/v1/(chat/completions|completions|responses)(/render)?|/v1/messages(/count_tokens)?"
    r"|/v1/systemone|/v1/models(/+\w[\w.:@-]*)*|/(de)?tokenize|/metrics|/version|/server_info"
    r"|/api/\w+|/infill|/apply-template|/props|/tokenizer_info"
)
# The router would rewrite these, or answer them itself. With a final slash it passes them on.
REWRITTEN = re.compile(r"/v1/embeddings|(/v1)?/rerank")
STORED = re.compile(r"/v1/responses/(?!render$)\w+(/input_items)?")
CONVERSATIONS = ("/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat")
LARGEST_READ = 32 << 20  # Of a body. The gate does not look into a larger one.
HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "upgrade", "te", "expect", "host"}


def say(text: str) -> None:
    sys.stderr.write(f"{text}\n")


def find(program: str, remedy: str) -> str:
    """Looks first beside this script and its Python, so an environment need not be activated."""
    folders = [Path(sys.argv[0]).parent, Path(sys.executable).parent, *os.get_exec_path()]
    found = shutil.which(program, path=os.pathsep.join(map(str, folders)))
    return found or sys.exit(f"weir-cluster: error: {program} is not installed; {remedy}")


def join_environment(router: str) -> None:
    """Starts again under the router's own Python, if this one lacks its packages."""
    python = Path(router).resolve().with_name("python3")
    if "aiohttp" in sys.modules:
        return
    if not python.exists() or python.parent == Path(sys.executable).parent:
        install = f"{sys.executable} -m pip install aiohttp"
        sys.exit(f"weir-cluster: error: aiohttp is not installed; run: {install}")
    os.execv(python, [str(python), *sys.argv])


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        sys.exit(f"weir-cluster: error: cannot listen on {host}, port {port}: {error}")


def free_port() -> int:
    with listen("127.0.0.1", 0) as probe:
        return int(probe.getsockname()[1])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def core_shares(count: int) -> list[set[int]]:
    """Whole cores, socket by socket, since a replica's threads wait for each other by spinning."""
    cores: dict[tuple[int, ...], set[int]] = {}
    for cpu in os.sched_getaffinity(0):
        folder = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
        try:
            place = tuple(int((folder / n).read_text()) for n in ("physical_package_id", "core_id"))
        except OSError:
            place = (0, cpu)
        cores.setdefault(place, set()).add(cpu)
    ordered = [cores[place] for place in sorted(cores)]
    if count > len(ordered):
        say(f"weir-cluster: {count} replicas must share {len(ordered)} cores")
        return [ordered[index % len(ordered)] for index in range(count)]
    bounds = [index * len(ordered) // count for index in range(count + 1)]
    return [set().union(*ordered[bounds[i] : bounds[i + 1]]) for i in range(count)]


class Child:
    """A process whose output is passed on under its name."""

    def __init__(
        self, name: str, command: list[str], port: int, cpus: set[int], variables: dict[str, str]
    ) -> None:
        self.name, self.port, self.cpus = name, port, cpus
        self.command = [*command, "--port", str(port)]
        self.environment = os.environ | variables
        self.environment.pop("WEIR_API_KEY", None)  # The gate checks it, and the router drops it.
        self.start()

    def start(self) -> None:
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            os.sched_setaffinity(0, self.cpus)
            prctl(PR_SET_PDEATHSIG, signal.SIGTERM)

        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self.environment,
            preexec_fn=prepare,
            start_new_session=True,  # Ctrl-C must reach only us, who stop the gate first.
        )
        self.started = time.monotonic()
        self.reader = threading.Thread(target=self.relay, args=[self.process], daemon=True)
        self.reader.start()
        say(f"weir-cluster: {self.name} pid={self.process.pid} port={self.port}")

    def relay(self, process: subprocess.Popen[bytes]) -> None:
        for line in process.stdout or ():
            if not CHATTER.match(text := line.decode(errors="replace").rstrip()):
                say(f"{self.name}: {COLOUR.sub('', text).removeprefix('weir: ')}")

    def status(self) -> int | None:
        if self.process.poll() is not None:
            self.reader.join()
        return self.process.returncode

    def is_ready(self) -> bool:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)) as line:
                line.request("GET", "/health")
                return line.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False

    def await_ready(self) -> None:
        while not self.is_ready():
            if (status := self.status()) is not None:
                say(f"weir-cluster: error: {self.name} did not start; its reason is above")
                sys.exit(2 if status == 2 else 1)
            time.sleep(0.1)


def affinity(path: str, body: bytes) -> int | None:
    """A number that stays with the conversation, if the router would do this request harm.

    It drops a tool's `strict`, cannot read Anthropic's or Ollama's turns, and does not know which
    replica has stored a response.
    """
    if STORED.fullmatch(path):
        return 0
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        request = json.loads(body)
        if path == "/v1/responses":
            return 0 if request.get("previous_response_id") or b'"item_reference"' in body else None
        tools = request.get("tools") or []
        if path == "/v1/chat/completions" and not any(t["function"].get("strict") for t in tools):
            return None
        first = next((m["content"] for m in request["messages"] if m["role"] == "user"), "")
        parts = first if isinstance(first, list) else [{"text": first}]
        return zlib.crc32(ascii([part.get("text") for part in parts]).encode())
    return None


class Gate:
    """A reverse proxy, on a thread of its own, with the checks that `weir serve` makes."""

    def __init__(
        self, arguments: argparse.Namespace, listener: socket.socket, port: int, workers: list[str]
    ) -> None:
        self.arguments, self.router = arguments, f"http://127.0.0.1:{port}"
        self.workers = [url.removesuffix("/") for url in workers]
        self.loop = asyncio.new_event_loop()
        self.loop.run_until_complete(self.start(listener))
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def start(self, listener: socket.socket) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
            auto_decompress=False,
        )
        # A client that hangs up frees its request.
        server = web.Server(self.relay, handler_cancellation=True, auto_decompress=False)
        self.runner = web.ServerRunner(server, shutdown_timeout=3600)
        await self.runner.setup()
        await web.SockSite(self.runner, listener).start()

    def stop(self) -> None:
        """Takes no more requests, and waits for those in flight."""
        for step in (self.runner.cleanup, self.session.close):
            asyncio.run_coroutine_threadsafe(step(), self.loop).result()

    def is_allowed_site(self, request: web.BaseRequest) -> bool:
        """A web page can call by DNS rebinding, which shows in Host, or from its own Origin."""
        hosts, origins = self.arguments.allow_host, self.arguments.allow_origin
        host = urlsplit(f"//{request.host}").hostname or ""
        origin = request.headers.get("Origin", "").lower()
        is_own = origin in ("", f"http://{request.host.lower()}", f"https://{request.host.lower()}")
        is_rebound = is_loopback(self.arguments.host) and not is_loopback(host)
        return (not is_rebound or bool({host, "*"} & set(hosts))) and (
            is_own or bool({origin, "*"} & {each.removesuffix("/") for each in origins})
        )

    def has_key(self, request: web.BaseRequest) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        keys = [token if scheme.lower() == "bearer" else "", request.headers.get("X-Api-Key", "")]
        wanted = self.arguments.api_key
        return wanted is None or any(
            hmac.compare_digest(os.fsencode(key.strip()), os.fsencode(wanted)) for key in keys
        )

    async def send(
        self, request: web.BaseRequest, start: bytes, url: str
    ) -> aiohttp.ClientResponse:
        """`start` is what has already been read of the request's body."""

        async def body() -> AsyncIterator[bytes]:
            yield start
            async for piece in request.content.iter_any():
                yield piece

        headers = {k: v for k, v in request.headers.items() if k.lower() not in HOP_BY_HOP}
        data = body() if request.body_exists else None
        return await self.session.request(
            request.method, url, headers=headers, data=data, params=request.query
        )

    async def send_in_turn(
        self, request: web.BaseRequest, body: bytes, urls: list[str]
    ) -> aiohttp.ClientResponse:
        """The first answer of a replica that is up and has what is asked for, or else the last."""
        answer = None
        for url in urls:
            with suppress(aiohttp.ClientConnectionError):
                earlier, answer = answer, await self.send(request, body, url)
                if earlier:
                    earlier.close()
                if answer.status not in (404, 503):
                    break
        if not answer:
            raise aiohttp.ClientConnectionError
        return answer

    async def forward(self, request: web.BaseRequest, path: str) -> aiohttp.ClientResponse:
        """To the router, or else to the replicas in turn, from the conversation's own."""
        start, number = b"", None
        if path in CONVERSATIONS or STORED.fullmatch(path):
            try:
                start = await request.content.readexactly(LARGEST_READ + 1)
            except asyncio.IncompleteReadError as end:
                start, number = end.partial, affinity(path, end.partial)
        if number is None:
            slash = "/" if REWRITTEN.fullmatch(path) else ""
            return await self.send(request, start, self.router + path + slash)
        own = number % len(self.workers)
        urls = [worker + path for worker in self.workers[own:] + self.workers[:own]]
        return await self.send_in_turn(request, start, urls)

    async def relay(self, request: web.BaseRequest) -> web.StreamResponse:
        path = re.sub("/+", "/", request.path).removesuffix("/") or "/"
        is_open, has_key = OPEN_ROUTES.fullmatch(path), self.has_key(request)
        if not self.is_allowed_site(request):
            return refusal(403, "this Host or Origin needs --allow-host or --allow-origin")
        if not is_open and not any(each.fullmatch(path) for each in (ROUTES, REWRITTEN, STORED)):
            return refusal(404, "there is no such route")
        if not is_open and not has_key and request.method != "OPTIONS":
            return refusal(401, "the API key is missing or wrong")

        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            answer = await self.forward(request, path)
        except aiohttp.ClientError:
            return refusal(502, "neither the router nor a replica answers")
        async with answer:
            if path == "/health" and not has_key:
                status = "ready" if answer.ok else "failed"
                return web.json_response({"status": status}, status=answer.status)
            kept = [(k, v) for k, v in answer.headers.items() if k.lower() not in HOP_BY_HOP]
            response = web.StreamResponse(status=answer.status, headers=kept)
            try:
                await response.prepare(request)
                async for piece in answer.content.iter_any():
                    await response.write(piece)
            except (aiohttp.ClientError, ConnectionError):
                if request.transport:
                    request.transport.abort()  # A broken stream must not look finished.
            return response


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message}}, status=status)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="weir-cluster",
        usage="%(prog)s [MODEL] [OPTIONS]",
        description=__doc__,
        allow_abbrev=False,
    )
    add: Callable[..., object] = parser.add_argument
    add("--replicas", type=int, metavar="N", help="how many (one for each of --gpus, or 2)")
    add("--gpus", metavar="0,1,...", help="give these to the replicas in turn")
    add("--workers", nargs="+", metavar="URL", help="route to these servers, and start none")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen (%(default)s)")
    add("--port", type=int, default=8080, metavar="N", help="0 takes any free port (%(default)s)")
    add("--api-key", default=os.environ.get("WEIR_API_KEY"), metavar="KEY", help="(WEIR_API_KEY)")
    add("--no-api-key", action="store_true", help="listen beyond loopback with no key")
    add("--allow-host", action="append", default=[], type=str.lower, metavar="NAME")
    add("--allow-origin", action="append", default=[], type=str.lower, metavar="URL")
    add("--router", action="append", default=[], metavar="OPTION=VALUE", help="as in policy=random")
    arguments, rest = parser.parse_known_args()
    arguments.gpus = (arguments.gpus or "").replace(",", " ").split()
    if arguments.replicas is None:
        arguments.replicas = len(arguments.gpus) or 2
    if arguments.replicas < 1:
        parser.error("--replicas must be at least 1")
    if arguments.workers and rest:
        parser.error(f"{rest[0]} is for `weir serve`, which --workers does not start")
    if arguments.api_key is not None:
        arguments.api_key = arguments.api_key.strip()
        if not arguments.api_key:
            parser.error("the API key is empty; give one, or leave it out")
        if "\n" in arguments.api_key:
            parser.error("a cluster takes one API key, since its router does not pass keys on")
        if arguments.no_api_key:
            parser.error("an API key and --no-api-key conflict; give one of them")
    elif not is_loopback(arguments.host) and not arguments.no_api_key:
        parser.error(
            f"anyone who can reach {arguments.host!r} could use the cluster; set --api-key or "
            "WEIR_API_KEY, or allow that with --no-api-key"
        )
    return arguments, rest


def start_replicas(arguments: argparse.Namespace, rest: list[str], children: list[Child]) -> None:
    # Left alone, each replica's cache would grow to half of the free memory.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    serve = [find("weir", "put it on PATH"), "serve", "--allow-origin", "*"]  # The gate checks it.
    serve += ["--cache-size", str(memory // 4 // arguments.replicas), *rest]
    for index, cpus in enumerate(core_shares(arguments.replicas)):
        gpus = arguments.gpus
        variables = {"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}
        children.append(Child(f"replica {index}", serve, free_port(), cpus, variables))
        children[-1].await_ready()  # One at a time: each plans for the memory that is left.


def run(children: list[Child], gates: list[Gate]) -> None:
    arguments, rest = parse_arguments()
    command = [find("vllm-router", "run: pip install vllm-router==0.1.17")]
    join_environment(command[0])
    listener = listen(arguments.host, arguments.port)
    if not arguments.workers:
        start_replicas(arguments, rest, children)
    replicas = children.copy()

    workers = arguments.workers or [f"http://127.0.0.1:{replica.port}" for replica in replicas]
    command += ["--prometheus-port", str(metrics := free_port()), "--worker-urls", *workers]
    command += [f"{name}={value}" for name, value in ROUTER_OPTIONS.items()]
    command += [f"--{option.lstrip('-')}" for option in arguments.router]
    command += ["--host", "127.0.0.1"]  # Last, so that no option opens its own routes.
    level = os.environ.get("RUST_LOG", "warn")  # Its `--log-level warning` has no effect.
    variables = {"RUST_LOG": level, "no_proxy": "*"}
    children.append(
        router := Child("router", command, free_port(), os.sched_getaffinity(0), variables)
    )
    router.await_ready()
    gates.append(Gate(arguments, listener, router.port, workers))
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(arguments.host, arguments.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    say(f"weir-cluster: ready url={url} metrics=http://127.0.0.1:{metrics}/metrics")

    while router.status() is None:
        for replica in replicas:
            # The pause keeps one that cannot start from filling the log.
            if (status := replica.status()) is not None and time.monotonic() > replica.started + 5:
                say(f"weir-cluster: {replica.name} ended with {status}; starting it again")
                replica.start()
        time.sleep(0.2)
    sys.exit("weir-cluster: error: the router ended")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    children: list[Child] = []
    gates: list[Gate] = []
    try:
        run(children, gates)
    except KeyboardInterrupt:
        say("weir-cluster: stopping after the replies in flight; a second signal ends them")
    finally:
        try:
            for gate in gates:
                gate.stop()
            for child in reversed(children):
                child.process.terminate()
                child.process.wait()
        except KeyboardInterrupt:
            for child in children:
                child.process.kill()


if __name__ == "__main__":
    main()
