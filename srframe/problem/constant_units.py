"""The units that a formula's constants must have, given those of the columns."""

from srframe.expr import Expression, constant
from srframe.expr.units import constant_units, is_same_unit, is_scale_offset
from srframe.problem.problem import Problem


def with_measured_constants(problem: Problem, formula: Expression) -> Expression:
    """The formula with each number that needs a unit turned into a constant.

    That a length is near 2 m is an accident of the metre, so it keeps its unit and its error.
    """
    if problem.template or not problem.target.unit:
        return formula
    nodes = list(formula.walk())
    freed = {
        place: constant(value=node.value)
        for place, node in enumerate(nodes[:-1])
        if node.op == "number" and nodes[place + 1].op != "pow" and not is_scale_offset(node)
    }
    if not freed or units_of_constants(problem, formula.with_subtrees(freed)) is None:
        return formula
    for place in list(freed):
        fewer = {other: leaf for other, leaf in freed.items() if other != place}
        if units_of_constants(problem, formula.with_subtrees(fewer)) is not None:
            freed = fewer
    return formula.with_subtrees(freed)


def units_of_constants(problem: Problem, expression: Expression) -> list[str] | None:
    """None unless the units of the target and of every input in the formula are known."""
    missing = "1" if problem.strict_units else ""
    units = {column.name: column.unit or missing for column in problem.inputs}
    if not problem.target.unit or not all(units[name] for name in expression.variables):
        return None
    # The formula is in the columns' units, so a fitted constant may not be in its declared one.
    declared = {entry.name: entry.unit for entry in problem.constants if entry.unit}
    units |= {c.name: c.unit for c in problem.constants if c.unit and c.low == c.high}
    needed = constant_units(expression, {n: u for n, u in units.items() if u}, problem.target.unit)
    return needed and [
        declared[leaf.name]
        if leaf.name in declared and is_same_unit(unit, declared[leaf.name])
        else unit
        for leaf, unit in zip(expression.constants, needed, strict=True)
    ]
