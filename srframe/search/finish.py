"""From the fronts of a search to the formulas that the user sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from srframe.core import Engine, Rows, Settings
from srframe.core.exactness import is_exact
from srframe.core.front import Entry, Front
from srframe.errors import SrframeError
from srframe.expr import Expression
from srframe.kernels import EVALUATE_ONLY, Effort, fit
from srframe.search.choice import NoiseModel, noise_model, pole_penalty, without_idle_rows
from srframe.search.gauge import Gauge
from srframe.search.refining import SECONDS_PER_ROUND, refine
from srframe.search.snapping import with_short_decimals
from srframe.search.tidying import tidy

_CHOICE_ROWS = 2048
_TIDIED = 3
_LEAST_GAIN = 0.97  # An entry of the front must have at most this share of the last one's loss.
_LARGE_TABLE = 50_000
_SECONDS_PER_ROW = 2.5e-6


class FinishSettings(Settings):
    steps: Literal["tidy", "refit", "none"] = Field(
        default="tidy", description="Simplify, prune and snap; only refit on all rows; or leave as found."
    )
    growth: int = Field(default=0, ge=0, description="Rounds of guided growth from the front first.")
    choose: Literal["description-length", "score", "loss"] = Field(
        default="description-length", description="What the returned formula is the best by."
    )


@dataclass(frozen=True)
class Outcome:
    front: tuple[Entry, ...]  # Simplest first, with losses on `rows`.
    best: Entry
    reason: str  # Why `best` was picked, as a sentence.
    rows: Rows  # All rows, with the weights that the final fit used.


def reserve_time(engine: Engine) -> None:
    """Check the settings, and keep back the time that `finish` will need."""
    left = engine.budget.seconds_left
    settings = engine.context.settings_for("finish", FinishSettings)
    if settings.steps != "none":
        needed = min(0.04 * left + 0.1, 1.5) + _SECONDS_PER_ROW * len(engine.problem)
        engine.budget.reserve = min(needed + SECONDS_PER_ROUND * settings.growth, 0.5 * left)


def finish(engine: Engine) -> Outcome:
    """Choose the formula to return, and refit the front on all rows."""
    context, settings = engine.context, engine.context.settings_for("finish", FinishSettings)
    if not engine.candidates():
        raise SrframeError("No formula was found that is finite on all rows and obeys the problem.")
    if settings.steps == "none":
        entries = engine.front.entries
        outcome = Outcome(
            entries, entries[-1], "It is the pipeline's own answer.", engine.problem.rows
        )
    else:
        outcome = _refined(engine, settings)
    for part in context.parts.values():
        part.conclude(outcome.best.expression)
    return outcome


def _refined(engine: Engine, settings: FinishSettings) -> Outcome:
    context, problem = engine.context, engine.problem
    sample = problem.rows.sample(_CHOICE_ROWS, np.random.default_rng(context.options.seed))
    formulas, model = engine.candidates(), NoiseModel()
    by_score = [entry.expression for entry in engine.by_score.entries[::-1]]
    if settings.growth and engine.budget.stop_reason != "exact":
        formulas += refine(context, formulas, settings.growth)
    if settings.steps == "tidy":
        model = noise_model(context, sample, formulas)
    gauge = Gauge(context, without_idle_rows(model.apply(context, sample)))
    if settings.steps == "tidy":
        formulas = _tidied(gauge, formulas)
        by_score = (
            [tidy(gauge, measured) for measured in gauge.ranked(by_score[:1])] + by_score
            if settings.choose == "score"
            else []
        )
    fits = engine.calibrator.polish(problem.batch(formulas, gauge.rows))
    merits = fits.losses if settings.choose == "loss" else gauge.lengths(fits.batch, fits.losses)
    leaders = [item for item in np.argsort(merits, kind="stable")[:12] if merits[item] < np.inf]
    if settings.choose == "description-length":
        leaders.sort(key=lambda item: merits[item] + pole_penalty(gauge, fits.batch[item]))
    front = Front(context.admits)
    front.offer(fits.batch, fits.losses)
    preferred = (by_score if settings.choose == "score" else []) + [
        fits.batch[item] for item in leaders
    ]
    preferred += [entry.expression for entry in front.entries[::-1]]
    rows = model.apply(context, problem.rows)
    best = next(filter(None, (_converged(engine, formula, rows) for formula in preferred)), None)
    if best is None:
        raise SrframeError("No formula was found that is finite on all rows and obeys the problem.")
    if model.is_exact:
        # The simpler formulas are wanted for their plain errors.
        rows = replace(model, softness=0.0).apply(context, problem.rows)
        best = best._replace(loss=rows.loss_of(problem.predict(best.expression)))
    others = _refitted(
        engine, _around(best._replace(loss=gauge.loss_of(best.expression)), front.entries), rows
    )
    exact = is_exact(best.expression, problem.names, without_idle_rows(rows))
    if exact:
        best = best._replace(expression=with_short_decimals(gauge, best.expression))
        others = [entry for entry in others if entry.size < best.size]
    entries = tuple(sorted([best, *_around(best, others)], key=lambda entry: entry.size))
    return Outcome(entries, best, _reason(settings, exact, model, rows), rows)


def _tidied(gauge: Gauge, formulas: list[Expression]) -> list[Expression]:
    """The leading formulas tidied, and the rest in canonical form where that is no longer."""
    leaders = gauge.ranked(formulas, _TIDIED)
    if leaders and leaders[0].loss <= gauge.floor:
        leaders = leaders[:1]
    polished = [
        tidy(gauge, leader)
        for place, leader in enumerate(leaders)
        if not (place and gauge.context.budget.is_overdrawn)
    ]
    for formula in formulas:
        short = gauge.simplified(formula)
        is_usable = short.size <= formula.size and gauge.context.admits(short)
        polished += [short if is_usable and gauge.loss_of(short) < np.inf else formula]
    return list(dict.fromkeys(polished))


def _converged(engine: Engine, formula: Expression, rows: Rows) -> Entry | None:
    fits = engine.calibrator.polish(engine.problem.batch([formula], rows))
    if fits.losses[0] == np.inf or not engine.context.admits(fits.batch[0]):
        return None
    return Entry(fits.batch[0], formula.size, float(fits.losses[0]))


def _refitted(engine: Engine, entries: Sequence[Entry], rows: Rows) -> list[Entry]:
    batch = engine.problem.batch([entry.expression for entry in entries], rows)
    if len(rows) < _LARGE_TABLE:
        fits = engine.calibrator.polish(batch)
        batch, losses = fits.batch, fits.losses
    else:
        # From so near, one step on all rows leaves nothing that the errors would show.
        effort = EVALUATE_ONLY if engine.budget.is_overdrawn else Effort(1, 1, 1, 1e-6)
        batch, losses = fit(batch, effort, jobs=engine.context.jobs)
    return [
        Entry(formula, formula.size, float(loss))
        for formula, loss in zip(batch, losses, strict=True)
    ]


def _around(best: Entry, entries: Sequence[Entry]) -> list[Entry]:
    """The entries that are real trade-offs: against one another, and against `best`."""
    kept: list[Entry] = []
    bar = np.inf
    for entry in sorted(entries, key=lambda entry: entry.size):
        if entry.size > best.size:
            bar = min(bar, _LEAST_GAIN * best.loss)
        if entry.loss < bar and (
            entry.size > best.size or (entry.size < best.size and entry.loss > best.loss)
        ):
            kept.append(entry)
            bar = _LEAST_GAIN * entry.loss
    return kept


def _reason(settings: FinishSettings, is_exact: bool, model: NoiseModel, rows: Rows) -> str:
    reason = {
        "score": "It has the pipeline's highest score.",
        "loss": "It has the lowest loss.",
        "description-length": "It gives the shortest description of the data: "
        "no larger formula lowers the error by more than noise would.",
    }[settings.choose]
    if is_exact:
        reason = "It is the shortest formula found that fits to within rounding."
    elif model.softness:
        reason += " The noise grows with the target, so errors were taken as relative."
    if model.outlier_bar < np.inf:
        reason += (
            f" The fit ignores {np.sum(rows.weights == 0)} outlying row(s); the errors count them."
        )
    return reason
