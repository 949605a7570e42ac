"""From the fronts of a search to the formulas that the user sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np
from pydantic import Field

from srframe.core import Batch, Engine, Fits, Rows, Settings
from srframe.core.exactness import is_exact, is_overdetermined
from srframe.core.front import Entry, Front
from srframe.errors import SrframeError
from srframe.expr import Expression
from srframe.growth.refining import SECONDS_PER_ROUND, refine
from srframe.kernels import EVALUATE_ONLY, Effort, fit
from srframe.problem.constant_units import with_measured_constants
from srframe.score.description_length import NATS_PER_NODE, NATS_PER_USEFUL_NODE, free_values
from srframe.select.choice import (
    NoiseModel,
    leaves_only_noise,
    noise_model,
    on_ignored_rows,
    without_idle_rows,
)
from srframe.select.fragility import Fragility
from srframe.select.gauge import Gauge
from srframe.select.snapping import unsnapped, with_short_decimals
from srframe.select.tidying import tidy

_CHOICE_ROWS = 2048
_TIDIED, _WEIGHED = 3, 16
_WEAK_EVIDENCE = 3.0  # Nats.
_NEAR_FRONT = 1.02
_NO_FORMULA = "No formula was found that is finite on all rows and obeys the problem."
_LEAST_GAIN = 0.97  # An entry of the front must have at most this share of the last one's loss.
_SIGNIFICANT = 4.0  # In chi-squared, for each constant.
_LARGE_TABLE = 50_000
_SECONDS_PER_ROW = 2.5e-6


class FinishSettings(Settings):
    steps: Literal["tidy", "refit", "none"] = Field(
        default="tidy",
        description="Simplify, prune and snap; only refit on all rows; or leave as found.",
    )
    growth: int = Field(
        default=0, ge=0, description="Rounds of guided growth from the front first."
    )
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
        rows = len(engine.problem)
        needed = (
            min(0.03 * left + 0.1, 1.5)
            + 0.5 * min(rows / _CHOICE_ROWS, 1)
            + _SECONDS_PER_ROW * rows
        )
        engine.budget.reserve = min(needed + SECONDS_PER_ROUND * settings.growth, 0.5 * left)


def finish(engine: Engine) -> Outcome:
    """Choose the formula to return, and refit the front on all rows."""
    context, settings = engine.context, engine.context.settings_for("finish", FinishSettings)
    if not engine.candidates():
        raise SrframeError(_NO_FORMULA)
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
    if settings.growth and engine.budget.stop_reason != "exact":
        formulas += refine(context, formulas, settings.growth)
    fragility = Fragility(sample)
    if settings.steps == "tidy":
        formulas = _contenders(Gauge(context, sample), fragility, formulas)
        model = noise_model(context, sample, formulas)
        formulas += model.references(context)
    gauge = Gauge(context, without_idle_rows(model.apply(context, sample)), fragility)
    if settings.choose == "description-length" and _is_only_approximated(gauge, formulas):
        gauge.nats_per_node = NATS_PER_USEFUL_NODE
    tidied = _tidied(gauge, formulas) if settings.steps == "tidy" else []
    if tidied:
        formulas = [*tidied, *(_canonical(gauge, formula) for formula in formulas)]
    fits = engine.calibrator.polish(problem.batch(formulas, gauge.rows))
    front = Front(context.admits)
    front.offer(fits.batch, fits.losses)
    preferred = [
        *_preferred(engine, settings, gauge, fits, len(tidied)),
        *(e.expression for e in front.entries[::-1]),
    ]
    rows = model.apply(context, problem.rows)
    best = next(filter(None, (_converged(engine, formula, rows) for formula in preferred)), None)
    if best is None:
        raise SrframeError(_NO_FORMULA)
    exact = is_exact(best.expression, problem, without_idle_rows(rows))
    if not exact and len(rows) > len(sample):
        best = _confirmed(engine, best, rows)
    rivals = [entry for entry in front.entries if entry.size < best.size]
    if exact:
        # The simpler formulas are wanted for their plain errors.
        rows = replace(model, softness=0.0).apply(context, problem.rows) if model.softness else rows
        formula = with_short_decimals(gauge, best.expression)
        best = Entry(formula, best.size, rows.loss_of(problem.predict(formula)))
    else:
        rivals += _plausibly_better(gauge, best.expression, front.entries)
    others = _refitted(engine, rivals, rows)
    entries = tuple(sorted([best, *_around(best, others)], key=lambda entry: entry.size))
    return Outcome(entries, best, _reason(settings, gauge, exact, model, rows), rows)


def _is_only_approximated(gauge: Gauge, formulas: list[Expression]) -> bool:
    return gauge.rows.groups is None and any(
        best.loss > gauge.floor
        and not leaves_only_noise(gauge.problem, gauge.rows, best.expression)
        for best in gauge.ranked(formulas)
    )


def _contenders(gauge: Gauge, fragility: Fragility, formulas: list[Expression]) -> list[Expression]:
    """The formulas on the front by their error, with or without fragility, or by its median.

    The median is blind to outliers and to the few large rows that dominate a squared error.
    """
    batch = gauge.problem.batch(formulas, gauge.rows)
    fitted, losses = fit(batch, Effort(1, 1, 1, 1e-3), jobs=gauge.context.jobs)
    errors = np.abs([gauge.predict(formula) - gauge.rows.y for formula in formulas])
    medians = np.where(losses < np.inf, np.median(errors, axis=1), np.inf)
    kept = np.zeros(len(formulas), bool)
    losses, rows = np.maximum(losses, gauge.floor), len(gauge.rows)
    for figures in (losses, losses * np.exp(2 * fragility.nats(fitted, rows) / rows), medians):
        least = np.inf
        for item in np.lexsort((figures, fitted.costs + fitted.constant_counts)):
            kept[item] |= figures[item] < _NEAR_FRONT * least
            least = min(least, figures[item])
    return list(compress(formulas, kept))


def _tidied(gauge: Gauge, formulas: list[Expression]) -> list[Expression]:
    """The leading formulas, tidied for as long as there is time."""
    leaders, tidied = gauge.ranked(formulas, _TIDIED), list[Expression]()
    for leader in leaders[:1] if leaders and leaders[0].loss <= gauge.floor else leaders:
        if not tidied or not gauge.context.budget.is_overdrawn:
            tidied.append(tidy(gauge, leader))
    return tidied


def _canonical(gauge: Gauge, formula: Expression) -> Expression:
    """The canonical form, unless it is much longer or cannot be returned."""
    short = gauge.simplified(formula)
    is_usable = short.size <= formula.size + 4 and gauge.context.admits(short)
    return short if is_usable and gauge.loss_of(short) < np.inf else formula


def _preferred(
    engine: Engine, settings: FinishSettings, gauge: Gauge, fits: Fits, tidied: int
) -> list[Expression]:
    """Formulas in the order of the run's criterion. The first `tidied` of the fits are tidy."""
    if settings.choose == "score":
        formulas = [entry.expression for entry in engine.by_score.entries[::-1]]
        return (_tidied(gauge, formulas[:1]) if tidied else []) + formulas
    merits = fits.losses if settings.choose == "loss" else gauge.lengths(fits.batch, fits.losses)
    # On very few rows a bare input can seem shorter than the mean, though it fits worse.
    leaves = fits.losses[fits.batch.sizes == 1]
    merits = np.where(fits.losses > max(leaves.min(initial=np.inf), gauge.floor), np.inf, merits)
    order = [item for item in np.argsort(merits, kind="stable")[:_WEIGHED] if merits[item] < np.inf]
    if settings.choose == "description-length" and order and fits.losses[order[0]] > gauge.floor:
        # Among those that the data hardly tells apart, the simplest is taken.
        is_close, costs = merits <= merits[order].min() + _WEAK_EVIDENCE, fits.batch.costs
        order.sort(key=lambda k: (not is_close[k], costs[k] * is_close[k], merits[k]))
    formulas = [fits.batch[item] for item in order]
    is_untidy = order and 0 < tidied <= order[0] and settings.choose != "loss"
    return (_tidied(gauge, formulas[:1]) if is_untidy else []) + formulas


def _plausibly_better(gauge: Gauge, best: Expression, entries: Sequence[Entry]) -> list[Entry]:
    """The larger entries that would win if size counted for much less."""
    larger = [entry for entry in entries if entry.size > best.size]
    batch = gauge.problem.batch([best, *(entry.expression for entry in larger)], gauge.rows)
    losses = np.array([gauge.loss_of(best), *(entry.loss for entry in larger)])
    lengths = gauge.lengths(batch, losses) - 0.6 * gauge.nats_per_node * batch.costs
    is_kept = (lengths < lengths[0]) & is_overdetermined(len(gauge.rows), free_values(batch))
    return list(compress(larger, is_kept[1:]))


def _on_all_rows(engine: Engine, formulas: list[Expression], rows: Rows) -> Batch:
    """The formulas on the rows; of a large table, on the columns that they use."""
    problem = engine.problem
    if len(rows) < _LARGE_TABLE:
        return problem.batch(formulas, rows)
    used = [k for k, name in enumerate(problem.names) if any(name in f.variables for f in formulas)]
    narrow = Rows(rows.X[:, used], rows.y, rows.weights, rows.groups, rows.loss)
    symbols = replace(problem.symbols, variables=tuple(problem.names[k] for k in used))
    return Batch.of(formulas, symbols).on(narrow)


def _converged(engine: Engine, formula: Expression, rows: Rows) -> Entry | None:
    formula = with_measured_constants(engine.problem, formula)
    fits = engine.calibrator.polish(_on_all_rows(engine, [formula], rows))
    if fits.losses[0] == np.inf or not engine.context.admits(fits.batch[0]):
        return None
    return Entry(fits.batch[0], formula.size, float(fits.losses[0]))


def _confirmed(engine: Engine, best: Entry, rows: Rows) -> Entry:
    """Free the numbers that were snapped on a sample, if all rows tell them from the truth."""
    freed = unsnapped(best.expression)
    rival = _converged(engine, freed, rows) if freed != best.expression else None
    if rival is None:
        return best
    extra = len(freed.constants) - len(best.expression.constants)
    is_better = len(rows) * (best.loss - rival.loss) > _SIGNIFICANT * (extra + 2) * rival.loss
    return rival if is_better else best


def _refitted(engine: Engine, entries: Sequence[Entry], rows: Rows) -> list[Entry]:
    batch = _on_all_rows(engine, [entry.expression for entry in entries], rows)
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


def _reason(
    settings: FinishSettings, gauge: Gauge, is_exact: bool, model: NoiseModel, rows: Rows
) -> str:
    reason = {
        "score": "It has the pipeline's highest score.",
        "loss": "It has the lowest loss.",
        "description-length": "It gives the shortest description of the data: "
        "no larger formula lowers the error by more than noise would.",
    }[settings.choose]
    if gauge.nats_per_node < NATS_PER_NODE:
        reason = (
            "No formula that was found leaves only noise, so this is an approximation: "
            "the one with the best balance of error and size."
        )
    if is_exact:
        reason = "It is the shortest formula found that fits to within rounding."
    elif model.softness:
        reason += " The noise grows with the target, so errors were taken as relative."
    return reason + on_ignored_rows(gauge.problem, rows)
