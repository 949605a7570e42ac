import json

import numpy as np
import pandas as pd
import pint
import pytest
from commands import noise, srframe, uniform, write_table
from scipy.optimize import curve_fit

from srframe import fit

(X,) = uniform(1, low=50, high=800)
Y = 240 * (1 - np.exp(-5e-3 * X)) + noise(60)
FORMULA = "b1*(1-exp(-b2*x))"


def model(x, b1, b2):
    return b1 * (1 - np.exp(-b2 * x))


def test_it_agrees_with_scipy_and_keeps_rows_with_gaps_in_unused_columns(tmp_path):
    data = write_table(tmp_path / "data.csv", {"y": Y, "x": X, "other": [1, ""] * 30})
    arguments = ("fit", data, "--target", "y", "--formula", FORMULA, "--start", "b1=500,b2=1e-4")
    result = json.loads(srframe(*arguments, "--json").stdout)
    values, covariance = curve_fit(model, X, Y, (240, 5e-3))
    assert list(result["constants"].values()) == pytest.approx(values, rel=1e-6)
    errors = np.sqrt(np.diag(covariance))
    assert list(result["standard_errors"].values()) == pytest.approx(errors, rel=1e-4)
    assert result["rss"] == pytest.approx(np.sum((model(X, *values) - Y) ** 2))
    assert repr(result["constants"]["b1"]) in result["expression"]
    assert "Standard error" in srframe(*arguments).stdout


def test_from_python_with_errors_and_a_column_named_like_a_function():
    sigma = 0.5 + X / 400
    frame = pd.DataFrame({"gamma": X, "y": Y, "dy": sigma})
    result = fit(frame, FORMULA.replace("*x", "*gamma"), errors="dy", jobs=1)
    values, _ = curve_fit(model, X, Y, (240, 5e-3), sigma)
    assert result.constants == pytest.approx(dict(zip(("b1", "b2"), values, strict=True)), rel=1e-6)
    assert result.rss == pytest.approx(np.sum(((model(X, *values) - Y) / sigma) ** 2))


def test_a_column_in_another_letter_case_is_not_fitted_as_a_constant():
    columns = {"Length": X, "G": Y, "mass": Y, "PERIOD": 1.5 * Y * np.sqrt(X)}
    assert fit(columns, "g*mass*sqrt(length)").constants == {"g": pytest.approx(1.5)}
    found = fit(columns, "period*mass*sqrt(LENGTH)", target="period")
    assert found.constants == {"period": pytest.approx(1.5)}
    assert fit(columns, "mass*sqrt(Length*length)").constants == {"length": pytest.approx(2.25)}
    assert "length" in fit(columns, "length*mass", constants={"length": {"start": 1}}).constants


def test_constants_per_group():
    columns = {"run": ["a", "b"] * 30, "x": X, "y": X * np.tile([2.0, 3.0], 30)}
    assert fit(columns, "k*x", group="run").constants == {"k": pytest.approx({"a": 2, "b": 3})}


@pytest.mark.parametrize(("unit", "per_kilopascal"), [("kPa", 1), ("Pa", 1000), ("bar", 0.01)])
def test_a_declared_constant_is_reported_in_the_unit_that_its_value_has(unit, per_kilopascal):
    columns = {"T": X, "V": Y, "p": 8.314 * (X + 273.15) / Y * per_kilopascal}
    units, constants = {"T": "°C", "V": "L", "p": unit}, {"nR": {"unit": "J/K"}}
    found, _ = fit(
        columns, "nR*(T + T_zero)/V", units=units, constants=constants
    ).equation.constants()
    assert pint.Quantity(found.value, found.unit).m_as("J/K") == pytest.approx(8.314)
    assert (found.unit == "J/K") == (unit == "kPa")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--formula", "b1*t"], "names no column"),
        (["--formula", "b1*x*y", "--target", "y"], "is the target"),
        (["--formula", "b1*x", "--start", "b1=big"], "takes numbers"),
        (["--formula", "b1*x", "--start", "b2=1"], "b2"),
        (["--formula", "b1*x", "--calibrator", "nothing"], "Unknown calibrator"),
    ],
)
def test_bad_input(tmp_path, options, cause):
    data = write_table(tmp_path / "data.csv", {"x": X, "y": Y})
    assert cause in srframe("fit", data, *options, status=2).stderr
