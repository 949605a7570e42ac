"""Rows that hold numbers but are no measurements: summaries, comments and further tables."""

import re
from collections.abc import Sequence

import numpy as np

from srframe.errors import InputError
from srframe.tables.headers import split_header
from srframe.tables.table import Column, Table

_SUMMARY = re.compile(
    r"(?:grand )?totals?|sum|mean|average|avg|median|min(?:imum)?|max(?:imum)?|count"
    r"|std|st(?:d|andard)?\W*(?:dev(?:iation)?|err(?:or)?)"
)
# These may also name a sample, an element or a state, so they count only below another summary.
_NEXT_SUMMARY = re.compile(
    rf"{_SUMMARY.pattern}|n|s\W?[de]|sem|var(?:iance)?|range|\W*(?:cv|rsd)\W*|\d+%"
)
_SUMMARY_ROWS = 12
_COMMENT = re.compile(r"#.*[^!?]", re.DOTALL)  # Unlike #DIV/0! or #NAME?.


def stray_rows(table: Table) -> dict[int, str]:
    """What each such row is."""
    return _commented(table) | _summaries(table)


def refuse_second_table(table: Table, columns: Sequence[Column], kept: np.ndarray) -> None:
    """Rows under other names, or other units, must not pass for more of the same."""
    columns = sorted(columns, key=table.columns.index)
    texts = [column.cells.text for column in columns if column.cells.text is not None]
    if not kept.any() or not 1 < len(texts) == len(columns):
        return
    rows = np.flatnonzero(kept)
    for row in np.flatnonzero(np.all([text.astype(bool) for text in texts], axis=0)):
        names, above = [text[row] for text in texts], np.searchsorted(rows, row)
        if not 0 < above < len(rows) - 1 or len(set(names)) < len(names) or names[0][0] == "#":
            continue
        pairs = list(zip(names, columns, strict=True))
        is_repeat = all(
            name.strip("[()]") in (c.name, c.unit) or name == c.header for name, c in pairs
        )
        has_gap = table.lines[row] > table.lines[rows[above - 1]] + 1
        has_same_names = {split_header(name)[0] for name in names} == {c.name for c in columns}
        if not is_repeat and (has_gap or has_same_names):
            raise InputError(
                f"Line {table.lines[row]} of {table.source} starts another table, with the columns "
                f"{', '.join(map(repr, names))}. Save each table by itself."
            )


def _summaries(table: Table) -> dict[int, str]:
    """The closing rows that are labelled "Total", "Mean" or the like, unlike those above."""
    found: dict[int, str] = {}
    last = range(max(len(table) - _SUMMARY_ROWS, 1), len(table))
    for text in (column.cells.text for column in table.columns if column.cells.text is not None):
        for row in last:
            word = (text[row] or "").lower().rstrip(":.")
            pattern = _NEXT_SUMMARY if row - 1 in found else _SUMMARY
            if pattern.fullmatch(word) and text[row] not in text[:row]:
                found[row] = f"a summary, {text[row]!r}"
    return found


def _commented(table: Table) -> dict[int, str]:
    """Rows that start with #, unless most do, as sample numbers would."""
    text = table.columns[0].cells.text
    rows = [] if text is None else [k for k, t in enumerate(text) if t and _COMMENT.fullmatch(t)]
    return dict.fromkeys(rows, "a comment") if 2 * len(rows) < len(table) else {}
