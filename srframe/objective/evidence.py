"""The length of a fitted formula under one model of the noise, and the search's bound of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression
from srframe.kernels import Batch, Rows
from srframe.kernels.curvature import curvature
from srframe.kernels.nodes import DIV
from srframe.objective.exactness import is_overdetermined, rounding_loss
from srframe.objective.fragility import Fragility
from srframe.objective.grammar import form_nats
from srframe.objective.likelihood import Dispersion, Likelihood
from srframe.objective.noise import Noise
from srframe.objective.occam import Occam
from srframe.objective.outliers import outlier_nats
from srframe.objective.uncertainty import Uncertainty, estimate
from srframe.problem.problem import Problem


class Lengths(NamedTuple):
    total: np.ndarray
    model: np.ndarray  # The part that describes the form and its constants.
    least_certainty: np.ndarray  # Far under 1 where the data does not determine some constant.


class Evidence:
    """Lengths under different noise and outliers compare, as long as `table` is the same."""

    def __init__(
        self,
        problem: Problem,
        table: Rows,
        noise: Noise,
        outliers: np.ndarray | None = None,
        fragility: Fragility | None = None,
    ) -> None:
        self.table, self.noise, self._fragility = table, noise, fragility
        self.outliers = np.zeros(len(table), bool) if outliers is None else outliers
        self.rows = inliers(table, noise, self.outliers)
        self.likelihood = Likelihood(problem, self.rows)
        self.prior_weight = 1.0  # Less where no short law is expected.
        self.floor = 0.0

    @cached_property
    def fragility(self) -> Fragility:
        return self._fragility or Fragility(self.table)

    @np.errstate(all="ignore")
    def lengths(self, batch: Batch, losses: np.ndarray, priors: np.ndarray) -> Lengths:
        """Of formulas that are fitted on `rows`. A prior of NaN is left to the grammar."""
        linearised = self.rows if self.rows.loss is None else self.rows.squared
        found = curvature(batch.on(linearised))
        occam, least = Occam(batch, found, linearised.baseline), self.likelihood.least_variance
        accounts = self.likelihood.dispersions(found.predictions, occam.fitted, occam.constants)
        prices = [occam.prices(each.shared + least, each.local + least) for each in accounts]
        totals = np.array([a.nats + b.nats for a, b in zip(accounts, prices, strict=True)])
        totals = np.where(np.isnan(totals) | (losses == np.inf), np.inf, totals)
        nats, certainty = np.array(prices)[totals.argmin(axis=0), :, np.arange(len(batch))].T
        forms = self.prior_weight * _priors(batch, priors) + self.fragility.nats(
            batch, len(self.rows)
        )
        total = forms + self._own_nats - np.logaddexp.reduce(-totals, axis=0)
        return Lengths(total, forms + nats, certainty)

    @cached_property
    def _own_nats(self) -> float:
        return self.noise.prior + outlier_nats(self.table, self.outliers)


class Bound:
    """The lengths that follow from the losses alone. Of exact formulas, the likeliest form wins."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @cached_property
    def floor(self) -> float:
        return rounding_loss(self.rows)

    @cached_property
    def fragility(self) -> Fragility:
        return Fragility(self.rows)

    def lengths(self, batch: Batch, losses: np.ndarray, priors: np.ndarray) -> Lengths:
        forms, fitted = _priors(batch, priors), fitted_values(batch)
        is_exact = (losses <= self.floor) & is_overdetermined(len(self.rows), fitted)
        if is_exact.any():
            forms = np.where(is_exact & np.isnan(priors), _plainness(batch), forms)
        total = length_bound(
            np.maximum(losses, self.floor), forms, fitted * ~is_exact, len(self.rows)
        )
        return Lengths(total, forms, np.ones(len(batch)))


def inliers(rows: Rows, noise: Noise, outliers: np.ndarray) -> Rows:
    """The rows that have a say in the fit, under the noise's link."""
    is_used = ~outliers & (rows.weights > 0)
    rows = rows if is_used.all() else rows.take(np.flatnonzero(is_used))
    return rows if rows.link == noise.link else rows.replace(link=noise.link)


def dispersion_of(problem: Problem, rows: Rows, formula: Expression) -> Dispersion:
    """The likeliest account of the residuals of a formula that is fitted on `rows`."""
    fixed = problem.fixed_constants
    leaves = [leaf for leaf in formula.constants if leaf.name not in fixed]
    fitted = sum(np.size(leaf.value) for leaf in leaves)
    predictions = problem.predict(formula, rows)
    return Likelihood(problem, rows).likeliest(predictions, fitted, len(leaves))


def uncertainty_of(problem: Problem, rows: Rows, formula: Expression) -> Uncertainty | None:
    dispersion = dispersion_of(problem, rows, formula)
    return estimate(formula, problem.names, rows, dispersion, problem.fixed_constants)


def _plainness(batch: Batch) -> np.ndarray:
    """Of equal forms people write the shortest, and then the one with the fewest fractions."""
    divisions = batch.sum_nodes(batch.nodes["code"] == DIV)
    return 2.5 * (batch.costs + 0.6 * divisions + 0.1 * batch.constant_counts)


def length_bound(
    losses: np.ndarray, priors: np.ndarray, fitted: np.ndarray, rows: int
) -> np.ndarray:
    """The length from the loss alone, up to a term that all formulas share.

    It takes the noise as normal, and each constant as able to move the formula by the target's
    whole spread. That price grows as the loss falls, which keeps a few rows from being fitted
    exactly by as many constants.
    """
    spare = np.maximum(rows - fitted, 0)
    with np.errstate(all="ignore"):
        length = 0.5 * spare * np.log(losses * (rows / np.maximum(spare, 1)))
    return np.where(losses < np.inf, length + 0.5 * fitted * np.log(rows) + priors, np.inf)


def fitted_values(batch: Batch) -> np.ndarray:
    """How many numbers were fitted in each expression."""
    if batch.group_values is None:
        return batch.constant_counts
    is_per_group = np.ptp(batch.group_values, axis=1) > 0
    return batch.constant_counts + batch.sum_nodes(is_per_group) * (batch.rows.group_count - 1)


def _priors(batch: Batch, priors: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(priors), form_nats(batch), priors)
