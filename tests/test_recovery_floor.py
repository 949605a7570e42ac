"""Recovery on fixed budgets. Each floor is a little under today's count, to allow for rounding."""

import numpy as np
import pytest

from srframe.bench.conditions import present
from srframe.bench.judge import judge
from srframe.bench.results import Conditions
from srframe.bench.suites import load_suite
from srframe.bench.tasks import first_group
from srframe.core import RunOptions
from srframe.problem.problem import Problem
from srframe.runs import solve


@pytest.mark.parametrize(
    ("suite", "part", "every", "candidates", "floor"),
    [("feynman", "", 7, 6000, 12), ("laws", "tuning", 5, 6000, 7), ("lab", "tuning", 8, 100, 11)],
)
def test_auto_recovers_no_fewer_than_before(suite, part, every, candidates, floor):
    missed, tasks = [], load_suite(suite).select((), part, every)
    for task in tasks:
        instance = present(task, Conditions(), 0)
        best = solve(instance.problem, RunOptions(max_candidates=candidates, jobs=1)).best
        if not judge(first_group(best.expression), instance.truth, suite == "lab").recovered:
            missed.append(task.name)
    assert len(tasks) - len(missed) >= floor, missed


@pytest.mark.parametrize("rows", [8, 200])
def test_pure_noise_gives_a_constant(rows):
    rng, options = np.random.default_rng(rows), RunOptions(max_candidates=500, jobs=1)
    tables = [(rng.uniform(1, 10, (rows, 1)), rng.normal(5, 1, rows)) for _ in range(6)]
    sizes = [solve(Problem.from_arrays(X, y), options).best.size for X, y in tables]
    assert sizes.count(1) >= 5
