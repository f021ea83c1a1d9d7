"""Times speculation against plain decoding, with the servers side by side and taking turns.

    python3 bench/drafting.py MODEL --case copy prose --draft auto SMALL_MODEL [--quant q4] ...

`--draft none` adds a second plain server, which shows how far two processes differ by themselves.
Options that it does not know go to `weir`. It fails if any reply differs from the plain one, and
needs only the standard library.
"""

import argparse
import contextlib
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from serve import serving
from servers import Server

Json = dict[str, Any]

PASSAGE = (
    "The mill at the foot of the valley was built in 1786, when the river still ran close to the "
    "road. Its wheel was fed by a long channel, which the miller cleared every spring with the "
    "help of his neighbours. After the great flood the channel silted up, and for forty years the "
    "building stood empty. The village bought it in 1952 and turned the upper floor into a reading "
    "room. Visitors can still see the old stones in the yard, and on the first Sunday of each "
    "month a volunteer opens the sluice and lets the wheel turn for an hour."
)
CODE = """def summarise(rows):
    totals = {}
    for row in rows:
        if row["amount"] is None:
            continue
        name = row["customer"].strip().lower()
        totals[name] = totals.get(name, 0) + row["amount"]
    best = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    return [{"customer": name, "total": round(total, 2)} for name, total in best[:10]]
"""
TOPICS = (
    "a lighthouse keeper,why bread rises,the first railways,a walk in the rain,how bees find "
    "flowers,an old violin,life in a desert,learning to swim,the night sky,a busy market,why "
    "rivers bend,a lost letter,the making of paper,a winter harbour,keeping a garden,glaciers"
)


def chat(text: str, **settings: Any) -> Json:
    return {"messages": [{"role": "user", "content": text}]} | settings


def requests_of(case: str, repeat: int, tokens: int) -> list[Json]:
    topics = (TOPICS.split(",") * 2)[repeat % 16 :][:16]
    essays = [chat(f"Write a long essay about {t}.", min_tokens=tokens) for t in topics]
    return {
        "copy": [chat(f"Repeat this text exactly:\n\n{PASSAGE}", temperature=0)],
        "edit": [chat(f"Rename `totals` to `sums` in this code:\n\n{CODE}", temperature=0)],
        "prose": essays[:1],
        "prose16": essays,
        # One token over and over. Look-up drafts it for free, so this times verification alone.
        "loop": [chat("Go.", temperature=0, logit_bias={"65": 100})],
    }[case]


@dataclass
class Run:
    texts: list[str]
    milliseconds: float  # For each token, in the mean stream.
    drafts: int
    accepted: int


def measure(server: Server, requests: list[Json]) -> Run:
    with ThreadPoolExecutor(len(requests)) as pool:
        replies = list(pool.map(lambda each: server.post("/v1/chat/completions", each), requests))

    def total(key: str) -> Any:
        return sum(reply["timings"][key] for reply in replies)

    return Run(
        [reply["choices"][0]["message"]["content"] for reply in replies],
        total("predicted_ms") / (total("predicted_n") - len(replies)),
        total("draft_n"),
        total("draft_n_accepted"),
    )


def interval(values: list[float]) -> tuple[float, float]:
    """Holds the true median 95 times in 100, whatever the noise. Of a few values, the range."""
    count = len(values)
    outside = max(0, math.floor(count / 2 - 0.98 * math.sqrt(count) - 0.5))
    return sorted(values)[outside], sorted(values)[-1 - outside]


def compare(servers: dict[str, Server], case: str, repeats: int, tokens: int) -> None:
    runs: dict[str, list[Run]] = {name: [] for name in servers}
    for repeat in range(repeats):
        # A salt of its own keeps look-up from reading the last repeat's reply.
        settings = {"seed": repeat, "max_tokens": tokens, "cache_salt": f"{case} {repeat}"}
        requests = [request | settings for request in requests_of(case, repeat, tokens)]
        for name in reversed(servers) if repeat % 2 else servers:
            runs[name].append(measure(servers[name], requests))
    for name, own in runs.items():
        if [run.texts for run in own] != [run.texts for run in runs["none"]]:
            raise SystemExit(f"{case}: --draft {name} changed a reply")
        gains = [a.milliseconds / b.milliseconds for a, b in zip(runs["none"], own, strict=True)]
        low, high = interval(gains)
        print(
            f"| {case} | {name} | {median(run.milliseconds for run in own):.2f} "
            f"| {median(gains):.2f} | {low:.2f} to {high:.2f} "
            f"| {sum(run.accepted for run in own)} of {sum(run.drafts for run in own)} |",
            flush=True,
        )


def main() -> None:
    cases = ["copy", "edit", "prose", "prose16", "loop"]
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--case", nargs="+", choices=cases, default=cases[:4])
    parser.add_argument("--draft", nargs="+", default=["auto"])
    parser.add_argument("--generate", type=int, default=128, help="(128)")
    parser.add_argument("--repeat", type=int, default=5, help="(5)")
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    arguments, options = parser.parse_known_args()
    arguments.clients = 16
    with contextlib.ExitStack() as stack:
        servers = {}
        for name in ["none", *arguments.draft]:
            arguments.options = [*options, "--context", "2048", "--draft", name]
            label = f"{name}, again" if name in servers else name
            servers[label] = stack.enter_context(serving(arguments))
        print("| Case | `--draft` | ms a token | Speed-up | 95% interval | Accepted |")
        print("| --- | --- | --: | --: | --: | --: |")
        for case in arguments.case:
            compare(servers, case, arguments.repeat, arguments.generate)


if __name__ == "__main__":
    main()
