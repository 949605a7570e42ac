from dataclasses import replace

import numpy as np
import pytest
from formulas import agrees, table_of

from srframe.core import Engine, Pipeline, Proposer, RunOptions, assemble
from srframe.select.finish import finish


def finished(problem, *forms, **settings):
    """The answer of a search that comes upon these forms, and knows no standard shapes."""
    batches = iter([list(map(problem.parse, forms))])

    class Recital(Proposer):
        def propose(self):
            return next(batches, None)

    options = RunOptions(knowledge="none", settings={"calibrator.starts": 32, **settings})
    engine = Engine(assemble(problem, options, pipeline=Pipeline(Recital)))
    with engine.running():
        engine.search()
        return finish(engine)


@pytest.mark.parametrize(
    ("truth", "found", "tidy"),
    [
        ("x + y/2", "c0*x*(1 + c1*y/x)", "x + y/2"),
        ("x*cos(y)", "x**c0*sin(y + c1)*c2 + c3*z", "x*cos(y)"),
        ("2.3*(x - y)**2", "c0*x*x + c1*x*y + c2*y*y", "2.3*(x - y)**2"),
        ("x/(4*pi*y**2)", "c0*x**c1*y**c2*z**c3", "x/(4*pi*y**2)"),
        ("1.7*x/(0.6 + x)", "1/(c0 + c1/x)", "1.7*x/(x + 0.6)"),
        ("y*tanh(0.9*x)", "c0*y/(1 + exp(c1*x)) - y", "y*tanh(0.9*x)"),
        ("z*y**x", "z*exp(c0*x*log(y))", "z*y**x"),
        ("z*log(x/y)", "c0*z*log(x) + c1*z*log(y)", "z*log(x/y)"),
    ],
)
def test_exact_formulas_come_out_as_a_person_writes_them(truth, found, tidy):
    assert str(finished(table_of(truth), found).best.expression) == tidy


@pytest.mark.parametrize("seed", range(4))
def test_noise_buys_no_terms(seed):
    problem = table_of("2.37*x*y**1.5", noise=0.03, seed=seed)
    best = finished(problem, "c0*x**c1*y**c2 + c3*z + c4*sin(c5*x) + c6").best
    assert best.size == 7
    assert agrees(best.expression, "2.37*x*y**1.5", rtol=0.01)


def test_an_exponent_that_is_not_simple_stays():
    best = finished(table_of("2.37*x**1.45", noise=0.002), "c0*x**c1").best
    assert [leaf.value for leaf in best.expression.constants] == pytest.approx(
        [2.37, 1.45], rel=0.01
    )


def test_a_large_table_overrules_what_a_sample_would_snap():
    best = finished(table_of("2.37*x**1.501", rows=400_000, noise=0.02), "c0*x**c1").best
    assert best.expression.constants[-1].value == pytest.approx(1.501, abs=4e-4)


def test_a_pole_beside_a_typing_error_does_not_hide_it():
    problem = table_of("2.37*x*y", rows=40, noise=0.01)
    problem = replace(problem, y=problem.y + 25 * (np.arange(40) == 7))
    pole = problem.columns["z"][7] - 1e-5
    outcome = finished(problem, f"c0*x*y + c1/(z - {float(pole)!r})")
    assert outcome.best.size == 5 and np.flatnonzero(outcome.outliers).tolist() == [7]


def test_relative_noise_is_recognised():
    clean = table_of("0.7*exp(4*x)")
    noisy = replace(clean, y=clean.y * np.random.default_rng(0).normal(1, 0.05, len(clean)))
    outcome = finished(noisy, "c0*exp(c1*x)")
    assert outcome.noise.name == "relative"
    assert agrees(outcome.best.expression, "0.7*exp(4*x)", 1, 3, rtol=0.02)
    assert finished(table_of("0.7*exp(x)", noise=0.02), "c0*exp(c1*x)").noise.name == "absolute"


def test_a_few_outliers_are_left_out_of_the_fit():
    problem = table_of("2.37*x + y", noise=0.001)
    problem.y[::50] += 40
    outcome = finished(problem, "c0*x + c1*y", "c0*x")
    assert np.flatnonzero(outcome.outliers).tolist() == [0, 50, 100, 150]
    assert agrees(outcome.best.expression, "2.37*x + y", rtol=0.002)


def test_a_pole_inside_the_data_counts_against_a_formula():
    problem = table_of("x + 0.00004/(y - 2)", rows=60, noise=0.0003)
    guesses = ("c0*x", "x + c0/(y - 2)")
    assert "y" in finished(problem, *guesses, **{"finish.choose": "loss"}).best.expression.variables
    assert finished(problem, *guesses).best.expression.variables == {"x"}


def test_small_gains_count_only_where_the_errors_are_misfit():
    guesses = ("c0*x", "c0*x + c1*y**2/(z + x)")
    problem = table_of("2.37*x + 0.09*y**2/(z + x)", noise=0.03)
    assert finished(problem, *guesses).best.expression.variables == {"x"}
    misfit = table_of("2.37*x + 0.09*y**2/(z + x) + 0.2*sin(23*x)")
    outcome = finished(misfit, *guesses)
    assert "approximation" in outcome.reason and "y" in outcome.best.expression.variables


def test_growth_refines_any_pipelines_answer():
    problem = table_of("x*y/(1 + 0.3*z)")
    assert not agrees(finished(problem, "c0*x*y").best.expression, "x*y/(1 + 0.3*z)")
    assert agrees(
        finished(problem, "c0*x*y", **{"finish.growth": 8}).best.expression, "x*y/(1 + 0.3*z)"
    )
