"""Choosing the columns and rows of a table that a problem uses, and saying what is left out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from srframe.errors import InputError
from srframe.tables import levels
from srframe.tables.levels import Coded
from srframe.tables.stray_rows import refuse_second_table, stray_rows
from srframe.tables.table import Column, Table, list_some
from srframe.tables.times import holds_times

_UNNAMED = re.compile(r"(?:Unnamed: \d+(?:\.\d+)?)?")
_COUNTER = re.compile(r"#|index|idx|level_0|(?:\w+[ _])?id|row|(?:(?:s|sl|sr|row)\W*)?n[or]\.?")


@dataclass(frozen=True)
class Selection:
    target: Column
    inputs: list[Column]
    rows: np.ndarray
    """Marks the rows that are kept."""
    notes: list[str]
    coded: dict[Column, Coded] = field(default_factory=dict)
    """The levels in the kept rows: of each category, and of a target that has two labels."""

    def matrix(self, columns: Sequence[Column]) -> np.ndarray:
        """The kept rows, in which a label is its place among its column's levels."""
        matrix = stack(columns, self.rows)
        for place, column in enumerate(columns):
            if column in self.coded:
                matrix[:, place] = self.coded[column].numbers
        return matrix


def select(
    table: Table,
    target: str | None = None,
    inputs: Sequence[str] | None = None,
    *,
    numbers: Sequence[Column] = (),
    labels: Sequence[Column] = (),
    unused: Sequence[Column] = (),
    categories: Sequence[Column] | None = None,
) -> Selection:
    """Pick the target (by default the last column of numbers) and the inputs (the others).

    `numbers` and `labels` have another role, such as weights or groups, and must be filled in
    each row. Like `unused`, they become inputs only when `inputs` names them.
    Columns of labels are used unless `categories` is None. It lists any that look like numbers.
    """
    free = [column for column in table.columns if column not in [*numbers, *labels, *unused]]
    faults = {column: fault_of(column) for column in free}
    named = None if inputs is None else list(dict.fromkeys(map(table.column, inputs)))
    others = [column for column in free if column not in [*(named or ()), *(categories or ())]]
    chosen = (
        default_target(others, categories is not None) if target is None else table.column(target)
    )
    labelled: list[Column] = []
    if categories is not None and named is None:
        labelled, faults = _with_categories(
            {c: faults[c] for c in free if c is not chosen}, categories
        )
    elif categories is not None:
        # Numbers that are asked for by name are numbers, whatever their type in a frame.
        labelled = [c for c in named or () if c in categories or _holds_text(c)]
    left_out = [
        f"{column.header or f'column {table.columns.index(column) + 1}'} ({fault})"
        for column, fault in faults.items()
        if fault and column is not chosen and (column.header or column.cells.is_filled().any())
    ]
    variables = [c for c in free if c is not chosen and not faults[c]] if named is None else named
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
    if inputs is None and left_out:
        notes.append(f"Left out {_count(len(left_out), 'column')}: {list_some(left_out)}.")
    answers = [chosen] if categories is not None and _holds_answers(chosen) else []
    if answers and target is None:
        notes.append(f"The last column, {chosen.header!r}, is the target. --target names another.")
    with_gaps = [c for c in labelled if levels.has_none_level(c.labels())]
    rows, row_notes = complete_rows(
        table,
        [c for c in (chosen, *variables, *numbers) if c not in [*answers, *labelled]],
        [c for c in (*answers, *labelled, *labels) if c not in with_gaps],
    )
    coded = {c: levels.coded(c.labels()[rows], c.header, c in with_gaps) for c in labelled}
    coded |= {c: levels.coded_answers(c.labels()[rows], c.header) for c in answers}
    notes += [note for each in coded.values() for note in each.notes]
    return Selection(chosen, variables, rows, notes + row_notes, coded)


def default_target(columns: Sequence[Column], takes_labels: bool = True) -> Column | None:
    """The last column if it holds yes and no, and else the last column of numbers."""
    filled = [column for column in columns if column.header and column.cells.is_filled().any()]
    if takes_labels and filled and levels.is_outcome(filled[-1]):
        return filled[-1]
    numbers = [column for column in columns if not fault_of(column)]
    plain = [column for column in numbers if not levels.holds_labels(column)]
    return next(reversed(plain or numbers), None)


def _holds_answers(column: Column) -> bool:
    """Text, or two values of a frame's boolean or categorical type."""
    if column.cells.spellings is not None and len(set(column.cells.spellings) - {""}) == 2:
        return True
    return _holds_text(column)


def _holds_text(column: Column) -> bool:
    return bool(fault_of(column)) and levels.holds_labels(column)


def _with_categories(
    faults: dict[Column, str | None], asked: Sequence[Column]
) -> tuple[list[Column], dict[Column, str | None]]:
    """Those of the columns that are categories, and the faults that are left."""
    labelled = [column for column in faults if column in asked or levels.holds_labels(column)]
    numbers = [column for column in faults if column not in labelled and not faults[column]]
    own = {c: None if c in asked else levels.fault_as_category(c, numbers) for c in labelled}
    left = {c: fault and faults[c] and f"{faults[c]}; {fault}" for c, fault in own.items()}
    return [column for column in labelled if not own[column]], faults | left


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
    numbers, unseen = levels.places_among(labels, known)
    if np.isnan(numbers).any():
        raise InputError(
            f"No constants are fitted for the group {next(iter(unseen), '')!r}. The groups are "
            f"{list_some(known)}. Use `srframe fit` to fit a formula to a new group."
        )
    return numbers.astype(np.int64)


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
