"""What each new island fits on, and how it searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.core import Rows
from srframe.kernels.rows import typical_size
from srframe.pipelines.auto.outlook import Outlook
from srframe.select.noise import relative_weights

_MOST_COSTS = (1.2, 0.8, 1.0, 1.5, 0.9)


@dataclass(frozen=True, eq=False)
class Plan:
    index: np.ndarray  # Into the search rows.
    weights: np.ndarray
    softness: float = 0.0
    has_own_loss: bool = False  # Squared error, whatever the problem's loss is.
    strictness: tuple[float, float] = (1.0, 1.0)
    most_cost: float = 1e9
    by_units: bool = False

    def rows(self, source: Rows) -> Rows:
        sample = source.take(self.index)
        loss = None if self.has_own_loss else source.loss
        rows = Rows(sample.X, sample.y, self.weights, sample.groups, loss, self.softness)
        rows.group_count = source.group_count
        return rows

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Plan":
        return cls(**{**state, "strictness": tuple(state["strictness"])})


def explorer_plan(
    outlook: Outlook, serial: int, rows: int, most_cost: float, by_units: bool
) -> Plan:
    """Explorers take turns at absolute, logarithmic and relative errors, and at limits on cost.

    Once no exact law seems near, about half fit more rows and settle for smaller gains. Under
    strict units every third ignores them: what it finds counts only if it obeys them anyway.
    """
    source, by_units = outlook.context.rows, by_units and serial % 3 < 2
    if outlook.is_rough and outlook.context.rng.random() < 0.5:
        index = _sampled(outlook, 3 * rows)
        weights = outlook.weighted.weights[index]
        return Plan(
            index, weights, strictness=(0.08, 0.4), most_cost=1.6 * most_cost, by_units=by_units
        )
    index = _sampled(outlook, rows)
    weights = source.weights[index]
    if serial % 4 == 2:
        weights = weights * relative_weights(source.y[index], 1.0)
    softness = (0.0, 1.0, 0.0, 0.03)[serial % 4] * typical_size(source.y)
    most_cost *= _MOST_COSTS[serial % len(_MOST_COSTS)]
    return Plan(index, weights, softness, serial % 4 > 0, most_cost=most_cost, by_units=by_units)


def keeper_plan(outlook: Outlook, rows: int, by_units: bool) -> Plan:
    """The keeper fits many rows by the problem's own loss, at every price of cost."""
    index = _sampled(outlook, rows)
    strictness = (min(4 / len(index), 0.25), 0.5)
    return Plan(index, outlook.weighted.weights[index], strictness=strictness, by_units=by_units)


def _sampled(outlook: Outlook, count: int) -> np.ndarray:
    """Rows that cover the data, in a new order, without those that have no weight."""
    usable, rng = np.flatnonzero(outlook.weighted.weights), outlook.context.rng
    return rng.permutation(usable[outlook.weighted.take(usable).covering(count, rng)])
