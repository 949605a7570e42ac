"""Choosing by held-out rows, and refitting on all rows an answer that saw only some."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srframe.core import Context, Rival
from srframe.core.front import Candidate
from srframe.expr import Expression
from srframe.kernels import Rows
from srframe.objective.evidence import inliers
from srframe.objective.noise import may_have_outliers
from srframe.objective.outliers import suspects
from srframe.problem.study import Study
from srframe.runs.measures import Errors
from srframe.select.criterion import for_other_groups
from srframe.select.finish import Refitter, Result

_CONFIRMED = " Its validation error is within one standard error of the lowest."
_OVERRULED = (
    "It is the simplest formula whose validation error is within one standard error of the lowest."
)
_REFITTED = " Its constants were then refitted on all rows."


@np.errstate(all="ignore")
def on_all_rows(
    study: Study, answer: Result, searched: np.ndarray, context: Context, is_exact: bool
) -> tuple[Result, dict[Expression, Errors]]:
    """The answer for the whole study, and its formulas' validation errors.

    `searched` has the study's row for each one that the answer was found on.
    """
    problem, held = study.problem, study.held_out
    formulas = list(
        dict.fromkeys(
            [*(e.expression for e in answer.front), *(r.expression for r in answer.rivals)]
        )
    )
    outliers = np.zeros(len(problem), bool)
    outliers[searched[answer.outliers]] = True
    has_new_groups = answer.rows.group_count != problem.rows.group_count
    if held is not None and may_have_outliers(problem) and not has_new_groups:
        outliers |= held & _suspects(
            problem.rows.replace(link=answer.noise.link),
            problem.predict(answer.best.expression),
            held,
        )
    refitter = Refitter(context, problem, inliers(problem.rows, answer.noise, outliers))
    refitted = {
        old: new
        for old, (new, loss) in zip(formulas, refitter.converged(formulas), strict=True)
        if loss < np.inf
    }
    best, reason, validations = answer.best.expression, answer.reason, dict[Expression, Errors]()
    if held is not None:
        errors, losses = _validate(study, answer, formulas, context, has_new_groups, outliers)
        validations = {
            refitted[f]: own for f, own in zip(formulas, errors, strict=True) if f in refitted
        }
        usable = [k for k, entry in enumerate(answer.front) if entry.expression in refitted]
        close = (
            [formulas[usable[k]] for k in _within_one_error(losses[usable])] if usable else [best]
        )
        if best in close or (is_exact and best in refitted):
            reason += _CONFIRMED * (best in close) + _REFITTED
        else:
            best, reason = close[0], _OVERRULED + _REFITTED
    rivals = [rival for rival in answer.rivals if rival.expression in refitted]
    if best != answer.best.expression:
        rivals = _overruled(rivals, best)
    front = tuple(
        refitter.entry(refitted[e.expression]) for e in answer.front if e.expression in refitted
    )
    if best not in refitted:
        return replace(answer, outliers=outliers, rows=refitter.rows), validations
    chosen: Candidate = refitter.entry(refitted[best])
    rivals = [rival._replace(expression=refitted[rival.expression]) for rival in rivals]
    return Result(
        front, chosen, tuple(rivals), reason, answer.noise, outliers, refitter.rows
    ), validations


def _suspects(rows: Rows, predictions: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Isolated outliers. If many held-out rows are missed, the formula is at fault."""
    marked = suspects(rows, predictions[None], np.zeros(1, int))[0][0]
    return marked & (marked[held].mean() < 0.2)


def _overruled(rivals: Sequence[Rival], best: Expression) -> list[Rival]:
    """The validated formula takes over the probability of the one that validation refuted."""
    refuted, *rest = rivals
    own = next((rival for rival in rest if rival.expression == best), Rival(best, 0.0))
    chosen = own._replace(probability=own.probability + refuted.probability)
    return [
        chosen,
        *(r for r in rest if r is not own),
        *[refuted._replace(probability=0.0)] * refuted.is_guess,
    ]


def _validate(
    study: Study,
    answer: Result,
    formulas: list[Expression],
    context: Context,
    has_new_groups: bool,
    outliers: np.ndarray,
) -> tuple[list[Errors], np.ndarray]:
    """Each formula's errors on the held-out rows, and its loss on each that is no outlier."""
    assert study.held_out is not None
    problem, link = study.problem, answer.noise.link
    held = problem.rows.take(np.flatnonzero(study.held_out)).replace(link=link)
    if has_new_groups:
        # A new group needs constants of its own, so what is validated is the form.
        held = held.renumbered()
        anew = [for_other_groups(formula, held.group_count) for formula in formulas]
        formulas = list(Refitter(context, problem, held).converged(anew).batch)
    errors = [
        Errors.of(problem.predict(link.mean_formula(f), held), held.y, link) for f in formulas
    ]
    losses = np.array([held.weights * held.row_losses(problem.predict(f, held)) for f in formulas])
    return errors, losses[:, ~outliers[study.held_out]]


def _within_one_error(losses: np.ndarray) -> list[int]:
    """The formulas within one standard error of the best, by each row's differences."""
    best = int(np.nan_to_num(losses.mean(axis=1), nan=np.inf).argmin())
    gaps = losses - losses[best]
    is_close = gaps.mean(axis=1) <= gaps.std(axis=1) / np.sqrt(losses.shape[1])
    # A single wild row makes a gap as large as its standard error, which is no tie.
    is_close &= losses.mean(axis=1) <= 2 * losses[best].mean()
    return np.flatnonzero(is_close).tolist() or [best]
