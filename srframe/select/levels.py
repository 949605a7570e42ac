"""Lets the constants of a form differ between the levels of a category.

A constant c becomes c + d*[level]. So a named shape keeps its name, and each d has an error.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from srframe.core import Context, Rows
from srframe.core.selection import Label
from srframe.expr import MAX_CONSTANTS, Expression, constant, evaluate, number, variable
from srframe.objective.evidence import Bound
from srframe.objective.noise import extreme_links
from srframe.problem.problem import Problem
from srframe.select.criterion import Criterion, Hypothesis, mean_over_groups, per_group
from srframe.tables.categories import Category
from srframe.tables.headers import symbols_for

_ROWS, _BASES, _MOST_CATEGORIES, _MOST_STEPS = 320, 6, 3, 8
_CELL_ROWS = 6  # The fewest on which a shape is fitted by itself.
_CLEAR_NATS = 3.0
_MOST_WORK = 400  # Variants in a step. Past it, levels are only tried a whole category at a time.
_MEANS = Hypothesis(constant(), 1.0, "level effects", (Label("a", "base value"),))

Shift = tuple[int, str]  # A constant's place in the form, and an indicator.


class _Variant(NamedTuple):
    base: Hypothesis
    values: dict[int | Shift, object]  # Of the base's constants by their places, and of the shifts.
    weighed: Hypothesis


def shapes_with_levels(
    context: Context, shapes_of: Callable[[Context], list[Hypothesis]]
) -> list[Hypothesis]:
    """The shapes in the other inputs, found level by level and then joined."""
    problem = context.problem
    rows = context.rows.sample(_ROWS, np.random.default_rng([context.options.seed, 2]))
    gains = _gains(problem, context.rows)
    ranked = sorted(problem.categories, key=gains.__getitem__, reverse=True)[:_MOST_CATEGORIES]
    plain = []
    if len(problem.indicators) < len(problem.inputs):
        clear = [category for category in ranked if gains[category] > _CLEAR_NATS]
        plain = [
            each._replace(expression=each.expression.transform(mean_over_groups))
            for each in shapes_of(context.about(_by_cells(problem, clear)))
        ]
    curves: dict[str, Hypothesis] = {}
    for each in (each for each in plain if each.expression.variables):
        curves.setdefault(each.law, each)
    bases = [*list(curves.values())[:_BASES], _MEANS]
    found = [
        with_levels(Criterion(context, Bound(rows.replace(link=link))), bases, ranked)
        for link in extreme_links(problem, rows)
    ]
    return [*filter(None, chain(*zip_longest(*found))), *plain]


def with_levels(
    criterion: Criterion, bases: Sequence[Hypothesis], categories: Sequence[Category]
) -> list[Hypothesis]:
    """Add or remove shifts while that shortens the description. Returns each step, best first."""
    groups = criterion.rows.group_count
    bases = [base._replace(expression=per_group(base.expression, groups)) for base in bases]
    starts = [
        _variant(
            criterion.problem, base, dict(enumerate(c.value for c in base.expression.constants))
        )
        for base in bases
    ]
    steps, current = [], _weighed(criterion, starts)
    for _ in range(_MOST_STEPS):
        if not current or criterion.context.budget.is_overdrawn:
            break
        options = [list(_moves(criterion.problem, each, categories)) for each in current]
        if sum(map(len, options)) > _MOST_WORK:
            options = [list(_moves(criterion.problem, v, categories, False)) for v in current]
        trials = [
            [_variant(criterion.problem, each.base, values) for values in own]
            for each, own in zip(current, options, strict=True)
        ]
        moved = []
        for before, own in zip(current, trials, strict=True):
            found = sorted(_weighed(criterion, own), key=lambda each: each.weighed.length)
            # The runner-up may be a rival, or the winner under the noise that is chosen later.
            steps += found[:2]
            moved += [v for v in found[:1] if v.weighed.length < before.weighed.length - 0.01]
        current = moved
    distinct = {(id(v.base), frozenset(v.values)): v.weighed for v in steps if _shifts(v.values)}
    return sorted(distinct.values(), key=lambda each: each.length)


def as_shifts(problem: Problem, formula: Expression) -> Expression:
    """The same formula with 1 + d*[level] in place of exp(c*[level]) or the like."""
    used = formula.variables
    category = next((c for c in problem.categories if used and used <= set(c.symbols)), None)
    if category is None or _is_linear(formula) or any(c.name for c in formula.constants):
        args = tuple(as_shifts(problem, arg) for arg in formula.args)
        return formula._replace(args=args) if used & problem.indicators else formula
    if any(isinstance(leaf.value, tuple) for leaf in formula.constants):
        return formula
    symbols = [symbol for symbol in category.marked if symbol in used]
    points = dict(zip(symbols, np.eye(len(symbols) + 1)[1:], strict=True))
    base, *values = evaluate(formula, points).tolist()
    spare = len(formula.constants) - len(symbols)
    # With too few constants the values are tied to each other, which a sum would lose.
    if not np.isfinite([base, *values]).all() or spare < (base not in (0, 1)):
        return formula
    terms = [constant(value=v - base) * variable(s) for s, v in zip(symbols, values, strict=True)]
    terms = [number(1) if base == 1 else constant(value=base)] * (base != 0) + terms
    return sum(terms[1:], terms[0])


def _is_linear(node: Expression) -> bool:
    if not node.args or not node.variables:
        return True
    is_scaled = node.op in ("mul", "div") and not node.args[1].variables
    is_scaled |= node.op == "mul" and not node.args[0].variables
    return (is_scaled or node.op in ("add", "sub", "neg")) and all(map(_is_linear, node.args))


def _shifts(values: dict[int | Shift, object]) -> list[Shift]:
    return [key for key in values if isinstance(key, tuple)]


def _moves(
    problem: Problem, current: _Variant, categories: Sequence[Category], by_level: bool = True
) -> Iterator[dict[int | Shift, object]]:
    values, declared = current.values, {entry.name for entry in problem.constants}
    for place, leaf in enumerate(current.base.expression.constants):
        for category in categories if leaf.name not in declared else ():
            free = [(place, s) for s in category.marked if (place, s) not in values]
            # One level must be left, to have the constant itself.
            room = len(category.levels) - 1 - (len(category.marked) - len(free))
            choices = [free[-room:]] * (room > 0) + [[key] for key in free if room > 1 and by_level]
            for keys in choices:
                if len(values) + len(keys) <= MAX_CONSTANTS:
                    yield values | dict.fromkeys(keys, 0.0)
    for shift in _shifts(values) if len(_shifts(values)) > 1 else ():
        yield {key: value for key, value in values.items() if key != shift}


def _variant(problem: Problem, base: Hypothesis, values: dict[int | Shift, object]) -> _Variant:
    """`values` comes back in the order of the formula's constants."""
    leaves, shifts = base.expression.constants, _shifts(values)
    order, labels, parts = list[int | Shift](), list[Label](), list[Expression]()
    prior = base.prior + math.log(2)
    for place, leaf in enumerate(leaves):
        label = base.labels[place] if base.labels else Label("")
        part = constant(leaf.name, values[place])
        order.append(place)
        labels.append(label)
        for category in problem.categories:
            own = [symbol for symbol in category.marked if (place, symbol) in shifts]
            for symbol in own:
                name = leaf.name and f"{leaf.name}_{symbol}"
                part += constant(name, values[place, symbol]) * variable(symbol)
                order.append((place, symbol))
                labels.append(_label(label, category, symbol))
            if own:
                prior += math.log(len(leaves) * len(problem.categories))
                prior += _choice_nats(len(category.levels), len(own))
        parts.append(part)
    remaining, named = iter(parts), dict[str, Expression]()

    def shifted(node: Expression) -> Expression:
        if node.op == "constant" and (not node.name or node.name not in named):
            named[node.name] = next(remaining)
        return named[node.name] if node.op == "constant" else node

    formula = base.expression.transform(shifted)
    weighed = Hypothesis(formula, prior, base.law, tuple(labels) if base.labels else ())
    return _Variant(base, {key: values[key] for key in order}, weighed)


def _label(label: Label, category: Category, symbol: str) -> Label:
    level = symbol.removeprefix(f"{symbols_for([category.header])[0]}_")
    meaning = f"change of {label.meaning or label.name} at {category.condition(symbol)}"
    return label._replace(name=f"d{label.name}_{level}", meaning=meaning)


def _choice_nats(levels: int, shifted: int) -> float:
    """As often as not, a category that matters has its own value at every level."""
    if shifted == levels - 1:
        return math.log(2) * (levels > 2)
    return math.log(2 * (levels - 2) * math.comb(levels, shifted))


def _weighed(criterion: Criterion, variants: Sequence[_Variant]) -> list[_Variant]:
    fitting = criterion.context.objection_to_size
    variants = [each for each in variants if fitting(each.weighed.expression) is None]
    if not variants:
        return []
    weighing = criterion.weigh([each.weighed for each in variants])
    found = []
    for item in weighing.order()[: _BASES + 1]:
        each, weighed = variants[item], weighing.at(item)
        values = (leaf.value for leaf in weighed.expression.constants)
        found.append(_Variant(each.base, dict(zip(each.values, values, strict=True)), weighed))
    return found


def _gains(problem: Problem, rows: Rows) -> dict[Category, float]:
    """Roughly the nats that each category saves, beside smooth terms in the other inputs."""
    table = np.column_stack([rows.X, rows.y])
    ranks = np.array([np.sort(column).searchsorted(column) for column in table.T]).T / len(rows)
    is_level = np.isin(problem.names, list(problem.indicators))
    smooth = [ranks[:, :-1][:, ~is_level] ** power for power in (1, 2, 3)]

    def nats(symbols: frozenset[str]) -> float:
        levels = rows.X[:, np.isin(problem.names, list(symbols))]
        design = np.column_stack([np.ones(len(rows)), *smooth, levels])
        weights, _, rank, _ = np.linalg.lstsq(design, ranks[:, -1])
        squares = np.sum((design @ weights - ranks[:, -1]) ** 2) + 1e-12
        return 0.5 * (len(rows) * math.log(squares) + rank * math.log(len(rows)))

    whole = nats(problem.indicators)
    return {c: nats(problem.indicators - set(c.symbols)) - whole for c in problem.categories}


def _by_cells(problem: Problem, categories: Sequence[Category]) -> Problem:
    """The problem without its categories. Their levels become groups, while those stay large."""
    kept = [k for k, name in enumerate(problem.names) if name not in problem.indicators]
    groups, labels = problem.groups, problem.group_labels
    for category in categories if groups is None else ():
        cells = category.numbers(problem.columns)
        cells = cells if groups is None else cells + len(category.levels) * groups
        _, cells, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        if np.median(sizes) >= _CELL_ROWS:
            groups, labels = cells, tuple(map(str, range(len(sizes))))
    return replace(
        problem,
        X=problem.X[:, kept],
        inputs=tuple(problem.inputs[k] for k in kept),
        groups=groups,
        group_labels=labels,
        categories=(),
        required=tuple(name for name in problem.required if name not in problem.indicators),
    )
