"""Whole runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from srframe.core import Engine, Progress, assemble
from srframe.errors import InputError
from srframe.expr import Constant, parse
from srframe.runs import solve, storage

HARD = "sin(91*a*b)"
SHORT_EVOLUTIONS = {"proposer.batch_size": 60, "proposer.epochs": 6, "proposer.sac.patience": 1}


def assert_recovered(result, problem):
    assert result.stop_reason == "exact"
    assert problem.objection(result.best.expression) is None
    assert problem.predict(result.best.expression) == pytest.approx(problem.y, rel=1e-9, abs=0)


def test_finds_a_law_with_units(make_problem, make_options):
    units = {"k": "N/m", "x": "m", "L": "m", "y": "N"}
    problem = make_problem("k*x*exp(-0.37*x/L)", units)
    assert_recovered(solve(problem, make_options(20_000)), problem)


@pytest.mark.parametrize(("inputs", "target"), [(1e-19, 1e23), (1e12, 1e-30)])
def test_finds_a_law_at_any_magnitude(make_problem, make_options, inputs, target):
    problem = make_problem("a*b/(1.7 + b)")
    problem = replace(problem, X=problem.X * inputs, y=problem.y * target)
    assert_recovered(solve(problem, make_options(20_000)), problem)


def test_fits_a_declared_constant_for_each_group(make_problem, make_options):
    groups, gravity = np.arange(96) % 3, np.array([9.81, 1.62, 3.71])
    constants = (Constant("g", "m/s**2", 1, 20, scope="group"),)
    problem = make_problem(
        "v**2 + 0*h", {"v": "m/s", "h": "m", "y": "m"}, rows=96, constants=constants
    )
    y = problem.X[:, 0] + problem.y / gravity[groups]
    problem = replace(problem, y=y, groups=groups, group_labels=("earth", "moon", "mars"))
    result = solve(problem, make_options(20_000, {"proposer.coefficients": False}))
    assert_recovered(result, problem)
    assert result.best.expression.constants[0].value == pytest.approx(gravity)


def test_fills_a_template(make_problem, make_options):
    problem = make_problem("exp(-a*b) + a", template=parse("exp(?) + a", ["a"], holes=True))
    assert_recovered(solve(problem, make_options(20_000)), problem)


def test_builds_on_a_guess(make_problem, make_options):
    guess = "sin(a*exp(b/c)*log(a + c))*cos(a*c - b)"
    problem = make_problem(f"{guess} + 2*b")
    assert_recovered(solve(problem, make_options(5000, guesses=(guess,))), problem)


def test_the_paper_preset_finds_a_simple_law(make_problem, make_options):
    problem = make_problem("2.5*F*mu", {"F": "N", "mu": "1", "y": "N"})
    assert_recovered(solve(problem, make_options(10_000, preset="paper")), problem)


def searched(problem, options, state=None, stop_at=np.inf):
    engine = Engine(assemble(problem, options))
    if state:
        engine.restore(state)

    def interrupt(event):
        if isinstance(event, Progress) and event.candidates >= stop_at:
            engine.budget.stop("interrupted")

    engine.context.listeners.append(interrupt)
    with engine.running():
        engine.search()
        return engine, engine.state()


def test_the_number_of_jobs_changes_nothing(make_problem, make_options):
    problem = make_problem(HARD)
    one, two = (searched(problem, make_options(1500, SHORT_EVOLUTIONS, jobs=n))[0] for n in (1, 2))
    assert one.context.notes["srllm"]["sac_starts"] > 0
    assert (one.front.entries, one.budget.unique) == (two.front.entries, two.budget.unique)


@pytest.mark.parametrize("stop_at", [360, 420, 720])
def test_a_resumed_search_is_the_same_search(make_problem, make_options, tmp_path, stop_at):
    # Cached fits are not saved, and a refit may differ in its last digits.
    settings = SHORT_EVOLUTIONS | {"memory.capacity": 0}
    problem, options = make_problem(HARD), make_options(1080, settings)
    whole, final = searched(problem, options)
    storage.write(tmp_path / "state.npz", searched(problem, options, stop_at=stop_at)[1])
    resumed, state = searched(problem, options, storage.read(tmp_path / "state.npz"))
    assert resumed.proposer.elites() == whole.proposer.elites()
    np.testing.assert_equal(
        state["parts"]["proposer"]["agent"], final["parts"]["proposer"]["agent"]
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="This machine has a GPU.")
def test_cuda_without_a_gpu_is_refused(make_problem, make_options):
    with pytest.raises(InputError, match="--device cpu"):
        solve(make_problem("a*b"), make_options(10, device="cuda"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="It needs a GPU.")
def test_searches_and_resumes_on_a_gpu(make_problem, make_options):
    problem, options = (
        make_problem(HARD),
        make_options(1500, SHORT_EVOLUTIONS, device="cuda", jobs=2),
    )
    engine, _ = searched(problem, options, searched(problem, options, stop_at=720)[1])
    assert engine.context.notes["srllm"]["sac_starts"] > 0
    assert torch.cuda.max_memory_allocated() > 0
