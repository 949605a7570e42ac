"""Prediction intervals that average over rival formulas, so that they widen where those part."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srframe.errors import InputError
from srframe.expr import Expression
from srframe.links import Kind, Link
from srframe.objective.uncertainty import Columns, Uncertainty

_BISECTIONS = 14
_NORMAL_FREEDOM = 1000  # Beyond it Student's t is slow, and no different from the normal.


class Predictive(NamedTuple):
    """One formula's distribution of a new measurement on each row, on the scale of its link."""

    link: Link
    centres: np.ndarray
    spreads: np.ndarray
    freedom: float

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        expression: Expression,
        uncertainty: Uncertainty,
        columns: Columns,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "Predictive":
        """For a yes/no target it is the distribution of the probability, not of an answer."""
        link = uncertainty.link
        values, errors = uncertainty.curve_errors(link.fitted_formula(expression), columns, groups)
        noise = uncertainty.noise_at(values, weights)
        if link.kind == Kind.LOGIT:
            return cls(link, values, errors, np.inf)
        if link.kind == Kind.POISSON:
            rates = np.maximum(values, 1e-9)
            return cls(link, rates, np.hypot(noise * np.sqrt(rates), errors), np.inf)
        # The step to one standard error further out stays finite where the link is steep.
        errors = link.apply(np.abs(values) + errors) - link.apply(np.abs(values))
        return cls(link, link.apply(values), np.hypot(noise, errors), uncertainty.freedom)

    def quantiles(self, share: float) -> np.ndarray:
        from scipy.special import expit, nbdtrik, ndtri, stdtrit

        if self.link.kind == Kind.POISSON:
            return np.ceil(nbdtrik(share, *self._negative_binomial()) - 1e-9) + 0.0
        reach = ndtri(share) if self.freedom == np.inf else stdtrit(self.freedom, share)
        values = self.centres + reach * self.spreads
        return expit(values) if self.link.kind == Kind.LOGIT else self.link.invert(values)

    def shares_below(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import betainc, logit, ndtr, stdtr

        if self.link.kind == Kind.POISSON:
            size, share = self._negative_binomial()
            return np.where(values < 0, 0.0, betainc(size, np.floor(values) + 1, share))
        linked = logit(values) if self.link.kind == Kind.LOGIT else self.link.apply(values)
        scores = (linked - self.centres) / (self.spreads + 1e-300)
        return ndtr(scores) if self.freedom > _NORMAL_FREEDOM else stdtr(self.freedom, scores)

    def _negative_binomial(self) -> tuple[np.ndarray, np.ndarray]:
        """A count whose rate is itself uncertain."""
        share = np.minimum(self.centres / self.spreads**2, 1 - 1e-6)
        return self.centres * share / (1 - share), share


@np.errstate(all="ignore")
def interval(
    rivals: Sequence[Predictive], probabilities: Sequence[float], level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The central interval of the mixture. A rival has no say on rows where it is undefined."""
    if not 0 < level < 1:
        raise InputError(f"The level of an interval lies between 0 and 1, as 0.95, not {level}.")
    lower, upper = (_quantiles(rivals, probabilities, (1 + sign * level) / 2) for sign in (-1, 1))
    return lower, upper


def _quantiles(
    rivals: Sequence[Predictive], probabilities: Sequence[float], share: float
) -> np.ndarray:
    own = np.array([rival.quantiles(share) for rival in rivals])
    if len(rivals) == 1:
        return own[0]
    is_defined = np.isfinite(own)
    weights = np.array(probabilities)[:, None] * is_defined
    weights /= weights.sum(axis=0)
    own[~is_defined] = np.nan
    # The answer lies between the rivals' own quantiles. One of those may be far out, so the
    # bisection is on a scale that is linear near the first rival's and logarithmic beyond.
    low, high = np.fmin.reduce(own), np.fmax.reduce(own)
    origin = np.where(is_defined[0], own[0], low)
    unit = (
        np.fmin(np.abs(origin - rivals[0].quantiles(0.5)), high - low)
        + 1e-9 * (high - low)
        + 1e-300
    )
    low, high = np.arcsinh((low - origin) / unit), np.arcsinh((high - origin) / unit)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        shares = [rival.shares_below(origin + unit * np.sinh(middle)) for rival in rivals]
        is_above = np.nansum(weights * shares, axis=0) >= share
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    found = origin + unit * np.sinh(high)
    return np.round(found) if rivals[0].link.kind == Kind.POISSON else found
