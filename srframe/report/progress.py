"""Progress on standard error: redrawn in place on a terminal, a rare line anywhere else."""

import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner

from srframe.core import Event, Notice, Progress
from srframe.expr import to_display
from srframe.problem.problem import Problem
from srframe.problem.study import Study
from srframe.report.terminal import plain
from srframe.tables.table import list_some

_LOG_SECONDS = 15.0


class ProgressView:
    """A listener for the engine's events."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._latest: Progress | None = None
        self._spinner = Spinner("dots")
        self._next_line = time.monotonic() + _LOG_SECONDS
        self._live = Live(
            console=self._console, transient=True, redirect_stdout=False, get_renderable=self._draw
        )

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.say(event.text)
            return
        self._latest = event
        if not self._console.is_interactive and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _LOG_SECONDS
            self.say(_status(event))

    def introduce(self, studies: Sequence[Study]) -> None:
        """Say what was left out, and what the search is for."""
        for note in dict.fromkeys(note for study in studies for note in study.notes):
            self.say(note)
        for study in studies:
            problem, held = study.problem, study.held_out
            inputs = list_some(_inputs_of(problem))
            details = f" in {len(problem.group_labels):,} groups" if problem.group_labels else ""
            details += "" if held is None else f", {held.sum():,} of them for validation"
            target = problem.target.label
            target += f" ({' or '.join(problem.outcomes[::-1])})" * bool(problem.outcomes)
            self.say(f"Target: {target}. Inputs: {inputs}. {len(problem):,} rows{details}.")

    def say(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def _draw(self) -> Group:
        if self._latest is None:
            self._spinner.update(text="Starting")
            return Group(self._spinner)
        self._spinner.update(text=f"{_status(self._latest)}. Ctrl-C keeps the best so far.")
        front = self._latest.front
        lines = [
            plain(f"{e.size:4} {e.loss:9.3g}  {to_display(e.expression)}", "dim")
            for e in front[:: len(front) // 8 + 1][:-1] + front[-1:]
        ]
        for line in lines:
            line.truncate(self._console.width, overflow="ellipsis")
        return Group(self._spinner, *lines)


def _inputs_of(problem: Problem) -> list[str]:
    """A category stands once, with its levels."""
    listed = {
        s: f"{c.header} ({list_some(c.levels, 4)})" for c in problem.categories for s in c.marked
    }
    return list(dict.fromkeys(listed.get(column.name, column.label) for column in problem.inputs))


def _status(progress: Progress) -> str:
    loss = f", lowest loss {progress.front[-1].loss:.3g}" if progress.front else ""
    return f"{progress.seconds:.0f} s, {progress.candidates:,} formulas{loss}"
