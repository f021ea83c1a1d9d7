"""Runs Qwen3.5 and related language models.

>>> model = weir.load("Qwen/Qwen3.5-4B")
>>> print(model.chat("Why is the sky blue?").text)
"""

from weir._core import version as __version__
from weir._errors import (
    ArgumentError,
    ContextOverflowError,
    DownloadError,
    Error,
    ModelError,
    ResourceError,
)
from weir._inputs import ChatOptions, EmbedOptions, LoadOptions, Message, Options
from weir._model import Model, Stream, load
from weir._results import (
    Answer,
    Decision,
    Delta,
    Logprob,
    ModelInfo,
    Reply,
    RowResult,
    Score,
    Timings,
    ToolCall,
)

__all__ = [
    "Answer",
    "ArgumentError",
    "ChatOptions",
    "ContextOverflowError",
    "Decision",
    "Delta",
    "DownloadError",
    "EmbedOptions",
    "Error",
    "LoadOptions",
    "Logprob",
    "Message",
    "Model",
    "ModelError",
    "ModelInfo",
    "Options",
    "Reply",
    "ResourceError",
    "RowResult",
    "Score",
    "Stream",
    "Timings",
    "ToolCall",
    "__version__",
    "load",
]
