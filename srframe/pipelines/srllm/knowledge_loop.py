"""What happens between evolutions: retrieval, inference, eviction and reflection."""

import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain, count
from typing import Any, Protocol

from srframe.core import Context
from srframe.expr import Expression
from srframe.knowledge.consultation import Consultation
from srframe.knowledge.definitions import read_definition
from srframe.knowledge.evidence import weigh
from srframe.knowledge.files import GENERAL, add_entries, own_file
from srframe.knowledge.index import NONE
from srframe.knowledge.inference import inference_requests
from srframe.knowledge.learning import reflection_of, source_of
from srframe.knowledge.matching import Matcher
from srframe.knowledge.reflection import Naming
from srframe.knowledge.retrieval import Retriever
from srframe.knowledge.shortlist import Shortlist
from srframe.knowledge.symbols import Symbol
from srframe.llm import Rejected, Reply, client_for
from srframe.llm.settings import EMBEDDED
from srframe.pipelines.srllm.elites import Elite
from srframe.pipelines.srllm.knowledge_stock import Stock
from srframe.pipelines.srllm.library import Library

RUN_FILE = "knowledge.toml"
_RUN_FILES = re.compile(r"knowledge(?:-\d+)?\.toml")
_PACKED_SAMPLES = 4
_FIRST_SHARE = 1 / 3
_REFLECTED_RANK = 0.4  # About that of a term whose entry matches the columns well.
_SHOWN_SYMBOLS, _SHOWN_TO_A_SMALL_MODEL = 60, 12
_SHOWN_ELITES, _SHOWN_SIZE = 5, 30


class Search(Protocol):
    """What the loop uses of the Proposer."""

    library: Library
    evolution: int

    def elites(self, count: int | None = None) -> list[Elite]: ...
    def symbol_values(self) -> dict[str, float]: ...
    def offer(self, formulas: Iterable[Expression]) -> None: ...
    def end_evolution(self) -> None: ...


class KnowledgeLoop:
    """Neither the language model nor the sentence model is touched in the first evolution."""

    def __init__(self, context: Context, proposer: Search) -> None:
        self.proposer, self.context = proposer, context
        llm = client_for(context)
        self.retriever = Retriever(context, GENERAL if llm else NONE)
        self.settings = settings = self.retriever.settings
        self.model = Consultation(llm, context.budget, settings.llm_share) if llm else None
        self.stock = Stock(context, proposer.library, settings)
        self.shortlist = Shortlist(context, settings, self.stock.checker)
        self.reflection = reflection_of(context)
        self.target = self.reflection.target
        self._is_small = context.llm == EMBEDDED
        self._reflected_reward = -math.inf
        self._returned: Expression | None = None
        self._file = self._free_name()
        self._retrieve(self.retriever.by_words)
        self._build()
        self.stock.begin_evolution()

    def after_epoch(self) -> None:
        if self.model:
            self.model.poll()
        if not self.proposer.evolution and self._is_first_round_due():
            self.proposer.end_evolution()

    def after_evolution(self) -> None:
        proposer, model = self.proposer, self.model
        if not self.context.budget.lasts():
            return
        self.stock.end_evolution()
        values = proposer.symbol_values()
        # New composites give new matches, but ever fewer: look after evolutions 1, 2, 4, 8, ...
        if not self.retriever.is_empty and (proposer.evolution + 1).bit_count() == 1:
            self._retrieve(self.retriever.by_meaning)
        picked = []
        if model and model.is_busy:
            model.let_the_model_load()
        elif model and model.has_time():
            picked = self.stock.pick(values)
            self._infer(model, picked, values)
            self._reflect_on_the_best(model)
        if model and (self.settings.wait == "always" or self.context.options.max_candidates):
            model.wait()
        if model and self.settings.reflect:
            model.reserve_a_reply()
        self._build()
        self.stock.evict(values, picked)
        self.stock.begin_evolution()

    def conclude(self, best: Expression) -> None:
        self._returned = best

    def close(self) -> None:
        """Explain the returned formula and keep its parts: a failure here leaves the result."""
        context, best = self.context, self._returned
        context.notes["composites"] = self.stock.summary()
        if best is None:
            return
        try:
            self._reflect_at_the_end(best)
        finally:
            context.notes.pop("parts", None)
            if parts := self.reflection.in_parts(best):
                context.notes["parts"] = parts
            self._keep(best, only_named=False)

    def state(self) -> dict[str, Any]:
        """Calls in flight are not kept: a resumed run asks again after its next evolution."""
        namings = {mark.hex(): list(naming) for mark, naming in self.reflection.namings.items()}
        return {
            "stock": self.stock.state(),
            "shortlist": self.shortlist.state(),
            "namings": namings,
            "file": self._file,
        }

    def restore(self, state: dict[str, Any]) -> None:
        name, folder = state.get("file", RUN_FILE), self.context.folder
        if folder and _RUN_FILES.fullmatch(name) and not (folder / name).is_symlink():
            self._file = name
        self.stock.restore(state["stock"])
        self.shortlist.restore(state["shortlist"])
        for mark, naming in state["namings"].items():
            self.reflection.namings[bytes.fromhex(mark)] = Naming(*naming)

    def _free_name(self) -> str:
        """Of the file for the run's own entries. Its folder may hold a base of the user's."""
        folder, learn = self.context.folder, self.context.options.learn
        for name in chain([RUN_FILE], (f"knowledge-{number}.toml" for number in count(2))):
            if not folder or not (
                os.path.lexists(folder / name)
                or (learn and own_file(learn) == (folder / name).resolve())
            ):
                break
        return name

    def _is_first_round_due(self) -> bool:
        """Under a short budget the first evolution must not take all of it."""
        budget = self.context.budget
        if not self.model and self.retriever.is_empty:
            return False
        if self.context.options.max_candidates:
            return budget.candidates >= _FIRST_SHARE * budget.max_candidates
        is_due = budget.seconds >= _FIRST_SHARE * budget.time_limit
        return self.model.llm.recorded(is_due) if self.model else is_due

    # Retrieval.

    def _retrieve(self, matcher: Matcher) -> None:
        self.proposer.offer(self.shortlist.refill(matcher, self.stock.symbols()))

    def _build(self) -> None:
        """Move the best retrieved terms into the library. That takes no model."""
        built = 0
        while built < self.settings.built and (definition := self.shortlist.pop()):
            with suppress(Rejected):
                self.stock.add(definition, "knowledge")
                built += 1

    # Inference.

    def _infer(self, model: Consultation, picked: list[str], values: dict[str, float]) -> None:
        settings, is_small = self.settings, self._is_small
        symbols = {symbol.name: symbol for symbol in self.stock.symbols()}
        examples = {
            entry.target: entry
            for name in picked
            for entry in self.retriever.nearest(self._query(symbols[name]), settings.retrieved)
        }
        by_worth = sorted(
            symbols.values(),
            key=lambda s: (s.name not in picked, bool(s.expression.args), -values.get(s.name, 0)),
        )
        shown = by_worth[: _SHOWN_TO_A_SMALL_MODEL if is_small else _SHOWN_SYMBOLS]
        elites = [elite for elite in self.proposer.elites(100) if elite.form.size <= _SHOWN_SIZE]
        is_first_or_small = is_small or not model.has_answered
        requests = inference_requests(
            self.target,
            [symbol for symbol in symbols.values() if symbol in shown],
            {
                name: [
                    (elite.form, elite.reward)
                    for elite in elites
                    if symbols[name].expression.variables <= elite.form.variables
                ][:_SHOWN_ELITES]
                for name in picked
            },
            list(examples.values())[:: len(picked) if is_small else 1],
            self.context.operators,
            background=self.context.problem.description,
            temperature=settings.temperature,
            is_small=is_small,
            asks_for_law=settings.trials and bool(self.target.meaning) and is_first_or_small,
        )
        known = {name: symbol.expression for name, symbol in symbols.items()}
        for request in requests:
            for _ in range(settings.samples or (_PACKED_SAMPLES if is_small else 1)):
                model.send(request, partial(self._take_composite, model, known), settings.tries)

    def _query(self, symbol: Symbol) -> str:
        return f"{symbol.meaning or symbol.name}, for {self.target.meaning or self.target.name}"

    def _take_composite(
        self, model: Consultation, known: dict[str, Expression], reply: Reply
    ) -> None:
        definition = read_definition(reply.text, known, reply.cut_off)
        term = self.stock.checker.check_formula(definition.term)
        is_formula = self.context.admits(term)
        if self.settings.trials:
            (evidence,) = weigh([term], self.context)
            self.proposer.offer([term] * is_formula + evidence.trials)
            definition = definition._replace(term=evidence.term)
        try:
            self.stock.add(definition, "model")
        except Rejected as refusal:
            # Too long for a symbol, it may still be a fair answer to the whole problem.
            if not (refusal.reason == "too long" and is_formula and self.settings.trials):
                raise
        model.llm.accept()

    # Reflection.

    def _reflect_on_the_best(self, model: Consultation) -> None:
        """A small model's first round is left to inference, which the search is waiting for."""
        if self.settings.reflect and (model.has_answered or not self._is_small):
            for best in self.proposer.elites(1):
                if best.reward > self._reflected_reward:
                    self._reflected_reward = best.reward
                    self._reflect(model, best.expression)

    def _reflect_at_the_end(self, formula: Expression) -> None:
        context, model = self.context, self.model
        if not (model and self.settings.reflect):
            return
        is_at_hand = model.has_answered or (context.options.learn and not self._is_small)
        if is_at_hand and context.budget.has_ended_well:
            context.budget.keep_back(-math.inf)
            model.abandon()
            self._reflect(model, formula)
            model.wait(within_share=False)

    def _reflect(self, model: Consultation, formula: Expression) -> None:
        for request in self.reflection.requests(formula, self.settings.temperature, self._is_small):
            model.send(request, partial(self._take_parts, formula))

    def _take_parts(self, formula: Expression, reply: Reply) -> None:
        for part in self.reflection.read(reply.text, formula):
            self.shortlist.push(part, _REFLECTED_RANK)
        self._keep(formula, only_named=True)

    def _keep(self, formula: Expression, only_named: bool) -> None:
        if self.context.folder:
            entries = self.reflection.entries(formula, source_of(self.context.problem), only_named)
            add_entries(self.context.folder / self._file, entries)
