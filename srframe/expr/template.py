"""Templates: formulas with holes for the search to fill."""

from collections.abc import Iterable

from srframe.expr.expression import Expression


def count_holes(template: Expression) -> int:
    return sum(node.op == "hole" for node in template.walk())


def fill(template: Expression, fillers: Iterable[Expression]) -> Expression:
    """Put the fillers into the holes, from left to right."""
    remaining = iter(fillers)
    return template.transform(lambda node: next(remaining) if node.op == "hole" else node)


def match(template: Expression, expression: Expression) -> list[Expression] | None:
    """What fills each hole, or None if the expression does not have the template's form."""
    if template.op == "hole":
        return [expression]
    if template.op != expression.op or (
        template.op in ("variable", "number") and template != expression
    ):
        return None
    fillers: list[Expression] = []
    for wanted, found in zip(template.args, expression.args, strict=True):
        inner = match(wanted, found)
        if inner is None:
            return None
        fillers += inner
    return fillers
