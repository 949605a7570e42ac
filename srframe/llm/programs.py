"""A formula that a reply gives in steps, written out as one. Nothing is executed."""

import ast
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count

from srframe.expr.syntax import FREE_CONSTANT, MAX_CHARACTERS
from srframe.llm.messages import Rejected

_FUNCTION = re.compile(r"^([ \t]*)def \w+\(.*(?:\n(?:\1[ \t)].*|[ \t]*$))*", re.MULTILINE)
_NAME = re.compile(r"(?<![\w.\\])[^\W\d]\w*\b(?![(\[.])")
_STEP = re.compile(
    r"[\s\-*`$]*(?:(?:where|with|and|let|[Ww]here|Let) )?([^\W\d]\w*) ?([-+*/]?)=(?!=)(.+)"
)
_BETWEEN_STEPS = re.compile(r"\n|;|(?:,| where| with| and)\s+(?=(?:where |with |and )?\w+ ?=)")
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


def split_off_function(text: str) -> tuple[str | None, str]:
    """The last function in a reply, and the text without its functions."""
    if found := list(_FUNCTION.finditer(text)):
        returning = [match for match in found if "return" in match[0]] or found
        return textwrap.dedent(returning[-1][0]), _FUNCTION.sub("", text)
    return None, text


def returned_by(source: str, names: Collection[str]) -> str:
    """What a function without branches or loops returns. Its other arguments are constants."""
    try:
        function = ast.parse(source).body[0]
        assert isinstance(function, ast.FunctionDef)
        return _Steps(source, names).through(function)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if isinstance(error, Rejected):
            raise
        raise Rejected("no formula", "The function is not Python syntax.") from None


def with_steps_written_out(
    text: str, names: Collection[str], tidy: Callable[[str], str]
) -> str | None:
    """The last equation that no other builds on, if it builds on any.

    `tidy` cleans a right side.
    """
    matches = (_STEP.fullmatch(part.partition("#")[0]) for part in _BETWEEN_STEPS.split(text))
    steps = [(m[1], m[2], tidy(m[3])) for m in matches if m and not _is_given(m[1], names)]
    steps = [step for step in steps if not re.search(r"[^\W\d]{2} [^\W\d]{2}", step[2])][:100]
    steps += [("", "", tidy(m[1])) for m in re.finditer(r"^\s*return (.+)", text, re.MULTILINE)][
        -1:
    ]
    defined = {name for name, _, _ in steps}
    uses = [(name, set(_NAME.findall(value)) & defined) for name, _, value in steps]
    if not any(used for _, used in uses) and not any(sign for _, sign, _ in steps):
        return None
    values: dict[str, str] = {}
    for name, sign, value in steps:
        values[name] = _filled(f"{name}{sign}({value})" if sign else value, values)
    helpers = {other for name, used in uses for other in used - {name}}
    answer = next((name for name, _, _ in reversed(steps) if name not in helpers), steps[-1][0])
    formula = values.pop(answer)
    for _ in range(3):  # Definitions may follow their use, after "where".
        formula = _filled(formula, values)
    return formula


class _Steps:
    def __init__(self, source: str, names: Collection[str]) -> None:
        self.names, self.values = names, dict[str, str]()
        taken = {int(number) for number in re.findall(r"(?:\bc_?|\[)(\d+)", source)}
        self.fresh: Iterator[str] = (f"c{k}" for k in count() if k not in taken)

    def through(self, function: ast.FunctionDef) -> str:
        arguments = [argument.arg for argument in function.args.args]
        read = {
            name for statement in function.body for name in _NAME.findall(ast.unparse(statement))
        }
        arrays = {
            ast.unparse(s.value) for s in function.body if _unpacks(s) and isinstance(s, ast.Assign)
        }
        if any(name in self.names for name in arguments):
            self._free(name for name in arguments if name in read and name not in arrays)
        for statement in function.body:
            match statement:
                case ast.Return(value=ast.expr() as value):
                    return self._value(value)
                case ast.Assign(targets=[ast.Tuple(elts=targets)]) if _unpacks(statement):
                    self._free(ast.unparse(target) for target in targets)
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                    for target, text in zip(targets, list(map(self._value, values)), strict=True):
                        self._bind(target, text)
                case (
                    ast.Assign(targets=[target], value=value)
                    | ast.AnnAssign(target=target, value=ast.expr() as value)
                ):
                    self._bind(target, self._value(value))
                case ast.AugAssign(target=target, op=op, value=value) if type(op) in _SIGNS:
                    self._bind(
                        target, f"({self._value(target)}){_SIGNS[type(op)]}({self._value(value)})"
                    )
                case ast.Expr(value=ast.Constant()) | ast.Import() | ast.ImportFrom():
                    pass
                case _:
                    break
        raise Rejected("code", "The reply is a program, not a formula. Give one expression.")

    def _free(self, names: Iterable[str]) -> None:
        self.values |= {name: next(self.fresh) for name in names if not _is_given(name, self.names)}

    def _bind(self, target: ast.expr, value: str) -> None:
        if not isinstance(target, ast.Name):
            raise Rejected("code", "The reply is a program, not a formula. Give one expression.")
        # A value for c0 is only a start, and an input that is picked from an array stays itself.
        is_picked = target.id in self.names and re.fullmatch(r"\w+\[[^\]]*\]", value)
        if not (FREE_CONSTANT.fullmatch(target.id) or is_picked):
            self.values[target.id] = value

    def _value(self, node: ast.expr) -> str:
        return _filled(ast.unparse(node), self.values)


def _unpacks(statement: ast.stmt) -> bool:
    """As in `a, b = params`."""
    match statement:
        case ast.Assign(targets=[ast.Tuple()], value=ast.Name() | ast.Subscript()):
            return True
    return False


def _is_given(name: str, names: Collection[str]) -> bool:
    return name in names or bool(re.fullmatch(r"[cC]_?\d+", name))


def _filled(text: str, values: dict[str, str]) -> str:
    if len(text) <= MAX_CHARACTERS:
        text = _NAME.sub(
            lambda name: f"({values[name[0]]})" if name[0] in values else name[0], text
        )
    if len(text) > MAX_CHARACTERS:
        raise Rejected("too large", "Written out, the formula is too long.")
    return text
