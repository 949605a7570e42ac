"""Removes the parts of a formula that do not pay for themselves."""

from collections.abc import Iterator

import numpy as np

from srframe.core import Context
from srframe.expr import Expression, constant
from srframe.kernels import node_adjoints
from srframe.select.gauge import Gauge, Measured

_TYPICAL_ROWS = 32


def prune(context: Context, expression: Expression) -> Expression:
    """The fitted formula without its dead terms, simplified and refitted on the search rows."""
    gauge = Gauge(context, context.rows)
    start = gauge.ranked([gauge.simplified(expression), expression])
    return pruned(gauge, start[0]).expression if start else expression


def pruned(gauge: Gauge, current: Measured) -> Measured:
    while True:
        cut = gauge.better(current, list(cuts_of(gauge, current.expression)))
        if cut is current:
            return current
        # The canonical form may use up a part of the gain, but not all, or this would never end.
        slack = 0.9 * (current.length - cut.length)
        current = gauge.better(cut, [gauge.simplified(cut.expression)], slack)
        if gauge.context.budget.is_overdrawn:
            return current


def cuts_of(gauge: Gauge, formula: Expression) -> Iterator[Expression]:
    """The formula with one subtree replaced by one of its arguments, or by its typical value."""
    values, _ = node_adjoints(formula, gauge.problem.symbols, gauge.rows.X[:_TYPICAL_ROWS])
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
