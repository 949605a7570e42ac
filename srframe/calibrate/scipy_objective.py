"""One expression's loss as a function of its constants, as SciPy's optimisers take it."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np

from srframe.kernels import Batch
from srframe.kernels.fitting import objective_for
from srframe.kernels.interpreter import operator_table, prepare
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import CONSTANT, POW
from srframe.kernels.objective import Objective, linearise

# What an undefined formula costs. SciPy's optimisers give up on NaN and on infinity.
PENALTY = 1e30


class ScipyObjective:
    """The loss of `batch[item]`, and the best point that it has been asked about.

    A point has each constant in units of its start, so that scale does not matter. It borrows
    the thread's evaluator: nothing else may be evaluated while it is in use.
    """

    def __init__(self, batch: Batch, item: int, values: np.ndarray) -> None:
        span = slice(*batch.offsets[item : item + 2])
        self._nodes, self._values = batch.nodes[span], values[span]
        self._places = np.flatnonzero(self._nodes["code"] == CONSTANT)
        slots = self._nodes["index"][self._places]
        _, firsts, self._owners = np.unique(
            np.where(slots < 0, -1 - self._places, slots), return_index=True, return_inverse=True
        )
        low, high, per_group = zip(
            *(self._traits(batch, p) for p in self._places[firsts]), strict=True
        )
        starts = self._values[self._places[firsts]].T  # group x constant
        groups, count = starts.shape
        own = np.arange(count) + count * np.arange(groups)[:, None] * per_group
        _, kept, coordinates = np.unique(own, return_index=True, return_inverse=True)
        self._coordinates = coordinates.reshape(groups, count)
        self.constant_of = kept % count  # Which constant each coordinate is a value of.
        sizes = np.abs(starts).mean(0)
        self._sizes = np.where(sizes > 0, sizes, 1.0)[self.constant_of]
        self.low = np.array(low)[self.constant_of] / self._sizes
        self.high = np.array(high)[self.constant_of] / self._sizes
        self.best, self.best_loss = starts.ravel()[kept] / self._sizes, math.inf

        self._objective = objective_for(operator_table(), batch.rows.packed)
        self._objective.parameter_of[self._places] = self._owners
        self._normal = np.zeros((groups, count + 1, count + 1))
        self._is_first = True
        self._compiled = _entry_point(self._objective, self._nodes, self._normal)

    def loss(self, point: np.ndarray) -> float:
        values = (point * self._sizes)[self._coordinates]
        loss = self._compiled(self._objective, self._nodes, values, self._normal, self._is_first)
        self._is_first &= loss == math.inf
        if loss < self.best_loss and (self.low <= point).all() and (point <= self.high).all():
            self.best, self.best_loss = point.copy(), loss
        return min(loss, PENALTY)

    def loss_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        loss = self.loss(point)
        pulls = np.bincount(self._coordinates.ravel(), self._normal[:, :-1, -1].ravel())
        if loss == PENALTY or not np.isfinite(pulls).all():
            return loss, np.zeros(len(point))
        return loss, -2 * pulls * self._sizes

    def write_best(self) -> None:
        """Put the best point into the batch's nodes and the table of values by group."""
        by_group = (self.best * self._sizes)[self._coordinates].T[self._owners]
        self._values[self._places] = by_group
        self._nodes["value"][self._places] = by_group[:, 0] + (by_group - by_group[:, :1]).mean(1)

    def _traits(self, batch: Batch, place: int) -> tuple[float, float, bool]:
        """A constant's bounds, and whether each group has its own value."""
        slot, declared = self._nodes["index"][place], batch.symbols.constants
        if 0 <= slot < len(declared):
            return declared[slot].low, declared[slot].high, declared[slot].scope == "group"
        return -math.inf, math.inf, POW not in self._nodes["code"][place + 1 : place + 2]


def _entry_point(objective: Objective, nodes: np.ndarray, normal: np.ndarray) -> Any:
    """`_measure` without Numba's dispatch, which takes longer than the loss itself."""
    kinds = tuple(map(numba.typeof, (objective, nodes, normal[0], normal, True)))
    return _compiled_for(kinds)


@cache
def _compiled_for(kinds: tuple[Any, ...]) -> Any:
    return _measure.compile(kinds)


@kernel
def _measure(
    objective: Objective, nodes: np.ndarray, point: np.ndarray, normal: np.ndarray, is_first: bool
) -> float:
    if is_first:
        prepare(objective.loss_machine, objective.rows.loss)
        prepare(objective.machine, nodes)
    return linearise(objective, len(nodes), point.shape[1], point, normal, is_first)
