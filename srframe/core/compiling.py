"""Announces Numba's one-off compiling, and keeps it out of the time spent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from srframe.core.budget import Budget
from srframe.kernels.jit import cache_faults


class _Span(event.Listener):
    def __init__(self, start: Callable[[], None], end: Callable[[], None]) -> None:
        self.start, self.end = start, end

    def on_start(self, _: Any) -> None:
        self.start()

    def on_end(self, _: Any) -> None:
        self.end()


@contextmanager
def compiling_announced(
    notify: Callable[[str], None], budget: Budget | None = None
) -> Iterator[None]:
    told: set[str] = set()

    def announce() -> None:
        text = "Compiling kernels. They are cached, and the time is not counted."
        if cache_faults:
            text = (
                f"Compiling kernels, which cannot be cached: {cache_faults[0]}. "
                "To save this time in later runs, set NUMBA_CACHE_DIR to a folder with room."
            )
        if text not in told:
            told.add(text)
            notify(text)

    budget = budget or Budget(None, None)
    with (
        event.install_listener("numba:compile", _Span(announce, lambda: None)),
        event.install_listener("numba:compiler_lock", _Span(budget.pause, budget.resume)),
    ):
        yield
    if told:
        announce()  # A full disk shows only once a kernel is saved.
