"""How each interface is asked for one of the jobs in jobs.py.

A way turns a job into a call, or into None if it has no such feature. Only the call is timed. It
returns its raw output, in which `count` then finds how many things were made.
"""

import base64
import json
import re
import subprocess
from collections.abc import Callable, Sized
from pathlib import Path
from typing import Any

from jobs import Json
from servers import Server

Call = Callable[[], Any]


def count(job: Json, output: Any) -> int:
    """Tokens, answers, vectors, scores or rows."""
    if not isinstance(output, bytes):
        return len(output) if isinstance(output, Sized) else 0
    if job["kind"] in ("chat", "infill"):
        return int(re.findall(rb'"(?:predicted_n|eval_count)": ?(\d+)', output)[-1])
    if output.startswith(b'{"row"'):
        return output.count(b'"output"')
    whole = json.loads(output) if output.startswith((b"{", b"[")) else []
    if isinstance(whole, dict):
        names = ["tokens", "answers", "data", "embeddings", "results"]
        whole = next(whole[name] for name in names if name in whole)
    return whole if isinstance(whole, int) else len(whole)


def decision(job: Json) -> Json:
    return {"state": job["state"], "questions": job["questions"]}


def command_line(weir: str, job: Json, folder: Path) -> Call | None:
    def saved(name: str, value: Any) -> str:
        (folder / name).write_text(value if isinstance(value, str) else json.dumps(value))
        return str(folder / name)

    text, plain = job.get("text", ""), ["--draft=none"]
    reply = [*plain, "--no-think", "--seed=1", f"--max-tokens={job.get('max_tokens')}"]
    reply += ["--ignore-eos"] * job.get("ignore_eos", False)
    match job:
        case {"kind": "chat"} if "tools" not in job:
            words = ["run", "--json", *reply]
            words += ["--schema", saved("schema.json", job["schema"])] if "schema" in job else []
            words += ["--image", job["image"]] if "image" in job else []
        case {"kind": "decide"}:
            words = ["decide", saved("request.json", decision(job)), *plain]
        case {"kind": "embed"}:
            rows = "".join(json.dumps({"text": each}) + "\n" for each in job["texts"])
            words = ["batch", saved("rows.jsonl", rows), "--embed", "--out=-", *plain]
        case {"kind": "batch"}:
            words = ["batch", job["file"], "--prompt", text, "--out=-", *reply]
        case {"kind": "eval"}:
            words = ["eval", saved("text.txt", text), "--json"]
        case {"kind": "quantize"}:
            words = ["quantize", job["file"], "--calibration", saved("text.txt", text)]
        case {"kind": "tokenize" | "pull"}:
            words = [job["kind"]]
        case _:
            return None
    command = [weir, words[0], job["model"], *words[1:], "--quiet"]

    def call() -> bytes:
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr.decode())
        return bytes(done.stdout)

    return call


def python(model: Any, job: Json) -> Call | None:
    reply = {name: job[name] for name in ["max_tokens", "ignore_eos", "schema"] if name in job}
    salt = {"cache_salt": job["cache_salt"]}
    reply |= salt | {"seed": 1, "think": False}
    if "tools" in job:
        reply |= {"tools": job["tools"], "tool_choice": "required", "parallel_tool_calls": False}
    content = [{"type": "image", "image": job["image"]}] if "image" in job else []
    messages = [{"role": "user", "content": [*content, {"type": "text", "text": job.get("text")}]}]

    def chat() -> Any:
        stream = model.chat(messages, stream=True, **reply)
        list(stream)
        return stream.reply().tokens

    calls: dict[str, Call] = {
        "chat": chat,
        "decide": lambda: model.decide(job["state"], job["questions"], **salt).answers,
        "embed": lambda: model.embed(job["texts"]),
        "rerank": lambda: model.rerank(job["text"], job["texts"], **salt),
        "batch": lambda: [r for r in model.batch(job["file"], job["text"], **reply) if not r.error],
        "tokenize": lambda: model.tokenize(job["text"]),
    }
    return calls.get(job["kind"])


Request = tuple[str, Json] | None


def encoded_image(job: Json) -> str:
    return base64.b64encode(Path(job["image"]).read_bytes()).decode() if "image" in job else ""


def settings(job: Json) -> Json:
    return {"seed": 1, "stream": True, "ignore_eos": job.get("ignore_eos", False)}


def chat_settings(job: Json) -> Json:
    return settings(job) | {"enable_thinking": False}


def openai(job: Json) -> Request:
    """With the routes that have no other protocol."""
    match job["kind"]:
        case "decide":
            return "/v1/systemone", decision(job)
        case "embed":
            return "/v1/embeddings", {"input": job["texts"]}
        case "rerank":
            return "/v1/rerank", {"query": job["text"], "documents": job["texts"]}
        case "tokenize":
            return "/tokenize", {"prompt": job["text"]}
        case "infill":
            gap = {"prompt": job["text"], "suffix": job["suffix"], "max_tokens": job["max_tokens"]}
            return "/v1/completions", gap | settings(job)
        case kind if kind != "chat":
            return None
    parts: list[Json] = [{"type": "text", "text": job["text"]}]
    if image := encoded_image(job):
        url = {"url": f"data:image/jpeg;base64,{image}"}
        parts.insert(0, {"type": "image_url", "image_url": url})
    body = {"messages": [{"role": "user", "content": parts}], "max_tokens": job["max_tokens"]}
    if "schema" in job:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": job["schema"]}}
    if "tools" in job:
        body |= {"tools": job["tools"], "tool_choice": "required", "parallel_tool_calls": False}
    return "/v1/chat/completions", body | chat_settings(job)


def responses(job: Json) -> Request:
    if job["kind"] != "chat":
        return None
    parts = [{"type": "input_text", "text": job["text"]}]
    if image := encoded_image(job):
        parts.insert(0, {"type": "input_image", "image_url": f"data:image/jpeg;base64,{image}"})
    body = {"input": [{"role": "user", "content": parts}], "max_output_tokens": job["max_tokens"]}
    if "schema" in job:
        body["text"] = {"format": {"type": "json_schema", "name": "s", "schema": job["schema"]}}
    if "tools" in job:
        tools = [{"type": "function"} | tool["function"] for tool in job["tools"]]
        body |= {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    return "/v1/responses", body | chat_settings(job)


def messages(job: Json) -> Request:
    if job["kind"] != "chat":
        return None
    parts: list[Json] = [{"type": "text", "text": job["text"]}]
    if image := encoded_image(job):
        source = {"type": "base64", "media_type": "image/jpeg", "data": image}
        parts.insert(0, {"type": "image", "source": source})
    body = {"messages": [{"role": "user", "content": parts}], "max_tokens": job["max_tokens"]}
    if "schema" in job:
        body["output_config"] = {"format": {"type": "json_schema", "schema": job["schema"]}}
    if "tools" in job:
        functions = [tool["function"] for tool in job["tools"]]
        body["tools"] = [{"name": f["name"], "input_schema": f["parameters"]} for f in functions]
        body["tool_choice"] = {"type": "any", "disable_parallel_tool_use": True}
    return "/v1/messages", body | chat_settings(job)


def ollama(job: Json) -> Request:
    """It cannot force a call, so with tools it writes as many tokens as a call took."""
    if job["kind"] == "embed":
        return "/api/embed", {"input": job["texts"]}
    if job["kind"] not in ("chat", "infill"):
        return None
    options = {"seed": 1, "num_predict": job["count"], "ignore_eos": "schema" not in job}
    if job["kind"] == "infill":
        return "/api/generate", {"prompt": job["text"], "suffix": job["suffix"], "options": options}
    message = {"role": "user", "content": job["text"]}
    message["images"] = [image] if (image := encoded_image(job)) else []
    more = {"tools": job.get("tools"), "format": job.get("schema"), "think": False}
    return "/api/chat", {"messages": [message], "options": options} | more


def llama_cpp(job: Json) -> Request:
    if job["kind"] != "infill":
        return None
    gap = {"input_prefix": job["text"], "input_suffix": job["suffix"]}
    return "/infill", gap | {"n_predict": job["max_tokens"]} | settings(job)


PROTOCOLS: dict[str, Callable[[Json], Request]] = {
    "OpenAI": openai,
    "Responses": responses,
    "Messages": messages,
    "Ollama": ollama,
    "llama.cpp": llama_cpp,
}


def over_http(server: Server, protocol: str, job: Json) -> Call | None:
    if not (request := PROTOCOLS[protocol](job)):
        return None
    path, body = request
    data = json.dumps(body | {"model": job["model"], "cache_salt": job["cache_salt"]}).encode()
    return lambda: server.send(path, data)
