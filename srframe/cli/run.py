"""`srframe run` and `srframe resume`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from srframe.cli import options as shared
from srframe.cli.results import print_runs

if TYPE_CHECKING:
    from srframe.problem.study import Study
    from srframe.runs.session import Ended


def run(
    data: Annotated[
        str | None,
        Argument(
            metavar="DATA",
            help="A table, - for standard input, a problem.toml, or SUITE/NAME [a demo].",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The column to explain [the last]. Several: dx,dy."),
    ] = None,
    inputs: shared.Inputs = None,
    units: Annotated[
        str | None, Option(metavar="LIST", help='Enforce units, as in "m=kg,v=m/s,E=J".')
    ] = None,
    test: shared.Test = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    missing: shared.Missing = None,
    pipeline: shared.Pipeline = None,
    preset: shared.Preset = None,
    config: shared.Config = None,
    settings: shared.Set = None,
    time_limit: shared.TimeLimit = None,
    max_candidates: shared.MaxCandidates = None,
    seed: shared.Seed = None,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler to spread the work over.")
    ] = None,
    operators: shared.Operators = None,
    define: shared.Define = None,
    guess: Annotated[
        list[str] | None, Option(metavar="FORMULA", help="A formula to start from. Repeatable.")
    ] = None,
    template: Annotated[
        str | None, Option(metavar="FORMULA", help='Search only the holes of "x*?/(c0 + ?)".')
    ] = None,
    require: Annotated[
        str | None, Option(metavar="COLS", help="Inputs that the formula must use.")
    ] = None,
    max_size: Annotated[
        int | None, Option(metavar="N", help="The most nodes in a formula.")
    ] = None,
    max_depth: Annotated[int | None, Option(metavar="N", help="The deepest nesting.")] = None,
    group: shared.Group = None,
    weights: shared.Weights = None,
    errors: shared.Errors = None,
    loss: shared.Loss = None,
    validation: Annotated[
        float | None,
        Option(metavar="SHARE", help="Keep this share of rows from the search, to choose by."),
    ] = None,
    split: Annotated[
        str | None, Option(metavar="random|group|time", help="How to pick those rows [random].")
    ] = None,
    split_by: Annotated[
        str | None, Option(metavar="COL", help="The column with the split's groups or times.")
    ] = None,
    llm: shared.Llm = None,
    model: shared.Model = None,
    knowledge: shared.Knowledge = None,
    learn: shared.Learn = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to save the run [srframe-runs/NUMBER].")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Search for the formula behind a table."""
    from srframe.core import RunOptions, registry
    from srframe.report.progress import ProgressView
    from srframe.runs import session, storage

    options = RunOptions.from_config(
        config,
        pipeline=pipeline,
        preset=preset,
        settings=shared.parse_settings(settings),
        time_limit=time_limit,
        max_candidates=max_candidates,
        seed=seed,
        jobs=jobs,
        device=device,
        scheduler=scheduler,
        llm=llm,
        model=model,
        knowledge=knowledge,
        learn=learn,
    )
    registry.load_operators()
    began = time.monotonic()
    studies = _load(
        data,
        options.seed,
        target=",".join(target) if target else None,
        inputs=inputs,
        units=shared.split_pairs(units, "--units") or None,
        test=test,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
        missing=missing,
        operators=operators,
        custom_operators=shared.split_pairs(",".join(define or ()), "--define") or None,
        guesses=guess or None,
        template=template,
        required=require,
        max_size=max_size,
        max_depth=max_depth,
        group=group,
        weights=weights,
        errors=errors,
        loss=loss,
        validation=validation,
        split=split,
        split_by=split_by,
    )
    with ProgressView() as view:
        view.introduce(studies)
        reading_seconds = time.monotonic() - began
        ended = session.start(studies, options, storage.new_folder(out), [view], reading_seconds)
    _conclude(ended, as_json, is_several=len(studies) > 1)


def resume(
    folder: shared.RunFolder,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Extra time [the run's own limit again].")
    ] = None,
    max_candidates: Annotated[
        int | None, Option(metavar="N", min=1, help="Extra candidate formulas.")
    ] = None,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    llm: shared.Llm = None,
    model: shared.Model = None,
    knowledge: shared.Knowledge = None,
    learn: shared.Learn = None,
    settings: shared.Set = None,
    as_json: shared.Json = False,
) -> None:
    """Go on with a saved run, from where it stopped or was killed."""
    from srframe.report.progress import ProgressView
    from srframe.runs import session, storage

    with ProgressView() as view:
        ended = session.resume(
            folder,
            time_limit,
            max_candidates,
            [view],
            jobs=jobs,
            device=device,
            llm=llm,
            model=model,
            knowledge=knowledge,
            learn=learn,
            settings=shared.parse_settings(settings),
        )
    _conclude(ended, as_json, is_several=len(storage.run_folders(folder)) > 1)


def _conclude(ended: "Ended", as_json: bool, is_several: bool) -> None:
    print_runs(ended.runs, as_json, is_several=is_several)
    if ended.failure:
        raise ended.failure


def _load(data: str | None, seed: int, **given: Any) -> list["Study"]:
    from srframe.problem.problem_file import load_problems, studies_of
    from srframe.problem.spec import ProblemSpec
    from srframe.tables.demo import demo_table

    if data is None:
        reading = {name: given[name] for name in ("sheet", "decimal", "encoding", "missing")}
        shared.announce_unused("the demo is no file", **({} if given["test"] else reading))
        return studies_of(demo_table(), ProblemSpec.read(None, **given), seed)
    if data != "-" and not Path(data).exists():
        from srframe.bench.suites import is_suite_problem

        if is_suite_problem(data):
            return [_suite_study(data, seed, given)]
    return load_problems(data, seed=seed, **given)


def _suite_study(name: str, seed: int, given: dict[str, Any]) -> "Study":
    from srframe.bench.suites import load_problem
    from srframe.problem.problem_file import restate
    from srframe.problem.study import HeldRows

    instance = load_problem(name, seed)
    study, test = restate(instance.problem, seed, **given), instance.tests.get("test")
    if test is None or study.test is not None or given["target"] or given["inputs"]:
        return study
    return replace(study, test=HeldRows(test.X, test.y, test.groups))
