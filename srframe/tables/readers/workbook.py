"""Excel workbooks."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from srframe.errors import InputError
from srframe.tables.cells import readings
from srframe.tables.layout import HEAD_ROWS, Row, find_layout
from srframe.tables.readers.rows import Known, body_of, read_rows
from srframe.tables.table import Table

Sheet = Callable[[], Iterable[Sequence[object]]]  # Each call starts at the first row.

_UNREADABLE = "It is damaged, protected or no Excel workbook. Save it again as .xlsx or CSV."


def read_workbook(path: Path, sheet: str | None, known: Known) -> Table:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and extensions, never values.
        try:
            sheets = (_xls_sheets if path.suffix.lower() == ".xls" else _xlsx_sheets)(file)
        except Exception as error:  # Neither library has one class for a bad file.
            raise InputError(f"{_UNREADABLE} ({error})") from None
        titles = ", ".join(map(repr, sheets))
        if sheet is not None and sheet not in sheets:
            raise InputError(f"It has no sheet {sheet!r}. Its sheets are {titles}.")
        title = _first_with_data(sheets) if sheet is None else sheet
        rows = _rows(sheets[title])
        head = list(islice(rows, HEAD_ROWS))
        widest = max((len(cells) for _, cells in head), default=0)
        head = [(line, cells + [""] * (widest - len(cells))) for line, cells in head]
        layout = find_layout(head)
        styles = known.styles(layout.headers, body_of(head, layout))
        table = read_rows(path, chain(head, rows), layout, styles)
    if sheet is not None or len(sheets) == 1:
        return table
    note = f"Reading sheet {title!r} of {titles}. Pick another with --sheet."
    return replace(table, notes=[note, *table.notes])


def _xlsx_sheets(file: BinaryIO) -> dict[str, Sheet]:
    import openpyxl

    sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs record them wrongly, which would cut the table.
    return {sheet.title: partial(sheet.iter_rows, values_only=True) for sheet in sheets}


def _xls_sheets(file: BinaryIO) -> dict[str, Sheet]:
    import pandas as pd

    quiet = {"logfile": io.StringIO()}  # xlrd would warn on standard output.
    book = pd.ExcelFile(file, engine="xlrd", engine_kwargs=quiet)
    frames = book.parse(sheet_name=None, header=None, dtype=object, na_filter=False)
    return {title: frame.to_numpy().tolist for title, frame in frames.items()}


def _first_with_data(sheets: dict[str, Sheet]) -> str:
    numbers = {
        title: sum(bool(readings(c)) for _, cells in islice(_rows(sheet), 100) for c in cells)
        for title, sheet in sheets.items()
    }
    # A cover sheet may hold a year or a version, but far fewer numbers than the data.
    most = max(numbers.values())
    return next(title for title, count in numbers.items() if 5 * count >= most)


def _rows(sheet: Sheet) -> Iterator[Row]:
    try:
        for line, values in enumerate(sheet(), 1):
            cells = [_spell(value) for value in values]
            while cells and not cells[-1]:
                cells.pop()
            yield line, cells
    except Exception as error:  # A sheet is unpacked only as its rows are read.
        raise InputError(f"{_UNREADABLE} ({error})") from None


def _spell(value: object) -> str:
    if isinstance(value, float) and len(readings(repr(value))) > 1:
        return f"{value!r}0"  # 1.234 is a number here, whatever mark the text cells use.
    return "" if value is None else str(value)
