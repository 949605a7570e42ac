import pytest
from formulas import table_of

from srframe.objective.fragility import Fragility

PROBLEM = table_of("x + y", low=1.0, high=3.0)


def nats(text):
    batch = PROBLEM.batch([PROBLEM.parse(text)])
    return Fragility(PROBLEM.rows).nats(batch, len(PROBLEM))[0]


@pytest.mark.parametrize("text", ["x + y", "x/(y - 0.5)", "x*(y - 2)**2", "sqrt(y - 0.5) + z**-2"])
def test_a_formula_that_is_smooth_around_the_data_pays_nothing(text):
    assert nats(text) == 0


@pytest.mark.parametrize(
    "text", ["x + 1e-9/(y - 2)", "x + 1e-9*(y - 2)**-1", "sqrt(y - 1)", "x + (y/2.9)**200"]
)
def test_poles_gaps_and_blow_ups_cost_much(text):
    assert nats(text) > 10
