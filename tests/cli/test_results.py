"""Validation, intervals, predictions and the report."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.special
from commands import (
    QUICK,
    RandomSums,
    noise,
    predictions,
    search,
    srframe,
    uniform,
    value_of,
    write_table,
)
from scipy.optimize import curve_fit


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data.csv"


def test_a_split_in_time_keeps_the_latest_rows_from_the_search(data):
    t = np.random.default_rng(0).permutation(100) / 10
    y = 2.3719 * t + 0.6183 + 50 * (t >= 8)
    write_table(data, {"t": t, "y": y})
    result = search(data, *QUICK, "--split", "time", "--split-by", "t")
    assert result["best"]["validation"]["rmse"] == pytest.approx(50)
    assert result["best"]["train"]["rows"] == 100
    refitted = np.polyval(np.polyfit(t, y, 1), t)
    np.testing.assert_allclose(value_of(result, {"t": t}), refitted, atol=1e-6)


def test_a_split_by_group_holds_out_whole_groups(data):
    (x,) = uniform(1)
    site = np.arange(60) % 5
    write_table(data, {"site": site, "x": x, "y": x * (1 + site) + noise(60, 0.01)})
    shared = search(data, *QUICK, "--split", "group", "--split-by", "site")
    assert list(shared["symbols"]) == ["x"] and shared["best"]["validation"]["rows"] == 12
    own = search(data, *QUICK, "--split", "group", "--group", "site")["best"]
    assert own["validation"]["rmse"] < 0.02 and own["train"]["rmse"] < 0.02
    assert all(len(values) == 5 for values in own["group_constants"].values())


def test_a_random_split_gives_errors_along_the_front_and_the_reason(data):
    (x,) = uniform(1, 200)
    write_table(data, {"x": x, "y": x**3 + noise(200, 0.3)})
    result = search(data, *QUICK, "--validation", 0.25)
    assert all(entry["validation"]["rows"] == 50 for entry in result["front"])
    assert result["best"]["validation"]["rmse"] == pytest.approx(0.3, rel=0.3)
    assert "validation" in result["reason"] and not result["warnings"]


def test_the_refit_after_validation_still_ignores_outliers(data):
    (x,) = uniform(1, 200)
    y = 2.37 * x + noise(200, 0.01) + 30 * (np.arange(200) % 40 == 0)
    options = ("--validation", 0.3, "--max-candidates", 500)
    result = search(write_table(data, {"x": x, "y": y}), *options)
    np.testing.assert_allclose(value_of(result, {"x": x}), 2.37 * x, atol=0.01)
    assert "ignores 5 outlying" in result["reason"]


@pytest.mark.parametrize(("slope", "words"), [(0, "a constant"), (3, "a straight line")])
def test_it_says_when_nothing_beats_a_baseline(data, slope, words):
    (x,) = uniform(1, 200)
    run = search(write_table(data, {"x": x, "y": 5 + slope * x + noise(200, 0.3)}), *QUICK)["run"]
    assert f"beats {words}" in srframe("show", run).stdout


@pytest.mark.parametrize(("power", "is_line"), [(1, True), (3, False)])
def test_outliers_do_not_decide_whether_a_line_is_as_good(data, power, is_line):
    (x,) = uniform(1, 200)
    y = 2 * x**power + noise(200, 0.05) + 300 * (np.arange(200) % 15 == 0)
    result = search(write_table(data, {"x": x, "y": y}), *QUICK, "--loss", "absolute")
    assert any("straight line" in text for text in result["warnings"]) == is_line


@pytest.mark.parametrize("rows", [2, 3, 15])
def test_the_answer_is_never_worse_than_the_mean(data, rows):
    (x,) = uniform(1, rows)
    result = search(write_table(data, {"x": x, "y": 1.1 + noise(rows, 0.8)}))
    assert result["best"]["train"]["r2"] > -1e-9


def test_a_constant_inside_the_gamma_function_has_a_standard_error(data):
    (x,) = uniform(1)
    y = scipy.special.gamma(1.37 * x) + noise(60, 0.01)
    write_table(data, {"x": x, "y": y})
    fitted = json.loads(srframe("fit", data, "--formula", "gamma(k*x)", "--json").stdout)
    _, covariance = curve_fit(lambda x, k: scipy.special.gamma(k * x), x, y, [1.37])
    assert fitted["standard_errors"]["k"] == pytest.approx(covariance.item() ** 0.5, rel=1e-4)


@pytest.mark.parametrize("power", [0, 1], ids=["constant noise", "relative noise"])
def test_intervals_cover_new_rows_at_both_ends(data, power):
    (x,) = uniform(1, 4400, 1, 5)
    y = x**3 + noise(4400, 0.05) * x ** (3 * power)
    run = search(write_table(data, {"x": x[:400], "y": y[:400]}), *QUICK)["run"]
    found = predictions(run, write_table(data, {"x": x[400:]}), "--interval", 0.9)
    is_covered = (found["lower"] < y[400:]) & (y[400:] < found["upper"])
    for half in (x[400:] < 3, x[400:] >= 3):
        assert is_covered[half].mean() == pytest.approx(0.9, abs=0.05)


def test_predict_keeps_every_row_and_marks_the_doubtful_ones(data):
    (x,) = uniform(1)
    run = search(write_table(data, {"x [m]": x, "y": 2 * x + 1}), *QUICK)["run"]
    write_table(data, {"note": ["min", "mean", "max"], "x": [2, "", 10]})
    found = predictions(run, data, "--interval", 0.95)
    np.testing.assert_allclose(found["prediction"], [5, np.nan, 21])
    assert found["outside"].tolist() == [0, 0, 1]
    assert "range in 1 of 3 rows (lines 4)" in srframe("predict", run, data).stderr
    assert predictions(run, data, "--index", 0)["prediction"][0] == pytest.approx(
        np.mean(2 * x + 1)
    )
    write_table(data, {"x [km]": [2]})
    assert "Convert that column to m" in srframe("predict", run, data, status=2).stderr


def test_a_models_explanations_are_marked_and_stay_text(data, monkeypatch):
    part = {"name": "drag", "formula": "0.123456789012*x", "unit": "N", "model_written": True}
    notes = {
        "parts": {"formula": "drag", "parts": [part | {"explanation": "[red]<b>Slows\x1b[2J it"}]},
        "commentary": {"formula": "x", "text": "It grows."},
    }
    monkeypatch.setattr(RandomSums, "close", lambda self: self.context.notes.update(notes))
    (x,) = uniform(1)
    run = search(write_table(data, {"x": x, "y": x}), *QUICK)["run"]
    shown = srframe("show", run).stdout
    assert "drag = 0.123457*x [N]: [red]<b>Slows [2J it (model-written)" in shown
    html = Path(srframe("report", run).stdout.strip()).read_text(encoding="utf-8")
    assert "&lt;b&gt;Slows" in html and "It grows. (model-written)" in html


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    (x,) = uniform(1)
    columns = {"<script>document.title='run'</script> $\\frac": x, "<i>y": x**3 + noise(60, 0.1)}
    data = write_table(tmp_path_factory.mktemp("report") / "data.csv", columns)
    run = search(data, *QUICK, "--validation", 0.2, "--test", data)["run"]
    srframe("report", run, "--out", data.with_name("page.html"))
    return data.with_name("page.html")


def test_the_report_is_self_contained_and_names_stay_text(page):
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html and "<i>" not in html and "&lt;script&gt;" in html
    sources = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert all(source.startswith(("data:", "#")) for source in sources)
    fit = ElementTree.fromstring(re.search(r"<svg.*?</svg>", html, re.S)[0])
    assert "<i>y" in fit.itertext()


def test_a_browser_typesets_the_report_and_draws_its_figures(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium")
    probe = page.with_name("probe.html")
    probe.write_text(
        '<iframe src="page.html" width="1000"></iframe><script>onload = () => {'
        "const all = tag => [...frames[0].document.querySelectorAll(tag)];"
        "const [base, power] = [...all('msup')[0].children].map(e => e.getBoundingClientRect());"
        "const drawn = () => all('svg path').filter(e => e.getBoundingClientRect().width)"
        ".map(e => e.getAttribute('d')).join();"
        "const before = drawn(); all('input:not(:checked)')[0].click();"
        "document.title = [all('svg').filter(e => e.getBoundingClientRect().height > 100).length,"
        "drawn() != before, power.bottom < base.bottom, all('script, i').length]}</script>"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    shown = subprocess.run([*command, probe.as_uri()], capture_output=True, text=True, timeout=120)
    assert "<title>4,true,true,0</title>" in shown.stdout
