"""To and from SymPy, by walking trees: no text is handed to SymPy."""

from collections.abc import Mapping
from typing import Any

from srframe.errors import InputError
from srframe.expr.definitions import written_out
from srframe.expr.expression import Expression, call, is_numeric, number, variable
from srframe.expr.operators import OPERATORS
from srframe.expr.printing import name_constants


def to_sympy(expression: Expression, names: Mapping[str, str] | None = None) -> Any:
    import sympy

    def convert(node: Expression) -> Any:
        if is_numeric(node):
            is_exact = (2 * node.value).is_integer() and abs(node.value) < 1e6
            return sympy.Rational(node.value) if is_exact else sympy.Float(node.value, 17)
        if not node.args:
            return sympy.Symbol((names or {}).get(node.name, node.name))
        entry = OPERATORS[node.op]
        function: Any = entry.function if entry.sign else getattr(sympy, entry.sympy or entry.name)
        return function(*map(convert, node.args))

    return convert(written_out(name_constants(expression)))


def from_sympy(formula: Any) -> Expression:
    """The expression for a SymPy formula. Every symbol becomes a variable."""
    if formula.is_number:
        return number(float(formula))
    if formula.is_Symbol:
        return variable(formula.name)
    head = type(formula).__name__
    op = next((e.name for e in OPERATORS.values() if e.sympy == head), head.lower())
    if op not in OPERATORS:
        raise InputError(f"SymPy's {head} is not in the operator table.")
    first, *rest = map(from_sympy, formula.args)
    for argument in rest:
        first = call(op, first, argument)
    return first if rest else call(op, first)
