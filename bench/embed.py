"""Times embeddings through HTTP, beside `weir bench`'s prefill and, if given, llama.cpp's server.

    python3 bench/embed.py MODEL.gguf [--rival 'llama-server -np 16 -c 8192']

Each server gets the same texts, in the official client's base64. The rounds take turns.
"""

import argparse
import base64
import contextlib
import json
import math
import random
import shlex
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from servers import Server, running


@contextlib.contextmanager
def warmed(command: list[str]) -> Iterator[Server]:
    with running(command) as server:
        server.post("/v1/embeddings", {"input": "Warm up. " * 20})
        yield server


def make_texts(server: Server, count: int, seed: int) -> list[str]:
    """Of 20 to 200 tokens each, cut from random words."""
    numbers = random.Random(seed)
    texts = []
    for _ in range(count):
        words = (
            "".join(numbers.choices("etaoinshrdlu", k=numbers.randint(2, 8))) for _ in range(200)
        )
        tokens = server.post("/tokenize", {"prompt": " ".join(words)})["tokens"]
        texts.append(
            server.post("/detokenize", {"tokens": tokens[: numbers.randint(20, 200)]})["prompt"]
        )
    return texts


def embed(server: Server, texts: list[str], batch: int) -> tuple[float, list[tuple[float, ...]]]:
    """Tokens a second, and the vectors."""
    began, tokens, vectors = time.perf_counter(), 0, []
    for first in range(0, len(texts), batch):
        body = {"input": texts[first : first + batch], "encoding_format": "base64"}
        reply = server.post("/v1/embeddings", body)
        tokens += reply["usage"]["prompt_tokens"]
        for each in reply["data"]:
            data = base64.b64decode(each["embedding"])
            vectors.append(struct.unpack(f"{len(data) // 4}f", data))
    return tokens / (time.perf_counter() - began), vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    parser.add_argument(
        "--rival", help="llama-server and its settings, but for the model and the port"
    )
    for name, default in {"texts": 1000, "batch": 1000, "threads": 2, "repeat": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"({default})")
    arguments, options = parser.parse_known_args()
    model = [arguments.model, "--threads", str(arguments.threads)]
    bench = [arguments.weir, "bench", *model, *options, "--json", "--no-ceilings", "--repeat", "3"]
    shares, gains = [], []
    for seed in range(arguments.repeat):
        lines = subprocess.check_output(bench, stderr=subprocess.DEVNULL).splitlines()
        ceiling = median(json.loads(line)["prompt_per_second"] for line in lines)
        with warmed([arguments.weir, "serve", *model, *options]) as server:
            texts = make_texts(server, arguments.texts, seed)
            rate, ours = embed(server, texts, arguments.batch)
        shares.append(rate / ceiling)
        print(f"weir bench {ceiling:.0f} tok/s, served {rate:.0f} tok/s: {shares[-1]:.1%}")
        if arguments.rival:
            with warmed(
                [*shlex.split(arguments.rival), "--embeddings", "--model", *model]
            ) as server:
                other, theirs = embed(server, texts, arguments.batch)
            gains.append(rate / other)
            least = min(
                math.fsum(map(float.__mul__, a, b)) for a, b in zip(ours, theirs, strict=True)
            )
            print(f"the rival {other:.0f} tok/s: {gains[-1]:.2f} times; least cosine {least:.4f}")
    print(f"median {median(shares):.1%}" + (f", {median(gains):.2f} times" if gains else ""))


if __name__ == "__main__":
    main()
