"""From a problem file or a table on disk to one study for each target."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr import parse
from srframe.options import ProblemOptions, Use
from srframe.problem.problem import Problem
from srframe.problem.spec import ProblemSpec
from srframe.problem.study import HeldRows, Study, in_own_symbols, pose, register_operators
from srframe.tables.categories import Category, bracketed_columns, with_columns
from srframe.tables.headers import in_symbols, symbols_for
from srframe.tables.levels import holds_labels, places_among
from srframe.tables.matching import matching, numbers_like
from srframe.tables.readers import read_table, table_of
from srframe.tables.selection import complete_rows, default_target, fault_of, number_groups, select
from srframe.tables.table import Column, Table, list_some
from srframe.tables.times import as_elapsed, holds_times, refuse_midnight, times_of

# What steers a search, and so has no bearing on a fit of given formulas.
_FOR_A_SEARCH = [
    *ProblemOptions.offered(Use.ESTIMATOR).keys() - ProblemOptions.offered(Use.FIT),
    "split_by",
]


def load_problems(path: str | Path, *, seed: int = 0, **given: Any) -> list[Study]:
    """Read a problem file or a table. `given` overrides fields of `ProblemSpec`."""
    spec = ProblemSpec.read(path, **given)
    return studies_of(_read(spec), spec, seed)


def study_for_formulas(
    data: Any, formulas: Sequence[str], **given: Any
) -> tuple[Study, list[str], str | None]:
    """The study of the columns that the formulas name, the formulas in symbols, and the loss."""
    is_path = isinstance(data, str | Path)
    spec = ProblemSpec.read(data if is_path else None, **given)
    table = _read(spec) if spec.data else _of_frame(data, spec)
    register_operators(spec)
    targets = _columns(table, spec.target)
    if len(targets) > 1:
        raise InputError("A formula is fitted to one target. Name it with --target.")
    in_brackets = [table.find(name) for text in formulas for name in bracketed_columns(text)]
    labelled = [*spec.categories, *(column.header for column in in_brackets if column)]
    spec = spec.model_copy(update={"categories": labelled})
    if spec.inputs is None:
        target = targets[0].header if targets else None
        named = {name for text in formulas for name in _named_in(text, table, spec, target)}
        if not named:
            headers = list_some([c.header for c in table.columns if c.header], 30)
            raise InputError(f"The formula names no column of {table.source}: {headers}.")
        spec = spec.model_copy(
            update={"inputs": [c.header for c in table.columns if c.header in named]}
        )
    (study,) = studies_of(table, spec)
    if idle := [name for name in sorted(_FOR_A_SEARCH) if getattr(spec, name)]:
        note = f"Not used, as fitting a given formula is no search: {', '.join(idle)}."
        study = replace(study, notes=(*study.notes, note))
    inputs, categories = study.problem.inputs, study.problem.categories
    texts = [in_own_symbols(text, inputs, categories, spec.constants) for text in formulas]
    return study, texts, spec.loss


def _named_in(formula: str, table: Table, spec: ProblemSpec, target: str | None) -> tuple[str, ...]:
    """The headers of the columns that a formula uses."""
    headers = [column.header for column in table.columns if column.header]
    columns = dict(zip(symbols_for(headers, spec.constants), headers, strict=True))
    named = [table.column(name) for name in spec.categories]
    labelled = [c.header for c in table.columns if c in named or holds_labels(c)]
    formula = with_columns(formula, headers, labelled)
    expression = parse(in_symbols(formula, columns, spec.constants, target), columns, None)
    return tuple(header for symbol, header in columns.items() if symbol in expression.variables)


def restate(problem: Problem, seed: int = 0, **given: Any) -> Study:
    """A ready-made problem as a study, with `given` overriding fields of `ProblemSpec`."""
    if all(value is None for value in given.values()):
        return Study(problem, "group" if problem.group_labels else None)
    columns = (*problem.inputs, problem.target)
    data = {**problem.columns, problem.target.name: problem.y}
    own: dict[str, Any] = {
        name: getattr(problem, name)
        for name in ("name", "description", "domain", "operators", "loss", "max_size", "max_depth")
    }
    for role, values in (("group", problem.groups), ("weights", problem.weights)):
        if values is not None:
            data[f"({role})"], own[role] = values, f"({role})"
    own["target"] = problem.target.name
    own["columns"] = {
        c.name: {"description": c.description, "unit": c.unit if problem.strict_units else None}
        for c in columns
    }
    own["constants"] = {
        c.name: {key: value for key, value in vars(c).items() if key != "name"}
        for c in problem.constants
    }
    spec = ProblemSpec.checked(
        {"missing": (), **own} | {k: v for k, v in given.items() if v is not None}
    )
    return studies_of(_of_frame(data, spec), spec, seed)[0]


def studies_of(table: Table, spec: ProblemSpec, seed: int = 0) -> list[Study]:
    for name, _ in spec.column_specs():
        table.column(name)
    table, spec = _with_elapsed_times(table, spec)
    targets = _columns(table, spec.target)
    studies = [_study(table, spec, target.header, targets, seed) for target in targets]
    studies = studies or [_study(table, spec, None, [], seed)]
    if spec.test is None:
        return studies
    problem = studies[0].problem
    test = read_table(
        spec.test,
        decimal=spec.decimal,
        encoding=spec.encoding,
        missing=spec.missing,
        labels=[spec.group, *(category.header for category in problem.categories)],
        spans={
            c.label: (x.min(), x.max())
            for c, x in zip(problem.inputs, problem.X.T, strict=True)
            if c.name not in problem.indicators
        },
    )
    return [_with_test(study, test) for study in studies]


def _read(spec: ProblemSpec) -> Table:
    assert spec.data is not None
    labels = [spec.group, spec.split_by if spec.split == "group" else None]
    options = {name: getattr(spec, name) for name in ProblemOptions.offered(Use.PREDICT)}
    return read_table(spec.data, labels=[*labels, *spec.categories], **options)


def _of_frame(data: Any, spec: ProblemSpec) -> Table:
    table = table_of(data, [spec.group], decimal=spec.decimal, missing=spec.missing)
    idle = [name for name in ("sheet", "encoding") if getattr(spec, name) and not spec.test]
    return replace(
        table, notes=[*(f"--{n} is not used: no file is read." for n in idle), *table.notes]
    )


def _with_elapsed_times(table: Table, spec: ProblemSpec) -> tuple[Table, ProblemSpec]:
    """Turn dates and times into numbers, where the user names them or there is no other input."""
    roles = [spec.group, spec.weights, spec.errors, spec.split_by if spec.split != "time" else None]
    taken = [table.find(name) for name in roles if name]
    free = [column for column in table.columns if column not in taken]
    if not (timed := [column for column in free if holds_times(column)]):
        return table, spec
    targets = _columns(table, spec.target)
    units = {table.column(name): said.unit for name, said in spec.column_specs() if said.unit}
    if spec.inputs is not None:
        used = [*targets, *_columns(table, spec.inputs)]
    else:
        numbers = [c for c in free if not fault_of(c) and c not in targets]
        formulas = " ".join([spec.template or "", *spec.guesses])
        used = [*targets, *units, *numbers, *filter(None, map(table.find, spec.required))]
        used += [
            c for c in timed if re.search(rf"\b{re.escape(c.name)}\b", formulas, re.IGNORECASE)
        ]
        if len(numbers) <= (not targets):
            used += timed
    for column in timed:
        if column not in used:
            continue
        if len(timed) == 1:
            refuse_midnight(column)
        elapsed = as_elapsed(column, units.get(column))
        note = f"{column.header!r} is taken as {elapsed.header.rpartition('[')[2][:-1]}."
        table = table.replacing(column, elapsed, note)
    if not spec.target:  # Dates in the last column are still no target.
        inputs = _columns(table, [*(spec.inputs or ()), *spec.categories])
        target = default_target([c for c in free if c not in [*timed, *inputs]])
        spec = spec.model_copy(update={"target": [target.header] if target else []})
    return table, spec


def _columns(table: Table, names: Sequence[str]) -> list[Column]:
    """The named columns. Two names may be the halves of one header, as in "Pressure, kPa"."""
    columns, pending = [], list(names)
    while pending:
        whole = table.find(", ".join(pending[:2])) if len(pending) > 1 else None
        columns.append(whole or table.column(pending[0]))
        del pending[: 2 if whole else 1]
    return list(dict.fromkeys(columns))


def _study(
    table: Table, spec: ProblemSpec, target: str | None, targets: list[Column], seed: int
) -> Study:
    weights, errors, group, split_by = (
        None if name is None else table.column(name)
        for name in (spec.weights, spec.errors, spec.group, spec.split_by)
    )
    # A time in numbers stays an input: the order of rows is no reason to lose it.
    is_input_too = split_by is not None and spec.split == "time" and not fault_of(split_by)
    chosen = select(
        table,
        target,
        None if spec.inputs is None else [c.header for c in _columns(table, spec.inputs)],
        numbers=[column for column in (weights, errors) if column],
        labels=[column for column in (group, None if is_input_too else split_by) if column],
        unused=targets,
        categories=_columns(table, spec.categories),
    )
    rows, headers = chosen.rows, [column.header for column in chosen.inputs]
    used = [*headers, chosen.target.header]

    def of_used(said: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in said.items() if table.column(name).header in used}

    study = pose(
        spec.model_copy(
            update={
                "units": of_used(spec.units),
                "columns": of_used(spec.columns),
                "group": group and group.header,
            }
        ),
        chosen.matrix(chosen.inputs),
        chosen.matrix([chosen.target])[:, 0],
        headers,
        chosen.target.header,
        weights=None if weights is None else weights.values[rows],
        errors=None if errors is None else errors.values[rows],
        groups=None if group is None else group.labels()[rows],
        split_keys=None if split_by is None else _split_keys(split_by, rows, spec.split),
        levels={column.header: found.levels for column, found in chosen.coded.items()},
        seed=seed,
    )
    weighting = weights or errors
    notes, lines = (*chosen.notes, *study.notes), table.lines[rows]
    cells = table.first_cells([*chosen.inputs, *filter(None, [group])])
    weighted_by = weighting.header if weighting else None
    return replace(study, notes=notes, lines=lines, weights=weighted_by, cells=cells)


def _split_keys(column: Column, rows: np.ndarray, split: str | None) -> np.ndarray:
    if split != "time":
        return column.labels()[rows]
    keys = times_of(column)[rows] if holds_times(column) else column.values[rows]
    if np.isnan(keys).any():
        raise InputError(
            f"The times in {column.header!r} must be numbers or dates like 2024-03-01 14:30. "
            "Leave out --split-by to take the rows in the file's order."
        )
    return keys


def _with_test(study: Study, table: Table) -> Study:
    problem = study.problem
    columns = (*problem.inputs, problem.target)
    headers = [column.label for column in columns]
    numbers = {
        c.name: numbers_like(matching(table, c.label, headers), c.label, c.unit)
        for c in (problem.inputs if problem.outcomes else columns)
        if c.name not in problem.indicators
    }
    group = [matching(table, study.group)] if study.group else []
    rows, notes = complete_rows(table, list(numbers.values()), group)
    values = {name: column.values for name, column in numbers.items()}
    answers = Category(problem.target.label, problem.outcomes, ("", problem.target.name))
    for category in [*problem.categories, *[answers] * bool(problem.outcomes)]:
        places, unseen = places_among(matching(table, category.header).labels(), category.levels)
        values |= category.indicators(places)
        if (lost := rows & np.isnan(places)).any():
            cause = category.sentence_on(unseen) if unseen else f"{category.header!r} is missing"
            notes.append(f"{cause}, so lines {list_some(table.lines[lost])} are left out.")
            if not (rows := rows & ~lost).any():
                raise InputError(f"No row of {table.source} can be used: {cause}.")
    X = np.array([values[name][rows] for name in problem.names]).T
    groups = number_groups(group[0].labels()[rows], problem.group_labels) if group else None
    source = Path(table.source).name  # A run keeps these notes, and stores no path.
    return replace(
        study,
        test=HeldRows(X, values[problem.target.name][rows], groups),
        notes=(*study.notes, *(f"In {source}: {note}" for note in (*table.notes, *notes))),
    )
