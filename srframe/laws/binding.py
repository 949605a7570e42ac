"""Writes a law in a problem's columns and units."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression, constant, number, variable
from srframe.expr.units import conversion, unit_product
from srframe.laws.base import broader_than, shipped_quantities
from srframe.laws.columns import Column
from srframe.laws.scaling import Powers, scaling_of
from srframe.objective.laws import Law, Port, Role
from srframe.problem.problem import Problem

_FAR = 10  # An input whose values are this many ranges from zero is a clock or a calendar.
_TEMPERATURES, _ICE_POINT = ("K", "degC"), 273.15
_ANY_SIZE = "sinh(2*around + 0.5)"  # The start of a constant that has no typical value.


class MatchedLaw(NamedTuple):
    """A law as it would hold between the columns of a problem."""

    law: Law
    probability: float
    """That the table follows it, before the data is seen."""
    is_clear: bool
    """Whether the headers say enough to call it by its name."""
    expression: Expression
    """In the columns' names and units. Its constants have no values yet."""
    constants: Mapping[str, Role]
    """Each with its meaning and sign, and with its unit if the columns' units give one."""
    columns: Mapping[str, str]
    """For each of the law's symbols, its column."""
    arguments: Mapping[str, Expression]
    """For each input's symbol, its column in the unit that the law needs."""

    @property
    def name(self) -> str:
        return self.law.name

    @property
    def shape(self) -> str:
        """The standard shape that it is, unless an offset of the target's unit has changed it."""
        return self.law.shape if self.expression.op == self.law.expression.op else ""

    @property
    def relates(self) -> str:
        """Such as "reaction rate (v0) against substrate (conc)"."""
        ports = self.law.ports
        target, *inputs = (f"{ports[s].quantities[0]} ({name})" for s, name in self.columns.items())
        return f"{target} against {' and '.join(inputs)}"


class _Measure(NamedTuple):
    """A column beside a law's port: the law's value is factor*(column + offset)."""

    unit: str  # As the table gives it; empty if it gives none.
    factor: float | None
    offset: float = 0.0


def bind(
    law: Law, columns: Mapping[str, Column], problem: Problem, probability: float, is_clear: bool
) -> MatchedLaw:
    scaling = scaling_of(law)
    fixed = {name: role for name, role in law.roles.items() if role.value is not None}
    values = {s: problem.columns[columns[s].variable.name] for s in law.inputs}
    values[law.target] = problem.y
    measures = {s: _measure(port, columns[s], values[s]) for s, port in law.ports.items()}
    # An activation energy is in J/mol only if the temperature beside R is in kelvin.
    pinned = {s for powers in scaling.constants.values() if powers.keys() & fixed for s in powers}
    factors = dict.fromkeys(law.ports, 1.0)
    for symbol, own in measures.items():
        if own.factor and (symbol in pinned or own.offset):
            factors[symbol] = own.factor
            measures[symbol] = own._replace(unit=law.ports[symbol].unit, factor=1.0)
    measures |= {name: _Measure(role.unit, 1.0) for name, role in fixed.items()}
    for symbol, powers in scaling.bound.items():
        factor, beside = measures[symbol].factor, _factor_of(powers, measures)
        factors[symbol] *= factor / beside if factor and beside else 1.0
    arguments = {
        symbol: _scaled(
            _shifted(variable(columns[symbol].variable.name), measures[symbol].offset),
            factors[symbol],
        )
        if not _is_clock(law, symbol, values[symbol])
        else variable(columns[symbol].variable.name) - number(values[symbol].min())
        for symbol in law.inputs
    }
    numbers = {name: number(role.value or 0) for name, role in fixed.items()}
    taken = {*problem.names, problem.target.name}
    own_names = {name: name + "_" * (name in taken) for name in scaling.constants}
    renamed = {name: constant(own) for name, own in own_names.items()}
    formula = law.expression.substitute(arguments | numbers | renamed)
    formula = _scaled(formula, 1 / factors[law.target])
    has_units = any(column.unit for column in columns.values())
    constants = {
        own_names[name]: law.roles[name]._replace(
            start=law.roles[name].start or _start(law, law.roles[name], powers),
            unit=""
            if name in scaling.unitless
            else _unit(law.roles[name], powers, measures, has_units),
        )
        for name, powers in scaling.constants.items()
    }
    names = {symbol: columns[symbol].variable.name for symbol in law.ports}
    expression = _shifted(formula, -measures[law.target].offset)
    return MatchedLaw(law, probability, is_clear, expression, constants, names, arguments)


def _measure(port: Port, column: Column, values: np.ndarray) -> _Measure:
    unit = column.unit
    if not unit:
        return _unstated(port, values)
    if not port.unit:
        return _Measure(unit, None)
    if port.unit == "delta_degC":  # Any scale of temperature will do.
        return _Measure(unit, (conversion(unit, "K") or [None])[0])
    return _Measure(unit, *conversion(unit, port.unit) or (None, 0.0))


def _unstated(port: Port, values: np.ndarray) -> _Measure:
    """Where the table gives no unit, the values tell °C from K, degrees from radians, and %."""
    size = np.abs(values).max()
    if port.unit in _TEMPERATURES:
        zero = _ICE_POINT * (port.unit != "K")
        typical = float(np.mean(port.range)) + zero if port.range else _ICE_POINT
        middle = float(np.median(values))
        # The typical temperature is nearer, by ratio, to one of the two readings.
        is_kelvin = values.min() > 0 and middle * (middle + _ICE_POINT) > typical**2
        return _Measure("", 1.0, _ICE_POINT * (not is_kelvin) - zero)
    if port.unit == "rad":
        return _Measure("", math.pi / 180 if size > 4 * math.pi else 1.0)
    kinds = {kind for name in port.quantities for kind in (name, *broader_than(name))}
    if port.unit == "1" and "fraction" in kinds and size > 2:
        return _Measure("", 0.01)
    return _Measure("1", 1.0) if port.unit == "1" and _is_pure_number(port) else _Measure("", None)


def _is_pure_number(port: Port) -> bool:
    quantities = shipped_quantities()
    return all(name in quantities and quantities[name].units == ("1",) for name in port.quantities)


def _is_clock(law: Law, symbol: str, values: np.ndarray) -> bool:
    """Whether the input is a time whose zero lies far back, in a law that starts at zero."""
    has_origin = any(f"{symbol}_at" in role.start for role in law.roles.values())
    is_far = np.abs(values).min() > _FAR * np.ptp(values) > 0
    return bool(is_far) and "time" in law.ports[symbol].quantities and not has_origin


def _factor_of(powers: Powers, measures: Mapping[str, _Measure]) -> float | None:
    factors = [measures[symbol].factor for symbol in powers]
    if not all(factors):
        return None
    return math.prod((f or 1) ** p for f, p in zip(factors, powers.values(), strict=True))


def _shifted(value: Expression, offset: float) -> Expression:
    return value + offset if offset > 0 else value - -offset if offset else value


def _scaled(value: Expression, factor: float) -> Expression:
    if math.isclose(factor, 1):
        return value
    if math.isclose(factor, math.pi / 180):
        return math.pi * value / 180
    if math.isclose(factor, 180 / math.pi):
        return 180 * value / math.pi
    factor, inverse = (float(f"{each:.9g}") for each in (factor, 1 / factor))
    return (
        value / inverse
        if len(repr(inverse)) <= len(repr(factor)) and factor < 1
        else factor * value
    )


def _start(law: Law, role: Role, powers: Powers) -> str:
    """The typical value, scaled from the law's typical table to the sizes of this one.

    The fit itself finds the constants that scale with the target.
    """
    if law.target in powers:
        return ""
    inputs = {symbol: power for symbol, power in powers.items() if symbol in law.ports}
    sizes = "".join(f"*{symbol}**({power})" for symbol, power in inputs.items())
    if role.typical is None:
        return _ANY_SIZE + sizes
    usual = math.prod(_middle(law.ports[symbol]) ** power for symbol, power in inputs.items())
    return f"{role.typical / usual!r}*any{sizes}"


def _middle(port: Port) -> float:
    low, high = port.range
    return math.sqrt(low * high) if low > 0 else (abs(low) + abs(high)) / (2 + 2 * (low * high < 0))


def _unit(role: Role, powers: Powers, measures: Mapping[str, _Measure], has_units: bool) -> str:
    if not powers:
        return "rad" if role.unit == "rad" else ""
    units = [(measures[symbol].unit, power) for symbol, power in powers.items()]
    if not all(unit for unit, _ in units):
        return ""
    if len(units) == 1 and units[0][1] == 1 and units[0][0] != "degC":
        return units[0][0]
    is_as_declared = math.isclose(_factor_of(powers, measures) or 0, 1)
    if is_as_declared and role.unit and "delta" not in role.unit:
        return role.unit
    # Pint is slow to load, and a table that states no unit has not loaded it.
    return unit_product(units) if has_units else ""
