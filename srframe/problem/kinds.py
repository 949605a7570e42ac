"""Columns that are no measurements: categories among the inputs, and a yes/no target."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from srframe.errors import InputError
from srframe.problem.problem import Variable
from srframe.tables.categories import Category
from srframe.tables.levels import MOST_LEVELS


def with_categories(
    X: np.ndarray,
    inputs: Sequence[Variable],
    levels: Mapping[str, Sequence[str]],
    taken: Collection[str],
) -> tuple[np.ndarray, list[Variable], tuple[Category, ...]]:
    """Put its indicators in place of each column that `levels` has."""
    if not any(column.label in levels for column in inputs):
        return X, list(inputs), ()
    names = [*taken, *(column.name for column in inputs)]
    columns, categories = dict[Variable, np.ndarray](), []
    for column, values in zip(inputs, X.T, strict=True):
        if column.label not in levels:
            columns[column] = values
            continue
        present, numbers = np.unique(values.astype(np.int64), return_inverse=True)
        if len(present) > MOST_LEVELS:
            raise InputError(
                f"{column.label!r} has {len(present):,} different labels, and a category may have "
                f"{MOST_LEVELS}. To give each label its own constants, use it as the group."
            )
        category = Category.of(column.label, [levels[column.label][k] for k in present], names)
        for symbol, marks in category.indicators(numbers).items():
            about = f"1 where {column.label} is {category.marked[symbol]}, else 0"
            about += f" ({column.description})" * bool(column.description)
            columns[Variable(symbol, category.condition(symbol), "1", about)] = marks
        names += category.symbols
        categories.append(category)
    return np.array(list(columns.values()), np.float64).T, list(columns), tuple(categories)


def required_symbols(
    required: Sequence[Variable], categories: Sequence[Category]
) -> tuple[str, ...]:
    """To use a category is to tell each of its levels from the first."""
    symbols = {category.header: category.symbols[1:] for category in categories}
    return tuple(name for c in required for name in symbols.get(c.label, (c.name,)))


def as_target(
    y: np.ndarray,
    target: Variable,
    labels: Sequence[str] | None,
    loss: str | None,
    has_errors: bool,
) -> tuple[np.ndarray, str | None, tuple[str, ...]]:
    """The target's values, its loss, and if it is yes or no what the table calls those."""
    loss = None if loss == "auto" else loss
    low, high = (y.min(), y.max()) if len(y) else (0, 0)
    is_two_valued = low < high and bool(((y == low) | (y == high)).all())
    is_plain = loss is None and not has_errors and target.unit in (None, "1")
    if labels is not None:
        loss = loss or "bernoulli"
        return y, loss, tuple(labels)
    if is_two_valued and (loss == "bernoulli" or (is_plain and (low, high) == (0, 1))):
        return (y == high).astype(np.float64), "bernoulli", (f"{low:.15g}", f"{high:.15g}")
    return y, loss, ()
