"""Splits a formula into sub-terms, and makes entries of them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from srframe.expr import Expression, constant, name_constants, number, written_out
from srframe.expr.algebra import is_plain
from srframe.expr.expression import is_numeric
from srframe.knowledge.entry import Entry, Ingredient
from srframe.knowledge.files import unused_name
from srframe.knowledge.fingerprint import CONSTANT, fingerprint
from srframe.knowledge.symbols import Symbol

UNNAMED_CONSTANT = "fitted constant"
_FAMILY = {"add": "sum", "sub": "sum", "mul": "product", "div": "product"}


def sub_terms(formula: Expression) -> list[Expression]:
    """The distinct parts, innermost first and the whole last.

    Sums and products are taken whole, and a mere multiple of a symbol or another part is left out.
    """
    found: list[Expression] = []

    def visit(node: Expression, above: str | None) -> None:
        family = _FAMILY.get(node.op)
        for place, arg in enumerate(node.args):
            is_divisor = node.op == "div" and place == 1
            visit(arg, None if is_divisor else family)
        if node.args and node.variables and (family is None or family != above):
            found.append(node)

    visit(formula, None)
    seen = {CONSTANT, *(fingerprint(node) for node in formula.walk() if not node.args)}
    distinct = []
    for term in found:
        if (mark := fingerprint(term)) not in seen:
            seen.add(mark)
            distinct.append(term)
    return distinct


def form_of(formula: Expression) -> Expression:
    """The formula without its fitted values: each becomes a named constant, unless it is plain."""

    def forget(node: Expression) -> Expression:
        if node.op != "constant":
            return node
        if is_numeric(node) and not node.name and is_plain(node.value):
            return number(node.value)
        return constant(node.name)

    return name_constants(written_out(formula).transform(forget))


def entry_of(term: Expression, symbols: Mapping[str, Symbol], **fields: Any) -> Entry:
    """An entry for a term from `form_of`. `fields` give at least its target and meaning."""
    leaves = {node.name: node for node in term.walk() if node.name}
    key, renamed = [], dict[str, Expression]()
    for name, leaf in leaves.items():
        is_constant = leaf.op == "constant"
        if name in symbols:
            meaning, unit = symbols[name].meaning or name, symbols[name].unit
        else:
            own = unused_name(f"k{len(renamed) + 1}", leaves)
            renamed[name] = constant(own)
            name, meaning, unit = own, UNNAMED_CONSTANT, None
        key.append(Ingredient(name=name, meaning=meaning, unit=unit, constant=is_constant))
    fields["formula"] = str(term.substitute(renamed))
    with suppress(ValidationError):
        return Entry(key=tuple(key), **fields)
    # An empirical formula may take a function of a quantity with a unit.
    unitless = tuple(part.model_copy(update={"unit": None}) for part in key)
    fields["unit"] = None
    return Entry(key=unitless, **fields)
