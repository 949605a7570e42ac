"""Asking a model for a new composite symbol."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from srframe.expr import Expression, to_display
from srframe.knowledge.definitions import GRAMMAR, describe, describe_all, plain
from srframe.knowledge.entry import Entry
from srframe.knowledge.symbols import Symbol
from srframe.llm import Message, Request
from srframe.llm.grammar import formula_rules

# Every token of a prompt costs a small local model time, so these are brief.
_SYSTEM = (
    "You invent one meaningful building block for a formula from the given symbols. Units must "
    "agree. c0 and c1 are constants to fit. Reply with one line: name = formula  # meaning"
)
_FALLBACK_EXAMPLE = (
    Message("user", "Symbols:\nx1\nx2\nx3\nGive a term that uses x2."),
    Message("assistant", "share = x2/(x2 + x3)  # part of the total"),
)
_MAX_TOKENS = 56
_MAX_TOKENS_OF_A_LARGE_MODEL = 400


def inference_requests(
    target: Symbol,
    library: Sequence[Symbol],
    best_formulas: dict[str, list[tuple[Expression, float]]],
    examples: Sequence[Entry],
    operators: Collection[str],
    *,
    background: str = "",
    temperature: float = 0.7,
    is_small: bool = True,
    asks_for_law: bool = False,
) -> list[Request]:
    """One request for each symbol in `best_formulas`, which lists the elites that hold it.

    A small model is shown no elites, since it only copies and lengthens them. The
    requests share all but their last lines, so that a server reads the rest once.
    """
    turns = [turn for entry in examples for turn in _worked_example(entry)] or _FALLBACK_EXAMPLE
    shared = f"{plain(background, 300)}\n" if background else ""
    shared += f"Symbols:\n{describe_all(library)}\n"
    shared += f"To explain: {describe(target.name, target.meaning, target.unit)}\n"
    if not is_small:
        shared += f"Operators: {', '.join(operators)}\n"
    questions = [f"Give the known formula for the {plain(target.meaning)}."] * asks_for_law
    for name, elites in best_formulas.items():
        lines = [f"{to_display(formula, digits=2)}  (score {r:.2f})\n" for formula, r in elites]
        shown = ["Best so far:\n", *lines] if lines and not is_small else []
        questions.append("".join([*shown, f"Give a term that uses {name}."]))
    rules = formula_rules([symbol.name for symbol in library], operators, constants=2)
    # `sum1` has three terms at most. A model that may not stop after them adds terms instead.
    grammar = f'root ::= name " = " sum1 (" "? " # " meaning)?\n{GRAMMAR}{rules}'
    return [
        Request(
            [Message("system", _SYSTEM), *turns, Message("user", shared + question)],
            _MAX_TOKENS if is_small else _MAX_TOKENS_OF_A_LARGE_MODEL,
            temperature,
            grammar=grammar,
        )
        for question in questions
    ]


def with_error(request: Request, reply: str, error: str) -> Request:
    """The request again, after the reply and what was wrong with it."""
    turns = Message("assistant", plain(reply, 400) or "?"), Message("user", plain(error, 300))
    return replace(request, messages=[*request.messages, *turns])


def _worked_example(entry: Entry) -> tuple[Message, Message]:
    symbols = "\n".join(describe(part.name, part.meaning, part.unit) for part in entry.key)
    hint = f"Hint: {plain(entry.reflection)}\n" if entry.reflection else ""
    return (
        Message("user", f"Symbols:\n{symbols}\n{hint}Give a term that uses {entry.key[0].name}."),
        Message("assistant", f"{entry.target} = {entry.formula}  # {plain(entry.meaning)}"),
    )
