"""The srllm Proposer: epochs of sampling and learning, in evolutions that start afresh."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from srframe.core import Batch, Proposer, Scored
from srframe.expr import OPERATORS, Expression, UnitRule, from_data, to_data
from srframe.memory.radix import RadixMemory
from srframe.pipelines.srllm.agent import Agent
from srframe.pipelines.srllm.elites import BestFormulas, Elite
from srframe.pipelines.srllm.environment import FormulaEnv
from srframe.pipelines.srllm.episodes import Episodes
from srframe.pipelines.srllm.library import Library, Symbol, symbols_from_data, symbols_to_data
from srframe.pipelines.srllm.settings import SrllmSettings
from srframe.pipelines.srllm.vocabulary import Vocabulary
from srframe.pipelines.srllm.writing import Writer

_LEAST_GAIN = 0.004  # A smaller rise of the best reward does not end a stagnation.
_LEAST_VARIETY = 0.7  # An epoch with a smaller share of distinct formulas stalls twice as fast.
_SHORT_SHARE = 0.6
_PART = "a part that the best formulas share"


class Sample(NamedTuple):
    episodes: Episodes
    batch: Batch
    forms: Batch


class SrllmProposer(Proposer):
    """Samples formulas from an LSTM policy trained by policy gradient, then by SAC."""

    Settings = SrllmSettings  # type: ignore[assignment]
    needs, without_memory = RadixMemory, "the bonus on prefixes that were seldom drawn"
    epoch: int  # Within this evolution, from 0.
    _lesson: Episodes | None  # What the last results have yet to teach.
    _next: Sample | None  # The batch that was sampled ahead.
    _best: float | None

    def setup(self) -> None:
        context = self.context
        self.library = Library(context, self.settings)
        self.evolution, self._writer = 0, Writer(context)
        self._worker = ThreadPoolExecutor(1, "srllm") if context.jobs > 1 else None
        self._epochs_left: int | None = None
        self._offered: list[Expression] = []
        self._finish_sampling: Callable[[], Sample] | None = None
        self._begin_evolution(list(self.library.symbols.values()))
        self._log = context.notes.setdefault(
            "srllm", {"evolutions": 0, "sac_starts": 0, "first_sac_start": None}
        )
        context.options_taken.add("device")
        self._knowledge: Any = None
        if context.llm != "none" or context.options.knowledge or context.options.learn:
            from srframe.pipelines.srllm.knowledge_loop import KnowledgeLoop

            self._knowledge = KnowledgeLoop(context, self)

    def propose(self) -> Batch | None:
        if self._epochs_left == 0:
            return None
        self._settle()
        symbols = list(self.library.symbols.values())
        if self.epoch == 0 and symbols != self._agent.env.vocabulary.symbols:
            self._begin_evolution(symbols)
        self._current, self._next = self._next or self._next_sampling()(), None
        if self.settings.look_ahead and not self._is_ending:
            # The same work in the same order with any number of jobs: only its thread differs.
            work = self._next_sampling()
            self._finish_sampling = self._worker.submit(work).result if self._worker else work
        offered, self._offered = self._offered, []
        self._extra = Batch.of(offered, self.problem.symbols)
        return Batch.join([self._current.batch, self._extra]) if offered else self._current.batch

    def observe(self, results: Scored) -> None:
        self._settle()
        episodes, batch, forms = self._current
        self._elites.add(results, Batch.join([forms, self._extra]))
        scores = np.where(np.isfinite(results.losses), results.scores, -np.inf)[: len(batch)]
        rewards = np.where(np.isfinite(scores), _as_rewards(scores), episodes.rewards)
        self._lesson = self._agent.lesson(episodes._replace(rewards=rewards), batch.keys)
        self.epoch += 1
        keys = batch.keys[np.isfinite(scores)]
        is_monotonous = len(np.unique(keys)) < _LEAST_VARIETY * len(keys)
        self._follow_progress(float(scores.max()), is_monotonous)
        if self._knowledge:
            self._knowledge.after_epoch()
        if self._is_ending and self._next is None:
            if self._knowledge:
                self._knowledge.after_evolution()
            self.evolution += 1
            self._promote_parts()
            self._begin_evolution(list(self.library.symbols.values()))

    def seed(self, results: Scored) -> None:
        """Each guess becomes a leaf, with its fitted constants as their starts."""
        for guess in results.best(len(results)):
            self.library.derive("guess", guess.expression, "a guess of the user's")

    def elites(self, count: int | None = None) -> list[Elite]:
        """This evolution's best formulas, best first."""
        return self._elites.best(count)

    def symbol_values(self) -> dict[str, float]:
        return self._elites.values(self.library.symbols.values())

    def offer(self, formulas: Iterable[Expression]) -> None:
        """Add whole formulas to the next batch. They can become elites, but teach nothing."""
        self._offered += formulas

    def end_evolution(self) -> None:
        """Start the next evolution, with the library as it then is, once no batch is waiting."""
        self._is_ending = True

    def state(self) -> dict[str, Any]:
        self._settle()
        ahead = self._next
        return {
            "library": self.library.state(),
            "in_use": symbols_to_data(self._agent.env.vocabulary.symbols),
            "agent": self._agent.state(),
            "elites": self._elites.state(),
            "lesson": self._lesson and self._lesson.state(),
            "next": ahead and [part.state() for part in ahead],
            "offered": [to_data(formula) for formula in self._offered],
            "evolution": self.evolution,
            "progress": [self.epoch, self._stalled, self._best, self._epochs_left],
            "is_ending": self._is_ending,
            "knowledge": self._knowledge and self._knowledge.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._log = self.context.notes["srllm"]
        self.evolution = state["evolution"]
        self.library.restore(state["library"])
        is_current = state["in_use"] == state["library"]
        in_use = self.library.symbols.values() if is_current else symbols_from_data(state["in_use"])
        self._begin_evolution(list(in_use))
        self._agent.restore(state["agent"])
        self._elites.restore(state["elites"])
        self._lesson = state["lesson"] and Episodes.from_state(state["lesson"])
        self._offered = [from_data(tree) for tree in state["offered"]]
        if state["next"]:
            episodes, *batches = state["next"]
            restored = (Batch.from_state(saved, self.problem.symbols) for saved in batches)
            self._next = Sample(Episodes.from_state(episodes), *restored)
        self.epoch, self._stalled, self._best, self._epochs_left = state["progress"]
        self._is_ending = state["is_ending"]
        if self._knowledge and state["knowledge"]:
            self._knowledge.restore(state["knowledge"])

    def conclude(self, best: Expression) -> None:
        if self._knowledge:
            self._knowledge.conclude(best)

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown()
        if self._knowledge:
            self._knowledge.close()

    def _begin_evolution(self, symbols: list[Symbol]) -> None:
        context, library, settings = self.context, self.library, self.settings
        operators, longest = library.operators, library.most_tokens
        if settings.narrows:
            # A stack of functions imitates any law, and would draw every evolution the same way.
            algebraic = tuple(name for name in operators if OPERATORS[name].units != UnitRule.PURE)
            operators = algebraic if self.evolution % 2 and algebraic else operators
            longest = math.ceil(_SHORT_SHARE * longest) if self.evolution % 4 == 2 else longest
        vocabulary = Vocabulary(context, operators, symbols, settings)
        env = FormulaEnv(context, vocabulary, self._writer, longest, settings)
        if self.memory:
            self.memory.forget_visits()
        self._agent = Agent(env, self.memory, settings, context.options.device, self.rng)
        self._elites = BestFormulas(self.problem.symbols)
        self._lesson = self._next = self._best = None
        self.epoch, self._stalled, self._is_ending = 0, 0, False

    def _next_sampling(self) -> Callable[[], Sample]:
        """The work of learning from the last results and sampling, with a generator of its own."""
        lesson, self._lesson = self._lesson, None
        rng = np.random.default_rng(self.rng.integers(2**63))
        return partial(_learn_and_sample, self._agent, lesson, rng)

    def _settle(self) -> None:
        finish, self._finish_sampling = self._finish_sampling, None
        if finish:
            self._next = finish()

    def _follow_progress(self, best: float, is_monotonous: bool) -> None:
        """Start SAC, end the evolution or stop, as the best reward calls for."""
        settings, agent = self.settings, self._agent
        self._log["evolutions"] = self.evolution + 1
        self._stalled += 1 + is_monotonous
        if best > (-np.inf if self._best is None else self._best + _LEAST_GAIN):
            self._best, self._stalled = best, 0
        if self._epochs_left:
            self._epochs_left -= 1
        elif settings.stop_reward is not None and best >= settings.stop_reward:
            self._epochs_left = 1
        self._is_ending |= self.epoch >= settings.epochs or self._stalled >= (
            settings.patience or math.inf
        )
        may_switch = settings.sac.enabled and settings.gradient.enabled and not self._is_ending
        if may_switch and not agent.uses_sac and self._stalled >= settings.sac.patience:
            agent.uses_sac = True
            if not self._log["sac_starts"]:
                self._log["first_sac_start"] = self.context.budget.candidates
                self.context.notify(
                    "The search has stalled: SAC takes over from the policy gradient "
                    f"(evolution {self.evolution + 1}, epoch {self.epoch})."
                )
            self._log["sac_starts"] += 1

    def _promote_parts(self) -> None:
        """Replace the last evolution's parts with this one's. Every third starts with none."""
        library, count = self.library, self.settings.promoted
        for symbol in list(library.symbols.values()):
            if symbol.description == _PART:
                library.remove(symbol.name)
        if self.evolution % 3:
            for part in self._elites.common_parts():
                if not count:
                    break
                count -= library.derive("part", part, _PART)


def _learn_and_sample(agent: Agent, lesson: Episodes | None, rng: np.random.Generator) -> Sample:
    if lesson:
        agent.learn(lesson, rng)
    episodes = agent.sample(rng)
    return Sample(episodes, agent.env.formulas(), agent.env.formulas(bare=True))


def _as_rewards(scores: np.ndarray) -> np.ndarray:
    """Scores as they are if they could be rewards, and else their ranks from 0 to 1."""
    finite = np.sort(scores[np.isfinite(scores)])
    if not len(finite) or 0 <= finite[0] <= finite[-1] <= 2:
        return scores
    return np.searchsorted(finite, scores, "right") / len(finite)
