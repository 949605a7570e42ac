"""What each new island fits on, and how it searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.core import Rows
from srframe.kernels import BLOCK
from srframe.kernels.rows import typical_size
from srframe.links import IDENTITY, Kind, Link
from srframe.pipelines.auto.progress import Progress

_EXPLORED_GROUPS = 4
_MOST_COSTS = (1.2, 0.8, 1.0, 1.5, 0.9)


@dataclass(frozen=True, eq=False)
class Plan:
    index: np.ndarray  # Into the search rows.
    weights: np.ndarray
    link: Link = IDENTITY
    has_own_loss: bool = False  # Squared error, whatever the problem's loss is.
    strictness: tuple[float, float] = (1.0, 1.0)
    most_cost: float = 1e9
    by_units: bool = False

    def rows(self, source: Rows) -> Rows:
        loss = None if self.has_own_loss else source.loss
        rows = source.take(self.index).replace(weights=self.weights, loss=loss, link=self.link)
        return rows.renumbered()

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Plan":
        link = Link(Kind(state["link"][0]), state["link"][1])
        return cls(**{**state, "link": link, "strictness": tuple(state["strictness"])})


def explorer_plan(
    progress: Progress, serial: int, rows: int, most_cost: float, by_units: bool
) -> Plan:
    """Explorers take turns at absolute, logarithmic and relative errors, and at limits on cost.

    Once no exact law seems near, about half fit more rows and settle for smaller gains. Under
    strict units every third ignores them: what it finds counts only if it obeys them anyway.
    """
    source, by_units = progress.context.rows, by_units and serial % 3 < 2
    if progress.is_rough and progress.context.rng.random() < 0.5:
        index = _sampled(progress, 3 * rows, _EXPLORED_GROUPS)
        return Plan(
            index, source.weights[index], progress.rows.link,
            strictness=(0.08, 0.4), most_cost=1.6 * most_cost, by_units=by_units,
        )  # fmt: skip
    index = _sampled(progress, rows, _EXPLORED_GROUPS)
    most_cost *= _MOST_COSTS[serial % len(_MOST_COSTS)]
    weights, link, size = source.weights[index], source.link, typical_size(source.y)
    if link.kind != Kind.LOGIT and serial % 4:
        link = Link(Kind.ASINH, size * (1.0, 1.0, 0.03)[serial % 4 - 1])
        if serial % 4 == 2:
            weights, link = weights * (size * link.derivative(source.y[index])) ** 2, IDENTITY
    return Plan(index, weights, link, serial % 4 > 0, most_cost=most_cost, by_units=by_units)


def keeper_plan(progress: Progress, rows: int, by_units: bool) -> Plan:
    """The keeper fits many rows under the likeliest noise, and takes small gains too."""
    index, source = (
        _sampled(progress, rows, max(rows // BLOCK, _EXPLORED_GROUPS)),
        progress.context.rows,
    )
    strictness = (min(4 / len(index), 0.25), 0.5)
    return Plan(
        index, source.weights[index], progress.rows.link, strictness=strictness, by_units=by_units
    )


def _sampled(progress: Progress, count: int, most_groups: int) -> np.ndarray:
    """Rows that cover the data, in a new order, without the outliers and those with no weight."""
    source, rng = progress.context.rows, progress.context.rng
    is_usable = progress.weights > 0
    if source.groups is not None and source.group_count > most_groups:
        is_usable &= np.isin(source.groups, source.some_groups(most_groups, rng))
    usable = np.flatnonzero(is_usable)
    return rng.permutation(usable[source.take(usable).covering(count, rng)])
