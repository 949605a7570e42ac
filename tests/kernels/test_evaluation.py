import numpy as np
import pytest
import scipy.special
from formulas import ALL, NAMES, random_columns, random_formula, steady_rows

from srframe.expr import OPERATORS, Operator, call, evaluate, parse, register_operator, variable
from srframe.kernels import Batch, Symbols, jacobian, node_adjoints, predict

SYMBOLS = Symbols(NAMES)
EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 1e-310, 1e-300, 1e300, 709.0, 711.0, -745.0, np.nan]


def as_table(columns):
    return np.column_stack(list(columns.values()))


@pytest.mark.parametrize("name", ALL)
def test_each_operator_matches_numpy_over_its_whole_range(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 3)) * 10.0 ** rng.uniform(-8, 2, (4000, 3))
    X[: len(EDGES) ** 2, :2] = [(a, b) for a in EDGES for b in EDGES]
    if name in ("sin", "cos", "tan"):
        X[np.abs(X) > 1e15] = 1e14  # Larger angles are refused.
    formula = call(name, *map(variable, NAMES[: OPERATORS[name].arity]))
    expected = evaluate(formula, dict(zip(NAMES, X.T, strict=True)))
    found = predict(Batch.of([formula], SYMBOLS), X)[0]
    finite = np.isfinite(expected)
    assert not np.isfinite(found[~finite]).any()
    loose = name in ("pow", "gamma", "normcdf")
    np.testing.assert_allclose(
        found[finite],
        expected[finite],
        1e-11 if loose else 2e-15,
        1e-16 if name == "normcdf" else 1e-305,
    )


@pytest.mark.parametrize(("rows", "jobs", "order"), [(1, 1, "C"), (33, 1, "F"), (500, 2, "C")])
def test_random_formulas_match_numpy(rows, jobs, order):
    rng = np.random.default_rng(rows)
    formulas, columns = [random_formula(rng) for _ in range(200)], random_columns(rng, rows)
    batch = Batch.of(formulas, SYMBOLS)
    assert list(batch) == formulas
    assert batch.costs.tolist() == [formula.cost for formula in formulas]
    found = predict(batch, np.array(as_table(columns), order=order), jobs)
    for formula, values in zip(formulas, found, strict=True):
        steady = steady_rows(formula, columns)
        np.testing.assert_allclose(values[steady], evaluate(formula, columns)[steady], 1e-8)


@np.errstate(invalid="ignore")
def test_adjoints_match_finite_differences():
    rng, checked = np.random.default_rng(2), 0
    for _ in range(200):
        formula, columns = random_formula(rng), random_columns(rng)
        _, adjoints = node_adjoints(formula, SYMBOLS, as_table(columns))
        leaves = [place for place, node in enumerate(formula.walk()) if node.name == "x"]
        wide, narrow = (
            np.subtract(
                *(evaluate(formula, {**columns, "x": columns["x"] + sign * h}) for sign in (1, -1))
            )
            / (2 * h)
            for h in (1e-5, 1e-6)
        )
        rows = (
            steady_rows(formula, columns)
            & np.isclose(wide, narrow, 1e-5, 0)
            & np.isfinite(adjoints[leaves]).all(0)
        )
        np.testing.assert_allclose(adjoints[leaves].sum(0)[rows], narrow[rows], 1e-4, 1e-6)
        checked += bool(leaves) and rows.any()
    assert checked > 40


def test_a_repeated_constant_has_one_column():
    X = np.array([[2.0, 3.0, 1.0], [0.5, 1.0, 1.0]])
    _, slopes = jacobian(parse("c0*x + gamma(c1)*y + c0").with_values([1.5, 2.5]), SYMBOLS, X)
    by_c1 = scipy.special.gamma(2.5) * scipy.special.digamma(2.5) * X[:, 1]
    np.testing.assert_allclose(slopes, np.column_stack([X[:, 0] + 1, by_c1]))


@pytest.mark.parametrize(
    "entry",
    [
        Operator("softer", formula="log(1 + exp(a))"),
        Operator("softer", function=lambda a: np.log1p(np.exp(a)), slopes=("1 - exp(-y)",)),
    ],
    ids=["formula", "function"],
)
def test_a_registered_operator_is_compiled_and_differentiated(entry, monkeypatch):
    monkeypatch.setitem(OPERATORS, entry.name, entry)  # Removed again after the test.
    register_operator(entry)
    X = np.linspace(-3, 3, 120).reshape(-1, 3)
    values, slopes = jacobian(parse("softer(c0*x)").with_values([2.0]), SYMBOLS, X)
    np.testing.assert_allclose(values, np.logaddexp(0, 2 * X[:, 0]))
    np.testing.assert_allclose(slopes[:, 0], X[:, 0] * scipy.special.expit(2 * X[:, 0]))


def test_keys_ignore_order_and_grouping_only():
    same = ["x*y/z + 2 - y", "2 - y + y/z*x", "y/(z/x) - (y - 2)"]
    other = ["x*z/y + 2 - y", "x*y/z + y - 2", "x*y/z + 3 - y", "x*y/(z + 2) - y", "x**y", "y**x"]
    keys = Batch.of(map(parse, same + other), SYMBOLS).keys
    assert len(set(keys[:3])) == 1
    assert len(set(keys)) == 1 + len(other)
