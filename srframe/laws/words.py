"""From the text of headers and descriptions to the words that quantities are known by."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import lru_cache

_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{3})")
_WORD = re.compile(r"[^\W_]+|[,;:(\[]")
_SPELLINGS = ((r"(?<=\w{3})iz(?=e|ation|ing)", "is"), (r"(?<=\w{3})our$", "or"), (r"tre$", "ter"))
_PLURALS = ((r"(?<=\w{3})ies$", "y"), (r"(?<=ss)es$", ""), (r"(?<=\w\w[^sui])s$", ""))
_ENDING = re.compile(r"(?<=\w{4})(?:ing|ed|e)$")
_ROOT_LETTERS, _LEAST_LETTERS, _MOST_MEANINGS = 6, 3, 3
_LINKS = frozenset({
    "of", "in", "at", "on", "since", "after", "before", "from", "to", "per", "for", "by", "with",
    "across", "through", "between", "above", "below", "under", "over", "along", "during", "as",
    "against", "into", "until", "that", "which", "when", "left", "vs", *",;:([",
})  # fmt: skip
_FILLERS = frozenset({"the", "an", "its", "their", "each", "one", "and", "or", "is", "was", "are"})


def spelled_out(text: str) -> str:
    """Without accents, and with Greek letters by their names: θ is theta and Δ is Delta."""

    def plain(letter: str) -> str:
        name = unicodedata.name(letter, "")
        if not name.startswith("GREEK"):
            return "" if unicodedata.combining(letter) else letter
        name = name.split()[-1].replace("LAMDA", "LAMBDA")
        return name.title() if letter.isupper() else name.lower()

    return text if text.isascii() else "".join(map(plain, unicodedata.normalize("NFKD", text)))


@lru_cache(8192)
def stem(word: str) -> str:
    """One spelling for the singular and the plural, British or American."""
    for pattern, replacement in (*_PLURALS, *_SPELLINGS):
        word = re.sub(pattern, replacement, word)
    return word


def segments(text: str) -> list[list[str]]:
    """The stems, in runs that prepositions and brackets divide. The first run names the thing."""
    runs: list[list[str]] = [[]]
    for word in _WORD.findall(_HUMP.sub(" ", spelled_out(text)).lower()):
        if word in _LINKS and runs[-1]:
            runs.append([])
        elif word.isalnum() and word not in _FILLERS and word not in _LINKS:
            runs[-1].append(stem(word))
    return [run for run in runs if run]


def stems(text: str) -> list[str]:
    return [word for run in segments(text) for word in run]


def roots(text: str) -> set[str]:
    """Coarser than stems, so that cooling and cooled are one. They tell what a text is about."""
    words = _WORD.findall(spelled_out(text).lower())
    return {_root(word) for word in words if len(word) > 1 and word not in _LINKS | _FILLERS}


@lru_cache(8192)
def _root(word: str) -> str:
    return _ENDING.sub("", stem(word))[:_ROOT_LETTERS]


class Lexicon:
    """Reads the words of a header, which may be cut short, run together or misspelt."""

    def __init__(self, known: Collection[str]) -> None:
        self._known, self._sorted = set(known), sorted(known)

    def readings(self, word: str) -> list[set[str]]:
        """For each word that `word` consists of, the known words that it may stand for."""
        bare = word.rstrip("0123456789")
        if word in self._known or len(bare) < _LEAST_LETTERS:
            return [{word, bare} if len(bare) > 1 else {word}]
        if bare in self._known:
            return [{bare}]
        if 0 < len(longer := set(self._completions(bare))) <= _MOST_MEANINGS:
            return [longer]
        for cut in range(_LEAST_LETTERS, len(bare) - _LEAST_LETTERS + 1):
            if bare[:cut] in self._known and bare[cut:] in self._known:
                return [{bare[:cut]}, {bare[cut:]}]
        alike = self._completions(bare[0]) if len(bare) > _ROOT_LETTERS else ()
        return [set(get_close_matches(bare, list(alike), 1, 0.86)) or {word}]

    def _completions(self, start: str) -> Iterator[str]:
        for word in self._sorted[bisect_left(self._sorted, start) :]:
            if not word.startswith(start):
                return
            yield word
