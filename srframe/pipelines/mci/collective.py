"""What all agents are told: the best equation so far, and an expert's commentary on it."""

import re
from typing import Any

from srframe.core import Candidate
from srframe.llm import Call, FormulaPrompter, LlmClient, Reply, Request
from srframe.llm.prompts import one_line
from srframe.pipelines.mci.agent import restored, saved

COMMENT_TOKENS = 72
MAX_COMMENT_CHARACTERS = 800


class Collective:
    """The pair that agents see is replaced as a whole, when a new best has its commentary."""

    def __init__(self, prompter: FormulaPrompter, llm: LlmClient) -> None:
        self.prompter, self.llm = prompter, llm
        self.best: Candidate | None = None
        self.equation = self.commentary = ""
        self.call: Call | None = None
        self._asked = ""

    def offer(self, candidate: Candidate) -> None:
        if self.best is None or candidate.score > self.best.score:
            self.best = candidate

    def ask(self) -> bool:
        """Request a commentary if the best has changed and none is on its way."""
        if self.best is None or self.call is not None:
            return False
        equation = self.prompter.skeleton(self.best.expression)
        if equation == self._asked:
            return False
        messages = self.prompter.prompts.render("comment", **self.prompter.facts, best=equation)
        self.call, self._asked = self.llm.submit(Request(messages, COMMENT_TOKENS, 0.5)), equation
        return True

    def receive(self, reply: Reply) -> None:
        text = one_line(reply.text)[:MAX_COMMENT_CHARACTERS]
        if reply.cut_off and (sentences := re.match(r".*[^\d\s][.!?](?= |$)", text)):
            text = sentences[0]
        self.call, self.equation, self.commentary = None, self._asked, text
        if text:
            self.prompter.context.notes["commentary"] = {"formula": self.equation, "text": text}

    def state(self) -> list[Any]:
        return [saved(self.best), self.equation, self.commentary]

    def restore(self, state: list[Any]) -> None:
        best, self.equation, self.commentary = state
        self.best, self._asked = restored(best), self.equation
