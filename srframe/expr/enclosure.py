"""Interval arithmetic: bounds on a formula over a box, and proofs by subdivision (Moore, 1966).

Bounds are as sure as floating point is: they are not rounded outwards.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from srframe.expr.definitions import written_out
from srframe.expr.evaluation import evaluate
from srframe.expr.expression import Expression
from srframe.expr.operators import HELPERS, OPERATORS

Interval = tuple[Any, Any]  # The low and high ends, for one box or for an array of them.
Box = Mapping[str, Interval]

_MONOTONIC = {
    "neg", "sqrt", "exp", "log", "asin", "acos", "atan", "sinh", "tanh", "erf", "Heaviside",
    "add", "sub", "mul", "Min", "Max",
}  # fmt: skip
_TURNING_POINTS = {"abs": 0.0, "cosh": 0.0, "gamma": 1.4616321449683623}
_PARTIAL = {"div", "pow", "sqrt", "log", "asin", "acos", "tan", "gamma"}
_SAMPLES = 33
_MOST_BOXES, _MOST_HALVINGS = 512, 24


@np.errstate(all="ignore")
def enclose(expression: Expression, box: Box) -> Interval:
    """Bounds on the formula in each box; NaN where it may be undefined or infinite.

    A constant that differs between groups spans its values.
    """
    stack: list[Interval] = []
    for node in written_out(expression).walk():
        if node.op == "variable":
            stack.append((np.float64(box[node.name][0]), np.float64(box[node.name][1])))
        elif not node.args:
            stack.append((np.min(node.value), np.max(node.value)))
        else:
            arguments = stack[-len(node.args) :]
            is_square = node.op == "mul" and node.args[0] == node.args[1]
            ends = _power(arguments[0], (2, 2)) if is_square else _apply(node.op, arguments)
            is_finite = np.isfinite(sum(end for pair in (ends, *arguments) for end in pair))
            stack[-len(node.args) :] = [tuple(np.where(is_finite, end, np.nan) for end in ends)]  # type: ignore[list-item]
    return stack[0]


def holds(expression: Expression, box: Box, test: Callable[[Any, Any], Any]) -> bool | None:
    """Whether `test(low, high)` passes all over the box. None if subdividing does not settle it.

    A test that fails for a box must fail for every larger one.
    """
    names = sorted(expression.variables)
    ends = np.array([box[name] for name in names], np.float64).reshape(-1, 2, 1)
    low, high = ends[:, 0], ends[:, 1]

    def passes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        found = enclose(expression, dict(zip(names, zip(low, high, strict=True), strict=True)))
        return np.broadcast_to(test(*found), low.shape[1])

    for halving in range(_MOST_HALVINGS * max(len(names), 1)):
        is_open = ~passes(low, high)
        if not is_open.any():
            return True
        low, high = low[:, is_open], high[:, is_open]
        # An input that spans decades is halved in its logarithm.
        middle = np.where(low > 0, np.sqrt(np.abs(low)) * np.sqrt(np.abs(high)), (low + high) / 2)
        if not passes(middle, middle).all():
            return False
        if low.shape[1] > _MOST_BOXES:
            break
        is_cut = (np.arange(len(names)) == halving % len(names))[:, None]
        low = np.hstack([low, np.where(is_cut, middle, low)])
        high = np.hstack([np.where(is_cut, middle, high), high])
    return None


def is_regular(expression: Expression, box: Box) -> bool:
    """Whether the formula is proved to have no pole and no undefined point in the box."""
    if np.isfinite(enclose(expression, box)[0]):
        return True
    # Each doubtful part is taken alone, as it has fewer inputs to subdivide.
    for part in written_out(expression).walk():
        if part.op in _PARTIAL and np.isnan(enclose(part, box)[0]):
            last = part.args[-1]
            if part.op == "div" and _changes_sign(last, box):
                return False
            doubtful = last**-1 if part.op == "div" else part
            if not holds(doubtful, box, lambda low, _: np.isfinite(low)):
                return False
    return bool(holds(expression, box, lambda low, _: np.isfinite(low)))


@np.errstate(all="ignore")
def _changes_sign(expression: Expression, box: Box) -> bool:
    """A quick refutation, from some corners of the box."""
    rng = np.random.default_rng(0)
    corners = {name: rng.choice(box[name], 64) for name in sorted(expression.variables)}
    groups = np.zeros(64, int)
    values = evaluate(expression, corners | {"": groups}, groups)
    return not (values.min() > 0 or values.max() < 0)


def _apply(op: str, arguments: list[Interval]) -> Interval:
    function = HELPERS[op] if op in HELPERS else OPERATORS[op].function
    assert function is not None
    (low, high), last = arguments[0], arguments[-1]
    if op == "pow":
        return _power((low, high), last)
    if op in _MONOTONIC or op == "div":
        is_valid = op != "div" or (last[0] > 0) | (last[1] < 0)
        return _hull(_at_corners(function, arguments), is_valid)
    if op in _TURNING_POINTS:
        turn = np.clip(_TURNING_POINTS[op], low, high)
        return _hull([function(low), function(high), function(turn)], op != "gamma" or low > 0)
    if op in ("sin", "cos", "tan"):
        # The first two places from `low` on at which it turns, or for tan has a pole.
        phase = 0.0 if op == "cos" else math.pi / 2
        first = phase + math.pi * np.ceil((low - phase) / math.pi)
        turns = [np.minimum(first + k * math.pi, high) for k in range(2)]
        return _hull([function(x) for x in (low, high, *turns)], op != "tan" or first > high)
    # Nothing is known of a user's function, so it is sampled.
    shares = np.random.default_rng(0).permuted(
        [np.linspace(0, 1, _SAMPLES)] * len(arguments), axis=1
    )
    points = (zip(arguments, each, strict=True) for each in shares.T)
    return _hull([function(*(a + s * (b - a) for (a, b), s in each)) for each in points], True)


def _power(base: Interval, exponent: Interval) -> Interval:
    low, high = (np.asarray(end, np.float64) for end in base)
    is_whole = (exponent[0] == exponent[1]) & (np.round(exponent[0]) == exponent[0])
    values = [*_at_corners(np.power, [(low, high), exponent]), np.clip(0, low, high) ** exponent[0]]
    return _hull(values, is_whole | (low >= 0))


def _at_corners(function: Callable[..., Any], arguments: list[Interval]) -> list[Any]:
    if len(arguments) == 1:
        return [function(end) for end in arguments[0]]
    return [function(a, b) for a in arguments[0] for b in arguments[1]]


def _hull(values: list[Any], is_valid: Any) -> Interval:
    table = np.array(np.broadcast_arrays(*values), np.float64)
    return np.where(is_valid, table.min(axis=0), np.nan), table.max(axis=0)
