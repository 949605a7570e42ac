"""Run one trial in this process, and judge it."""

import time
import traceback
from functools import cache

from srframe.bench.appraisal import appraise
from srframe.bench.conditions import present
from srframe.bench.environment import describe_hardware, loaded_versions
from srframe.bench.judge import Verdict, count_nodes, judge
from srframe.bench.results import Outcome, Trial
from srframe.bench.suites import load_suite
from srframe.bench.tasks import first_group
from srframe.core import RunOptions
from srframe.core.pipeline import load_pipeline
from srframe.errors import SrframeError
from srframe.problem.study import HeldRows
from srframe.runs import solve
from srframe.runs.measures import Errors

_load_suite_once = cache(load_suite)


def run_trial(trial: Trial) -> Outcome:
    """Never raises: whatever goes wrong is the outcome."""
    try:
        outcome = _run(trial)
    except SrframeError as error:
        outcome = Outcome(trial=trial, failure=str(error))
    except Exception:
        outcome = Outcome(trial=trial, failure=traceback.format_exc(limit=-3))
    return outcome.model_copy(
        update={"versions": loaded_versions(), "hardware": describe_hardware()}
    )


def _run(trial: Trial) -> Outcome:
    given = dict(trial.options)
    operators = given.pop("operators", None)
    options = RunOptions.checked(given | {"seed": trial.seed})
    task = _load_suite_once(trial.suite).task(trial.problem)
    instance = present(task, trial.conditions, trial.seed, operators)
    problem = instance.problem

    cpu_start = time.process_time()
    result = solve(problem, options)
    cpu_seconds = time.process_time() - cpu_start

    formula = result.rows.link.mean_formula(result.best.expression)
    if instance.truth:
        refit = instance.is_noisy or "float32" in result.notes
        verdict = judge(first_group(formula), instance.truth, refit)
    else:
        verdict = Verdict(recovered=False, tidy=False, nodes=count_nodes(formula))
    row_sets = {"train": HeldRows(problem.X, problem.y, problem.groups), **instance.tests}
    seconds, candidates = result.notes.get("exact_after", (result.seconds, result.candidates))
    settings = load_pipeline(options).settings_under(options)
    return Outcome(
        trial=trial,
        expression=str(formula),
        nodes=verdict.nodes,
        recovered=verdict.recovered,
        tidy=verdict.tidy,
        errors={
            name: Errors.of(problem.predict(formula, rows), rows.y)
            for name, rows in row_sets.items()
        },
        **(appraise(instance, result, verdict) if instance.is_noisy and instance.truth else {}),
        seconds=result.seconds,
        cpu_seconds=cpu_seconds,
        seconds_to_solution=seconds if verdict.recovered else None,
        candidates=result.candidates,
        candidates_to_solution=candidates if verdict.recovered else None,
        stop_reason=result.stop_reason,
        llm_calls=result.notes.get("llm", {}).get("calls", 0),
        settings={key: getattr(value, "__name__", value) for key, value in settings.items()},
    )
