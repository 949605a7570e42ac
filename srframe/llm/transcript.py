"""The record of a run's calls, and its replay.

Replies arrive when they please, and what is asked next depends on their order. So an entry also
says at which poll its reply was handed over, and a replay hands it over at the same one.
"""

import hashlib
import json
from collections import deque
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import Any

from srframe.errors import InputError
from srframe.llm.messages import LlmError, Reply, Request

VERSION = 1
FILE_NAME = "llm.jsonl"


class Transcript:
    """Appends to a JSON-lines file, so that a killed run keeps its replies too."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._has_begun = path, False

    def add_call(self, number: int, poll: int, request: Request, reply: Reply) -> None:
        question = request.messages[-1].content
        self._add(
            call=number, poll=poll, digest=_digest(request), question=question, reply=asdict(reply)
        )

    def add_reading(self, value: Any) -> None:
        self._add(reading=value)

    def end(self, poll: int, model: str | None) -> None:
        if self._has_begun:
            self._add(poll=poll, model=model)

    def _add(self, **entry: Any) -> None:
        if self.path is not None:
            entries = [entry] if self._has_begun else [{"version": VERSION}, entry]
            with self.path.open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(entry) + "\n" for entry in entries)
            self._has_begun = True


class Replay:
    """Recorded replies, read from a run's folder or from its transcript."""

    def __init__(self, path: Path) -> None:
        file = path / FILE_NAME if path.is_dir() else path
        try:
            header, *rest = map(json.loads, file.read_text(encoding="utf-8").splitlines())
            if header["version"] != VERSION:
                raise ValueError(f"it has version {header['version']}, not {VERSION}")
            # A resumed run lost its calls in flight, so only its first stretch repeats.
            entries = list(takewhile(lambda entry: "version" not in entry, rest))
            self._calls = {
                entry["call"]: (entry["poll"], entry["digest"], Reply(**entry["reply"]))
                for entry in entries
                if "call" in entry
            }
            self._readings = deque(entry["reading"] for entry in entries if "reading" in entry)
            self.model: str | None = entries[-1].get("model") if entries else None
            self.last_poll: int = max((entry.get("poll", 0) for entry in entries), default=0)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"llm.replay: cannot read the transcript {file}: {error}") from error

    def reply(self, number: int, poll: int, request: Request) -> Reply | None:
        """The call's reply, if the recorded run had it by this poll."""
        if number not in self._calls:
            return None
        due, digest, reply = self._calls[number]
        if digest != _digest(request):
            raise LlmError(
                f"Call {number} differs from the recorded one. "
                "A replay needs the same data, seed, settings and prompts."
            )
        return reply if poll >= due else None

    def reading(self, live: Any) -> Any:
        return self._readings.popleft() if self._readings else live


def _digest(request: Request) -> str:
    return hashlib.sha256(json.dumps(list(request.messages)).encode()).hexdigest()[:16]
