"""Guesses, templates, groups, weights, losses, operators, limits and units."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pint
import pytest
import sympy
from commands import noise, predictions, search, srframe, uniform, value_of, write_table
from scripted_llm import ScriptedLlm

from srframe import SymbolicRegressor
from srframe.tables import readers


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data.csv"


@pytest.fixture(params=["auto", "srllm", "mci"])
def pipeline(request):
    """Options for each pipeline. The model's replies are plain forms, most of them wrong."""
    if request.param != "mci":
        yield ["--pipeline", request.param, "--llm", "none", "--max-candidates", 3000]
        return
    with ScriptedLlm(
        ["c0*x", "c0*x + c1", "c0*z", "c0*x*z", "x", "z", "c0*x/z", "c0*damped_wave(x)"]
    ) as llm:
        yield ["--pipeline", "mci", "--llm", llm.url, "--max-candidates", 40]


def test_a_guess_is_fitted_under_the_columns_own_names(data, pipeline):
    x, z, g = uniform(3)
    y = 1.7 * np.exp(-0.4 * x * g) / (0.3 + np.sin(z) ** 2)
    write_table(data, {"x": x, "z": z, "gamma [1/s]": g, "y": y})
    result = search(data, *pipeline, "--guess", "c0*exp(c1*x*gamma)/(c2 + sin(z)**2)")
    assert result["stop_reason"] == "exact"


def test_a_guess_and_a_template_may_use_another_letter_case(data):
    x, z = uniform(2)
    write_table(data, {"Depth": x, "FLOW": z, "y": np.tanh(x) / (0.7 + z)})
    options = ("--template", "tanh(depth)/?", "--guess", "tanh(depth)/(c0 + flow)")
    assert search(data, *options)["stop_reason"] == "exact"


def test_a_template_fixes_part_of_the_form(data, pipeline):
    x, z = uniform(2)
    columns = {"x": x, "z": z, "y": np.tanh(x) / (0.7 + z)}
    result = search(write_table(data, columns), *pipeline, "--template", "tanh(x)/(c0 + ?)")
    assert all(entry["expression"].startswith("tanh(x)/") for entry in result["front"])
    np.testing.assert_allclose(value_of(result, columns), columns["y"], rtol=1e-9)


def test_groups_share_a_form_and_have_their_own_constants(data, pipeline):
    x, z = uniform(2)
    slopes = {"steel": 2.5, "brass": -1.25, "7": 40.0}
    labels = list(slopes) * 20
    y = np.array([slopes[label] for label in labels]) * x
    write_table(data, {"x": x, "z": z, "y": y, "sample": labels})
    result = search(data, *pipeline, "--group", "sample")
    assert list(result["best"]["group_constants"].values()) == [pytest.approx(slopes)]
    page = Path(srframe("report", result["run"]).stdout.strip()).read_text(encoding="utf-8")
    assert str(result["best"]["group_constants"]["c0"]) in html.unescape(page)
    new = write_table(data.with_name("new.csv"), {"sample": ["7.0", "steel"], "x": [1, 2]})
    np.testing.assert_allclose(predictions(result["run"], new)["prediction"], [40, 5])
    write_table(new, {"sample": ["steel", "brass", "Mean"], "x": [2, 4, 3]})
    np.testing.assert_allclose(predictions(result["run"], new)["prediction"], [5, -5, np.nan])
    write_table(new, {"sample": ["iron"], "x": [1]})
    assert "'iron'" in srframe("predict", result["run"], new, status=2).stderr


@pytest.mark.parametrize("kind", ["csv", "large csv", "xlsx", "parquet"])
def test_labels_that_are_one_number_are_still_different_groups(data, kind, monkeypatch):
    monkeypatch.setattr(readers.text, "_ARROW_BYTES", 0 if kind == "large csv" else 10**9)
    slopes = {"1.1": 2, "1.10": 3, "1E1": 4, "10": 5, f"{10**17 + 1}": 6, f"{10**17 + 2}": 7}
    frame = pd.DataFrame({"well": list(slopes) * 10, "x": uniform(1)[0]})
    frame["y"] = frame.well.map(slopes) * frame.x
    path = data.with_suffix(f".{kind.split()[-1]}")
    {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[path.suffix](path)
    result = search(path, "--group", "well")
    assert list(result["best"]["group_constants"].values()) == [pytest.approx(slopes)]
    new = write_table(data.with_name("new.csv"), {"well": ["1.10"], "x": [1]})
    np.testing.assert_allclose(predictions(result["run"], new)["prediction"], [3])
    model = SymbolicRegressor(max_candidates=500).fit(frame[["x"]], frame.y, groups=frame.well)
    np.testing.assert_allclose(model.predict(frame[["x"]], groups=frame.well), frame.y)


def test_required_inputs_and_limits_hold_for_the_whole_front(data, pipeline):
    x, z = uniform(2)
    write_table(data, {"x": x, "z": z, "y": np.exp(np.sin(3 * x)) + noise(60, 0.1)})
    result = search(data, *pipeline, "--require", "z", "--max-size", 7, "--max-depth", 3)
    assert all("z" in e["expression"] and e["complexity"] <= 7 for e in result["front"])


@pytest.mark.parametrize("operators", ["+,-,*,/", "+,-", "-,/"])
def test_a_required_input_does_not_cancel(data, pipeline, operators):
    x, z = uniform(2)
    write_table(data, {"x": x, "z": z, "y": x + noise(60, 0.01)})
    result = search(data, *pipeline, "--require", "z", "--operators", operators)
    assert all(sympy.sympify(e["expression"]).has(sympy.Symbol("z")) for e in result["front"])


def test_limits_that_leave_nothing_to_grow_still_end_the_run(data):
    x, z = uniform(2)
    options = ("--template", "c0*exp(?)", "--max-depth", 3, "--max-size", 4, "--require", "z")
    result = search(write_table(data, {"x": x, "z": z, "y": x}), *options, "--max-candidates", 200)
    assert result["best"]["expression"].endswith("*exp(z)")


def test_measurement_errors_weight_the_fit(data, pipeline):
    x, z = uniform(2)
    sigma = np.where(np.arange(60) % 2, 0.01, 3.0)
    y = 2.37 * x + 1.41 + sigma * noise(60)
    result = search(
        write_table(data, {"x": x, "z": z, "y": y, "dy": sigma}), *pipeline, "--errors", "dy"
    )
    assert result["target"] == "y" and "dy" not in result["symbols"]
    expected = np.polyval(np.polyfit(x, y, 1, w=1 / sigma), x)
    np.testing.assert_allclose(value_of(result, {"x": x, "z": z}), expected, atol=0.01)


@pytest.mark.parametrize("loss", ["absolute", "robust", "sqrt(0.0001 + (prediction - target)**2)"])
def test_other_losses_ignore_outliers(data, loss, pipeline):
    x, z = uniform(2)
    y = 2.37 * x + noise(60, 0.01) + 30 * (np.arange(60) % 12 == 0)
    result = search(write_table(data, {"x": x, "z": z, "y": y}), *pipeline, "--loss", loss)
    np.testing.assert_allclose(value_of(result, {"x": x, "z": z}), 2.37 * x, atol=0.02)


def test_a_custom_operator_is_searched_with_and_written_out(data, pipeline):
    (x,) = uniform(1)
    columns = {"x": x, "y": 3.3 * np.exp(-(x**2)) * np.cos(x)}
    options = ("--operators", "*,+", "--define", "damped_wave=exp(-a**2)*cos(a)")
    result = search(write_table(data, columns), *pipeline, *options)
    np.testing.assert_allclose(value_of(result, columns), columns["y"], rtol=1e-9)


def test_units_in_headers_give_keplers_law_with_its_constants_unit(data):
    a = np.array([0.38710, 0.72333, 1.0, 1.52368, 5.2026, 9.5549])
    period = np.array([87.969, 224.701, 365.256, 686.980, 4332.59, 10759.2])
    result = search(write_table(data, {"a [AU]": a, "P [day]": period}))
    assert (result["target"], result["symbols"]) == ("P [day]", {"a": "a [AU]"})
    np.testing.assert_allclose(value_of(result, {"a [AU]": a}), 365.25 * a**1.5, rtol=5e-3)
    write_table(data, {"a [AU]": a, "P [day]": 365.25 * a**1.5})
    (factor,) = search(data)["best"]["constants"]
    assert factor["value"] == pytest.approx(365.25)
    assert pint.Unit(factor["unit"]) == pint.Unit("day/astronomical_unit**1.5")


@pytest.mark.parametrize("size", [0, 0.02], ids=["exact", "noisy"])
def test_a_constant_with_a_unit_keeps_it_though_its_value_is_round(data, size):
    (x,) = uniform(1, low=0.1, high=20)
    write_table(data, {"c [mM]": x, "v [m/s]": 5 * x / (2 + x) + noise(60, size)})
    top, half = search(data, "--guess", "c0*c/(c1 + c)")["best"]["constants"]
    assert (top["unit"], half["unit"]) == ("m/s", "mM")
    assert [top["value"], half["value"]] == pytest.approx([5, 2], rel=size or 1e-12)


def test_celsius_in_a_header_gives_absolute_zero_and_the_gas_constant(data):
    celsius, volume = uniform(2) * [[40], [1]]
    pressure = 8.314 * (celsius + 273.15) / volume * (1 + noise(60, 0.01))
    best = search(write_table(data, {"T [°C]": celsius, "V [L]": volume, "p [kPa]": pressure}))[
        "best"
    ]
    (factor,) = best["constants"]
    assert "(T + 273.15)" in best["expression"] and factor["unit"] == "kPa*L/K"
    assert factor["value"] == pytest.approx(8.314, abs=3 * factor["standard_error"])


def test_strict_units_that_are_not_si(data, pipeline):
    x, z = uniform(2)
    columns = {"x": x, "z": z, "v": x / z / 3.6}
    result = search(write_table(data, columns), *pipeline, "--units", "x=km,z=hour,v=m/s")
    np.testing.assert_allclose(value_of(result, columns), columns["v"], rtol=1e-9)


def test_a_problem_file_with_celsius_and_a_declared_constant(data):
    celsius, volume = uniform(2) * [[30], [1]]
    columns = {"T": celsius, "V": volume, "p": 8.314 * (celsius + 273.15) / volume}
    write_table(data, columns)
    problem = data.with_name("gas.toml")
    problem.write_text(
        'data = "data.csv"\ndescription = "A gas in a cylinder"\noperators = "+,-,*,/"\n'
        '[columns]\nT = { unit = "°C", description = "temperature" }\n'
        'V = { unit = "L" }\np = { unit = "kPa" }\n'
        '[constants]\nnR = { unit = "J/K", low = 0, high = 100 }\n',
        encoding="utf-8",
    )
    result = search(problem)
    np.testing.assert_allclose(value_of(result, columns), columns["p"], rtol=1e-9)
    problem.write_text('data = "data.csv"\n[constants]\nk = { units = "m" }\n')
    assert "constants.k.units" in srframe("run", problem, status=2).stderr
