"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from srframe.data.cells import readings
from srframe.data.layout import HEAD_ROWS, Row, find_layout
from srframe.data.readers.rows import Known, body_of, read_rows
from srframe.data.table import Table
from srframe.errors import InputError


def read_workbook(path: Path, sheet: str | None, known: Known) -> Table:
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
        styles = known.styles(layout.headers, body_of(head, layout))
        table = read_rows(path, chain(head, rows), layout, styles)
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
        return f"{value!r}0"  # 1.234 is a number here, whatever mark the text cells use.
    return "" if value is None else str(value)
