"""A search's calls to the model: they run beside it, and within a share of its time."""

import math
from collections.abc import Callable
from typing import NamedTuple

from srframe.core import Budget
from srframe.knowledge.inference import with_error
from srframe.llm import Call, LlmClient, Rejected, Reply, Request

Reader = Callable[[Reply], None]  # Raises Rejected.

_LOADING_SHARE = 0.2
_MOST_RESERVED_SHARE = 0.2


class _Pending(NamedTuple):
    read: Reader
    tries_left: int


class Consultation:
    def __init__(self, llm: LlmClient, budget: Budget, share: float) -> None:
        self.llm, self._budget, self._share = llm, budget, share
        self.has_answered = False
        self._allowed = budget.time_limit
        self._pending: dict[Call, _Pending] = {}
        self._spent = self._since = self._reserved = 0.0

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    def has_time(self) -> bool:
        """Whether calls have been in flight for less than their share of the time limit."""
        budget = self._budget
        spent = self._spent + self.is_busy * (budget.seconds - self._since)
        return self.llm.recorded(spent < self._share * self._allowed)

    def send(self, request: Request, read: Reader, tries: int = 1) -> None:
        """`read` gets the reply. If it objects, the model is told why, up to `tries` in all."""
        if not self._pending:
            self._since = self._budget.seconds
        self._pending[self.llm.submit(request)] = _Pending(read, tries - 1)

    def poll(self) -> None:
        """Read the replies that have come, without waiting."""
        if self._pending:
            self._read(self.llm.collect(self._pending))

    def wait(self, within_share: bool = True) -> None:
        """Read all replies, in the order of their requests, unless time runs out first."""
        budget, was_stopped = self._budget, self._budget.stop_reason
        if self._pending and not self.has_answered:
            self.llm.connect()
        while self._pending and budget.stop_reason == was_stopped and not self.llm.exhausted:
            if self._allowed < math.inf and not (
                self.llm.recorded(budget.seconds_left > 0) and (not within_share or self.has_time())
            ):
                return
            self._read(self.llm.collect(list(self._pending)[:1], wait=0.5))

    def let_the_model_load(self) -> None:
        """The search runs while the model loads, but only so long: then the clock stops for it."""
        if self._pending and not self.has_answered:
            waited = self._budget.seconds - self._since
            if self.llm.recorded(waited > _LOADING_SHARE * self._allowed):
                self.llm.connect()

    def reserve_a_reply(self) -> None:
        """End the search early enough for one more reply like those so far."""
        self._budget.keep_back(self._reserved)
        self._reserved = 0.0

    def abandon(self) -> None:
        self._pending.clear()

    def _read(self, calls: list[Call]) -> None:
        for call in calls:
            pending, reply = self._pending[call], call.reply
            if reply.error is None:
                self._note_answer(reply)
                try:
                    pending.read(reply)
                except Rejected as refusal:
                    self.llm.reject(refusal.reason)
                    if pending.tries_left and self.has_time():
                        again = with_error(call.request, reply.text, str(refusal))
                        self.send(again, pending.read, pending.tries_left)
            del self._pending[call]
        if calls and not self._pending:
            self._spent += self._budget.seconds - self._since

    def _note_answer(self, reply: Reply) -> None:
        if not self.has_answered:
            self._reserved = min(1.5 * reply.seconds + 0.2, _MOST_RESERVED_SHARE * self._allowed)
        self.has_answered = True
