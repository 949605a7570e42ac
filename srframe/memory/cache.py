"""A bounded cache of results."""

from collections.abc import MutableMapping
from itertools import repeat
from typing import Any

import numpy as np
from pydantic import Field

from srframe.core import Batch, Fits, Memory, Scored
from srframe.kernels.nodes import NODE


class Cache(Memory):
    """Results by key, in flat arrays. When it is full, the older half is dropped."""

    class Settings(Memory.Settings):
        capacity: int = Field(
            default=200_000, ge=0, description="Results kept; 0 keeps one batch's."
        )

    def setup(self) -> None:
        self._places = self.new_index()
        self._count = 0
        self._nodes, self._offsets = np.empty(0, NODE), np.zeros(1, np.int64)
        self._keys, self._losses, self._scores = np.empty(0, np.uint64), np.empty(0), np.empty(0)

    def new_index(self) -> MutableMapping[int, int]:
        """The mapping from a key to its place in the arrays."""
        return {}

    def unseen(self, batch: Batch) -> Batch:
        if self._count > self.settings.capacity:
            self._keep_newest(self.settings.capacity // 2)
        firsts = np.sort(np.unique(batch.keys, return_index=True)[1])
        fresh = firsts[self._find(batch.keys[firsts]) < 0]
        return batch if len(fresh) == len(batch) else batch.take(fresh)

    def record(self, fits: Fits, scores: np.ndarray) -> None:
        count, used = self._count, int(self._offsets[self._count])
        self._nodes = _written(self._nodes.view("V16"), used, fits.batch.nodes.view("V16")).view(
            NODE
        )
        self._offsets = _written(self._offsets, count, fits.batch.offsets + used)
        self._keys = _written(self._keys, count, fits.keys)
        self._losses = _written(self._losses, count, fits.losses)
        self._scores = _written(self._scores, count, scores)
        self._count += len(fits)
        self._places.update(zip(fits.keys.tolist(), range(count, self._count), strict=True))

    def recall(self, batch: Batch) -> Scored:
        """Constants that differ between groups come back as their mean."""
        return self._results(self._find(batch.keys), batch.rows)

    def _find(self, keys: np.ndarray) -> np.ndarray:
        return np.fromiter(map(self._places.get, keys.tolist(), repeat(-1)), np.int64, len(keys))

    def _results(self, places: np.ndarray, rows: Any) -> Scored:
        stored = Batch(self._nodes, self._offsets, self.problem.symbols, rows)
        return Scored(stored.take(places), self._losses[places], self._scores[places])

    def _keep_newest(self, count: int) -> None:
        places = np.arange(self._count - count, self._count)
        kept, keys = self._results(places, None), self._keys[places]
        self._places, self._count = self.new_index(), 0
        Cache.record(self, Fits(kept.batch, kept.losses, keys), kept.scores)


def _written(array: np.ndarray, start: int, values: np.ndarray) -> np.ndarray:
    """`array` with `values` from `start` on, doubled in length if they do not fit."""
    end = start + len(values)
    if end > len(array):
        grown = np.empty(2 * end, array.dtype)
        grown[:start] = array[:start]
        array = grown
    array[start:end] = values
    return array
