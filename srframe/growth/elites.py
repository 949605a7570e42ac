"""The best few trees of each cost: MAP-Elites (Mouret and Clune, 2015) with cost as the niche."""

from collections.abc import Callable
from typing import Any

import numpy as np

from srframe.core import Batch, Scored
from srframe.kernels.jit import inner, kernel
from srframe.kernels.nodes import NODE, gather

MAX_SIZE = 96
_NICHES, _PER_NICHE = 128, 3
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
        # What is taken off the scores. It is only asked about trees that might be kept.
        self.penalty: Callable[[Batch], np.ndarray] | None = None

    def add(self, results: Scored) -> None:
        batch, losses, scores = results.batch, results.losses, results.scores
        niches = (batch.costs + batch.constant_counts).astype(np.int64)
        niches[batch.sizes > MAX_SIZE] = _NICHES
        if self.penalty:
            hopeful = _hopeful(niches, losses, scores, self.losses, self.scores)
            batch, losses, niches = batch.take(hopeful), losses[hopeful], niches[hopeful]
            scores = scores[hopeful] - self.penalty(batch)
        _file(
            batch.nodes, batch.offsets, niches, losses, scores,
            self._nodes, self.sizes, self.losses, self.scores, self.visits,
        )  # fmt: skip

    def take(self, cells: np.ndarray) -> Batch:
        nodes, offsets = gather(self._nodes.ravel(), cells * MAX_SIZE, self.sizes[cells])
        return Batch(nodes, offsets, self._symbols, self.rows)

    def front(self, discount: float = 0.0) -> np.ndarray:
        """The cells that score higher than every cheaper one, given `discount` for each cost."""
        by_niche = (self.scores + discount * self.costs).reshape(_NICHES, _PER_NICHE)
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
        cell, twin = _cell_for(niches[item], new_losses[item], new_scores[item], losses, scores)
        if cell < 0:
            continue
        if twin >= 0:
            sizes[twin], losses[twin], scores[twin] = 0, np.inf, -np.inf
        sizes[cell], visits[cell] = offsets[item + 1] - offsets[item], 0
        losses[cell], scores[cell] = new_losses[item], new_scores[item]
        for place in range(sizes[cell]):
            trees[cell, place] = nodes[offsets[item] + place]


@kernel
def _hopeful(
    niches: np.ndarray,
    new_losses: np.ndarray,
    new_scores: np.ndarray,
    losses: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    has_cell = np.empty(len(niches), np.bool_)
    for item in range(len(niches)):
        cell, _ = _cell_for(niches[item], new_losses[item], new_scores[item], losses, scores)
        has_cell[item] = cell >= 0
    return has_cell


@inner
def _cell_for(
    niche: int, loss: float, score: float, losses: np.ndarray, scores: np.ndarray
) -> tuple[int, int]:
    """The cell that a tree would take, and that of a costlier twin to drop; -1 for none."""
    if niche >= _NICHES or not loss < np.inf:
        return -1, -1
    cell = first = niche * _PER_NICHE
    for other in range(first + 1, first + _PER_NICHE):
        cell = other if scores[other] < scores[cell] else cell
    if not score > scores[cell]:
        return -1, -1
    # An equal loss means the same function, which is only worth keeping in a cheaper form.
    for twin in range(len(losses)):
        if abs(losses[twin] - loss) <= _SAME_LOSS * loss:
            return (cell, twin) if twin >= first + _PER_NICHE else (-1, -1)
    return cell, -1
