"""Results for the terminal. All text is printed as it is, never read as markup."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from srframe.report import wording
from srframe.runs.api import FittedFormula
from srframe.runs.record import FITTED, Equation, Run

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_UNWRAPPED = 100_000
_MOST_RIVALS = 5


def plain(text: str, style: str = "") -> Text:
    """Text from a file or a model, without characters that a terminal would obey."""
    return Text(_CONTROL.sub(" ", text), style)


def print_run(run: Run, index: int | None = None) -> None:
    console, shown = _console(), run.equation(index)
    if run.stop_reason != FITTED:
        headings, rows = wording.front_table(run)
        _print_formulas(console, run, shown, run.front, headings, rows)
        console.print()
    _print_rivals(console, run, shown)
    _print_equation(console, shown, digits=6)
    console.print()
    lines = [wording.verdict(run) if shown is run.best else None, run.noise_description]
    lines += [wording.effort(run), wording.model_use(run)]
    lines += [f"{heading}: {text}" for heading, text in wording.explanations(run)]
    _print_ending(console, run, lines)


def print_fit(fitted: FittedFormula) -> None:
    console, run = _console(), fitted.run
    _print_rivals(console, run, run.best)
    _print_equation(console, run.best, digits=10)
    freedom = f"{fitted.degrees_of_freedom:,} degrees of freedom"
    if run.noise not in ("bernoulli", "poisson"):
        console.print(f"Residual sum of squares: {fitted.rss:.10g}, with {freedom}")
    is_chosen = len(run.rivals) > 1 or run.noise != "absolute" or run.ignored_rows
    _print_ending(console, run, [wording.verdict(run), run.noise_description] if is_chosen else [])


def _print_rivals(console: Console, run: Run, shown: Equation) -> None:
    rivals, headings, rows = wording.rivals_table(run, _MOST_RIVALS)
    if rivals:
        _print_formulas(console, run, shown, rivals, headings, rows, has_names=True)
        console.print()


def _print_formulas(
    console: Console,
    run: Run,
    shown: Equation,
    equations: Sequence[Equation],
    headings: list[str],
    rows: list[list[str]],
    has_names: bool = False,
) -> None:
    has_names &= any(wording.form_name(run, equation) for equation in equations)
    table = _table(
        ["", *headings],
        left=("Rival", "Known as")[: 1 + has_names] if "Probability" in headings else ("Formula",),
    )
    for equation, row in zip(equations, rows, strict=True):
        cells = [">" if equation is shown else "", *row, equation.display()]
        cells += [wording.form_name(run, equation)] * has_names
        table.add_row(*map(plain, cells), style="bold" if equation is shown else None)
    _print_table(console, table)


def _print_equation(console: Console, equation: Equation, digits: int) -> None:
    _print_lines(console, [wording.named_values(equation), wording.named_form(equation)])
    heading = f"{wording.target_name(equation)} = {equation.display(6)}"
    console.print(plain(f"{heading}\n", "bold green"), soft_wrap=True)
    headings, rows = wording.constants_table(equation, digits)
    if rows:
        table = _table(headings)
        for row in rows:
            table.add_row(*map(plain, row))
        _print_table(console, table)
        console.print()
    _print_lines(console, [*wording.roundings(equation), *wording.error_lines(equation)])


def _print_ending(console: Console, run: Run, lines: Sequence[str | None]) -> None:
    _print_lines(console, [*lines, f"Saved in {run.folder}" if run.folder else None])
    for warning in run.warnings:
        console.print(plain(warning, "bold yellow"), soft_wrap=True)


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
