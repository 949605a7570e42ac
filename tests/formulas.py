"""Seeded random formulas and tables for property tests."""

import numpy as np

from srframe.expr import OPERATORS, call, constant, evaluate, number, parse, variable
from srframe.expr.operators import BUILT_IN
from srframe.problem.problem import Problem

NAMES = ("x", "y", "z")
ALL = tuple(entry.name for entry in BUILT_IN)
ARITHMETIC = ("add", "sub", "mul", "div")


def random_formula(rng, operators=ALL + ARITHMETIC * 5, depth=4):
    if depth == 0 or rng.random() < 0.15:
        kind = rng.random()
        if kind < 0.6:
            return variable(str(rng.choice(NAMES)))
        if kind < 0.8:
            return number(rng.choice([-2, -1, 0.5, 1, 2, 3]))
        return constant(value=rng.normal(0, 2))
    name = str(rng.choice(operators))
    arguments = [random_formula(rng, operators, depth - 1) for _ in range(OPERATORS[name].arity)]
    return call(name, *arguments)


def random_columns(rng, rows=50, low=-2.0, high=2.0):
    return {name: rng.uniform(low, high, rows) for name in NAMES}


def steady_rows(formula, columns):
    """Rows on which every subtree is finite and rounding is not amplified."""
    values = evaluate(formula, columns)
    nudged = evaluate(formula, {name: column * (1 + 1e-9) for name, column in columns.items()})
    parts = np.array([np.abs(evaluate(part, columns)) for part in formula.walk()])
    with np.errstate(invalid="ignore"):
        is_steady = np.abs(nudged - values) <= 1e-6 * np.abs(values)
    return is_steady & ((parts < 1e5) & (parts > 1e-5)).all(axis=0)


def table_of(text, rows=200, low=1.0, high=3.0, noise=0.0, seed=0, names=NAMES, **details):
    """A problem whose target is the formula, plus noise as a share of its RMS."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(low, high, (rows, len(names)))
    y = evaluate(parse(text, names), dict(zip(names, X.T, strict=True)))
    y = y + noise * np.sqrt(np.mean(y**2)) * rng.normal(size=rows)
    return Problem.from_arrays(X, y, names, **details)


def agrees(formula, text, low=0.7, high=4.0, rtol=1e-8, names=NAMES):
    """Whether the formula equals the text on fresh points, also outside the usual box."""
    points = np.random.default_rng(99).uniform(low, high, (300, len(names)))
    columns = dict(zip(names, points.T, strict=True))
    expected = evaluate(parse(text, names), columns)
    return np.allclose(
        evaluate(formula, columns), expected, rtol, rtol * np.median(np.abs(expected))
    )
