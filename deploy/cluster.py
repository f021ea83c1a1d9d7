#!/usr/bin/env python3
"""Runs replicas of `weir serve` behind vllm-router, which keeps each conversation with its cache.

Each replica gets its own share of the cores, and one that dies is started again. Options that are
not listed here go to `weir serve`.
"""

import argparse
import ctypes
import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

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


def say(text: str) -> None:
    sys.stderr.write(f"{text}\n")


def find(program: str, remedy: str) -> str:
    """Looks first beside this script and its Python, so an environment need not be activated."""
    folders = [Path(sys.argv[0]).parent, Path(sys.executable).parent, *os.get_exec_path()]
    found = shutil.which(program, path=os.pathsep.join(map(str, folders)))
    return found or sys.exit(f"weir-cluster: error: {program} is not installed; {remedy}")


def free_port(host: str, wanted: int = 0) -> int:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, wanted), family=family) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        sys.exit(f"weir-cluster: error: cannot listen on {host}, port {wanted}: {error}")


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
            start_new_session=True,  # Ctrl-C must reach only us, who stop the router first.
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

    def is_ready(self, host: str) -> bool:
        try:
            with closing(http.client.HTTPConnection(host, self.port, timeout=5)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False

    def await_ready(self, host: str = "127.0.0.1") -> None:
        while not self.is_ready(host):
            if (status := self.status()) is not None:
                say(f"weir-cluster: error: {self.name} did not start; its reason is above")
                sys.exit(2 if status == 2 else 1)
            time.sleep(0.1)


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
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="the router's (%(default)s)")
    add("--port", type=int, default=8080, metavar="N", help="the router's (%(default)s)")
    add("--router", action="append", default=[], metavar="OPTION=VALUE", help="as in policy=random")
    arguments, rest = parser.parse_known_args()
    arguments.gpus = (arguments.gpus or "").replace(",", " ").split()
    if arguments.replicas is None:
        arguments.replicas = len(arguments.gpus) or 2
    if arguments.replicas < 1:
        parser.error("--replicas must be at least 1")
    if os.environ.get("WEIR_API_KEY") or any(word.startswith("--api-key") for word in rest):
        parser.error("the router checks no API key, and drops most; check it in a proxy in front")
    return arguments, rest


def run(children: list[Child]) -> None:
    arguments, rest = parse_arguments()
    weir = find("weir", "put it on PATH")
    router = find("vllm-router", "run: pip install vllm-router==0.1.17")
    host, port = arguments.host, free_port(arguments.host, arguments.port)
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{local}]:{port}" if ":" in local else f"http://{local}:{port}"
    if host not in ("localhost", "::1") and not host.startswith("127."):
        say(
            "weir-cluster: warning: anyone who can reach this address can use and change the router"
        )

    # Left alone, each replica's cache would grow to half of the free memory.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    serve = [weir, "serve", "--cache-size", str(memory // 4 // arguments.replicas)]
    serve += ["--allow-origin", url, "--allow-origin", f"http://localhost:{port}", *rest]
    for index, cpus in enumerate(core_shares(arguments.replicas)):
        gpus = arguments.gpus
        variables = {"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}
        children.append(Child(f"replica {index}", serve, free_port("127.0.0.1"), cpus, variables))
        children[-1].await_ready()  # One at a time: each plans for the memory that is left.
    replicas = children.copy()

    command = [router, "--host", host, "--prometheus-port", str(metrics := free_port("127.0.0.1"))]
    command += ["--worker-urls", *(f"http://127.0.0.1:{replica.port}" for replica in replicas)]
    command += [f"{name}={value}" for name, value in ROUTER_OPTIONS.items()]
    command += [f"--{option.lstrip('-')}" for option in arguments.router]
    level = os.environ.get("RUST_LOG", "warn")  # Its `--log-level warning` has no effect.
    variables = {"RUST_LOG": level, "no_proxy": "127.0.0.1"}
    children.append(front := Child("router", command, port, os.sched_getaffinity(0), variables))
    front.await_ready(local)
    say(f"weir-cluster: ready url={url} metrics=http://127.0.0.1:{metrics}/metrics")

    while front.status() is None:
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
    try:
        run(children)
    except KeyboardInterrupt:
        say("weir-cluster: stopping after the replies in flight; a second signal ends them")
    finally:
        try:
            for child in reversed(children):
                child.process.terminate()
                child.process.wait()
        except KeyboardInterrupt:
            for child in children:
                child.process.kill()


if __name__ == "__main__":
    main()
