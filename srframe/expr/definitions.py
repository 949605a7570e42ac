"""What follows from an operator's formulas: its written-out form and its derivatives."""

from functools import cache

from srframe.expr.expression import Expression, number, variable
from srframe.expr.operators import ARGUMENTS, HELPERS, OPERATORS, Operator
from srframe.expr.syntax import read

RESULT = "y"


def written_out(expression: Expression) -> Expression:
    """The same formula with each operator that is defined by a formula replaced by it."""

    def replace(node: Expression) -> Expression:
        if node.op not in OPERATORS or not OPERATORS[node.op].formula:
            return node
        return definition(OPERATORS[node.op]).substitute(
            dict(zip(ARGUMENTS, node.args, strict=False))
        )

    is_basic = not any(OPERATORS[op].formula for op in expression.operators if op in OPERATORS)
    return expression if is_basic else expression.transform(replace)


@cache
def definition(entry: Operator) -> Expression:
    """The operator applied to the variables `a` and `b`, written out."""
    arguments = ARGUMENTS[: entry.arity]
    if entry.formula:
        return written_out(read(entry.formula, arguments))
    return Expression(entry.name, tuple(map(variable, arguments)))


@cache
def slope(entry: Operator, argument: int) -> Expression:
    """The operator's derivative by one argument, in `a`, `b` and its result `y`."""
    if entry.slopes:
        return written_out(read(entry.slopes[argument], (*ARGUMENTS, RESULT), helpers=HELPERS))
    return derivative(definition(entry), ARGUMENTS[argument])


def derivative(expression: Expression, name: str) -> Expression:
    """The derivative by a variable or a named constant, not simplified."""
    if not expression.args:
        return number(expression.name == name)
    if expression.op == "pow" and expression.args[1].op == "number":
        # The general rule divides by the base, which may be zero.
        base, exponent = expression.args
        return exponent * base ** (exponent.value - 1) * derivative(base, name)
    values = {**dict(zip(ARGUMENTS, expression.args, strict=False)), RESULT: expression}
    terms = [
        slope(OPERATORS[expression.op], place).substitute(values) * derivative(arg, name)
        for place, arg in enumerate(expression.args)
        if any(node.name == name for node in arg.walk())
    ]
    return sum(terms[1:], terms[0]) if terms else number(0)
