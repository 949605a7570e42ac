"""A FAISS index in a process of its own.

On macOS and Windows the wheels of FAISS and torch each bring an OpenMP runtime, and a process
that loads both aborts.
"""

import os
import pickle
import tempfile
import weakref
from typing import Any

import numpy as np

from srframe import processes
from srframe.errors import SrframeError


class NearestVectors:
    """Finds the vectors with the largest inner product. The process ends with this object."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        self._process = processes.start_python(["-m", __name__], self._log, environment)
        weakref.finalize(self, processes.stop, self._process)
        self._ask(vectors)

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the products and the places of the nearest."""
        return self._ask((queries, count))

    def _ask(self, question: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(question, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError):
            self._process.wait()
            self._log.seek(0)
            cause = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise SrframeError(f"FAISS failed: {cause or 'its process was killed'}") from None


def _serve() -> None:
    requests, replies = processes.take_pipes()
    import faiss

    vectors, answer = pickle.load(requests), None
    index: Any = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    while True:  # Until the pipe closes.
        pickle.dump(answer, replies)
        replies.flush()
        answer = index.search(*pickle.load(requests))


if __name__ == "__main__":
    _serve()
