import numpy as np
import pytest

from srframe.core import RunOptions
from srframe.expr import evaluate, parse
from srframe.problem.problem import Problem, Variable


@pytest.fixture
def make_problem():
    """A problem from its formula. `units` maps the inputs and y to theirs, which are strict."""

    def make(formula, units=None, low=1.0, high=3.0, rows=64, **details):
        truth = parse(formula, None)
        names = sorted(truth.variables)
        X = np.random.default_rng(0).uniform(low, high, (rows, len(names)))
        y = evaluate(truth, dict(zip(names, X.T, strict=True)))
        inputs = tuple(Variable(name, unit=(units or {}).get(name)) for name in names)
        target = Variable("y", unit=(units or {}).get("y"))
        return Problem(X, y, inputs, target, strict_units=bool(units), **details)

    return make


@pytest.fixture
def make_options():
    def make(candidates, settings=None, **options):
        defaults = {"pipeline": "srllm", "llm": "none", "jobs": 1, "settings": settings or {}}
        return RunOptions(max_candidates=candidates, **defaults | options)

    return make
