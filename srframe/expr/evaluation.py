"""The plain NumPy evaluator: the reference that the compiled kernels are tested against."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr.definitions import written_out
from srframe.expr.expression import Expression
from srframe.expr.operators import HELPERS, OPERATORS

Evaluator = Callable[[Any, Any], Any]


def evaluate(
    expression: Expression, columns: Mapping[str, Any], groups: np.ndarray | None = None
) -> np.ndarray:
    """The formula's value on every row, in float64 and with no protected operators.

    `groups` numbers each row's group, for constants that have one value a group.
    """
    used = {name: np.asarray(columns[name], np.float64) for name in expression.variables}
    values = evaluator(expression, {name: name for name in used})(used, groups)
    shape = np.shape(next(iter(columns.values()), 0.0))
    return values if expression.args and np.shape(values) == shape else np.full(shape, values)


def evaluator(expression: Expression, keys: Mapping[str, Any]) -> Evaluator:
    """The formula as a function of a table and its groups. Input x is `table[keys[x]]`."""

    def of(node: Expression) -> Evaluator:
        if node.args:
            function: Any = HELPERS.get(node.op) or OPERATORS[node.op].function
            first = of(node.args[0])
            if len(node.args) == 1:
                return lambda table, groups: function(first(table, groups))
            second = of(node.args[1])
            return lambda table, groups: function(first(table, groups), second(table, groups))
        if node.op == "variable":
            key = keys[node.name]
            return lambda table, groups: table[key]
        if node.value is None:
            raise InputError(f"Fit the constants of {expression} before evaluating it.")
        value = np.array(node.value, np.float64)
        if value.ndim:
            return lambda table, groups: value[_required(groups)]
        return lambda table, groups: value

    return np.errstate(all="ignore")(of(written_out(expression)))


def _required(groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        raise InputError("This formula has constants per group. Give each row's group.")
    return groups
