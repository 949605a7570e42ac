"""Runs the Selector on what the search found, and fits its choice to all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from srframe.core import Batch, Context, Engine, Fits, Rows
from srframe.core.front import Candidate, pareto
from srframe.core.selection import Rival, Selection
from srframe.core.settings import FinishSettings
from srframe.errors import SrframeError
from srframe.expr import Expression
from srframe.growth.refining import SECONDS_PER_ROUND, refine
from srframe.kernels import EVALUATE_ONLY, Effort
from srframe.objective.evidence import inliers, uncertainty_of
from srframe.objective.noise import Noise, noise_models
from srframe.problem.problem import Problem
from srframe.select.conventions import conventional
from srframe.select.criterion import for_other_groups
from srframe.select.levels import as_shifts
from srframe.select.selector import CHOICE_ROWS

_NO_FORMULA = "No formula was found that is finite on all rows and obeys the problem."
_LEAST_GAIN = 0.97  # An entry of the front must have at most this share of the last one's loss.
_SAME_LOSS = 1 + 1e-6
_LARGE_TABLE = 50_000
_SECONDS_PER_ROW = 2.5e-6
_REFUTING_ERRORS = 4.0
_NEW_GROUPS = Effort(iterations=30, tolerance=1e-8)


@dataclass(frozen=True)
class Result:
    """The answer, and what the search for it took. `best` and `front` hold `Candidate`s."""

    front: tuple[Candidate, ...]  # Simplest first, with losses on `rows`.
    best: Candidate
    rivals: tuple[Rival, ...]  # The first is `best`.
    reason: str  # Why `best` was picked, as a sentence.
    noise: Noise
    outliers: np.ndarray  # Marks the problem's rows that the fits leave out.
    rows: Rows  # The other rows, under the noise's link.
    candidates: int = 0
    unique: int = 0
    seconds: float = 0.0
    stop_reason: str = ""
    notes: dict[str, Any] = field(default_factory=dict)
    failure: BaseException | None = None  # What cut the search short: Ctrl-C, or a part's error.


def reserve_time(engine: Engine) -> None:
    """Keep back the time that `finish` will need."""
    left = engine.budget.seconds_left
    settings = engine.context.settings_for("finish", FinishSettings)
    if settings.steps != "none":
        rows = len(engine.problem)
        needed = (
            min(0.03 * left + 0.4, 2.0) + 0.5 * min(rows / CHOICE_ROWS, 1) + _SECONDS_PER_ROW * rows
        )
        engine.budget.keep_back(min(needed + SECONDS_PER_ROUND * settings.growth, 0.5 * left))


def finish(engine: Engine, earlier: Sequence[Expression] = ()) -> Result:
    """`earlier` has the formulas that the run returned before it was resumed."""
    context, settings = engine.context, engine.context.settings_for("finish", FinishSettings)
    if not engine.front.entries:
        raise SrframeError(_NO_FORMULA)
    if settings.steps == "none":
        answer = as_found(context.problem, engine.front.entries, "It is the pipeline's own answer.")
    else:
        more = list(earlier)
        if settings.growth and engine.budget.stop_reason != "exact":
            more += refine(context, list(engine.candidates().batch), settings.growth)
        selection = engine.parts["selector"].select(candidates := engine.candidates(more))
        if not selection.reason and not selection.others:
            selection = selection._replace(others=list(candidates.batch))
        answer = fitted_to_all(context, context.problem, selection, earlier)
    for part in engine.parts.values():
        part.conclude(answer.best.expression)
    return answer


def as_found(problem: Problem, entries: tuple[Candidate, ...], reason: str) -> Result:
    """The closest fit of a front, with no refitting."""
    noise, outliers = noise_models(problem, problem.rows)[0], np.zeros(len(problem), bool)
    rows = inliers(problem.rows, noise, outliers)
    return Result(
        entries, entries[-1], (Rival(entries[-1].expression),), reason, noise, outliers, rows
    )


def fitted_to_all(
    context: Context, problem: Problem, selection: Selection, earlier: Sequence[Expression] = ()
) -> Result:
    """Converge the selection's formulas on all rows of the problem, and make a front of them."""
    noise = selection.noise or noise_models(problem, problem.rows)[0]
    outliers = np.zeros(len(problem), bool) if selection.outliers is None else selection.outliers
    refitter = Refitter(context, problem, inliers(problem.rows, noise, outliers))
    fits = refitter.converged([_as_written(context, rival) for rival in selection.rivals])
    rivals = [
        rival._replace(expression=formula)
        for rival, (formula, loss) in zip(selection.rivals, fits, strict=True)
        if loss < np.inf and (rival.is_guess or context.admits(formula))
    ]
    others = refitter.roughly(
        [_as_written(context, Rival(f)) for f in (*selection.others, *earlier)]
    )
    others = [entry for entry in others if context.admits(entry.expression)]
    if not rivals and not others:
        raise SrframeError(_NO_FORMULA)
    # A formula that was chosen on a sample may be undefined on some other row.
    rivals = rivals or [Rival(min(others, key=lambda entry: entry.loss).expression)]
    if len(refitter.rows) > CHOICE_ROWS:
        rivals[0] = _confirmed(refitter, rivals[0])
    best = refitter.entry(rivals[0].expression)
    others = [
        refitter.entry(rival.expression) for rival in rivals[1:] if rival.probability
    ] + others
    reason = selection.reason or "It is the Selector's choice."
    return Result(_front(best, others), best, tuple(rivals), reason, noise, outliers, refitter.rows)


class Refitter:
    """Fits through the Calibrator, on all rows however many they are."""

    def __init__(self, context: Context, problem: Problem, rows: Rows) -> None:
        self.context, self.problem, self.rows = context, problem, rows
        self._losses: dict[Expression, float] = {}

    def converged(self, formulas: Sequence[Expression], effort: Effort | None = None) -> Fits:
        groups = self.rows.group_count
        is_new = [any(np.size(c.value) not in (1, groups) for c in f.constants) for f in formulas]
        batch = self._batch(
            [
                for_other_groups(f, groups) if new else f
                for f, new in zip(formulas, is_new, strict=True)
            ]
        )
        if any(is_new):
            batch = self.context.fit(batch, _NEW_GROUPS).batch
        fits = self.context.fit(batch, effort)
        self._losses.update(iter(fits))
        return fits

    def roughly(self, formulas: Sequence[Expression]) -> list[Candidate]:
        """Those on the front, refitted as closely as the table's size allows."""
        effort = None
        if len(self.rows) > CHOICE_ROWS:
            sample = self.rows.sample(CHOICE_ROWS, np.random.default_rng(0))
            fits = Refitter(self.context, self.problem, sample).converged(formulas, Effort())
            formulas = list(fits.batch.take(fits.front()))
        if len(self.rows) > _LARGE_TABLE:
            # From so near, one step on all rows leaves nothing that the errors would show.
            is_late = self.context.budget.is_overdrawn and self.rows.groups is None
            effort = EVALUATE_ONLY if is_late else Effort(1, 1, 1, 1e-6)
        fits = self.converged(formulas, effort)
        return [self.entry(fits.batch[item]) for item in fits.front()]

    def entry(self, formula: Expression) -> Candidate:
        return Candidate(formula, self._losses[formula])

    def _batch(self, formulas: Sequence[Expression]) -> Batch:
        """Of a large table, only the columns that the formulas use."""
        rows, symbols = self.rows, self.problem.symbols
        if len(rows) > _LARGE_TABLE:
            used = [
                k
                for k, name in enumerate(symbols.variables)
                if any(name in f.variables for f in formulas)
            ]
            rows = rows.replace(X=rows.X[:, used])
            symbols = replace(symbols, variables=tuple(symbols.variables[k] for k in used))
        return Batch.of(formulas, symbols, scoped=True).on(rows)


def _as_written(context: Context, rival: Rival) -> Expression:
    """Constants that have a meaning, or were rounded, keep their places."""
    formula = conventional(rival.expression)
    if not context.problem.categories or rival.labels or rival.roundings:
        return formula
    shifted = as_shifts(context.problem, formula)
    return shifted if context.admits(shifted) else formula


def _confirmed(refitter: Refitter, rival: Rival) -> Rival:
    """Check on all rows the roundings that were made on a sample."""
    if rival.unrounded is None:
        return rival
    ((formula, loss),) = refitter.converged([rival.unrounded.expression])
    uncertainty = loss < np.inf and uncertainty_of(refitter.problem, refitter.rows, formula)
    if not uncertainty:
        return rival
    errors = uncertainty.standard_errors()[0].tolist()
    roundings = tuple(
        each._replace(fitted=formula.constants[each.place].value, standard_error=errors[each.place])
        for each in rival.roundings
    )
    if any(
        abs(each.value - each.fitted) > _REFUTING_ERRORS * each.standard_error for each in roundings
    ):
        return rival.unrounded._replace(expression=formula)
    return rival._replace(roundings=roundings)


def _front(best: Candidate, others: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """The answer, and the entries that are real trade-offs against it and against one another."""
    # A law's own spelling may be longer than another of the same curve.
    smaller = [e for e in others if e.size < best.size and e.loss > _SAME_LOSS * best.loss]
    larger = [e for e in others if e.size > best.size and e.loss < _LEAST_GAIN * best.loss]
    return (*_trade_offs(smaller), best, *_trade_offs(larger))


def _trade_offs(entries: list[Candidate]) -> list[Candidate]:
    sizes, losses = [entry.size for entry in entries], [entry.loss for entry in entries]
    return [entries[item] for item in pareto(sizes, losses, _LEAST_GAIN)]
