import numpy as np
import pandas as pd
import pytest
import sympy
from commands import noise, predictions, srframe, uniform, write_table
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from srframe import SymbolicRegressor
from srframe.core import RunOptions
from srframe.options import ProblemOptions, SearchOptions, Use
from srframe.problem.spec import ProblemSpec

M, V = uniform(2)
X = pd.DataFrame({"m": M, "v": V})


def regressor(**options):
    return SymbolicRegressor(**{"max_candidates": 2000, "n_jobs": 1} | options)


@parametrize_with_checks([regressor(max_candidates=60, settings={"finish.steps": "refit"})])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_from_a_frame_with_units_to_sympy_latex_and_a_table():
    energy = pd.Series(M * V**2 / 2, name="energy")
    model = regressor().fit(X, energy, X_units=["kg", "m/s"], y_units="J")
    m, v = sympy.symbols("m v")
    assert model.sympy() == m * v**2 / 2
    assert "{v}^{2}" in model.latex()
    assert model.equations_.query("chosen").r2.item() == pytest.approx(1)
    assert model.score(X, energy) == pytest.approx(1)


def test_in_a_pipeline_and_a_grid_search():
    steps = make_pipeline(FunctionTransformer(np.exp), regressor(max_candidates=300))
    grid = GridSearchCV(steps, {"symbolicregressor__max_size": [1, 9]}, cv=2)
    grid.fit(np.log(X), M / V)
    assert grid.best_params_ == {"symbolicregressor__max_size": 9}
    assert grid.best_score_ == pytest.approx(1)


def test_several_targets_and_groups():
    groups, slopes = np.arange(60) % 2, np.tile([2.0, 5.0], 30)
    Y = pd.DataFrame({"p": slopes * M, "q": slopes / V})
    model = regressor().fit(X, Y, groups=groups)
    np.testing.assert_allclose(model.predict(X, groups=groups.astype(float)), Y)
    assert [run.best.formula.target for run in model.run_] == ["p", "q"]
    with pytest.raises(ValueError, match="group"):
        model.predict(X)


def test_a_saved_fit_serves_the_command_line_and_resumes(tmp_path):
    y = M / V + noise(60, 0.05)
    model = regressor(max_candidates=300, out=tmp_path / "run").fit(X, y)
    found = predictions(tmp_path / "run", write_table(tmp_path / "new.csv", dict(X.items())))
    assert (found["prediction"] == model.predict(X)).all()
    assert SymbolicRegressor.load(tmp_path / "run").resume().run_.candidates == 600
    interval = model.predict_interval(X * [1, 2])
    assert (interval.outside == (V.max() < 2 * V)).all() and (interval.lower < interval.upper).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_target_whose_square_is_no_float_is_refused(scale):
    with pytest.raises(ValueError, match="another unit"):
        regressor().fit(X, scale * M)


def test_a_notebook_shows_the_front():
    model = regressor().fit(X.rename(columns={"m": "<m>"}), M / V)
    html = model._repr_mimebundle_()["text/html"]
    assert html.count("<math") == len(model.equations_) + 1
    assert "<mfrac>" in html and "&lt;m&gt;" in html
    assert "SymbolicRegressor" in regressor()._repr_html_()


@pytest.mark.parametrize("law", [lambda x: x, lambda x: 0 * x + 2, lambda x: 3 / x])
def test_small_and_large_tables_get_the_same_predictions_in_arrays_of_their_own(law):
    X = np.random.default_rng(0).uniform(1, 3, (150_000, 2))
    model = SymbolicRegressor(max_candidates=500).fit(X[:50], law(X[:50, 0]))
    few, all_rows = model.predict(X[:9]), model.predict(X)
    np.testing.assert_allclose(all_rows, law(X[:, 0]))
    assert few.tolist() == all_rows[:9].tolist() and not np.shares_memory(few, X)


@pytest.mark.parametrize(
    "table", [np.asarray, pd.DataFrame, lambda X: pd.DataFrame(X, dtype=object)]
)
def test_a_large_table_is_checked_in_the_columns_that_the_formula_reads(table):
    X = np.random.default_rng(0).uniform(1, 3, (5000, 4))
    model = SymbolicRegressor(max_candidates=500).fit(table(X[:50]), 3 / X[:50, 2])
    X[7, 0] = np.nan
    np.testing.assert_allclose(model.predict(table(X)), 3 / X[:, 2])
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(table(X))
    with pytest.raises(ValueError, match=r"features|columns"):
        model.predict(table(X[:, :3]))


def test_each_declared_option_is_a_flag_a_key_and_a_parameter():
    flags = srframe("run", "--help").stdout
    parameters = SymbolicRegressor().get_params()
    for name, option in (ProblemOptions.offered() | SearchOptions.offered()).items():
        assert (f"--{(option.flag or name).replace('_', '-')} " in flags) == bool(option.help)
        assert name in ProblemSpec.model_fields | RunOptions.model_fields
        assert (name in parameters) == (Use.ESTIMATOR in option.use)
