"""What interfaces.py asks for: each feature, on a small input and on one ten times as large.

The texts are Python's own help and source, which nothing in Weir was tuned on.
"""

import argparse
import csv
import inspect
import json
import pydoc_data.topics
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Json = dict[str, Any]
PROSE = "\n".join(pydoc_data.topics.topics.values())
CODE = inspect.getsource(argparse)
ASSETS = Path(__file__).resolve().parents[1] / "build-assets/qwen3.5-0.8b"


def write_model(folder: Path, layers: int) -> None:
    """Random weights in Qwen3.5-0.8B's shape, with its tokenizer, template and vision encoder."""
    import torch
    import transformers

    config = json.loads((ASSETS / "config.json").read_text())
    text = config["text_config"]
    text |= {"num_hidden_layers": layers, "layer_types": text["layer_types"][:layers]}
    torch.manual_seed(0)
    shape = transformers.AutoConfig.for_model(**config)
    maker: Any = transformers.AutoModelForImageTextToText
    model = maker.from_config(shape, dtype=torch.bfloat16)
    shutil.copytree(ASSETS, folder)
    model.save_pretrained(folder)


@dataclass
class Draw:
    """Inputs at `scale` times the small size."""

    folder: Path
    scale: int
    numbers: random.Random

    def cut(self, size: int, source: str = PROSE) -> str:
        source *= size // len(source) + 2
        start = self.numbers.randrange(len(source) - size)
        return source[start : start + size].strip()

    def record(self, fields: int) -> Json:
        """A schema whose values are bounded, since a random model never chooses to stop."""
        kinds = [
            {"type": "string", "maxLength": 12},
            {"type": "integer", "minimum": -50, "maximum": self.numbers.randrange(9999)},
            {"enum": ["open", "closed", "merged"]},
            {"type": "string", "format": "date"},
            {"type": "array", "items": {"type": "boolean"}, "maxItems": 3},
        ]
        named = {f"field_{self.numbers.randrange(10**6)}": kinds[i % 5] for i in range(fields)}
        closed = {"required": list(named), "additionalProperties": False}
        return {"type": "object", "properties": named} | closed

    def reply(self, tokens: int) -> Json:
        return {"max_tokens": tokens, "ignore_eos": True}

    def chat(self) -> Json:
        return {"kind": "chat", "text": self.cut(600 * self.scale)} | self.reply(8 * self.scale)

    def tools(self) -> Json:
        functions = [
            {"name": f"f{self.numbers.randrange(10**6)}", "parameters": self.record(3)}
            for _ in range(2 * self.scale)
        ]
        tools = [{"type": "function", "function": function} for function in functions]
        return {"kind": "chat", "text": self.cut(100), "tools": tools, "max_tokens": 500}

    def schemas(self) -> Json:
        schema = self.record(self.scale)
        return {"kind": "chat", "text": self.cut(100), "schema": schema, "max_tokens": 500}

    def images(self) -> Json:
        """A phone's photograph has 12 megapixels. This has as much detail, and so as many bytes."""
        height = round((0.9e6 * self.scale) ** 0.5)  # Of 4 by 3.
        noise = np.random.default_rng(self.numbers.getrandbits(32))
        coarse = noise.integers(0, 256, (height // 8, height // 6, 3), np.uint8)
        path = self.folder / "photo.jpg"
        Image.fromarray(coarse).resize((height * 4 // 3, height)).save(path, quality=90)
        return {"kind": "chat", "text": self.cut(40), "image": str(path)} | self.reply(4)

    def decisions(self) -> Json:
        questions = {
            f"q{i}": {"type": "choice", "instructions": self.cut(40)}
            | {"criteria": {name: self.cut(20) for name in ["yes", "no", "partly"]}}
            for i in range(2 * self.scale)
        }
        return {"kind": "decide", "state": self.cut(400 * self.scale), "questions": questions}

    def embeddings(self) -> Json:
        return {"kind": "embed", "texts": [self.cut(100) for _ in range(8 * self.scale)]}

    def reranking(self) -> Json:
        documents = [self.cut(200) for _ in range(4 * self.scale)]
        return {"kind": "rerank", "text": self.cut(60), "texts": documents}

    def infill(self) -> Json:
        prefix, suffix = (self.cut(size * self.scale, CODE) for size in (600, 200))
        return {"kind": "infill", "text": prefix, "suffix": suffix} | self.reply(8)

    def batch(self) -> Json:
        path = self.folder / "rows.csv"
        with path.open("w", newline="") as file:
            rows = [[number, self.cut(60)] for number in range(8 * self.scale)]
            csv.writer(file).writerows([["id", "passage"], *rows])
        return {"kind": "batch", "file": str(path), "text": "Explain: {passage}"} | self.reply(6)

    def switching(self) -> Json:
        return self.chat()

    def pull(self) -> Json:
        size = "135M" if self.scale == 1 else "1.7B"
        return {"kind": "pull", "model": f"HuggingFaceTB/SmolLM2-{size}-Instruct"}

    def quantize(self) -> Json:
        source = {"model": str(self.folder / "source"), "file": str(self.folder / "copy")}
        return {"kind": "quantize", "text": self.cut(2000 * self.scale)} | source

    def eval(self) -> Json:
        return {"kind": "eval", "text": self.cut(2600 * self.scale)}

    def tokenize(self) -> Json:
        return {"kind": "tokenize", "text": self.cut(100_000 * self.scale)}


FEATURES: dict[str, Callable[[Draw], Json]] = {
    make.__name__: make
    for make in [
        *[Draw.chat, Draw.tools, Draw.schemas, Draw.images, Draw.decisions, Draw.embeddings],
        *[Draw.reranking, Draw.infill, Draw.batch, Draw.switching, Draw.eval, Draw.tokenize],
        *[Draw.pull, Draw.quantize],
    ]
}
