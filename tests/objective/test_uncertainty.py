import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit

from srframe.expr import call, constant, variable
from srframe.objective.evidence import uncertainty_of
from srframe.objective.intervals import Predictive, interval
from srframe.problem.problem import Problem, Variable

x = variable("x")
X = np.linspace(0, 4, 60)
NOISE = np.random.default_rng(0).normal(0, 0.05, 60)


def estimate(formula, y, **options):
    problem = Problem(X[:, None], y, (Variable("x"),), loss="squared", **options)
    return uncertainty_of(problem, problem.rows, formula)


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_a_line_has_the_textbooks_errors_and_interval(scale):
    y = 2 * X + 1 + NOISE
    line = stats.linregress(X, y)
    formula = constant(value=line.slope * scale) * x + constant(value=line.intercept * scale)
    found = estimate(formula, y * scale)
    expected = [line.stderr, line.intercept_stderr]
    np.testing.assert_allclose(found.standard_errors()[0] / scale, expected)
    spread = np.std(y - line.slope * X - line.intercept, ddof=2)
    leverage = 1 / 60 + (9 - X.mean()) ** 2 / np.sum((X - X.mean()) ** 2)
    lower, upper = interval([Predictive.of(formula, found, {"x": np.array([9.0])})], [1], 0.9)
    half = (upper - lower) / (2 * scale)
    np.testing.assert_allclose(half, stats.t.ppf(0.95, 58) * spread * np.sqrt(1 + leverage))


def test_shared_and_per_group_constants_agree_with_scipy():
    groups, sigma = np.arange(60) % 2, 1 + X

    def model(x, first, second, rate):
        return np.array([first, second])[groups] * np.exp(rate * x)

    y = model(X, 2, 3, -0.5) + NOISE
    values, covariance = curve_fit(model, X, y, (2, 3, -0.5), sigma)
    formula = constant("a", values[:2]) * call("exp", constant(value=values[2]) * x)
    errors = np.sqrt(np.diag(covariance))
    found = estimate(
        formula, y, weights=sigma**-2, groups=groups, group_labels=("a", "b")
    ).standard_errors()
    np.testing.assert_allclose(found, [errors[[0, 2]], errors[[1, 2]]], rtol=1e-4)


def test_constants_that_stand_in_for_each_other_have_no_error():
    formula = constant(value=1) * constant(value=2) * x + constant(value=1)
    errors = estimate(formula, 2 * X + 1 + NOISE).standard_errors()
    assert np.isnan(errors[0]).tolist() == [True, True, False]
