import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from formulas import NAMES, agrees, table_of
from scripted_llm import ScriptedLlm, error

from srframe.core import RunOptions
from srframe.expr import Operator, parse
from srframe.llm import LlmError
from srframe.problem.problem import Problem, Variable
from srframe.runs import solve

HARD = "sin(x*y + 2.2*z)*exp(cos(3.1*x)/z) + y**x"


def found(problem, candidates=40_000, **options):
    return solve(problem, RunOptions(max_candidates=candidates, **{"jobs": 1, **options}))


@pytest.mark.parametrize(
    ("truth", "candidates"),
    [
        ("6.1*x**2*sqrt(y)/z", 5),
        ("(x*y + 0.4)/(z + 1.3*x*x)", 5_000),
        ("2.3*y*exp(-0.8*x)*cos(4.1*z + 0.5)", 40_000),
        ("x/(0.7 + y) + 0.6*log(1 + 2.2*z)", 40_000),
        ("y*tanh(0.9*x/z)", 40_000),
    ],
)
def test_laws_are_recovered_exactly(truth, candidates):
    result = found(table_of(truth), candidates)
    assert result.stop_reason == "exact"
    assert agrees(result.best.expression, truth)
    assert result.best.size <= parse(truth).size + 3


@pytest.mark.parametrize("seed", range(3))
def test_three_inputs_are_found_among_five_hundred(seed):
    X = np.random.default_rng(seed).uniform(-2, 2, (300, 500))
    y = X[:, 470] ** 2 + 1.3 * X[:, 203] * np.exp(0.5 * X[:, 88])
    result = found(Problem.from_arrays(X, y))
    assert result.stop_reason == "exact"
    assert result.best.expression.variables == {"x471", "x204", "x89"}


def test_ranked_edits_beat_random_edits_of_the_same_kinds():
    problem, solved = table_of("x*y/(1 + 0.3*z**2) + 0.5*sin(3*x)"), {}
    for luck in (2, 4000):
        settings = {"proposer.mix": {"luck": luck, "regrowths": 0}, "proposer.shrunk": 0}
        runs = (found(problem, 5000, knowledge="none", settings=settings, seed=k) for k in range(3))
        solved[luck] = sum(run.stop_reason == "exact" for run in runs)
    assert solved[2] >= solved[4000] + 2


def test_si_magnitudes_give_the_same_structure():
    plain = table_of("x*exp(-2.9/y)")
    result = found(replace(plain, X=plain.X * [1e-19, 1e4, 1e30], y=plain.y * 1e23))
    assert str(result.best.expression) == "1e+42*x*exp(-29000/y)"


def test_noise_ends_in_the_true_form():
    result = found(
        table_of("2.4*x*y/(0.8 + y)", rows=200, noise=0.01),
        600_000,
        settings={"proposer.patience": 3},
    )
    assert result.stop_reason == "noise_floor"
    assert result.best.size <= 9
    assert agrees(result.best.expression, "2.4*x*y/(0.8 + y)", rtol=0.01)


def test_three_inputs_are_found_among_fifty():
    names = [f"x{k}" for k in range(50)]
    result = found(table_of("x7*x31 + 2*sin(2*x44)", names=names, rows=300), 100_000)
    assert agrees(result.best.expression, "x7*x31 + 2*sin(2*x44)", names=names)


@pytest.mark.parametrize(
    "operators", [("+", "*"), ("+", "-", "*", "/"), ("*", "exp"), ("-", "sin")]
)
def test_only_the_given_operators_are_used(operators):
    problem = table_of("x*x*y - 2*z", operators=operators)
    result = found(problem, 5000)
    allowed = {*problem.operators, *(["neg"] if "-" in operators else [])}
    assert all(entry.expression.operators <= allowed for entry in result.front)
    assert (result.stop_reason == "exact") == ("+" in operators)


def test_operators_without_sums_and_products_still_search():
    result = found(table_of("sin(x) - y", operators=("-", "sin")), 5000)
    assert str(result.best.expression) == "sin(x) - y"


@pytest.mark.parametrize("loss", [None, "robust"])
def test_outliers_are_not_fitted(loss):
    problem = table_of("x*y", rows=120, loss=loss)
    problem.y[:6] += 30
    assert str(found(problem, 10_000).best.expression) == "x*y"


def test_a_custom_operator_is_searched():
    bump = Operator("bump", formula="1/(1 + a**4)")
    problem = table_of("y/(1 + (0.6*x)**4)", operators=("*", "+"), custom_operators=(bump,))
    assert agrees(found(problem).best.expression, "y/(1 + (0.6*x)**4)")


@pytest.mark.parametrize(
    ("truth", "is_possible"), [("x*x/z*exp(-0.4*y/x)", True), ("x/z + y", False)]
)
def test_strict_units_are_obeyed(truth, is_possible):
    table = table_of(truth)
    inputs = tuple(
        Variable(name, unit=unit) for name, unit in zip(NAMES, ("m", "m", "s"), strict=True)
    )
    problem = Problem(table.X, table.y, inputs, Variable("d", unit="m**2/s"), strict_units=True)
    result = found(problem, 10_000)
    assert all(problem.objection(entry.expression) is None for entry in result.front)
    assert agrees(result.best.expression, truth) == is_possible


def test_groups_share_one_form():
    table, groups = table_of("x", rows=240), np.arange(240) % 4
    y = (1 + groups) * table.X[:, 1] * np.exp(-(0.3 + 0.2 * groups) * table.X[:, 0])
    result = found(replace(table, y=y, groups=groups), 20_000)
    assert result.stop_reason == "exact"
    assert result.best.size <= 9


def test_the_front_depends_on_the_seed_and_not_on_threads():
    problem = table_of(HARD)
    one, two, other = (
        found(problem, 12_000, jobs=jobs, seed=seed).front
        for jobs, seed in ((1, 0), (2, 0), (1, 1))
    )
    assert one == two
    assert one != other


def test_a_guess_is_grown():
    problem, guess = table_of(HARD), "sin(x*y + 2.2*z)*exp(cos(3.1*x)/z) + c0*x**c1*y**c2"
    assert found(problem, 10_000).stop_reason != "exact"
    assert found(problem, 10_000, guesses=(guess,)).stop_reason == "exact"


def test_a_models_formulas_are_grown():
    with ScriptedLlm(lambda request: "sin(x*y + 2.2*z)*exp(cos(3.1*x)/z) + c0*y") as server:
        result = found(table_of(HARD), 2_000_000, llm=server.url, model="scripted")
    assert result.notes["llm"]["accepted"] > 0
    assert agrees(result.best.expression, HARD)


def test_a_model_that_never_answers_is_reported_after_a_stop_at_the_noise_floor():
    with (
        ScriptedLlm(error(503, "overloaded")) as server,
        pytest.raises(LlmError, match="overloaded"),
    ):
        settings = {"llm.retries": 1000, "proposer.patience": 1}
        found(table_of("x", noise=0.1), 10**7, llm=server.url, settings=settings)


def test_islands_on_a_cluster_do_not_depend_on_its_size():
    distributed = pytest.importorskip("distributed")
    truth, results = "x/(0.7 + y) + 0.6*exp(-z)", []
    for workers in (1, 2):
        with distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster:
            options = {
                "scheduler": cluster.scheduler_address,
                "settings": {"engine.cluster_searches": 2},
            }
            results.append(found(table_of(truth), 20_000, **options))
    assert [each[:2] for each in results[0].front] == [each[:2] for each in results[1].front]
    assert agrees(results[0].best.expression, truth)


def test_torch_is_not_imported():
    script = (
        "import sys, numpy as np, srframe\n"
        "X = np.random.default_rng(0).uniform(1, 2, (50, 2))\n"
        "srframe.SymbolicRegressor(max_candidates=3000).fit(X, np.sin(5 * X.prod(1)))\n"
        "print('torch' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "False\n"
    )
