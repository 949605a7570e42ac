"""One agent: its equation, its personal best, and when it starts afresh."""

from dataclasses import dataclass
from typing import Any

from srframe.core import Candidate
from srframe.expr import from_data, to_data


@dataclass(eq=False)
class Agent:
    current: Candidate | None = None  # Without one, the agent drafts.
    best: Candidate | None = None
    stalls: int = 0
    repeats: int = 0  # Proposals in a row that someone had made before.

    def take(self, proposal: Candidate | None, patience: int) -> None:
        """Move on to a valid proposal, even a worse one. None stands for an invalid one."""
        if proposal is None:
            self.current = self.best
        elif self.best is None or proposal.score > self.best.score:
            self.current = self.best = proposal
        elif self.stalls + 1 < patience:
            self.current, self.stalls = proposal, self.stalls + 1
        else:
            self.current, self.best, self.stalls = None, None, 0

    def state(self) -> list[Any]:
        return [saved(self.current), saved(self.best), self.stalls, self.repeats]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Agent":
        current, best, stalls, repeats = state
        return cls(restored(current), restored(best), stalls, repeats)


def saved(candidate: Candidate | None) -> list[Any] | None:
    return candidate and [to_data(candidate.expression), candidate.loss, candidate.score]


def restored(state: list[Any] | None) -> Candidate | None:
    return Candidate(from_data(state[0]), state[1], state[2]) if state else None
