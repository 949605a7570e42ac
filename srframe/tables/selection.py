"""Choosing the columns and rows of a table that a problem uses, and saying what is left out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from srframe.errors import InputError
from srframe.tables.stray_rows import refuse_second_table, stray_rows
from srframe.tables.table import Column, Table, list_some
from srframe.tables.times import holds_times

_UNNAMED = re.compile(r"(?:Unnamed: \d+(?:\.\d+)?)?")
_COUNTER = re.compile(r"#|index|idx|level_0|(?:\w+[ _])?id|row|(?:(?:s|sl|sr|row)\W*)?n[or]\.?")
_DECIMAL = re.compile(r"[-+]?\d+(?:\.\d*)?")


@dataclass(frozen=True)
class Selection:
    target: Column
    inputs: list[Column]
    rows: np.ndarray
    """Marks the rows that are kept."""
    notes: list[str]


def select(
    table: Table,
    target: str | None = None,
    inputs: Sequence[str] | None = None,
    *,
    numbers: Sequence[Column] = (),
    labels: Sequence[Column] = (),
    unused: Sequence[Column] = (),
) -> Selection:
    """Pick the target (by default the last column of numbers) and the inputs (the others).

    `numbers` and `labels` have another role, such as weights or groups, and must be filled in
    each row. Like `unused`, they become inputs only when `inputs` names them.
    """
    free = [column for column in table.columns if column not in [*numbers, *labels, *unused]]
    faults = {column: fault_of(column) for column in free}
    usable = [column for column in free if not faults[column]]
    left_out = [
        f"{column.header or f'column {table.columns.index(column) + 1}'} ({fault})"
        for column, fault in faults.items()
        if fault and (column.header or column.cells.is_filled().any())
    ]
    chosen = table.column(target) if target is not None else next(reversed(usable), None)
    if inputs is None:
        variables = [column for column in usable if column is not chosen]
    else:
        variables = list(dict.fromkeys(map(table.column, inputs)))
        if target is None:
            chosen = next((c for c in reversed(usable) if c not in variables), None)
    if chosen is None or (inputs is None and not variables):
        raise InputError(
            f"{table.source} needs a column of numbers for the target and another for an input."
            + (f" Left out: {list_some(left_out)}." if left_out else "")
        )
    if chosen in variables:
        raise InputError(f"{chosen.header!r} is the target, so it cannot be an input too.")
    for column in (chosen, *variables):
        table.column(column.header)  # Refuses a name that two columns share.
    notes = list(table.notes)
    if inputs is None and (
        left_out := [c for c in left_out if not c.startswith(f"{chosen.header} (")]
    ):
        notes.append(f"Left out {_count(len(left_out), 'column')}: {list_some(left_out)}.")
    rows, row_notes = complete_rows(table, [chosen, *variables, *numbers], labels)
    return Selection(chosen, variables, rows, notes + row_notes)


def complete_rows(
    table: Table, numbers: Sequence[Column], labels: Sequence[Column] = ()
) -> tuple[np.ndarray, list[str]]:
    """Mark the rows in which all these columns are filled, and name the other rows."""
    present = {column: np.isfinite(column.values) for column in numbers}
    for column, found in present.items():
        if not found.any():
            raise InputError(
                f"Column {column.header!r} of {table.source} is {fault_of(column)}, not numbers."
            )
    present |= {column: column.cells.is_filled() for column in labels if column not in present}
    strays = stray_rows(table)
    kept = np.ones(len(table), dtype=bool)
    for found in present.values():
        kept &= found
    kept[list(strays)] = False
    dropped = np.flatnonzero(~kept)
    if not len(dropped):
        return kept, []
    refuse_second_table(table, numbers, kept)

    def explain(row: int) -> str:
        if row in strays:
            return f"line {table.lines[row]} ({strays[row]})"
        column = next(column for column, found in present.items() if not found[row])
        return f"line {table.lines[row]} ({column.header}: {_describe(column, row)})"

    named = ", ".join(map(explain, dropped[:8]))
    named += f" and {len(dropped) - 8:,} more" if len(dropped) > 8 else ""
    if not kept.any():
        raise InputError(
            f"No row of {table.source} has a number in every column: {named}. "
            "Name the columns to use with --inputs."
        )
    return kept, [f"Left out {len(dropped):,} of {_count(len(table), 'row')}: {named}."]


def stack(columns: Sequence[Column], rows: np.ndarray) -> np.ndarray:
    """The marked rows as a matrix that is stored by column."""
    matrix = np.empty((np.count_nonzero(rows), len(columns)), order="F")
    for place, column in enumerate(columns):
        matrix[:, place] = column.values if len(matrix) == len(rows) else column.values[rows]
    return matrix


def number_groups(labels: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """Each label's position in `known`. "1.50" is "1.5" too, unless that leaves a choice."""
    positions = {label: place for place, label in enumerate(known)}

    def position(label: str) -> int:
        equal = [place for other, place in positions.items() if _plain(other) == _plain(label)]
        if len(set(equal)) != 1:
            raise InputError(
                f"No constants are fitted for the group {label!r}. The groups are "
                f"{list_some(known)}. Use `srframe fit` to fit a formula to a new group."
            )
        return positions.setdefault(label, equal[0])

    return np.array([positions[x] if x in positions else position(x) for x in labels], np.int64)


def _plain(label: str) -> Decimal | str:
    """Without what may change in a spreadsheet: zeros before and after a number, letter case."""
    label = label.removesuffix(" 00:00:00")
    return Decimal(label) if _DECIMAL.fullmatch(label) else label.casefold()


def fault_of(column: Column) -> str | None:
    """Why the column is not used unless it is asked for."""
    values, text = column.values, column.cells.text
    numbers = int(np.isfinite(values).sum())
    if 2 * numbers < len(values) and holds_times(column):
        return "dates or times, used only if --inputs names them"
    if text is not None and (words := np.flatnonzero(text.astype(bool))).size > numbers:
        return f"text, such as {_describe(column, words[0])}"
    if 2 * numbers < len(values):
        return "mostly empty" if numbers else "empty"
    if _UNNAMED.fullmatch(column.header):
        return "an index, or a column with no name"
    if _COUNTER.fullmatch(column.header.lower()) and column.header != "NO":
        finite = values[np.isfinite(values)]
        if (finite == np.round(finite)).all() and len(np.unique(finite)) == len(finite):
            return "an index"
    return None


def _describe(column: Column, row: int) -> str:
    if column.cells.text is not None and (text := column.cells.text[row]):
        return repr(text if len(text) < 40 else text[:37] + "...")
    return "infinite" if np.isinf(column.values[row]) else "missing"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
