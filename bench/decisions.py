"""Times typed decisions on a `weir serve` of its own, on loopback, and prints one JSON object.

    python3 bench/decisions.py public231 MODEL --tasks FOLDER [--passes 3] [--cache-size 0] ...
    python3 bench/decisions.py public231 MODEL --tasks FOLDER --transformers
    python3 bench/decisions.py fork MODEL [--state 1000] [--questions 8] ...

Options that it does not know go to `weir`. It needs only the standard library, unless transformers
is to answer in Weir's place.
"""

import argparse
import contextlib
import http.client
import importlib
import json
import math
import random
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

from serve import serving

WARM_UPS = 5
TIMEOUT = 60

Json = dict[str, Any]
Ask = Callable[[Json], Json]


class InvalidError(Exception):
    pass


@dataclass
class Task:
    request: Json
    expected: Json  # By question.


def read_tasks(path: Path) -> list[Task]:
    """From JevBench's records, or from rows that hold a whole request."""
    tasks = []
    files = path.iterdir() if path.is_dir() else [path]
    for file in sorted(file for file in files if file.suffix.lower() == ".jsonl"):
        for row in (json.loads(line) for line in file.read_bytes().splitlines() if line.strip()):
            if "request" in row:
                tasks.append(Task(row["request"], row["expected"]))
            else:
                request = {"state": row["state"], "questions": {"decision": row["question"]}}
                tasks.append(Task(request, {"decision": row["expected"]}))
    if not tasks:
        raise SystemExit(f"{path} holds no tasks in .jsonl files")
    return tasks


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise InvalidError(fault)


def validate(questions: Json, answers: Json) -> None:
    require(answers.keys() == questions.keys(), "other ids")
    for name, question in questions.items():
        answer, kind = answers[name], question["type"]
        require(answer["type"] == kind, "another type")
        if kind == "noul":
            require(0 <= answer["noul"] <= 1, "a probability out of range")
            continue
        p, criteria = answer["probabilities"], question["criteria"]
        labels = criteria if kind == "choice" else map(str, range(len(criteria)))
        require(set(p) == set(labels), "other labels")
        require(all(0 <= value <= 1 for value in p.values()), "a probability out of range")
        require(abs(sum(p.values()) - 1) <= len(p) * 5e-5, "probabilities that do not sum to 1")
        if kind == "choice":
            require(p[answer["choice"]] == max(p.values()), "a choice that is not the likeliest")
        else:
            expectation = sum(int(level) * value for level, value in p.items())
            require(abs(answer["score"] - expectation) <= 1e-4, "a score that is not the mean")


def grade(answer: Json, expected: Any) -> tuple[str, float]:
    match answer["type"]:
        case "choice":
            return "choice_accuracy", answer["choice"] == expected
        case "noul":
            return "noul_accuracy", (answer["noul"] >= 0.5) == (expected in ("yes", "true", True))
        case _:
            return "score_error", abs(answer["score"] - float(expected))


def percentiles(seconds: list[float]) -> Json:
    if not seconds:
        return {"p50_ms": None, "p95_ms": None}
    p95 = sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
    return {"p50_ms": round(median(seconds) * 1000, 2), "p95_ms": round(p95 * 1000, 2)}


def traverse(ask: Ask, tasks: list[Task]) -> Json:
    """One request at a time, with no retries. Only successes are timed and graded."""
    seconds: list[float] = []
    grades: dict[str, list[float]] = {}
    failures: dict[str, int] = {}
    cached = 0
    for task in tasks:
        start = time.perf_counter()
        try:
            response = ask(task.request)
            validate(task.request["questions"], response["answers"])
            require((took := time.perf_counter() - start) <= TIMEOUT, "timed out")
        except (InvalidError, OSError, http.client.HTTPException, LookupError, ValueError) as error:
            failures[repr(error)] = failures.get(repr(error), 0) + 1
            continue
        seconds.append(took)
        cached += response.get("timings", {}).get("cache_n", 0)
        for name, answer in response["answers"].items():
            figure, value = grade(answer, task.expected[name])
            grades.setdefault(figure, []).append(value)
    return (
        {"successes": len(seconds), "failed": len(tasks) - len(seconds), "failures": failures}
        | percentiles(seconds)
        | {figure: round(mean(map(float, values)), 4) for figure, values in sorted(grades.items())}
        | {"cached_tokens": cached}
    )


@contextlib.contextmanager
def weir(arguments: argparse.Namespace) -> Iterator[tuple[Ask, Json]]:
    with serving(arguments) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT)

        def call(method: str, path: str, body: Json | None = None) -> Json:
            try:
                connection.request(method, path, json.dumps(body).encode() if body else None)
                response = connection.getresponse()
                content = response.read()
            except (OSError, http.client.HTTPException):
                connection.close()  # The next request opens another.
                raise
            require(response.status == 200, f"status {response.status}")
            return dict(json.loads(content))

        with contextlib.closing(connection):
            info = call("GET", "/server_info")
            about = {"engine": info["ready"], "cache": "on" if info["cache_size"] else "off"}
            yield lambda request: call("POST", "/v1/systemone", request), about


@contextlib.contextmanager
def transformers(arguments: argparse.Namespace) -> Iterator[tuple[Ask, Json]]:
    """Its decision pipeline in f32, in this process, so its times include no HTTP."""
    library, torch = map(importlib.import_module, ["transformers", "torch"])
    is_decider = library.JevForDecision.checkpoint_config(arguments.model)[0] is not None
    kind = library.JevForDecision if is_decider else library.AutoModelForCausalLM
    model = kind.from_pretrained(arguments.model, dtype=torch.float32)
    tokenizer = library.AutoTokenizer.from_pretrained(arguments.model)
    pipeline = library.pipeline("decision", model, tokenizer=tokenizer, device="cpu")
    engine = f"transformers {library.__version__} f32 threads={torch.get_num_threads()}"
    yield lambda request: {"answers": pipeline(request)}, {"engine": engine, "cache": "off"}


def public231(arguments: argparse.Namespace, ask: Ask) -> Json:
    tasks = read_tasks(arguments.tasks)
    traverse(ask, (tasks * WARM_UPS)[:WARM_UPS])
    result: Json = {"tasks": len(tasks), "passes": arguments.passes}
    if not arguments.no_feasibility:
        result["feasibility_failed"] = traverse(ask, tasks)["failed"]
    return result | traverse(ask, tasks * arguments.passes)


def fork(arguments: argparse.Namespace, ask: Ask) -> Json:
    """Several questions on a state that the server has not seen, against one."""
    numbers = random.Random(0)
    topics = ["money", "travel", "food", "health", "sport", "music", "law", "weather"]
    words = ["the", "of", "and", "river", "house", "green", "small", "went", "under", "people"]

    def run(length: int, count: int) -> tuple[float, int]:
        state = " ".join([str(numbers.getrandbits(32)), *numbers.choices(words, k=length)])
        questions = {
            str(i): {
                "type": "choice",
                "instructions": f"{i + 1}. How much of the text is about {topics[i % 8]}?",
                "criteria": {"none": None, "some": None, "most": None},
            }
            for i in range(count)
        }
        start = time.perf_counter()
        response = ask({"state": state, "questions": questions})
        return time.perf_counter() - start, response.get("timings", {}).get("prompt_n", 0)

    run(8, 1)
    counts = (1, arguments.questions)
    rounds = [[run(arguments.state, count) for count in counts] for _ in range(arguments.passes)]
    one, several = (median(pair[i][0] for pair in rounds) for i in range(2))
    return {
        "questions": counts,
        "tokens_read": [tokens for _, tokens in rounds[-1]],
        "median_ms": [round(one * 1000, 1), round(several * 1000, 1)],
        "ratio": round(several / one, 3),
    }


def main() -> None:
    measures = {measure.__name__: measure for measure in (public231, fork)}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model")
    parser.add_argument("--weir", default=str(Path(__file__).resolve().parents[1] / "build/weir"))
    parser.add_argument("--transformers", action="store_true", help="time it, in Weir's place")
    parser.add_argument("--tasks", type=Path, help="a .jsonl file, or a folder of them")
    parser.add_argument("--passes", type=int, default=3, help="that are measured (3)")
    parser.add_argument("--no-feasibility", action="store_true", help="skip the unmeasured pass")
    parser.add_argument("--state", type=int, default=1000, help="words in fork's state (1000)")
    parser.add_argument("--questions", type=int, default=8, help="that fork asks at once (8)")
    parser.set_defaults(clients=16)
    arguments, options = parser.parse_known_args()
    arguments.options = options
    if arguments.measure == "public231" and not (arguments.tasks and arguments.tasks.exists()):
        parser.error("public231 needs --tasks, a file or a folder that exists")
    if arguments.passes < 1 or (arguments.transformers and options):
        parser.error("--passes is at least 1, and --transformers takes none of weir's options")
    with (transformers if arguments.transformers else weir)(arguments) as (ask, about):
        result = about | measures[arguments.measure](arguments, ask)
    print(json.dumps(result))
    sys.exit(1 if result.get("failed") else 0)


if __name__ == "__main__":
    main()
