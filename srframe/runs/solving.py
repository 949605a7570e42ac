"""One search, from a problem to its front."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from srframe.core import ROLES, Context, Engine, Listener, RunOptions, assemble
from srframe.expr import Expression
from srframe.problem.problem import Problem
from srframe.select.finish import Result, finish, reserve_time
from srframe.select.known_laws import OWN_LAWS
from srframe.select.shapes import shapes_of

_SEEDS = 4
_REPEAT_SECONDS = 1.0  # Wrappers such as make pass one Ctrl-C on a second time.


def solve(problem: Problem, options: RunOptions, listeners: Iterable[Listener] = ()) -> Result:
    """Search, choose and refit, without saving anything. Returns a `Result`."""
    result = search_and_finish(engine_for(problem, options, listeners))
    if result.failure:
        raise result.failure
    return result


def engine_for(
    problem: Problem,
    options: RunOptions,
    listeners: Iterable[Listener] = (),
    folder: Path | None = None,
) -> Engine:
    """An engine whose search the best shapes and laws seed, here or on a cluster."""
    roles = [role for role in ROLES if not (role == "proposer" and options.scheduler)]
    context, parts = assembly = assemble(problem, options, listeners, folder, roles=roles)
    if options.scheduler:
        from srframe.runs.cluster import ClusterSearches

        parts["proposer"] = ClusterSearches(context)
    if options.knowledge not in (None, "none") or options.learn:
        from srframe.knowledge.own_laws import own_laws

        context.service(OWN_LAWS, own_laws)

    def suggest() -> list[Expression]:
        formulas = (each.expression for each in shapes_of(context))
        return list(islice(filter(context.admits, formulas), _SEEDS))

    return Engine(assembly, suggest)


def search_and_finish(
    engine: Engine,
    after_search: Callable[[], None] = lambda: None,
    after_finish: Callable[[Result], None] = lambda _: None,
    earlier: Sequence[Expression] = (),
) -> Result:
    """Whatever ends the search, the formulas found so far are finished and returned.

    `after_search` is called only if the search ended between two rounds. `after_finish` is
    called while the parts are still open. `earlier` is the front from before a resume.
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
        answer = finish(engine, earlier)
        after_finish(answer)
        try:
            running.close()
            _learn(context, answer)
        except Exception as error:
            failures.append(error)
    return replace(
        answer,
        candidates=budget.candidates,
        unique=budget.unique,
        seconds=budget.seconds,
        stop_reason=budget.stop_reason or "",
        notes=context.notes,
        failure=next(iter(failures), None),
    )


def _learn(context: Context, answer: Result) -> None:
    if context.options.learn:
        from srframe.knowledge import learn

        learn(context, answer.best.expression)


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
