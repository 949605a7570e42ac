"""Fits the constants of one given formula, from many starts, and says how well they are known."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from srframe.core import Context, Listener, RunOptions, for_fitting, registry
from srframe.core.compiling import compiling_announced
from srframe.errors import InputError
from srframe.expr import Expression, constant, name_constants, parse
from srframe.kernels import Batch, Effort, fit
from srframe.kernels.effort import EXACT_LOSS
from srframe.kernels.nodes import CONSTANT
from srframe.objective.evidence import uncertainty_of
from srframe.objective.uncertainty import Uncertainty
from srframe.problem.problem import Problem

_BLIND_DRAWS, _BLIND_EFFORT = 96, Effort(starts=4, iterations=25, most_iterations=100)
_MIXING_ROUNDS, _MIXING_EFFORT = 12, Effort(iterations=25, most_iterations=100, tolerance=1e-6)
_POPULATION, _CHILDREN, _FINALISTS = 24, 128, 4
_MOST_POLISHES = 20
_SAME_LOSS = 1e-7  # The relative difference under which two fits count as one.


@dataclass(frozen=True, eq=False)
class FormulaFit:
    """A constant with a value per group has a tuple of values, and one of errors."""

    expression: Expression
    constants: dict[str, Any]
    standard_errors: dict[str, Any]
    rss: float  # The sum of squared residuals, each times its row's weight if there are any.
    degrees_of_freedom: int


def fit_formula(
    problem: Problem,
    formula: str | Expression,
    *,
    start: Mapping[str, float] | None = None,
    calibrator: str = "least-squares",
    seed: int = 0,
    jobs: int | None = None,
    listeners: Iterable[Listener] = (),
) -> FormulaFit:
    """Fit `formula` on all rows. In text, every name that is not an input is a constant.

    The fit from `start` stands unless another start ends in a lower loss.
    """
    registry.load_operators()
    form = name_constants(
        parse(formula, problem.names, None) if isinstance(formula, str) else formula
    )
    check_starts(start := start or {}, [form])
    form = form.substitute({name: constant(name, value) for name, value in start.items()})
    expression = problem.link.fitted_formula(form)
    options = RunOptions.checked({"seed": seed, "jobs": jobs})
    context, parts = for_fitting(problem, calibrator, options, listeners)
    with compiling_announced(context.notify):
        part = parts["calibrator"]
        try:
            given = problem.batch([expression], context.rows)
            fits = part.calibrate(Batch.join([given, _good_starts(given, context)]))
            fits = part.polish(fits.batch.on(context.rows))
            finalists = _distinct(fits.losses)[:2]
            fits = part.polish(fits.batch.take(np.append(0, finalists)).on(problem.rows))
            for _ in range(_MOST_POLISHES):
                before, fits = fits.losses.min(), part.polish(fits.batch)
                if not fits.losses.min() < before * (1 - 1e-12):
                    break
        finally:
            part.close()
        if not np.isfinite(fits.losses).any():
            raise InputError(
                f"{expression} is not finite on every row for any constants that were tried. "
                "Check the formula against the data, or give starting values."
            )
        is_best = fits.losses <= fits.losses.min() * (1 + _SAME_LOSS) + 1e-3 * EXACT_LOSS
        best = fits.batch[int(is_best.argmax())]
        fitted = expression.with_values(_values_by_leaf(expression, best))
    fixed, rows = problem.fixed_constants, problem.rows
    weights = np.ones(len(problem)) if problem.weights is None else problem.weights
    estimated = sum(np.size(leaf.value) for leaf in fitted.constants if leaf.name not in fixed)
    plain = replace(problem, loss=problem.loss or "squared")
    found = uncertainty_of(
        plain, rows if weights.all() else rows.take(np.flatnonzero(weights)), fitted
    )
    fitted = problem.link.mean_formula(fitted)
    return FormulaFit(
        fitted,
        {leaf.name: leaf.value for leaf in fitted.constants},
        _standard_errors(fitted, found, rows.group_count, fixed),
        float(weights @ (problem.predict(fitted) - problem.y) ** 2),
        int(np.count_nonzero(weights) - estimated),
    )


def _standard_errors(
    fitted: Expression, found: Uncertainty | None, groups: int, fixed: frozenset[str]
) -> dict[str, Any]:
    """0 for a constant that its bounds fix, and NaN for one that the data cannot determine."""
    leaves = fitted.constants
    table = found.standard_errors() if found else np.full((groups, len(leaves)), math.nan)
    errors = {
        leaf.name: tuple(column) if isinstance(leaf.value, tuple) else column[0]
        for leaf, column in zip(leaves, table.T.tolist(), strict=True)
    }
    return errors | dict.fromkeys(fixed & set(errors), 0.0)


def _values_by_leaf(expression: Expression, fitted: Expression) -> list[Any]:
    """The fitted values in the order of `expression.constants`. A batch drops their names."""
    values: dict[str | int, Any] = {}
    for place, (own, found) in enumerate(zip(expression.walk(), fitted.walk(), strict=True)):
        if own.op == "constant":
            values[own.name or place] = found.value
    return list(values.values())


def check_starts(start: Mapping[str, float], forms: Iterable[Expression]) -> None:
    names = dict.fromkeys(leaf.name for form in forms for leaf in form.constants if leaf.name)
    for name, value in start.items():
        if name not in names:
            known = ", ".join(names) or "none"
            raise InputError(f"{name} has a start but is not a constant. The constants: {known}.")
        if not math.isfinite(value):
            raise InputError(f"The start of {name} must be a finite number.")


def _good_starts(given: Batch, context: Context) -> Batch:
    """The best distinct minima that blind starts, and mixtures of their results, lead to."""
    blind = given.take([0])
    blind.nodes["value"][blind.nodes["code"] == CONSTANT] = math.nan
    pair = Batch.join([given, blind])
    seeds = context.rng.integers(2**63, size=_BLIND_DRAWS)
    drawn = [fit(pair, _BLIND_EFFORT, int(seed), context.jobs) for seed in seeds]
    pool = Batch.join([batch for batch, _ in drawn])
    population, losses = pool, np.concatenate([losses for _, losses in drawn])
    for _ in range(_MIXING_ROUNDS):
        kept = _distinct(losses)[:_POPULATION]
        if len(kept) < 2:
            break
        children, child_losses = fit(
            _mixed(population.take(kept), pool, context.rng), _MIXING_EFFORT, 0, context.jobs
        )
        population = Batch.join([population.take(kept), children])
        losses = np.append(losses[kept], child_losses)
    return population.take(_distinct(losses)[:_FINALISTS])


def _mixed(parents: Batch, pool: Batch, rng: np.random.Generator) -> Batch:
    """Copies of the parents, best ones most often, with a few constants swapped or shaken."""
    children = parents.take((len(parents) * rng.random(_CHILDREN) ** 2).astype(int))
    own = children.nodes["value"].reshape(_CHILDREN, -1)
    form = parents.take([0]).nodes
    donated = pool.nodes["value"].reshape(len(pool), -1)[rng.integers(len(pool), size=_CHILDREN)]
    shaken = own * np.exp(rng.normal(size=own.shape) * rng.choice([0.3, 1.5], (_CHILDREN, 1)))
    other = np.where((rng.random(own.shape) < 0.5) & np.isfinite(donated), donated, shaken)
    is_changed = (form["code"] == CONSTANT) & (rng.random(own.shape) < 0.35)
    children.nodes["value"] = np.where(is_changed, other, own).ravel()
    return replace(children, group_values=None)


def _distinct(losses: np.ndarray) -> np.ndarray:
    """The finite losses from the lowest up, without those that repeat the one before."""
    order = np.argsort(losses, kind="stable")[: np.count_nonzero(np.isfinite(losses))]
    ranked = losses[order]
    return order[ranked > np.append(-1.0, ranked[:-1] * (1 + 1e-3))]
