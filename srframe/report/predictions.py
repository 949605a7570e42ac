"""Predictions for a table, with its columns matched by name, as CSV."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TextIO

import numpy as np

from srframe.errors import InputError
from srframe.runs import storage
from srframe.runs.record import Run
from srframe.tables.categories import Category
from srframe.tables.headers import split_header, symbols_for
from srframe.tables.levels import places_among
from srframe.tables.matching import matching, numbers_like
from srframe.tables.selection import number_groups
from srframe.tables.stray_rows import stray_rows
from srframe.tables.table import Table, list_some

_CHUNK_ROWS = 65_536


def predict_table(
    runs: Sequence[Run], table: Table, index: int | None = None, level: float | None = None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The output's columns, with one value for each row of the table, and notes for the user."""
    columns: dict[str, np.ndarray] = {}
    notes = list(table.notes)
    targets = symbols_for([run.best.formula.target for run in runs])
    for run, target in zip(runs, targets, strict=True):
        own, own_notes = _predict(run, table, index, level)
        suffix = f"_{target}" if len(runs) > 1 else ""
        columns |= {name + suffix: values for name, values in own.items()}
        notes += own_notes
        if outcomes := run.best.formula.outcomes:
            name = run.best.formula.target
            notes.append(f"prediction{suffix} is the probability that {name} is {outcomes[1]}.")
    return columns, list(dict.fromkeys(notes))


def write_csv(columns: dict[str, np.ndarray], file: TextIO) -> None:
    """Every digit is written. A missing value is nan, as readers skip an empty line."""
    file.write(",".join(columns) + "\n")
    for start in range(0, len(next(iter(columns.values()))), _CHUNK_ROWS):
        cells = [map(repr, v[start : start + _CHUNK_ROWS].tolist()) for v in columns.values()]
        rows = cells[0] if len(cells) == 1 else map(",".join, zip(*cells, strict=True))
        file.write("\n".join(rows) + "\n")
    file.flush()  # So that a full disk is an error of the command.


def _weights(run: Run, table: Table, notes: list[str]) -> np.ndarray | None:
    """Each new row's weight, from the column that weighted the training rows."""
    if not run.weights:
        return None
    header, kind = run.weights
    if table.find(header) is None and table.find(split_header(header)[0]) is None:
        notes.append(f"There is no column {header!r}, so the intervals are for a typical row.")
        return None
    values = numbers_like(matching(table, header), header, None).values
    values = np.where(values > 0, values, np.nan)
    return values**-2.0 if kind == "errors" else values


def _predict(
    run: Run, table: Table, index: int | None, level: float | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    equation = run.equation(index)
    formula = equation.formula
    # Only the inputs that the formula uses need to be in the table.
    X = np.full((len(table), len(formula.symbols)), np.nan, order="F")
    is_complete = np.ones(len(table), dtype=bool)
    headers = [*formula.symbols.values(), formula.target]
    units, notes = storage.units_of_inputs(run.folder), list[str]()
    symbols, is_unseen = list(formula.symbols), np.zeros(len(table), dtype=bool)

    @cache
    def levels_of(category: Category) -> tuple[dict[str, np.ndarray], np.ndarray, list[str]]:
        labels = matching(table, category.header, formula.headers).labels()
        numbers, unseen = places_among(labels, category.levels)
        return category.indicators(numbers), np.isnan(numbers) & (labels != ""), unseen

    def values_of(place: int) -> np.ndarray:
        if category := formula.category_of.get(symbols[place]):
            return levels_of(category)[0][symbols[place]]
        header = headers[place]
        column, unit = matching(table, header, headers), units.get(header)
        if column.unit and not (unit or split_header(header)[1]) and place in formula.places:
            notes.append(
                f"{header!r} had no unit in training, so {column.header!r} is used as it is."
            )
        return numbers_like(column, header, unit).values

    for place in formula.places:
        X[:, place] = values_of(place)
        is_complete &= np.isfinite(X[:, place])
    of_levels = {}
    for category in formula.used_categories:
        _, rows, unseen = levels_of(category)
        of_levels[f"{category.sentence_on(unseen)}. So there is no prediction"] = rows
        is_unseen |= rows
    rivals = [each.formula for each in run.averaged(index)] if level is not None else []
    optional = {place for rival in rivals for place in rival.places} | {
        edge[0] for edge in run.region
    }
    for place in optional - set(formula.places):
        with suppress(InputError):
            X[:, place] = values_of(place)
    groups = None
    if formula.group and formula.group_constants:
        labels = matching(table, formula.group).labels()
        is_complete &= labels != ""
        for row in stray_rows(table):  # "Mean" is no new group.
            is_complete[row] &= labels[row] in formula.group_labels
        known = np.where(is_complete, labels, formula.group_labels[0])
        groups = number_groups(known, formula.group_labels)
    columns = {"prediction": formula.predict(X, groups)}
    if level is not None:
        columns["lower"], columns["upper"] = run.interval(
            X, groups, level, index, _weights(run, table, notes)
        )
    for values in columns.values():
        values[~is_complete] = np.nan
    is_outside = run.is_outside(X, index) & is_complete
    if level is not None:
        columns["outside"] = is_outside.astype(int)
    marked = {
        **of_levels,
        "An input is missing, so there is no prediction,": ~is_complete & ~is_unseen,
        "The formula is not finite": is_complete & ~np.isfinite(columns["prediction"]),
        "An input is outside its training range": is_outside & ~run.is_in_region(X),
        "The formula is known not to hold": is_outside & run.is_in_region(X),
    }
    return columns, notes + [
        f"{words} in {rows.sum():,} of {len(table):,} rows (lines {list_some(table.lines[rows])})."
        for words, rows in marked.items()
        if rows.any()
    ]
