"""Decides what kind of noise the data has, and so which formulas are the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.core import Context, Rows
from srframe.core.exactness import is_exact
from srframe.data.problem import ABSOLUTE_LOSS, Problem
from srframe.expr import Expression, from_data, parse, to_data
from srframe.kernels import Effort, fit
from srframe.search.gauge import Gauge, Measured
from srframe.search.noise import is_white, outlier_bar, outlier_errors, relative_weights, reweighted

_OUTLIER_SIGMAS = 7.0
_SOFTNESSES = (1.0, 1e-3)
_ROBUST_ROWS = 256
_LEAST_ROWS = 20  # Fewer say nothing about the noise.


@dataclass(frozen=True)
class NoiseModel:
    """How rows are weighted: by the size of `reference`'s predictions, and without outliers."""

    reference: Expression | None = None
    softness: float = 0.0  # 0 for absolute noise.
    outlier_bar: float = np.inf

    @property
    def kind(self) -> tuple[float, bool]:
        return self.softness, self.outlier_bar < np.inf

    def state(self) -> dict[str, Any]:
        reference = self.reference and to_data(self.reference)
        return {"reference": reference, "figures": np.array([self.softness, self.outlier_bar])}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "NoiseModel":
        return cls(state["reference"] and from_data(state["reference"]), *state["figures"].tolist())

    def apply(self, context: Context, rows: Rows) -> Rows:
        if self.reference is None:
            return rows
        predictions = Gauge(context, rows).predict(self.reference)
        predictions = np.where(np.isfinite(predictions), predictions, rows.y)
        weights = relative_weights(predictions, self.softness) if self.softness else 1.0
        return reweighted(rows, weights * (outlier_errors(rows, predictions) <= self.outlier_bar))


def noise_model(context: Context, rows: Rows, formulas: Sequence[Expression]) -> NoiseModel:
    """The weighting under which the best of the fitted formulas has the shortest description."""
    if context.problem.loss not in (None, "robust") or len(rows) < _LEAST_ROWS:
        return NoiseModel()
    gauge = Gauge(context, rows)
    if any(gauge.loss_of(formula) <= gauge.floor for formula in formulas):
        model = NoiseModel()
    else:
        model = _without_outliers(gauge, formulas)
    bar = model.outlier_bar
    inliers = without_idle_rows(model.apply(context, rows))
    plain = Gauge(context, inliers).ranked(formulas)
    if not plain or context.problem.weights is not None or context.problem.loss:
        return model
    if is_exact(plain[0].expression, context.problem, inliers):
        # Relative errors keep an exact formula's small terms in view.
        return NoiseModel(plain[0].expression, 1.0, bar)
    # Relative errors are only preferred on clear evidence, and where they are noise, not misfit.
    shortest = _with_scale(plain[0], inliers) - max(8.0, 0.05 * len(rows))
    for softness in _SOFTNESSES if inliers.y.min() * inliers.y.max() > 0 else ():
        gauge = Gauge(context, reweighted(inliers, relative_weights(inliers.y, softness)))
        for best in gauge.ranked(formulas):
            length = _with_scale(best, gauge.rows)
            if length < shortest and is_white(
                inliers.X, gauge.predict(best.expression) - inliers.y
            ):
                shortest, model = length, NoiseModel(best.expression, softness, bar)
    return model


def _without_outliers(gauge: Gauge, formulas: Sequence[Expression]) -> NoiseModel:
    """Outliers pull a squared fit towards them, so they are looked for after an absolute one."""
    problem, rows = gauge.problem, gauge.rows
    few = rows.take(np.arange(0, len(rows), len(rows) // _ROBUST_ROWS + 1))
    absolute = Rows(few.X, few.y, few.weights, few.groups, parse(ABSOLUTE_LOSS))
    absolute.group_count = rows.group_count
    effort, jobs = Effort(iterations=20, tolerance=1e-5), gauge.context.jobs
    fitted, losses = fit(problem.batch(formulas, absolute), effort, jobs=jobs)
    robust = list(fitted.take(losses < np.inf))
    if not robust:
        return NoiseModel()
    predictions = [gauge.predict(formula) for formula in robust]
    typical = np.array(
        [np.median(np.nan_to_num(outlier_errors(rows, p), nan=np.inf)) for p in predictions]
    )
    sizes = np.array([formula.size for formula in robust])
    closest = int(np.argmin(np.log(typical + 1e-300) + 4 * sizes / len(few)))
    bar = outlier_bar(rows, predictions[closest], _OUTLIER_SIGMAS)
    return NoiseModel(robust[closest], 0.0, bar) if bar < np.inf else NoiseModel()


def leaves_only_noise(problem: Problem, rows: Rows, formula: Expression) -> bool:
    """Whether the formula's errors show no pattern in the inputs that it uses."""
    used = [problem.names.index(name) for name in sorted(formula.variables)]
    residuals = np.nan_to_num(problem.predict(formula, rows) - rows.y)
    return is_white(rows.X[:, used or slice(None)], residuals)


def without_idle_rows(rows: Rows) -> Rows:
    return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))


def _with_scale(measured: Measured, rows: Rows) -> float:
    """A description length that can be compared between weightings."""
    return measured.length + 0.5 * (len(rows) * np.log(rows.baseline) - np.log(rows.weights).sum())
