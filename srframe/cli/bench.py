"""srframe bench and srframe compare"""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from srframe.cli import options
from srframe.errors import InputError
from srframe.options import Use, settings_in
from srframe.tables.lists import split_list

if TYPE_CHECKING:
    from srframe.bench.comparison import Comparison
    from srframe.bench.results import Outcome
    from srframe.core import RunOptions

ByProblem = Annotated[bool, Option("--by-problem", help="Add a row for each problem.")]


@options.with_options(Use.BENCH)
def bench(
    suite: Annotated[
        str, Argument(help="A suite (see `srframe plugins`), a folder of problems or a suite file.")
    ],
    pipeline: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="A pipeline, or a TOML config file. Repeatable [auto]."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where results go. Stored runs are not repeated.")
    ] = None,
    problems: Annotated[
        str | None, Option(metavar="LIST", help='Only these, as in "I.6.2,I.8.14" or "500..599".')
    ] = None,
    part: Annotated[
        str, Option(metavar="NAME", help="Only this part: tuning, held-out, transfer.")
    ] = "",
    every: Annotated[int, Option(metavar="N", min=1, help="Take every N-th problem.")] = 1,
    list_problems: Annotated[bool, Option("--list", help="List the problems and stop.")] = False,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Runs of each problem.")] = 1,
    seed: Annotated[int, Option(metavar="N", min=0, help="The first seed.")] = 0,
    track: Annotated[
        str, Option(metavar="data|units|described", help="What a pipeline is told of the columns.")
    ] = "data",
    noise: Annotated[
        float, Option(metavar="X", help="Gaussian noise, as a share of the target's RMS.")
    ] = 0.0,
    irrelevant: Annotated[int, Option(metavar="N", help="Irrelevant columns to add.")] = 0,
    rows: Annotated[int | None, Option(metavar="N", help="Training rows [mostly 200].")] = None,
    operators: Annotated[
        str | None,
        Option(metavar="LIST|own", help="Operators for all, or each pipeline's own [the suite's]."),
    ] = None,
    config: options.Config = None,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="[PIPELINE:]KEY=VALUE", help="A setting. Repeatable."),
    ] = None,
    cores_per_run: Annotated[int, Option(metavar="N", min=1, help="Cores for each run.")] = 1,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="When a run counts as hung.")
    ] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Repeat failed runs.")] = False,
    by_problem: ByProblem = False,
    json: options.Json = False,
    **shared: Any,
) -> None:
    """Run pipelines on a suite of problems, and compare them."""
    from srframe.bench import comparison, runner
    from srframe.bench.results import Conditions
    from srframe.bench.suites import load_suite
    from srframe.core import RunOptions

    names = split_list(problems or "")
    scheduler, jobs = shared.pop("scheduler", None), shared.pop("jobs", None)
    if list_problems:
        options.announce_unused("--list runs nothing", pipeline=pipeline, out=out)
        _list(load_suite(suite).select(names, part, every), json)
        return
    if scheduler:
        options.announce_unused("the cluster's workers set how many runs go at a time", jobs=jobs)
    if out is None:
        raise InputError("Name a folder for the results with --out DIR.")
    with redirect_stdout(sys.stderr):  # Some packages print when they are imported.
        trials = runner.plan(
            suite,
            _pipelines(
                pipeline or [], config, settings_in(set_ or []), shared | {"jobs": cores_per_run}
            ),
            problems=names,
            part=part,
            every=every,
            seeds=range(seed, seed + seeds),
            conditions=Conditions.checked(
                {"track": track, "noise": noise, "irrelevant": irrelevant, "rows": rows}
            ),
            operators=[] if operators == "own" else split_list(operators or "") or None,
        )
    workers = max(RunOptions.checked({"jobs": jobs}).threads // cores_per_run, 1)
    outcomes: list[Outcome] = []
    stored = 0
    try:
        for outcome, is_new in runner.run(
            trials, out, workers=workers, scheduler=scheduler, timeout=timeout,
            retry_failed=retry_failed,
        ):  # fmt: skip
            outcomes.append(outcome)
            stored += not is_new
            if is_new:
                typer.echo(f"[{len(outcomes)}/{len(trials)}] {_progress(outcome)}", err=True)
    except KeyboardInterrupt:
        typer.echo(f"Stopped after {len(outcomes)} runs. The same command goes on.", err=True)
        raise
    if stored:
        typer.echo(f"{stored} of {len(trials)} runs were already in {out}.", err=True)
    _show(comparison.compare_outcomes({out: outcomes}), json, by_problem)
    if all(outcome.failure for outcome in outcomes):
        typer.echo("Every run failed. Fix the cause, and add --retry-failed.", err=True)
        raise typer.Exit(1)


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The --out of benchmarks.")],
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    json: options.Json = False,
    plots: Annotated[Path | None, Option(metavar="DIR", help="Save plots here.")] = None,
    by_problem: ByProblem = False,
) -> None:
    """Compare the stored results of benchmarks."""
    from srframe.bench import comparison, tables

    if markdown + csv + json > 1:
        raise InputError("Give only one of --markdown, --csv and --json.")
    if csv:
        options.announce_unused("the CSV has a row for each pipeline", by_problem=by_problem)
    comparisons = comparison.compare(folders)
    if markdown:
        typer.echo(tables.to_markdown(comparisons, by_problem), nl=False)
    elif csv:
        typer.echo(tables.to_csv(comparisons), nl=False)
    else:
        _show(comparisons, json, by_problem)
    if plots:
        _save_plots(comparisons, plots)


def _list(tasks: Any, json: bool) -> None:
    if json:
        options.print_json({"problems": [{"name": t.name, "formula": t.formula} for t in tasks]})
        return
    for task in tasks:
        typer.echo(f"{task.name}\t{task.formula or ''}".rstrip())


def _save_plots(comparisons: "list[Comparison]", folder: Path) -> None:
    from tempfile import TemporaryDirectory

    from srframe.bench.plots import save_plots
    from srframe.files import refuse_foreign, write_atomically

    with TemporaryDirectory() as scratch:
        drawn = {folder / p.name: p.read_bytes() for p in save_plots(comparisons, Path(scratch))}
    for path, image in drawn.items():
        refuse_foreign(path, partial(_is_drawn_like, image), "plot")
    folder.mkdir(parents=True, exist_ok=True)
    for path, image in drawn.items():
        write_atomically(path, image)
        typer.echo(f"Saved {path}", err=True)


def _is_drawn_like(image: bytes, head: bytes) -> bool:
    """An earlier plot has the same size, which a PNG states in its first 33 bytes, and maker."""
    return head[:33] == image[:33] and b"Matplotlib" in head


def _pipelines(
    labels: list[str], config: Path | None, settings: dict[str, Any], shared: dict[str, Any]
) -> dict[str, "RunOptions"]:
    from srframe.core import RunOptions

    def options_for(label: str, file: Path | None, name: str | None) -> RunOptions:
        scoped = [(*key.rpartition(":"), value) for key, value in settings.items()]
        own = {
            key: value
            for scope, _, key, value in sorted(scoped, key=lambda s: s[0])
            if scope in ("", label)
        }
        return RunOptions.from_config(file, pipeline=name, settings=own, **shared)

    pipelines = {}
    for item in labels or [str(config or "auto")]:
        is_file = item.lower().endswith(".toml") or (config is not None and not labels)
        label = Path(item).stem if is_file else item
        if label in pipelines:
            raise InputError(f"Two pipelines are called {label}. Give each a config file.")
        if is_file and config and labels:
            raise InputError(f"{item} is a config file already, so leave out --config.")
        pipelines[label] = (
            options_for(label, Path(item), None) if is_file else options_for(label, config, item)
        )
    for key in settings:
        if ":" in key and key.rpartition(":")[0] not in pipelines:
            raise InputError(f"--set {key} names none of the pipelines: {', '.join(pipelines)}.")
    return pipelines


def _progress(outcome: "Outcome") -> str:
    trial = outcome.trial
    head = f"{trial.problem}, {trial.label}, seed {trial.seed}"
    if outcome.failure:
        return f"{head}: FAILED. {outcome.failure.strip().splitlines()[-1]}"
    errors = outcome.errors.get("test") or outcome.errors["train"]
    verdict = f"WMAPE {errors.wmape:.2g}"
    if outcome.recovered:
        verdict = "recovered" if outcome.tidy else "recovered, untidy"
    return f"{head}: {verdict}, {outcome.nodes} nodes, {outcome.seconds:.2f} s"


def _show(comparisons: "list[Comparison]", json: bool, by_problem: bool) -> None:
    from rich.console import Console

    from srframe.bench import tables

    if json:
        options.print_json(tables.to_json(comparisons))
    else:
        tables.print_tables(comparisons, Console(), by_problem)
