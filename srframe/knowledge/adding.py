"""Turns a formula that a user gives into entries."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from pydantic import ValidationError

from srframe.errors import InputError
from srframe.expr import Expression, constant, parse, variable
from srframe.knowledge.entry import Entry, Ingredient, faults_of
from srframe.knowledge.reflection import Reflection
from srframe.knowledge.symbols import Symbol
from srframe.llm import LlmClient, Rejected
from srframe.llm.settings import EMBEDDED

_UNNAMED = "y"


def entries_from_formula(
    text: str,
    meanings: Mapping[str, str],
    units: Mapping[str, str],
    constants: Collection[str] = (),
    source: str = "",
    llm: LlmClient | None = None,
) -> list[Entry]:
    """An entry for each part of `name = formula`, and one for the whole. `llm` names the parts."""
    left, _, right = text.rpartition("=")
    name = left.strip() or _UNNAMED
    # Names such as E are quantities here once the user has described them.
    described = [own for own in {**meanings, **units} if own not in constants and own != name]
    others = parse(right, None, constants).variables
    formula = parse(right, [*others, *described], constants)
    leaves = {node.name: node for node in formula.walk() if node.name}
    if unknown := sorted({*meanings, *units, *constants} - {name, *leaves}):
        raise InputError(f"{', '.join(unknown)}: the formula has no such name.")
    if not (formula.args and formula.variables):
        raise InputError("The formula must combine quantities, as in 'momentum = m*v'.")

    def symbol(own: str, leaf: Expression) -> Symbol:
        return Symbol(own, meanings.get(own) or own.replace("_", " "), leaf, units.get(own))

    symbols = [symbol(own, leaf) for own, leaf in leaves.items()]
    target = symbol(name, variable(name))
    _check_whole(target, right, symbols)
    reflection = Reflection(symbols, target)
    if llm is not None:
        calls = [llm.submit(r) for r in reflection.requests(formula, 0.7, llm.url == EMBEDDED)]
        while any(call.reply is None for call in calls):
            for call in llm.collect(calls, wait=1.0):
                with suppress(Rejected):
                    reflection.read(call.reply.text, formula)
        llm.require_answers()
    return reflection.entries(formula, source or f"{name} = {right.strip()}")


def _check_whole(target: Symbol, formula: str, symbols: list[Symbol]) -> None:
    try:
        key = tuple(
            Ingredient(
                name=s.name,
                meaning=s.meaning,
                unit=s.unit,
                constant=s.expression == constant(s.name),
            )
            for s in symbols
        )
        Entry(
            target=target.name, meaning=target.meaning, formula=formula, unit=target.unit, key=key
        )
    except ValidationError as error:
        field, message = faults_of(error)[0]
        raise InputError(f"The formula cannot be added ({field}): {message}") from None
