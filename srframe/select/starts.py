"""Starts for the constants of named forms, from features of the data.

A start is a formula in these features. For an input x, each is a pool of draws:

    x           one of its sizes                x_at        a place where the target is eventful
    x_width     a distance between two rows     x_period    a peak of the periodogram
    x_low       its lowest value                x_high      its highest value

The target y has them too. `any` is a factor near 1, `around` a number near 0, and `turn` an angle.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from srframe.core import Rows
from srframe.expr import Expression, evaluate, parse

POOL = 96
_PERIODS = 4
_KINDS = ("_at", "_width", "_period", "_low", "_high")
_MOST_FREQUENCIES = 2000


class Starts:
    def __init__(self, names: tuple[str, ...], rows: Rows, rng: np.random.Generator) -> None:
        own = slice(None) if rows.groups is None else rows.groups == rows.groups[0]
        self._columns = dict(zip(names, rows.X[own].T, strict=True))
        self._y, self._rng = rows.y[own], rng
        self._pools: dict[object, np.ndarray] = {}
        self._general = {
            "any": np.exp(0.5 * rng.normal(size=POOL)),
            "around": rng.normal(size=POOL) * (np.arange(POOL) % 4 > 0),
            "turn": np.arange(POOL) * 2.4 % (2 * np.pi) - np.pi,  # Golden steps cover the circle.
        }

    def pool(self, start: str, arguments: Mapping[str, Expression]) -> np.ndarray:
        """The start's draws, where the law's inputs stand for `arguments`."""
        key = (start, *arguments.items())
        if key not in self._pools:
            formula = _parsed(start)
            features = {name: self._feature(name, arguments) for name in formula.variables}
            self._pools[key] = np.broadcast_to(evaluate(formula, features), POOL)
        return self._pools[key]

    def _feature(self, name: str, arguments: Mapping[str, Expression]) -> np.ndarray:
        if name in self._general:
            return self._general[name]
        symbol, _, kind = name.rpartition("_") if name.endswith(_KINDS) else (name, "", "")
        argument = arguments.get(symbol)
        key = (argument, kind)
        if key not in self._pools:
            values = self._y if argument is None else evaluate(argument, self._columns)
            values = np.nan_to_num(values, posinf=0, neginf=0)
            self._pools[key] = self._draw(kind, values) if np.ptp(values) else np.ones(POOL)
        return self._pools[key]

    def _draw(self, kind: str, x: np.ndarray) -> np.ndarray:
        rng, distinct = self._rng, np.unique(x)
        if kind in ("low", "high"):
            return np.full(POOL, distinct[0 if kind == "low" else -1])
        if kind == "width":
            first = rng.integers(len(distinct), size=POOL)
            second = (first + rng.integers(1, len(distinct), POOL)) % len(distinct)
            return np.abs(distinct[first] - distinct[second])
        if kind == "at":
            eventful = np.resize(_eventful_places(x, self._y), POOL)
            return np.where(np.arange(POOL) % 2, rng.choice(x, POOL), eventful)
        if kind == "period":
            return _periods(x, self._y)[np.resize([0, 1, 0, 2, 0, 1, 3], POOL)]
        return np.abs(rng.choice(distinct[distinct != 0], POOL))


@cache
def _parsed(start: str) -> Expression:
    return parse(start)


def _eventful_places(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Where the target is furthest from its median, half-way, highest, and furthest off a line."""
    off_line = y - np.polyval(
        np.polyfit((x - x.mean()) / np.ptp(x), y, 1), (x - x.mean()) / np.ptp(x)
    )
    merits = [
        np.abs(y - np.median(y)),
        -np.abs(y - (y.min() + y.max()) / 2),
        y,
        off_line,
        -off_line,
    ]
    return x[np.argmax(merits, axis=1)]


def _periods(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The highest peaks of the least-squares periodogram: of y, and of y less a smooth trend."""
    span, count = np.ptp(x), len(np.unique(x))
    u = (x - x.min()) / span
    step = max(float(np.quantile(np.diff(np.unique(u)), 0.25)), 1 / (4 * count))
    cycles = np.arange(0.15, 0.5 / step + 0.2, max(0.1, 0.5 / step / _MOST_FREQUENCIES))
    waves = np.exp(2j * np.pi * cycles[:, None] * u)
    peaks = []
    for degree in (0, min(4, count // 4)):
        trend = np.linalg.qr(np.vander(2 * u - 1, degree + 1))[0]
        rest, own = y - trend @ (trend.T @ y), waves - waves @ trend @ trend.T
        # The squared error that a sine and a cosine of each frequency explain together.
        overlap, size, skew = own @ rest, np.sum(np.abs(own) ** 2, 1), np.sum(own**2, 1)
        gains = size * np.abs(overlap) ** 2 - (skew.conj() * overlap**2).real
        gains = np.pad(gains / (size**2 - np.abs(skew) ** 2 + 1e-6 * len(x) ** 2), 1)
        tops = np.flatnonzero((gains[1:-1] >= gains[:-2]) & (gains[1:-1] >= gains[2:]))
        peaks.append(np.resize(cycles[tops[np.argsort(-gains[tops + 1])]], _PERIODS // 2))
    return span / np.transpose(peaks).ravel()
