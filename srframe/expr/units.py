"""Units: reading them with Pint, and following them through a formula."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr.definitions import written_out
from srframe.expr.expression import Expression, is_numeric
from srframe.expr.operators import OPERATORS, UnitRule
from srframe.expr.unit_spelling import DEFINITIONS, other_meaning, respell

BASE_UNITS = {
    "[length]": "m", "[mass]": "kg", "[time]": "s", "[current]": "A",
    "[temperature]": "K", "[substance]": "mol", "[luminosity]": "cd",
}  # fmt: skip
MAX_UNIT_CHARACTERS = 200
# Pint works out numeric powers, and a tower of them would never finish.
_TOWER = re.compile(r"\*\*[^A-Za-zμΩÅ]*\*\*|(?<![^\W\d])\d[\s)]*\*\*")
_SCALE_OFFSETS = {"degree_Celsius": 273.15, "degree_Fahrenheit": 459.67}
_TOLERANCE = 1e-9


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(on_redefinition="ignore")
    registry.load_definitions(DEFINITIONS)
    return registry


@cache
def parse_unit(text: str) -> Any:
    """The Pint unit that `text` names. "", "1" and "-" are dimensionless."""
    try:
        if len(text) > MAX_UNIT_CHARACTERS:
            raise ValueError(text)
        spelled = respell(text, lambda word: bool(_registry().parse_unit_name(word)))
        if _TOWER.search(spelled):
            raise ValueError(text)
        return _registry().parse_units("" if spelled in ("1", "-") else spelled)
    except Exception as error:  # Pint lets its tokenizer's and evaluator's errors through.
        raise InputError(
            f"Unknown unit {text[:MAX_UNIT_CHARACTERS]!r}. "
            "Write units like kg, m/s**2 or mV, and 1 for none."
        ) from error


def is_same_unit(first: str, second: str) -> bool:
    """Whether a number means the same in both, as in mM and mmol/L."""
    one, other = parse_unit(first), parse_unit(second)
    try:
        return one == other or all(math.isclose((x * one).m_as(other), x) for x in (1.0, 2.0))
    except (TypeError, ValueError):  # Pint's errors for other dimensions and for offsets.
        return False


def doubt_about(text: str) -> str | None:
    """A note on how a spelling with two meanings is read."""
    advice = other_meaning(text)
    return advice and f"The unit {text!r} is read as {parse_unit(text)}. {advice}"


def scale_offset(unit: str | None) -> float:
    """What turns a temperature in °C or °F into an absolute one; 0 for any other unit."""
    return _SCALE_OFFSETS.get(str(parse_unit(unit)), 0.0) if unit else 0.0


def is_scale_offset(node: Expression) -> bool:
    """Whether the node is a number such as 273.15, which has the unit of what it is added to."""
    return node.op == "number" and node.value in _SCALE_OFFSETS.values()


@cache
def conversion(source: str, goal: str) -> tuple[float, float] | None:
    """The factor and the offset with which goal = factor*(source + offset), if there are any."""
    one, other = parse_unit(source), parse_unit(goal)
    try:
        with np.errstate(all="ignore"):
            zero, first, second = (_registry().convert(x, one, other) for x in (0.0, 1.0, 2.0))
    except (TypeError, ValueError):
        return None
    factor = first - zero
    if not (math.isfinite(factor) and math.isclose(second - first, factor)):
        return None  # Decibels are not in proportion to anything.
    return float(f"{factor:.12g}"), round(zero / factor, 8)


@cache
def kind_of_unit(text: str) -> tuple[tuple[str, float], ...]:
    """Equal for units of one quantity. Unlike `dimension`, it tells angles from pure numbers."""
    unit = parse_unit(text)
    if str(unit) in ("radian", "degree", "milliradian", "arcminute", "arcsecond"):
        return (("[angle]", 1.0),)
    if "decibel" in str(unit):
        return (("[level]", 1.0),)
    return tuple(sorted((base, round(power, 6)) for base, power in unit.dimensionality.items()))


def unit_product(factors: Iterable[tuple[str, float]]) -> str:
    """The product of units, each to a power."""
    from pint.util import to_units_container

    powers: dict[str, float] = defaultdict(float)
    for text, power in factors:
        for base, own in to_units_container(parse_unit(text)).items():
            powers[base.removeprefix("delta_")] += power * float(own)  # type: ignore[arg-type]
    symbols = [_registry().get_symbol(base) for base in powers]
    return format_dimension(np.array(list(powers.values())), symbols)


def dimension(text: str | None) -> np.ndarray:
    """The seven SI exponents of a unit, in the order of `BASE_UNITS`."""
    if text in (None, "", "1", "dimensionless"):
        return np.zeros(len(BASE_UNITS))
    exponents = parse_unit(text).dimensionality
    if not set(exponents) <= set(BASE_UNITS):
        raise InputError(f"The unit {text!r} is not made of SI base units.")
    return np.array([float(exponents.get(base, 0)) for base in BASE_UNITS])


def format_dimension(exponents: np.ndarray, names: list[str] | None = None) -> str:
    """Exponents as a unit that `dimension` reads, such as "kg*m/s**2"."""
    powers = list(
        zip(BASE_UNITS.values() if names is None else names, np.round(exponents, 6), strict=True)
    )
    above, below = (
        [name if abs(p) == 1 else f"{name}**{abs(p):g}" for name, p in powers if sign * p > 0]
        for sign in (1, -1)
    )
    return "/".join(["*".join(above) or "1", *below])


def dimension_of(expression: Expression, known: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """The formula's dimension, or None if it breaks a unit rule.

    Leaves that `known` does not name are dimensionless.
    """
    none = np.zeros(len(BASE_UNITS))
    must_vanish: list[np.ndarray] = []
    result = follow_units(
        written_out(expression), lambda leaf: known.get(leaf.name, none), must_vanish
    )
    return None if np.any(np.abs(must_vanish) > _TOLERANCE) else result


def constant_units(
    expression: Expression, units: Mapping[str, str], target_unit: str
) -> list[str] | None:
    """The unit that each of `expression.constants` needs, in terms of the columns' own units.

    None if no choice of units makes the formula consistent.
    """
    from pint.util import to_units_container

    parsed: dict[str, Any] = {
        name: to_units_container(parse_unit(unit))
        for name, unit in {**units, "": target_unit}.items()
    }
    bases = sorted({base for unit in parsed.values() for base in unit})
    constants = expression.constants
    width = len(bases) + len(constants)
    # A unit is a vector: exponents of the columns' units, then of each constant's unknown unit.
    vectors: dict[str, np.ndarray] = {
        name: np.array([float(unit.get(base, 0)) for base in bases] + [0.0] * len(constants))
        for name, unit in parsed.items()
    }
    unknowns = iter(np.eye(width)[len(bases) :])

    def label(node: Expression) -> Expression:
        if node.op != "constant" or (node.name and node.name in vectors):
            return node
        name = node.name or f"#{len(vectors)}"
        vectors[name] = next(unknowns)
        return node._replace(name=name)

    labelled = written_out(expression.transform(label))
    equations: list[np.ndarray] = []
    unit_of = lambda leaf: vectors.get(leaf.name or "#", np.zeros(width))  # noqa: E731
    equations.append(follow_units(labelled, unit_of, equations) - vectors[""])
    given, weights = np.hsplit(np.array(equations), [len(bases)])
    solution = np.linalg.lstsq(weights, -given)[0]
    if np.any(np.abs(weights @ solution + given) > _TOLERANCE):
        return None
    symbols = [_registry().get_symbol(base) for base in bases]
    return [
        units.get(leaf.name) or format_dimension(row, symbols)
        for leaf, row in zip(constants, _aligned(constants, units, solution), strict=True)
    ]


def _aligned(
    constants: tuple[Expression, ...], units: Mapping[str, str], solution: np.ndarray
) -> list[Any]:
    """One row of the solution for each constant, skipping those whose unit was declared."""
    rows = iter(solution)
    return [None if leaf.name in units else next(rows) for leaf in constants]


def follow_units(node: Expression, unit_of: Any, must_vanish: list[np.ndarray]) -> np.ndarray:
    """The node's unit. Each rule that it relies on adds a vector that has to be zero."""
    if not node.args:
        return unit_of(node)
    entry = OPERATORS[node.op]
    inner = [follow_units(arg, unit_of, must_vanish) for arg in node.args]
    if node.op == "pow" and (exponent := _fixed_value(node.args[1])) is not None:
        must_vanish.append(inner[1])
        return exponent * inner[0]
    match entry.units:
        case UnitRule.SAME if node.op == "add" and is_scale_offset(node.args[1]):
            return inner[0]
        case UnitRule.SAME:
            must_vanish.append(inner[0] - inner[-1])
            return inner[0]
        case UnitRule.SIGN:
            return 0 * inner[0]
        case UnitRule.PRODUCT:
            return inner[0] + inner[1]
        case UnitRule.QUOTIENT:
            return inner[0] - inner[1]
        case UnitRule.POWER:
            return entry.power * inner[0]
    must_vanish += inner
    return 0 * inner[0]


def _fixed_value(node: Expression) -> float | None:
    from srframe.expr.evaluation import evaluate

    is_fixed = all(part.args or is_numeric(part) for part in node.walk())
    return float(evaluate(node, {})) if is_fixed else None
