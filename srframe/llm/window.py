"""Fitting a prompt into a model's context window."""

from collections.abc import Sequence

from srframe.llm.messages import Message

# Formulas and numbers take more tokens than prose does, so this errs on the safe side.
CHARACTERS_PER_TOKEN = 3
GAP = "\n[...]\n"


def estimate_tokens(messages: Sequence[Message]) -> int:
    return _length(messages) // CHARACTERS_PER_TOKEN


def shorten(messages: Sequence[Message], tokens: int) -> list[Message]:
    """Drop the oldest exchanges, then the middle of the longest message, to fit `tokens`."""
    kept = list(messages)
    first = 1 if kept[0].role == "system" else 0
    while estimate_tokens(kept) > tokens and len(kept) - first > 2:
        del kept[first : first + 2]
    excess = _length(kept) - tokens * CHARACTERS_PER_TOKEN
    if estimate_tokens(kept) > tokens:
        place = max(range(len(kept)), key=lambda index: len(kept[index].content))
        role, text = kept[place]
        half = max((len(text) - excess - len(GAP)) // 2, 1)
        kept[place] = Message(role, text[:half] + GAP + text[-half:])
    return kept


def _length(messages: Sequence[Message]) -> int:
    return sum(len(message.content) for message in messages)
