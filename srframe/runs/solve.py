"""One run, from a problem to its result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from srframe.core import Engine, Listener, RunOptions, assemble
from srframe.core.front import Entry
from srframe.data.problem import Problem
from srframe.search.finish import finish, reserve_time


@dataclass(frozen=True)
class Result:
    best: Entry
    front: tuple[Entry, ...]
    reason: str
    candidates: int
    unique: int
    seconds: float
    stop_reason: str
    notes: dict[str, Any]


def solve(problem: Problem, options: RunOptions, listeners: Iterable[Listener] = ()) -> Result:
    engine = Engine(assemble(problem, options, listeners))
    budget = engine.budget
    with engine.running():
        reserve_time(engine)
        engine.search()
        outcome = finish(engine)
    return Result(
        outcome.best,
        outcome.front,
        outcome.reason,
        budget.candidates,
        budget.unique,
        budget.seconds,
        budget.stop_reason or "",
        engine.context.notes,
    )
