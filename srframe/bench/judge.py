"""Whether a formula is the true one.

A formula is recovered if it has at most 2n + 10 nodes, n being the truth's, and its relative error
is under 1e-9 on 95% of fresh points from a box twice as wide as the training box. It is tidy if it
also has at most n + 3 nodes. Nodes are SymPy's.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from scipy.optimize import least_squares

from srframe.bench.ranges import Input, draw_columns
from srframe.errors import InputError
from srframe.expr import (
    Expression,
    constant,
    derivative,
    evaluate,
    from_sympy,
    number,
    parse,
    to_sympy,
    variable,
)

TOLERANCE = 1e-9
MATCHING_SHARE = 0.95
_TEST_POINTS = 1000
_REFIT_POINTS = 300
_REFIT_EVALUATIONS = 80
_SEED = 20_251_019  # Any constant: a verdict must not depend on who asks.

Sample = tuple[dict[str, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Truth:
    """The true formula, and the box that the training rows came from."""

    formula: Expression
    inputs: tuple[Input, ...]

    @cached_property
    def nodes(self) -> int:
        return count_nodes(self.formula)

    def sample(self, inputs: Iterable[Input], rng: np.random.Generator, rows: int) -> Sample:
        """Rows from a box, leaving out those on which the formula has no finite value."""
        inputs = tuple(inputs)
        for excess in (1, 2, 10, 100):
            columns = draw_columns(inputs, rng, excess * rows)
            y = evaluate(self.formula, columns)
            kept = np.flatnonzero(np.isfinite(y))[:rows]
            if len(kept) == rows:
                return {name: values[kept] for name, values in columns.items()}, y[kept]
        raise InputError(f"{self.formula} is hardly anywhere finite in the ranges of its inputs.")


@dataclass(frozen=True)
class Verdict:
    recovered: bool
    tidy: bool
    nodes: int


def judge(formula: Expression | str, truth: Truth, refit: bool = False) -> Verdict:
    """Judge a formula against the truth.

    With `refit`, for noisy data and float32 searches, the formula's numbers are first refitted on
    clean rows of the training box, and at most one of them may go to zero.
    """
    if isinstance(formula, str):
        formula = parse(formula, [entry.name for entry in truth.inputs])
    nodes = count_nodes(formula)
    if nodes > 2 * truth.nodes + 10:
        return Verdict(False, False, nodes)
    rng = np.random.default_rng(_SEED)
    wide = truth.sample((entry.widened() for entry in truth.inputs), rng, _TEST_POINTS)
    recovered = _matches(formula, wide)
    if refit and not recovered:
        clean = truth.sample(truth.inputs, rng, _REFIT_POINTS)
        # Whole numbers and halves are first held still: freeing them can only slow a true form.
        forms = dict.fromkeys(_free_numbers(_merged(formula), every) for every in (False, True))
        recovered = any((fit := _refit(form, clean)) and _matches(fit, wide) for form in forms)
    return Verdict(recovered, recovered and nodes <= truth.nodes + 3, nodes)


def count_nodes(formula: Expression) -> int:
    """The nodes of the tree that SymPy makes of the formula's text."""
    return sum(1 for _ in sympy.preorder_traversal(_as_sympy_reads_it(formula)))


def _as_sympy_reads_it(formula: Expression) -> Any:
    """Unlike `to_sympy`, SymPy's own reader keeps π a symbol and 0.5 a float."""
    exact = {}

    def set_aside(node: Expression) -> Expression:
        value = node.value
        if isinstance(value, float) and (abs(value) == math.pi or value % 1 == 0.5):
            name = f"#{value}"
            exact[sympy.Symbol(name)] = (
                sympy.Float(value) if value % 1 == 0.5 else sympy.pi * round(value / math.pi)
            )
            return variable(name)
        return node

    return to_sympy(formula.transform(set_aside)).xreplace(exact)


def _matches(formula: Expression, sample: Sample) -> bool:
    columns, y = sample
    with np.errstate(all="ignore"):
        close = np.abs(evaluate(formula, columns) - y) <= TOLERANCE * np.abs(y)
    return bool(close.mean() >= MATCHING_SHARE)


def _merged(formula: Expression) -> Expression:
    """The formula as SymPy holds it, in which 2*(3*x + 1) + 4 has two numbers."""
    try:
        return from_sympy(to_sympy(formula))
    except (InputError, TypeError):  # SymPy brought in complex numbers.
        return formula


def _free_numbers(formula: Expression, every: bool) -> Expression:
    """Turn numbers into constants. The -1 with which SymPy subtracts and divides is none."""
    names = (f"#{index}" for index in range(formula.size))

    def free(node: Expression, parent: str) -> Expression:
        if node.args:
            return node._replace(args=tuple(free(arg, node.op) for arg in node.args))
        if node.op == "variable":
            return node
        is_structure = node.value == -1 and parent in ("mul", "pow")
        is_round = node.value % 0.5 == 0 and abs(node.value) <= 10
        if is_structure or (is_round and not every):
            return number(node.value)
        return constant(next(names), node.value)

    return free(formula, "")


def _refit(form: Expression, sample: Sample) -> Expression | None:
    """The form with its constants fitted, or None if that fails or takes two of them to zero."""
    columns, y = sample
    weights = 1 / (np.abs(y) + 1e-3 * np.median(np.abs(y)) + np.finfo(float).tiny)

    def can_move(leaf: Expression) -> bool:
        """An exponent of a base that goes negative cannot."""
        nudged = form.substitute({leaf.name: number(leaf.value * (1 + 1e-12))})
        return bool(np.isfinite(evaluate(nudged, columns)).mean() >= MATCHING_SHARE)

    slopes = {leaf: derivative(form, leaf.name) for leaf in form.constants if can_move(leaf)}
    if not slopes:
        return None

    def with_values(formula: Expression, values: np.ndarray) -> Expression:
        return formula.substitute({c.name: number(v) for c, v in zip(slopes, values, strict=True)})

    def residuals(values: np.ndarray) -> np.ndarray:
        misses = (evaluate(with_values(form, values), columns) - y) * weights
        return np.nan_to_num(misses, nan=1e30, posinf=1e30, neginf=1e30)

    def jacobian(values: np.ndarray) -> np.ndarray:
        rows = [evaluate(with_values(slope, values), columns) for slope in slopes.values()]
        return np.nan_to_num(np.transpose(rows) * weights[:, None], posinf=0, neginf=0)

    start = np.array([leaf.value for leaf in slopes])
    with np.errstate(all="ignore"):
        fit = least_squares(
            residuals,
            start,
            jacobian,
            method="lm",
            x_scale="jac",
            ftol=1e-6,
            xtol=1e-15,
            gtol=1e-15,
            max_nfev=_REFIT_EVALUATIONS,
        )
        has_no_effect = np.abs(fit.jac * fit.x).max(axis=0) < TOLERANCE
    has_vanished = has_no_effect & (np.abs(fit.x) < 1e-2 * np.abs(start))
    if has_vanished.sum() > 1:
        return None
    # Rounding error must not leave x**2.0000000000000004, which has no value for negative x.
    values = np.where(np.isclose(fit.x, fit.x.round(), rtol=1e-12, atol=0), fit.x.round(), fit.x)
    return with_values(form, np.where(has_vanished, 0.0, values))
