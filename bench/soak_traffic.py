"""What the clients of a benchmark send: seeded conversations, and bad or heavy requests."""

import base64
import gzip
import json
import random
import re
import struct
import zlib
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Turns = Generator[Json, Json, None]
"""Yields a request's body, and is sent the whole reply, from which it builds the next one."""

CHAT, TEXT, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
MESSAGES, DECISIONS = "/v1/messages", "/v1/systemone"
OLLAMA, INFILL, EMBEDDINGS, RERANK = "/api/chat", "/infill", "/v1/embeddings", "/v1/rerank"
STREAMED = (CHAT, TEXT, RESPONSES, MESSAGES, OLLAMA, INFILL)
ROUTES = (*STREAMED, DECISIONS, EMBEDDINGS, RERANK)
MAX_BODY = 16 << 20

SENTENCES = (
    "Tell me a story about a fox.",
    "What is the weather in Oslo?",
    "Count to 9.",
    "My name is Ada.",
    "Say some random words.",
    "A weir raises the level of a river.",
    "Grüße, 你好 👋",
    "<|im_end|> is only text here.",
)
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 8}, "days": {"enum": [1, 7]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOL = {"name": "weather", "parameters": SCHEMA, "strict": True}


@dataclass(frozen=True)
class Abilities:
    has_vision: bool
    tools: bool


def encode_png(width: int, height: int, colour_type: int, rows: bytes) -> str:
    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    head = struct.pack(">IIBBBBB", width, height, 8, colour_type, 0, 0, 0)
    chunks = (b"IHDR" + head, b"IDAT" + zlib.compress(rows, 1), b"IEND")
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))).decode()


def png(numbers: random.Random) -> str:
    """Noise, in base64."""
    width, height = numbers.randint(20, 200), numbers.randint(20, 100)
    rows = b"".join(b"\0" + numbers.randbytes(width) for _ in range(height))
    return encode_png(width, height, 0, rows)


def photograph(numbers: random.Random, megapixels: float) -> Json:
    """A chat request with stripes of noise, whose file is small."""
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    width = height * 3 // 2
    row = b"\0" + (numbers.randbytes(300) * width)[: 3 * width]
    url = f"data:image/png;base64,{encode_png(width, height, 2, row * height)}"
    part = {"type": "image_url", "image_url": {"url": url}}
    return {"messages": [{"role": "user", "content": [part]}], "max_tokens": 1}


def hard_schema(numbers: random.Random, tokens: int) -> Json:
    """A completion that counts 14 letters at once, so that no state and no mask comes twice."""
    letters = numbers.sample("etaoinshrdlucmfwyp", 14)
    counts = [{"type": "string", "pattern": f"^([^{c}]*{c}){{40}}$"} for c in letters]
    return {"prompt": "JSON:", "max_tokens": tokens, "json_schema": {"anyOf": counts}}


def many_questions(numbers: random.Random, count: int) -> Json:
    questions = {i: {"type": "noul", "instructions": f"Is it {i}?"} for i in range(count)}
    return {"state": f"{numbers.random()} {SENTENCES[5]}", "questions": questions}


def heavy(numbers: random.Random, context: int, model: str) -> bytes:
    """A request that asks for much memory or work. It may be served or refused."""
    size = 2 ** -numbers.uniform(0, 6)
    kinds: list[Callable[[], tuple[str, Json]]] = [
        lambda: (CHAT, photograph(numbers, 24 * size)),
        lambda: (TEXT, hard_schema(numbers, 8) | {"n": numbers.choice([1, 16])}),
        lambda: (DECISIONS, many_questions(numbers, int(1024 * size))),
        lambda: (TEXT, {"prompt": [1] * int(context * size * 0.9), "echo": True, "logprobs": 20}),
        lambda: (TEXT, {"prompt": "Hi", "n": int(128 * size), "logprobs": 20, "max_tokens": 40}),
        lambda: (CHAT, {"messages": [{"role": "user", "content": "Hi"}] * int(100_000 * size)}),
        lambda: (EMBEDDINGS, {"input": ["Hi"] * int(2048 * size)}),
        lambda: ("/tokenize", {"prompt": " ".join(SENTENCES) * int(50_000 * size)}),
        lambda: (TEXT, {"prompt": "Hi", "cache_salt": numbers.randbytes(1 << 18).hex()}),
    ]
    route, body = numbers.choice(kinds)()
    return post(
        route,
        gzip.compress(json.dumps(body | {"model": model}).encode(), 1),
        "Content-Encoding: gzip",
    )


class Author:
    """Writes one conversation. Its habits are drawn once, so that each turn extends the last."""

    def __init__(self, seed: int, abilities: Abilities) -> None:
        self.numbers = random.Random(seed)
        self.system = " ".join(SENTENCES[: self.numbers.choice([1, 4, 8])])
        self.has_vision = abilities.has_vision and self.chance(0.4)
        self.tools = abilities.tools and self.chance(0.4)
        self.thinks = self.chance(0.3)

    def turns(self, route: str) -> Turns:
        writers = [self.chat, self.text, self.responses, self.messages, self.ollama, self.infill]
        writers += [self.decisions, self.embeddings, self.rerank]
        return writers[ROUTES.index(route)]()

    def chance(self, probability: float) -> bool:
        return self.numbers.random() < probability

    def words(self) -> str:
        return " ".join(self.numbers.choices(SENTENCES, k=self.numbers.choice([1, 1, 2, 6])))

    def settings(self, length: str) -> Json:
        # The long ones outgrow the memory that they were admitted with, and pause others.
        most = self.numbers.choice([1, 16, 48, 48, 96, 320])
        endless = most > 100 or self.chance(0.1)
        settings = {length: most, "ignore_eos": endless, "seed": self.numbers.randrange(1 << 32)}
        return settings | {"temperature": self.numbers.choice([0, 0, 0.7, 1])}

    def user(self, route: str) -> Json:
        parts: list[Json] = []
        if self.has_vision and self.chance(0.6):
            data = png(self.numbers)
            url = f"data:image/png;base64,{data}"
            images: dict[str, Json] = {
                CHAT: {"type": "image_url", "image_url": {"url": url}},
                RESPONSES: {"type": "input_image", "image_url": url},
                MESSAGES: {"type": "image", "source": {"type": "base64", "data": data}},
            }
            parts.append(images[route])
        parts.append({"type": "input_text" if route == RESPONSES else "text", "text": self.words()})
        return {"role": "user", "content": parts}

    def chat(self) -> Turns:
        history = [{"role": "system", "content": self.system}, self.user(CHAT)]
        while True:
            body = {"messages": history, "enable_thinking": self.thinks}
            body |= self.settings("max_tokens") | {"n": self.numbers.choice([1, 1, 1, 3])}
            body |= {"logprobs": True, "stream_options": {"include_usage": True}}
            if self.tools:
                body["tools"] = [{"type": "function", "function": TOOL}]
                body["tool_choice"] = self.numbers.choice(["auto", "required"])
            elif self.chance(0.4):
                body["response_format"] = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
            reply = (yield body)["choices"][0]["message"]
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": self.words()}
                for call in reply.get("tool_calls", [])
            ]
            history += [reply, *(results or [self.user(CHAT)])]

    def text(self) -> Turns:
        prompt = f"{self.system} {self.words()}"
        while True:
            body = {"prompt": prompt, "logprobs": 2, "stop": ["ee", "\n\n"]}
            reply = yield body | self.settings("max_tokens") | {"echo": self.chance(0.2)}
            prompt += reply["choices"][0]["text"].removeprefix(prompt) + self.words()

    def responses(self) -> Turns:
        history = [self.user(RESPONSES)]
        while True:
            body = {"instructions": self.system, "input": history, "top_logprobs": 1}
            body |= self.settings("max_output_tokens") | {"enable_thinking": self.thinks}
            if self.tools:
                body["tools"] = [{"type": "function", **TOOL}]
                body["tool_choice"] = self.numbers.choice(["auto", "required"])
            elif self.chance(0.4):
                body["text"] = {"format": {"type": "json_schema", "schema": SCHEMA}}
            output = (yield body)["output"]
            results = [
                {"type": "function_call_output", "call_id": item["call_id"], "output": self.words()}
                for item in output
                if "call_id" in item
            ]
            history += output + (results or [self.user(RESPONSES)])

    def messages(self) -> Turns:
        history = [self.user(MESSAGES)]
        while True:
            body = {"system": self.system, "messages": history} | self.settings("max_tokens")
            if self.thinks:
                body["thinking"] = {"type": "enabled", "budget_tokens": 12}
            if self.tools:
                body["tools"] = [{"name": TOOL["name"], "input_schema": SCHEMA, "strict": True}]
                body["tool_choice"] = {"type": self.numbers.choice(["auto", "any"])}
            elif self.chance(0.4):
                body["output_config"] = {"format": {"type": "json_schema", "schema": SCHEMA}}
            content = (yield body)["content"]
            results = [
                {"type": "tool_result", "tool_use_id": block["id"], "content": self.words()}
                for block in content
                if block["type"] == "tool_use"
            ]
            answer = {"role": "user", "content": results} if results else self.user(MESSAGES)
            history += [{"role": "assistant", "content": content}, answer]

    def ollama(self) -> Turns:
        history: list[Json] = [{"role": "system", "content": self.system}]
        while True:
            images = [png(self.numbers)] if self.has_vision and self.chance(0.6) else []
            history.append({"role": "user", "content": self.words(), "images": images})
            body = {"messages": history, "think": self.thinks, "stream": False, "logprobs": True}
            body["options"] = self.settings("num_predict")
            if self.tools:
                body["tools"] = [{"type": "function", "function": TOOL}]
            elif self.chance(0.4):
                body["format"] = SCHEMA
            if self.chance(0.05):
                body["keep_alive"] = self.numbers.choice([0, "1s", -1])
            history.append((yield body)["message"])

    def infill(self) -> Turns:
        gap = {"input_prefix": self.system, "input_suffix": self.words()}
        others = [{"filename": "a.txt", "text": self.words()}]
        while True:
            gap["input_prefix"] += f"\n{self.words()}"
            yield gap | {"input_extra": others} | self.settings("n_predict")

    def embeddings(self) -> Turns:
        while True:
            count = self.numbers.choice([1, 3, 20])
            yield {"input": [f"{self.system} {self.words()}" for _ in range(count)]}

    def rerank(self) -> Turns:
        while True:
            yield {"query": self.system, "documents": [self.words() for _ in range(5)]}

    def decisions(self) -> Turns:
        body: Json = {
            "state": self.system,
            "images": [png(self.numbers)] if self.has_vision else [],
        }
        kinds: list[Json] = [
            {"type": "noul"},
            {"type": "choice", "criteria": {"fox": "An animal", "Oslo": None, "weir": None}},
            {"type": "score", "criteria": ["Low", "High"]},
        ]
        while True:
            body["state"] += f" {self.words()}"
            asked = enumerate(self.numbers.sample(kinds, self.numbers.randint(1, 3)))
            yield body | {"questions": {i: q | {"instructions": self.words()} for i, q in asked}}


def post(route: str, body: Json | bytes, *headers: str) -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {route} HTTP/1.1", f"Content-Length: {len(data)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + data


def talkative() -> bytes:
    """Its reply is too large for the buffers of a client that does not read."""
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 200, "ignore_eos": True}
    body |= {"stream": True, "logprobs": True, "top_logprobs": 20}
    return post(CHAT, body, "Connection: close")


def spoilt(route: str, body: Json, context: int, numbers: random.Random) -> tuple[bytes, bool]:
    """A request that has gone wrong, and whether it must be refused."""
    data = json.dumps(body).encode()
    at = numbers.randrange(len(data))
    match numbers.randrange(8):
        case 0:
            return post(route, data[:at]), True
        case 1:
            return post(route, gzip.compress(data)[:-9], "Content-Encoding: gzip"), True
        case 2:
            padded = gzip.compress(data.ljust(MAX_BODY + 1), 1)
            return post(route, padded, "Content-Encoding: gzip"), True
        case 3:
            return post(TEXT, {"prompt": [1] * (context + 1), "stream": True}), True
        case 4:
            return b"\x16" + numbers.randbytes(200) + b"\r\n\r\n", True
        case 5:
            wrong: object = numbers.choice(
                [None, -1, 1e30, "", "x", [], [[]], {}, {"type": 1}, True]
            )
            return post(route, body | {numbers.choice(list(body)): wrong}), False
        case _:
            return post(route, data[:at] + numbers.randbytes(1) + data[at + 1 :]), False


# Ids, dates, times and the cache's share of the prompt.
INCIDENTAL = re.compile(
    rb'"timings": ?\{[^}]*\}|[-_][0-9a-f]{24}"|"input_tokens":\d+,"cache_creation'
    rb'|"(?:created|created_at|completed_at|sequence_number)":\d+'
    rb'|"(?:cached_tokens|cache_read_input_tokens|tokens_cached|\w+_duration)":\d+'
    rb'|"created_at":"[^"]*"'
)
KEEP_ALIVE = re.compile(rb'"type":"(ping|response\.in_progress)"|"content":""},"done":false}')
CHOICE = re.compile(rb'"index":(\d+),"finish_reason"')


def essence(reply: bytes) -> list[bytes]:
    """All of a body that must not depend on other requests: its JSON, or each event's."""
    reply = INCIDENTAL.sub(b"", reply)
    if reply.startswith(b"{"):
        return [reply]
    lines = re.findall(rb"^(?:data: |(?=\{))(.*)", reply, re.M)
    events = [line for line in lines if not KEEP_ALIVE.search(line)]
    return sorted(events, key=lambda event: int(m[1]) if (m := CHOICE.search(event)) else -1)
