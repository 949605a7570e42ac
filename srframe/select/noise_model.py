"""Chooses the kind of noise and the outliers together with the form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srframe.core import Context, Rows
from srframe.expr import parse
from srframe.kernels import Effort
from srframe.links import IDENTITY, Link
from srframe.objective.evidence import Bound, Evidence, fitted_values
from srframe.objective.fragility import Fragility
from srframe.objective.grammar import form_nats
from srframe.objective.noise import extreme_links, may_have_outliers, noise_models
from srframe.objective.occam import CONSTANT_NATS
from srframe.objective.outliers import suspects
from srframe.select.criterion import SCREEN, Criterion, Hypothesis, Weighing
from srframe.select.pruning import cuts_of

_SHORTLIST = 14  # For each of the extreme links.
_ROBUST_FORMS, _ROBUST_ROWS = 60, 256
_ROBUST_EFFORT = Effort(iterations=15, most_iterations=30, tolerance=1e-4)
_NEAR = Effort(iterations=8, most_iterations=30, tolerance=1e-4)
_PLAUSIBLE_NATS, _MOST_MODELS = 6.0, 4
_ABSOLUTE_ERROR = parse("abs(prediction - target)")
_LOG_ERROR = parse("abs(log(prediction/target))")


class Inference(NamedTuple):
    evidences: list[Evidence]  # The plausible ones, the likeliest first.
    leaders: list[Hypothesis]  # The shortlist, as weighed under the first.
    outlying: np.ndarray | None  # The likeliest set of outliers, even if it lost.
    robust: list[Hypothesis]  # The best forms without those rows.


def infer_noise(context: Context, table: Rows, hypotheses: Sequence[Hypothesis]) -> Inference:
    """Weigh the best hypotheses under each kind of noise, with and without the suspect rows."""
    problem, fragility = context.problem, Fragility(table)
    noises, links = noise_models(problem, table), extreme_links(problem, table)

    def evidence(noise: int, outliers: np.ndarray | None) -> Evidence:
        return Evidence(problem, table, noises[noise], outliers, fragility)

    shortlist: list[Hypothesis] = []
    cases: list[tuple[np.ndarray | None, list[Hypothesis]]] = [(None, shortlist)]
    for link in links:
        place = [noise.link for noise in noises].index(link)
        weighing = _weighed(Criterion(context, evidence(place, None)), hypotheses)
        order = weighing.order()
        shortlist += map(weighing.at, order[:_SHORTLIST])
        if order and may_have_outliers(problem):
            # The smallest forms come too: an outlier can make the law look poor.
            small = sorted(order, key=lambda item: weighing.lengths.model[item])
            items = list(dict.fromkeys(order[: _ROBUST_FORMS // 2] + small))[:_ROBUST_FORMS]
            cases += _outlier_sets(context, table, link, [weighing.at(item) for item in items])
    merged: dict[bytes, tuple[np.ndarray | None, list[Hypothesis]]] = {}
    for outliers, forms in cases:
        key = b"" if outliers is None else outliers.tobytes()
        merged.setdefault(key, (outliers, []))[1].extend(forms)
    found = [
        (each, _weighed(Criterion(context, each), forms))
        for outliers, forms in merged.values()
        for each in (evidence(noise, outliers) for noise in range(len(noises)))
        if forms
    ]
    if not found:
        return Inference([evidence(0, None)], [], None, [])
    found.sort(key=lambda pair: pair[1].lengths.total.min())
    best, bar = found[0][1], found[0][1].lengths.total.min() + _PLAUSIBLE_NATS
    without = next((pair for pair in found if pair[0].outliers.any()), None)
    return Inference(
        [each for each, weighing in found if weighing.lengths.total.min() <= bar][:_MOST_MODELS],
        list(map(best.at, best.order())),
        None if without is None else without[0].outliers,
        [] if without is None else list(map(without[1].at, without[1].order()[:_SHORTLIST])),
    )


def _weighed(criterion: Criterion, hypotheses: Sequence[Hypothesis]) -> Weighing:
    """Fits that were made under another noise first get their linear constants solved anew."""
    batch = criterion.batch([each.expression for each in hypotheses], criterion.rows.squared)
    if criterion.rows.link.softness:
        batch = criterion.refit(batch, SCREEN).batch
    return criterion.weigh(hypotheses, _NEAR, batch)


def _outlier_sets(
    context: Context, table: Rows, link: Link, hypotheses: list[Hypothesis]
) -> list[tuple[np.ndarray, list[Hypothesis]]]:
    """The rows that the best robust fit leaves out, if any, with the best such fits.

    Outliers pull a squared fit towards them, so they are looked for after an absolute one.
    """
    problem, rows = context.problem, table.replace(link=link)
    few = rows.take(np.arange(0, len(rows), len(rows) // _ROBUST_ROWS + 1))
    few = rows if rows.groups is not None else few
    if link == IDENTITY or rows.y.min() * rows.y.max() <= 0:
        robust = few.squared.replace(loss=_ABSOLUTE_ERROR)
        robust = robust.replace(weights=np.sqrt(robust.weights))
    else:
        robust = few.replace(link=IDENTITY, loss=_LOG_ERROR)
    criterion, fragility = Criterion(context, Bound(robust)), Fragility(few, probes_per_row=1)

    def ranked(forms: list[Hypothesis]) -> list[tuple[float, Hypothesis]]:
        fits = criterion.refit(criterion.batch([each.expression for each in forms]), _ROBUST_EFFORT)
        batch, fitted = fits.batch, fitted_values(fits.batch)
        priors = np.array([each.prior for each in forms])
        priors = np.where(np.isnan(priors), form_nats(batch), priors) + fragility.nats(
            batch, len(few)
        )
        lengths = suspects(few, criterion.predictions(batch.on(few)), fitted)[1]
        lengths += priors + fitted * (CONSTANT_NATS + 0.5 * np.log(len(few)) + 2)
        order = np.argsort(np.where(fits.losses < np.inf, lengths, np.inf), kind="stable")
        valid = [item for item in order[:_SHORTLIST].tolist() if fits.losses[item] < np.inf]
        return [(lengths[item], forms[item]._replace(expression=batch[item])) for item in valid]

    found = ranked(hypotheses)
    # The search may have covered each outlier with a pole or a spike, which would hide it.
    while found and np.isnan(found[0][1].prior) and not context.budget.is_overdrawn:
        length, leader = found[0]
        cuts = [criterion.hypothesis(cut) for cut in cuts_of(criterion, leader.expression)]
        shorter = ranked(cuts)[:1] if cuts else []
        if (
            not shorter
            or shorter[0][0] >= length
            or shorter[0][1].expression.size >= leader.expression.size
        ):
            break
        found = shorter + found
    sets = []
    for _, leader in found[:2]:
        fitted = np.array([sum(np.size(leaf.value) for leaf in leader.expression.constants)])
        marked = suspects(rows, problem.predict(leader.expression, rows)[None], fitted)[0][0]
        if marked.any():
            sets.append((marked, [each for _, each in found]))
    return sets
