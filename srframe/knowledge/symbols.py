"""The quantities that terms are built from, with what is known of their meanings and units."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srframe.errors import InputError
from srframe.expr import Expression, constant, variable
from srframe.expr.units import constant_units, dimension
from srframe.problem.problem import Problem, Variable

_MAX_MEANING = 500
_PLACEHOLDER = re.compile(r"\w?\d*|(?:col|column|var|feature|input)[ _]?\d+", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Symbol:
    """A column, a declared constant or a composite of those."""

    name: str
    meaning: str  # Empty if nothing but a placeholder such as x1 is known.
    expression: Expression
    unit: str | None = None

    @cached_property
    def dimension(self) -> np.ndarray | None:
        return None if self.unit is None else dimension(self.unit)


def symbols_of(problem: Problem) -> list[Symbol]:
    """The inputs, then the declared constants."""
    columns = [column_symbol(problem, column) for column in problem.inputs]
    return columns + [
        Symbol(c.name, c.description, constant(c.name), _known_unit(problem, c.unit))
        for c in problem.constants
    ]


def column_symbol(problem: Problem, column: Variable) -> Symbol:
    words = "" if _PLACEHOLDER.fullmatch(column.name) else column.name.replace("_", " ").strip()
    meaning = " ".join((column.description or words).split())[:_MAX_MEANING]
    return Symbol(column.name, meaning, variable(column.name), _known_unit(problem, column.unit))


def unit_of(term: Expression, symbols: Iterable[Symbol]) -> str | None:
    """The term's unit, in terms of the symbols' own; None if it has none or it is not known."""
    units = {symbol.name: symbol.unit for symbol in symbols if symbol.unit is not None}
    used = {node.name for node in term.walk() if node.op in ("variable", "constant")}
    if not used <= set(units):
        return None
    if not any(dimension(units[name]).any() for name in used):
        return "1"
    found = constant_units(term / constant(), {name: units[name] for name in used}, "1")
    return found[-1] if found else None


def _known_unit(problem: Problem, unit: str | None) -> str | None:
    if unit is None:
        return "1" if problem.strict_units else None
    try:
        return unit if dimension(unit).any() else "1"
    except InputError:  # A label such as "pixel" has no SI dimension.
        return None
