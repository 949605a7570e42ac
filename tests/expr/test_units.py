import numpy as np
import pytest

from srframe.errors import InputError
from srframe.expr import parse
from srframe.expr.units import (
    constant_units,
    dimension,
    dimension_of,
    doubt_about,
    format_dimension,
    is_same_unit,
)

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


MEANINGS = {
    "newton*meter": ["Nm", "N m", "N·m", "N.m", "N-m", "J"],
    "kilonewton*meter": ["kNm", "KJ"],
    "newton*millimeter": ["Nmm", "mNm"],
    "newton/meter": ["Nm-1", "N m^-1", "Nm⁻¹"],
    "newton*meter/radian": ["Nm/rad"],
    "newton*second/meter**2": ["Pas", "Pa s", "Pa.s", "Ns/m2", "Nsm-2", "kg/m s", "kgm-1s-1"],
    "millipascal*second": ["mPas", "mPa·s", "cP"],
    "meter/second": ["ms-1", "ms^-1", "ms⁻¹", "m s−1", "m.s-1", "m s^{-1}", "meters per second"],
    "meter/second**2": ["ms-2", "m/s2", "m/s²"],
    "kilogram*meter/second": ["kg ms-1", "kgms-1", "Ns", "kgm/s"],
    "kilometer/second": ["kms-1"],
    "kilometer/hour": ["kmh-1", "Km/h", "kph"],
    "millisecond": ["ms"],
    "1/millisecond": ["1/ms", "/ms"],
    "millivolt/millisecond": ["mV ms-1", "mV/ms"],
    "1/centimeter": ["cm-1", "cm⁻¹"],
    "1/millimeter": ["mm-1"],
    "1/minute": ["min-1", "mins-1", "per min"],
    "1/day": ["days-1", "d-1"],
    "1/megayear": ["Myr-1"],
    "mole/liter": ["mol L-1", "molL-1", "mol dm-3", "M", "mol/l"],
    "micromole/liter": ["µM", "μM", "uM", "µmol L⁻¹"],
    "liter/mole/second": ["M-1s-1", "M⁻¹ s⁻¹", "L/mol s", "Lmol-1s-1"],
    "micromole/meter**2/second": ["µmol m-2 s-1", "umol/m2/s", "µmol/m²s"],
    "gram/centimeter**3": ["gcm-3", "g/cc", "g/mL"],
    "joule/mole/kelvin": ["J/mol K", "J/mol·K", "J/mol.K", "J/molK", "J/(mol K)", "J mol-1 K-1"],
    "watt/meter/kelvin": ["W/mK", "W/m·K", "W/m-K", "Wm-1K-1", "W/(mK)"],
    "watt/meter**2/kelvin": ["W/m2K", "W/m²K", "Wm-2K-1", "W/m^2 K"],
    "kilometer/second/megaparsec": ["km/s/Mpc", "km/s Mpc-1", "kms-1Mpc-1"],
    "megapascal*meter**0.5": ["MPa m^0.5", "MPa m^(1/2)"],
    "ohm*centimeter": ["Ωcm", "Ohm cm", "ohm-cm"],
    "percent": ["wt%", "wt.%", "wt %", "vol%", "mol%", "at.%", "% w/w", "% (v/v)", "%RH"],
    "revolution/minute": ["rpm", "RPM", "rev/min"],
    "degree_Celsius": ["°C", "℃", "ºC", "deg C", "degC", "degrees Celsius", "° C"],
    "dimensionless": ["pH", "a.u.", "A.U.", "arb. units", "OD", "-", "unitless"],
    "millimeter_Hg": ["mmHg", "mm Hg"],
    "centimeter_H2O": ["cmH2O"],
    "milliampere_hour/gram": ["mAh/g", "mAh g-1", "mAhg-1"],
    "count/milliliter": ["cells/mL", "CFU mL-1"],
    "meter**3/hour": ["Nm3/h", "m3 h-1", "m³/h"],
    "millikelvin": ["mK"],
    "nanometer": ["nm"],
    "angstrom**3": ["Å3", "Å^3"],
}


@pytest.mark.parametrize("meaning", MEANINGS)
def test_units_mean_what_they_mean_to_a_scientist(meaning):
    assert [text for text in MEANINGS[meaning] if not is_same_unit(text, meaning)] == []


def test_units_that_differ_are_told_apart():
    pairs = [("m", "cm"), ("°C", "K"), ("pH", "picohenry"), ("ms-1", "1/ms"), ("Nm", "nm")]
    assert not any(is_same_unit(*pair) for pair in pairs)


def test_constants_keep_units_that_have_no_dimension():
    formula = parse("c0*x").with_values([2])
    assert constant_units(formula, {"x": "pH"}, "a.u.") == ["a.u./pH"]
    assert constant_units(formula, {"x": "Nm"}, "ms-1") == ["1/N/s"]


def test_a_spelling_with_two_meanings_is_remarked_on():
    assert "meter / second" in doubt_about("ms-1") and "1/ms" in doubt_about("ms⁻¹")
    assert "brackets" in doubt_about("J/mol*K") and doubt_about("kg*m/s**2") is None
