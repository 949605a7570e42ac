"""The estimator's arguments as plain arrays, whatever library they come from."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.utils import assert_all_finite

from srframe.errors import InputError
from srframe.tables import levels
from srframe.tables.categories import Category
from srframe.tables.cells import Cells, Style
from srframe.tables.headers import find_header
from srframe.tables.levels import Coded
from srframe.tables.lists import split_values
from srframe.tables.matching import numbers_like
from srframe.tables.missing import Span, codes_in, is_ordinary, note_on, without_named
from srframe.tables.readers.frames import array_of, cells_of, named_columns, series_name
from srframe.tables.table import Column, list_some
from srframe.tables.times import as_elapsed, holds_times

_CACHE_LINE = 64


class Matrix(NamedTuple):
    values: Any
    """What is not a frame is left for scikit-learn to check."""
    labels: list[str] | None
    times: dict[int, str]
    """For each column of dates, what its header gains, such as " [days since 2024-03-01]"."""
    coded: dict[int, Coded]
    """For each column of labels, its levels. Its values are their places."""


def matrix_of(
    data: Any, units: Mapping[str, str] | None = None, categories: Sequence[str] | None = None
) -> Matrix:
    """Columns of labels are refused if `categories` is None. It names some that may be numbers."""
    if (named := named_columns(data)) is None:
        name = series_name(data)
        return Matrix(array_of(data), None if name is None else [name], {}, {})
    columns, times, coded = [], {}, {}
    asked = {find_header(name, [label for label, _ in named]) for name in categories or ()}
    for place, (label, values) in enumerate(named):
        column = Column(label, cells_of(values, Style(label, set())))
        if categories is not None and (place in asked or _is_category(column)):
            labels = column.labels()
            coded[place] = levels.coded(labels, label, levels.has_none_level(labels))
            column = Column(label, Cells(coded[place].numbers))
        elif holds_times(column):
            column = as_elapsed(column, (units or {}).get(label))
            times[place] = column.header.removeprefix(label)
        columns.append(_numbers(column))
    if not coded and is_pandas_dataframe(data) and all(kind == np.float64 for kind in data.dtypes):
        values = data.to_numpy()  # pandas may hold this very matrix, which saves a copy.
    else:
        values = np.array(columns).T if columns else np.empty((0, 0))
    return Matrix(values, [label for label, _ in named], times, coded)


def column_like(values: Any, header: str) -> np.ndarray:
    """A frame's column as numbers that mean what those under `header` meant in training."""
    column = Column(header, cells_of(values, Style(header, set())))
    return _numbers(numbers_like(column, header))


def levels_like(values: Any, category: Category, takes_nan: bool) -> dict[str, np.ndarray]:
    """The indicators of a column whose labels must be the category's."""
    labels = Column("", cells_of(values, Style(category.header, set(), True))).labels()
    numbers, unseen = levels.places_among(labels, category.levels)
    if unseen:
        raise InputError(f"{category.sentence_on(unseen)}.")
    assert_all_finite(numbers, allow_nan=takes_nan, input_name="X")
    return category.indicators(numbers)


def labels_of(values: Any) -> np.ndarray:
    """Each value as text, and "" for a missing one. 7.0 is "7"."""
    array = np.ravel(array_of(values, is_label=True))
    if array.dtype.kind == "f":
        return Column("", Cells(array.astype(np.float64))).labels()
    is_missing = (
        np.equal(array, np.array(None)) | (array != array) if array.dtype.kind in "OmM" else False
    )
    return np.where(is_missing, "", array.astype(str)).astype(object)


class MissingValues:
    """The estimator's `missing`. NaN is refused, as in scikit-learn, unless it is named."""

    def __init__(self, given: Any) -> None:
        self.named = None if given is None else split_values(given)
        self.takes_nan = "nan" in map(str.lower, self.named or ())

    def as_nan(self, values: np.ndarray, header: str, span: Span) -> np.ndarray:
        """An input of a prediction, whose training values had this span."""
        if values.strides[0] >= _CACHE_LINE:  # Each pass would fetch a line for each value.
            values = values.copy()
        if self.named is None and len(values) and is_ordinary(values.min(), values.max()):
            return values
        assert_all_finite(values, allow_nan=self.takes_nan, input_name="X")
        rows, _ = self._marked(values, header, span)
        return values if rows is None else np.where(rows, np.nan, values)

    def complete_rows(
        self, columns: Iterable[tuple[np.ndarray, str]], coded: Collection[str] = ()
    ) -> tuple[Any, list[str]]:
        """An index of the rows in which no value is missing, and notes on the others.

        The columns in `coded` hold places among labels, of which only NaN is missing.
        """
        found = [
            (MissingValues("nan") if header in coded else self)._marked(values, header)
            for values, header in columns
        ]
        if not (marks := [rows for rows, _ in found if rows is not None]):
            return slice(None), []
        dropped = np.any(marks, axis=0)
        if dropped.all():
            raise InputError("Every row has a missing value.")
        listed = list_some(np.flatnonzero(dropped))
        count = f"Left out {dropped.sum():,} of {len(dropped):,} rows, at the positions {listed}."
        return ~dropped, [*(note for _, note in found if note), count]

    def _marked(
        self, values: np.ndarray, header: str, span: Span | None = None
    ) -> tuple[np.ndarray | None, str | None]:
        if self.named is not None:
            rows = np.isnan(without_named(Column(header, Cells(values)), self.named).values)
            return rows if rows.any() else None, None
        if not (codes := codes_in(values, span)):
            return None, None
        rows = np.isin(values, codes)
        note = note_on(codes, header, rows).replace("--missing none", 'missing="none"')
        warnings.warn(note, stacklevel=2)
        return rows, note


def _is_category(column: Column) -> bool:
    """The user put it among the inputs, so its name is no reason to doubt it."""
    if not levels.holds_labels(column):
        return False
    count = len(levels.coded(column.labels()).levels)
    return count <= min(levels.FEW_LEVELS, column.cells.is_filled().sum() / 2)


def _numbers(column: Column) -> np.ndarray:
    if column.cells.text is not None:
        row = np.flatnonzero(column.cells.text.astype(bool))[0]
        raise InputError(
            f"Column {column.header!r} holds text, first in row {row}, and not numbers or a few "
            "labels. Leave it out or, if it is an input, name it in `categories`."
        )
    return column.values
