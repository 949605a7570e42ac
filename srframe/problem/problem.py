"""A regression problem: the rows, what the columns mean, and what a formula must obey."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr import (
    MAX_NODES,
    Constant,
    Expression,
    Operator,
    canonical,
    evaluate,
    is_reserved,
    operator_names,
    parse,
    register_operator,
)
from srframe.expr.expression import HOLE
from srframe.expr.template import count_holes, match
from srframe.expr.units import dimension, dimension_of, format_dimension
from srframe.kernels import Batch, Rows, Symbols
from srframe.kernels.rows import LOSS_SYMBOLS, typical_size
from srframe.links import IDENTITY, Kind, Link
from srframe.tables.categories import Category

LOSSES = ("squared", "absolute", "relative", "robust", "poisson", "bernoulli")
_LINKS = {"poisson": Link(Kind.POISSON), "bernoulli": Link(Kind.LOGIT)}
ABSOLUTE_LOSS = "abs(prediction - target)"
_LARGEST_TARGET = 1e130  # Squared errors, down to rounding, must be floating-point numbers.
_ROBUST_SCALE = 0.02  # Errors beyond this share of the target's spread count as outliers.


@dataclass(frozen=True)
class Variable:
    """A column. `name` is its symbol in formulas, and `label` what the user calls it."""

    name: str
    label: str = ""
    unit: str | None = None
    description: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", self.label or self.name)


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows and what a formula must obey. `names` are the inputs' symbols in formulas."""

    X: np.ndarray
    y: np.ndarray
    inputs: tuple[Variable, ...]
    target: Variable = Variable("y")
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None  # Each row's place in `group_labels`.
    group_labels: tuple[str, ...] = ()
    # One of LOSSES, or a formula in `prediction` and `target`. None leaves it to the evidence.
    loss: str | None = None
    strict_units: bool = False  # Only declared constants have units. Otherwise units are labels.
    constants: tuple[Constant, ...] = ()
    operators: tuple[str, ...] | None = None  # None leaves the choice to the pipeline.
    custom_operators: tuple[Operator, ...] = ()
    required: tuple[str, ...] = ()
    max_size: int | None = None
    max_depth: int | None = None
    template: Expression | None = None
    name: str = ""
    description: str = ""
    domain: str = ""
    has_errors: bool = False  # The weights are one over the variances, not just in their ratios.
    categories: tuple[Category, ...] = ()  # Their indicators are among the inputs.
    outcomes: tuple[str, ...] = ()  # What the table calls the 0 and the 1 of a yes/no target.

    @classmethod
    def from_arrays(cls, X: Any, y: Any, names: Sequence[str] = (), **details: Any) -> "Problem":
        """A problem whose inputs are called `names`, or x1, x2, ..."""
        names = names or [f"x{k + 1}" for k in range(np.shape(X)[1])]
        return cls(X, y, tuple(map(Variable, names)), **details)

    def __post_init__(self) -> None:
        for field in ("X", "y", "weights"):
            if getattr(self, field) is not None:
                object.__setattr__(self, field, np.asarray(getattr(self, field), np.float64))
        for entry in self.custom_operators:
            register_operator(entry)
        if self.operators is not None:
            object.__setattr__(self, "operators", operator_names(self.operators))
        self._check_rows()
        self._check_names()
        self._check_form()
        if self.strict_units:
            self._check_units()
        self.loss_formula  # noqa: B018 - A bad loss is refused here, not in the search.

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @cached_property
    def indicators(self) -> frozenset[str]:
        """The inputs that are 1 at one level of a category, and 0 at its others."""
        return frozenset(symbol for category in self.categories for symbol in category.marked)

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(self.names, self.constants)

    @cached_property
    def fixed_constants(self) -> frozenset[str]:
        return frozenset(entry.name for entry in self.constants if entry.low == entry.high)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.X.T, strict=True))

    @cached_property
    def positive(self) -> frozenset[str]:
        """The inputs that are never negative."""
        return frozenset(
            name for name, low in zip(self.names, self.X.min(0), strict=True) if low >= 0
        )

    @cached_property
    def dimensions(self) -> dict[str, np.ndarray]:
        """SI exponents of the inputs and declared constants; all zero unless units are strict."""
        named: list[Variable | Constant] = [*self.inputs, *self.constants]
        return {entry.name: dimension(entry.unit if self.strict_units else None) for entry in named}

    @cached_property
    def target_dimension(self) -> np.ndarray:
        return dimension(self.target.unit if self.strict_units else None)

    @cached_property
    def loss_formula(self) -> Expression | None:
        """The loss of one row, or None for a squared error."""
        if self.loss is None or self.loss in ("squared", "relative", *_LINKS):
            return None
        text = {
            "absolute": ABSOLUTE_LOSS,
            "robust": "log(1 + ((prediction - target)/{scale!r})**2)",
        }.get(self.loss, "").format(scale=_ROBUST_SCALE * typical_size(self.y - np.median(self.y)))
        formula = parse(text or self.loss, None)
        if formula.constants or formula.variables != set(LOSS_SYMBOLS.variables):
            raise InputError(
                f"Unknown loss {self.loss!r}. Choose from {', '.join(LOSSES)}, "
                "or give a formula in `prediction` and `target`."
            )
        return formula

    @property
    def link(self) -> Link:
        """Under `bernoulli`, formulas are searched and fitted as log-odds."""
        return _LINKS.get(self.loss or "", IDENTITY)

    @cached_property
    def rows(self) -> Rows:
        """All rows under the problem's loss."""
        weights = self.weights
        if self.loss == "relative":
            sizes = np.abs(self.y) / typical_size(self.y)
            weights = (1.0 if weights is None else weights) / np.where(sizes > 0, sizes, 1.0) ** 2
        return Rows(self.X, self.y, weights, self.groups, self.loss_formula, self.link)

    def parse(self, text: str, *, holes: bool = False) -> Expression:
        """Read a formula in this problem's inputs and constants."""
        return parse(text, self.names, [entry.name for entry in self.constants], holes=holes)

    def batch(self, expressions: Sequence[Expression], rows: Rows | None = None) -> Batch:
        """The expressions as a batch on these rows, or on all."""
        return Batch.of(expressions, self.symbols).on(rows or self.rows)

    def predict(self, expression: Expression, rows: Any = None) -> np.ndarray:
        """On all of the problem's rows, or on anything else with their `X` and `groups`."""
        if rows is None:
            return evaluate(expression, self.columns, self.groups)
        return evaluate(expression, dict(zip(self.names, rows.X.T, strict=True)), rows.groups)

    def take(self, index: np.ndarray) -> "Problem":
        """The same problem on some of its rows."""
        by_row = {name: getattr(self, name) for name in ("X", "y", "weights", "groups")}
        return replace(
            self, **{name: values[index] for name, values in by_row.items() if values is not None}
        )

    def objection(self, expression: Expression) -> str | None:
        """Why the formula is not an answer to this problem, in a short phrase; None if it is."""
        if expression.size > (self.max_size or MAX_NODES):
            return "too large"
        # One that cancels, as in x + z - z, is not used.
        if self.required and not canonical(expression).variables >= set(self.required):
            return "lacks a required variable"
        if self.max_depth and expression.depth > self.max_depth:
            return "too deep"
        if self.template is not None and match(self.template, expression) is None:
            return "does not follow the template"
        if self.strict_units:
            found = dimension_of(expression, self.dimensions)
            if found is None or not np.allclose(found, self.target_dimension):
                return "wrong units"
        return None

    def _check_rows(self) -> None:
        if self.y.ndim != 1 or self.X.shape != (len(self.y), len(self.inputs)):
            raise InputError(
                f"X has shape {self.X.shape} and y {self.y.shape}, but {len(self.inputs)} "
                "inputs and one target a row are needed."
            )
        if not self.X.size:
            raise InputError("The data needs at least one row and one input.")
        if not (np.isfinite(self.X).all() and np.isfinite(self.y).all()):
            raise InputError("The data holds NaN or infinity. Remove those rows.")
        size = np.abs(self.y).max()
        if size and not 1 / _LARGEST_TARGET < size < _LARGEST_TARGET:
            raise InputError(
                f"The target's size is {size:.0e}, but must lie between {1 / _LARGEST_TARGET:.0e} "
                f"and {_LARGEST_TARGET:.0e}. Give it in another unit."
            )
        if self.loss == "poisson" and self.y.min() < 0:
            raise InputError(f"Counts cannot be negative, but one is {self.y.min():g}.")
        if self.loss == "bernoulli" and not np.isin(self.y, (0, 1)).all():
            raise InputError("A Bernoulli fit needs a target of 0 and 1, or of two labels.")
        weights = self.weights
        if weights is not None and not (
            weights.shape == self.y.shape
            and np.isfinite(weights).all()
            and weights.min() >= 0 < weights.max()
        ):
            raise InputError(
                "Weights must be one finite number a row, none negative and not all zero."
            )
        if self.groups is not None and np.shape(self.groups) != self.y.shape:
            raise InputError("Groups must be one number a row.")

    def _check_names(self) -> None:
        names = [*self.names, *(entry.name for entry in self.constants)]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"The name {name!r} is used twice.")
            if not name.isidentifier() or (name in self.names and is_reserved(name)):
                raise InputError(f"{name!r} cannot be a symbol in formulas. Choose another name.")
        if unknown := set(self.required) - set(self.names):
            raise InputError(f"The required variables {sorted(unknown)} are not inputs.")

    def _check_form(self) -> None:
        for label, limit in (("size", self.max_size), ("depth", self.max_depth)):
            if limit is not None and not 1 <= limit <= MAX_NODES:
                raise InputError(f"The largest {label} must be between 1 and {MAX_NODES}.")
        if self.template is not None and not count_holes(self.template):
            raise InputError("The template has no ? to search. To fit a formula use `srframe fit`.")
        form, needed = self.template or HOLE, set(self.required)
        # Each required input that finds no hole of its own needs an operator too.
        size = form.size + 2 * max(len(needed - form.variables) - count_holes(form), 0)
        depth = max(form.depth, 1 + max(len(needed) - 1, 0).bit_length())
        for label, least, limit in (
            ("size", size, self.max_size),
            ("depth", depth, self.max_depth),
        ):
            if limit is not None and limit < least:
                raise InputError(
                    f"The template and the required variables need a {label} of {least}, "
                    f"but the limit is {limit}. Raise --max-{label}."
                )

    def _check_units(self) -> None:
        available = np.array(list(self.dimensions.values())).T
        powers = np.linalg.lstsq(available, self.target_dimension)[0]
        if not np.allclose(available @ powers, self.target_dimension):
            raise InputError(
                f"No formula in these inputs has the unit of {self.target.label} "
                f"({format_dimension(self.target_dimension)}) unless a constant has units. "
                "Declare such a constant in a problem file, or leave the units out."
            )
