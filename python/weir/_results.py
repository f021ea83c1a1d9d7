"""What a model returns."""

import json
import math
import secrets
from dataclasses import dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class ModelInfo:
    name: str
    architecture: str
    parameters: int
    vocabulary: int
    context: int
    """The most tokens in a prompt and its reply, as loaded."""
    has_vision: bool
    """It takes images."""
    decider: bool
    """It answers typed questions, and writes no text."""
    embedder: bool
    """It turns texts into vectors, and writes none."""
    width: int
    """Of its embeddings."""
    ready: str
    """The device, kernels and weight types, as in the `weir` command's ready line."""


@dataclass(frozen=True)
class RowResult:
    row: int
    """From 1."""
    input: Any
    output: Any = None
    """The text, the schema's JSON parsed, the vector, or the answers. None with an error."""
    error: str | None = None
    finish_reason: str | None = None
    """It is "length" if the text ended at a limit."""


@dataclass(frozen=True)
class Timings:
    """The names are llama.cpp's: `cache_n` prompt tokens were reused, and `prompt_n` computed."""

    cache_n: int
    prompt_n: int
    prompt_ms: float
    prompt_per_second: float
    predicted_n: int
    predicted_ms: float
    predicted_per_second: float
    draft_n: int
    draft_n_accepted: int
    reread_n: int
    """Tokens that had been computed before. `Reply.cache_miss` says why."""


@dataclass(frozen=True)
class Logprob:
    """The model's own log-probability, before any sampling setting."""

    token: int
    logprob: float
    top: dict[int, float]
    """The likeliest tokens at this position, best first."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Delta:
    """What one step adds to a reply. Either text may be empty."""

    text: str
    reasoning: str
    tokens: list[int]


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: Literal["stop", "length", "tool_calls", "cancelled"]
    tokens: list[int]
    """Every token drawn, an end token included."""
    logprobs: list[Logprob]
    """One for each token, if the request asked."""
    timings: Timings
    cache_miss: str | None
    """Why the prompt did not simply carry on from earlier work."""
    reasoning_closed: Literal["budget", "loop", "ended"] | None = None
    """Why Weir closed the reasoning, where the model had not."""

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, to append to the conversation."""
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
            }
            for call in self.tool_calls
        ]
        extras = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {k: v for k, v in extras.items() if v}

    @classmethod
    def _read(cls, fields: dict[str, Any]) -> Self:
        del fields["prompt_logprobs"]
        fields["timings"] = Timings(**fields["timings"])
        fields["logprobs"] = [Logprob(*scored) for scored in fields["logprobs"]]
        fields["tool_calls"] = [
            ToolCall(f"call_{secrets.token_hex(12)}", name, json.loads(arguments))
            for name, arguments in fields["tool_calls"]
        ]
        return cls(**fields)


@dataclass(frozen=True)
class Score:
    """A text's tokens after the first, which nothing predicts, and their log-probabilities."""

    tokens: list[int]
    logprobs: list[float]

    @property
    def total(self) -> float:
        return math.fsum(self.logprobs)

    @property
    def perplexity(self) -> float:
        return math.exp(-self.total / len(self.logprobs))

    @classmethod
    def _read(cls, fields: dict[str, Any]) -> Self:
        scored = fields["prompt_logprobs"]
        return cls([token for token, _, _ in scored], [logprob for _, logprob, _ in scored])


@dataclass(frozen=True)
class Answer:
    """As in the System One contract. The field that `type` names holds the answer."""

    type: Literal["choice", "noul", "score"]
    choice: str | None = None
    noul: float | None = None
    """The probability that it is true."""
    score: float | None = None
    """The expected level, counted from 0."""
    probabilities: dict[str, float] | None = None
    confidence: float | None = None
    legend: dict[str, Any] | None = None


@dataclass(frozen=True)
class Decision:
    answers: dict[str, Answer]
    calibrated: bool
    """If not, the probabilities rank the options but do not say how often the model is right."""
    input_tokens: int

    @classmethod
    def _read(cls, text: str) -> Self:
        reply = json.loads(text)
        answers = {name: Answer(**answer) for name, answer in reply["answers"].items()}
        return cls(answers, reply["calibrated"], reply["usage"]["input_tokens"])
