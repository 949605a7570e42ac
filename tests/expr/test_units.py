import numpy as np
import pytest

from srframe.errors import InputError
from srframe.expr import parse
from srframe.expr.units import constant_units, dimension, dimension_of, format_dimension

KNOWN = {"m": dimension("kg"), "v": dimension("km/h"), "t": dimension("s")}


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("m*v**2/2", "J"),
        ("sqrt(square(v) + v*v)*t", "m"),
        ("abs(v)/t*sigmoid(t/t)", "m s-2"),
        ("v**(1/2)*sqrt(v)", "m/s"),
    ],
)
def test_units_follow_the_formula(text, unit):
    np.testing.assert_allclose(dimension_of(parse(text), KNOWN), dimension(unit))


@pytest.mark.parametrize("text", ["m + v", "exp(t)", "t**(v/v)", "2**t", "t - 1"])
def test_broken_rules_are_noticed(text):
    assert dimension_of(parse(text), KNOWN) is None


def test_a_dimension_is_written_so_that_it_reads_back():
    assert dimension(format_dimension(dimension("ohm"))).tolist() == [2, 1, -3, -2, 0, 0, 0]


def test_constants_take_the_units_that_they_need():
    formula = parse("c0*x*exp(c1*t) + c2").with_values([2, 3, 4])
    assert constant_units(formula, {"x": "km", "t": "h"}, "mV") == ["mV/km", "1/h", "mV"]
    assert constant_units(parse("x + t"), {"x": "km", "t": "h"}, "km") is None


@pytest.mark.parametrize(
    "text", ["furlongs_per_blink", "m**", "9**9**9**9", "m" * 500, "(m"], ids=len
)
def test_bad_units_are_refused(text):
    with pytest.raises(InputError, match="Unknown unit"):
        dimension(text)
