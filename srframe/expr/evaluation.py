"""The plain NumPy evaluator: the reference that the compiled kernels are tested against."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr.definitions import RESULT, definition, slope, written_out
from srframe.expr.expression import Expression
from srframe.expr.operators import ARGUMENTS, HELPERS, OPERATORS, Operator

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


@np.errstate(all="ignore")
def jacobian(
    expression: Expression, columns: Mapping[str, Any], groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The formula's values, and its derivatives with a column for each of its `constants`."""
    count = len(next(iter(columns.values())))
    slopes: dict[str | int, Any] = {}

    def forward(node: Expression) -> tuple[Any, list[Any]]:
        inner = [forward(arg) for arg in node.args]
        if not inner:
            return evaluator(node, {node.name: node.name})(columns, groups), inner
        return _function(node.op, None)(_operands(inner), None), inner

    def backward(node: Expression, traced: tuple[Any, list[Any]], adjoint: Any) -> None:
        if node.op == "constant":
            key = node.name or len(slopes)
            slopes[key] = slopes.get(key, 0.0) + adjoint
        operands = _operands(traced[1]) | {RESULT: traced[0]}
        for place, (arg, own) in enumerate(zip(node.args, traced[1], strict=True)):
            if arg.args or arg.op == "constant":
                backward(arg, own, adjoint * _function(node.op, place)(operands, None))

    traced = forward(expression := written_out(expression))
    backward(expression, traced, 1.0)
    table = np.empty((count, len(slopes)))
    for place, values in enumerate(slopes.values()):
        table[:, place] = values
    # Such as that of x**c by c, at x = 0.
    return np.broadcast_to(traced[0], count), np.nan_to_num(table, posinf=0, neginf=0)


def _operands(traced: list[Any]) -> dict[str, Any]:
    return {name: own[0] for name, own in zip(ARGUMENTS, traced, strict=False)}


def _function(op: str, argument: int | None) -> Evaluator:
    """An operator, or its derivative by one argument, as a function of its operands."""
    return _evaluator_of(OPERATORS[op], argument)


@cache
def _evaluator_of(entry: Operator, argument: int | None) -> Evaluator:
    formula = definition(entry) if argument is None else slope(entry, argument)
    return evaluator(formula, {name: name for name in (*ARGUMENTS, RESULT)})


def _required(groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        raise InputError("This formula has constants per group. Give each row's group.")
    return groups
