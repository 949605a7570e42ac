"""What each new island fits on, and how it searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.core import Rows
from srframe.kernels.rows import typical_size
from srframe.search.noise import relative_weights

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


def sampled(weighted: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows that cover the data, in a new order, without those that have no weight."""
    usable = np.flatnonzero(weighted.weights)
    return rng.permutation(usable[weighted.take(usable).covering(count, rng)])


def explorer_plan(
    source: Rows,
    weighted: Rows,
    serial: int,
    rows: int,
    most_cost: float,
    is_rough: bool,
    by_units: bool,
    rng: np.random.Generator,
) -> Plan:
    """Explorers take turns at absolute, logarithmic and relative errors, and at limits on cost.

    Once no exact law seems near, every other one fits more rows and settles for smaller gains.
    `weighted` is `source` under the noise model.
    """
    by_units = by_units and serial % 3 < 2
    if is_rough and rng.random() < 0.5:
        index = sampled(weighted, 3 * rows, rng)
        return Plan(
            index,
            weighted.weights[index],
            strictness=(0.08, 0.4),
            most_cost=1.6 * most_cost,
            by_units=by_units,
        )
    index = sampled(weighted, rows, rng)
    weights, typical = source.weights[index], typical_size(source.y)
    if serial % 4 == 2:
        weights = weights * relative_weights(source.y[index], 1.0)
    softness = (0.0, 1.0, 0.0, 0.03)[serial % 4] * typical
    return Plan(
        index,
        weights,
        softness,
        serial % 4 > 0,
        most_cost=most_cost * _MOST_COSTS[serial % 5],
        by_units=by_units,
    )


def keeper_plan(weighted: Rows, rows: int, by_units: bool, rng: np.random.Generator) -> Plan:
    """The keeper fits many rows by the problem's own loss, at every price of cost."""
    index = sampled(weighted, rows, rng)
    return Plan(
        index,
        weighted.weights[index],
        strictness=(4 / len(index), 0.5) if len(index) > 16 else (0.25, 0.5),
        by_units=by_units,
    )
