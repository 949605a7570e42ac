"""Excel and OpenDocument workbooks, which calamine reads."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import chain, islice
from typing import Any, BinaryIO

from srframe.errors import InputError
from srframe.tables.cells import readings
from srframe.tables.layout import HEAD_ROWS, Row, find_layout
from srframe.tables.readers.rows import Known, body_of, read_rows
from srframe.tables.table import Table

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".xltx", ".ods")


def read_workbook(file: BinaryIO, name: str | None, known: Known) -> Table:
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(file)
        listed = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        titles = [s.name for s in listed]
        shown = [s.name for s in listed if s.visible == calamine.SheetVisibleEnum.Visible]
        title = _first_with_data(book, shown or titles) if name is None else _named(name, titles)
        sheet = _sheet(book, title)
    except calamine.CalamineError as error:
        raise InputError(
            f"It is damaged, protected, too large or no workbook ({error}). "
            "Save the sheet as CSV. If it is text already, let its name end in .csv."
        ) from None
    rows = _rows(sheet)
    head = list(islice(rows, HEAD_ROWS))
    widest = max((len(cells) for _, cells in head), default=0)
    rows = ((line, cells + [""] * (widest - len(cells))) for line, cells in chain(head, rows))
    head = list(islice(rows, HEAD_ROWS))
    layout = find_layout(head)
    styles = known.styles(layout.headers, body_of(head, layout))
    table = replace(read_rows(chain(head, rows), layout, styles, known), margin=sheet.start[1])
    if name is not None or len(titles) == 1:
        return table
    note = f"Reading sheet {title!r} of {', '.join(map(repr, titles))}. Pick another with --sheet."
    return replace(table, notes=[note, *table.notes])


def _named(name: str, titles: list[str]) -> str:
    for title in titles:
        if title.strip().casefold() == name.strip().casefold():
            return name if name in titles else title
    raise InputError(f"It has no sheet {name!r}. Its sheets are {', '.join(map(repr, titles))}.")


def _sheet(book: Any, title: str) -> Any:
    from python_calamine import MergedCellsNotSupported

    with suppress(MergedCellsNotSupported):  # In .ods files.
        return book.get_sheet_by_name(title, load_merged_cells=True)
    return book.get_sheet_by_name(title, load_merged_cells=False)


def _first_with_data(book: Any, titles: list[str]) -> str:
    if len(titles) == 1:
        return titles[0]
    heads = {title: list(islice(_rows(_sheet(book, title)), 100)) for title in titles}
    numbers = {
        title: sum(bool(readings(cell)) for _, cells in head for cell in cells)
        for title, head in heads.items()
    }
    # A cover sheet may hold a year or a version, but far fewer numbers than the data.
    most = max(numbers.values())
    return next(title for title, count in numbers.items() if 5 * count >= most)


def _rows(sheet: Any) -> Iterator[Row]:
    """A cell that is merged over several rows stands in each of them."""
    from python_calamine import MergedCellsNotLoaded, MergedCellsNotSupported

    continued: dict[int, list[int]] = {}
    with suppress(MergedCellsNotLoaded, MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if sheet.start else ():
            for row in range(top + 1, min(bottom, sheet.end[0]) + 1):
                continued.setdefault(row, []).append(left - sheet.start[1])
    above: list[str] = []
    # Rows are counted from the sheet's top, but columns from the first that is in use.
    for row, values in enumerate(sheet.iter_rows(preserve_errors=True)):
        cells = list(map(_spell, values))
        for place in continued.get(row, ()):
            if 0 <= place < len(above):
                cells[place] = above[place]
        above = cells.copy()
        while cells and not cells[-1]:
            cells.pop()
        yield row + 1, cells


def _spell(value: Any) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # 1.234 is a number here, whatever mark the text cells use.
        return f"{text}0" if text[-4:-3] == "." and len(readings(text)) > 1 else text
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(getattr(value, "value", value))  # An error, such as #DIV/0!, has a value.
