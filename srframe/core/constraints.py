"""Holds a Proposer that knows nothing of them to the problem's template and limits."""

from collections.abc import Sequence

import numpy as np

from srframe.core.front import Entry
from srframe.data.problem import Problem
from srframe.expr import Expression, constant, number, variable
from srframe.expr.template import count_holes, fill, match
from srframe.kernels import Batch
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import VARIABLE, arities


def into_template(batch: Batch, template: Expression, front: Sequence[Entry], first: int) -> Batch:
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


def plainest_formula(problem: Problem) -> Expression:
    """A constant, times what the units and the required variables call for."""
    formula = constant()
    if problem.target_dimension.any():
        from scipy.optimize import linprog

        # The smallest total of powers tends to use the fewest symbols.
        units = np.array(list(problem.dimensions.values())).T
        split = linprog(
            np.ones(2 * units.shape[1]),
            A_eq=np.hstack([units, -units]),
            b_eq=problem.target_dimension,
        ).x
        for name, power in zip(problem.dimensions, np.subtract(*np.split(split, 2)), strict=True):
            if abs(power) > 1e-9:
                symbol = variable(name) if name in problem.names else constant(name)
                formula = formula * symbol ** number(round(power * 720) / 720)
    for name in problem.required:
        if name not in formula.variables:
            formula = formula * variable(name)
    if problem.template is not None:
        return fill(problem.template, [formula] * count_holes(problem.template))
    return formula
