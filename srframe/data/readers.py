"""Reading a table from delimited or aligned text, an Excel workbook or a Parquet file."""

import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from srframe.data.cells import MISSING, Cells, decimal_marks, is_text, parse_cells, readings
from srframe.data.headers import is_unit
from srframe.data.layout import HEAD_ROWS, MAX_COLUMNS, Layout, Row, find_layout, is_blank
from srframe.data.table import Column, Table
from srframe.errors import InputError

_CHUNK_ROWS = 500  # Few enough that the garbage collector never rescans them.
_HEAD_CHARACTERS = 200_000
_ARROW_BYTES = 20_000_000  # Below this size, importing Arrow takes longer than it saves.
_SEPARATORS = "\t;|,"  # The comma comes last because it may be a decimal mark.
_QUANTITY = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\W\d_].*|°.*)")
_FIELD = re.compile(r'"([^"]*)"|(\S+)')
_NAME = re.compile(r'"([^"]*)"|(\S+(?: \[[^\]]*\]| \([^)]*\))?)')


def read_table(path: str | Path, *, sheet: str | None = None, decimal: str | None = None) -> Table:
    """Read a table. `decimal` is needed only where "1,500" could be either of two numbers."""
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    if not path.is_file():
        found = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {found}. Give the path of a CSV, text, Excel or Parquet file.")
    suffix = path.suffix.lower()
    try:
        if suffix in (".xls", ".ods", ".numbers"):
            raise InputError(f"{suffix} files are not supported. Save it as .xlsx or CSV.")
        if suffix in (".xlsx", ".xlsm"):
            table = _read_workbook(path, sheet, decimal)
        elif suffix in (".parquet", ".pq"):
            table = _read_parquet(path, decimal)
        else:
            table = _read_text(path, decimal)
        return replace(table, columns=[_without_suffix(c, decimal) for c in table.columns])
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or .xlsx.') from None
    except (ValueError, OSError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}. {error}") from None


def table_of(data: Any) -> Table:
    """The table of a data frame, or of a mapping from names to columns."""
    if not hasattr(data, "items"):
        raise InputError(f"Give a file's path, a data frame or a dict, not {type(data).__name__}.")
    columns = []
    for label, values in data.items():
        header, array = header_of(label), np.ravel(values)
        if array.dtype.kind in "biuf":
            columns.append(Column(header, Cells(array.astype(np.float64))))
        else:
            columns.append(Column(header, parse_cells(list(map(str, array)), set(), header)))
    if len(lengths := {len(column.values) for column in columns}) != 1:
        raise InputError(f"The columns must have one length, but have {sorted(lengths)} rows.")
    return Table("The data", columns, np.arange(lengths.pop()) + 1)


def header_of(label: object) -> str:
    """A data frame's column label as text."""
    return label.name if isinstance(label, Enum) else str(label)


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
    return Column(header, parse_cells(cells, {decimal} if decimal else set(), header))


def _read_text(path: Path, decimal: str | None) -> Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = file.readlines(_HEAD_CHARACTERS)
        lines += islice(file, 20)  # A few rows even of a very wide table.
        separator = _sniff_separator(lines)
        rows = _split_lines(chain(lines, file), separator)
        head = list(islice(rows, min(HEAD_ROWS, len(lines))))
        if separator is None:
            layout = find_layout(head, lambda row, n: _split_names(lines[row[0] - 1], n) or row[1])
        else:
            layout = find_layout(head)
        marks = _column_marks(head, layout, decimal)
        if separator and path.stat().st_size > _ARROW_BYTES:
            table = _read_regular(path, separator, head, layout, marks)
            if table is not None:
                return table
        return _read_rows(path, chain(head, rows), layout, marks, aligned=separator is None)


def _sniff_separator(lines: Sequence[str]) -> str | None:
    """None for aligned text. Each line has a vote, so that titles and notes are outvoted."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    votes: Counter[str | None] = Counter()
    with_digits = [line for line in lines if re.search(r"\d", line) and line[0] != "#"]
    for line in reversed(with_digits[-40:]):
        fields = line.split()
        try:
            separator = sniffer.sniff(line[:500].strip("\r\n") + "\n", _SEPARATORS).delimiter
        except csv.Error:
            separator = None
        is_aligned = separator == "," and len(fields) > 1 and all(map(readings, fields))
        votes[None if is_aligned else separator] += 1
    return votes.most_common(1)[0][0] if votes else ","


def _split_lines(lines: Iterable[str], separator: str | None) -> Iterator[Row]:
    if separator is None:
        for number, line in enumerate(lines, 1):
            yield number, _fields(_FIELD, line) if '"' in line else line.split()
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=False)
    number = 1
    for cells in reader:
        if reader.line_num - number > 20:
            raise InputError(f"The quotation mark in line {number} is never closed.")
        yield number, cells
        number = reader.line_num + 1


def _split_names(line: str, width: int) -> list[str] | None:
    """Split the header of aligned text, whose names may hold single spaces or follow a label."""
    line = re.sub(r"^\s*(?:[#%]+|\w+:(?=\s))", "", line).strip()
    splits = (_fields(_NAME, line), re.split(r"\s{2,}", line), line.split())
    return next((names for names in splits if len(names) == width), None)


def _fields(pattern: re.Pattern[str], line: str) -> list[str]:
    return [quoted or bare for quoted, bare in pattern.findall(line)]


def _column_marks(head: Sequence[Row], layout: Layout, decimal: str | None) -> list[set[str]]:
    """Each column's decimal marks: its own where its cells prove them, else the table's."""
    if decimal:
        return [{decimal} for _ in layout.headers]
    body = [cells for line, cells in head if line >= layout.first_line]
    own = [
        decimal_marks(cells[i] for cells in body if i < len(cells))
        for i in range(len(layout.headers))
    ]
    shared = set().union(*own)
    return [marks or shared for marks in own]


def _read_rows(
    path: Path, rows: Iterable[Row], layout: Layout, marks: list[set[str]], aligned: bool = False
) -> Table:
    width = len(layout.headers)
    body = (row for row in rows if row[0] >= layout.first_line and not is_blank(row[1]))
    lines, parts = [], []
    while chunk := list(islice(body, _CHUNK_ROWS)):
        lines.append(np.array([line for line, _ in chunk]))
        even = (c if len(c) == width else _to_width(c, width, aligned) for _, c in chunk)
        parts.append(list(map(parse_cells, zip(*even, strict=True), marks, layout.headers)))
    cells = map(Cells.join, zip(*parts, strict=True))
    columns = list(map(Column, layout.headers, cells))
    return Table(str(path), columns, np.concatenate(lines), layout.notes)


def _to_width(cells: list[str], width: int, aligned: bool) -> list[str]:
    if aligned or any(cell.strip() for cell in cells[width:]):
        # Which value belongs to which column is unknown, so none of them is used.
        return [f"{len(cells)} values for {width} columns"] * width
    return cells[:width] + [""] * (width - len(cells))


def _read_regular(
    path: Path, separator: str, head: Sequence[Row], layout: Layout, marks: list[set[str]]
) -> Table | None:
    """Read a large file with Arrow, on all cores. None if it is irregular in any way."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    used = set().union(*marks)
    if len(used) > 1:
        return None
    names = [str(i) for i in range(len(layout.headers))]
    body = [cells for line, cells in head if line >= layout.first_line]
    has_text = {i for cells in body for i, cell in enumerate(cells) if is_text(cell)}
    types = {name: pa.string() if int(name) in has_text else pa.float64() for name in names}
    try:
        data = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(skip_rows=layout.first_line - 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types,
                null_values=[spell(mark) for mark in MISSING for spell in (str.lower, str.upper)],
                decimal_point=next(iter(used), "."),
            ),
        )
    except pa.ArrowInvalid:
        return None
    cells = [_from_arrow(*parts) for parts in zip(data.columns, marks, layout.headers, strict=True)]
    lines = np.arange(len(data)) + layout.first_line
    del data
    pa.default_memory_pool().release_unused()
    filled = np.zeros(len(lines), dtype=bool)
    for column in cells:
        filled |= ~np.isnan(column.values)
        if column.text is not None:
            filled |= column.text.astype(bool)
    if not filled.all():
        lines, cells = lines[filled], [column.take(filled) for column in cells]
    return Table(str(path), list(map(Column, layout.headers, cells)), lines, layout.notes)


def _from_arrow(column: Any, marks: set[str], header: str) -> Cells:
    import pyarrow as pa

    kind = column.type
    if any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)):
        # Joined by NumPy, because Arrow's pool would keep the memory after the table is dropped.
        chunks = column.cast(pa.float64(), safe=False).chunks
        return Cells(np.concatenate([[], *(c.to_numpy(zero_copy_only=False) for c in chunks)]))
    if pa.types.is_nested(kind) or pa.types.is_duration(kind) or pa.types.is_binary(kind):
        return Cells(np.full(len(column), np.nan), np.full(len(column), f"a {kind}", dtype=object))
    coded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return parse_cells(coded.dictionary.to_pylist(), marks, header).take(coded.indices.to_numpy())


def _read_parquet(path: Path, decimal: str | None) -> Table:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        names, rows = file.schema_arrow.names, file.metadata.num_rows
        if len(names) > MAX_COLUMNS:
            raise InputError(f"It has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
        columns = [
            Column(
                "" if name.startswith("__index_level_") else name.strip(),
                _from_arrow(file.read([name])[0], {decimal} if decimal else set(), name),
            )
            for name in names
        ]
    return Table(str(path), columns, np.arange(rows) + 1)


def _read_workbook(path: Path, sheet: str | None, decimal: str | None) -> Table:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and extensions, never values.
        try:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        except KeyError:
            raise InputError("It is not an Excel workbook. Save it as .xlsx or CSV.") from None
        titles = ", ".join(repr(each.title) for each in sheets)
        chosen = [each for each in sheets if sheet in (None, each.title)]
        if not chosen:
            raise InputError(f"It has no sheet {sheet!r}. Its sheets are {titles}.")
        numbers = [
            sum(bool(readings(c)) for _, cells in islice(_sheet_rows(each), 100) for c in cells)
            for each in chosen
        ]
        # A cover sheet may hold a year or a version, but far fewer numbers than the data.
        worksheet = next(s for s, n in zip(chosen, numbers, strict=True) if 5 * n >= max(numbers))
        rows = _sheet_rows(worksheet)
        head = list(islice(rows, HEAD_ROWS))
        widest = max((len(cells) for _, cells in head), default=0)
        head = [(line, cells + [""] * (widest - len(cells))) for line, cells in head]
        layout = find_layout(head)
        table = _read_rows(path, chain(head, rows), layout, _column_marks(head, layout, decimal))
    if len(chosen) == 1:
        return table
    note = f"Reading sheet {worksheet.title!r} of {titles}. Pick another with --sheet."
    return replace(table, notes=[note, *table.notes])


def _sheet_rows(worksheet: Any) -> Iterator[Row]:
    worksheet.reset_dimensions()  # Some programs record them wrongly, which would cut the table.
    for line, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        cells = [_spell(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield line, cells


def _spell(value: object) -> str:
    if isinstance(value, float) and len(readings(repr(value))) > 1:
        return f"{value:.17e}"  # 1.234 is a number here, whatever mark the text cells use.
    return "" if value is None else str(value)
