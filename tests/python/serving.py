"""Starts `weir serve` on a free loopback port, and talks to it."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import threading
import time
from dataclasses import dataclass

PATIENCE = 60  # Seconds before a wait counts as a hang. Nothing here measures speed.


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def read(cls, response):
        return cls(response.status, response.headers, response.read())

    @classmethod
    def receive(cls, connection):
        response = http.client.HTTPResponse(connection)
        response.begin()
        return cls.read(response)

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json["error"]

    @property
    def events(self):
        return [json.loads(data) for data in re.findall(rb"^data: (\{.*)$", self.body, re.M)]


class Client:
    def __init__(self, port):
        self.port = port

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            return Answer.read(connection.getresponse())

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, json.dumps(body) if type(body) is dict else body, headers)

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)
        connection.sendall(data)
        return connection

    def start(self, path, body):
        """Sends a request, and returns its socket without reading from it."""
        return self.connect(raw_post(path, body))


class Server(Client):
    def __init__(self, weir, model, *options, environment=None, wait=True, **start):
        models = model if isinstance(model, list) else [model]
        command = [weir, "serve", *models, "--port", "0", "--threads", "1", *map(str, options)]
        inherited = {key: value for key, value in os.environ.items() if key != "WEIR_API_KEY"}
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=environment or inherited, **start
        )
        self.log = []
        self.reader = threading.Thread(target=lambda: self.log.extend(self.process.stderr))
        self.reader.start()
        try:
            super().__init__(int(self.logged(r"listening on http://.*:(\d+)")[1]))
            if wait:
                self.logged("ready ")
        except BaseException:
            self.close()
            raise
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        status = self.process.poll()
        self.close()
        assert status in (None, 0), "".join(self.log[-20:])

    def close(self):
        self.process.kill()
        self.process.wait()
        self.reader.join()
        self.process.stderr.close()

    def logged(self, pattern):
        def search():
            ended = not self.reader.is_alive()
            found = re.search(pattern, "".join(self.log))
            assert found or not ended, "".join(self.log[-20:])
            return found

        return eventually(search)

    def metrics(self, model=None):
        """Each sample by its name, followed by its label's value if it has one of its own."""
        from prometheus_client.parser import text_string_to_metric_families

        return {
            " ".join([s.name, *(v for k, v in s.labels.items() if k != "model_name")]): s.value
            for family in text_string_to_metric_families(self.get("/metrics").body.decode())
            for s in family.samples
            if model in (None, s.labels.get("model_name"))
        }

    def await_load(self, running, waiting=0):
        names = ("vllm:num_requests_running", "vllm:num_requests_waiting")
        eventually(lambda: tuple(map(self.metrics().get, names)) == (running, waiting))

    # With these settings the official clients check each reply against their own types.

    def openai(self, key="none"):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, **STRICT)

    def ollama(self):
        import ollama

        return ollama.Client(self.url, timeout=PATIENCE)

    def anthropic(self, key="none"):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, api_key=key, **STRICT)


STRICT = {"max_retries": 0, "timeout": PATIENCE, "_strict_response_validation": True}
os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))


def raw_post(path, body, headers=None):
    data = json.dumps(body)
    fields = {"Host": "localhost", "Content-Length": len(data)} | (headers or {})
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {path} HTTP/1.1\r\n{head}\r\n{data}".encode()


def user(text):
    return [{"role": "user", "content": text}]


AGENT_TEMPLATE = """{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- if tone is defined %}Be {{ tone }}.{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}\n{{ m.reasoning_content }}
  {%- for part in ([{'text': m.content}] if m.content is string else m.content) %}
    {{- part.text if 'text' in part else '<|vision_start|><|image_pad|><|vision_end|>' }}
  {%- endfor %}
  {%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor -%}
  <|im_end|>
{%- endfor %}<|im_start|>assistant\n{% if enable_thinking %}<think>\n{% endif %}"""


def write_agent_model(weir, folder):
    """A small random model with all that a request can use: it sees, reasons and has tools."""
    calibration = ["--calibration", __file__, "--calibration-tokens", "64"]
    command = [weir, "quantize", "random:tiny-vision", folder, "--quant", "q8", *calibration]
    subprocess.run(command, check=True, capture_output=True)
    description = json.loads((folder / "weir.json").read_text())
    description["text"]["chat_template"] = AGENT_TEMPLATE
    (folder / "weir.json").write_text(json.dumps(description))
    return folder
