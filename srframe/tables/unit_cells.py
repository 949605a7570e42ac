"""Units that are written in a column's cells, as in "12.5 kg", and not in its header."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from srframe.expr.units import is_same_unit
from srframe.tables.cells import Style, parse_cells, split_quantity
from srframe.tables.headers import is_unit
from srframe.tables.table import Column, Table


def with_units_in_headers(
    table: Table, decimal: str | None, labels: Collection[str | None]
) -> Table:
    labelled = [table.find(name) for name in labels if name]
    columns = [c if c in labelled else _without_suffix(c, decimal) for c in table.columns]
    return replace(table, columns=columns)


def _without_suffix(column: Column, decimal: str | None) -> Column:
    """The column as numbers, if all its text is numbers in one unit."""
    text = column.cells.text
    if text is None or not split_quantity(next(filter(None, text), "")):
        return column
    rows = np.flatnonzero(text.astype(bool))
    parts = [part for part in map(split_quantity, text[rows]) if part]
    units = list(dict.fromkeys(unit for _, unit in parts))
    if np.isfinite(column.values).any():  # Bare numbers are in the header's unit.
        units.insert(0, column.unit or "?")
    if len(parts) < len(rows) or not all(is_unit(u) and is_same_unit(u, units[0]) for u in units):
        return column
    style = Style(column.header, {decimal} if decimal else set())
    values = column.values.copy()
    values[rows] = parse_cells([number for number, _ in parts], style).values
    is_stated = not column.header or (column.unit and is_same_unit(column.unit, units[0]))
    header = column.header if is_stated else f"{column.name} [{units[0]}]"
    return Column(header, replace(column.cells, values=values, text=None))
