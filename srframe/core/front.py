"""The Pareto front of size against loss."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from srframe.expr import Expression, from_data, to_data
from srframe.kernels import Batch

_REFUSALS_PER_OFFER = 64  # Bounds the work when most good candidates break a constraint.


class Candidate(NamedTuple):
    """A fitted formula. Its score is NaN if no Scorer has seen it."""

    expression: Expression
    loss: float
    score: float = math.nan

    @property
    def size(self) -> int:
        return self.expression.size


def pareto(sizes: Any, losses: Any, share: float = 1.0) -> list[int]:
    """The items, smallest first, whose loss is under `share` times the last kept one's."""
    kept, bar = [], np.inf
    for item in np.lexsort((losses, sizes)).tolist():
        if losses[item] < bar:
            kept.append(item)
            bar = min(share, 1.0) * losses[item]
    return kept


class Front:
    """Admitted expressions, each with a lower loss than every smaller one."""

    def __init__(self, admits: Callable[[Expression], bool], constant_size: int = 0) -> None:
        """Each free constant counts as `constant_size` more nodes."""
        self._constant_size = constant_size
        self.entries: tuple[Candidate, ...] = ()
        self._admits = admits
        self._set([])

    def offer(self, batch: Batch, losses: np.ndarray) -> list[int]:
        """Take in what improves the front, and return those items of the batch."""
        sizes = batch.sizes
        if self._constant_size:
            sizes = sizes + self._constant_size * batch.constant_counts
        hopeful = np.flatnonzero(losses < self._bars[np.searchsorted(self._sizes, sizes, "right")])
        taken: dict[int, tuple[int, Candidate]] = {}
        refusals, smallest = 0, np.inf
        for item in hopeful[np.lexsort((sizes[hopeful], losses[hopeful]))].tolist():
            if sizes[item] >= smallest:
                continue
            expression = batch[item]
            if self._admits(expression):
                smallest = int(sizes[item])
                taken[item] = smallest, Candidate(expression, float(losses[item]))
            elif (refusals := refusals + 1) == _REFUSALS_PER_OFFER:
                break
        if taken:
            self._set([*zip(self._sizes.tolist(), self.entries, strict=True), *taken.values()])
        return list(taken)

    def state(self) -> list[Any]:
        pairs = zip(self._sizes.tolist(), self.entries, strict=True)
        return [[to_data(entry.expression), size, entry.loss] for size, entry in pairs]

    def restore(self, state: list[Any]) -> None:
        self._set([(size, Candidate(from_data(tree), loss)) for tree, size, loss in state])

    def _set(self, sized: list[tuple[int, Candidate]]) -> None:
        order = pareto([size for size, _ in sized], [entry.loss for _, entry in sized])
        self.entries = tuple(sized[item][1] for item in order)
        self._sizes = np.array([sized[item][0] for item in order], np.int64)
        self._bars = np.array([np.inf, *(entry.loss for entry in self.entries)])
