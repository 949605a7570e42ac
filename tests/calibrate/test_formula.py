import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

from srframe.calibrate.formula import fit_formula
from srframe.errors import InputError
from srframe.expr import Constant
from srframe.problem.problem import Problem

ROOT = Path(__file__).parents[2]
NIST = sorted((ROOT.parent / "shared/data/nist").glob("*.dat"))
x = np.linspace(50, 800, 700)
noise = np.random.default_rng(0).normal(size=len(x))


def problem_of(y, **details):
    return Problem.from_arrays(x[:, None], y, ["x"], **details)


@pytest.mark.parametrize("calibrator", ["least-squares", "two-stage", "screened"])
def test_agrees_with_scipy(calibrator):
    def model(x, top, rate):
        return top * (1 - np.exp(-rate * x))

    sigma = 1 + x / 400
    y = model(x, 240, 3e-3) + sigma * noise
    values, covariance = curve_fit(model, x, y, [240, 3e-3], sigma)
    problem = problem_of(y, weights=sigma**-2)
    fit = fit_formula(problem, "top*(1 - exp(-rate*x))", calibrator=calibrator, jobs=1)
    assert [fit.constants["top"], fit.constants["rate"]] == pytest.approx(values, rel=1e-6)
    assert [*fit.standard_errors.values()] == pytest.approx(np.diag(covariance) ** 0.5, rel=1e-4)
    assert fit.rss == pytest.approx(np.sum(((model(x, *values) - y) / sigma) ** 2))
    assert fit.degrees_of_freedom == 698


def test_the_start_picks_among_equal_fits():
    problem = problem_of(3 * np.exp(-x / 50) + np.exp(-x / 400))
    for first, second in ((40, 500), (500, 40)):
        fit = fit_formula(problem, "a*exp(-x/s) + b*exp(-x/t)", start={"s": first, "t": second})
        assert fit.constants["s"] == pytest.approx(50 if first < second else 400)


def test_fixed_and_redundant_constants_have_no_error():
    problem = problem_of(6 * x + 4 + noise, constants=(Constant("d", low=4, high=4),))
    fit = fit_formula(problem, "a*b*x + d")
    assert np.isnan([fit.standard_errors["a"], fit.standard_errors["b"]]).all()
    assert (fit.constants["d"], fit.standard_errors["d"]) == (4, 0)


def test_each_group_gets_its_value():
    groups = np.arange(len(x)) % 2
    fit = fit_formula(problem_of((2 + groups) * x**1.5 + noise, groups=groups), "a*x**p")
    assert [*fit.constants["a"], fit.constants["p"]] == pytest.approx([2, 3, 1.5], rel=1e-3)
    assert len(fit.standard_errors["a"]) == 2


def test_a_formula_without_constants_is_measured():
    assert fit_formula(problem_of(2 * x + 1), "2*x").rss == pytest.approx(len(x))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("a*x", {"start": {"b": 1}}, "b has a start but is not a constant"),
        ("a*x", {"start": {"a": np.inf}}, "finite"),
        ("a*x", {"calibrator": "simplex"}, "Unknown calibrator"),
        ("a*log(-x)", {}, "not finite on every row"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(InputError, match=message):
        fit_formula(problem_of(x), formula, **options)


@pytest.mark.parametrize("path", NIST, ids=lambda path: path.stem)
def test_reaches_nists_certified_values(path):
    case = runpy.run_path(str(ROOT / "benchmarks/nist.py"))["read"](path)
    fit = fit_formula(case.problem, case.formula, start=case.starts[1], jobs=1)
    assert fit.rss == pytest.approx(case.rss, rel=1e-6, abs=1e-26)
    assert fit.standard_errors == pytest.approx(case.errors, rel=2e-3, abs=0)
