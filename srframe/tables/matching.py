"""Finding, in a new table, the columns that a formula was fitted to."""

from collections.abc import Iterable

import numpy as np

from srframe.errors import InputError
from srframe.expr.units import is_same_unit, parse_unit
from srframe.tables.cells import split_quantity
from srframe.tables.headers import SINCE, is_unit, split_header
from srframe.tables.table import Column, Table
from srframe.tables.times import elapsed_as_in, holds_times, times_of


def matching(table: Table, header: str, others: Iterable[str] = ()) -> Column:
    """The column that another table calls `header`, beside its `others`."""
    name = split_header(header)[0]
    column = table.find(header) or table.find(SINCE.sub("", header)) or table.column(name)
    if any(split_header(other)[0] == column.name != name for other in others):
        raise InputError(f"{table.source} has no column {header!r}.")  # It has t, but no T.
    return column


def numbers_like(column: Column, header: str, unit: str | None = None) -> Column:
    """The column as numbers that mean what those under `header` meant, which were in `unit`."""
    since, own_since = SINCE.search(header), SINCE.search(column.header)
    if holds_times(column) and (since or np.isnan(column.values).all()):
        return elapsed_as_in(header, column, times_of(column))
    if since and not (own_since and own_since[0] == since[0]):
        raise InputError(f"{column.header!r} holds no dates, but the formula is for {header!r}.")
    unit = unit or split_header(header)[1]
    if unit and _stated_unit(column) and not _is_recased(column, header):
        _require(unit, _stated_unit(column), f"The table has {column.header!r}", header)
    for cell in dict.fromkeys(() if column.cells.text is None else column.cells.text):
        if cell and (parts := split_quantity(cell)) and is_unit(parts[1]):
            _require(unit, parts[1], f"{column.header!r} holds {cell!r}", header)
    return column


def _is_recased(column: Column, header: str) -> bool:
    """LENGTH [M] is length [m]. But mW and MW measure the same, so there the case counts."""
    own, unit = column.unit, split_header(header)[1]
    if column.header.casefold() != header.casefold() or column.header == header:
        return column.header == header
    return not (own and unit and parse_unit(own).dimensionality == parse_unit(unit).dimensionality)


def _stated_unit(column: Column) -> str | None:
    """Also one in square brackets that Pint does not know."""
    rest = column.header.removeprefix(column.name)
    return column.unit or rest.strip(" []") or None


def _require(unit: str | None, found: str | None, where: str, header: str) -> None:
    if not unit:
        raise InputError(f"{where}, but the formula is for plain numbers in {header!r}.")
    if not (found and is_unit(found) and is_same_unit(unit, found)):
        raise InputError(
            f"{where}, but the formula is for {split_header(header)[0]!r} in {unit}. "
            f"Convert that column to {unit}."
        )
