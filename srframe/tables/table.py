"""A table as it was read: columns of numbers or text, and the line that each row came from."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from srframe.errors import InputError
from srframe.tables.cells import Cells
from srframe.tables.headers import find_header, split_header


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: Cells

    @property
    def values(self) -> np.ndarray:
        """Float64, with NaN for each cell that is no number."""
        return self.cells.values

    @property
    def name(self) -> str:
        """The header without its unit."""
        return split_header(self.header)[0]

    @property
    def unit(self) -> str | None:
        return split_header(self.header)[1]

    def labels(self) -> np.ndarray:
        """Each cell as text, "" for an empty one."""
        if self.cells.spellings is not None:
            return self.cells.spellings
        if (times := self.cells.times) is not None:
            distinct, inverse = np.unique(times, return_inverse=True)
            moments = distinct.astype(f"{times.dtype.kind}8[us]").tolist()
            spelled = [str(t).removesuffix(" 00:00:00") if t is not None else "" for t in moments]
            return np.array(spelled, dtype=object)[inverse]
        distinct, inverse = np.unique(self.values, return_inverse=True)
        spelled = ["" if np.isnan(v) else repr(float(v)).removesuffix(".0") for v in distinct]
        labels = np.array(spelled, dtype=object)[inverse]
        text = self.cells.text
        return labels if text is None else np.where(text.astype(bool), text, labels)


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    columns: Sequence[Column]
    lines: np.ndarray
    notes: list[str] = field(default_factory=list)
    margin: int = 0
    """The empty columns to its left in a sheet."""

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> Column | None:
        index = find_header(name, [column.header for column in self.columns])
        return None if index is None else self.columns[index]

    def column(self, name: str) -> Column:
        if (column := self.find(name)) is not None:
            return column
        headers = [column.header for column in self.columns if column.header]
        close = difflib.get_close_matches(name, headers, n=1)
        raise InputError(
            f"{self.source} has no column {name!r}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Its columns are {list_some([repr(header) for header in headers], 30)}."
        )

    def first_cells(self, columns: Sequence[Column]) -> dict[str, str]:
        """Where each column's first value stands when the table is open in a spreadsheet."""
        # A frame's rows count from 1, and would have their header above them.
        line = max(int(self.lines[0]), 1 if self.columns[0].header == "x1" else 2)
        return {c.header: cell_name(self.margin + self.columns.index(c), line) for c in columns}

    def replacing(self, old: Column, new: Column, *notes: str) -> "Table":
        columns = [new if column is old else column for column in self.columns]
        return replace(self, columns=columns, notes=[*self.notes, *notes])


def cell_name(column: int, line: int) -> str:
    """
    >>> cell_name(0, 2), cell_name(27, 5)
    ('A2', 'AB5')
    """
    above, letter = divmod(column, 26)
    return (cell_name(above - 1, 0)[:-1] if above else "") + f"{chr(ord('A') + letter)}{line}"


def list_some(items: Sequence[object] | np.ndarray, most: int = 8) -> str:
    """List the first items, and count the rest."""
    listed = ", ".join(str(item) for item in items[:most])
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"
