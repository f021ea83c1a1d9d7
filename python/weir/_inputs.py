"""What a model takes, and its translation for the extension."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from weir import _core
from weir._errors import ArgumentError

PathName = str | os.PathLike[str]
ImageFile = PathName | bytes
Json = Mapping[str, Any]

Message = Mapping[str, Any]
"""In the shape of OpenAI's Chat Completions. A part may be {"type": "image", "image": FILE}."""


class LoadOptions(TypedDict, total=False):
    """The `weir` command's options of the same names. Sizes are in bytes."""

    quant: Literal["auto", "q8", "q4", "bf16", "none"]
    kv: Literal["auto", "f16", "q8", "f32"]
    device: Literal["auto", "cpu", "cuda"]
    isa: Literal["auto", "scalar", "avx2", "avx512", "neon"]
    threads: int | None
    chunk: int | None
    context: int | None
    memory: int | None
    streams: int | None
    cache_size: int | None
    cache_dir: PathName | None
    cache_dir_size: int | None
    cache_dir_days: float
    draft: Literal["auto", "none", "mtp", "lookup"] | PathName
    draft_tokens: int | None
    mmproj: PathName | None
    lora: PathName | Sequence[PathName] | Mapping[PathName, float] | None
    """One adapter or several, or each with its scale."""
    yarn: float | None


class Options(TypedDict, total=False):
    """A sampling setting that is left out, or None, takes the model's own default."""

    max_tokens: int | None
    min_tokens: int
    stop: str | Sequence[str] | None
    ignore_eos: bool
    skip_special_tokens: bool
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    repetition_penalty: float | None
    logit_bias: dict[int, float] | None
    seed: int | None
    logprobs: int | None
    """Scores each token of the reply, with this many alternatives."""
    schema: Json | None
    """The answer is JSON that this JSON Schema accepts."""
    cache_salt: str


class ChatOptions(Options, total=False):
    tools: Sequence[Json] | None
    """Each is {"type": "function", "function": {"name": ..., "parameters": ...}}."""
    tool_choice: str
    """One of "auto", "none" and "required", or a tool's name."""
    parallel_tool_calls: bool
    think: bool | None
    reasoning_effort: str | None
    thinking_budget: int | None
    template_arguments: Json | None
    max_image_pixels: int | None
    continue_final_message: bool
    """The last message is the assistant's, and the reply goes on from its end."""


class EmbedOptions(TypedDict, total=False):
    dimensions: int | None
    """Keeps only the first so many, before normalising."""
    normalize: bool | None
    """Scales each vector to a length of 1. None does as the model's files say."""
    cache_salt: str


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def mapping(value: object, name: str) -> Json:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, not {type(value).__name__}")
    return value


def path_name(value: Any) -> Any:
    return os.path.expanduser(value) if isinstance(value, str | os.PathLike) else value


def file_bytes(file: ImageFile) -> bytes:
    return file if isinstance(file, bytes) else Path(path_name(file)).read_bytes()


def adapters(lora: Any) -> list[dict[str, Any]]:
    if not isinstance(lora, Mapping):
        lora = dict.fromkeys(lora if isinstance(lora, list | tuple) else [lora] if lora else [])
    return [{"path": path_name(path), "scale": scale} for path, scale in lora.items()]


def load_fields(options: LoadOptions) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for opening the model, and those of its engine."""
    fields = {name: path_name(value) for name, value in options.items()}
    if options.get("draft") not in (None, "auto", "none", "mtp", "lookup"):
        fields["draft_model"] = fields.pop("draft")
    opening = {name: fields.pop(name, None) for name in ("mmproj", "yarn")}
    return opening | {"lora": adapters(fields.pop("lora", None))}, fields


def request_fields(options: Json) -> dict[str, Any]:
    fields = dict(options)
    if isinstance(fields.get("stop"), str):
        fields["stop"] = [fields["stop"]]
    if fields.get("schema") is not None:
        fields["schema"] = to_json(mapping(fields["schema"], "schema"))
    return fields


def chat_fields(options: ChatOptions) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the conversation, but for its messages, and those of the request."""
    request = request_fields(options)
    plain = ("think", "reasoning_effort", "max_image_pixels", "continue_final_message")
    chat = {name: request.pop(name, None) for name in plain}
    chat["answer_schema"] = request.get("schema")
    if (arguments := request.pop("template_arguments", None)) is not None:
        chat["template_arguments"] = to_json(mapping(arguments, "template_arguments"))
    tools = [mapping(tool, "each tool") for tool in request.pop("tools", None) or ()]
    functions = [mapping(tool.get("function"), "each tool's 'function'") for tool in tools]
    chat["tools"] = [to_json(tool) for tool in tools]
    request["strict_tools"] = [each.get("name") for each in functions if each.get("strict")]
    return chat, request


def call_fields(call: object) -> dict[str, Any]:
    fields = mapping(call, "each tool call")
    function = mapping(fields.get("function"), "each tool call's 'function'")
    arguments = function.get("arguments") or {}
    text = arguments if isinstance(arguments, str) else to_json(arguments)
    return {"id": fields.get("id"), "name": function.get("name"), "arguments": text}


def message_fields(message: object) -> dict[str, Any]:
    fields = dict(mapping(message, "each message"))
    if fields.pop("images", None):
        raise ArgumentError('images go in a message\'s content: {"type": "image", "image": FILE}')
    fields["tool_calls"] = [call_fields(call) for call in fields.get("tool_calls") or ()]
    if not isinstance(parts := fields.get("content"), list | tuple):
        return fields
    text, images = "", []
    for part in parts:
        match part:
            case {"type": "text", "text": str(more)}:
                text += more
            case {"type": "image", "image": file}:
                images.append((len(text.encode()), _core.decode_image(file_bytes(file))))
            case {"type": "image_url", "image_url": {"url": url}}:
                images.append((len(text.encode()), _core.decode_image_url(url)))
            case _:
                raise ArgumentError(f"{part!r:.80} is not a text, image or image_url part")
    return fields | {"content": text, "images": images}
