"""What one server takes in a request, as learnt from its refusals and never from a model's name."""

import re
from dataclasses import dataclass, replace
from typing import Any

from srframe.llm.messages import Message
from srframe.llm.transport import Failure

THOUGHT_TOKENS = (0, 2048, 8192, 24576)
SYSTEM_ROLE = "system role"
_CAPS = ("max_tokens", "max_completion_tokens")
_EFFORTS = ("none", "minimal", "low")
_LIMIT = re.compile(r"too (large|high|big)|at most|less than|maximum|range|exceed|<=?|>", re.I)
_SYSTEM = re.compile(
    r"\bsystem\b.*\b(role|message|support)|\brole.*\bsystem\b|developer instr", re.I
)
_LEAST_CAP = 256


@dataclass(frozen=True)
class Manners:
    refused: frozenset[str] = frozenset()
    effort: str = _EFFORTS[0]
    """The least reasoning that the model can be asked for."""
    most_tokens: int | None = None
    thought_tokens: int = 0
    """The room that a reply gets for thoughts."""

    def body(self, messages: list[Message], cap: int, optional: dict[str, Any]) -> dict[str, Any]:
        """`optional` holds the fields that may be left out, the least needed last."""
        if SYSTEM_ROLE in self.refused and messages[0].role == "system" and len(messages) > 1:
            rules, first, *rest = messages
            messages = [Message(first.role, f"{rules.content}\n\n{first.content}"), *rest]
        name = next(name for name in _CAPS if name not in self.refused)
        kept = {key: value for key, value in optional.items() if key not in self.refused}
        return {"messages": [message._asdict() for message in messages], name: cap, **kept}

    def with_room_to_think(self) -> "Manners | None":
        more = [tokens for tokens in THOUGHT_TOKENS if tokens > self.thought_tokens]
        return replace(self, thought_tokens=more[0]) if more else None

    def after(self, failure: Failure, sent: dict[str, Any]) -> "Manners | None":
        """What to try after this refusal. None if nothing in the request can be the cause."""
        if failure.status not in (200, 400, 422, 500):
            return None
        fields = [name for name in reversed(sent) if name not in ("model", "messages")]
        has_system = sent["messages"][0]["role"] == "system" and len(sent["messages"]) > 1
        if has_system and _SYSTEM.search(failure.message):
            return self._without(SYSTEM_ROLE)
        if (name := _blamed(failure, fields)) is None:
            # Some servers do not say what they object to.
            left = [name for name in fields if name != _CAPS[-1]]
            return self._without(left[0]) if left and failure.status != 500 else None
        if name in _CAPS and _LIMIT.search(failure.message) and sent[name] > _LEAST_CAP:
            stated = [int(n) for n in re.findall(r"\d{3,7}", failure.message.replace(",", ""))]
            lower = [tokens for tokens in stated if _LEAST_CAP <= tokens < sent[name]]
            return replace(self, most_tokens=max(lower, default=sent[name] // 2))
        if name == "reasoning_effort" and (effort := self._next_effort(failure.message)):
            return replace(
                self, effort=effort, thought_tokens=max(self.thought_tokens, THOUGHT_TOKENS[1])
            )
        return None if name == _CAPS[-1] else self._without(name)

    def _without(self, name: str) -> "Manners":
        return replace(self, refused=self.refused | {name})

    def _next_effort(self, message: str) -> str | None:
        """A server that refuses only the value lists those that it takes."""
        higher = _EFFORTS[_EFFORTS.index(self.effort) + 1 :]
        return next((effort for effort in higher if re.search(rf"\b{effort}\b", message)), None)


def _blamed(failure: Failure, fields: list[str]) -> str | None:
    """The least needed field that the error names: as `param`, in its message, or deeper."""
    param = failure.body.get("param") if isinstance(failure.body, dict) else None
    for text in (str(param), failure.message, str(failure.body)):
        for name in fields:
            if re.search(rf"(?<![a-z]){name.replace('_', '[_.]?')}(?![a-z])", text, re.IGNORECASE):
                return name
    return None
