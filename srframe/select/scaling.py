"""Gives a form the scale constants that make it the same curve in any units.

Under noise, `tanh(conc)` and `x - 3.5` hide constants that are accidents of the units. They are
fitted and paid for like any other, and `rounding` may fix them again on evidence.
"""

from typing import NamedTuple

import numpy as np

from srframe.expr import OPERATORS, Expression, UnitRule, constant
from srframe.expr.template import fill, match
from srframe.expr.units import is_scale_offset
from srframe.problem.problem import Problem
from srframe.select.criterion import Criterion, Hypothesis, per_group, with_values_of

_ONE = constant(value=1.0)


class ScaledCriterion(Criterion):
    """Weighs every variant with its scale constants."""

    def hypothesis(self, formula: Expression) -> Hypothesis:
        scaled = with_scales(self.problem, formula)
        scaled = scaled if self._may_add_scales(scaled) else formula
        return Hypothesis(per_group(scaled, self.rows.group_count))

    def _may_add_scales(self, formula: Expression) -> bool:
        problem = self.problem
        is_limited = problem.operators or problem.max_size or problem.max_depth
        return not is_limited or self.context.objection_to_size(formula) is None


class _Part(NamedTuple):
    expression: Expression
    unit: np.ndarray | None  # None where a constant can give it any size.


def with_scales(problem: Problem, formula: Expression) -> Expression:
    """Each input counts as having a unit of its own, unless the units are strict."""
    own = dict(zip(problem.names, np.eye(len(problem.names)), strict=True))
    scaler = _Scaler(problem.dimensions if problem.strict_units else own, problem)
    if problem.template is None:
        return _sized(scaler.part(formula))
    fillers = match(problem.template, formula)
    if fillers is None:
        return formula
    parts = [scaler.part(filler).expression for filler in fillers]
    return fill(with_values_of(problem.template, formula), parts)


class _Scaler:
    def __init__(self, units: dict[str, np.ndarray], problem: Problem) -> None:
        self.units, self.none = units, 0 * next(iter(units.values()))
        self.fixed = problem.fixed_constants

    def part(self, node: Expression) -> _Part:
        if node.op == "variable" or node.name in self.fixed:
            return _Part(node, self.units.get(node.name, self.none))
        if node.op == "number":
            is_kept = abs(node.value) in (0, 1) or is_scale_offset(node)
            return _Part(node, self.none) if is_kept else _Part(constant(value=node.value), None)
        if node.op == "constant":
            return _Part(node, None)
        if node.op in ("add", "sub", "Min", "Max"):
            return self._sum(node)
        rule, first = OPERATORS[node.op].units, self.part(node.args[0])
        if rule is UnitRule.SIGN:
            return _Part(node, self.none)  # A threshold has no derivative to be fitted by.
        if node.op == "pow" and not node.args[1].variables:
            power = float(np.mean(node.args[1].value or 1.0))
            return _Part(first.expression ** node.args[1], _times(first.unit, power))
        parts = [first, *map(self.part, node.args[1:])]
        if rule is UnitRule.PURE:
            return _Part(node._replace(args=tuple(map(_pure, parts))), self.none)
        rebuilt, last = node._replace(args=tuple(p.expression for p in parts)), parts[-1].unit
        if rule in (UnitRule.SAME, UnitRule.POWER):
            return _Part(rebuilt, _times(first.unit, OPERATORS[node.op].power))
        if first.unit is None or last is None:
            return _Part(rebuilt, None)
        return _Part(rebuilt, first.unit + (last if rule is UnitRule.PRODUCT else -last))

    def _sum(self, node: Expression) -> _Part:
        """Terms that have the unit of the first term without a constant need none either."""
        left, right = map(self.part, node.args)
        is_alike = left.unit is None or right.unit is None or np.allclose(left.unit, right.unit)
        if not is_alike and right.expression.op == "number":
            left = _Part(_sized(left), None)
        elif not (is_alike or is_scale_offset(right.expression)):
            right = _Part(_sized(right), None)
        unit = right.unit if left.unit is None else left.unit
        return _Part(node._replace(args=(left.expression, right.expression)), unit)


def _times(unit: np.ndarray | None, power: float) -> np.ndarray | None:
    return None if unit is None else unit * power


def _pure(part: _Part) -> Expression:
    return part.expression if part.unit is None or not part.unit.any() else _sized(part)


def _sized(part: _Part) -> Expression:
    """The part with a constant that sets its size."""
    node = part.expression
    if part.unit is None:
        return node
    if node.op == "number":
        return constant(value=node.value)
    if node.op == "neg":
        return constant(value=-1.0) * node.args[0]
    if node.op in ("mul", "div"):
        return node._replace(args=(_sized(part._replace(expression=node.args[0])), node.args[1]))
    if node.op in ("add", "sub") and node.args[1].op == "constant" and not node.args[0].constants:
        return node._replace(args=(_sized(part._replace(expression=node.args[0])), node.args[1]))
    return _ONE * node
