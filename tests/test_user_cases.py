"""Faults that users of other tools report.

Those about saving are in runs/test_resume.py, and those about a model's replies are in llm/.
"""

import enum
import json
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from commands import PROGRAM, noise, predictions, search, srframe, uniform, value_of, write_table
from scipy.optimize import minimize
from scripted_llm import ScriptedLlm

from srframe import SymbolicRegressor
from srframe.expr import OPERATORS, Operator

CLASHING = ["N", "S", "I", "beta", "gamma", "pi", "exp", "class", "c0"]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data.csv"


def regressor(**options):
    return SymbolicRegressor(**{"max_candidates": 3000, "n_jobs": 1} | options)


def test_columns_named_like_functions_and_constants_are_plain_variables(data):
    columns = dict(zip(CLASHING, uniform(9), strict=True))
    y = np.prod(list(columns.values()), axis=0)
    result = search(write_table(data, columns | {"y": y}))
    assert list(result["symbols"].values()) == CLASHING
    assert list(result["symbols"])[:4] == CLASHING[:4]
    np.testing.assert_allclose(value_of(result, columns), y)
    np.testing.assert_allclose(predictions(result["run"], data)["prediction"], y)
    exec(srframe("export", result["run"], "--format", "python").stdout, scope := {})  # noqa: S102
    np.testing.assert_allclose(scope["predict"](*columns.values()), y)
    assert len(SymbolicRegressor.load(result["run"]).sympy().free_symbols) == 9


def test_such_columns_are_plain_variables_in_prompts(data):
    g, c = uniform(2)
    write_table(data, {"gamma": g, "c0": c, "y": 2.5 * g / c})
    with ScriptedLlm("c0*gamma_/c0_") as llm:
        result = search(data, "--pipeline", "mci", "--llm", llm.url, "--max-candidates", 20)
    assert "gamma_" in llm.prompts[0] and "c0_" in llm.prompts[0]
    assert result["stop_reason"] == "exact"


def test_names_with_spaces_units_and_other_scripts_are_shown_as_they_are(data):
    a, b, c = uniform(3)
    columns = {"wind speed": a, "T (K)": b, "密度": c, "сила": a * b / c}
    result = search(write_table(data, columns))
    assert result["symbols"] == {"wind_speed": "wind speed", "T": "T (K)", "密度": "密度"}
    (line,) = re.findall("сила = .*", srframe("show", result["run"]).stdout)
    assert "wind speed" in line and "密度" in line


Label = enum.Enum("Label", ["MASS", "SPEED"])


@pytest.mark.parametrize("labels", [[10, 20], list(Label)], ids=["integers", "enums"])
@pytest.mark.parametrize("kind", [pd.Series, pd.DataFrame])
def test_pandas_targets_and_labels_that_are_not_text(labels, kind):
    a, b = uniform(2)
    X = pd.DataFrame(dict(zip(labels, (a, b), strict=True)))
    model = regressor().fit(X, kind(a / b))
    np.testing.assert_allclose(model.predict(X), a / b)
    with pytest.raises(ValueError, match="columns"):
        model.predict(X[labels[::-1]])


def test_columns_in_another_order_are_matched_or_refused(data):
    t, temperature = uniform(2)
    columns = {"t": t, "T": temperature, "y": t / temperature}
    run = search(write_table(data, columns))["run"]
    write_table(data, {"T": temperature, "t": t})
    np.testing.assert_allclose(predictions(run, data)["prediction"], columns["y"])
    with pytest.raises(ValueError, match="feature names"):
        SymbolicRegressor.load(run).predict(pd.read_csv(data))
    assert "no column 'T'" in srframe("predict", run, write_table(data, {"t": t}), status=2).stderr


def test_integer_columns_whose_product_overflows():
    X = np.random.default_rng(0).integers(10**10, 10**12, (50, 2))
    y = X.astype(float).prod(axis=1)
    model = regressor().fit(X, y)
    assert str(model.sympy()) == "x1*x2"
    np.testing.assert_allclose(model.predict(X), y)


@pytest.mark.parametrize("scale", [6.02e23, 1.3e-30, 130000])
def test_the_scale_of_the_target_does_not_change_the_structure(scale):
    a, b = uniform(2)
    factor, form = regressor().fit(np.c_[a, b], scale * a / b**2).sympy().as_coeff_Mul()
    assert (float(factor) / scale, str(form)) == (pytest.approx(1), "x1/x2**2")


@pytest.mark.parametrize(
    ("low", "high", "law"), [(-2, 2, lambda x: np.sqrt(np.abs(x))), (1e-4, 2e-4, lambda x: 1 / x)]
)
def test_the_printed_formula_is_what_is_evaluated(data, low, high, law):
    (x,) = uniform(1, low=low, high=high)
    result = search(write_table(data, {"x": x, "y": law(x)}))
    np.testing.assert_allclose(value_of(result, {"x": x}), law(x), rtol=1e-9)


def test_large_constants_that_nearly_cancel_keep_every_digit(data):
    (x,) = 1.7e9 + uniform(1, high=1000)
    y = 123.456789 * (x - 1.7e9 + 0.123)
    result = search(write_table(data, {"x": x, "y": y}), "--guess", "c0*x + c1")
    predicted = predictions(result["run"], data)["prediction"]
    np.testing.assert_allclose(predicted, y, atol=1e-3)
    exec(srframe("export", result["run"]).stdout, scope := {})  # noqa: S102
    assert (scope["predict"](x) == predicted).all()
    assert (value_of(result, {"x": x}) == predicted).all()


def test_each_error_on_the_front_is_the_error_on_all_rows(data):
    a, b = uniform(2, 3000)
    columns = {"a": a, "b": b, "y": np.sin(a) * b + a + noise(3000, 0.1)}
    result = search(write_table(data, columns), "--max-candidates", 1000)
    assert len(result["front"]) > 2
    for entry in result["front"]:
        residuals = value_of(result, columns, entry) - columns["y"]
        assert entry["train"]["rmse"] == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=1e-9)


@pytest.fixture
def own_operators():
    before = dict(OPERATORS)
    yield
    OPERATORS.clear()
    OPERATORS.update(before)


def test_an_estimator_with_custom_operators_predicts_the_same_in_a_new_process(own_operators):
    X = uniform(1).T
    y = np.arcsinh(X[:, 0]) + 2 * np.exp(-(X[:, 0] ** 2))
    operators = [
        Operator("arsinh", function=np.arcsinh, slopes=("1/sqrt(1 + a*a)",), sympy="asinh"),
        Operator("bell", formula="exp(-a**2)"),
    ]
    model = regressor(custom_operators=operators, guesses="arsinh(x1) + c0*bell(x1)").fit(X, y)
    assert model.sympy().has(sympy.asinh)
    code = "import pickle, sys; m, X = pickle.load(sys.stdin.buffer); print(m.predict(X).tolist())"
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps((model, X)),
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout) == model.predict(X).tolist()


def test_the_front_is_the_same_whatever_the_jobs_and_the_hash_seed(data):
    a, b = uniform(2)
    write_table(data, {"a": a, "b": b, "y": np.sin(a * b) + b + noise(60, 0.1)})
    here = search(data, "--max-candidates", 2000)
    command = [*PROGRAM, "run", data, "--max-candidates", "2000", "--jobs", "2", "--json"]
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    done = subprocess.run(
        command, cwd=data.parent, env=environment, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["front"] == here["front"]


def test_a_million_rows_end_at_the_limit_with_the_best_so_far():
    # benchmarks/speed_sweep.py measures how near the limit.
    X = uniform(2, 1_000_000).T
    y = X[:, 0] / X[:, 1] + noise(1_000_000, 0.1)
    run = SymbolicRegressor(time_limit=1, n_jobs=1, guesses="c0*x1/x2").fit(X, y).run_
    assert (run.stop_reason, run.best.train.rows) == ("time_limit", 1_000_000)
    assert run.best.train.rmse == pytest.approx(0.1, rel=0.01)


def test_constants_converge_for_absolute_error_on_all_rows():
    (x,) = uniform(1, 3000, 1, 10)
    y = 2.37 * x**1.37 + np.random.default_rng(2).laplace(0, 0.5, 3000)
    model = regressor(loss="absolute", max_candidates=500).fit(x[:, None], y)
    best = minimize(lambda c: np.abs(c[0] * x ** c[1] - y).mean(), (2, 1.3), method="Nelder-Mead")
    assert np.abs(model.predict(x[:, None]) - y).mean() < best.fun * (1 + 1e-5)


A, B = uniform(2, 30)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.c_[A], np.full(30, 4.2)),
        (np.c_[A], np.zeros(30)),
        (np.array([[2.0, 3.0]]), np.array([7.0])),
        (np.c_[A, np.ones(30), np.zeros(30)], 2 * A),
        (np.c_[A, A, B], A * B),
    ],
    ids=["constant target", "zero target", "one row", "constant inputs", "duplicated input"],
)
def test_degenerate_data_gives_a_sensible_formula(X, y):
    model = regressor(max_candidates=1000).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, strict=True)
    assert model.run_.best.complexity <= 3
    assert np.isfinite(model.equations_[["rmse", "r2", "wmape"]]).all(axis=None)


def test_what_is_left_out_is_counted_and_named_and_an_index_is_never_an_input(data):
    x = np.sort(uniform(1)[0])
    frame = pd.DataFrame(
        {"day": pd.date_range("2024", periods=60), "who": "me", "x": x, "y": 2 * x}
    )
    frame.loc[[3, 4], "x"] = np.nan, np.inf
    frame.to_csv(data, na_rep="NA")
    result = srframe("run", data, "--max-candidates", 500, "--out", data.with_name("run"), "--json")
    assert "Left out 3 columns" in result.stderr and "day (dates" in result.stderr
    assert "2 of 60 rows: line 5 (x: missing), line 6 (x: infinite)" in result.stderr
    assert [json.loads(result.stdout)[key] for key in ("symbols", "rows")] == [{"x": "x"}, 58]


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, srframe\nprint('start')\n"
        "X = np.random.default_rng(0).random((40, 2))\n"
        "srframe.SymbolicRegressor(max_candidates=500, n_jobs=2).fit(X, np.sin(9 * X).prod(1))\n"
        "print('end')\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["start", "end"]


def test_units_that_cannot_be_met_are_refused_before_any_search(data):
    write_table(data, {"a": A, "b": B, "y": A * B})
    result = srframe("run", data, "--units", "a=m,b=m,y=kg", status=2)
    assert "unless a constant has units" in result.stderr
    with pytest.raises(ValueError, match="unless a constant has units"):
        regressor().fit(np.c_[A, B], A * B, X_units=["m", "m"], y_units="kg")


@pytest.mark.parametrize("pipeline", ["auto", "srllm"])
@pytest.mark.parametrize("signs", ["+-*/", "+*"])
def test_only_the_given_operators_are_used(data, signs, pipeline):
    write_table(data, {"a": A, "b": B, "y": np.sqrt(A) / B - np.sin(B) + A**3})
    options = ("--operators", ",".join(signs), "--pipeline", pipeline, "--llm", "none")
    result = search(data, *options, "--max-candidates", 1000)
    assert result["best"]["train"]["r2"] > 0.9
    for entry in result["front"]:
        without_numbers = re.sub(r"(- ?)?\d[\d.]*(e[-+]\d+)?", "1", entry["expression"])
        assert "**" not in without_numbers and set(without_numbers) <= set(f"ab1() {signs}")
