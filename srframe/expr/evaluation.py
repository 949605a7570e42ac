"""The plain NumPy evaluator: the reference that the compiled kernels are tested against."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr.definitions import written_out
from srframe.expr.expression import Expression
from srframe.expr.operators import OPERATORS


def evaluate(
    expression: Expression, columns: Mapping[str, Any], groups: np.ndarray | None = None
) -> np.ndarray:
    """The formula's value on every row, in float64 and with no protected operators.

    `groups` numbers each row's group, for constants that have one value a group.
    """

    def value_of(node: Expression) -> Any:
        if node.args:
            function = OPERATORS[node.op].function
            assert function is not None
            return function(*map(value_of, node.args))
        if node.op == "variable":
            return np.asarray(columns[node.name], dtype=np.float64)
        if node.value is None:
            raise InputError(f"Fit the constants of {expression} before evaluating it.")
        if isinstance(node.value, tuple):
            if groups is None:
                raise InputError("This formula has constants per group. Give each row's group.")
            return np.array(node.value)[groups]
        return np.float64(node.value)

    with np.errstate(all="ignore"):
        values = value_of(written_out(expression))
    shape = np.shape(next(iter(columns.values()), 0.0))
    return values if expression.args and np.shape(values) == shape else np.full(shape, values)
