"""A diverse archive: the best few trees of each cost, for each set of rows."""

from typing import Any

import numpy as np

from srframe.core import Batch, Fits, Rows, Scored
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import NODE
from srframe.memory.cache import Cache

MAX_SIZE = 96
_NICHES, _PER_NICHE = 128, 3
_MOST_ISLANDS = 16
_SAME_LOSS = 1e-5


class Elites:
    """The trees of one island. Each cost is a niche, so small ones are never crowded out."""

    def __init__(self, batch: Batch) -> None:
        self._symbols, self.rows = batch.symbols, batch.rows
        cells = _NICHES * _PER_NICHE
        self._nodes = np.empty((cells, MAX_SIZE), NODE)
        self.sizes, self.visits = np.zeros(cells, np.int64), np.zeros(cells)
        self.losses, self.scores = np.full(cells, np.inf), np.full(cells, -np.inf)
        self.costs = np.arange(cells) // _PER_NICHE

    def add(self, results: Scored) -> None:
        batch = results.batch
        niches = (batch.costs + batch.constant_counts).astype(np.int64)
        _file(
            batch.nodes,
            batch.offsets,
            niches,
            results.losses,
            results.scores,
            self._nodes,
            self.sizes,
            self.losses,
            self.scores,
            self.visits,
        )

    def take(self, cells: np.ndarray) -> Batch:
        sizes = self.sizes[cells]
        nodes = self._nodes.view("V16")[cells][np.arange(MAX_SIZE) < sizes[:, None]].view(NODE)
        return Batch.from_sizes(nodes, sizes, self._symbols).on(self.rows)

    def front(self) -> np.ndarray:
        """The cells that score higher than every cheaper one."""
        by_niche = self.scores.reshape(_NICHES, _PER_NICHE)
        best = by_niche.max(axis=1)
        niches = np.flatnonzero(best > np.maximum.accumulate(np.append(-np.inf, best[:-1])))
        return niches * _PER_NICHE + by_niche[niches].argmax(axis=1)

    def state(self) -> dict[str, Any]:
        cells = np.flatnonzero(self.sizes)
        figures = {name: getattr(self, name)[cells] for name in ("losses", "scores", "visits")}
        return {"cells": cells, "trees": self.take(cells).state(), **figures}

    def restore(self, state: dict[str, Any]) -> None:
        cells, trees = state["cells"], Batch.from_state(state["trees"], self._symbols)
        self.sizes[cells] = trees.sizes
        self._nodes[np.arange(MAX_SIZE) < self.sizes[:, None]] = trees.nodes
        for name in ("losses", "scores", "visits"):
            getattr(self, name)[cells] = state[name]


class Archive(Cache):
    """A cache that also keeps elites. A Proposer makes islands by fitting on different rows."""

    def setup(self) -> None:
        super().setup()
        self._islands: dict[int, Elites] = {}

    def record(self, fits: Fits, scores: np.ndarray) -> None:
        super().record(fits, scores)
        self.elites(fits.batch.rows).add(Scored(fits.batch, fits.losses, scores))

    def elites(self, rows: Rows) -> Elites:
        """The best results on these rows. The islands that were least recently used are dropped."""
        elites = self._islands.pop(rows.key, None) or Elites(self.problem.batch([], rows))
        self._islands[rows.key] = elites
        if len(self._islands) > _MOST_ISLANDS:
            del self._islands[next(iter(self._islands))]
        return elites


@kernel
def _file(
    nodes: np.ndarray,
    offsets: np.ndarray,
    niches: np.ndarray,
    new_losses: np.ndarray,
    new_scores: np.ndarray,
    trees: np.ndarray,
    sizes: np.ndarray,
    losses: np.ndarray,
    scores: np.ndarray,
    visits: np.ndarray,
) -> None:
    for item in range(len(niches)):
        size, loss = offsets[item + 1] - offsets[item], new_losses[item]
        if size > MAX_SIZE or niches[item] >= _NICHES or not loss < np.inf:
            continue
        first = niches[item] * _PER_NICHE
        cell = first + np.argmin(scores[first : first + _PER_NICHE])
        if not new_scores[item] > scores[cell]:
            continue
        # An equal loss means the same function, which is only worth keeping in a cheaper form.
        twin = -1
        for other in range(len(losses)):
            if abs(losses[other] - loss) <= _SAME_LOSS * loss:
                twin = other
                break
        if twin >= first + _PER_NICHE:
            sizes[twin], losses[twin], scores[twin] = 0, np.inf, -np.inf
        elif twin >= 0:
            continue
        for place in range(size):
            trees[cell, place] = nodes[offsets[item] + place]
        sizes[cell], losses[cell], scores[cell], visits[cell] = size, loss, new_scores[item], 0
