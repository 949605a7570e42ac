"""Expression to text: Python, other infix languages and LaTeX."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from operator import mul

from srframe.expr.definitions import written_out
from srframe.expr.evaluation import evaluate
from srframe.expr.expression import Expression, constant, is_numeric, number
from srframe.expr.operators import OPERATORS
from srframe.expr.simple_numbers import as_simple
from srframe.expr.syntax import LOGARITHM_BASES

_SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(5)
_BINDING = {"add": _SUM, "sub": _SUM, "mul": _PRODUCT, "div": _PRODUCT}

_GREEK = (  # noqa: SIM905
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
).split()
_LATEX_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{} "}
    | {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}", "\n": r"\ "}
)


def every_digit(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 1e6 else repr(value)


@dataclass(frozen=True)
class Dialect:
    """How an infix language spells what differs from Python with SymPy's function names."""

    number: Callable[[float], str] = every_digit
    function: Callable[[str], str] = lambda op: OPERATORS[op].sympy or op
    names: Mapping[str, str] = field(default_factory=dict)
    power_is_call: bool = False


def name_constants(expression: Expression) -> Expression:
    """Give the names c0, c1, ... to the constants that cannot be printed as one number."""
    leaves = [node for node in expression.walk() if not node.args]
    if not any(map(_needs_name, leaves)):
        return expression
    taken = {leaf.name for leaf in leaves}
    free_names = (name for name in map("c{}".format, count()) if name not in taken)
    return expression.transform(
        lambda node: constant(next(free_names), node.value) if _needs_name(node) else node
    )


def _needs_name(node: Expression) -> bool:
    return node.op == "constant" and not node.name and not is_numeric(node)


def to_infix(expression: Expression, dialect: Dialect) -> str:
    """The formula with only the brackets that keep its order of evaluation."""

    def bound(node: Expression, least: int) -> str:
        text, binding = write(node)
        return text if binding >= least else f"({text})"

    def write(node: Expression) -> tuple[str, int]:
        if is_numeric(node):
            text = dialect.number(node.value)
            return text, _SIGNED if text.startswith("-") else _ATOM
        if not node.args:
            return dialect.names.get(node.name, node.name or "?"), _ATOM
        if node.op in _BINDING:
            binding, sign = _BINDING[node.op], OPERATORS[node.op].sign
            left, right = bound(node.args[0], binding), bound(node.args[1], binding + 1)
            return f"{left} {sign} {right}" if binding == _SUM else left + sign + right, binding
        if node.op == "neg":
            return f"-{bound(node.args[0], _POWER)}", _SIGNED
        if node.op == "pow" and not dialect.power_is_call:
            return f"{bound(node.args[0], _ATOM)}**{bound(node.args[1], _ATOM)}", _POWER
        arguments = ", ".join(write(arg)[0] for arg in node.args)
        return f"{dialect.function(node.op)}({arguments})", _ATOM

    return write(_with_plain_signs(written_out(name_constants(expression))))[0]


def to_python(expression: Expression) -> str:
    """Python syntax with every digit, and only functions that SymPy has."""
    return to_infix(_spelled(expression, _spell_pi), Dialect(names={"π": "pi"}))


Expression.__str__ = to_python  # type: ignore[method-assign, assignment]


def to_display(
    expression: Expression, names: Mapping[str, str] | None = None, digits: int = 4
) -> str:
    """The formula for people to read: rounded, and under the columns' own names."""
    shown = _spelled(expression.transform(_with_base), _spell_exact)
    shown = shown.transform(lambda node: _shortened(node, digits))
    return to_infix(shown, Dialect(lambda value: _number_text(value, digits), str, names or {}))


def to_latex(
    expression: Expression, names: Mapping[str, str] | None = None, digits: int = 4
) -> str:
    def bound(node: Expression, least: int) -> str:
        text, binding = write(node)
        return text if binding >= least else rf"\left({text}\right)"

    def write(node: Expression) -> tuple[str, int]:
        if is_numeric(node):
            mantissa, _, exponent = _number_text(node.value, digits).partition("e")
            if exponent:
                return rf"{mantissa} \cdot 10^{{{int(exponent)}}}", _PRODUCT
            return mantissa, _SIGNED if node.value < 0 else _ATOM
        if not node.args:
            return latex_name((names or {}).get(node.name, node.name or "?")), _ATOM
        first, last = node.args[0], node.args[-1]
        match node.op:
            case "add" | "sub":
                sign = OPERATORS[node.op].sign
                return f"{bound(first, _SUM)} {sign} {signless(last, _PRODUCT)}", _SUM
            case "mul":
                right = signless(last, _PRODUCT)
                joint = r" \cdot " if right[0].isdigit() else r" \, "
                return bound(first, _PRODUCT) + joint + right, _PRODUCT
            case "div":
                return rf"\frac{{{write(first)[0]}}}{{{write(last)[0]}}}", _POWER
            case "pow":
                return f"{{{bound(first, _ATOM)}}}^{{{write(last)[0]}}}", _POWER
            case "neg":
                return f"-{signless(first, _PRODUCT)}", _SIGNED
        arguments = ", ".join(write(arg)[0] for arg in node.args)
        name = node.op.translate(_LATEX_ESCAPES)
        template = OPERATORS[node.op].latex or rf"\operatorname{{{name}}}\left(%s\right)"
        return template % arguments, _POWER

    def signless(node: Expression, least: int) -> str:
        text = bound(node, least)
        return rf"\left({text}\right)" if text.startswith("-") else text

    shown = _spelled(written_out(name_constants(expression)), _spell_exact)
    shown = shown.transform(lambda node: _shortened(node, digits))
    return write(_with_plain_signs(shown))[0]


def latex_name(name: str) -> str:
    """A column's name as LaTeX. Whatever the name holds stays text."""
    if name == "π":
        return r"\pi"
    parts = re.fullmatch(r"([A-Za-z]+)_?(\d+)|([A-Za-z]+)_([A-Za-z0-9]+)|([A-Za-z]+)", name)
    stem, *index = filter(None, parts.groups()) if parts else [""]
    if len(stem) != 1 and stem not in _GREEK:
        return rf"\mathrm{{{name.translate(_LATEX_ESCAPES)}}}"
    letter = f"\\{stem}" if stem in _GREEK else stem
    return f"{letter}_{{{index[0]}}}" if index else letter


def _with_base(node: Expression) -> Expression:
    """log10(x) for log(x)/2.303, which is how it is stored."""
    if node.op == "div" and node.args[0].op == "log" and node.args[1].op == "number":
        for name, base in LOGARITHM_BASES.items():
            if node.args[1].value == math.log(base):
                return node.args[0]._replace(op=name)
    return node


def _shortened(node: Expression, digits: int) -> Expression:
    """A fitted constant to so many digits. A fixed number, such as an origin, stays whole."""
    if not is_numeric(node) or (node.op == "number" and float(f"{node.value:.13g}") == node.value):
        return node
    return node._replace(value=float(f"{node.value:.{digits}g}"))


def _number_text(value: float, digits: int) -> str:
    texts = (f"{value:.{count}g}" for count in range(digits, 17))
    return next((text for text in texts if float(text) == value), repr(value))


def _with_plain_signs(expression: Expression) -> Expression:
    """a - 2*x for a + -2*x, a + 2 for a - -2, and 2*x for -(-2)*x. No value changes by a bit."""

    def flipped(node: Expression) -> Expression | None:
        """Minus the term, if it starts with a negative number."""
        if is_numeric(node):
            return node._replace(value=-node.value) if node.value < 0 else None
        first = flipped(node.args[0]) if node.op in ("mul", "div") else None
        return first and node._replace(args=(first, node.args[1]))

    def plain(node: Expression) -> Expression:
        if node.op in ("add", "sub", "neg") and (last := flipped(node.args[-1])):
            if node.op == "neg":
                return last
            return node.args[0] - last if node.op == "add" else node.args[0] + last
        return node

    return expression.transform(plain)


def _spelled(node: Expression, spell: Callable[[Expression], Expression]) -> Expression:
    """The formula with its numbers spelled. A product takes in its fraction: x/(4*π*y)."""
    first, tops, bottoms = node, list[Expression](), list[Expression]()
    while first.op in ("mul", "div"):
        (tops if first.op == "mul" else bottoms).insert(0, first.args[1])
        first = first.args[0]
    if first.op != "number" or spell(first).op != "div":
        return spell(node._replace(args=tuple(_spelled(arg, spell) for arg in node.args)))
    tops, bottoms = ([_spelled(each, spell) for each in side] for side in (tops, bottoms))
    top, bottom = spell(first).args
    if tops and top.value in (1, -1):
        top = tops.pop(0) if top.value == 1 else -tops.pop(0)
    return reduce(mul, tops, top) / reduce(_times, bottoms, bottom)


def _times(left: Expression, right: Expression) -> Expression:
    return _times(left, right.args[0]) * right.args[1] if right.op == "mul" else left * right


def _spell_pi(node: Expression) -> Expression:
    """Write a multiple of π as such, where that gives the very same float."""
    spelled = _spell_exact(node)
    has_pi = spelled is not node and any(part.name == "π" for part in spelled.walk())
    return (
        spelled
        if has_pi and evaluate(spelled.substitute({"π": number(math.pi)}), {}) == node.value
        else node
    )


def _spell_exact(node: Expression) -> Expression:
    """Write a fixed number that is a simple fraction, or one with a power of π, as such."""
    simple = node.op == "number" and not (node.value * 1000).is_integer() and as_simple(node.value)
    if not simple:
        return node
    top = _times_pi(simple.ratio.numerator, simple.pi_power)
    bottom = _times_pi(simple.ratio.denominator, -simple.pi_power)
    return top if bottom.value == 1 else top / bottom


def _times_pi(whole: int, power: int) -> Expression:
    if power <= 0:
        return constant(value=whole)
    factor = constant("π") if power == 1 else constant("π") ** power
    return factor if whole == 1 else -factor if whole == -1 else whole * factor
