"""`srframe-carfollowing`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from srframe.cli import options as shared
from srframe.cli.app import app as srframe_app
from srframe.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from srframe_carfollowing.comparison import Verdict

app = typer.Typer(
    help="Find car-following models in vehicle trajectories.",
    cls=srframe_app.info.cls,  # The same messages and exit statuses.
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

PairTable = Annotated[Path, Argument(metavar="PAIRS", help="A pair table.")]
NewTable = Annotated[Path, Option(metavar="FILE", help="The pair table to write.")]
PLOT_FILE = "trajectories.png"


@app.command()
def simulate(
    out: NewTable,
    model: Annotated[str, Option(help="IDM, GHR, Helly or a formula.")] = "IDM",
    pairs: Annotated[int, Option(min=1, max=10_000)] = 16,
    seconds: Annotated[float, Option(min=5, max=600)] = 40.0,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Write pairs in which each follower obeys a model, with constants of its own."""
    from srframe_carfollowing.models import read_model
    from srframe_carfollowing.synthetic import simulate_pairs

    _require_new(out)
    _write(simulate_pairs(read_model(model), pairs, seconds, seed), out)


@app.command()
def extract(
    trajectories: Annotated[Path, Argument(help="NGSIM's trajectory CSV.")],
    out: NewTable,
    least_seconds: Annotated[float, Option(min=1, help="The shortest spell to keep.")] = 30.0,
    location: Annotated[str | None, Option(help="One site of several, such as us-101.")] = None,
) -> None:
    """Write the pairs in NGSIM's own file."""
    from srframe_carfollowing.ngsim import extract_pairs

    _require_new(out)
    _write(extract_pairs(trajectories, least_seconds, location), out)


@app.command()
@shared.with_options(only="preset settings time_limit max_candidates seed jobs llm model knowledge")
def search(
    pairs: PairTable,
    held_out: Annotated[
        float, Option(min=0, max=0.95, help="The share of pairs that only judges the result.")
    ] = 0.5,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to save the run.")] = None,
    as_json: shared.Json = False,
    **given: Any,
) -> None:
    """Search for a model, and compare it with the classics on pairs that were left out."""
    from srframe.core import RunOptions
    from srframe.report.progress import ProgressView
    from srframe.runs.storage import new_folder
    from srframe_carfollowing import search as searching
    from srframe_carfollowing.plots import plot_pairs

    options = RunOptions.from_config(None, **given)
    folder = new_folder(out)
    _require_new(folder / PLOT_FILE)
    with ProgressView() as view:
        finding = searching.search(pairs, options, held_out, folder, [view])
    plot_pairs(finding.judged_on, finding.verdicts, folder / PLOT_FILE)
    if as_json:
        shared.print_json(finding.summary())
    else:
        which = "left out of the search" if finding.is_held_out else "of the search"
        typer.echo(f"In closed loop on the {len(finding.judged_on)} pairs {which}:")
        _print(finding.verdicts)
        typer.echo(f"The run and {PLOT_FILE} are in {folder}.")
    if finding.failure:
        raise finding.failure


@app.command()
def compare(
    pairs: PairTable,
    formula: Annotated[
        list[str] | None, Option(help="A model of your own, in s, v and dv. Repeatable.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="A PNG, SVG or PDF to draw.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Calibrate the classics, and any formulas, on every pair and drive them in closed loop."""
    from srframe_carfollowing import comparison
    from srframe_carfollowing.models import CLASSICS, read_model
    from srframe_carfollowing.pairs import read_pairs
    from srframe_carfollowing.plots import is_our_plot, plot_pairs

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"The plot {plot} must end in .png, .svg or .pdf.")
    if plot and not is_our_plot(plot):
        _require_new(plot)
    own = {f"formula {number}": text for number, text in enumerate(formula or [], 1)}
    models = {name: read_model(text) for name, text in (own | CLASSICS).items()}
    table = read_pairs(pairs)
    verdicts = comparison.compare(models, table)
    if plot:
        plot_pairs(table, verdicts, plot)
    if as_json:
        shared.print_json({name: verdict.summary() for name, verdict in verdicts.items()})
    else:
        _print(verdicts)


def _print(verdicts: "dict[str, Verdict]") -> None:
    typer.echo("model       gap RMSE (m)  speed RMSE (m/s)  constants  collisions  formula")
    row = "{:<10}{gap_rmse:>14.3f}{speed_rmse:>18.3f}{constants:>11}{collisions:>12}  {formula}"
    for name, verdict in verdicts.items():
        typer.echo(row.format(name, **verdict.summary()))


def _require_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists. Choose another name, or remove it.")


def _write(table: "pd.DataFrame", path: Path) -> None:
    table.to_csv(path, index=False)
    typer.echo(f"Pairs written to {path}: {table['pair'].nunique()}.", err=True)


def main() -> None:
    app(prog_name="srframe-carfollowing")
