"""A bounded cache of results."""

from itertools import repeat
from typing import Any

import numpy as np
from pydantic import Field

from srframe.core import Batch, Fits, Memory, Scored
from srframe.kernels.nodes import NODE


class Index:
    """Finds the serial number of an expression's result; -1 if it has none."""

    def __init__(self) -> None:
        self._serials: dict[int, int] = {}

    def find(self, batch: Batch) -> np.ndarray:
        found = map(self._serials.get, batch.keys.tolist(), repeat(-1))
        return np.fromiter(found, np.int64, len(batch))

    def add(self, batch: Batch, serials: np.ndarray) -> None:
        self._serials.update(zip(batch.keys.tolist(), serials.tolist(), strict=True))


class Cache(Memory):
    """Results by key, in flat arrays. When it is full, the older half is dropped."""

    index = Index

    class Settings(Memory.Settings):
        capacity: int = Field(
            default=200_000, ge=0, description="Results kept; 0 keeps one batch's."
        )

    def setup(self) -> None:
        self._halves = [self.index(), self.index()]  # The older results, and the newer.
        self._dropped = self._older = self._count = 0
        self._nodes, self._offsets = np.empty(0, NODE), np.zeros(1, np.int64)
        self._losses, self._scores = np.empty(0), np.empty(0)

    def unseen(self, batch: Batch) -> Batch:
        if self._count - self._older > self.settings.capacity // 2:
            self._drop_older_half()
        if self._count > self.settings.capacity:
            self._drop_older_half()
        firsts = np.sort(np.unique(batch.keys, return_index=True)[1])
        fresh = firsts[self._places(batch)[firsts] < 0]
        self._fresh = batch if len(fresh) == len(batch) else batch.take(fresh)
        return self._fresh

    def record(self, fits: Fits, scores: np.ndarray) -> None:
        self._halves[1].add(self._fresh, self._dropped + self._count + np.arange(len(fits)))
        self._append(Scored(fits.batch, fits.losses, scores))

    def recall(self, batch: Batch) -> Scored:
        return self._results(self._places(batch), batch.rows)

    def _places(self, batch: Batch) -> np.ndarray:
        return np.maximum(*(half.find(batch) for half in self._halves)) - self._dropped

    def _results(self, places: np.ndarray, rows: Any) -> Scored:
        stored = Batch(self._nodes, self._offsets, self.problem.symbols, rows)
        return Scored(stored.take(places), self._losses[places], self._scores[places])

    def _append(self, results: Scored) -> None:
        count, used, batch = self._count, int(self._offsets[self._count]), results.batch
        self._nodes = _written(self._nodes.view("V16"), used, batch.nodes.view("V16")).view(NODE)
        self._offsets = _written(self._offsets, count, batch.offsets + used)
        self._losses = _written(self._losses, count, results.losses)
        self._scores = _written(self._scores, count, results.scores)
        self._count += len(results)

    def _drop_older_half(self) -> None:
        kept = self._results(np.arange(self._older, self._count), None)
        self._halves, self._dropped = [self._halves[1], self.index()], self._dropped + self._older
        self._older, self._count = len(kept), 0
        self._append(kept)


def _written(array: np.ndarray, start: int, values: np.ndarray) -> np.ndarray:
    """`array` with `values` from `start` on, doubled in length if they do not fit."""
    end = start + len(values)
    if end > len(array):
        grown = np.empty(2 * end, array.dtype)
        grown[:start] = array[:start]
        array = grown
    array[start:end] = values
    return array
