"""The one line in which a model defines a term: `name = formula  # meaning`."""

import keyword
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from srframe.expr import Expression, is_reserved
from srframe.knowledge.symbols import Symbol
from srframe.llm import Rejected, read_formula, read_json
from srframe.llm.prompts import one_line

MAX_NAME = 40
MAX_MEANING = 200
GRAMMAR = """\
name ::= [a-z]{2,14} ("_" [a-z]{1,14}){0,2}
meaning ::= [A-Za-z] [a-z]{0,15} (" " [A-Za-z'-]{1,16}){1,11} "."?
"""

_NAMED = re.compile(r"(\w+)[*`\s]*=(?!=)([^#\n]*)(?:#(.*))?")


class Definition(NamedTuple):
    name: str  # Empty if the model gave none that can be used.
    term: Expression
    meaning: str


def read_definition(
    text: str, symbols: Mapping[str, Expression], cut_off: bool = False
) -> Definition:
    """A definition as that line, as JSON or as a bare formula, with `symbols` written out."""
    name, meaning = "", ""
    if found := _NAMED.findall(text):
        name, _, meaning = found[-1]
    with suppress(Rejected):
        if isinstance(fields := read_json(text), dict):
            name = str(fields.get("name") or "")
            meaning = str(fields.get("meaning") or fields.get("description") or "")
    if cut_off and "#" not in text:
        raise Rejected("too long", "It is too long. Give a shorter term.")
    term = read_formula(text, symbols)
    name = "_".join(name.split())[:MAX_NAME]
    is_usable = name.isidentifier() and not (keyword.iskeyword(name) or is_reserved(name))
    return Definition(name if is_usable else "", term.substitute(symbols), plain(meaning))


def plain(text: str, most: int = MAX_MEANING) -> str:
    """One short line of printable text."""
    return one_line(text)[:most]


def describe(name: str, meaning: str, unit: str | None) -> str:
    return name + (f": {plain(meaning, 80)}" if meaning else "") + (f" [{unit}]" if unit else "")


def describe_all(symbols: Iterable[Symbol]) -> str:
    return "\n".join(describe(symbol.name, symbol.meaning, symbol.unit) for symbol in symbols)
