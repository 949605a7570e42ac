"""The Pareto front of size against loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from srframe.expr import Expression, from_data, to_data
from srframe.kernels import Batch

_REFUSALS_PER_OFFER = 64  # Bounds the work when most good candidates break a constraint.


class Entry(NamedTuple):
    expression: Expression
    size: int
    loss: float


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
        """Each free constant counts as `constant_size` more nodes, in `Entry.size` too."""
        self._constant_size = constant_size
        self.entries: tuple[Entry, ...] = ()
        self._admits = admits
        self._set([])

    def offer(self, batch: Batch, losses: np.ndarray) -> list[int]:
        """Take in what improves the front, and return those items of the batch."""
        sizes = batch.sizes
        if self._constant_size:
            sizes = sizes + self._constant_size * batch.constant_counts
        hopeful = np.flatnonzero(losses < self._bars[np.searchsorted(self._sizes, sizes, "right")])
        taken: dict[int, Entry] = {}
        refusals, smallest = 0, np.inf
        for item in hopeful[np.lexsort((sizes[hopeful], losses[hopeful]))].tolist():
            if sizes[item] >= smallest:
                continue
            expression = batch[item]
            if self._admits(expression):
                smallest = int(sizes[item])
                taken[item] = Entry(expression, smallest, float(losses[item]))
            elif (refusals := refusals + 1) == _REFUSALS_PER_OFFER:
                break
        if taken:
            self._set([*self.entries, *taken.values()])
        return list(taken)

    def state(self) -> list[Any]:
        return [[to_data(entry.expression), entry.size, entry.loss] for entry in self.entries]

    def restore(self, state: list[Any]) -> None:
        self._set([Entry(from_data(tree), size, loss) for tree, size, loss in state])

    def _set(self, entries: list[Entry]) -> None:
        order = pareto([entry.size for entry in entries], [entry.loss for entry in entries])
        kept = [entries[item] for item in order]
        self.entries = tuple(kept)
        self._sizes = np.array([entry.size for entry in kept], np.int64)
        self._bars = np.array([np.inf, *(entry.loss for entry in kept)])
