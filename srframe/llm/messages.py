"""What goes to a model and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from srframe.errors import SrframeError


class LlmError(SrframeError):
    """The endpoint cannot serve the run. The message quotes it."""


class Rejected(ValueError):
    """An unusable reply. `reason` is a short phrase to count rejections by."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(detail or reason)
        self.reason = reason


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Request:
    """One completion to ask for.

    Put the text that requests share first: servers read a common beginning once. A `grammar`
    (GBNF) or a JSON `schema` binds only the servers that take one, so check the reply anyway.
    With both, the grammar is preferred.
    """

    messages: Sequence[Message]
    max_tokens: int = 256
    temperature: float = 0.8
    top_p: float = 1.0
    grammar: str | None = None
    schema: dict[str, Any] | None = None
    grammar_tokens: int | None = None  # The cap where the grammar binds: no prose needs room.


@dataclass(frozen=True)
class Reply:
    """A model's text without its thoughts, or the `error` of a call that failed."""

    text: str = ""
    error: str | None = None
    cut_off: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
