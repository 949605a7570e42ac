"""Finds entries by meaning."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from srframe.knowledge.embedding import Embedder, shared_words
from srframe.knowledge.entry import Entry
from srframe.nearest import NearestVectors

NONE = "none"


class Hit(NamedTuple):
    entry: Entry
    similarity: float


class KnowledgeIndex:
    """Entries under a FAISS index of their keys. With no embedder, words are compared.

    `label` names the cache of vectors, which is renewed for each text that has changed.
    """

    def __init__(
        self, entries: Sequence[Entry], embedder: Embedder | None = None, label: str = ""
    ) -> None:
        self.entries, self.embedder, self._label = entries, embedder, label
        self.meanings = list(dict.fromkeys(part.meaning for e in entries for part in e.key))
        self._keys = [entry.key_text for entry in entries]
        if embedder is not None:
            self._vectors = embedder.encode_cached(self._keys, f"keys of {label}")

    def search(self, query: str, count: int) -> list[Hit]:
        """The entries whose keys are nearest to the query, nearest first."""
        count = min(count, len(self.entries))
        if not count:
            return []
        if self.embedder is None:
            cosines = shared_words(self._keys, [query])[:, 0]
            places = np.argsort(-cosines, kind="stable")[:count]
            cosines = cosines[places]
        else:
            (cosines,), (places,) = self._nearest.search(self.embedder.encode([query]), count)
        return [Hit(self.entries[p], float(c)) for p, c in zip(places, cosines, strict=True)]

    def closeness(self, texts: Sequence[str]) -> np.ndarray:
        """The cosine between each of the ingredients' `meanings` and each text."""
        if self.embedder is None:
            return shared_words(self.meanings, texts)
        return self.meaning_vectors @ self.embedder.encode(texts).T

    @cached_property
    def _nearest(self) -> NearestVectors:
        return NearestVectors(self._vectors)

    @cached_property
    def meaning_vectors(self) -> np.ndarray:
        assert self.embedder is not None
        return self.embedder.encode_cached(self.meanings, f"ingredients of {self._label}")


def open_index(
    entries: Sequence[Entry], paths: Sequence[Path], model: str, notify: Callable[[str], None]
) -> KnowledgeIndex:
    """The index of the entries of these files, under the sentence model of that name."""
    if model == NONE or not entries:
        return KnowledgeIndex(entries)
    notify(f"Loading the sentence model {model} (downloaded on first use).")
    return KnowledgeIndex(entries, Embedder(model), " ".join(str(p.resolve()) for p in paths))
