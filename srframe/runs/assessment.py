"""Help in choosing: errors along the front, validation, and comparison with plain baselines."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srframe.calibrate.uncertainty import estimate
from srframe.core import Context
from srframe.core.front import Entry
from srframe.expr import Expression, evaluate, written_out
from srframe.kernels import CONVERGE, Rows, fit
from srframe.problem.constant_units import units_of_constants
from srframe.problem.problem import Problem
from srframe.problem.study import Study, on_rows
from srframe.runs.formula import Formula
from srframe.runs.record import Equation, Errors
from srframe.runs.solving import Result
from srframe.select.choice import noise_model, on_ignored_rows

_NOISE_ROWS = 2048
_BASELINE_ROWS = 20_000
_CLEAR_GAIN = 0.95  # The share of the line's squared error that a formula has to get below.
_OUTLIER_MEDIANS = 10
_NEW_GROUPS = CONVERGE._replace(starts=8)


class Assessment(NamedTuple):
    front: tuple[Equation, ...]
    chosen: int
    reason: str
    warnings: list[str]


def assess(study: Study, result: Result, context: Context | None) -> Assessment:
    problem, entries, reason = study.problem, list(result.front), result.reason
    chosen = entries.index(result.best)
    rows = _weighted_rows(study, result, context)
    validations: Sequence[Errors | None] = [None] * len(entries)
    if study.held_out is not None:
        refitted = _refit(problem, rows, entries, _are_whole_groups(study))
        validations, losses = _validate(study, entries, rows.weights)
        usable = [place for place, entry in enumerate(refitted) if np.isfinite(entry.loss)]
        usable = usable or [chosen]
        if result.stop_reason != "exact" or chosen not in usable:
            chosen = usable[_simplest_of_the_best(losses[usable])]
            reason = (
                "It is the simplest formula whose validation error is within one standard error "
                "of the lowest. Its constants were then refitted on all rows."
            ) + on_ignored_rows(problem, rows)
        entries, validations = [refitted[i] for i in usable], [validations[i] for i in usable]
        chosen = usable.index(chosen)
    front = tuple(
        replace(equation_of(study, entry.expression, rows), validation=errors)
        for entry, errors in zip(entries, validations, strict=True)
    )
    return Assessment(front, chosen, reason, _warnings(problem, rows, front[chosen]))


def equation_of(study: Study, expression: Expression, rows: Rows) -> Equation:
    """A fitted formula with its errors. `rows` are all rows, with the weights of the fit."""
    problem, test = study.problem, study.test
    columns = {column.name: column.label for column in problem.inputs}
    formula = Formula(
        written_out(expression), problem.target.label, columns, study.group, problem.group_labels
    )
    fixed = frozenset(entry.name for entry in problem.constants if entry.low == entry.high)
    return Equation(
        formula,
        expression.size,
        Errors.of(formula.predict(problem.X, problem.groups), problem.y),
        test=test and Errors.of(formula.predict(test.X, test.groups), test.y),
        uncertainty=estimate(
            formula.explicit, problem.columns, problem.y, rows.weights, problem.groups, fixed
        ),
        units=units_of_constants(problem, formula.explicit),
    )


def _weighted_rows(study: Study, result: Result, context: Context | None) -> Rows:
    """All rows, weighted for their noise and outliers like the rows that the search had."""
    rows = study.problem.rows
    if result.rows.X is rows.X:
        return result.rows
    if context is None or result.rows is context.problem.rows or _are_whole_groups(study):
        return rows
    sample = rows.sample(_NOISE_ROWS, np.random.default_rng(context.options.seed))
    return noise_model(context, sample, [result.best.expression]).apply(context, rows)


def _are_whole_groups(study: Study) -> bool:
    """Whether some group has no rows in the search, and so no constants yet."""
    groups, held = study.problem.groups, study.held_out
    if groups is None or held is None:
        return False
    return not np.isin(groups[held], groups[~held]).all()


def _refit(problem: Problem, rows: Rows, entries: list[Entry], has_new_groups: bool) -> list[Entry]:
    forms = [entry.expression for entry in entries]
    if has_new_groups:
        forms = [form.with_values(np.mean(c.value) for c in form.constants) for form in forms]
    batch, losses = fit(problem.batch(forms, rows), _NEW_GROUPS if has_new_groups else CONVERGE)
    return [Entry(form, form.size, loss) for form, loss in zip(batch, losses.tolist(), strict=True)]


def _validate(
    study: Study, entries: list[Entry], weights: np.ndarray
) -> tuple[list[Errors], np.ndarray]:
    """Each formula's errors on the held-out rows, and its loss on each of them."""
    assert study.held_out is not None
    held = study.problem.take(study.held_out)
    if _are_whole_groups(study):
        # A new group needs constants of its own, so what is validated is the form.
        held = on_rows(study.problem, study.held_out)
        entries = _refit(held, held.rows, entries, has_new_groups=True)
    predictions = np.array([held.predict(entry.expression) for entry in entries])
    loss, size = study.problem.loss_formula, np.abs(held.y).max() or 1.0
    with np.errstate(all="ignore"):
        losses = weights[study.held_out] * (
            ((predictions - held.y) / size) ** 2
            if loss is None
            else evaluate(loss, {"prediction": predictions, "target": held.y})
        )
    return [Errors.of(values, held.y) for values in predictions], losses


def _simplest_of_the_best(losses: np.ndarray) -> int:
    """The one-standard-error rule, on each row's differences."""
    with np.errstate(all="ignore"):
        best = int(np.nan_to_num(losses.mean(axis=1), nan=np.inf).argmin())
        gaps = losses - losses[best]
        is_close = gaps.mean(axis=1) <= gaps.std(axis=1) / np.sqrt(losses.shape[1])
    # A single wild row makes a gap as large as its standard error, which is no tie.
    is_close &= losses.mean(axis=1) <= 2 * losses[best].mean()
    return int(is_close.argmax()) if is_close.any() else best


def _warnings(problem: Problem, rows: Rows, best: Equation) -> list[str]:
    warnings = []
    for name, errors in (("validation", best.validation), ("test", best.test)):
        if errors and errors.invalid:
            warnings.append(f"The formula is not finite on {errors.invalid:,} {name} rows.")
    if not best.formula.explicit.variables:
        is_constant = not np.ptp(problem.y)
        return [
            *warnings,
            "The target is constant." if is_constant else "Nothing beats a constant.",
        ]
    if best.train.r2 < 1 - 1e-20 and _is_no_better_than_a_line(problem, rows, best):
        shape = "a straight line" if len(problem.inputs) == 1 else "a straight line in the inputs"
        warnings.append(f"Nothing that was found beats {shape}.")
    return warnings


def _is_no_better_than_a_line(problem: Problem, rows: Rows, best: Equation) -> bool:
    taken = slice(None, None, len(problem) // _BASELINE_ROWS + 1)
    X, y, scales = problem.X[taken], problem.y[taken], np.sqrt(rows.weights[taken])
    if len(y) < 2 * (X.shape[1] + 1) or best.uncertainty is None or problem.groups is not None:
        return False
    predictions = best.formula.predict(X)
    if rows.loss is not None:  # Such a loss forgives outliers, which would drown the comparison.
        errors = scales * np.abs(predictions - y)
        scales = scales * (errors <= _OUTLIER_MEDIANS * np.median(errors))
    size, centred = np.abs(y).max() or 1.0, X - X.mean(axis=0)
    ranges = np.abs(centred).max(axis=0)
    design = np.column_stack([np.ones(len(y)), centred / np.where(ranges > 0, ranges, 1)])
    line = design @ np.linalg.lstsq(design * scales[:, None], y / size * scales)[0]
    line_error, error = (
        np.sum((scales * (values - y / size)) ** 2) / max(len(y) - constants, 1)
        for values, constants in (
            (line, design.shape[1]),
            (predictions / size, len(best.formula.explicit.constants)),
        )
    )
    return bool(error > _CLEAR_GAIN * line_error and error > 1e-24)
