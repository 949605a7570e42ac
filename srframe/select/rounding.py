"""Fixes constants at simple values that the data cannot tell them from.

A simple value is a hypothesis with a small prior mass, so it needs evidence like any other.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

from srframe.core.selection import Label, Rounding
from srframe.expr import Expression, call, constant, number
from srframe.expr.expression import is_numeric
from srframe.expr.simple_numbers import simple_near
from srframe.expr.units import scale_offset
from srframe.objective.evidence import uncertainty_of
from srframe.objective.grammar import form_nats, number_nats
from srframe.objective.uncertainty import Uncertainty
from srframe.problem.constant_units import units_of_constants
from srframe.select.criterion import Criterion, Hypothesis

_MOST_ERRORS = 4.0  # How many standard errors a constant may move.
_LEAST_PRECISION = 0.01  # A coefficient is rounded only if it is known this well.
_EXACT_PRECISION = 1e-7
# The prior odds against a constant being a simple value at all, in nats.
_EXPONENT_NATS, _ONE_NATS, _COEFFICIENT_NATS = 0.0, 1.0, 4.0


class _Option(NamedTuple):
    doubt: float  # In nats: the misfit that it causes, plus its prior.
    place: int  # Among the formula's constants.
    value: float
    prior: float


def rounded(criterion: Criterion, parent: Hypothesis) -> Hypothesis:
    """The hypothesis with those roundings that shorten its description under noise."""
    problem = criterion.problem
    leaves, labels = parent.expression.constants, parent.labels or _numbered(parent.expression)
    errors = _errors(uncertainty_of(problem, criterion.rows, parent.expression), len(leaves))
    prior = float(
        np.nan_to_num(parent.prior, nan=form_nats(criterion.batch([parent.expression]))[0])
    )
    units = units_of_constants(problem, parent.expression) or ["1"] * len(leaves)

    def may_round(option: _Option) -> bool:
        """A law's named constants are what a scientist came to measure, as is any with a unit."""
        if option.prior == 0:
            return True
        if parent.law:
            is_power = labels[option.place].meaning == "exponent"
            return is_power and (option.value != 1 or len(parent.expression.variables) > 1)
        if len(problem.names) == 1 and not problem.strict_units:
            # The size of a curve's coefficient is an accident of the units.
            return _is_exponent(parent.expression, option.place)
        return units[option.place] == "1"

    options = list(
        filter(may_round, _options(criterion, parent.expression, errors, _LEAST_PRECISION))
    )

    def with_options(chosen: list[_Option]) -> Hypothesis:
        values = {option.place: option.value for option in chosen}
        return parent._replace(
            expression=_cleaned(_fixed(parent.expression, values)),
            prior=prior + sum(option.prior for option in chosen),
            labels=tuple(label for k, label in enumerate(parent.labels) if k not in values),
            roundings=tuple(
                Rounding(
                    labels[k].meaning or _role(parent.expression, k),
                    values[k],
                    leaves[k].value,
                    errors[k],
                    k,
                )
                for k in sorted(values)
            ),
            unrounded=parent,
        )

    current, taken = parent, list[_Option]()
    for trial in [options, *([option] for option in options)] if options[1:] else [options]:
        chosen = taken + [option for option in trial if option not in taken]
        if len(chosen) == len(taken) or (taken and criterion.context.budget.is_overdrawn):
            continue
        found = criterion.ranked([with_options(chosen)])
        # All at once is quickest, but one wrong value must not ride on the gains of the others.
        is_sound = len(trial) == 1 or all(option.doubt - option.prior < 3 for option in trial)
        if found and found[0].length < current.length and is_sound:
            current, taken = found[0], chosen
    return current


def snapped(criterion: Criterion, current: Hypothesis, *, coefficients: bool) -> Hypothesis:
    """Fix an exact fit's exponents, phases and ones, and if asked its other coefficients."""
    refused: set[tuple[int, float]] = set()
    while True:
        leaves = current.expression.constants
        errors = [
            _EXACT_PRECISION * abs(leaf.value) if is_numeric(leaf) else 0.0 for leaf in leaves
        ]
        options = [
            option
            for option in _options(criterion, current.expression, errors, math.inf)
            if (option.place, option.value) not in refused
            and (
                coefficients
                or option.prior <= _ONE_NATS
                or _is_exponent(current.expression, option.place)
            )
        ]
        if not options or (refused and criterion.context.budget.is_overdrawn):
            return current
        # All at once is the usual case, and much quicker.
        for chosen in (options, options[:1]):
            formula = _fixed(current.expression, {option.place: option.value for option in chosen})
            found = criterion.ranked(
                [
                    criterion.hypothesis(
                        _cleaned(formula) if coefficients else criterion.simplified(formula)
                    )
                ]
            )
            if (
                found
                and found[0].loss <= criterion.measure.floor
                and len(found[0].expression.constants) < len(leaves)
            ):
                current, refused = found[0], set()
                break
        else:
            refused.add((options[0].place, options[0].value))


def with_short_decimals(criterion: Criterion, formula: Expression) -> Expression:
    """An exact formula with the rounding error taken out of constants such as 2.4999999999."""
    bar = 1e-3 * criterion.measure.floor + 4 * criterion.loss_of(formula)
    for digits, tolerance in ((6, 1e-10), (10, 1e-13)):
        values = [leaf.value for leaf in formula.constants]
        for place, value in enumerate(values):
            short = float(f"{value:.{digits}g}") if isinstance(value, float) else None
            if short is not None and math.isclose(short, value, rel_tol=tolerance):
                values[place] = short
        if criterion.loss_of(trial := formula.with_values(values)) <= bar:
            formula = trial
    return formula


def _options(
    criterion: Criterion, formula: Expression, errors: list[float], precision: float
) -> list[_Option]:
    """The likeliest simple value of each constant that has one nearby, the surest first."""
    declared = {entry.name for entry in criterion.problem.constants}
    nodes, options = list(formula.walk()), []
    for place, (leaf, error) in enumerate(zip(formula.constants, errors, strict=True)):
        if leaf.name in declared or not is_numeric(leaf) or not error > 0 or abs(leaf.value) > 1e6:
            continue
        at = _node_of(nodes, place)
        is_precise = error <= precision * abs(leaf.value)
        found = [
            _Option(0.5 * ((value - leaf.value) / error) ** 2 + prior, place, value, prior)
            for value, prior in _simple_values(criterion, nodes, at, is_precise)
            if value and abs(value - leaf.value) <= _MOST_ERRORS * error
        ]
        options += [min(found)] if found else []
    return sorted(options)


def _simple_values(
    criterion: Criterion, nodes: list[Expression], at: int, is_precise: bool
) -> Iterator[tuple[float, float]]:
    """The simple values near the constant `nodes[at]`, each with its prior in nats."""
    value, above = nodes[at].value, [node.op for node in nodes[at + 1 : at + 3]]
    if above[:1] == ["pow"]:
        for simple in simple_near(value, with_pi=False):
            yield simple, _EXPONENT_NATS + number_nats(simple) + 0.3
        return
    for column in criterion.problem.inputs if above[:1] == ["add"] else ():
        if column.name == nodes[at - 1].name and (offset := scale_offset(column.unit)):
            # A temperature in °C or °F is nearly always meant as an absolute one.
            yield offset, 0.0
    if above in ([sign, wave] for sign in ("add", "sub") for wave in ("sin", "cos")) and is_precise:
        yield round(value / (math.pi / 2)) * (math.pi / 2), _ONE_NATS
    if not is_precise:
        return
    yield math.copysign(1.0, value), _ONE_NATS
    for simple in simple_near(value):
        yield simple, _COEFFICIENT_NATS + number_nats(simple)


def _errors(uncertainty: Uncertainty | None, count: int) -> list[float]:
    return [math.nan] * count if uncertainty is None else uncertainty.standard_errors()[0].tolist()


def _node_of(nodes: list[Expression], place: int) -> int:
    """Where among the nodes a formula's constant of that place first stands."""
    firsts: dict[str | int, int] = {}
    for at, node in enumerate(nodes):
        if node.op == "constant":
            firsts.setdefault(node.name or at, at)
    return list(firsts.values())[place]


def _is_exponent(formula: Expression, place: int) -> bool:
    nodes = list(formula.walk())
    return [node.op for node in nodes[_node_of(nodes, place) + 1 :][:1]] == ["pow"]


def _role(formula: Expression, place: int) -> str:
    return "exponent" if _is_exponent(formula, place) else "coefficient"


def _numbered(formula: Expression) -> tuple[Label, ...]:
    return tuple(Label("") for _ in formula.constants)


def _fixed(formula: Expression, values: Mapping[int, float]) -> Expression:
    """The formula with numbers in place of the constants at these places."""
    places, named = count(), dict[str, int]()

    def fix(node: Expression) -> Expression:
        if node.op != "constant":
            return node
        if not node.name or node.name not in named:
            named[node.name] = next(places)
        return number(values[named[node.name]]) if named[node.name] in values else node

    return formula.transform(fix)


def _cleaned(formula: Expression) -> Expression:
    """Without the ones that rounding has left. Each constant keeps its place."""

    def clean(node: Expression) -> Expression:
        if len(node.args) != 2:
            return node
        left, right = node.args
        first, last = (arg.value if arg.op == "number" else None for arg in node.args)
        if node.op == "mul" and first in (1, -1):
            return right if first == 1 else -right
        if node.op in ("mul", "div", "pow") and last == 1:
            return left
        if node.op == "pow" and last == 0.5:
            return call("sqrt", left)
        if (
            node.op == "mul"
            and right.op == "pow"
            and right.args[1].op == "number"
            and right.args[1].value < 0
        ):
            return left / clean(right.args[0] ** -right.args[1].value)
        if node.op in ("mul", "div") and left.op == "neg":
            return -node._replace(args=(left.args[0], right))
        if node.op in ("add", "sub") and right.op == "neg":
            return left - right.args[0] if node.op == "add" else left + right.args[0]
        return node

    return formula.transform(clean)


def unfixed(formula: Expression) -> Expression:
    """The formula with its numbers free again, but for ones and whole exponents."""
    if formula.op == "number":
        return formula if abs(formula.value) == 1 else constant(value=formula.value)
    args = tuple(map(unfixed, formula.args))
    if formula.op == "pow" and formula.args[1].op == "number" and formula.args[1].value % 1 == 0:
        args = (args[0], formula.args[1])
    return formula._replace(args=args)
