"""Dimensional analysis: products of symbols with no unit, or with the target's."""

from functools import reduce
from itertools import combinations, islice

import numpy as np

from srframe.data.problem import Problem
from srframe.expr import Expression, call, constant, number, variable

_MOST_SUBSETS = 4000
_MOST_GROUPS = 24
_MOST_SCALES = 12


def dimensionless_groups(problem: Problem) -> list[Expression]:
    """The products without a unit from which no symbol can be dropped, simplest first."""
    return _products(problem, None)[:_MOST_GROUPS]


def target_scales(problem: Problem) -> list[Expression]:
    """Likewise the products that have the target's unit."""
    if not problem.target_dimension.any():
        return [number(1)]
    return _products(problem, problem.target_dimension)[:_MOST_SCALES]


def _products(problem: Problem, wanted: np.ndarray | None) -> list[Expression]:
    names, units = list(problem.dimensions), np.array(list(problem.dimensions.values())).T
    found: list[tuple[list[int], np.ndarray]] = []
    for size in range(1, np.linalg.matrix_rank(units) + 2):
        for subset in map(list, islice(combinations(range(len(names)), size), _MOST_SUBSETS)):
            if any(set(smaller) <= set(subset) for smaller, _ in found):
                continue
            free, goal = (subset[1:], -units[:, subset[0]]) if wanted is None else (subset, wanted)
            powers = np.linalg.lstsq(units[:, free], goal)[0]
            if np.abs(units[:, free] @ powers - goal).max() < 1e-9:
                if wanted is None:
                    powers = np.append(1.0, powers)
                    powers /= np.abs(powers).min()
                found.append((subset, np.round(powers * 720) / 720))
    found.sort(key=lambda entry: np.abs(entry[1]).sum())
    symbols = [variable(name) if name in problem.names else constant(name) for name in names]
    return [_product([symbols[k] for k in subset], powers) for subset, powers in found]


def _product(symbols: list[Expression], powers: np.ndarray) -> Expression:
    def side(sign: int) -> list[Expression]:
        raised = [(symbol, sign * power) for symbol, power in zip(symbols, powers, strict=True)]
        return [
            s if p == 1 else call("sqrt", s) if p == 0.5 else s ** number(p)
            for s, p in raised
            if p > 0
        ]

    return reduce(
        Expression.__truediv__, side(-1), reduce(Expression.__mul__, side(1) or [number(1)])
    )
