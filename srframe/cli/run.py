"""`srframe run` and `srframe resume`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from srframe.cli import options as shared
from srframe.cli.results import print_runs
from srframe.options import ProblemOptions, SearchOptions, Use

if TYPE_CHECKING:
    from srframe.problem.study import Study
    from srframe.runs.session import Ended


@shared.with_options()
def run(
    data: Annotated[
        str | None,
        Argument(
            metavar="DATA",
            help="A table, - for standard input, a problem.toml, or SUITE/NAME [a demo].",
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to save the run [srframe-runs/NUMBER].")
    ] = None,
    config: shared.Config = None,
    as_json: shared.Json = False,
    **given: Any,
) -> None:
    """Search for the formula behind a table."""
    from srframe.core import RunOptions, registry
    from srframe.report.progress import ProgressView
    from srframe.runs import session, storage

    of_search = {name: given.pop(name) for name in given.keys() & SearchOptions.offered()}
    options = RunOptions.from_config(config, **of_search)
    registry.load_operators()
    began = time.monotonic()
    studies = _load(data, options.seed, **given)
    with ProgressView() as view:
        view.introduce(studies)
        reading_seconds = time.monotonic() - began
        ended = session.start(studies, options, storage.new_folder(out), [view], reading_seconds)
    _conclude(ended, as_json, is_several=len(studies) > 1)


@shared.with_options(Use.RESUME)
def resume(folder: shared.RunFolder, as_json: shared.Json = False, **given: Any) -> None:
    """Go on with a saved run. A limit is extra to what it has spent [its own limit again]."""
    from srframe.report.progress import ProgressView
    from srframe.runs import session, storage

    with ProgressView() as view:
        ended = session.resume(folder, listeners=[view], **given)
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
        reading = {name: given.get(name) for name in ProblemOptions.offered(Use.PREDICT)}
        shared.announce_unused("the demo is no file", **({} if "test" in given else reading))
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
    if test is None or study.test is not None or given.keys() & {"target", "inputs"}:
        return study
    return replace(study, test=HeldRows(test.X, test.y, test.groups))
