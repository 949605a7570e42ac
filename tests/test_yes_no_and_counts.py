"""Targets that are answers or counts, against scikit-learn's fits and measures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import predictions, search, srframe, write_table
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import srframe as api
from srframe.problem.problem_file import load_problems

RNG = np.random.default_rng(0)
X = RNG.uniform(-3, 3, 240)
YES = RNG.random(240) < 1 / (1 + np.exp(-1 - 1.5 * X))
QUICK = {"max_candidates": 40, "n_jobs": 1, "settings": {"finish.steps": "refit"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("header", "no", "yes", "options"),
    [
        ("ok", "No", "Yes", {}),
        ("ok", "FALSE", "TRUE", {}),
        ("ok", "0", "1", {}),
        ("diagnosis", "benign", "malignant", {}),
        ("fate", "alive", "dead", {"target": "fate"}),
        ("ok", "-1", "1", {"loss": "bernoulli"}),
    ],
)
def test_a_yes_no_target_is_recognised(header, no, yes, options):
    data = write_table(Path("data.csv"), {"z": X**2, "x": X, header: np.where(YES, yes, no)})
    (study,) = load_problems(data, **options)
    assert (study.problem.loss, study.problem.outcomes) == ("bernoulli", (no, yes))
    assert (study.problem.y == YES).all()


def test_other_labels_in_the_last_column_are_an_input_and_three_are_no_target():
    data = write_table(Path("a.csv"), {"x": X, "y": X**2, "sex": np.where(YES, "f", "m")})
    assert load_problems(data)[0].problem.names == ("x", "sex_m")
    answers = ["maybe", *np.where(YES, np.resize(["yes", "Y", "YES"], 240), "no")[1:]]
    data = write_table(Path("b.csv"), {"x": X, "ok": answers})
    assert "'maybe'" in srframe("run", data, status=2).stderr
    assert (load_problems(data, missing="maybe")[0].problem.y == YES[1:]).all()


def test_probabilities_and_measures_equal_those_of_scikit_learn(tmp_path):
    data = write_table(tmp_path / "data.csv", {"x": X, "ok": np.where(YES, "yes", "no")})
    result = search(data, "--max-candidates", 300, "--test", data, "--validation", 0.2)
    chances = predictions(result["run"], data)["prediction"]
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(X[:, None], YES)
    np.testing.assert_allclose(chances, peer.predict_proba(X[:, None])[:, 1], atol=1e-5)
    assert result["outcomes"] == {"no": "no", "yes": "yes"}
    assert "probability of yes" in result["noise_description"]
    assert "approximation" not in result["reason"]
    measures = [result["best"]["test"][name] for name in ("log_loss", "accuracy", "auc")]
    assert measures == pytest.approx(
        [
            metrics.log_loss(YES, chances),
            metrics.accuracy_score(YES, chances > 0.5),
            metrics.roc_auc_score(YES, chances),
        ]
    )
    assert "Validation: log-loss" in srframe("show", result["run"]).stdout
    page = Path(srframe("report", result["run"]).stdout.strip()).read_text(encoding="utf-8")
    assert "probability that ok is yes" in page
    loaded = api.SymbolicClassifier.load(result["run"])
    assert (loaded.predict(pd.DataFrame({"x": [-3.0, 3.0]})) == ["no", "yes"]).all()


@pytest.mark.parametrize("formula", ["1/(1 + exp(-a - b*x))", "exp(a + b*x)/(exp(a + b*x) + 1)"])
def test_a_given_logistic_curve_is_fitted_by_maximum_likelihood(formula):
    x = np.append(X, 100)  # Its probability rounds to 1.
    found = api.fit({"x": x, "ok": np.append(YES, True)}, formula, jobs=1)
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(X[:, None], YES)
    assert found.constants == pytest.approx({"a": peer.intercept_[0], "b": peer.coef_[0, 0]}, 1e-4)


@pytest.mark.parametrize("size", [1e6, 2])
def test_counts_get_their_mean_rate_however_widely_they_scatter(size):
    rates = 20 * np.exp(0.5 * X)
    counts = np.random.default_rng(1).negative_binomial(size, size / (size + rates))
    data = write_table(Path("data.csv"), {"x": X, "n": counts})
    result = json.loads(srframe("fit", data, "--formula", "exp(a + b*x)", "--json").stdout)
    peer = PoissonRegressor(alpha=0, tol=1e-10).fit(X[:, None], counts)
    assert result["constants"] == pytest.approx({"a": peer.intercept_, "b": peer.coef_[0]}, 1e-5)
    assert "is a count" in result["noise_description"]
    deviance = metrics.mean_poisson_deviance(counts, peer.predict(X[:, None]))
    assert result["train"]["deviance"] == pytest.approx(deviance)


@parametrize_with_checks([api.SymbolicClassifier(**QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_simpler_formula_stands_in_where_the_classifiers_has_no_value():
    x = np.exp(X)[:, None]
    model = api.SymbolicClassifier(guesses="sigmoid(c0 + c1*log(x1))", **QUICK).fit(x, YES)
    assert "log" in str(model.sympy())
    with pytest.warns(UserWarning, match="no value in 1 of 2 rows"):
        chances = model.predict_proba([[-1.0], [20.0]])[:, 1]
    assert 0 < chances[0] < 0.95 < chances[1]
