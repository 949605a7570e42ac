"""Decides what kind of noise the data has, and so which formulas are the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.core import Context, Rows
from srframe.core.exactness import is_exact
from srframe.expr import Expression, from_data, parse, to_data
from srframe.kernels import Effort, fit
from srframe.problem.problem import ABSOLUTE_LOSS, Problem
from srframe.select.fragility import Fragility
from srframe.select.gauge import Gauge, Measured
from srframe.select.noise import is_white, outlier_bar, outlier_errors, relative_weights, reweighted
from srframe.select.pruning import cuts_of
from srframe.tables.table import list_some

_OUTLIER_SIGMAS = 7.0
_SOFTNESSES = (1.0, 1e-3)
_ROBUST_ROWS = 256
_ROBUST_EFFORT = Effort(iterations=20, tolerance=1e-5)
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

    def references(self, context: Context) -> list[Expression]:
        """The formula that the weights came from, if the run may return it."""
        return [self.reference] if self.reference and context.admits(self.reference) else []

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
    bar, formulas = model.outlier_bar, [*formulas, *model.references(context)]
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
    rows = gauge.rows
    few = rows.take(np.arange(0, len(rows), len(rows) // _ROBUST_ROWS + 1))
    absolute = Rows(few.X, few.y, few.weights, few.groups, parse(ABSOLUTE_LOSS))
    absolute.group_count = rows.group_count
    fragility = Fragility(few, probes_per_row=1)

    def closest_of(forms: Sequence[Expression]) -> tuple[float, Expression]:
        batch = gauge.problem.batch(forms, absolute)
        fitted, losses = fit(batch, _ROBUST_EFFORT, jobs=gauge.context.jobs)
        errors = np.sort([outlier_errors(few, gauge.problem.predict(f, few)) for f in fitted])
        # Such a fit meets one row for each constant, so the median is that of the other rows.
        middles = np.minimum((len(few) + fitted.constant_counts) // 2, len(few) - 1)
        typical = np.log(errors[np.arange(len(forms)), middles] + 1e-300)
        merits = typical + 4 * fitted.sizes / len(few) + fragility.counts(fitted)[0]
        merits = np.where(losses < np.inf, merits, np.inf)
        return float(merits.min()), fitted[int(merits.argmin())]

    merit, closest = closest_of(formulas)
    # The search may have covered each outlier with a pole or a spike, which would hide it.
    while merit < np.inf and closest.args and not gauge.context.budget.is_overdrawn:
        cut_merit, cut = closest_of([f for f in cuts_of(gauge, closest) if f.size < closest.size])
        if not cut_merit < merit:
            break
        merit, closest = cut_merit, cut
    bar = outlier_bar(rows, gauge.predict(closest), _OUTLIER_SIGMAS)
    return NoiseModel(closest, 0.0, bar) if bar < np.inf else NoiseModel()


def leaves_only_noise(problem: Problem, rows: Rows, formula: Expression) -> bool:
    """Whether the formula's errors show no pattern in the inputs that it uses."""
    used = [problem.names.index(name) for name in sorted(formula.variables)]
    residuals = np.nan_to_num(problem.predict(formula, rows) - rows.y)
    return is_white(rows.X[:, used or slice(None)], residuals)


def on_ignored_rows(problem: Problem, rows: Rows) -> str:
    """A sentence to add to the reason, if `rows` leave out outliers among the problem's."""
    ignored = [f"{y:.6g}" for y in rows.y[(rows.weights == 0) & (problem.rows.weights > 0)]]
    if not ignored:
        return ""
    return (
        f" The fit ignores {len(ignored):,} outlying row(s), where the target is "
        f"{list_some(ignored)}. The errors count them."
    )


def without_idle_rows(rows: Rows) -> Rows:
    return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))


def _with_scale(measured: Measured, rows: Rows) -> float:
    """A description length that can be compared between weightings."""
    return measured.length + 0.5 * (len(rows) * np.log(rows.baseline) - np.log(rows.weights).sum())
