"""The syntax of formulas. Python's parser reads the text; only a whitelist is accepted."""

import ast
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import accumulate

from srframe.errors import InputError
from srframe.expr.expression import (
    HOLE,
    MAX_CONSTANTS,
    MAX_NODES,
    Expression,
    call,
    constant,
    number,
    variable,
)
from srframe.expr.operators import ALIASES, OPERATORS, SPELLINGS

MAX_CHARACTERS = 8000
MAX_BRACKETS = 64
NAMED_NUMBERS = {"pi": math.pi, "E": math.e}
LOGARITHM_BASES = {"log10": 10, "log2": 2}
FREE_CONSTANT = re.compile(r"c\d+")

_SIGNS = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "\n": " ", "\r": " "})
_BINARY = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}


class ParseError(InputError):
    """A refused formula. `reason` is a short phrase to count refusals by."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return f"Cannot read the formula: {self.detail}"


def read(
    text: str,
    variables: Iterable[str] | None = None,
    constants: Collection[str] | None = (),
    *,
    holes: bool = False,
    helpers: Collection[str] = (),
) -> Expression:
    """Like `parse`. `helpers` names one-argument functions that are not operators."""
    if len(text) > MAX_CHARACTERS:
        raise ParseError("too large", f"it is longer than {MAX_CHARACTERS} characters.")
    source = text.translate(_SIGNS).strip()
    if not source:
        raise ParseError("empty", "it is empty.")
    if max(accumulate((sign == "(") - (sign == ")") for sign in source)) > MAX_BRACKETS:
        raise ParseError("too deep", f"brackets nest more than {MAX_BRACKETS} deep.")
    try:
        tree = ast.parse(source.replace("?", " ... ").strip() if holes else source, mode="eval")
    except (SyntaxError, ValueError) as error:
        raise ParseError("syntax", f"{source[:80]!r} is not Python syntax.") from error
    except (RecursionError, MemoryError) as error:
        raise ParseError("too deep", "it nests too deeply.") from error
    expression = _Reader(variables, constants, holes, helpers).read(tree.body)
    if expression.size > MAX_NODES:
        raise ParseError("too large", f"it has more than {MAX_NODES} nodes.")
    if len(expression.constants) > MAX_CONSTANTS:
        raise ParseError("too large", f"it has more than {MAX_CONSTANTS} constants.")
    return expression


def is_reserved(name: str) -> bool:
    """Whether a formula would read `name` as a function or a constant."""
    taken = (OPERATORS, ALIASES, NAMED_NUMBERS, LOGARITHM_BASES)
    return any(name in names for names in taken) or bool(FREE_CONSTANT.fullmatch(name))


class _Reader:
    def __init__(
        self,
        variables: Iterable[str] | None,
        constants: Collection[str] | None,
        holes: bool,
        helpers: Collection[str],
    ) -> None:
        leaves = [*map(constant, constants or ()), *map(variable, variables or ())]
        # Python's parser normalises identifiers, so the known names must be too.
        self.leaves = {unicodedata.normalize("NFKC", leaf.name): leaf for leaf in leaves}
        self.any_variable, self.any_constant = variables is None, constants is None
        self.holes, self.helpers = holes, helpers
        self.depth = 0

    def read(self, node: ast.expr) -> Expression:
        self.depth += 1
        if self.depth > MAX_NODES:
            raise ParseError("too large", f"it has more than {MAX_NODES} nodes.")
        expression = self._convert(node)
        self.depth -= 1
        return expression

    def _convert(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if abs(value) > 1.7e308:
                    raise ParseError("not finite", "a number in it is too large.")
                return number(value)
            case ast.Constant(value=value) if value is Ellipsis and self.holes:
                return HOLE
            case ast.Name(id=name):
                return self._leaf(name)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.read(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                inner = self.read(operand)
                return number(-inner.value) if inner.op == "number" else -inner
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY:
                return call(_BINARY[type(op)], self.read(left), self.read(right))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                return self._call(name, args)
        raise ParseError("syntax", "only numbers, names, + - * / ** and functions are allowed.")

    def _leaf(self, name: str) -> Expression:
        if name in self.leaves:
            return self.leaves[name]
        if name in NAMED_NUMBERS:
            return number(NAMED_NUMBERS[name])
        if self.any_constant or FREE_CONSTANT.fullmatch(name):
            return constant(name)
        if self.any_variable:
            return variable(name)
        known = ", ".join([*self.leaves, "and the constants c0, c1, ..."])
        raise ParseError("unknown name", f"unknown name {name!r}. Known names: {known}")

    def _call(self, name: str, args: list[ast.expr]) -> Expression:
        op = "log" if name in LOGARITHM_BASES else ALIASES.get(name, name)
        op = op if op in OPERATORS else SPELLINGS.get(op, op)
        if op not in OPERATORS and op not in self.helpers:
            raise ParseError("unknown function", f"unknown function {name!r}.")
        arity = OPERATORS[op].arity if op in OPERATORS else 1
        if len(args) != arity:
            raise ParseError("syntax", f"{name} takes {arity} argument(s), not {len(args)}.")
        result = call(op, *map(self.read, args))
        return result / math.log(LOGARITHM_BASES[name]) if name in LOGARITHM_BASES else result
