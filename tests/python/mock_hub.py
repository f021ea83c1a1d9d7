"""The routes of the Hugging Face hub that clients use, on loopback, with faults to order."""

import hashlib
import json
import os
import ssl
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PAGE_SIZE = 4


def git_sha1(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


def is_large(path):
    return path.endswith((".safetensors", ".gguf", ".bin"))


def blob_name(path, data):
    return hashlib.sha256(data).hexdigest() if is_large(path) else git_sha1(data)


def tree_entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data), "oid": git_sha1(data)}
    if is_large(path):
        entry["oid"] = git_sha1(b"pointer" + data)
        entry["lfs"] = {"oid": blob_name(path, data), "size": len(data), "pointerSize": 134}
    return entry


@dataclass
class Request:
    method: str
    target: str  # A whole URL if the client took this server for a proxy.
    headers: object
    port: int  # The client's, which tells its connections apart.
    sent: int = 0

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)


@dataclass
class Response:
    status: int
    body: bytes
    headers: dict  # A list repeats a header, and an empty one leaves it out.
    cut_after: int | None = None
    stalls: bool = False  # Where it is cut, it falls silent instead of hanging up.


def json_response(value, **headers):
    return Response(200, json.dumps(value).encode(), headers)


def self_signed(folder):
    """A server's TLS settings for loopback, and the file of its certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=mock"
    names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    subprocess.run([*request.split(), *names, "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate


class MockHub:
    """`tamper(request, response)` may change a response before it is sent."""

    def __init__(self, home, tls=None):
        self.home = home
        self.cache = home / "hub"
        self.heads = {}
        self.commits = {}
        self.requests = []
        self.tamper = lambda request, response: None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.hub = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        # Like the real hub, it sends large files from another host name.
        self.storage_url = self.url.replace("127.0.0.1", "localhost")
        self.link_url = self.url

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def environment(self, **changes):
        """For a client that knows no other hub, cache, token or proxy."""
        foreign = ("HF_", "HUGGING", "TRANSFORMERS_", "SSL_", "REQUESTS_CA", "CURL_CA")
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(foreign) and not name.lower().endswith("_proxy")
        }
        ours = {"HF_ENDPOINT": self.url, "HF_HOME": self.home, **changes}
        return kept | {name: str(value) for name, value in ours.items()}

    def publish(self, repo, files):
        """Makes `files` the newest commit of REPO[@REVISION], and returns its snapshot folder."""
        commit = git_sha1(repr([(path, git_sha1(data)) for path, data in files.items()]).encode())
        self.heads[repo] = commit
        self.commits[commit] = files
        folder = "models--" + repo.partition("@")[0].replace("/", "--")
        return self.cache / folder / "snapshots" / commit

    def downloads(self):
        """The files that were asked for since the last call, once for each request."""
        gets = [request.path for request in self.requests if request.method == "GET"]
        self.requests.clear()
        small = [p.split("/", 5)[5] for p in gets if "/resolve/" in p and not is_large(p)]
        return sorted(small + [p.split("/", 3)[3] for p in gets if p.startswith("/storage/")])

    def weight_bytes(self):
        """How much of the large files has been sent."""
        return sum(
            request.sent for request in self.requests if request.path.startswith("/storage/")
        )

    def answer(self, request):
        match request.path.split("/")[1:]:
            case ["api", "models", owner, name, "revision", *parts] if (
                f"{owner}/{name}" in self.heads
            ):
                repo, revision = f"{owner}/{name}", "/".join(parts)
                commit = self.heads.get(
                    repo if revision == "main" else f"{repo}@{revision}", revision
                )
                if commit in self.commits:
                    return json_response({"id": repo, "sha": commit})
                return Response(404, b"{}", {"X-Error-Message": f"Invalid rev id: {revision}"})
            case ["api", "models", _, _, "tree", commit] if commit in self.commits:
                return self.tree_page(request, self.commits[commit])
            case [owner, name, "resolve", revision, *parts] if f"{owner}/{name}" in self.heads:
                commit = self.heads[f"{owner}/{name}"] if revision == "main" else revision
                return self.resolve(request, commit, "/".join(parts))
            case ["storage", commit, *parts]:
                return self.content(request, self.commits[commit]["/".join(parts)], {})
        return Response(401, b"{}", {"X-Error-Message": "Invalid username or password."})

    def tree_page(self, request, files):
        entries = [{"type": "directory", "path": "onnx", "size": 0, "oid": "0" * 40}]
        entries += [tree_entry(path, data) for path, data in files.items()]
        start = int(parse_qs(urlsplit(request.target).query).get("cursor", ["0"])[0])
        end = start + PAGE_SIZE
        link = {"Link": f'<{self.link_url}{request.path}?cursor={end}>; rel="next"'}
        return json_response(entries[start:end], **(link if end < len(entries) else {}))

    def resolve(self, request, commit, path):
        headers = {"X-Repo-Commit": commit}
        data = self.commits[commit].get(path)
        if data is None:
            return Response(404, b"", headers | {"X-Error-Code": "EntryNotFound"})
        if not is_large(path):
            return self.content(request, data, headers | {"ETag": f'"{git_sha1(data)}"'})
        headers |= {"X-Linked-Etag": f'"{blob_name(path, data)}"', "X-Linked-Size": len(data)}
        location = f"{self.storage_url}/storage/{request.target.split('/resolve/')[1]}"
        return Response(302, b"Found", headers | {"Location": location.replace("main", commit)})

    def content(self, request, data, headers):
        if "Range" not in request.headers:
            return Response(200, data, headers)
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        start, end = int(first), min(int(last or len(data)) + 1, len(data))
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        return Response(206, data[start:end], headers)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub = self.server.hub
        request = Request(self.command, self.path, self.headers, self.client_address[1])
        hub.requests.append(request)
        response = hub.answer(request)
        hub.tamper(request, response)
        request.sent = len(response.body[: response.cut_after])
        self.send_response(response.status)
        for name, value in ({"Content-Length": len(response.body)} | response.headers).items():
            for each in value if isinstance(value, list) else [value]:
                self.send_header(name, str(each))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(response.body[: response.cut_after])
        if response.stalls:
            self.rfile.read()  # Until the client gives up.
        self.close_connection = response.cut_after is not None

    do_HEAD = do_GET

    def handle(self):
        try:
            super().handle()
        except OSError:
            self.close_connection = True  # Clients hang up on what they refuse.

    def log_message(self, *_):
        pass
