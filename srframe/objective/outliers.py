"""Outliers: rows that come from a broad distribution, whatever the formula says."""

import math
from typing import NamedTuple

import numpy as np

from srframe.kernels import Rows
from srframe.kernels.rows import typical_size
from srframe.links import IDENTITY
from srframe.objective.digits import rounding_steps
from srframe.objective.exactness import tolerances

_ANY_OUTLIER, _EACH_OUTLIER = 0.0, 3.0  # The prior odds against them, in nats.
_MOST_OUTLIERS = 0.2  # As a share of the rows.
# Real noise has heavier tails than a normal, so a row must be unlikely under Student's t too.
_TAIL_FREEDOM = 8
_MAD_TO_SIGMA = 1.4826
_MOST_EDGES = 3


def outlier_nats(rows: Rows, outliers: np.ndarray) -> float:
    """The length of saying which rows are outliers, and what their values are."""
    count, total = int(outliers.sum()), len(rows)
    if not count:
        return 0.0
    which = _log_choices(total, count)
    return _ANY_OUTLIER + _EACH_OUTLIER * count + which + float(_broad_nats(rows)[outliers].sum())


@np.errstate(all="ignore")
def suspects(
    rows: Rows, predictions: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each formula, the rows that are likelier outliers than noise, and roughly its length.

    The predictions come from robust fits of `fitted` values, which meet as many rows exactly.
    """
    link = IDENTITY if rows.link.is_discrete else rows.link
    scales = np.sqrt(rows.weights) * link.derivative(rows.y)
    errors = np.abs(rows.link.residuals(predictions, rows.y)) * np.sqrt(rows.weights)
    least = (rounding_steps(rows.y) / math.sqrt(12) + tolerances(rows.y)) * scales
    middles = np.minimum((len(rows) + fitted) // 2, len(rows) - 1)[:, None]
    spreads = _MAD_TO_SIGMA * np.take_along_axis(np.sort(errors), middles, 1)
    broad = _broad_nats(rows) + _EACH_OUTLIER
    which = np.log(len(rows) / np.arange(1, int(_MOST_OUTLIERS * len(rows)) + 1))
    for _ in range(2):
        sigmas = np.hypot(spreads, least)
        tails = (_TAIL_FREEDOM + 1) / 2 * np.log1p((errors / sigmas) ** 2 / _TAIL_FREEDOM)
        as_noise = np.nan_to_num(tails + np.log(math.sqrt(2 * math.pi) * sigmas / scales), nan=1e30)
        as_noise *= rows.weights > 0
        order = np.argsort(broad - as_noise)[:, : len(which)]
        # Each outlier makes the next one likelier.
        savings = np.cumsum(np.take_along_axis(as_noise - broad, order, 1) - which, axis=1)
        savings = np.pad(savings - _ANY_OUTLIER, ((0, 0), (1, 0)))
        marked = np.zeros(errors.shape, bool)
        np.put_along_axis(marked, order, np.arange(len(which)) < savings.argmax(1)[:, None], 1)
        # The median understates noise with heavy tails, which the other rows' squares show.
        spare = np.maximum(len(rows) - marked.sum(axis=1) - fitted, 1)[:, None]
        spreads = np.sqrt(np.sum(errors**2, axis=1, where=~marked, keepdims=True) / spare)
    return marked, as_noise.sum(axis=1) - savings.max(axis=1)


class Edge(NamedTuple):
    """One side of a region: the input at `place` is above `value`, or below it."""

    place: int
    value: float
    is_above: bool


def region_of(X: np.ndarray, outliers: np.ndarray) -> list[Edge]:
    """The edges of a box in which the outliers lie closer than chance has them; else none.

    An edge is taken if it saves more in saying which rows they are than it takes to state.
    """
    count, inside, edges = int(outliers.sum()), np.ones(len(X), bool), list[Edge]()
    while count and len(edges) < _MOST_EDGES:
        lows, highs = X[outliers].min(axis=0), X[outliers].max(axis=0)
        kept = np.array([lows <= X, highs >= X]) & inside[:, None]
        side, place = np.unravel_index(kept.sum(axis=1).argmin(), (2, X.shape[1]))
        saving = _log_choices(int(inside.sum()), count) - _log_choices(
            int(kept[side, :, place].sum()), count
        )
        if saving < math.log(2 * X.size):
            break
        beyond = X[inside & ~kept[side, :, place], place]
        gap = (highs[place], beyond.min()) if side else (beyond.max(), lows[place])
        edges.append(Edge(int(place), _roundest(*gap), not side))
        inside = kept[side, :, place]
    return edges if count > 0.5 * inside.sum() else []


def _log_choices(total: int, count: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of a gap."""
    middle = (low + high) / 2
    shortened = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(value for value in shortened if abs(value - middle) <= (high - low) / 4)


def _broad_nats(rows: Rows) -> np.ndarray:
    """Each value's length under a Cauchy distribution on a scale that is logarithmic far out."""
    size = typical_size(rows.y)
    values = np.arcsinh(rows.y / size)
    width = float(np.subtract(*np.quantile(values, [0.9, 0.1]))) / 2 or float(values.std()) or 1.0
    distances = (values - np.median(values)) / width
    spreads = math.pi * width * (1 + distances**2) * np.hypot(rows.y, size)
    return np.log(np.maximum(spreads, rounding_steps(rows.y)))
