"""Values that stand for a missing one: those that the user names, or codes such as -999."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from srframe.tables.cells import Cells, readings
from srframe.tables.table import Column, Table, list_some

Span = Sequence[float]
"""The lowest and the highest value of a column."""

_LOW = [
    -99,
    -99.9,
    -99.99,
    -999,
    -999.25,
    -999.9,
    -999.99,
    -9999,
    -9999.9,
    -9999.99,
    -32767,
    -32768,
]
_LOW += [-99999, -999999, -9999999]
_HIGH = [999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 9999999, 9.969209968386869e36]
CODES = frozenset(float(kind(code)) for code in _LOW + _HIGH for kind in (float, np.float32))
_FAR = 6  # Times the widest step between the other values, or for a high code times their range.
_LEAST_BELOW_A_HIGH_CODE = 8  # 9, 99 and 999 may be a series.


def without_missing(
    table: Table,
    missing: Sequence[str] | None,
    labels: Collection[str | None] = (),
    spans: Mapping[str, Span] | None = None,
) -> Table:
    """Empty the cells that `missing` names, or without it those that hold a code."""
    if missing is not None:
        return replace(table, columns=[without_named(column, missing) for column in table.columns])
    labelled = [table.find(name) for name in labels if name]
    span_of = {table.find(name): span for name, span in (spans or {}).items()}
    for column in table.columns:
        if column not in labelled and (codes := codes_in(column.values, span_of.get(column))):
            rows = np.isin(column.values, codes)
            emptied = replace(column, cells=_emptied(column.cells, rows))
            table = table.replacing(column, emptied, note_on(codes, column.header, rows))
    return table


def without_named(column: Column, missing: Sequence[str]) -> Column:
    numbers = [value for word in missing if (value := readings(word).get(".")) is not None]
    with np.errstate(over="ignore"):
        rows = np.isin(column.values, [*numbers, *np.array(numbers, np.float32)])
    if (text := column.cells.text) is not None:
        words = {word.casefold() for word in missing}
        rows |= [cell is not None and cell.casefold() in words for cell in text]
    return replace(column, cells=_emptied(column.cells, rows)) if rows.any() else column


def is_ordinary(low: float, high: float) -> bool:
    """Whether a column with these ends is finite and free of codes, which lie at an end."""
    return -math.inf < low <= high < math.inf and low not in CODES and high not in CODES


def codes_in(values: np.ndarray, span: Span | None = None) -> list[float]:
    """The usual codes for a missing value that lie far from the column's other values.

    >>> codes_in(np.array([3.1, -999, 4.7])), codes_in(np.arange(-999, 1000))
    ([-999.0], [])
    """
    if not len(values):
        return []
    if is_ordinary(np.fmin.reduce(values), np.fmax.reduce(values)):
        return []
    distinct = np.unique(values[np.isfinite(values)])
    is_code = np.isin(distinct, list(CODES))
    others = distinct[~is_code]
    if span is not None:
        others = np.union1d(others, np.linspace(span[0], span[1], 5))
    return [code for code in distinct[is_code].tolist() if _is_far(code, others)]


def note_on(codes: Sequence[float], header: str, rows: np.ndarray) -> str:
    count = int(rows.sum())
    return (
        f"In {header!r}, {list_some([f'{code:.7g}' for code in codes])} is far from the other "
        f"values and taken as missing ({count:,} cell{'s' * (count != 1)}). "
        "To use it, pass --missing none."
    )


def _is_far(code: float, others: np.ndarray) -> bool:
    if not len(others):
        return code < 0
    low, high = others[0], others[-1]
    if code > 0:
        return len(others) >= _LEAST_BELOW_A_HIGH_CODE and code - high > _FAR * (high - low)
    step = np.diff(others).max() if len(others) > 1 else abs(low)
    return low >= 0 or low - code > _FAR * step


def _emptied(cells: Cells, rows: np.ndarray) -> Cells:
    text = None if cells.text is None else np.where(rows, np.array(None), cells.text)
    return replace(
        cells,
        values=np.where(rows, np.nan, cells.values),
        text=text if text is not None and any(text) else None,
        spellings=None if cells.spellings is None else np.where(rows, "", cells.spellings),
    )
