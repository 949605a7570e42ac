"""Expressions: the tree, its operators, and the ways in and out of it."""

from srframe.expr.algebra import Algebra, canonical, form_of
from srframe.expr.constants import Constant
from srframe.expr.definitions import derivative, written_out
from srframe.expr.evaluation import evaluate
from srframe.expr.expression import (
    MAX_CONSTANTS,
    MAX_NODES,
    Expression,
    call,
    constant,
    from_data,
    number,
    to_data,
    variable,
)
from srframe.expr.operators import (
    DEFAULT_OPERATORS,
    OPERATORS,
    WIDE_OPERATORS,
    Operator,
    UnitRule,
    operator_names,
    register_operator,
)
from srframe.expr.parser import parse
from srframe.expr.printing import Dialect, name_constants, to_display, to_infix, to_latex, to_python
from srframe.expr.sympy_bridge import from_sympy, to_sympy
from srframe.expr.syntax import ParseError, is_reserved

__all__ = [
    "DEFAULT_OPERATORS",
    "MAX_CONSTANTS",
    "MAX_NODES",
    "OPERATORS",
    "WIDE_OPERATORS",
    "Algebra",
    "Constant",
    "Dialect",
    "Expression",
    "Operator",
    "ParseError",
    "UnitRule",
    "call",
    "canonical",
    "constant",
    "derivative",
    "evaluate",
    "form_of",
    "from_data",
    "from_sympy",
    "is_reserved",
    "name_constants",
    "number",
    "operator_names",
    "parse",
    "register_operator",
    "to_data",
    "to_display",
    "to_infix",
    "to_latex",
    "to_python",
    "to_sympy",
    "variable",
    "written_out",
]
