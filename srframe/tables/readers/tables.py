"""A table from a file of any kind, or from a data frame."""

import csv
import re
from collections.abc import Collection
from dataclasses import replace
from enum import Enum
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.tables.cells import Cells, Style, parse_cells, readings
from srframe.tables.headers import is_unit
from srframe.tables.readers.arrow import read_parquet
from srframe.tables.readers.rows import Known
from srframe.tables.readers.text import read_text
from srframe.tables.readers.workbook import read_workbook
from srframe.tables.table import Column, Table

_QUANTITY = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\W\d_].*|°.*)")


def read_table(
    path: str | Path,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    labels: Collection[str | None] = (),
) -> Table:
    """Read a table. `decimal` is needed only where "1,500" could be either of two numbers.

    `labels` names the columns whose cells are names, however much they look like numbers.
    """
    path, known = Path(path), Known(decimal, labels)
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    if not path.is_file():
        found = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {found}. Give the path of a CSV, text, Excel or Parquet file.")
    suffix = path.suffix.lower()
    try:
        if suffix in (".xlsb", ".ods", ".numbers"):
            raise InputError(f"{suffix} files are not supported. Save it as .xlsx or CSV.")
        if suffix in (".xlsx", ".xlsm", ".xls"):
            table = read_workbook(path, sheet, known)
        elif suffix in (".parquet", ".pq"):
            table = read_parquet(path, known)
        else:
            table = read_text(path, known)
        table = replace(table, columns=[_without_suffix(c, decimal) for c in table.columns])
        return reduce(_filled_down, filter(None, labels), table)
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or .xlsx.') from None
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(f"Cannot read {path}. {error}") from None


def table_of(data: Any, labels: Collection[str | None] = ()) -> Table:
    """The table of a data frame, or of a mapping from names to columns."""
    if not hasattr(data, "items"):
        raise InputError(f"Give a file's path, a data frame or a dict, not {type(data).__name__}.")
    styles, columns = Known(None, labels).styles(list(map(header_of, data))), []
    for style, (_, values) in zip(styles, data.items(), strict=True):
        array = np.ravel(values)
        if array.dtype.kind in ("f" if style.has_labels else "biuf"):
            columns.append(Column(style.header, Cells(array.astype(np.float64))))
        else:
            columns.append(Column(style.header, parse_cells(list(map(str, array)), style)))
    if len(lengths := {len(column.values) for column in columns}) != 1:
        raise InputError(f"The columns must have one length, but have {sorted(lengths)} rows.")
    return Table("The data", columns, np.arange(lengths.pop()) + 1)


def header_of(label: object) -> str:
    """A data frame's column label as text."""
    return label.name if isinstance(label, Enum) else str(label)


def _filled_down(table: Table, name: str) -> Table:
    """Give a label that stands once above its rows, as in merged cells, to all of them."""
    if (column := table.find(name)) is None:
        return table
    labels = column.labels()
    firsts = np.flatnonzero(labels != "")
    if not (labels[0] and len(set(labels[firsts])) == len(firsts) <= len(labels) / 2):
        return table
    sources = np.repeat(firsts, np.diff(firsts, append=len(labels)))
    filled = replace(column, cells=column.cells.take(sources))
    note = f"Each label in {column.header!r} is taken to hold for the empty cells below it."
    columns = [filled if other is column else other for other in table.columns]
    return replace(table, columns=columns, notes=[*table.notes, note])


def _without_suffix(column: Column, decimal: str | None) -> Column:
    """Read a column whose cells all end in one unit, as in "12.5 kg", as numbers in that unit."""
    text = column.cells.text
    if text is None or not np.isnan(column.values).all():
        return column
    match = _QUANTITY.fullmatch(next(filter(None, text), ""))
    if not (match and readings(match[1]) and is_unit(unit := match[2])):
        return column
    if not all(cell is None or readings(cell.removesuffix(unit)) for cell in text):
        return column
    cells = [(cell or "").removesuffix(unit) for cell in text]
    header = f"{column.name} [{unit}]" if column.header else ""
    return Column(header, parse_cells(cells, Style(header, {decimal} if decimal else set())))
