import math

import numpy as np
import pytest

from srframe.core import Context, Fits, build_part
from srframe.expr import Constant, call, variable
from srframe.problem.problem import Problem, Variable
from srframe.score.similarity import Similarity

X = np.random.default_rng(0).uniform(1, 2, (40, 3))
INPUTS = (Variable("u", unit="m/s"), Variable("v", unit="m/s"), Variable("s", unit="m"))
CONSTANTS = (Constant("w", "m/s"),)
PROBLEM = Problem(X, X[:, 0] * X[:, 1], INPUTS, strict_units=True, constants=CONSTANTS)


def similarity(formula, *anchors):
    measure = Similarity([*map(PROBLEM.parse, anchors)], PROBLEM.symbols, PROBLEM.dimensions)
    formula = PROBLEM.parse(formula) if isinstance(formula, str) else formula
    return measure(PROBLEM.batch([formula]))[0]


@pytest.mark.parametrize(
    ("formula", "anchor", "expected"),
    [
        ("u*v/s", "v*u/s", 1),
        ("exp(sin(u))", "exp(sin(u))", 1),
        ("u", "v", 0.2),
        ("u", "s", 0),
        ("u", "w", 0.1),
        ("c0", "2", 0.15),
        ("u - v", "v - u", (1.25 + 2 * 0.2) / 3.25),
        ("u - v", "v + u", (1.25 * 0.1 + 2) / 3.25),
        ("cos(u)", "sin(u)", (1.25 * 0.1 + 1) / 2.25),
        ("sqrt(u*v)", "u*v", math.exp(-0.5)),
        ("u*v", "exp(sqrt(u*v))", math.exp(-1)),
        ("u*v/u", "u*v/s", (1.25 + 2 * math.log(4) / math.log(8)) / 3.25),
        (call("square", variable("u")), "u**2", 1),
    ],
)
def test_similarity_is_as_published(formula, anchor, expected):
    assert similarity(formula, anchor) == pytest.approx(expected)


def test_the_nearest_anchor_counts():
    assert similarity("u/s", "u*v", "u/s", "s") == 1


def rewards(formulas, **settings):
    scorer = build_part(Context(PROBLEM), "scorer", "reward", settings)
    expressions = [*map(PROBLEM.parse, formulas)]
    return scorer.score(Fits.measure(expressions, PROBLEM.batch(expressions)))


def test_the_reward_is_the_published_sum():
    weights = {"fit_weight": 0.9, "similarity_weight": 0.075, "complexity_weight": 0.025}
    (reward,) = rewards(["u + v"], error_power=1, length=45, anchors=["u + v"], **weights)
    rmse = np.sqrt(np.mean((X[:, 0] + X[:, 1] - PROBLEM.y) ** 2))
    expected = 0.9 / (1 + rmse / PROBLEM.y.std()) + 0.075 + 0.025 * math.exp(-4 / 60)
    assert reward == pytest.approx(expected)


def test_shorter_and_closer_is_better_and_invalid_is_zero():
    exact, long, near, invalid = rewards(["u*v", "u*v*s/s", "u*v + 1e-3", "log(-u)"])
    assert exact > long > near > invalid == 0
