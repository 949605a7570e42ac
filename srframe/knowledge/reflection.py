"""Reflection: a model names and explains the parts of a formula, and they become entries."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from srframe.expr import Expression, to_display, variable, written_out
from srframe.knowledge.definitions import (
    GRAMMAR,
    Definition,
    describe,
    describe_all,
    plain,
    read_definition,
)
from srframe.knowledge.entry import MAX_TEXT, Entry
from srframe.knowledge.files import unused_name
from srframe.knowledge.fingerprint import CONSTANT, fingerprint
from srframe.knowledge.splitting import entry_of, form_of, sub_terms
from srframe.knowledge.symbols import Symbol, unit_of
from srframe.llm import Message, Rejected, Request

_SYSTEM = (
    "You split a formula into its meaningful parts, innermost first. Reply with one line for "
    "each: name = part  # what it means"
)
_EXAMPLE = (
    Message(
        "user",
        "Symbols:\nw: width [m]\nh: height [m]\nn: number of panes\n"
        "Formula for cost: price of the windows = c0*n*(w*h + c1)",
    ),
    Message("assistant", "pane_area = w*h  # glass needed for one pane"),
)
PART_OF = "part of "  # Begins the meaning of a part that nobody has named.
_MOST_PARTS = 8
_SMALL_MODEL_PARTS, _SMALL_MODEL_SIZE = 4, 16
_TOKENS_A_LINE = 72


class Naming(NamedTuple):
    name: str
    explanation: str


class Reflection:
    """What a model has said about sub-terms in these symbols, kept by their fingerprints."""

    def __init__(self, symbols: Sequence[Symbol], target: Symbol) -> None:
        self.symbols, self.target = {symbol.name: symbol for symbol in symbols}, target
        self.namings: dict[bytes, Naming] = {}

    def requests(self, formula: Expression, temperature: float, is_small: bool) -> list[Request]:
        """Requests about the parts that have no name yet; none if all have.

        A grammar lets the model choose among the true parts. A small model answers several
        one-line requests at once faster than one long one, so it gets a share of them in each.
        """
        form = form_of(formula)
        parts = [term for term in sub_terms(form) if fingerprint(term) not in self.namings]
        parts = [term for term in parts if not is_small or term.size <= _SMALL_MODEL_SIZE]
        if not parts:
            return []
        used = {node.name for node in form.walk()}
        question = (
            f"Symbols:\n{describe_all(s for s in self.symbols.values() if s.name in used)}\n"
            f"Formula for {describe(self.target.name, self.target.meaning, None)} = {form}"
        )
        messages = [Message("system", _SYSTEM), *_EXAMPLE, Message("user", question)]
        count = min(len(parts), _SMALL_MODEL_PARTS) if is_small else 1
        lines = 1 if is_small else min(len(parts), _MOST_PARTS)
        return [
            Request(
                messages,
                _TOKENS_A_LINE * (lines if is_small else _MOST_PARTS),
                temperature,
                grammar=_grammar(parts[share::count], lines),
            )
            for share in range(count)
        ]

    def read(self, text: str, formula: Expression) -> list[Definition]:
        """Keep and return each line that names a true part of the formula."""
        form = form_of(formula)
        trivial = {CONSTANT, *(fingerprint(node) for node in form.walk() if not node.args)}
        true_parts = {fingerprint(node): node for node in reversed(list(form.walk()))}
        known = {name: symbol.expression for name, symbol in self.symbols.items()}
        kept = []
        for line in [line for line in text.splitlines() if "=" in line][: 4 * _MOST_PARTS]:
            with suppress(Rejected):
                name, term, explanation = read_definition(line, known)
                if name and (mark := fingerprint(term)) in true_parts.keys() - trivial:
                    self.namings.setdefault(mark, Naming(name, explanation))
                    known.setdefault(name, term)
                    kept.append(Definition(name, true_parts[mark], explanation))
        if not kept:
            raise Rejected("no part", "The reply names no part of the formula.")
        return kept

    def entries(self, formula: Expression, source: str, only_named: bool = False) -> list[Entry]:
        """A checked entry for each part. Parts that the model has not named are numbered."""
        form, target, entries = form_of(formula), self.target, []
        named = [node for node in form.walk() if node.args and fingerprint(node) in self.namings]
        parts = {fingerprint(term): term for term in [*reversed(named), *sub_terms(form)]}
        if form.args and form.variables:
            parts[fingerprint(form)] = form
        about, stem = target.meaning or target.name, target.name
        for number, (mark, term) in enumerate(sorted(parts.items(), key=lambda p: p[1].size), 1):
            naming = self.namings.get(mark)
            if naming is None and only_named:
                continue
            name, meaning = (
                (stem, about) if term is form else (f"{stem}_part{number}", PART_OF + about)
            )
            with suppress(ValidationError):
                entries.append(
                    entry_of(
                        term,
                        self.symbols,
                        target=naming.name if naming else name,
                        meaning=(naming and naming.explanation) or meaning,
                        unit=target.unit
                        if term is form and target.unit
                        else unit_of(term, self.symbols.values()),
                        content=plain(f"From {target.name} = {to_display(formula)}.", MAX_TEXT),
                        reflection=f"Try it when explaining {plain(about)}.",
                        source=plain(source),
                        model_written=naming is not None,
                    )
                )
        return entries

    def in_parts(self, formula: Expression) -> dict[str, Any] | None:
        """The formula written in its named parts, for a result; None if no part has a name."""
        parts: list[dict[str, Any]] = []
        names: dict[Expression, str] = {}

        def rewrite(node: Expression) -> Expression:
            if not node.args:
                return node
            if node not in names:
                short = node._replace(args=tuple(map(rewrite, node.args)))
                mark = fingerprint(form_of(node))
                is_multiple = any(mark == fingerprint(form_of(arg)) for arg in node.args)
                if mark not in self.namings or is_multiple:
                    return short
                naming = self.namings[mark]
                taken = [*self.symbols, self.target.name, *names.values()]
                names[node] = unused_name(naming.name, taken)
                parts.append(
                    {
                        "name": names[node],
                        "formula": str(short),
                        "unit": unit_of(form_of(node), self.symbols.values()),
                        "explanation": naming.explanation,
                        "model_written": True,
                    }
                )
            return variable(names[node])

        whole = rewrite(written_out(formula))
        return {"formula": str(whole), "parts": parts} if parts else None


def _grammar(parts: Sequence[Expression], lines: int) -> str:
    choices = " | ".join(json.dumps(str(part), ensure_ascii=False) for part in parts)
    more = f' ("\\n" line){{0,{lines - 1}}}' if lines > 1 else ""
    return f'root ::= line{more}\nline ::= name " = " ({choices}) "  # " meaning\n{GRAMMAR}'
