"""A run's knowledge: its entries, and the terms that they give on the problem's columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from srframe.core import Context
from srframe.errors import InputError
from srframe.expr import Expression
from srframe.knowledge.checks import TermChecker
from srframe.knowledge.embedding import DEFAULT_EMBEDDER, EmbedderError
from srframe.knowledge.entry import Entry
from srframe.knowledge.files import load_entries, locate, own_file
from srframe.knowledge.index import NONE, KnowledgeIndex, open_index
from srframe.knowledge.matching import Binding, Matcher
from srframe.knowledge.settings import KnowledgeSettings
from srframe.knowledge.symbols import Symbol, symbols_of
from srframe.llm import Rejected

_MOST_CHECKED = 1000


class Retriever:
    """Draws on `--knowledge`, or else on `default`, and on what `--learn` holds.

    The user's own files are read at once, so that a fault stops the run before it starts.
    """

    def __init__(self, context: Context, default: str = NONE) -> None:
        self.context = context
        self.settings = context.settings_for("knowledge", KnowledgeSettings)
        context.options_taken.add("knowledge")
        self._named = named_bases(context)
        self._default = [] if context.options.knowledge else _paths(default)
        self._named_entries = load_entries(self._named)

    @property
    def is_empty(self) -> bool:
        return not (self._named_entries or self._default)

    @cached_property
    def by_words(self) -> Matcher:
        """A matcher of the named bases that loads no model."""
        return Matcher(KnowledgeIndex(self._named_entries))

    @cached_property
    def by_meaning(self) -> Matcher:
        """A matcher of all the entries. The time to load the sentence model is not counted."""
        with self.context.budget.paused():
            entries = [*self._named_entries, *load_entries(self._default)]
            index = self._open(entries)
            index.closeness(["warm-up"])
            return Matcher(index)

    def nearest(self, text: str, count: int) -> list[Entry]:
        if self.is_empty:
            return []
        with self.context.budget.paused():  # The first search builds the index.
            return [hit.entry for hit in self.by_meaning.index.search(text, count)]

    def _open(self, entries: list[Entry]) -> KnowledgeIndex:
        model, notify = self.settings.embedder, self.context.notify
        if not any(symbol.meaning for symbol in symbols_of(self.context.problem)):
            return KnowledgeIndex(entries)
        try:
            return open_index(entries, [*self._named, *self._default], model, notify)
        except EmbedderError as error:
            if model != DEFAULT_EMBEDDER:
                raise InputError(str(error)) from error
            notify(f"{error} Meanings are compared by their words instead.")
            return KnowledgeIndex(entries)


def usable_terms(
    matcher: Matcher, symbols: Sequence[Symbol], checker: TermChecker, analogies: bool
) -> Iterator[Binding]:
    """Distinct bound terms that pass the checks, the likeliest first."""
    seen = set()
    for binding in islice(matcher.bindings(symbols), _MOST_CHECKED):
        if not (analogies or binding.is_match):
            return
        with suppress(Rejected):
            term = checker.check(binding.expression)
            if (mark := checker.fingerprint(term)) not in seen:
                seen.add(mark)
                yield binding._replace(expression=term)


def retrieved_terms(context: Context, most: int = 24) -> list[Expression]:
    """Terms from `--knowledge` on the columns that match by meaning and unit, best first.

    They obey the run's operators and units, and their constants are not fitted yet.
    """
    retriever = Retriever(context)
    if retriever.is_empty:
        return []
    symbols, checker = symbols_of(context.problem), TermChecker(context)
    checker.remember((symbol.name, symbol.expression) for symbol in symbols)
    terms = usable_terms(retriever.by_meaning, symbols, checker, analogies=False)
    return [term.expression for term in islice(terms, most)]


def named_bases(context: Context) -> list[Path]:
    """The files of `--knowledge`, and that of `--learn` if it exists yet."""
    paths, learn = _paths(context.options.knowledge), context.options.learn
    if learn and own_file(learn).exists():
        return list(dict.fromkeys([*map(Path.resolve, paths), own_file(learn)]))
    return paths


def _paths(names: str | None) -> list[Path]:
    return locate(names) if names and names.lower() != NONE else []
