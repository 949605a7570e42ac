"""The list of commands, and the exit status of each kind of failure."""

import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from srframe.cli import knowledge, llm
from srframe.cli.bench import bench, compare
from srframe.cli.fit import fit
from srframe.cli.plugins import plugins
from srframe.cli.results import export, predict, report, show
from srframe.cli.run import resume, run
from srframe.errors import InputError, SrframeError

_OBJECTS_PER_COLLECTION = 50_000


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Typer ends quietly when the reader of a pipe has left.
        except (SrframeError, OSError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
        except KeyboardInterrupt:
            raise typer.Exit(130) from None


app = typer.Typer(
    name="srframe",
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"srframe {version('srframe')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the formula behind a table of numbers. Start with: srframe run data.csv"""


for _command in (run, fit, resume, show, predict, export, report, bench, compare, plugins):
    app.command()(_command)
app.add_typer(knowledge.app, name="knowledge")
app.add_typer(llm.app, name="llm")


def _write_any_text() -> None:
    """Windows gives files and pipes a code page, which lacks most signs and many names."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if is_chosen else "utf-8", errors="backslashreplace")


def main() -> None:
    # By default the collector walks all of Numba and torch many times on import, and again at exit.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    _write_any_text()
    try:
        # On Windows, Typer would take the * and ? of a formula for patterns of file names.
        app(prog_name="srframe", windows_expand_args=False)
    finally:
        gc.freeze()
