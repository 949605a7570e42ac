"""From a problem file or a table on disk to one study for each target."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr import parse
from srframe.problem.problem import Problem
from srframe.problem.spec import ProblemSpec
from srframe.problem.study import HeldRows, Study, pose, register_operators
from srframe.tables.headers import in_symbols, symbols_for
from srframe.tables.readers import read_table, table_of
from srframe.tables.selection import complete_rows, number_groups, select, stack
from srframe.tables.table import Column, Table, list_some


def load_problems(path: str | Path, *, seed: int = 0, **given: Any) -> list[Study]:
    """Read a problem file or a table. `given` overrides fields of `ProblemSpec`."""
    spec = ProblemSpec.read(path, **given)
    return studies_of(_read(spec), spec, seed)


def study_for_formula(data: Any, formula: str, **given: Any) -> tuple[Study, str]:
    """The study whose inputs are the columns that a formula names, and the formula in symbols."""
    is_path = isinstance(data, str | Path)
    spec = ProblemSpec.read(data if is_path else None, **given)
    table = table_of(data, [spec.group]) if spec.data is None else _read(spec)
    register_operators(spec)
    targets = _columns(table, spec.target)
    if len(targets) > 1:
        raise InputError("A formula is fitted to one target. Name it with --target.")
    if spec.inputs is None:
        target = targets[0].header if targets else None
        spec = spec.model_copy(update={"inputs": _named_in(formula, table, spec, target)})
    (study,) = studies_of(table, spec)
    columns = {column.name: column.label for column in study.problem.inputs}
    return study, in_symbols(formula, columns, spec.constants)


def _named_in(formula: str, table: Table, spec: ProblemSpec, target: str | None) -> tuple[str, ...]:
    """The headers of the columns that a formula uses."""
    headers = [column.header for column in table.columns if column.header]
    columns = dict(zip(symbols_for(headers, spec.constants), headers, strict=True))
    expression = parse(in_symbols(formula, columns, spec.constants, target), columns, None)
    if not expression.variables:
        raise InputError(
            f"The formula names no column of {table.source}: {list_some(headers, 30)}."
        )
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
    spec = ProblemSpec.checked(own | {k: v for k, v in given.items() if v is not None})
    return studies_of(table_of(data), spec, seed)[0]


def studies_of(table: Table, spec: ProblemSpec, seed: int = 0) -> list[Study]:
    targets = _columns(table, spec.target)
    for name, _ in spec.column_specs():
        table.column(name)
    studies = [_study(table, spec, target.header, targets, seed) for target in targets]
    studies = studies or [_study(table, spec, None, [], seed)]
    if spec.test is None:
        return studies
    test = read_table(spec.test, decimal=spec.decimal, labels=[spec.group])
    return [_with_test(study, test) for study in studies]


def _read(spec: ProblemSpec) -> Table:
    assert spec.data is not None
    labels = [spec.group, spec.split_by if spec.split == "group" else None]
    return read_table(spec.data, sheet=spec.sheet, decimal=spec.decimal, labels=labels)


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
    is_input_too = split_by is not None and spec.split == "time" and split_by.cells.text is None
    chosen = select(
        table,
        target,
        None if spec.inputs is None else [c.header for c in _columns(table, spec.inputs)],
        numbers=[column for column in (weights, errors) if column],
        labels=[column for column in (group, None if is_input_too else split_by) if column],
        unused=targets,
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
        stack(chosen.inputs, rows),
        chosen.target.values[rows],
        headers,
        chosen.target.header,
        weights=None if weights is None else weights.values[rows],
        errors=None if errors is None else errors.values[rows],
        groups=None if group is None else group.labels()[rows],
        split_keys=None if split_by is None else _split_keys(split_by, rows, spec.split),
        seed=seed,
    )
    return replace(study, notes=(*chosen.notes, *study.notes))


def _split_keys(column: Column, rows: np.ndarray, split: str | None) -> np.ndarray:
    if split != "time":
        return column.labels()[rows]
    if column.cells.text is None:
        return column.values[rows]
    try:
        return column.labels()[rows].astype("datetime64[us]")
    except ValueError:
        raise InputError(
            f"The times in {column.header!r} must be numbers or dates like 2024-03-01 14:30. "
            "Leave out --split-by to take the rows in the file's order."
        ) from None


def _with_test(study: Study, table: Table) -> Study:
    problem = study.problem
    headers = [column.label for column in (*problem.inputs, problem.target)]
    *inputs, target = (table.matching(header, headers) for header in headers)
    group = [table.matching(study.group)] if study.group else []
    rows, notes = complete_rows(table, [*inputs, target], group)
    groups = number_groups(group[0].labels()[rows], problem.group_labels) if group else None
    return replace(
        study,
        test=HeldRows(stack(inputs, rows), target.values[rows], groups),
        notes=(*study.notes, *(f"In {table.source}: {note}" for note in notes)),
    )
