"""Holds a Proposer that knows nothing of them to the problem's template and limits."""

from collections.abc import Sequence
from functools import reduce
from operator import add, mul, sub

import numpy as np

from srframe.core.front import Candidate
from srframe.expr import Expression, constant, number, variable
from srframe.expr.template import count_holes, fill, match
from srframe.kernels import Batch
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import VARIABLE, arities
from srframe.problem.problem import Problem


def into_template(
    batch: Batch, template: Expression, front: Sequence[Candidate], first: int
) -> Batch:
    """Put each proposal into one hole in turn, beside the best fillers so far."""
    best = match(template, front[-1].expression) if front else None
    fillers = best or [constant()] * count_holes(template)
    filled = []
    for serial, proposal in enumerate(batch, first):
        hole = serial % len(fillers)
        own = [*fillers[:hole], proposal, *fillers[hole + 1 :]]
        filled.append(proposal if match(template, proposal) else fill(template, own))
    return Batch.of(filled, batch.symbols).on(batch.rows)


def breaks_limits(batch: Batch, problem: Problem) -> np.ndarray:
    """Which expressions are too large, too deep or lack a required variable."""
    broken = batch.sizes > (problem.max_size or np.inf)
    if problem.max_depth:
        broken |= _depths(batch.nodes, batch.offsets, arities()) > problem.max_depth
    for name in problem.required:
        uses = (batch.nodes["code"] == VARIABLE) & (
            batch.nodes["index"] == problem.names.index(name)
        )
        broken |= batch.sum_nodes(uses) == 0
    return broken


@kernel
def _depths(nodes: np.ndarray, offsets: np.ndarray, arity: np.ndarray) -> np.ndarray:
    stack, top = np.zeros(len(nodes) + 1, np.int64), 0
    for node in nodes:
        count = arity[node.code]
        top += 1 - count
        stack[top - 1] = 1 + (max(stack[top - 1], stack[top + count - 2]) if count else 0)
    return stack[: len(offsets) - 1]


def plainest_formulas(problem: Problem) -> list[Expression]:
    """A constant times what the units and the required variables call for.

    Then the same without the constant, and as a sum, for tight limits and sets of operators.
    """
    factors = _factors_for_units(problem)
    used = {name for factor in factors for name in factor.variables}
    factors += [variable(name) for name in problem.required if name not in used]
    formulas = [reduce(mul, factors, constant())]
    if factors:
        formulas += [reduce(join, factors) for join in (mul, add, sub)]
    if problem.template is None:
        return list(dict.fromkeys(formulas))
    return [fill(problem.template, [each] * count_holes(problem.template)) for each in formulas]


def _factors_for_units(problem: Problem) -> list[Expression]:
    if not problem.target_dimension.any():
        return []
    from scipy.optimize import linprog

    # The smallest total of powers tends to use the fewest symbols.
    units = np.array(list(problem.dimensions.values())).T
    split = linprog(
        np.ones(2 * units.shape[1]), A_eq=np.hstack([units, -units]), b_eq=problem.target_dimension
    ).x
    powers = np.round(np.subtract(*np.split(split, 2)) * 720) / 720
    symbols = (variable(n) if n in problem.names else constant(n) for n in problem.dimensions)
    return [
        symbol if power == 1 else symbol ** number(power)
        for symbol, power in zip(symbols, powers.tolist(), strict=True)
        if power
    ]
