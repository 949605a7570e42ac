"""Holds candidate terms against the data, to choose the few that the library has room for."""

from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np

from srframe.core import Context, Rows
from srframe.expr import Expression, constant, evaluate, variable
from srframe.growth.monomials import product
from srframe.kernels import Effort
from srframe.kernels.effort import EXACT_LOSS
from srframe.kernels.rows import typical_size
from srframe.links import Kind, Link

_ROWS = 128
_EFFORT = Effort(starts=4)


class Evidence(NamedTuple):
    term: Expression  # With starts for its constants.
    gain: float  # The share of a plain power law's error that the term removes, from 0 to 1.
    trials: list[Expression]  # Whole formulas around the term, for the search to score.


def weigh(terms: Sequence[Expression], context: Context) -> list[Evidence]:
    """Try each term as one more factor in a power law of the inputs."""
    problem, all_rows = context.problem, context.rows
    if all_rows.groups is not None:
        return [Evidence(t, 0.0, _admitted(context, [constant() * t, t])) for t in terms]
    rows = all_rows.take(np.arange(0, len(all_rows), -(-len(all_rows) // _ROWS)))
    columns = dict(zip(problem.names, rows.X.T, strict=True))
    inputs = [variable(name) for name, values in columns.items() if values.all()]
    logs = [np.ones(len(rows)), *(np.log(np.abs(columns[x.name])) for x in inputs)]
    usable = rows.y != 0
    log_y = np.log(np.abs(rows.y[usable]))
    plain_error = _regress(np.column_stack(logs)[usable], log_y)[1]
    found = []
    for fitted in _with_constants_fitted(terms, context, rows):
        gain, trials = 0.0, [constant() * fitted]
        with np.errstate(all="ignore"):
            log_term = np.log(np.abs(evaluate(fitted, columns))) if _is_fitted(fitted) else np.nan
        if np.isfinite(log_term).all() and plain_error > EXACT_LOSS and len(log_y) > len(logs) + 4:
            powers, error = _regress(np.column_stack([*logs, log_term])[usable], log_y)
            gain, powers = 1 - error / plain_error, np.round(2 * powers[1:]) / 2
            law = product([*inputs, fitted], powers, context.allowed)
            if law and gain > 0.01 and abs(powers[-1]) > 0:
                trials.append(constant() * law)
        found.append(Evidence(fitted, max(gain, 0.0), _admitted(context, trials)))
    return found


def _with_constants_fitted(
    terms: Sequence[Expression], context: Context, rows: Rows
) -> list[Expression]:
    """Each term with the constants that suit it best as a factor of a power law."""
    problem, places = context.problem, [k for k, term in enumerate(terms) if term.constants]
    if not places:
        return list(terms)
    by_ratio = Rows(rows.X, rows.y, rows.weights, link=Link(Kind.ASINH, 0.1 * typical_size(rows.y)))
    positive = [name for name, low in zip(problem.names, rows.X.min(0), strict=True) if low > 0]
    law = reduce(mul, (variable(name) ** constant(value=0.0) for name in positive[:12]), constant())
    forms = [
        form for k in places for form in (law * terms[k], law / terms[k], constant() * terms[k])
    ]
    fits = context.fit(problem.batch(forms, by_ratio), _EFFORT)
    fitted = list(terms)
    for order, (place, own) in enumerate(zip(places, fits.losses.reshape(-1, 3), strict=True)):
        if np.isfinite(own.min()):
            fitted[place] = fits.batch[3 * order + int(own.argmin())].args[1]
    return fitted


def _is_fitted(term: Expression) -> bool:
    return all(leaf.value is not None for leaf in term.constants)


def _regress(design: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    if not len(target):
        return np.zeros(design.shape[1]), 0.0
    weights = np.linalg.lstsq(design, target, rcond=1e-9)[0]
    return weights, float(np.mean((design @ weights - target) ** 2))


def _admitted(context: Context, formulas: Sequence[Expression]) -> list[Expression]:
    return [formula for formula in formulas if context.admits(formula)]
