"""A fitted formula together with the columns that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from srframe.expr import (
    Expression,
    name_constants,
    to_display,
    to_latex,
    to_sympy,
    variable,
    written_out,
)
from srframe.expr.evaluation import evaluator
from srframe.tables.categories import Category
from srframe.tables.headers import split_header
from srframe.threads import spread

_BLOCK_ROWS = 16_384  # Intermediate values of this many rows stay in the processor's cache.
_THREAD_ROWS = 50_000


@dataclass(frozen=True)
class Formula:
    expression: Expression
    target: str
    symbols: Mapping[str, str]
    """Each input's name in the expression, and its column."""
    group: str | None = None
    group_labels: tuple[str, ...] = ()
    categories: tuple[Category, ...] = ()
    outcomes: tuple[str, ...] = ()
    """What the table calls the no and the yes of a target. The formula is the chance of yes."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The cell of each column's first value in the training table."""

    @cached_property
    def category_of(self) -> dict[str, Category]:
        """For each symbol that is an indicator."""
        return {symbol: category for category in self.categories for symbol in category.marked}

    @cached_property
    def used_categories(self) -> list[Category]:
        return [c for c in self.categories if self.explicit.variables.intersection(c.symbols)]

    @cached_property
    def headers(self) -> list[str]:
        """The table's column behind each symbol. A category's stands once for each indicator."""
        own = self.category_of
        return [own[s].header if s in own else column for s, column in self.symbols.items()]

    @cached_property
    def explicit(self) -> Expression:
        """The expression in basic operators, with a name for each constant that has many values."""
        return written_out(name_constants(self.expression))

    @cached_property
    def group_constants(self) -> dict[str, dict[str, float]]:
        """The value in each group of the constants that differ between groups."""
        return {
            leaf.name: dict(zip(self.group_labels, leaf.value, strict=True))
            for leaf in self.explicit.constants
            if isinstance(leaf.value, tuple)
        }

    @cached_property
    def names(self) -> dict[str, str]:
        """Each symbol as the user wrote it, without its unit unless that tells two apart."""
        bare = [split_header(column)[0] for column in self.symbols.values()]
        return {
            symbol: name if bare.count(name) == 1 else column
            for (symbol, column), name in zip(self.symbols.items(), bare, strict=True)
        } | {symbol: f"[{self.symbols[symbol]}]" for symbol in self.category_of}

    @cached_property
    def places(self) -> tuple[int, ...]:
        """The positions in `symbols` of the inputs that the formula reads."""
        return tuple(k for k, name in enumerate(self.symbols) if name in self.explicit.variables)

    def predict(self, X: np.ndarray, groups: np.ndarray | None = None, jobs: int = 1) -> np.ndarray:
        """The value on each row of `X`, whose columns are in the order of `symbols`.

        `groups` holds each row's position in `group_labels`.
        """
        return self.on_columns(np.asarray(X, np.float64).T, len(X), groups, jobs)

    def on_columns(
        self, columns: Any, count: int, groups: np.ndarray | None = None, jobs: int = 1
    ) -> np.ndarray:
        """Like `predict`, where `columns[k]` is an array of `count` floats for k in `places`."""
        value_of = evaluator(self.explicit, {name: k for k, name in enumerate(self.symbols)})
        predictions = np.empty(count)

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, _BLOCK_ROWS):
                rows = slice(first, min(first + _BLOCK_ROWS, stop))
                block = {place: columns[place][rows] for place in self.places}
                predictions[rows] = value_of(block, None if groups is None else groups[rows])

        spread(fill, count, min(jobs, count // _THREAD_ROWS))
        return predictions

    @cached_property
    def form(self) -> Expression:
        """The formula with its constants' names in place of their values."""
        return self.explicit.with_values(
            None if c.name else c.value for c in self.explicit.constants
        )

    def display(self, digits: int = 4, named: bool = False) -> str:
        """Rounded, and under the user's names, quoted where they are more than a word."""
        shown, names = self.shown(named)
        quoted = {
            symbol: name if name.isidentifier() or symbol not in self._measured else repr(name)
            for symbol, name in names.items()
        }
        return to_display(shown, quoted, digits)

    def shown(self, named: bool = False) -> tuple[Expression, dict[str, str]]:
        """The formula and its names for people to read: [sex=f] stands for 1 - [sex=m]."""
        pairs = [category for category in self.categories if len(category.levels) == 2]
        firsts = {
            1 - variable(c.symbols[1]): variable(f"[{c.header}={c.levels[0]}]") for c in pairs
        }
        formula = self.form if named else self.explicit
        return formula.transform(lambda n: firsts.get(n, n)) if firsts else formula, self.names

    @cached_property
    def _measured(self) -> set[str]:
        return self.symbols.keys() - self.category_of

    def latex(self, digits: int | None = 4) -> str:
        """With `digits=None`, every digit is kept."""
        if digits is None:
            values = [n.value for n in self.explicit.walk() if isinstance(n.value, float)]
            digits = next(d for d in (15, 16, 17) if all(float(f"{v:.{d}g}") == v for v in values))
        return to_latex(*self.shown(), digits)

    def sympy(self) -> Any:
        from sympy.core.parameters import distribute

        with distribute(False):  # Multiplying out c*(x - 1e9) would cost digits.
            return to_sympy(self.explicit)
