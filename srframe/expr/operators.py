"""The operator table. Evaluation, derivative, unit rule, cost and printing all come from here."""

import keyword
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from srframe.errors import InputError

LEAVES = ("number", "constant", "variable", "hole")
ARGUMENTS = ("a", "b")


class UnitRule(Enum):
    """How an operator's unit follows from those of its arguments."""

    SAME = "same"
    PRODUCT = "product"
    QUOTIENT = "quotient"
    POWER = "power"
    PURE = "pure"  # Takes and gives dimensionless values.
    SIGN = "sign"  # Takes any unit and gives none.


@dataclass(frozen=True)
class Operator:
    """An operator of the arguments `a` and, if it has two, `b`.

    Give either a `formula` in other operators, from which everything else follows:

        Operator("gauss", formula="exp(-a**2)")

    or a `function` that both NumPy and Numba can run, with one formula in `slopes` for the
    derivative by each argument (`y` is the result) and the function's name in SymPy.
    """

    name: str
    arity: int = 1
    formula: str = ""
    function: Callable[..., Any] | None = None
    slopes: tuple[str, ...] = ()
    cost: float = 2.0
    units: UnitRule = UnitRule.PURE
    power: float = 1.0  # The exponent of UnitRule.POWER.
    sign: str = ""  # The sign that it is written with, if it is not written as a call.
    sympy: str = ""
    latex: str = ""  # A %-template that takes the arguments.
    parity: int = 0  # 1 for even functions, -1 for odd ones.
    inverse: str = ""


def _special(name: str, values: Any) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(values)


def _arithmetic(name: str, sign: str, function: Any, units: UnitRule, *slopes: str) -> Operator:
    return Operator(name, len(slopes), "", function, slopes, cost=1.0, units=units, sign=sign)


def _power(name: str, power: float, formula: str, **facts: Any) -> Operator:
    return Operator(name, formula=formula, cost=1.0, units=UnitRule.POWER, power=power, **facts)


def _function(name: str, function: Any, slope: str, cost: float, **facts: Any) -> Operator:
    return Operator(name, function=function, slopes=(slope,), cost=cost, **facts)


def _extreme(name: str, function: Any, *slopes: str) -> Operator:
    latex = rf"\{name.lower()}\left(%s\right)"
    return Operator(name, 2, "", function, slopes, cost=3.0, units=UnitRule.SAME, latex=latex)


def _step(values: Any) -> Any:
    return 0.5 + 0.5 * np.sign(values)


BUILT_IN = (
    _arithmetic("add", "+", operator.add, UnitRule.SAME, "1", "1"),
    _arithmetic("sub", "-", operator.sub, UnitRule.SAME, "1", "-1"),
    _arithmetic("mul", "*", operator.mul, UnitRule.PRODUCT, "b", "a"),
    _arithmetic("div", "/", operator.truediv, UnitRule.QUOTIENT, "1/b", "-y/b"),
    _arithmetic("pow", "**", operator.pow, UnitRule.PURE, "b*y/a", "y*log(abs(a))"),
    _arithmetic("neg", "-", operator.neg, UnitRule.SAME, "-1"),
    _power("inv", -1, "1/a", inverse="inv"),
    _power("square", 2, "a**2", inverse="sqrt"),
    _power("cube", 3, "a**3"),
    _power("fourth", 4, "a**4"),
    _function(
        "sqrt", np.sqrt, "0.5/y", 1.5,
        units=UnitRule.POWER, power=0.5, latex=r"\sqrt{%s}", inverse="square",
    ),
    _function(
        "abs", np.abs, "a/y", 4,
        units=UnitRule.SAME, sympy="Abs", latex=r"\left|%s\right|", parity=1,
    ),
    _function("exp", np.exp, "y", 2, inverse="log"),
    _function("log", np.log, "1/a", 2, inverse="exp"),
    _function("sin", np.sin, "cos(a)", 2, parity=-1, inverse="asin"),
    _function("cos", np.cos, "-sin(a)", 2, parity=1, inverse="acos"),
    _function("tan", np.tan, "1 + y*y", 3, parity=-1, inverse="atan"),
    _function("asin", np.arcsin, "1/sqrt(1 - a*a)", 3, parity=-1, inverse="sin"),
    _function("acos", np.arccos, "-1/sqrt(1 - a*a)", 3, inverse="cos"),
    _function("atan", np.arctan, "1/(1 + a*a)", 4, parity=-1, inverse="tan"),
    _function("sinh", np.sinh, "cosh(a)", 3, parity=-1),
    _function("cosh", np.cosh, "sinh(a)", 3, parity=1),
    _function("tanh", np.tanh, "1 - y*y", 3, parity=-1),
    _function("gamma", partial(_special, "gamma"), "y*digamma(a)", 5,
              latex=r"\Gamma\left(%s\right)"),
    _function("erf", partial(_special, "erf"), "2/sqrt(pi)*exp(-a*a)", 4, parity=-1),
    Operator("sigmoid", formula="1/(1 + exp(-a))", slopes=("y*(1 - y)",), cost=3, inverse="logit"),
    Operator("logit", formula="log(a/(1 - a))", cost=4, inverse="sigmoid"),
    Operator("normcdf", formula="(1 + erf(a/sqrt(2)))/2", cost=4),
    _extreme("Min", np.minimum, "Heaviside(b - a)", "Heaviside(a - b)"),
    _extreme("Max", np.maximum, "Heaviside(a - b)", "Heaviside(b - a)"),
    _function("Heaviside", _step, "0", 4, units=UnitRule.SIGN, latex=r"H\left(%s\right)"),
)  # fmt: skip

OPERATORS: dict[str, Operator] = {entry.name: entry for entry in BUILT_IN}
# Functions that only slopes may call.
HELPERS = {"digamma": partial(_special, "digamma")}

DEFAULT_OPERATORS = (
    "add", "sub", "mul", "div", "pow", "sqrt", "exp", "log", "sin", "cos", "tanh", "asin", "acos",
)  # fmt: skip
WIDE_OPERATORS = (*DEFAULT_OPERATORS, "gamma", "erf", "abs", "atan")

ALIASES = {
    **{entry.sign: entry.name for entry in BUILT_IN if entry.sign and entry.arity == 2},
    "^": "pow", "×": "mul", "÷": "div", "−": "sub", "Abs": "abs", "ln": "log", "inverse": "inv",
    "arcsin": "asin", "arccos": "acos", "arctan": "atan",
}  # fmt: skip

# These are not reserved: a column or a user's own operator may have such a name.
SPELLINGS = {
    "min": "Min", "minimum": "Min", "max": "Max", "maximum": "Max", "step": "Heaviside",
    "heaviside": "Heaviside",
}  # fmt: skip


def register_operator(entry: Operator) -> Operator:
    """Add an operator, or replace one that was added earlier."""
    name = entry.name
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"The operator name {name!r} must be an identifier.")
    if name in LEAVES or name in ALIASES or any(name == other.name for other in BUILT_IN):
        raise InputError(f"The operator name {name!r} is taken. Choose another.")
    if entry.arity not in (1, 2):
        raise InputError(f"The operator {name!r} must take one argument or two.")
    if not entry.formula and (entry.function is None or len(entry.slopes) != entry.arity):
        raise InputError(
            f"The operator {name!r} needs a formula, or a function and one slope an argument."
        )
    OPERATORS[name] = entry
    return entry


def operator_names(words: Iterable[str]) -> tuple[str, ...]:
    """Turn signs and names as users write them into the table's names."""
    names = []
    for word in filter(None, map(str.strip, words)):
        name = word if word in OPERATORS else (ALIASES | SPELLINGS).get(word.lower(), word.lower())
        if name not in OPERATORS:
            known = (e.sign if e.sign and e.arity == 2 else e.name for e in OPERATORS.values())
            raise InputError(f"Unknown operator {word!r}. Choose from: {', '.join(known)}.")
        names.append(name)
    if not names:
        raise InputError("The list of operators is empty. Name some, such as +,-,*,/.")
    return tuple(dict.fromkeys(names))
