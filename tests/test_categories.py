"""Text columns as inputs, from the file to the exports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy
from commands import QUICK, noise, predictions, search, srframe, write_table
from scripted_llm import ScriptedLlm

import srframe as api
from srframe.expr import evaluate, parse
from srframe.problem.problem_file import load_problems
from srframe.select.levels import as_shifts

UPTAKE = Path(__file__).parents[1] / "examples" / "uptake.csv"
X = np.linspace(1, 4, 36)
SITE = np.tile(["north", "south", "west"], 12)
Y = (2 + 3 * (SITE == "west")) * X


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def uptake(tmp_path_factory):
    data = tmp_path_factory.mktemp("uptake") / "data.csv"
    data.write_bytes(UPTAKE.read_bytes())
    return search(data, "--max-candidates", 500)


def studied(columns, **options):
    (study,) = load_problems(write_table(Path("data.csv"), columns), **options)
    return study


def test_a_named_shape_takes_its_constants_from_two_categories(uptake):
    best = uptake["best"]
    assert best["law"] == "Michaelis-Menten" or "Monod" in best["law"]
    shifts = {
        c["meaning"].partition(" at ")[2]: c for c in best["constants"] if " at " in c["meaning"]
    }
    assert set(shifts) == {"strain=mutant B", "lighting=light"}
    for constant in shifts.values():
        assert abs(constant["value"] + 5) < 3 * constant["standard_error"]
    assert "[strain=mutant B]" in srframe("show", uptake["run"]).stdout
    page = Path(srframe("report", uptake["run"]).stdout.strip()).read_text(encoding="utf-8")
    assert "The effect of strain" in page and "The effect of nitrate" in page


def test_the_json_and_the_python_export_give_what_predict_gives(uptake):
    table, expected = pd.read_csv(UPTAKE), predictions(uptake["run"], UPTAKE)["prediction"]
    columns = {"nitrate": table["nitrate [mM]"]} | {
        symbol: 1.0 * (table[header] == level)
        for header, levels in uptake["categories"].items()
        for level, symbol in levels.items()
        if symbol
    }
    assert columns.keys() == uptake["symbols"].keys()
    function = sympy.lambdify(list(columns), sympy.sympify(uptake["best"]["expression"]))
    np.testing.assert_allclose(function(*columns.values()), expected)
    exec(srframe("export", uptake["run"]).stdout, scope := {})  # noqa: S102
    np.testing.assert_allclose(scope["predict"](*table.to_numpy().T[:3]), expected)
    with pytest.raises(KeyError, match="mutant C"):
        scope["predict"]("mutant C", "dark", 1.0)


def test_an_unseen_level_is_named_and_gets_no_prediction(uptake):
    new = {"strain": ["MUTANT B ", "mutant B", "mutant C", ""], "lighting": ["dark"] * 4}
    path = write_table(Path("new.csv"), new | {"nitrate": [3.0] * 4})
    first, second, *rest = predictions(uptake["run"], path, "--interval", 0.9)["prediction"]
    assert first == second > 0 and np.isnan(rest).all()
    said = srframe("predict", uptake["run"], path).stderr
    assert "no level 'mutant C'" in said and "(lines 4)" in said and "(lines 5)" in said


@pytest.mark.parametrize(
    ("header", "labels", "fault"),
    [
        ("name", [f"s{k}" for k in range(36)], "36 different labels"),
        ("Patient ID", SITE, "identifier"),
        ("comment", SITE, "remark"),
        ("unit", ["kg"] * 36, "the same in every row"),
        ("flag", ["a", "b", "", "", "", ""] * 6, "mostly empty"),
        ("sample", np.repeat(list("abcdefghijkl"), 3), "each setting"),
    ],
)
def test_identifiers_and_remarks_are_not_taken(header, labels, fault):
    study = studied({header: labels, "x": np.repeat(X[:12], 3), "y": Y})
    assert study.problem.names == ("x",) and fault in study.notes[0]


@pytest.mark.parametrize(
    ("labels", "levels", "rows"),
    [
        (["Male", "male ", "FEMALE", "Male", "FEMALE", "female"] * 6, ("FEMALE", "Male"), 36),
        (["AA", "Aa", "aa"] * 12, ("AA", "Aa", "aa"), 36),
        (["drug", "None", "diet"] * 12, ("none", "diet", "drug"), 36),
        (["", *["b", "a"] * 17, "a"], ("a", "b"), 35),
        (["A+", "A-", "0+"] * 12, ("0+", "A+", "A-"), 36),
    ],
)
def test_levels_as_people_type_them(labels, levels, rows):
    problem = studied({"kind": labels, "x": X, "y": Y}).problem
    assert (problem.categories[0].levels, len(problem)) == (levels, rows)
    assert len(problem.names) == 1 + (len(levels) if len(levels) > 2 else 1)


def test_numbers_are_labels_on_request_and_a_formula_may_name_levels():
    path = write_table(Path("data.csv"), {"batch": np.tile([10, 9, 30], 12), "x": X, "y": Y})
    assert api.fit(path, "k[batch]*x").constants == pytest.approx({"k_9": 2, "k_10": 2, "k_30": 5})
    for formula in ("(a + d*[batch=30])*x", "(a + d*batch_30)*x", "(a + d*[Batch == '30'])*x"):
        found = api.fit(path, formula, categories="batch").constants
        assert found == pytest.approx({"a": 2, "d": 3})
    for formula, cause in (("a*[batch=31]*x", "no level '31'"), ("a*batch*x", "is a category")):
        with pytest.raises(ValueError, match=cause):
            api.fit(path, formula, categories="batch")


def test_a_table_of_nothing_but_labels_is_read_for_a_test_and_a_prediction():
    data = write_table(Path("data.csv"), {"site": SITE, "y": Y / X + noise(36, 0.1)})
    test = write_table(Path("test.csv"), {"site": ["west", "east", "north"], "y": [5, 1, 2]})
    fit = srframe("fit", data, "--formula", "m[site]", "--test", test, "--json")
    result = json.loads(fit.stdout)
    assert result["test"]["rows"] == 2 and "no level 'east'" in fit.stderr
    Path("new.csv").write_text("note;site\nfar away;west\nnear;south\n", encoding="utf-8")
    np.testing.assert_allclose(
        predictions(result["run"], "new.csv")["prediction"], [5, 2], atol=0.1
    )


def test_a_pipeline_that_knows_nothing_of_levels_gets_them(tmp_path):
    data = write_table(tmp_path / "data.csv", {"site": SITE, "x": X, "y": Y + noise(36, 0.05)})
    with ScriptedLlm(["c0*x"]) as server:
        result = search(data, "--pipeline", "mci", "--llm", server.url, "--max-candidates", 20)
    assert "site_west" in result["best"]["expression"] and result["best"]["train"]["r2"] > 0.999


def test_a_run_with_levels_resumes(tmp_path):
    data = write_table(tmp_path / "data.csv", {"site": SITE, "x": X, "y": Y + noise(36, 0.05)})
    first = search(data, *QUICK)
    again = json.loads(srframe("resume", first["run"], "--json").stdout)
    assert (again["candidates"], again["categories"]) == (400, first["categories"])


@pytest.mark.parametrize("library", [pd, pl])
def test_the_estimator_takes_frames_with_labels(library, tmp_path):
    frame = library.DataFrame({"x": X, "site": SITE.tolist()})
    model = api.SymbolicRegressor(max_candidates=3100, n_jobs=1, out=tmp_path / "run").fit(frame, Y)
    assert model.n_features_in_ == 2 and model.run_.best.complexity == 7
    new = library.DataFrame({"x": [10.0, 10.0], "site": ["west", "north"]})
    np.testing.assert_allclose(api.SymbolicRegressor.load(tmp_path / "run").predict(new), [50, 20])
    np.testing.assert_allclose(model.predict_interval(new).upper, [50, 20])
    with pytest.raises(ValueError, match="no level 'east'"):
        model.predict(library.DataFrame({"x": [1.0], "site": ["east"]}))


def test_codes_in_an_array_and_a_categorical_type_are_labels():
    codes = np.tile([7.0, 1.0, 3.0], 12)
    quick = {"max_candidates": 1, "n_jobs": 1, "knowledge": "none", "guesses": "c0[x2]*x1"}
    table = np.c_[X, codes]
    by_name = api.SymbolicRegressor(categories=["x2"], **quick).fit(table, Y)
    np.testing.assert_allclose(by_name.predict(table), Y)
    assert (table[:, 1] == codes).all()
    frame = pd.DataFrame({"x1": X, "x2": pd.Categorical(codes.astype(int))})
    np.testing.assert_allclose(api.SymbolicRegressor(**quick).fit(frame, Y).predict(frame), Y)


def test_a_function_of_one_level_is_written_as_a_shift():
    problem = studied({"site": SITE, "x": X, "y": Y}).problem
    formula = problem.parse("c0*x*exp(c1*site_west)").transform(
        lambda n: n._replace(name="", value=0.5) if n.op == "constant" else n
    )
    shifted = as_shifts(problem, formula)
    assert shifted.operators == parse("a*(1 + b)").operators and len(shifted.constants) == 2
    np.testing.assert_allclose(evaluate(shifted, problem.columns), problem.predict(formula))
