"""Removes the parts of a formula that do not pay for themselves."""

from collections.abc import Iterator

import numpy as np

from srframe.expr import Expression, constant
from srframe.kernels import node_adjoints
from srframe.select.criterion import Criterion, Hypothesis

_TYPICAL_ROWS = 32


def pruned(criterion: Criterion, current: Hypothesis) -> Hypothesis:
    while True:
        cut = criterion.better(current, list(cuts_of(criterion, current.expression)))
        if cut.length > current.length - 0.01:
            return current
        # The canonical form may use up a part of the gain, but not all, or this would never end.
        slack = 0.9 * (current.length - cut.length)
        current = criterion.better(cut, [criterion.simplified(cut.expression)], slack)
        if criterion.context.budget.is_overdrawn:
            return current


def cuts_of(criterion: Criterion, formula: Expression) -> Iterator[Expression]:
    """The formula with one subtree replaced by one of its arguments, or by its typical value."""
    values, _ = node_adjoints(formula, criterion.problem.symbols, criterion.rows.X[:_TYPICAL_ROWS])
    typical = iter(np.median(values, axis=1).tolist())

    def cuts(node: Expression) -> list[Expression]:
        found = [
            node._replace(args=(*node.args[:place], cut, *node.args[place + 1 :]))
            for place, arg in enumerate(node.args)
            for cut in cuts(arg)
        ]
        value = next(typical)
        if node.op == "sub":
            found += [node.args[0], -node.args[1]]
        else:
            found += node.args[:1] if node.op in ("div", "pow") else node.args
        if node.op not in ("number", "constant"):
            found.append(constant(value=value))
        return found

    return iter(cuts(formula))
