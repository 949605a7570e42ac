"""MCI's agents as a Proposer."""

import math
from collections import deque
from pathlib import Path
from typing import Any

from pydantic import Field

from srframe.core import Candidate, Proposer, Scored
from srframe.expr import MAX_CONSTANTS, Expression
from srframe.llm import Call, FormulaPrompter, Request, driving_client
from srframe.pipelines.mci.agent import Agent
from srframe.pipelines.mci.collective import Collective
from srframe.pipelines.mci.direction import Direction
from srframe.pipelines.mci.merging import Merger

TEMPLATES = Path(__file__).parent / "templates"
MOST_AGENTS = 50
HIGHEST_TEMPERATURE = 1.5
POLL_SECONDS = 0.1
QUEUED_SECONDS = 0.6
BATCH = 4  # Few, so that their agents are soon asked again.
LAST_COMMENT_POLLS = 300
REMEMBERED = 10_000  # Proposals, to tell a repeat by.


class MciProposer(Proposer):
    """Each agent revises its own equation, told of the best one and of how its own errs.

    An agent is asked again as soon as its last proposal is scored, so the endpoint never waits
    for the slowest one.
    """

    class Settings(Proposer.Settings):
        agents: int | None = Field(
            default=None, ge=1, description="K. By default, suited to the budget."
        )
        max_calls: int | None = Field(
            default=None, ge=1, description="Calls, commentaries included."
        )
        max_constants: int | None = Field(
            default=None,
            ge=1,
            le=MAX_CONSTANTS,
            description="By default 2 an input + 2, at least 12.",
        )
        patience: int = Field(
            default=10, ge=1, description="Stalls after which an agent starts afresh."
        )
        draft_temperature: float = Field(default=1.0, ge=0, le=2)
        revision_temperature: float = Field(default=0.8, ge=0, le=2)
        repeat_heat: float = Field(
            default=0.15, ge=0, description="Added for each repeat in a row."
        )
        share: bool = Field(
            default=True, description="Tell agents the best equation and its commentary."
        )
        merge: bool = Field(
            default=True, description="Also try each proposal's terms in the best one."
        )
        informed: bool = Field(
            default=True, description="Revisions see the problem and where they err."
        )
        rounds: bool = Field(
            default=False, description="Wait for all agents before the next round."
        )
        prompts: Path | None = Field(default=None, description="A folder of replacement templates.")

    def setup(self) -> None:
        context, chosen, names = self.context, self.settings, self.problem.names
        self.llm = driving_client(context)
        self.max_constants = chosen.max_constants or min(max(12, 2 * len(names) + 2), MAX_CONSTANTS)
        folders = filter(None, [chosen.prompts, TEMPLATES])
        self.prompter = FormulaPrompter(context, self.max_constants, folders)
        self.collective = Collective(self.prompter, self.llm)
        self.direction = Direction(context, located=chosen.informed)
        self.merger = Merger(context, self.max_constants)
        self.hypothesis = self.prompter.linear_hypothesis()
        # Shown the linear one, a model mostly copies it, which merging gives for free.
        self._shown_hypothesis = "" if chosen.merge else self.prompter.skeleton(self.hypothesis)
        self.agents: list[Agent] = []
        self.calls_made = 0
        self._idle: deque[Agent] = deque()
        self._asking: dict[Call, Agent] = {}
        self._ready: deque[tuple[Expression, Agent | None]] = deque()
        self._proposed: list[tuple[Expression, Agent | None]] = []
        self._seen: deque[int] = deque(maxlen=REMEMBERED)
        self._slots = self._in_flight = 0
        self._is_sized = chosen.agents is not None
        self._has_tried_hypothesis = False
        if context.options.knowledge or context.options.learn:
            from srframe.knowledge import retrieved_terms

            for term in reversed(retrieved_terms(context)):
                self.merger.add(term)

    def propose(self) -> list[Expression] | None:
        if not self._slots:
            self._slots = self.llm.connect()
            self._fill_queue_for(math.inf)
        self._dispatch()
        calls = [*self._asking, *filter(None, [self.collective.call])]
        best = self.collective.best
        has_work = bool(self._ready) or self.merger.has_work(best)
        if self.llm.exhausted or not (calls or has_work):
            return None
        for call in self.llm.collect(calls, wait=0 if has_work else POLL_SECONDS):
            self._receive(call)
        # One at a time, as each builds on the last; and a fast endpoint's replies come first.
        if len(self._ready) < BATCH and (both := self.merger.next_merge(best)):
            self._ready.append((both, None))
        count = int(min(len(self._ready), BATCH, self.context.budget.candidates_left))
        self._proposed = [self._ready.popleft() for _ in range(count)]
        return [formula for formula, _ in self._proposed]

    def observe(self, results: Scored) -> None:
        for (formula, agent), result in zip(self._proposed, results, strict=True):
            if agent is None:
                if math.isfinite(result.loss) and self.context.admits(result.expression):
                    self.collective.offer(result)
                continue
            is_valid = self.prompter.judge(result)
            self._finish_turn(agent, result if is_valid else None)
            if not is_valid:
                continue
            self.collective.offer(result)
            agent.repeats = agent.repeats + 1 if hash(formula) in self._seen else 0
            self._seen.append(hash(formula))
            if not agent.repeats and self.settings.merge and self.settings.share:
                self.merger.add(formula)

    def seed(self, results: Scored) -> None:
        for guess in results.best():
            self.collective.offer(guess)
            self.hypothesis = guess.expression
            self._shown_hypothesis = self.prompter.skeleton(guess.expression)

    def close(self) -> None:
        """A search that ended with time to spare gets a commentary on its final best."""
        budget, collective = self.context.budget, self.collective
        if budget.stop_reason not in ("exact", "max_candidates"):
            return
        for call in self._asking:
            call.is_withdrawn = True
        for _ in range(LAST_COMMENT_POLLS):
            self._ask_for_commentary()
            if collective.call is None or self.llm.exhausted or not budget.seconds_left:
                return
            for call in self.llm.collect([collective.call], POLL_SECONDS):
                collective.receive(call.reply)

    def state(self) -> dict[str, Any]:
        return {
            "agents": [agent.state() for agent in self.agents],
            "collective": self.collective.state(),
            "calls_made": self.calls_made - len(self._asking),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.agents = [Agent.from_state(saved) for saved in state["agents"]]
        self._idle = deque(self.agents)
        self.collective.restore(state["collective"])
        self.calls_made = state["calls_made"]

    def _fill_queue_for(self, reply_seconds: float) -> None:
        """Keep enough spare requests queued that the endpoint works on while replies are fitted."""
        slots = self._slots
        spare = math.ceil(slots * min(max(QUEUED_SECONDS / max(reply_seconds, 1e-9), 0.25), 3))
        self._in_flight = slots + spare
        self._enlist(self.settings.agents or self._in_flight)

    def _enlist(self, count: int) -> None:
        recruits = [Agent() for _ in range(count - len(self.agents))]
        self.agents += recruits
        self._idle += recruits

    def _size_to_budget(self) -> None:
        """Once the endpoint's speed shows, aim at the paper's ratio of two rounds an agent."""
        budget, answered = self.context.budget, self.llm.counts["calls"]
        if not self._is_sized and answered >= 2 * self._in_flight:
            by_time = answered * budget.time_limit / max(budget.seconds, 1e-3)
            calls = min(by_time, budget.max_candidates, self.settings.max_calls or math.inf)
            self._enlist(self.llm.recorded(int(min(math.sqrt(calls / 2), MOST_AGENTS))))
            self._is_sized = True

    @property
    def _calls_left(self) -> float:
        return (self.settings.max_calls or math.inf) - self.calls_made

    def _dispatch(self) -> None:
        self._size_to_budget()
        in_rounds = self.settings.rounds
        if in_rounds and len(self._idle) < len(self.agents):
            return
        self._ask_for_commentary()
        if in_rounds and self.collective.call is not None:
            return
        room = min(
            len(self.agents) if in_rounds else self._in_flight,
            self.context.budget.candidates_left - len(self._ready),
        )
        while self._idle and len(self._asking) < room and self._calls_left > 0:
            agent = self._idle.popleft()
            self._asking[self.llm.submit(self._request(agent))] = agent
            self.calls_made += 1

    def _ask_for_commentary(self) -> None:
        if self.settings.share and self._calls_left > 0:
            self.calls_made += self.collective.ask()

    def _request(self, agent: Agent) -> Request:
        chosen, skeleton = self.settings, self.prompter.skeleton
        start = chosen.revision_temperature if agent.current else chosen.draft_temperature
        heated = min(start + chosen.repeat_heat * agent.repeats, max(start, HIGHEST_TEMPERATURE))
        if agent.current is None:
            return self.prompter.request("draft", heated, hypothesis=self._shown_hypothesis)
        return self.prompter.request(
            "revise",
            heated,
            informed=chosen.informed,
            best=self.collective.equation,
            commentary=self.collective.commentary,
            own=skeleton(agent.current.expression),
            direction=self.direction.of(agent.current.expression),
        )

    def _receive(self, call: Call) -> None:
        if call is self.collective.call:
            self.collective.receive(call.reply)
            return
        agent = self._asking.pop(call)
        if call.reply.error is not None:
            self._idle.append(agent)
            return
        self._fill_queue_for(call.reply.seconds)
        if formula := self.prompter.propose(call.reply):
            self._ready.append((formula, agent))
        else:
            self._finish_turn(agent, None)
        # Not sooner: an exact fit would end the run before a broken endpoint showed.
        if not self._has_tried_hypothesis:
            self._ready.append((self.hypothesis, None))
            self._has_tried_hypothesis = True

    def _finish_turn(self, agent: Agent, proposal: Candidate | None) -> None:
        agent.take(proposal, self.settings.patience)
        self._idle.append(agent)
