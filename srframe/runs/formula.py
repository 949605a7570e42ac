"""A fitted formula together with the columns that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from srframe.expr import Expression, name_constants, to_display, to_latex, to_sympy, written_out
from srframe.expr.evaluation import evaluator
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
        }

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
        quoted = {s: name if name.isidentifier() else repr(name) for s, name in self.names.items()}
        return to_display(self.form if named else self.explicit, quoted, digits)

    def latex(self, digits: int | None = 4) -> str:
        """With `digits=None`, every digit is kept."""
        if digits is None:
            values = [n.value for n in self.explicit.walk() if isinstance(n.value, float)]
            digits = next(d for d in (15, 16, 17) if all(float(f"{v:.{d}g}") == v for v in values))
        return to_latex(self.explicit, self.names, digits)

    def sympy(self) -> Any:
        from sympy.core.parameters import distribute

        with distribute(False):  # Multiplying out c*(x - 1e9) would cost digits.
            return to_sympy(self.explicit)
