"""LLM-SR's loop as a Proposer."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from srframe.core import Proposer, Scored
from srframe.expr import Expression
from srframe.llm import Call, FormulaPrompter, driving_client
from srframe_llmsr.islands import Island, reset_weaker_half

TEMPLATES = Path(__file__).parent / "templates"


class IslandProposer(Proposer):
    """Shows the model equations of one island as successive versions, and asks for the next."""

    class Settings(Proposer.Settings):
        islands: int = Field(default=10, ge=1)
        examples: int = Field(default=2, ge=1, description="Equations in a prompt.")
        samples: int = Field(default=4, ge=1, description="Answers to each prompt.")
        reset_every: int = Field(
            default=1000, ge=1, description="Calls between resets of weak islands."
        )
        max_calls: int | None = Field(default=None, ge=1)
        max_constants: int = Field(default=10, ge=1, le=63)
        temperature: float = Field(default=0.8, ge=0, le=2)
        top_p: float = Field(default=0.9, gt=0, le=1)
        prompts: Path | None = Field(default=None, description="A folder of replacement templates.")

    def setup(self) -> None:
        self.llm = driving_client(self.context)
        folders = filter(None, [self.settings.prompts, TEMPLATES])
        self.prompter = FormulaPrompter(self.context, self.settings.max_constants, folders)
        self.islands = [Island() for _ in range(self.settings.islands)]
        self.calls_made = 0
        self._slots = 0
        self._asking: dict[Call, int] = {}
        self._homes: list[int] = []

    def propose(self) -> list[Expression] | None:
        self._slots = self._slots or self.llm.connect()
        if not self.calls_made and not self.islands[0].clusters:
            self._found_islands()
        self._dispatch()
        if self.llm.exhausted or not self._asking:
            return None
        formulas, self._homes = [], []
        for call in self.llm.collect(self._asking, wait=0.1):
            home = self._asking.pop(call)
            if call.reply.error is None and (formula := self.prompter.propose(call.reply)):
                formulas.append(formula)
                self._homes.append(home)
        return formulas

    def observe(self, results: Scored) -> None:
        for home, result in zip(self._homes, results, strict=True):
            if self.prompter.judge(result):
                self.islands[home].add(self.prompter.skeleton(result.expression), result.score)

    def seed(self, results: Scored) -> None:
        for guess in results.best():
            for island in self.islands:
                island.add(self.prompter.skeleton(guess.expression), guess.score)

    def state(self) -> dict[str, Any]:
        islands = [[list(map(list, each.clusters.items())), each.received] for each in self.islands]
        return {"islands": islands, "calls_made": self.calls_made - len(self._asking)}

    def restore(self, state: dict[str, Any]) -> None:
        self.islands = [Island(dict(clusters), received) for clusters, received in state["islands"]]
        self.calls_made = state["calls_made"]

    def _found_islands(self) -> None:
        start = self.problem.batch([self.prompter.linear_hypothesis()], self.context.rows)
        self.seed(self.context.score(self.context.fit(start)))

    def _dispatch(self) -> None:
        chosen = self.settings
        while len(self._asking) <= self._slots:
            room = min(
                chosen.samples,
                (chosen.max_calls or math.inf) - self.calls_made,
                self.context.budget.candidates_left - len(self._asking),
            )
            if room < 1:
                return
            home = int(self.rng.integers(len(self.islands)))
            examples = self.islands[home].examples(chosen.examples, self.rng)
            request = self.prompter.request("improve", chosen.temperature, versions=examples)
            for _ in range(int(room)):
                self._asking[self.llm.submit(replace(request, top_p=chosen.top_p))] = home
                self.calls_made += 1
                if self.calls_made % chosen.reset_every == 0:
                    reset_weaker_half(self.islands, self.rng)
