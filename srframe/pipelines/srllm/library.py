"""The symbols that formulas are made of. Composites can be added and removed during a run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any, Literal

import numpy as np

from srframe.core import Context
from srframe.errors import InputError
from srframe.expr import (
    Expression,
    canonical,
    constant,
    from_data,
    number,
    operator_names,
    to_data,
    variable,
)
from srframe.expr.units import dimension_of
from srframe.growth import monomials
from srframe.pipelines.srllm.settings import SrllmSettings
from srframe.score.reward import usual_length

Kind = Literal["variable", "constant", "number", "derived", "composite"]
ONE = "1"
_LONGEST_COMPOSITE = 0.7  # As a share of the longest formula.
_CONDENSED_LENGTH = 20  # Enough where coefficients and the insides of composites cost no tokens.
_MOST_GROUPS, _MOST_SCALES, _MOST_DIFFERENCES = 16, 8, 16


class SymbolRefused(InputError):
    """A composite that cannot join the library. `reason` is a short phrase to count by."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Symbol:
    name: str
    expression: Expression  # Fully expanded.
    kind: Kind
    description: str
    dimension: np.ndarray

    @property
    def length(self) -> int:
        return self.expression.size


class Library:
    def __init__(self, context: Context, settings: SrllmSettings) -> None:
        self._context, problem = context, context.problem
        self.operators = _operators(context, settings)
        self.max_length = settings.max_length or usual_length(problem)
        self.longest_composite = int(_LONGEST_COMPOSITE * self.max_length)
        is_condensed = settings.coefficients and not (
            settings.max_length or settings.expanded_lengths
        )
        self.most_tokens = min(
            _CONDENSED_LENGTH if is_condensed else self.max_length,
            problem.max_size or self.max_length,
        )
        self.symbols: dict[str, Symbol] = {}
        self._put(ONE, number(1), "number", "the number 1")
        for column in problem.inputs:
            self._put(column.name, variable(column.name), "variable", column.description)
        for entry in problem.constants:
            self._put(entry.name, constant(entry.name), "constant", entry.description)
        # Coefficients need a product, so without one a constant has to be a token.
        lacks_coefficients = settings.coefficients and "mul" not in context.allowed
        for _ in range(settings.free_constants or lacks_coefficients):
            name = self._spare_name("free")
            self._put(name, constant(name, 1.0), "constant", "a free constant")
        if settings.derived_leaves:
            for stem, expression, description in self._derived():
                if expression:
                    self.derive(stem, expression, description)

    def add(self, name: str, expression: Expression, description: str = "") -> Symbol:
        """Add a composite. Its leaves may be any of the library's symbols."""
        if name in self.symbols:
            raise SymbolRefused("used name", f"The name {name} is taken.")
        if unknown := {node.name for node in expression.walk()} - {"", *self.symbols}:
            raise SymbolRefused("unknown name", f"Unknown symbols: {', '.join(sorted(unknown))}.")
        expression = expression.transform(
            lambda node: self.symbols[node.name].expression if node.name else node
        )
        if barred := expression.operators - self._context.allowed:
            raise SymbolRefused(
                "operator not allowed", f"Not allowed: {', '.join(sorted(barred))}."
            )
        if expression.size > self.longest_composite:
            raise SymbolRefused(
                "too large", f"{name} has more than {self.longest_composite} tokens when expanded."
            )
        if twin := self._twin_of(expression):
            raise SymbolRefused("duplicate", f"{name} is the same as {twin.name}.")
        return self._put(name, expression, "composite", description)

    def derive(self, stem: str, expression: Expression, description: str) -> bool:
        """Add a leaf under a spare name, if it is new and obeys the units and operators.

        Declared constants lose their fitted values, and the others their names.
        """
        own = {name: s.expression for name, s in self.symbols.items() if s.kind == "constant"}
        expression = expression.transform(
            lambda node: (
                own.get(node.name, node._replace(name="")) if node.op == "constant" else node
            )
        )
        is_consistent = dimension_of(expression, self._context.problem.dimensions) is not None
        is_allowed = expression.operators <= self._context.allowed
        if not (expression.args and is_consistent and is_allowed) or self._twin_of(expression):
            return False
        self._put(self._spare_name(stem), expression, "derived", description)
        return True

    def _put(self, name: str, expression: Expression, kind: Kind, description: str) -> Symbol:
        """Add a symbol in the problem's own leaves, checking only its units."""
        dimension = dimension_of(expression, self._context.problem.dimensions)
        if dimension is None:
            raise SymbolRefused("wrong units", f"The units in {name} do not agree.")
        self.symbols[name] = Symbol(name, expression, kind, description, dimension)
        return self.symbols[name]

    def remove(self, name: str) -> None:
        if self.symbols[name].kind not in ("derived", "composite"):
            raise ValueError(f"{name} is one of the problem's own symbols.")
        del self.symbols[name]

    def _spare_name(self, stem: str) -> str:
        names = (f"{stem}{serial}" for serial in range(1, len(self.symbols) + 2))
        return next(name for name in names if name not in self.symbols)

    def state(self) -> list[Any]:
        return symbols_to_data(self.symbols.values())

    def restore(self, state: list[Any]) -> None:
        self.symbols = {symbol.name: symbol for symbol in symbols_from_data(state)}

    def _twin_of(self, expression: Expression) -> Symbol | None:
        form, inputs = canonical(expression), expression.variables
        alike = (s for s in self.symbols.values() if s.expression.variables == inputs)
        return next((symbol for symbol in alike if canonical(symbol.expression) == form), None)

    def _derived(self) -> Iterator[tuple[str, Expression | None, str]]:
        """Leaves that follow from the units and from one regression of logarithms."""
        context, problem = self._context, self._context.problem
        allowed = context.allowed
        leaves = [self.symbols[name].expression for name in problem.dimensions]
        units = np.array(list(problem.dimensions.values()))
        for powers in monomials.dimensionless_groups(units)[:_MOST_GROUPS]:
            for sign in (1, -1):
                group = monomials.product(leaves, sign * powers, allowed)
                yield "group", group, "a dimensionless group"
        for powers in monomials.with_unit(units, problem.target_dimension)[:_MOST_SCALES]:
            yield "scale", monomials.product(leaves, powers, allowed), "has the target's unit"
        alike = (
            leaves[j] - leaves[k]
            for j, k in combinations(range(len(leaves)), 2)
            if problem.strict_units and "sub" in allowed and np.allclose(units[j], units[k])
        )
        for difference in islice(alike, _MOST_DIFFERENCES):
            yield "difference", difference, "a difference of two values with the same unit"
        X, y = (values[context.rows.weights > 0] for values in (context.rows.X, context.rows.y))
        fitted = monomials.power_law(X, y)
        inputs, is_positive = leaves[: len(fitted)], X.min(0) > 0
        for step in (1.0, 0.5):
            steps = np.where(is_positive, step, 1.0)
            law = monomials.product(inputs, np.round(fitted / steps) * steps, allowed)
            yield "law", law, "the power law nearest to the data"


def _operators(context: Context, settings: SrllmSettings) -> tuple[str, ...]:
    if settings.operators and not context.problem.operators:
        custom = [entry.name for entry in context.problem.custom_operators]
        return operator_names([*settings.operators, *custom])
    # A whole power is one token, and unlike pow it takes any unit and any sign.
    powers = ("square", "cube") if "pow" in context.operators else ()
    wanted = [name for name in powers if name in (settings.operators or powers)]
    return tuple(dict.fromkeys([*context.operators, *wanted]))


def symbols_to_data(symbols: Iterable[Symbol]) -> list[Any]:
    return [
        [s.name, to_data(s.expression), s.kind, s.description, s.dimension.tolist()]
        for s in symbols
    ]


def symbols_from_data(data: list[Any]) -> list[Symbol]:
    return [
        Symbol(name, from_data(tree), kind, description, np.array(dimension))
        for name, tree, kind, description, dimension in data
    ]
