"""A server of a benchmark's own, Weir's or llama.cpp's, on a free port of loopback."""

import contextlib
import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE = 3600  # Seconds of silence after which a server counts as hung.


@dataclass
class Server:
    pid: int
    port: int

    def exchange(self, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            headers = {"Content-Type": "application/json"}
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def send(self, path: str, body: bytes, expected: int = 200) -> bytes:
        """Ends the program at any other status, or at an error in a stream."""
        status, data = self.exchange(path, body)
        if status != expected or b'data: {"error' in data[-1000:]:
            raise SystemExit(f"{path} answered {status}: {data[-500:]!r}")
        return data

    def post(self, path: str, request: dict[str, Any]) -> Any:
        return json.loads(self.send(path, json.dumps(request).encode()))

    def is_ready(self) -> bool:
        try:
            return self.exchange("/health")[0] == 200
        except OSError:
            return False

    def status(self, name: str) -> int:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log)
        try:
            server = Server(process.pid, port)
            while not server.is_ready():
                if process.poll() is not None:
                    raise SystemExit(Path(log.name).read_text(errors="replace")[-2000:])
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()  # So that it finishes its cache folder.
            process.wait()
