"""A loaded model."""

import base64
import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, Unpack, overload

from weir import _core, _inputs
from weir._errors import ArgumentError
from weir._inputs import (
    ChatOptions,
    EmbedOptions,
    ImageFile,
    Json,
    LoadOptions,
    Message,
    Options,
    PathName,
)
from weir._results import Decision, Delta, ModelInfo, Reply, RowResult, Score

Chat = str | Sequence[Message]
Texts = list[str] | tuple[str, ...] | Sequence[list[int]]
Progress = Callable[[str, int, int], None]


def _log_notices() -> None:
    while (notice := _core.next_notice()) is not None:
        logging.getLogger("weir").warning("%s", notice)


def _show_download(task: str, done: int, total: int) -> None:
    if task != "loading" and sys.stderr and sys.stderr.isatty():
        line = f"weir: {task} {done / max(total, 1):.0%}" if done < total else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def _results(tickets: Iterable[_core.Ticket]) -> list[Any]:
    """Starts all, then waits for all. A failure, or Ctrl-C, ends the others too."""
    with contextlib.ExitStack() as ending:
        ending.callback(_log_notices)
        started = []
        for ticket in tickets:
            ending.callback(ticket.cancel)
            started.append(ticket)
        return [ticket.result() for ticket in started]


class Stream:
    """A reply as it is written. Leaving a loop over it, or dropping it, stops the model."""

    def __init__(self, session: _core.Session, ticket: _core.Ticket) -> None:
        self._session = session  # The engine must outlive the reply.
        self._ticket = ticket
        self._reply: Reply | None = None

    def __iter__(self) -> Iterator[Delta]:
        try:
            while (delta := self._ticket.next()) is not None:
                yield Delta(*delta)
        finally:
            self.cancel()
        self.reply()  # A failure must not look like the end.

    def __del__(self) -> None:
        self.cancel()

    def cancel(self) -> None:
        """Ends the reply within a step. Any thread may call it."""
        self._ticket.cancel()

    def reply(self) -> Reply:
        """The whole reply, with its tool calls and timings. It waits for the end."""
        self._reply = self._reply or Reply._read(*_results([self._ticket]))
        return self._reply


class Model:
    """Made by `load`. Calls from several threads run together, in one batch."""

    def __init__(self, session: _core.Session) -> None:
        self._session = session
        self.info = ModelInfo(**session.info())

    def __repr__(self) -> str:
        return f"<weir.Model {self.info.name!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the memory now. Replies in flight end as "cancelled"."""
        self._session.close()
        _log_notices()

    def tokenize(self, text: str) -> list[int]:
        """As the `tokenizers` library encodes: a control token's spelling becomes that token."""
        return self._session.tokenize(text)

    def detokenize(self, tokens: Sequence[int]) -> str:
        return self._session.detokenize(tokens)

    @overload
    def generate(
        self, prompt: str, *, stream: Literal[False] = False, **options: Unpack[Options]
    ) -> Reply: ...
    @overload
    def generate(
        self, prompt: str, *, stream: Literal[True], **options: Unpack[Options]
    ) -> Stream: ...
    @overload
    def generate(
        self, prompt: list[str] | tuple[str, ...], **options: Unpack[Options]
    ) -> list[Reply]: ...
    def generate(
        self, prompt: str | Sequence[str], *, stream: bool = False, **options: Unpack[Options]
    ) -> Reply | Stream | list[Reply]:
        """Continues a text, with no chat template. A list of texts runs as one batch."""
        batch = isinstance(prompt, list | tuple)
        requests = self._prepare_texts(prompt, _inputs.request_fields(options))
        return self._run(requests, batch, stream)

    @overload
    def chat(
        self,
        messages: list[str] | Sequence[list[Message]] | Sequence[list[dict[str, Any]]],
        **options: Unpack[ChatOptions],
    ) -> list[Reply]: ...
    @overload
    def chat(
        self, messages: Chat, *, stream: Literal[False] = False, **options: Unpack[ChatOptions]
    ) -> Reply: ...
    @overload
    def chat(
        self, messages: Chat, *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> Stream: ...
    def chat(
        self, messages: Any, *, stream: bool = False, **options: Unpack[ChatOptions]
    ) -> Reply | Stream | list[Reply]:
        """Answers a user's text or a list of messages. A list of either runs as one batch."""
        is_list = isinstance(messages, list | tuple)
        batch = is_list and not any(isinstance(each, Mapping) for each in messages)
        shared, fields = _inputs.chat_fields(options)
        requests = []
        for chat in messages if batch else [messages]:
            turns = [{"role": "user", "content": chat}] if isinstance(chat, str) else chat
            if not isinstance(turns, list | tuple):
                kind = type(turns).__name__
                raise TypeError(f"a chat must be a str or a list of messages, not {kind}")
            conversation = shared | {"messages": [_inputs.message_fields(each) for each in turns]}
            requests.append(self._session.prepare(conversation, fields))
        return self._run(requests, batch, stream)

    @overload
    def score(self, text: str) -> Score: ...
    @overload
    def score(self, text: list[str] | tuple[str, ...]) -> list[Score]: ...
    def score(self, text: str | Sequence[str]) -> Score | list[Score]:
        """How likely the model finds a text. A list of texts runs as one batch."""
        requests = self._prepare_texts(text, {"score_prompt": True, "max_tokens": 0, "logprobs": 0})
        results = _results(self._session.submit(request, False) for request in requests)
        if any(result["finish_reason"] == "cancelled" for result in results):
            raise ArgumentError("the model was closed")
        scores = [Score._read(result) for result in results]
        if not all(score.tokens for score in scores):
            raise ArgumentError("a text must have at least two tokens, as the first has no score")
        return scores[0] if isinstance(text, str) else scores

    def decide(
        self,
        state: object,
        questions: Mapping[str, Json],
        *,
        images: Sequence[ImageFile] = (),
        temperature: float | None = None,
        cache_salt: str = "",
    ) -> Decision:
        """Answers typed questions about a state, which is text or any JSON value."""
        body: dict[str, object] = {"state": state, "questions": dict(questions)}
        body["cache_salt"] = cache_salt
        if images:
            files: Any = images if isinstance(images, list | tuple) else [images]
            body["images"] = [base64.b64encode(_inputs.file_bytes(f)).decode() for f in files]
        ticket = self._session.decide(_inputs.to_json(body), temperature)
        return Decision._read(*_results([ticket]))

    @overload
    def embed(self, text: str, **options: Unpack[EmbedOptions]) -> list[float]: ...
    @overload
    def embed(self, text: Texts, **options: Unpack[EmbedOptions]) -> list[list[float]]: ...
    def embed(self, text: Any, **options: Unpack[EmbedOptions]) -> Any:
        """A text as a vector. A list of texts, or of lists of tokens, runs as one batch."""
        is_one = isinstance(text, str)
        (vectors,) = _results([self._session.embed([text] if is_one else text, dict(options))])
        return vectors[0] if is_one else vectors

    def rerank(
        self,
        query: str,
        documents: list[str] | tuple[str, ...],
        *,
        instruction: str | None = None,
        cache_salt: str = "",
    ) -> list[float]:
        """How well each document answers the query, from 0 to 1, in the order of the documents."""
        if isinstance(documents, str):
            raise TypeError("documents must be a list, not str")
        fields = {"instruction": instruction, "cache_salt": cache_salt}
        ticket = self._session.rerank({"query": query, "documents": documents} | fields)
        return list(*_results([ticket]))

    def batch(
        self,
        rows: PathName | Iterable[Json | str],
        prompt: str | None = None,
        *,
        system: str | None = None,
        embed: bool = False,
        questions: Mapping[str, Json] | None = None,
        **options: Unpack[ChatOptions],
    ) -> Iterator[RowResult]:
        """A result for each row of a file or an iterable, in order, as `weir batch` gives them.

        `prompt` has a {name} for each column that it wants. Rows are taken as there is room.
        """
        if (embed or questions is not None) and (system or options or (embed and questions)):
            raise ArgumentError("embed and questions each stand alone, with no options of a chat")
        if options.get("tools"):
            raise ArgumentError("a batch calls no tools; give a schema")
        conversation, request = _inputs.chat_fields(options)
        if system is not None:
            conversation["messages"] = [{"role": "system", "content": system}]
        job = {"prompt": prompt, "conversation": conversation, "request": request, "embed": embed}
        if questions is not None:
            job["questions"] = _inputs.to_json({"questions": dict(questions)})
        is_file = isinstance(rows, str | os.PathLike)
        source: Any = rows
        results = self._session.batch(
            job, _inputs.path_name(rows) if is_file else map(_inputs.to_json, source)
        )
        _log_notices()
        return (RowResult(**json.loads(line)) for line in iter(results.next, None))

    def _prepare_texts(self, texts: Any, fields: dict[str, Any]) -> list[_core.Request]:
        texts = texts if isinstance(texts, list | tuple) else [texts]
        for text in texts:
            if not isinstance(text, str):
                raise TypeError(f"a text must be a str, not {type(text).__name__}")
        return [self._session.prepare(text, fields) for text in texts]

    def _run(
        self, requests: list[_core.Request], batch: bool, stream: bool
    ) -> Reply | Stream | list[Reply]:
        if stream and batch:
            raise ArgumentError("a list cannot be streamed; start a stream for each of its items")
        if stream:
            return Stream(self._session, self._session.submit(requests[0], True))
        results = _results(self._session.submit(request, False) for request in requests)
        replies = [Reply._read(result) for result in results]
        return replies if batch else replies[0]


def load(
    model: PathName | None = None,
    *,
    progress: Progress = _show_download,
    **options: Unpack[LoadOptions],
) -> Model:
    """Loads a folder, a file or a hub id, or else the default model.

    `progress` gets a task's name, its bytes so far and their total. Notices, such as that of a
    shortened context, are warnings of the logger "weir".
    """

    def report(task: str, done: int, total: int) -> None:
        _log_notices()
        progress(task, done, total)

    opening, fields = _inputs.load_fields(options)
    if opening["mmproj"] and model is None:
        raise ArgumentError("mmproj belongs to a GGUF model; name that too")
    try:
        return Model(_core.Session(_inputs.path_name(model), opening, fields, report))
    finally:
        _log_notices()
