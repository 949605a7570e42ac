import numpy as np
import pytest
from formulas import NAMES, random_formula

from srframe.expr import evaluate, parse
from srframe.expr.enclosure import enclose, holds, is_regular

BOX = {"x": (1, 3), "y": (-1, 2), "z": (0, 1)}


def test_bounds_hold_for_every_sampled_point():
    rng, bounded = np.random.default_rng(0), 0
    for _ in range(600):
        formula = random_formula(rng, depth=3)
        box = {name: np.sort(rng.uniform(-1, 3, 2)) for name in NAMES}
        low, high = enclose(formula, box)
        if np.isfinite(low):
            points = {name: np.r_[ends, rng.uniform(*ends, 200)] for name, ends in box.items()}
            values, slack = evaluate(formula, points), 1e-9 * (abs(low) + abs(high))
            assert low - slack <= values.min() and values.max() <= high + slack, formula
            bounded += 1
    assert bounded > 250


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sqrt(z)*log(x)/(y + 1.5)", True),
        ("1/(x*x - 4*x + 4.01)", True),
        ("log(x - x*z + 0.1) + y**-2.0*0", False),
        ("log(x - x*z + 0.1)", True),
        ("1/(x + y)", False),
        ("1/((x - 2.3)**2 + (y - 0.71)**2)", False),
        ("tan(x)", False),
        ("tan(z) + gamma(x)", True),
        ("y**1.5", False),
        ("exp(300*x)", False),
    ],
)
def test_poles_and_gaps_are_found_where_no_row_need_lie(text, expected):
    assert is_regular(parse(text), BOX) == expected


def test_a_claim_is_proved_or_refuted():
    def is_positive(low, _):
        return low > 0

    assert holds(parse("x*x - 4*x + 4.1"), BOX, is_positive) is True
    assert holds(parse("x*x - 4*x + 3.9"), BOX, is_positive) is False
    assert holds(parse("-2"), BOX, is_positive) is False
