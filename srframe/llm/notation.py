"""A formula in LaTeX or in the signs of mathematics, rewritten as Python syntax for our parser."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

from srframe.expr import OPERATORS
from srframe.expr.operators import ALIASES
from srframe.expr.syntax import LOGARITHM_BASES, MAX_CHARACTERS

_REWRITES = {
    r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|q?quad)(?![a-zA-Z])|\\[,;:! ]|\\\\|[&~]": " ",
    r"\\_": "_",
    r"\\(?:math(?:rm|it|bf|sf|tt)|text(?:rm|it|tt)?|operatorname)\s*\{\s*([^{}]*?)\s*\}": r"\1 ",
    r"\\boxed": "",
    r" ?_\{\s*(\w+)\s*\}": r"_\1 ",
    r"\\(?:cdot|times|ast)(?![a-zA-Z])|[×·⋅∙∗]": "*",
    r"\\div(?![a-zA-Z])|÷": "/",
    r"\\[dt]frac": r"\\frac",
    r"\\frac\s*(\d)\s*(\d)": r"\\frac{\1}{\2}",
    r"\\sqrt\s*\[": " root [",
    r"\\[lr]?vert(?![a-zA-Z])": "|",
    r"\blog_(10|2)": r"log\1 ",
    r"[−–]": "-",
    r"\*\*": "^",
    r"√": " sqrt ",
    r"π": " pi ",
    r"\\?[{\[]": "(",
    r"\\?[}\]]": ")",
    r"\\(?=[a-zA-Z])": " ",
}
_SUPERSCRIPT = re.compile(r"[⁺⁻]?[⁰¹²³⁴-⁹]+")
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[^\W\d]\w*|\S")
_CONSTANT = re.compile(r"[cC]_?(\d+)")
# NumPy's names for what Python writes with signs.
_WRITTEN_OUT = {
    "power": "({})**({})", "multiply": "({})*({})", "divide": "({})/({})", "subtract": "({})-({})",
    "reciprocal": "1/({})", "negative": "-({})", "absolute": "abs({})", "fabs": "abs({})",
    "cbrt": "({})**(1/3)", "log1p": "log(1+({}))", "expm1": "exp({})-1", "exp2": "2**({})",
    "expit": "sigmoid({})", "hypot": "sqrt(({})**2+({})**2)", "array": "{}", "asarray": "{}",
    "maximum": "max({},{})", "minimum": "min({},{})",
}  # fmt: skip


def as_python(text: str, names: Collection[str]) -> str | None:
    r"""None if the text is no formula in these names.

    >>> as_python(r"\frac{c_0 x}{c_1 + x^2}", ["x"])
    '((c0*x)/(c1+x**2))'
    """
    if len(text) > MAX_CHARACTERS:
        return None
    text = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub(r"^(\g<0>)", text))
    for pattern, plain in _REWRITES.items():
        text = re.sub(pattern, plain, text)
    with suppress(LookupError, ValueError, RecursionError):
        reader = _Reader(text, names)
        formula = reader.sum()
        return None if reader.tokens else formula
    return None


class _Reader:
    """Recursive descent, in which factors side by side are multiplied."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        self.names = {spelling: name for name in names for spelling in _spellings(name)}
        self.names |= {name: name for name in names}
        self.tokens = [part for token in _TOKEN.findall(text) for part in self._parts(token)][::-1]
        self.is_in_bars = False

    def sum(self) -> str:
        text = self._signed()
        while self._next in ("+", "-", "*", "/") or self._begins_factor():
            text += ("*" if self._begins_factor() else self.tokens.pop()) + self._signed()
        return text

    @property
    def _next(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def _begins_factor(self) -> bool:
        return bool(re.match(r"[\w(.]", self._next)) or (self._next == "|" and not self.is_in_bars)

    def _take(self, token: str) -> bool:
        return self._next == token and bool(self.tokens.pop())

    def _signed(self) -> str:
        if self._next in ("+", "-"):
            return self.tokens.pop() + self._signed()
        if self._next == "e" and "e" not in self.names:
            self.tokens.pop()
            return f"exp({self._signed()})" if self._take("^") else "E"
        base = self._atom()
        return f"{base}**{self._signed()}" if self._take("^") else base

    def _atom(self) -> str:
        if self._next == "(":
            (inner,) = self._arguments()
            return f"({inner})"
        token = self.tokens.pop()
        if token == "|":
            self.is_in_bars = True
            inner, self.is_in_bars = self.sum(), False
            return f"abs({inner})" if self._take("|") else _refuse()
        if token in self.names:
            is_call = self.tokens[-3::2] == [")", "("] and self.tokens[-2] in self.names
            return _refuse() if is_call else self.names[token]  # x(t) is no product.
        if constant := _CONSTANT.fullmatch(token):
            return f"c{constant[1]}"
        if token == "frac":
            return f"({self._atom()}/{self._atom()})"
        if _is_function(token):
            return self._call(token)
        return token if token in ("pi", "E") or re.match(r"\.?\d", token) else _refuse()

    def _call(self, name: str) -> str:
        power = self._atom() if self._take("^") else ""
        if "-" in power:  # sin^{-1} may be the inverse function.
            _refuse()
        if self._next == "(":
            arguments = self._arguments()
        else:  # As in sin 2x. A root sign covers one factor.
            arguments = [self._signed()]
            while name != "sqrt" and re.match(r"\w", self._next) and not _is_function(self._next):
                arguments[0] += f"*{self._signed()}"
        if name in _WRITTEN_OUT and _WRITTEN_OUT[name].count("{}") == len(arguments):
            call = f"({_WRITTEN_OUT[name].format(*arguments)})"
        elif name == "root":
            call = f"({self._atom()}**(1/({arguments[0]})))"
        else:
            call = f"{name}({','.join(arguments)})"
        return f"({call}**{power})" if power else call

    def _arguments(self) -> list[str]:
        self.tokens.pop()
        was_in_bars, self.is_in_bars = self.is_in_bars, False
        arguments = [self.sum()]
        while self._take(","):
            arguments.append(self.sum())
        self.is_in_bars = was_in_bars
        return arguments if self._take(")") else _refuse()

    def _parts(self, token: str) -> list[str]:
        """A constant may run into the name that follows it, as in c_0x."""
        joined = token not in self.names and re.fullmatch(r"([cC]_?\d+)([^\W\d_]\w*)", token)
        return list(joined.groups()) if joined else [token]


def _spellings(name: str) -> list[str]:
    """x1 may be written x_1, θ as theta, and gamma_ as gamma."""
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(name[0], ""))
    spellings = [re.sub(r"(?<=[^\W\d_])(?=\d+$)", "_", name), name.replace("_", "")]
    if greek:
        letter = greek[2].lower().replace("lamda", "lambda")
        spellings.append((letter if greek[1] == "SMALL" else letter.title()) + name[1:])
    return [
        s for s in spellings if not (_CONSTANT.fullmatch(s) or _is_function(s) or s in ("pi", "E"))
    ]


def _is_function(name: str) -> bool:
    tables = (OPERATORS, ALIASES, LOGARITHM_BASES, _WRITTEN_OUT, ("root",))
    return name.isidentifier() and any(name in table for table in tables)


def _refuse() -> NoReturn:
    raise ValueError
