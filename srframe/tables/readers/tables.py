"""A table from a file of any kind, or from a data frame."""

import csv
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.tables.missing import Span, without_missing
from srframe.tables.readers import workbook
from srframe.tables.readers.arrow import read_parquet
from srframe.tables.readers.frames import cells_of, named_columns
from srframe.tables.readers.rows import Known
from srframe.tables.readers.source import STANDARD_INPUT, open_source
from srframe.tables.readers.text import read_text
from srframe.tables.table import Column, Table
from srframe.tables.unit_cells import with_units_in_headers

_PARQUET = (".parquet", ".pq")


def read_table(
    path: str | Path,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: Sequence[str] | None = None,
    labels: Collection[str | None] = (),
    spans: Mapping[str, Span] | None = None,
    keeps_empty_rows: bool = False,
) -> Table:
    """Read a table. docs/input.md describes the options that users give.

    `labels` names the columns whose cells are names, however much they look like numbers.
    `spans` holds the range of values that a column had in another table.
    """
    path, known = Path(path), Known(decimal, labels, encoding, keeps_empty_rows)
    source = "standard input" if str(path) == STANDARD_INPUT else str(path)
    if str(path) != STANDARD_INPUT and (path.is_dir() or not path.exists()):
        found = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {found}. Give the path of a CSV, text, Excel or Parquet file.")
    try:
        file, suffix = open_source(path)
        with file:
            if suffix == ".numbers":
                raise InputError("Export it from Numbers as Excel or CSV.")
            if suffix in workbook.SUFFIXES:
                table, idle = workbook.read_workbook(file, sheet, known), {"encoding": encoding}
            elif suffix in _PARQUET:
                table, idle = read_parquet(file, known), {"encoding": encoding, "sheet": sheet}
            else:
                table, idle = read_text(file, known), {"sheet": sheet}
        notes = [
            f"--{name} is not used, as a file of this kind has none."
            for name, value in idle.items()
            if value is not None
        ]
        table = replace(table, source=source, notes=[*notes, *table.notes])
        table = reduce(_filled_down, filter(None, labels), table)
        return without_missing(
            with_units_in_headers(table, decimal, labels), missing, labels, spans
        )
    except UnicodeError:
        raise InputError(
            f"{source} is not {encoding or 'UTF-8'} text. Name its encoding, as in "
            '--encoding cp1252 for Excel\'s plain CSV or --encoding utf-16 for its "Unicode text".'
        ) from None
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(f"Cannot read {source}. {error}") from None


def table_of(
    data: Any,
    labels: Collection[str | None] = (),
    *,
    decimal: str | None = None,
    missing: Sequence[str] | None = None,
) -> Table:
    """The table of a data frame, a structured array, or a mapping from names to columns."""
    if (named := named_columns(data)) is None:
        raise InputError(f"Give a file's path, a data frame or a dict, not {type(data).__name__}.")
    known = Known(decimal, labels)
    styles = known.styles([header for header, _ in named])
    columns = [Column(s.header, cells_of(v, s)) for s, (_, v) in zip(styles, named, strict=True)]
    if len(lengths := {len(column.values) for column in columns}) != 1:
        raise InputError(f"The columns must have one length, but have {sorted(lengths)} rows.")
    table = Table("The data", columns, np.arange(lengths.pop()) + 1)
    return without_missing(with_units_in_headers(table, decimal, labels), missing, labels)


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
    return table.replacing(column, filled, note)
