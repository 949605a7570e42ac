"""A problem as a user poses it, with the rows that are kept from the search."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from srframe.errors import InputError
from srframe.expr import Constant, Operator, parse, register_operator
from srframe.expr.units import doubt_about, is_same_unit, parse_unit, scale_offset
from srframe.problem import kinds
from srframe.problem.problem import Problem, Variable
from srframe.problem.spec import ProblemSpec
from srframe.tables.categories import Category, with_indicators
from srframe.tables.headers import find_header, in_symbols, split_header, symbols_for
from srframe.tables.table import list_some

DEFAULT_VALIDATION = 0.2
_LEAST_ROWS = 3
_SORTED_ROWS = 20_000  # Sorting larger tables costs more than the search that follows.


class HeldRows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Study:
    problem: Problem
    group: str | None = None
    """The column that holds the groups."""
    guesses: tuple[str, ...] = ()
    held_out: np.ndarray | None = None
    """Marks the rows that are kept from the search, for validation."""
    test: HeldRows | None = None
    notes: tuple[str, ...] = ()
    sorts_rows: bool = False
    """Whether the search sees the rows sorted, and a whole weight as so many equal rows."""
    lines: np.ndarray | None = None
    """Each row's line in its file."""
    weights: str | None = None
    """The column that holds the weights or the errors."""
    cells: dict[str, str] = field(default_factory=dict)
    """The cell of each column's first value, were the table open in a spreadsheet."""


def pose(
    spec: ProblemSpec,
    X: np.ndarray,
    y: np.ndarray,
    headers: Sequence[str],
    target: str,
    *,
    weights: np.ndarray | None = None,
    errors: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    split_keys: np.ndarray | None = None,
    levels: Mapping[str, Sequence[str]] | None = None,
    seed: int = 0,
) -> Study:
    """Pose the problem that `spec` describes on these rows. `groups` holds labels.

    `levels` has the labels of each category and of a yes/no target, by header. Those columns of X
    and y hold each row's place among them.
    """
    operators = register_operators(spec)
    constants = spec.declared_constants()
    *inputs, output = _variables(spec, [*headers, target], [entry.name for entry in constants])
    levels, taken = levels or {}, [output.name, *(entry.name for entry in constants)]
    required = [inputs[place_of(name, headers, "required")] for name in spec.required]
    X, inputs, categories = kinds.with_categories(X, inputs, levels, taken)
    y, loss, outcomes = kinds.as_target(
        y, output, levels.get(target), spec.loss, errors is not None
    )
    output = replace(output, unit="1") if outcomes and output.unit is None else output
    is_strict = any(column.unit is not None for _, column in spec.column_specs())
    notes = _check_units(inputs, output) if is_strict else []
    notes += _remarks_on_units([*inputs, output])
    if is_strict:
        constants += _scale_offsets([*inputs, output], constants)
    names = [entry.name for entry in constants]

    def spelled(formula: str) -> str:
        return in_own_symbols(formula, inputs, categories, names)

    template = None
    if spec.template is not None:
        template = parse(spelled(spec.template), [c.name for c in inputs], names, holes=True)
    labels, numbers = ((), None) if groups is None else number_labels(groups)
    resolved: dict[str, Any] = dict(  # noqa: C408
        inputs=tuple(inputs),
        target=output,
        weights=_weights(weights, errors),
        groups=numbers,
        group_labels=labels,
        loss=loss,
        strict_units=is_strict,
        constants=tuple(constants),
        custom_operators=operators,
        required=kinds.required_symbols(required, categories),
        template=template,
        has_errors=errors is not None,
        categories=categories,
        outcomes=outcomes,
    )
    # An option that is also a field of the Problem goes there as it is.
    as_given = {f.name: getattr(spec, f.name) for f in fields(Problem) if hasattr(spec, f.name)}
    problem = Problem(X, y, **as_given | resolved)
    guesses = tuple(map(spelled, spec.guesses))
    for text in guesses:
        problem.parse(text)
    held_out = hold_out(spec, problem, split_keys, np.random.default_rng(seed))
    group = None if groups is None else spec.group or "group"
    return Study(problem, group, guesses, held_out, notes=tuple(notes))


def in_own_symbols(
    formula: str, inputs: Sequence[Variable], categories: Sequence[Category], taken: Collection[str]
) -> str:
    """A user's formula with symbols in place of the names of columns and levels."""
    indicators = [symbol for category in categories for symbol in category.marked]
    columns = {c.name: c.name if c.name in indicators else c.label for c in inputs}
    return in_symbols(with_indicators(formula, categories, [*columns, *taken]), columns, taken)


def register_operators(spec: ProblemSpec) -> tuple[Operator, ...]:
    return tuple(_operator(*item) for item in spec.custom_operators.items())


def number_labels(labels: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct labels in the order of their first rows, and each row's place among them."""
    places: dict[str, int] = {}
    numbers = np.array([places.setdefault(label, len(places)) for label in labels], np.int64)
    return tuple(places), numbers


def hold_out(
    spec: ProblemSpec, problem: Problem, keys: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray | None:
    """Mark the validation rows: random ones, whole groups, or the latest."""
    if not (spec.validation or spec.split or keys is not None):
        return None
    share, rows = spec.validation or DEFAULT_VALIDATION, len(problem)
    if spec.split == "group":
        units = problem.groups if keys is None else number_labels(keys)[1]
        if units is None or not units.any():
            raise InputError(
                "A split by group needs two groups or more. Name them with --split-by."
            )
        count = int(units.max()) + 1
        held = np.isin(units, rng.permutation(count)[: np.clip(round(share * count), 1, count - 1)])
    elif spec.split != "time" and keys is not None:
        raise InputError("Say how to split by that column: --split group or --split time.")
    else:
        groups = np.zeros(rows, np.int64) if problem.groups is None else problem.groups
        cells = np.arange(rows) if spec.split == "time" else problem.rows.cells()
        lateness = cells if spec.split == "time" else rng.random(rows)[cells]
        # Each group is split by itself, so that all keep rows to fit their constants on.
        order = np.lexsort((lateness if keys is None else keys, groups))
        sizes = np.bincount(groups)
        from_end = np.repeat(np.cumsum(sizes), sizes) - np.arange(rows)
        held = np.zeros(rows, dtype=bool)
        held[order] = from_end <= np.repeat(np.minimum(np.round(share * sizes), sizes - 1), sizes)
        # Replicates stay on one side, or the held-out rows would have been seen.
        is_whole = np.bincount(cells, held) >= np.bincount(cells) / 2
        held = is_whole[cells] if is_whole.any() else held
    if not held.any() or rows - held.sum() < _LEAST_ROWS:
        raise InputError(f"{rows} rows are too few to hold out {share:.0%} for validation.")
    return held


def on_rows(problem: Problem, rows: np.ndarray) -> Problem:
    """The problem on some of its rows, without the groups that have none of them."""
    part = problem.take(rows)
    if part.groups is None:
        return part
    present, numbers = np.unique(part.groups, return_inverse=True)
    labels = tuple(part.group_labels[group] for group in present)
    return replace(part, groups=numbers, group_labels=labels)


def searched_rows(study: Study) -> tuple[Problem, np.ndarray]:
    """The problem that the search sees, and the study's row for each of its rows."""
    problem = study.problem
    index = np.arange(len(problem)) if study.held_out is None else np.flatnonzero(~study.held_out)
    if not study.sorts_rows or len(index) > _SORTED_ROWS:
        return (problem if study.held_out is None else on_rows(problem, index)), index
    keys = [*problem.X[index].T[::-1], problem.y[index]]
    index = index[np.lexsort(keys if problem.groups is None else [*keys, problem.groups[index]])]
    if problem.weights is not None and not problem.has_errors:
        counts = problem.weights[index]
        if (counts == np.round(counts)).all() and counts.sum() <= _SORTED_ROWS:
            problem, index = replace(problem, weights=None), np.repeat(index, counts.astype(int))
    return on_rows(problem, index), index


def _operator(name: str, definition: object) -> Operator:
    if isinstance(definition, str):
        arguments = parse(definition, ("a", "b")).variables
        definition = Operator(name, 2 if "b" in arguments else 1, definition)
    if not isinstance(definition, Operator):
        raise InputError(f'Define the operator {name!r} by a formula, such as "exp(-a**2)".')
    return register_operator(definition)


def _variables(spec: ProblemSpec, headers: list[str], taken: list[str]) -> list[Variable]:
    symbols = symbols_for(headers[:-1], taken)
    symbols += symbols_for(headers[-1:], [*taken, *symbols])
    variables = [
        Variable(symbol, header, split_header(header)[1])
        for symbol, header in zip(symbols, headers, strict=True)
    ]
    for name, said in spec.column_specs():
        place = place_of(name, headers, "described")
        if said.unit is not None:
            parse_unit(said.unit)
        variables[place] = replace(
            variables[place],
            unit=variables[place].unit if said.unit is None else said.unit or "1",
            description=said.description or variables[place].description,
        )
    return variables


def place_of(name: str, headers: Sequence[str], role: str) -> int:
    place = find_header(name, headers)
    if place is None:
        known = list_some([repr(header) for header in headers], 30)
        raise InputError(f"The {role} column {name!r} is not among {known}.")
    return place


def _remarks_on_units(columns: Sequence[Variable]) -> list[str]:
    """How a spelling with two meanings is read, and where a given unit overrules a header's."""
    notes = [doubt_about(column.unit) for column in columns if column.unit]
    for column in columns:
        stated = split_header(column.label)[1]
        if stated and column.unit and not is_same_unit(stated, column.unit):
            notes.append(f"{column.label!r} is taken to be in {column.unit}, and not converted.")
    return list(dict.fromkeys(filter(None, notes)))


def _check_units(inputs: list[Variable], target: Variable) -> list[str]:
    if target.unit is None:
        raise InputError(f"Give the unit of the target {target.label!r} too, or 1 if it has none.")
    bare = [column.label for column in inputs if column.unit is None]
    return [f"Taken as dimensionless, having no unit: {list_some(bare)}."] if bare else []


def _scale_offsets(columns: list[Variable], declared: list[Constant]) -> list[Constant]:
    """Under strict units, only a declared constant can turn °C or °F into absolute temperature."""
    units = (column.unit for column in columns if column.unit)
    offsets = {offset: f"{parse_unit(u):~}" for u in units if (offset := scale_offset(u))}
    taken = [column.name for column in columns] + [entry.name for entry in declared]
    names = symbols_for(["T_zero"] * len(offsets), taken)
    return [
        Constant(name, unit, value, value, description="from absolute zero to the scale's zero")
        for name, (value, unit) in zip(names, offsets.items(), strict=True)
    ]


def _weights(weights: np.ndarray | None, errors: np.ndarray | None) -> np.ndarray | None:
    if errors is None:
        return weights
    if weights is not None:
        raise InputError("Give either weights or measurement errors, not both.")
    if not (errors > 0).all():
        raise InputError(f"Measurement errors must be above zero, but one is {errors.min():g}.")
    return errors**-2.0
