"""Products of powers: dimensionless groups, scales of the target, and the best power law."""

from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import combinations, islice
from math import lcm

import numpy as np

from srframe.expr import Expression, call, number

_MOST_SUBSETS = 4096
_MOST_BASES = 128
_HIGHEST_POWER = 8


def bases(units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sets of symbols whose units give every other one, each with its solver.

    `units` has a row for each symbol. A solver times a unit gives the exponents of its set.
    """
    rank = int(np.linalg.matrix_rank(units))
    if not rank:
        return np.zeros((0, 0), np.int64), np.zeros((0, 0, units.shape[1]))
    greedy: list[int] = []
    for place in range(len(units)):
        if np.linalg.matrix_rank(units[[*greedy, place]]) > len(greedy):
            greedy.append(place)
    subsets = islice(combinations(np.flatnonzero(units.any(1)).tolist(), rank), _MOST_SUBSETS)
    members = np.unique([greedy, *subsets], axis=0)
    members = members[np.linalg.matrix_rank(units[members]) == rank]
    members = members[:: -(-len(members) // _MOST_BASES)]
    return members, np.ascontiguousarray(np.linalg.pinv(units[members]).transpose(0, 2, 1))


def with_unit(units: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    """The exponents of the products that have a unit and no needless symbol, simplest first."""
    return _simplest_first(_solutions(*bases(units), len(units), wanted))


def dimensionless_groups(units: np.ndarray) -> list[np.ndarray]:
    """The whole exponents of each such product with no unit, up to inversion."""
    members, solvers = bases(units)
    groups = []
    for place in np.flatnonzero(units.any(1)):
        for powers in _solutions(members, solvers, len(units), -units[place]):
            powers[place] += 1
            if powers.any():
                powers /= powers[powers != 0][0]
                denominators = (
                    Fraction(p).limit_denominator(12).denominator for p in powers[powers != 0]
                )
                groups.append(np.round(powers * lcm(*denominators), 9))
    return _simplest_first(iter(groups))


def power_law(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The exponents that fit log|y| best.

    They are 0 for a column that is constant or often zero, and all 0 if too few rows have no zero.
    """
    with np.errstate(all="ignore"):
        logs = np.log(np.abs(np.column_stack([X, y])))
    is_usable = (np.isfinite(logs[:, :-1]).mean(axis=0) > 0.8) & (np.ptp(X, axis=0) > 0)
    logs, exponents = logs[:, np.append(is_usable, True)], np.zeros(X.shape[1])
    logs = logs[np.isfinite(logs).all(axis=1)]
    if len(logs) > logs.shape[1]:
        logs -= logs.mean(axis=0)
        exponents[is_usable] = np.linalg.lstsq(logs[:, :-1], logs[:, -1], rcond=1e-10)[0]
    return exponents


def product(
    leaves: Sequence[Expression], powers: np.ndarray, allowed: Collection[str]
) -> Expression | None:
    """The product of the leaves' powers; None if it is 1 or needs other operators."""
    sides: tuple[list[Expression], list[Expression]] = [], []
    for leaf, power in zip(leaves, powers.tolist(), strict=True):
        size = abs(power)
        if size > _HIGHEST_POWER:
            return None
        if size not in (0, 1) and ("pow" in allowed or size % 0.5):
            sides[power < 0].append(leaf**size)
        else:
            sides[power < 0].extend([leaf] * int(size) + [call("sqrt", leaf)] * (size % 1 > 0))
    above, below = (reduce(Expression.__mul__, side) if side else number(1) for side in sides)
    result = above / below if sides[1] else above
    return result if any(sides) and result.operators <= set(allowed) else None


def _solutions(
    members: np.ndarray, solvers: np.ndarray, count: int, wanted: np.ndarray
) -> Iterator[np.ndarray]:
    for own, solved in zip(members, solvers @ wanted, strict=True):
        powers = np.zeros(count)
        powers[own] = np.round(solved * 720) / 720
        yield powers


def _simplest_first(candidates: Iterator[np.ndarray]) -> list[np.ndarray]:
    distinct = dict.fromkeys(tuple((powers + 0.0).tolist()) for powers in candidates)
    ranked = sorted(distinct, key=lambda powers: sum(abs(p) + (p % 1 > 0) for p in powers))
    return [np.array(powers) for powers in ranked]
