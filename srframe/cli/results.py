"""The commands that use a saved run: `show`, `predict`, `export` and `report`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from srframe.cli import options as shared
from srframe.options import Use, pairs

if TYPE_CHECKING:
    from srframe.runs.record import Run


def show(
    folder: shared.RunFolder, index: shared.Index = None, as_json: shared.Json = False
) -> None:
    """Print a saved run's front and its chosen formula."""
    from srframe.runs.api import load_runs

    runs = load_runs(folder)
    print_runs(runs, as_json, is_several=len(runs) > 1, index=index)


@shared.with_options(Use.PREDICT)
def predict(
    folder: shared.RunFolder,
    data: Annotated[Path, Argument(metavar="DATA", help="A table with the formula's inputs.")],
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add the columns lower, upper and outside, as with 0.95."),
    ] = None,
    index: shared.Index = None,
    **reading: Any,
) -> None:
    """Print a CSV with the formula's value on each row of a table."""
    from srframe.report.predictions import predict_table, write_csv
    from srframe.runs.api import load_runs
    from srframe.tables.readers import read_table

    runs = load_runs(folder)
    formula = runs[0].best.formula
    table = read_table(
        data,
        **reading,
        labels=[formula.group, *(category.header for category in formula.categories)],
        spans=dict(zip(formula.names.values(), runs[0].ranges, strict=True)),
        keeps_empty_rows=True,
    )
    columns, notes = predict_table(runs, table, index, interval)
    for note in notes:
        typer.echo(note, err=True)
    write_csv(columns, sys.stdout)


def export(
    folder: shared.RunFolder,
    language: Annotated[
        str, Option("--format", metavar="python|latex|c|sympy|torch|excel", help="The language.")
    ] = "python",
    index: shared.Index = None,
    digits: Annotated[
        int | None, Option(metavar="N", min=1, max=17, help="Round LaTeX to N digits.")
    ] = None,
    cells: Annotated[
        str | None,
        Option(
            metavar="LIST", help='For excel: the inputs\' cells, as in "x=B2" [as in training].'
        ),
    ] = None,
) -> None:
    """Print a run's formula as source code, LaTeX or a spreadsheet's formula."""
    from srframe.report import exports, spreadsheet
    from srframe.runs.api import load_run

    if language.lower() != "latex":
        shared.announce_unused("code keeps every digit", digits=digits)
    if language.lower() not in exports.SHEETS:
        shared.announce_unused("only a spreadsheet has them", cells=cells)
    formula = load_run(folder).equation(index).formula
    typer.echo(exports.export(formula, language.lower(), digits, pairs(cells)))
    if language.lower() in exports.SHEETS:
        for header, cell in spreadsheet.cells_of(formula, pairs(cells)).items():
            typer.echo(f"{cell} is {header!r}.", err=True)


def report(
    folder: shared.RunFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write the page [RUN/report.html].")
    ] = None,
    index: shared.Index = None,
) -> None:
    """Write a run as one self-contained web page, and print its path."""
    from srframe.files import refuse_foreign, write_atomically
    from srframe.report.page import render_page
    from srframe.runs.api import load_runs

    runs = load_runs(folder)
    default = (folder if folder.is_dir() else folder.parent) / "report.html"
    path = default if out is None else out / default.name if out.is_dir() else out
    refuse_foreign(path, _is_report, "report")
    page = render_page(runs, index)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path if out is None else path.resolve(), page.encode())
    typer.echo(path)


def _is_report(head: bytes) -> bool:
    """The reports of version 0.1.0 have only their title to go by."""
    marks = (b'<meta name="generator" content="srframe">', b"<title>srframe: ")
    return head.lstrip().lower().startswith(b"<!doctype html") and any(m in head for m in marks)


def print_runs(
    runs: Sequence["Run"], as_json: bool, *, is_several: bool, index: int | None = None
) -> None:
    if not as_json:
        from srframe.report.terminal import print_run

        for place, run in enumerate(runs):
            typer.echo("\n" * bool(place), nl=False)
            print_run(run, index)
        return
    from srframe.report.picking import picked

    runs = [picked(run, index) for run in runs]
    if is_several:
        parent = runs[0].folder and str(runs[0].folder.parent)
        shared.print_json({"targets": [run.summary() for run in runs], "run": parent})
    else:
        shared.print_json(runs[0].summary())
