"""What a noisy table's answer is worth beyond being the law: its rivals, error and intervals."""

from typing import Any

import numpy as np

from srframe.bench.judge import Verdict, judge
from srframe.bench.tasks import Instance, first_group
from srframe.kernels import CONVERGE, Batch, Rows, fit
from srframe.problem.study import Study
from srframe.runs import Result
from srframe.runs.assessment import assess
from srframe.runs.record import Run

_AS_GOOD = 1.15
_LEVEL = 0.95


@np.errstate(all="ignore")
def appraise(instance: Instance, result: Result, verdict: Verdict) -> dict[str, Any]:
    """The fields of an `Outcome` for a noisy problem whose truth is known."""
    assert instance.truth
    rivals = (first_group(rival.expression) for rival in result.rivals[1:])
    figures: dict[str, Any] = {
        "is_among_rivals": verdict.recovered
        or any(judge(f, instance.truth, True).recovered for f in rivals),
        "probability": result.rivals[0].probability,
    }
    if instance.form is None:
        return figures
    ratio = _error_ratio(instance, result)
    is_as_good = ratio <= _AS_GOOD and verdict.nodes <= instance.truth.nodes + 3
    return figures | {
        "error_ratio": ratio,
        "is_as_good": is_as_good,
        "coverage": _coverage(instance, result),
    }


def _error_ratio(instance: Instance, result: Result) -> float:
    """On the test rows, or else the table's own, and on the scale that the answer was fitted on."""
    assert instance.form
    problem, link = instance.problem, result.rows.link
    rows = problem.rows.take(np.flatnonzero(np.arange(len(problem)) != instance.typo_row)).replace(
        link=link
    )
    (true,), _ = fit(Batch.of([instance.form], problem.symbols, scoped=True).on(rows), CONVERGE)
    if test := instance.tests.get("test"):
        rows = Rows(test.X, test.y, groups=test.groups, link=link)
    own, least = (rows.loss_of(problem.predict(f, rows)) for f in (result.best.expression, true))
    return float(np.sqrt(own / least))


def _coverage(instance: Instance, result: Result) -> dict[str, float]:
    fields = assess(Study(instance.problem), result, {})
    run = Run("", 0, **fields, candidates=0, unique=0, seconds=0, stop_reason="")
    shares = {}
    for name, rows in instance.tests.items() if run.best.uncertainty else ():
        lower, upper = run.interval(rows.X, rows.groups, _LEVEL)
        shares[name] = float(np.mean((lower <= rows.y) & (rows.y <= upper)))
    return shares
