"""Fit a suite's form with SciPy, so that its checks do not rest on our own calibrators."""

import numpy as np
from scipy.optimize import least_squares


def fit_form(form, problem, deviations=1.0):
    """The fitted form, from its starts, and its χ²."""
    starts = [np.ravel(leaf.value) for leaf in form.constants]
    ends = np.cumsum([len(start) for start in starts])

    def scaled(factors):
        values = np.split(factors * np.concatenate(starts), ends[:-1])
        return form.with_values(value if len(value) > 1 else value[0] for value in values)

    def residuals(factors):
        return np.nan_to_num((problem.predict(scaled(factors)) - problem.y) / deviations, nan=1e9)

    with np.errstate(all="ignore"):
        fit = least_squares(residuals, np.ones(ends[-1]), method="lm")
    return scaled(fit.x), 2 * fit.cost
