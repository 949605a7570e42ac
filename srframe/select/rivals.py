"""The probabilities of the distinct forms, summed over the plausible kinds of noise."""

from collections.abc import Sequence

import numpy as np

from srframe.core import Context
from srframe.core.selection import Rival
from srframe.objective.evidence import Evidence, fitted_values
from srframe.select.criterion import Criterion, Hypothesis

_LEAST_PROBABILITY, _MOST_RIVALS = 0.004, 12
_LEAST_CERTAINTY = 0.3  # A form whose constant is less certain has collapsed into a simpler one.
_SAME_CURVE = 1e-3  # The distance between two fits, in standard errors, under which they are one.


def rivals_among(
    context: Context, evidences: Sequence[Evidence], hypotheses: Sequence[Hypothesis]
) -> tuple[list[Rival], Evidence]:
    """The plausible forms and every guess, likeliest first, as fitted under the first's noise."""
    weighings = [Criterion(context, evidence).weigh(hypotheses) for evidence in evidences]
    by_noise = np.array([weighing.lengths.total for weighing in weighings])
    lengths = -np.logaddexp.reduce(-by_noise, axis=0)
    chosen = int(by_noise[:, lengths.argmin()].argmin())
    weighing, criterion = weighings[chosen], Criterion(context, evidences[chosen])
    rows, batch = criterion.rows, weighing.fits.batch
    with np.errstate(all="ignore"):
        residuals = rows.link.residuals(criterion.predictions(batch), rows.y) * np.sqrt(
            rows.weights
        )
    fitted, kept = fitted_values(batch), dict[int, Hypothesis]()
    for item in np.argsort(lengths, kind="stable").tolist():
        each = weighing.at(item)._replace(length=float(lengths[item]))
        is_usable = each.loss < np.inf and context.admits(each.expression)
        is_collapsed = (
            bool(kept and each.expression.variables) and each.least_certainty < _LEAST_CERTAINTY
        )
        if not (is_usable and not is_collapsed and each.length < np.inf) and not (
            each.is_guess and each.loss < np.inf and kept
        ):
            continue
        bar = _SAME_CURVE**2 * np.mean(residuals[item] ** 2) * len(rows)
        twin = next((k for k in kept if np.sum((residuals[k] - residuals[item]) ** 2) <= bar), None)
        if twin is None or (
            each.is_guess and (kept[twin].is_guess or fitted[item] != fitted[twin])
        ):
            kept[item] = each if is_usable else each._replace(length=np.inf)
        elif fitted[item] == fitted[twin]:
            kept[twin] = _merged(kept[twin], each)
    found = sorted(kept.values(), key=lambda each: each.length)
    odds = np.exp([found[0].length - each.length for each in found])
    shares = odds / odds.sum()
    return [
        as_rival(each, float(share))
        for rank, (each, share) in enumerate(zip(found, shares, strict=True))
        if each.is_guess or (rank < _MOST_RIVALS and share >= _LEAST_PROBABILITY)
    ], evidences[chosen]


def as_rival(each: Hypothesis, probability: float) -> Rival:
    parent = each.unrounded and as_rival(each.unrounded, probability)
    return Rival(
        each.expression, probability, each.law, each.labels, each.roundings, parent, each.is_guess
    )


def _merged(first: Hypothesis, second: Hypothesis) -> Hypothesis:
    """Two ways to write one form. The user's comes first, then the likeliest name."""

    def merit(each: Hypothesis) -> tuple[float, ...]:
        has_meanings = any(label.meaning for label in each.labels)
        return each.is_guess, bool(each.law), has_meanings, not each.roundings, -each.prior

    shown = max(first, second, key=merit)
    return shown._replace(length=first.length, law=shown.law or first.law or second.law)
