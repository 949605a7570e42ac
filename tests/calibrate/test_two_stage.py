import numpy as np
import pytest

from srframe.core import Context, build_part
from srframe.expr import Constant
from srframe.problem.problem import Problem

x = np.linspace(0.1, 4, 96)


def calibrated(problem, formula, name="two-stage", **settings):
    calibrator = build_part(Context(problem), "calibrator", name, settings)
    ((expression, loss),) = calibrator.calibrate(problem.batch([problem.parse(formula)]))
    assert loss == pytest.approx(problem.rows.loss_of(problem.predict(expression)), abs=1e-12)
    return [leaf.value for leaf in expression.constants], loss


def problem_of(y, *constants, inputs=x, **details):
    return Problem.from_arrays(inputs[:, None], y, ["x"], constants=constants, **details)


def test_only_what_passes_the_gate_gets_the_global_search():
    problem = problem_of(5 * x + np.sin(8.3 * x), Constant("w", low=0, high=10, start=1))
    (found,), loss = calibrated(problem, "5*x + sin(w*x)")
    assert found == pytest.approx(8.3)
    assert calibrated(problem, "5*x + sin(w*x)", gate=1e-3)[1] > 1e-3 > loss


def test_screened_sends_a_promising_fit_through_both_stages():
    problem = problem_of(5 * x + np.sin(8.3 * x), Constant("w", low=0, high=10, start=1))
    assert calibrated(problem, "5*x + sin(w*x)", "least-squares")[1] > 1e-3
    assert calibrated(problem, "5*x + sin(w*x)", "screened", retries=1)[0] == pytest.approx([8.3])


def test_bounds_hold_and_equal_bounds_fix():
    problem = problem_of(3 * x + 1, Constant("a", low=0, high=2.5), Constant("b", low=1, high=1))
    assert calibrated(problem, "a*x + b")[0] == pytest.approx([2.5, 1])


def test_scale_does_not_matter():
    problem = problem_of(2e25 * np.exp(-0.8 * x), inputs=1e-18 * x)
    assert calibrated(problem, "c0*exp(c1*x)")[0] == pytest.approx([2e25, -8e17], rel=1e-5)


def test_a_formula_undefined_at_the_centre_of_the_box_is_fitted():
    assert calibrated(problem_of(np.log(2.5 * x)), "log(c0*x)")[0] == pytest.approx([2.5])


def test_groups_get_their_own_values_and_share_the_rest():
    groups, heights = np.arange(96) % 3, np.array([1.0, 2.0, 5.0])
    constants = Constant("h", low=0, high=9, scope="group"), Constant("k", low=0, high=3)
    problem = problem_of(heights[groups] * np.exp(-0.7 * x), *constants, groups=groups)
    (found, rate), _ = calibrated(problem, "h*exp(-k*x)")
    assert [*found, rate] == pytest.approx([*heights, 0.7], rel=1e-5)


def test_the_problems_loss_is_what_is_minimised():
    y = 2 * x
    y[::10] += 30
    assert calibrated(problem_of(y, loss="absolute"), "c0*x", gate=1)[0] == pytest.approx([2], 1e-4)
