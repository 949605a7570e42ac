"""What a run says about its answer. Each sentence is made from the figures that stand beside it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from srframe.expr import Expression
from srframe.kernels import Rows
from srframe.links import IDENTITY, Kind
from srframe.objective.exactness import is_exact
from srframe.objective.likelihood import Dispersion
from srframe.problem.problem import Problem
from srframe.problem.study import Study
from srframe.runs.record import Equation
from srframe.select.finish import Result
from srframe.tables.headers import split_header
from srframe.tables.table import list_some

_DECIDED = 0.8  # The probability from which an answer needs no word about its rivals.
_TELLING = 2.0  # The distance between two predictions, in standard deviations, that would tell.
_TRIED_POINTS = 400
_BASELINE_ROWS = 20_000
_CLEAR_GAIN = 0.95  # The share of a baseline's squared error that a formula has to get below.
_OUTLIER_MEDIANS = 10
_UNLIKELY = 0.001


def on_noise(problem: Problem, answer: Result, dispersion: Dispersion) -> str:
    """The noise model and its size, and so the loss that the constants minimise."""
    rows, name, link = answer.rows, answer.noise.name, answer.noise.link
    if is_exact(answer.best.expression, problem, rows):
        return ""
    size = (
        math.sqrt(dispersion.variance * rows.weight_unit) if dispersion.variance >= 0 else math.nan
    )
    if link.kind == Kind.LOGIT:
        no, yes = problem.outcomes or "01"
        return (
            f"The target is {yes} or {no}. The formula is the probability of {yes}, "
            "by maximum likelihood."
        )
    if link.kind == Kind.POISSON:
        extra = (
            f", with {size:.2g} times Poisson's scatter" if dispersion.name != "as given" else ""
        )
        return f"The target is a count. The formula is its rate, by Poisson likelihood{extra}."
    if problem.loss not in (None, "squared"):
        return f"The fit minimises the loss that was asked for: {problem.loss}."
    if math.isnan(size):
        return "The fit is by least squares."
    scale = size * link.softness
    text = {
        "absolute": f"The noise is absolute, about {size:.2g}, so the fit is by least squares.",
        "weighted": "The fit is by least squares, with the given weights.",
        "given": "The fit is by least squares, weighted by the given errors.",
        "relative": f"The noise is relative (log-normal), about {100 * size:.2g}%, "
        "so the fit is to logarithms.",
        "mixed": f"The noise is about {scale:.2g} at small values and relative, "
        f"about {100 * size:.2g}%, at large ones. The fit is weighted for that.",
        "square-root": f"The noise is about {size * math.sqrt(link.softness):.2g} times "
        "the square root of the value, as with counts. The fit is weighted for that.",
    }[name]
    return text + {
        "shared": " Rows with the same inputs share a part of their error, and count for less.",
        "serial": " Neighbouring rows' errors are alike, so the standard errors are widened.",
    }.get(dispersion.name, "")


def on_ignored_rows(study: Study, ignored: np.ndarray, lines: np.ndarray) -> str:
    if not len(ignored):
        return ""
    word = "row {} counting from 1" if study.lines is None else "line {}"
    target = split_header(study.problem.target.label)[0]
    rows = [
        f"{word.format(line)} ({target}: {y:.6g})"
        for line, y in zip(lines, study.problem.y[ignored], strict=True)
    ]
    kind = "row" if len(rows) == 1 else "rows"
    return (
        f" The fit ignores {len(rows):,} outlying {kind}: {list_some(rows)}. "
        "RMSE and R² count them."
    )


def on_region(problem: Problem, region: Sequence[Sequence[Any]], count: int) -> list[str]:
    if not region:
        return []
    names = [split_header(column.label)[0] for column in problem.inputs]
    edges = " and ".join(
        f"{names[k]} {'>' if is_above else '<'} {value:g}" for k, value, is_above in region
    )
    return [f"The formula does not hold where {edges}: the {count:,} ignored rows all lie there."]


def on_chi_squared(problem: Problem, rows: Rows, formula: Expression) -> list[str]:
    """Where the errors are given, whether the residuals agree with them."""
    freedom = len(rows) - sum(np.size(leaf.value) for leaf in formula.constants)
    if not problem.has_errors or rows.link != IDENTITY or rows.loss is not None or freedom < 1:
        return []
    from scipy.special import chdtrc

    squares = rows.weight_unit * float(
        rows.weights @ (problem.predict(formula, rows) - rows.y) ** 2
    )
    chance = chdtrc(freedom, squares)
    figures = f"χ² is {squares:.4g} on {freedom:,} degrees of freedom"
    if chance < _UNLIKELY:
        return [f"{figures}: the formula misses something, or the given errors are too small."]
    return [f"{figures}: the given errors seem too large."] if chance > 1 - _UNLIKELY else []


def on_baselines(
    problem: Problem, rows: Rows, best: Equation, front: Sequence[Equation]
) -> list[str]:
    """Where the answer is undefined on held-out rows, or is no better than a constant or a line."""
    held = (("validation", best.validation), ("test", best.test))
    said = [
        f"The formula is not finite on {e.invalid:,} {name} rows."
        for name, e in held
        if e and e.invalid
    ]
    if not np.ptp(problem.y):
        return [*said, "The target is constant."]
    is_constant = not best.formula.explicit.variables
    if not is_constant and not _is_no_better_than_a_line(problem, rows, best):
        return said
    baseline = (
        "a constant"
        if is_constant
        else "a straight line" + " in the inputs" * (len(problem.inputs) > 1)
    )
    if not any(
        each.train.rmse**2 <= _CLEAR_GAIN * best.train.rmse**2
        or (each.loss or 0) <= _CLEAR_GAIN * (best.loss or 0)
        for each in front
    ):
        return [*said, f"Nothing that was found beats {baseline}."]
    if best.law and not is_constant:
        return said
    return [
        *said,
        f"The answer fits like {baseline}. "
        "The table has closer fits, but chance could explain their gain.",
    ]


def on_rivals(
    problem: Problem, rivals: Sequence[Equation]
) -> tuple[dict[str, Any] | None, list[str]]:
    """Where the data cannot decide: the inputs at which to measure next, and a sentence."""
    best, others = rivals[0], [each for each in rivals[1:] if each.uncertainty and each.probability]
    if not others or not best.uncertainty or (best.probability or 1) >= _DECIDED:
        return None, []
    second = max(others, key=lambda each: each.probability or 0)
    first, other = (_called(each, best.law != second.law) for each in (best, second))
    doubt = f"The data cannot decide between {first} and {other}."
    X = _points_near(problem)
    groups = None if problem.groups is None else np.zeros(len(X), np.int64)
    own = best.predictive(X, groups)
    distances = np.nan_to_num([
        (other.centres - own.centres) / np.sqrt((other.spreads**2 + own.spreads**2) / 2)
        for other in (each.predictive(X, groups) for each in others)
    ], posinf=0, neginf=0)  # fmt: skip
    # Past a few standard deviations a measurement tells no more, and the nearer point is safer.
    gains = np.array([each.probability for each in others]) @ np.minimum(distances**2, 16)
    point = int(np.argmax(gains >= 0.95 * gains.max()))
    if np.abs(distances[:, point]).max() < _TELLING:
        return None, [
            f"{doubt} No single measurement near the data would; more rows or less noise may."
        ]
    used = set().union(*(each.formula.explicit.variables for each in (best, *others)))
    values = dict(zip(problem.names, X[point].tolist(), strict=True))
    inputs = {
        c.label: values[c.name] for c in problem.inputs if c.name in used - problem.indicators
    }
    where = [f"{split_header(label)[0]} {value:.10g}" for label, value in inputs.items()]
    for category in (c for c in problem.categories if used.intersection(c.symbols)):
        inputs[category.header] = category.levels[category.numbers(values)]
        where.append(f"{category.header} {inputs[category.header]}")
    return inputs, [
        f"{doubt} A measurement at {', '.join(where)} would best tell the rivals apart."
    ]


def _called(equation: Equation, by_law: bool) -> str:
    name = (by_law and equation.law) or equation.formula.display(named=True)
    return f"{name} ({equation.probability:.0%})"


def _points_near(problem: Problem) -> np.ndarray:
    """Round values of the inputs, inside their ranges first and then up to half a range beyond."""
    shares = np.random.default_rng(0).uniform(-0.5, 1.5, (_TRIED_POINTS, len(problem.inputs)))
    shares = shares[np.argsort(np.abs(shares - 0.5).max(axis=1))]
    columns = []
    for values, share in zip(problem.X.T, shares.T, strict=True):
        low, high = values.min(), values.max()
        is_logarithmic = low > 0 and np.median(values) < (low + high) / 4
        points = (
            np.clip(low * (high / low) ** share, low / 4, 4 * high)
            if is_logarithmic
            else low + share * (high - low)
        )
        points = np.maximum(points, low / 2) if low >= 0 and not is_logarithmic else points
        steps = 10.0 ** np.floor(np.log10(np.fmin(np.abs(points), high - low) / 10 + 1e-300))
        steps = np.maximum(steps, 1) if (values == np.round(values)).all() else steps
        columns.append(
            [float(f"{point:.12g}") for point in np.round(points / steps) * steps]
            if high > low
            else values[:1].repeat(len(share))
        )
    X = np.array(columns).T
    is_level = np.isin(problem.names, list(problem.indicators))
    X[:, is_level] = np.random.default_rng(0).choice(problem.X, len(X))[:, is_level]
    return X


def _is_no_better_than_a_line(problem: Problem, rows: Rows, best: Equation) -> bool:
    rows = rows.take(np.arange(0, len(rows), len(rows) // _BASELINE_ROWS + 1))
    X, y, scales = rows.X, rows.y, np.sqrt(rows.squared.weights)
    if len(y) < 2 * (X.shape[1] + 1) or problem.groups is not None or problem.link != IDENTITY:
        return False
    predictions = best.formula.predict(X)
    if problem.loss_formula is not None:  # It forgives outliers, which would drown the comparison.
        errors = scales * np.abs(predictions - y)
        scales = scales * (errors <= _OUTLIER_MEDIANS * np.median(errors))
    size, centred = np.abs(y).max() or 1.0, X - X.mean(axis=0)
    ranges = np.abs(centred).max(axis=0)
    design = np.column_stack([np.ones(len(y)), centred / np.where(ranges > 0, ranges, 1)])
    line = size * design @ np.linalg.lstsq(design * scales[:, None], y / size * scales)[0]
    line_error, error = (
        (rows.weights * (scales > 0))
        @ rows.link.residuals(values, y) ** 2
        / max(len(y) - constants, 1)
        for values, constants in (
            (line, design.shape[1]),
            (predictions, len(best.formula.explicit.constants)),
        )
    )
    return bool(error > _CLEAR_GAIN * line_error and best.train.r2 < 1 - 1e-15)
