"""What each new island fits on, and how it searches."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from srframe.core import Rows
from srframe.kernels import BLOCK
from srframe.kernels.rows import typical_size
from srframe.links import IDENTITY, Kind, Link
from srframe.pipelines.auto.progress import SearchProgress

_EXPLORED_GROUPS = 4


class Turn(NamedTuple):
    """How one explorer differs from the next."""

    errors: Literal["own", "soft", "relative", "logarithmic"]
    cost_share: float  # Of the usual limit on its parents' cost.
    # An island that ignores strict units is freer, and counts only if it obeys them anyway.
    obeys_units: bool = True
    takes_hints: bool = False


SCHEDULE = (
    Turn("own", 1.2, takes_hints=True),
    Turn("soft", 0.8),
    Turn("relative", 1.0, obeys_units=False),
    Turn("logarithmic", 1.5, takes_hints=True),
    Turn("own", 0.9),
    Turn("soft", 1.2, obeys_units=False),
    Turn("relative", 0.8, takes_hints=True),
    Turn("logarithmic", 1.0),
    Turn("own", 1.5, obeys_units=False),
    Turn("soft", 0.9, takes_hints=True),
    Turn("relative", 1.2),
    Turn("logarithmic", 0.8, obeys_units=False),
)
# Under each kind of error: the size, beside the target's usual one, above which it is relative.
_SOFTNESS = {"soft": 1.0, "relative": 1.0, "logarithmic": 0.03}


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
    progress: SearchProgress, turn: Turn, rows: int, most_cost: float, by_units: bool
) -> Plan:
    """Once no exact law seems near, about half fit more rows and settle for smaller gains."""
    source, by_units = progress.context.rows, by_units and turn.obeys_units
    if progress.is_rough and progress.context.rng.random() < 0.5:
        index = _sampled(progress, 3 * rows, _EXPLORED_GROUPS)
        return Plan(
            index, source.weights[index], progress.rows.link,
            strictness=(0.08, 0.4), most_cost=1.6 * most_cost, by_units=by_units,
        )  # fmt: skip
    index = _sampled(progress, rows, _EXPLORED_GROUPS)
    weights, link, size = source.weights[index], source.link, typical_size(source.y)
    if link.kind != Kind.LOGIT and turn.errors != "own":
        link = Link(Kind.ASINH, size * _SOFTNESS[turn.errors])
        if turn.errors == "relative":
            weights, link = weights * (size * link.derivative(source.y[index])) ** 2, IDENTITY
    most_cost *= turn.cost_share
    return Plan(index, weights, link, turn.errors != "own", most_cost=most_cost, by_units=by_units)


def main_plan(progress: SearchProgress, rows: int, by_units: bool) -> Plan:
    """The main island fits many rows under the likeliest noise, and takes small gains too."""
    index = _sampled(progress, rows, max(rows // BLOCK, _EXPLORED_GROUPS))
    source = progress.context.rows
    strictness = (min(4 / len(index), 0.25), 0.5)
    return Plan(
        index, source.weights[index], progress.rows.link, strictness=strictness, by_units=by_units
    )


def _sampled(progress: SearchProgress, count: int, most_groups: int) -> np.ndarray:
    """Rows that cover the data, in a new order, without the outliers and those with no weight."""
    source, rng = progress.context.rows, progress.context.rng
    is_usable = progress.weights > 0
    if source.groups is not None and source.group_count > most_groups:
        is_usable &= np.isin(source.groups, source.some_groups(most_groups, rng))
    usable = np.flatnonzero(is_usable)
    return rng.permutation(usable[source.take(usable).covering(count, rng)])
