"""Plan a benchmark, and run whatever part of it has no stored result yet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import filelock

from srframe.bench.catalogue import settings_classes
from srframe.bench.conditions import present
from srframe.bench.executors import run_locally, run_on_cluster
from srframe.bench.results import (
    RESULTS_FILE,
    Conditions,
    Outcome,
    Trial,
    append_outcome,
    open_for_appending,
)
from srframe.bench.suites import load_suite
from srframe.core import RunOptions, registry
from srframe.core.pipeline import load_pipeline
from srframe.core.settings import section_of
from srframe.errors import InputError
from srframe.expr import operator_names
from srframe.files import refuse_foreign

_GRACE_SECONDS = 300  # For compiling and for loading a model, which time limits leave out.
_UNLIMITED_TIMEOUT = 3600


def plan(
    suite: str,
    pipelines: Mapping[str, RunOptions],
    *,
    problems: Sequence[str] = (),
    part: str = "",
    every: int = 1,
    seeds: Sequence[int] = (0,),
    conditions: Conditions | None = None,
    operators: Sequence[str] | None = None,
) -> list[Trial]:
    """Every trial, ordered so that a benchmark that is cut short still compares like with like.

    `pipelines` maps labels to options, in which `jobs` defaults to one core. All of them get the
    suite's operators, or `operators`; an empty list leaves each pipeline its own.
    """
    conditions = conditions or Conditions()
    found = load_suite(suite)
    tasks = found.select(problems, part, every)
    chosen = found.operators if operators is None else operators
    shared = list(operator_names(chosen)) if chosen else None
    stored = {label: _checked(label, options) for label, options in pipelines.items()}
    for task in tasks:
        present(task, conditions, 0)  # Missing data is reported now, and downloaded only once.
    if suite not in registry.installed("suite") and Path(suite).exists():
        suite = str(Path(suite).resolve())
    return [
        Trial(
            suite=suite,
            problem=task.name,
            seed=seed,
            label=label,
            options=options | {"operators": shared},
            conditions=conditions,
            truth=task.formula,
        )
        for seed in seeds
        for task in tasks
        for label, options in stored.items()
    ]


def _checked(label: str, options: RunOptions) -> dict[str, object]:
    """The options as a trial stores them. A mistake is refused here, and not by every run."""
    settings = load_pipeline(options).settings_under(options)
    for section, kind in settings_classes(settings, options.module_paths).items():
        try:
            kind.checked(section_of(settings, section), section)
        except InputError as error:
            hint = "To set it for one pipeline only, write --set PIPELINE:KEY=VALUE."
            raise InputError(f"{label}: {error} {hint}") from None
    stored = options.model_dump(mode="json", exclude={"seed"}, exclude_defaults=True)
    return stored | {"time_limit": options.seconds_allowed, "jobs": options.jobs or 1}


def run(
    trials: Sequence[Trial],
    folder: Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    timeout: float | None = None,
    retry_failed: bool = False,
) -> Iterator[tuple[Outcome, bool]]:
    """Yield each trial's outcome, and whether it is new. Stored ones come first.

    A new outcome is on disk before it is yielded. A run that takes `timeout` seconds has hung.
    """
    if any(trial.options.get("learn") for trial in trials):
        if scheduler:
            raise InputError("With --learn each run builds on the last, so leave out --scheduler.")
        workers = 1
    limits = [trial.options["time_limit"] for trial in trials]
    timeout = timeout or max(
        (2 * limit + _GRACE_SECONDS if limit else _UNLIMITED_TIMEOUT for limit in limits), default=1
    )
    refuse_foreign(folder / RESULTS_FILE, lambda head: head.lstrip()[:9] in b'{"format"', "result")
    refuse_foreign(folder / ".lock", lambda _: False, "lock")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another benchmark is writing to {folder}. Choose another --out."
        ) from None
    with lock:
        stored = {outcome.trial.key: outcome for outcome in open_for_appending(folder)}
        pending = []
        for trial in trials:
            outcome = stored.get(trial.key)
            if outcome is None or (retry_failed and outcome.failure):
                pending.append(trial)
            else:
                yield outcome, False
        if not pending:
            return
        outcomes = (
            run_on_cluster(pending, timeout, scheduler)
            if scheduler
            else run_locally(pending, timeout, workers)
        )
        with closing(outcomes):
            for outcome in outcomes:
                append_outcome(folder, outcome)
                yield outcome, True
