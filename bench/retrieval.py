"""Plants facts throughout a long text, and asks for each with every kind of KV.

    python3 bench/retrieval.py MODEL TEXTFILE [--tokens 8000] [--kv f16 q8] [--quant q4] ...

Options that it does not know go to `weir`. It needs only the standard library.
"""

import argparse
import random
from pathlib import Path

from serve import serving
from servers import Server

OWNERS = (
    "baker miller doctor judge sailor painter farmer teacher tailor hunter singer banker "
    "plumber jeweller gardener butcher"
)


def plant(text: str, codes: dict[str, int]) -> str:
    """The facts are evenly spread, each after a sentence."""
    sentences = text.split(". ")
    for index, (owner, code) in reversed(list(enumerate(codes.items()))):
        at = (2 * index + 1) * len(sentences) // (2 * len(codes))
        sentences.insert(at, f"\n\nThe secret code of the {owner} is {code}")
    return ". ".join(sentences)


def ask(server: Server, text: str, owner: str) -> str:
    prompt = f"{text}\n\nWhat is the {owner}'s secret code?\nThe secret code of the {owner} is"
    request = {"prompt": prompt, "max_tokens": 7, "temperature": 0}
    return str(server.post("/v1/completions", request)["choices"][0]["text"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokens", type=int, default=8000, help="of the text and its facts")
    parser.add_argument("--kv", nargs="+", default=["f16", "q8"])
    parser.add_argument("--seed", type=int, default=0, help="of the facts")
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    arguments, options = parser.parse_known_args()
    arguments.clients = 1
    digits = random.Random(arguments.seed)
    codes = {owner: digits.randrange(10000, 100000) for owner in OWNERS.split()}
    source = arguments.text.read_text("utf-8")[: 8 * arguments.tokens]

    print("| `--kv` | Found | Missed |\n| --- | --: | --- |")
    for kv in arguments.kv:
        arguments.options = [*options, "--kv", kv]
        with serving(arguments) as server:
            tokens = len(server.post("/tokenize", {"content": source})["tokens"])
            room = arguments.tokens - 16 * len(codes)
            text = plant(source[: len(source) * room // tokens], codes)
            missed = [o for o, code in codes.items() if str(code) not in ask(server, text, o)]
        print(f"| {kv} | {len(codes) - len(missed)} of {len(codes)} | {', '.join(missed)} |")


if __name__ == "__main__":
    main()
