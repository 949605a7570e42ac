"""`run`, `fit`, `predict` and `--test` on tables that differ from a plain CSV."""

import gzip
import json
import os
import subprocess

import numpy as np
import pytest
from commands import PROGRAM, QUICK, predictions, search, srframe, uniform, write_table
from typer.testing import CliRunner

from srframe.cli.app import app

(X,) = uniform(1)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data.csv"


def holding(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def test_each_command_reads_standard_input(data):
    text, out = write_table(data, {"x": X, "y": 2 * X}).read_bytes(), data.with_name("run")

    def piped(content, *arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), content)
        assert result.exit_code == 0, result.output
        return result.stdout

    assert json.loads(piped(text, "run", "-", *QUICK, "--out", out, "--json"))["rows"] == 60
    fitted = piped(gzip.compress(text), "fit", "-", "--formula", "k*x", "--json")
    assert json.loads(fitted)["constants"]["k"] == pytest.approx(2)
    assert float(piped(b"x\n4\n", "predict", out, "-").split()[1]) == pytest.approx(8)


def test_each_command_takes_an_encoding_and_missing_values(data):
    holding(data, "µ,y\n1,2\n2,4\n3,0\n0,5\n4,8\n", "cp1252")
    options = ("--encoding", "cp1252", "--missing", "0")
    result = search(data, *QUICK, *options, "--test", data)
    assert result["rows"] == result["best"]["test"]["rows"] == 3
    found = predictions(result["run"], data, *options)["prediction"]
    np.testing.assert_allclose(found, [2, 4, 6, np.nan, 8])
    assert "y = 2*" in srframe("fit", data, "--formula", "k*µ", *options).stdout


def test_a_code_is_judged_by_the_training_range_too(data):
    near = search(write_table(data, {"x": X, "y": 2 * X}), *QUICK)["run"]
    wide = search(write_table(data, {"x": -500 * X, "y": -1000 * X}), *QUICK)["run"]
    holding(data, "x\n-999\n")
    assert np.isnan(predictions(near, data)["prediction"]).all()
    assert predictions(near, data, "--missing", "none")["prediction"] == pytest.approx(-1998)
    assert predictions(wide, data)["prediction"] == pytest.approx(-1998)


@pytest.mark.parametrize("header", ["x [m]", "x"])
def test_another_unit_than_in_training_is_refused(data, header):
    units = () if "[" in header else ("--units", "x=m,y=m")
    run = search(write_table(data, {header: X, "y": 2 * X}), *QUICK, *units)["run"]
    for text in (
        "x\n1.5 cm\n2 cm", "x\n1.5cm\n2cm", "x [m]\n1.5 cm\n2 cm", "x,z\n1.5 cm,1\n2 m,1",
        "x,z\n1,1\n2 cm,1\n3,1", "x (cm)\n1.5", "x [beans]\n1.5", "x\ncm\n1.5", "x\n1\n2 cm\n3",
    ):  # fmt: skip
        assert "to m." in srframe("predict", run, holding(data, text), status=2).stderr, text
    for text in ("x\n1.5 m\n\n2 m", "x [metre]\n1.5\n\n2"):
        found = predictions(run, holding(data, text))["prediction"]
        np.testing.assert_allclose(found, [3, np.nan, 4])


def test_letter_case_counts_in_a_unit_only_where_it_changes_the_size(data):
    run = search(write_table(data, {"power [mW]": X, "arm [m]": X[::-1], "y": X * X[::-1]}))["run"]
    found = predictions(run, holding(data, "power [mW],ARM [M]\n2,3"))["prediction"]
    assert found == pytest.approx(6)
    refused = srframe("predict", run, holding(data, "POWER [MW],ARM [M]\n2,3"), status=2)
    assert "to mW" in refused.stderr


def test_later_dates_count_from_the_first_in_training(data):
    days = np.datetime64("2024-03-01") + np.arange(20)
    test = write_table(data.with_name("test.csv"), {"date": days[9:], "y": 3 * np.arange(9, 20)})
    result = search(
        write_table(data, {"date": days, "y": 3 * np.arange(20)}), *QUICK, "--test", test
    )
    assert "days since 2024-03-01" in result["data_notes"][0]
    assert result["best"]["test"]["r2"] == pytest.approx(1)
    found = predictions(
        result["run"], holding(data, "Date\n31.03.2024 12:00\n\n01.04.2024 00:00\n")
    )
    np.testing.assert_allclose(found["prediction"], [91.5, np.nan, 93])
    assert (
        "holds no dates"
        in srframe("predict", result["run"], holding(data, "date\n45383\n"), status=2).stderr
    )
    fitted = json.loads(srframe("fit", test, "--formula", "a + b*date", "--json").stdout)
    assert fitted["constants"] == pytest.approx({"a": 27, "b": 3})


def test_units_are_read_as_they_are_typed(data):
    force, arm = uniform(2)
    write_table(data, {"F (N)": force, "r (m)": arm, "M (Nm)": force * arm})
    assert search(data, "--units", "M=Nm")["best"]["expression"] == "F*r"
    write_table(data, {"s": force, "t": arm, "v": force / arm})
    result = search(data, "--units", "s=m,t=s,v=ms-1")
    assert result["best"]["expression"] == "s/t" and "1/ms" in result["data_notes"][0]


def test_output_is_utf_8_whatever_the_code_page(data):
    run = search(write_table(data, {"密度": X, "y": 2 * X}), *QUICK)["run"]
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run([*PROGRAM, "show", run], env=environment, capture_output=True, check=True)
    assert "密度" in done.stdout.decode()
