"""Results for the terminal. All text is printed as it is, never read as markup."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from srframe.report import wording
from srframe.runs.api import FittedFormula
from srframe.runs.record import Equation, Run

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_UNWRAPPED = 100_000


def plain(text: str, style: str = "") -> Text:
    """Text from a file or a model, without characters that a terminal would obey."""
    return Text(_CONTROL.sub(" ", text), style)


def print_run(run: Run, index: int | None = None) -> None:
    console, shown = _console(), run.equation(index)
    headings, rows = wording.front_table(run)
    table = _table(["", *headings], left=("Formula",))
    for equation, row in zip(run.front, rows, strict=True):
        cells = [">" if equation is shown else "", *row, equation.formula.display()]
        table.add_row(*map(plain, cells), style="bold" if equation is shown else None)
    _print_table(console, table)
    _print_equation(console, shown, digits=6)
    console.print()
    lines = [run.reason if shown is run.best else None, wording.effort(run), wording.model_use(run)]
    lines += [f"{heading}: {text}" for heading, text in wording.explanations(run)]
    _print_lines(console, [*lines, f"Saved in {run.folder}" if run.folder else None])
    for warning in run.warnings:
        console.print(plain(warning, "bold yellow"))


def print_fit(fitted: FittedFormula) -> None:
    console = _console()
    _print_equation(console, fitted.equation, digits=10)
    freedom = f"{fitted.degrees_of_freedom:,} degrees of freedom"
    console.print(f"Residual sum of squares: {fitted.rss:.10g}, with {freedom}")


def _print_equation(console: Console, equation: Equation, digits: int) -> None:
    heading = f"{wording.target_name(equation)} = {equation.formula.display(6)}"
    console.print(plain(f"\n{heading}\n", "bold green"), soft_wrap=True)
    headings, rows = wording.constants_table(equation, digits)
    if rows:
        table = _table(headings)
        for row in rows:
            table.add_row(*map(plain, row))
        _print_table(console, table)
        console.print()
    _print_lines(console, wording.error_lines(equation))


def _print_lines(console: Console, lines: Iterable[str | None]) -> None:
    for line in filter(None, lines):
        console.print(plain(line), soft_wrap=True)


def _print_table(console: Console, table: Table) -> None:
    with console.capture() as captured:
        console.print(table)
    console.file.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def _table(right: Sequence[str], left: Sequence[str] = ()) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for heading in right:
        table.add_column(heading, justify="right", no_wrap=True)
    for heading in left:
        table.add_column(heading, overflow="fold")
    return table


def _console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else _UNWRAPPED)
