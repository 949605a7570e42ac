"""How close two meanings are: by a sentence model, with its vectors cached, or by shared words."""

import hashlib
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from srframe.errors import SrframeError
from srframe.files import write_atomically

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_PROBE = "the speed of a falling body"  # Its vector tells a changed model under an old name.
_FILLERS = frozenset({"a", "an", "the", "of", "in", "to", "at", "on", "for", "and", "or", "by"})


class EmbedderError(SrframeError):
    """The sentence model cannot be loaded."""


class Embedder:
    """Unit vectors for texts. Making one loads the model, and downloads it if need be."""

    def __init__(self, name: str = DEFAULT_EMBEDDER) -> None:
        self.name = name
        self._model = _load(name)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        vectors = self._model.encode(
            list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, np.float32)

    def encode_cached(self, texts: Sequence[str], label: str) -> np.ndarray:
        """The same, computing only the vectors that the cache under `label` lacks."""
        name = hashlib.sha256(f"{self.name}\n{label}".encode()).hexdigest()[:20]
        path = user_cache_path("srframe") / "knowledge" / f"{name}.npz"
        probe = self.encode([_PROBE])[0]
        digests = [hashlib.sha256(text.encode()).hexdigest()[:24] for text in texts]
        known = _read_cache(path, probe)
        missing = {d: text for d, text in zip(digests, texts, strict=True) if d not in known}
        if missing:
            known.update(zip(missing, self.encode(list(missing.values())), strict=True))
        vectors = np.array([known[d] for d in digests], np.float32).reshape(len(texts), len(probe))
        if missing:
            content = io.BytesIO()
            np.savez(content, probe=probe, digests=np.array(digests), vectors=vectors)
            with suppress(OSError):  # A cache that cannot be written only costs time.
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content.getvalue())
        return vectors


def shared_words(first: Sequence[str], second: Sequence[str]) -> np.ndarray:
    """The cosine between each two texts as sets of words."""
    sets = [_words(text) for text in second]
    cosines = [
        [len(words & other) / (len(words) * len(other) or 1) ** 0.5 for other in sets]
        for words in map(_words, first)
    ]
    return np.array(cosines).reshape(len(first), len(second))


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", text.lower())) - _FILLERS


@cache
def _load(name: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    with suppress(OSError, ValueError):  # A model that is here needs no network.
        return SentenceTransformer(name, device="cpu", local_files_only=True)
    try:
        return SentenceTransformer(name, device="cpu")
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise EmbedderError(f"Cannot load the sentence model {name}: {cause}") from error


def _read_cache(path: Path, probe: np.ndarray) -> dict[str, np.ndarray]:
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(path) as npz,
    ):
        if npz["probe"].shape == probe.shape and np.allclose(npz["probe"], probe, atol=1e-4):
            return dict(zip(npz["digests"].tolist(), npz["vectors"], strict=True))
    return {}
