"""From a search's answer to the equations that the user sees, with their errors and warnings."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count, repeat
from typing import Any

import numpy as np

from srframe.core import Rival
from srframe.core.selection import Label
from srframe.expr import Expression, constant, evaluate, written_out
from srframe.kernels import Rows
from srframe.objective.evidence import dispersion_of
from srframe.objective.outliers import region_of
from srframe.objective.uncertainty import estimate
from srframe.problem.constant_units import units_of_constants
from srframe.problem.problem import Problem
from srframe.problem.study import Study
from srframe.runs import verdict
from srframe.runs.formula import Formula
from srframe.runs.measures import Errors
from srframe.runs.record import Equation
from srframe.select.finish import Result

_LEAST_DIGITS, _MOST_DIGITS = 4, 17
_DIGIT_ROWS = 2000
_PRINTING_ERROR = 0.03  # What rounding the constants may add to the residuals, as a share of them.


@np.errstate(all="ignore")
def assess(
    study: Study, answer: Result, validations: Mapping[Expression, Errors]
) -> dict[str, Any]:
    """The fields of a `Run` that describe the answer, which is fitted to all the study's rows."""
    known = {rival.expression: rival for rival in reversed(answer.rivals)}
    equations = {
        formula: replace(
            equation_of(study, known.get(formula) or Rival(formula, np.nan), answer.rows),
            validation=validations.get(formula),
        )
        for formula in dict.fromkeys([*(entry.expression for entry in answer.front), *known])
    }
    front = tuple(equations[entry.expression] for entry in answer.front)
    rivals = [equations[formula] for formula in reversed(known)]
    problem, best = study.problem, equations[answer.best.expression]
    ignored = np.flatnonzero(answer.outliers)
    lines = ignored + 1 if study.lines is None else study.lines[ignored]
    region = [list(edge) for edge in region_of(problem.X, answer.outliers)]
    dispersion = dispersion_of(problem, answer.rows, answer.best.expression)
    next_point, doubt = verdict.on_rivals(problem, rivals)
    return {
        "front": front,
        "chosen": front.index(best),
        "rivals": tuple(sorted(rivals, key=lambda each: -(each.probability or 0))),
        "reason": answer.reason + verdict.on_ignored_rows(study, ignored, lines),
        "warnings": [
            *verdict.on_region(problem, region, len(ignored)),
            *verdict.on_baselines(problem, answer.rows, best, front),
            *verdict.on_chi_squared(problem, answer.rows, answer.best.expression),
            *doubt,
        ],
        "noise": answer.noise.name,
        "noise_description": verdict.on_noise(problem, answer, dispersion),
        "ignored_rows": lines.tolist(),
        "region": region,
        "measure_next": next_point,
        "ranges": [[float(values.min()), float(values.max())] for values in problem.X.T],
        "weights": study.weights and [study.weights, "errors" if problem.has_errors else "weights"],
        "description": problem.description,
        "data_notes": list(study.notes),
    }


@np.errstate(all="ignore")
def equation_of(study: Study, rival: Rival, rows: Rows) -> Equation:
    """A formula that is fitted on `rows`, with its errors on all the study's."""
    problem, test = study.problem, study.test
    fitted, meanings = _named(problem, rival)
    explicit = written_out(rows.link.mean_formula(fitted))
    columns = {column.name: column.label for column in problem.inputs}
    formula = Formula(
        explicit,
        problem.target.label,
        columns,
        study.group,
        problem.group_labels,
        problem.categories,
        problem.outcomes,
        study.cells,
    )
    dispersion = dispersion_of(problem, rows, fitted)
    return Equation(
        formula,
        rows.link.mean_formula(fitted).size,
        Errors.of(formula.predict(problem.X, problem.groups), problem.y, rows.link),
        test=test and Errors.of(formula.predict(test.X, test.groups), test.y, rows.link),
        uncertainty=estimate(
            written_out(fitted), problem.names, rows, dispersion, problem.fixed_constants
        ),
        units=_units(problem, explicit, rival),
        loss=rows.loss_of(problem.predict(fitted, rows)),
        digits=_digits(problem, rows, fitted),
        probability=None if np.isnan(rival.probability) else rival.probability,
        law=rival.law,
        meanings=meanings,
        rounded=[each._asdict() for each in rival.roundings],
        is_guess=rival.is_guess,
    )


def _units(problem: Problem, formula: Expression, rival: Rival) -> list[str] | None:
    """A law knows its constants' units, even where the formula alone would not give them."""
    inferred = units_of_constants(problem, formula)
    if not any(label.unit for label in rival.labels):
        return inferred
    return [
        label.unit or unit
        for label, unit in zip(rival.labels, inferred or repeat(""), strict=False)
    ]


def _named(problem: Problem, rival: Rival) -> tuple[Expression, dict[str, str]]:
    """The formula with a name of its own for each constant, and what the names mean."""
    declared = {entry.name: entry.description for entry in problem.constants}
    taken, meanings = {*problem.names, problem.target.name, *declared}, dict[str, str]()
    labels, renamed = iter(rival.labels), dict[str, str]()

    def name(node: Expression) -> Expression:
        if node.op != "constant":
            return node
        if not node.name or node.name not in renamed:
            stem, meaning, _ = next(labels, Label(""))
            numbered = (
                f"{stem.rstrip('0123456789')}{k}" if stem else f"c{k}"
                for k in count(2 if stem else 0)
            )
            free = (
                stem if stem and stem not in taken else next(n for n in numbered if n not in taken)
            )
            renamed[node.name] = chosen = node.name if node.name in declared else free
            taken.add(chosen)
            meanings[chosen] = declared.get(chosen, meaning)
        return constant(renamed[node.name], node.value)

    return rival.expression.transform(name), {key: text for key, text in meanings.items() if text}


def _digits(problem: Problem, rows: Rows, formula: Expression) -> int:
    """The fewest significant digits of the constants with which the formula fits as well."""
    few = rows.take(np.arange(0, len(rows), len(rows) // _DIGIT_ROWS + 1))
    columns = dict(zip(problem.names, few.X.T, strict=True))
    exact = few.link.residuals(evaluate(formula, columns, few.groups), few.y)
    bar = _PRINTING_ERROR * np.std(exact) + 1e-6 * np.std(few.link.apply(few.y))
    for digits in range(_LEAST_DIGITS, _MOST_DIGITS):
        short = formula.with_values(
            np.vectorize(lambda value: float(f"{value:.{digits}g}"))(leaf.value).tolist()  # noqa: B023
            for leaf in formula.constants
        )
        changes = few.link.residuals(evaluate(short, columns, few.groups), few.y) - exact
        if (
            not np.sqrt(np.mean(changes**2)) > bar
            and np.isfinite(changes).sum() == np.isfinite(exact).sum()
        ):
            return digits
    return _MOST_DIGITS
