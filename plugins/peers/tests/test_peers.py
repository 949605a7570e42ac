from dataclasses import replace

import numpy as np
import pytest
from pyoperon.sklearn import SymbolicRegressor
from srframe_peers import operon
from srframe_peers.contest import Answer, Contest, from_protected_prefix

from srframe.bench.judge import judge
from srframe.bench.results import Conditions
from srframe.bench.suites import load_problem
from srframe.core import RunOptions
from srframe.expr import evaluate, parse
from srframe.problem.problem import Problem
from srframe.runs import solve


def run(name, problem, candidates, **settings):
    settings = {f"proposer.{key}": value for key, value in settings.items()}
    return solve(
        problem, RunOptions(pipeline=name, max_candidates=candidates, jobs=1, settings=settings)
    )


def test_operon_recovers_a_law_in_si_magnitudes():
    instance = load_problem("feynman/I.25.13", conditions=Conditions())
    problem = instance.problem
    in_si = replace(problem, X=problem.X * [1e-19, 1e-12], y=problem.y * 1e-7)
    result = run("operon", in_si, 4000, population_size=200)
    assert judge(result.best.expression, instance.truth, refit=True).recovered
    assert result.notes["float32"]
    seconds, candidates = result.notes["exact_after"]
    assert 0 < seconds < result.seconds
    assert candidates < result.candidates == 4000


def test_operons_trees_are_read_as_operon_evaluates_them():
    X = np.random.default_rng(0).uniform(1, 2, (30, 2))
    symbols = "add,sub,mul,div,pow,square,sqrt,exp,log,sin,tanh,constant,variable"
    model = SymbolicRegressor(symbols, generations=2, population_size=100, random_state=1)
    model.fit(X, X[:, 0] ** X[:, 1])
    names = dict(zip(model.variables_, ["X1", "X2"], strict=True))
    agree = []
    for individual in model.individuals_:
        theirs = model.evaluate_model(individual.Genotype, X)
        formula, _ = operon.read_tree(individual.Genotype, names)
        ours = evaluate(formula, {"X1": X[:, 0], "X2": X[:, 1]})
        if np.isfinite(theirs).all():
            agree.append(np.allclose(ours, theirs, rtol=1e-3, atol=1e-4))
    assert len(agree) > 50
    assert np.mean(agree) > 0.95  # Float32 loses a few to cancellation.


@pytest.mark.parametrize(
    ("name", "track", "candidates", "settings"),
    [
        ("gplearn", "data", 3000, {"population_size": 300}),
        ("physo", "units", 300, {"batch_size": 40, "constants": 0}),
    ],
)
def test_peers_recover_a_product(name, track, candidates, settings):
    instance = load_problem("feynman/I.14.3", conditions=Conditions(track=track))
    problem = replace(instance.problem, operators=("+", "-", "*", "/"))
    result = run(name, problem, candidates, **settings)
    assert judge(result.best.expression, instance.truth, "float32" in result.notes).recovered


def test_the_network_learns_and_is_written_out_whole():
    instance = load_problem("feynman/I.12.11", conditions=Conditions(track="units", rows=300))
    formula = run("network", instance.problem, 1000, hidden_units=16).best.expression
    test = instance.tests["test"]
    predictions = evaluate(formula, dict(zip(instance.problem.names, test.X.T, strict=True)))
    assert np.var(predictions - test.y) < 0.01 * test.y.var()
    assert sum(node.op == "tanh" for node in formula.walk()) == 16


def test_an_answer_is_neither_improved_nor_replaced(monkeypatch):
    poor = parse("1.25*X1 + 40.5*X1 + 100.5")
    monkeypatch.setattr(operon, "search", lambda *_: Answer(poor, 7))
    X = np.linspace(1, 2, 20)[:, None]
    result = run("operon", Problem.from_arrays(X, 3 * X[:, 0]), 100)
    assert str(result.best.expression) == "1.25*x1 + 40.5*x1 + 100.5"


@pytest.mark.parametrize(
    ("tokens", "formula"),
    [
        (["sqrt", "X1"], "sqrt(X1)"),
        (["log", "sub", "X1", 5.0], "log(Abs(X1 - 5))"),
        (["mul", "X1", "div", "X1", "sub", "X1", "X1"], "X1*1"),
    ],
)
def test_protection_is_written_out_where_it_acts(tokens, formula):
    X = np.linspace(1, 2, 5)[:, None]
    contest = Contest(X, X[:, 0], (), 1, 1, 0, 1, None, float)
    assert str(from_protected_prefix(tokens, contest)) == formula
