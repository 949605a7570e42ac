import numpy as np
import pytest
from scipy.optimize import least_squares, linprog

from srframe.expr import Constant, evaluate, parse
from srframe.kernels import CONVERGE, EVALUATE_ONLY, Batch, Effort, Rows, Symbols, fit
from srframe.kernels.mapped import MappedRows

rng = np.random.default_rng(0)
X = rng.uniform(0.5, 4, (300, 2))
NOISE = rng.normal(0, 0.05, len(X))
DECAY = 2.5 * np.exp(-0.7 * X[:, 0]) * X[:, 1] + 0.3


def fitted(text, rows, constants=(), effort=CONVERGE):
    formula = parse(text, ["x", "z"], [entry.name for entry in constants])
    batch, losses = fit(Batch.of([formula], Symbols(("x", "z"), constants)).on(rows), effort)
    return batch[0], losses[0]


def values_of(formula):
    return [leaf.value for leaf in formula.constants]


@pytest.mark.parametrize("rows", [7, 64, 300])
def test_weighted_fits_match_scipy(rows):
    x, z, y, weights = *X[:rows].T, (DECAY + NOISE)[:rows], X[:rows, 1] ** 2
    sample = Rows(X[:rows], y, weights)
    same_starts = (Constant("c0", start=1.0), Constant("c1", start=-1.0), Constant("c2", start=0.0))
    formula, loss = fitted("c0*exp(c1*x)*z + c2", sample, same_starts)
    expected = least_squares(
        lambda c: np.sqrt(weights) * (c[0] * np.exp(c[1] * x) * z + c[2] - y),
        [1, -1, 0],
        xtol=1e-14,
        ftol=1e-14,
    )
    np.testing.assert_allclose(values_of(formula), expected.x, 1e-5)
    assert loss == pytest.approx(sample.loss_of(evaluate(formula, {"x": x, "z": z})))


def test_linear_constants_need_no_iterations():
    formula, _ = fitted("c0*x - z*c1/x + c2", Rows(X, DECAY), effort=Effort(1, 0, 0, 0.0))
    columns = np.column_stack([X[:, 0], -X[:, 1] / X[:, 0], np.ones(len(X))])
    np.testing.assert_allclose(values_of(formula), np.linalg.lstsq(columns, DECAY)[0], 1e-9)


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e-35, 1e35), (1e30, 1e-30), (1e-9, 1e-23)])
def test_scale_does_not_matter(x_scale, y_scale):
    formula, loss = fitted(
        "c0*exp(c1*x)*z + c2",
        Rows(X * [x_scale, 1], DECAY * y_scale),
        effort=CONVERGE._replace(starts=4),
    )
    assert loss < 1e-25
    np.testing.assert_allclose(values_of(formula), [2.5 * y_scale, -0.7 / x_scale, 0.3 * y_scale])


def test_bounds_hold():
    constants = (Constant("a", low=0, high=2), Constant("k", low=-0.5, high=0), Constant("b"))
    formula, _ = fitted("a*exp(k*x)*z + b", Rows(X, DECAY), constants)
    expected = least_squares(
        lambda c: c[0] * np.exp(c[1] * X[:, 0]) * X[:, 1] + c[2] - DECAY,
        [1, -0.2, 0],
        bounds=([0, -0.5, -np.inf], [2, 0, np.inf]),
        xtol=1e-14,
        ftol=1e-14,
    )
    np.testing.assert_allclose(values_of(formula), expected.x, 1e-5)


def test_constants_are_shared_or_per_group():
    groups, heights = np.arange(len(X)) % 7, np.linspace(1, 4, 7)
    y = heights[groups] * np.exp(-0.7 * X[:, 0]) + 0.3
    constants = (Constant("a", scope="group"), Constant("k", start=-1.0), Constant("b"))
    formula, loss = fitted("a*exp(k*x) + b", Rows(X, y, groups=groups), constants)
    by_group, *shared = values_of(formula)
    np.testing.assert_allclose([*by_group, *shared], [*heights, -0.7, 0.3])
    assert loss < 1e-25


def test_the_absolute_loss_reaches_the_linear_programme():
    y = 2 * X[:, 0] + 1 + np.random.default_rng(1).standard_cauchy(len(X))
    formula, _ = fitted("c0*x + c1", Rows(X, y, loss=parse("abs(prediction - target)")))
    line, slack = np.column_stack([X[:, 0], np.ones(len(X))]), np.eye(len(X))
    optimum = linprog(
        np.r_[0, 0, np.ones(2 * len(X))],
        A_eq=np.hstack([line, slack, -slack]),
        b_eq=y,
        bounds=[(None, None)] * 2 + [(0, None)] * 2 * len(X),
    )
    assert np.abs(line @ values_of(formula) - y).sum() == pytest.approx(optimum.fun, rel=1e-5)


def test_a_formula_that_is_undefined_on_one_row_is_invalid():
    table = X.copy()
    table[-1, 0] = -1
    assert fitted("c0*log(x)", Rows(table, DECAY))[1] == np.inf
    assert fitted("2*log(x)", Rows(table, DECAY), effort=EVALUATE_ONLY)[1] == np.inf


def test_a_fit_does_not_depend_on_its_batch_or_on_threads():
    formulas = [
        parse(f"c0*{f}(c1*x + c2) + c3*z**{k}") for f in ("sin", "log", "exp") for k in range(1, 9)
    ]
    batch = Batch.of(formulas, Symbols(("x", "z"))).on(Rows(X, DECAY))
    together = fit(batch, Effort(starts=3), seed=5, jobs=2)[1]
    alone = [fit(batch.take([item]), Effort(starts=3), seed=5)[1][0] for item in range(len(batch))]
    assert together.tolist() == alone


def test_a_sample_covers_sorted_data():
    ramp = np.linspace(0, 1, 1000)
    sample = Rows(ramp[:, None], ramp).sample(64, np.random.default_rng(0))
    assert len(sample) == 64
    assert np.diff(np.sort([0, *sample.y, 1])).max() < 0.04


def test_fits_through_a_linear_map_match_scipy():
    matrix, offsets = np.random.default_rng(1).normal(size=(45, len(X))), NOISE[:45]
    rows = MappedRows(X, DECAY + NOISE, matrix, offsets)
    starts = (Constant("c0", start=1.0), Constant("c1", start=-1.0), Constant("c2", start=0.0))
    formula, loss = fitted("c0*exp(c1*x)*z + c2", rows, starts)
    expected = least_squares(
        lambda c: offsets + matrix @ (rows.y - c[0] * np.exp(c[1] * X[:, 0]) * X[:, 1] - c[2]),
        [1, -1, 0],
        xtol=1e-14,
        ftol=1e-14,
    )
    np.testing.assert_allclose(values_of(formula), expected.x, 1e-5)
    assert loss == pytest.approx(2 * expected.cost / rows.baseline)
