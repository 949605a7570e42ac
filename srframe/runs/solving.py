"""One search, from a problem to its front."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from srframe.core import Engine, Listener, Rows, RunOptions, assemble
from srframe.core.front import Entry
from srframe.problem.problem import Problem
from srframe.select.finish import finish, reserve_time

_REPEAT_SECONDS = 1.0  # Wrappers such as make pass one Ctrl-C on a second time.


@dataclass(frozen=True)
class Result:
    best: Entry
    front: tuple[Entry, ...]
    reason: str
    rows: Rows
    """The rows of the final fit, with its weights."""
    candidates: int
    unique: int
    seconds: float
    stop_reason: str
    notes: dict[str, Any]
    failure: BaseException | None = None
    """What cut the search short: Ctrl-C, or a part's error."""


def solve(problem: Problem, options: RunOptions, listeners: Iterable[Listener] = ()) -> Result:
    """Search without saving anything."""
    result = search_and_finish(Engine(assemble(problem, options, listeners)))
    if result.failure:
        raise result.failure
    return result


def search_and_finish(engine: Engine, after_search: Callable[[], None] = lambda: None) -> Result:
    """Whatever ends the search, the formulas found so far are finished and returned.

    `after_search` is called only if the search ended between two rounds.
    """
    budget, context = engine.budget, engine.context
    failures: list[BaseException] = []
    presses: list[float] = []

    def interrupt(*_: object) -> None:
        presses.append(time.monotonic())
        if presses[-1] - presses[0] > _REPEAT_SECONDS:
            raise KeyboardInterrupt
        failures.append(KeyboardInterrupt())
        budget.stop("interrupted")

    with _on_ctrl_c(interrupt), ExitStack() as running:
        running.enter_context(engine.running())
        reserve_time(engine)
        try:
            engine.search()
            after_search()
        except (KeyboardInterrupt, Exception) as error:
            if not engine.front.entries:
                raise
            failures.insert(0, error)
            budget.stop("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
        outcome = finish(engine)
        try:
            running.close()
        except Exception as error:
            failures.append(error)
    return Result(
        outcome.best,
        outcome.front,
        outcome.reason,
        outcome.rows,
        budget.candidates,
        budget.unique,
        budget.seconds,
        budget.stop_reason or "",
        context.notes,
        next(iter(failures), None),
    )


@contextmanager
def _on_ctrl_c(handler: Callable[..., None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier or signal.default_int_handler)
