"""The record of a run's calls, and its replay.

Replies arrive when they please, and what is asked next depends on their order. So an entry also
says at which poll its reply was handed over, and a replay hands it over at the same one.
"""

import hashlib
import json
from collections import deque
from dataclasses import asdict
from pathlib import Path
from typing import Any

from srframe.errors import InputError
from srframe.llm.messages import LlmError, Reply, Request

VERSION = 1
FILE_NAME = "llm.jsonl"


def call_entry(number: int, poll: int, request: Request, reply: Reply) -> dict[str, Any]:
    return {
        "call": number,
        "poll": poll,
        "digest": _digest(request),
        "question": request.messages[-1].content,
        "reply": asdict(reply),
    }


def to_text(entries: list[dict[str, Any]]) -> str:
    return "".join(json.dumps(entry) + "\n" for entry in [{"version": VERSION}, *entries])


class Replay:
    """Recorded replies, read from a run's folder or from its transcript."""

    def __init__(self, path: Path) -> None:
        file = path / FILE_NAME if path.is_dir() else path
        try:
            header, *entries = map(json.loads, file.read_text(encoding="utf-8").splitlines())
            version = header["version"]
            if version == VERSION:
                self._calls = {
                    entry["call"]: (entry["poll"], entry["digest"], Reply(**entry["reply"]))
                    for entry in entries
                    if "call" in entry
                }
                self._readings = deque(entry["reading"] for entry in entries if "reading" in entry)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"llm.replay: {file} is no readable transcript ({error}).") from error
        if version != VERSION:
            raise InputError(f"llm.replay: {file} has version {version}, and not {VERSION}.")
        self.last_poll = max((poll for poll, _, _ in self._calls.values()), default=0)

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
