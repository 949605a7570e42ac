"""The probability of the rows given a formula's predictions, with the noise's size unknown."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from srframe.kernels import Rows
from srframe.kernels.rows import typical_size
from srframe.links import SMALLEST_RATE, Kind
from srframe.objective.digits import rounding_steps
from srframe.objective.exactness import rounding_loss, tolerances
from srframe.problem.problem import Problem

_SCALE_RANGE = 6.0  # The noise's size is unknown within this many factors of e.
_AS_GIVEN = 0.7  # The share of tables whose stated errors, or Poisson's, are all the noise.
_SHARED = 0.3  # The share of tables whose replicates have an error in common.
_RATIO_RANGE = 2.0  # That error's size is within this many factors of e of the rest.
_MISFIT_POWER = 4.0  # Where groups share an error, its prior falls with this power of its variance.
_SERIAL = 0.05  # The share of curves whose errors carry over from one row to the next.
_LEAST_CLUSTERING = 0.03  # Rates that differ by less than its root have their median at their mean.


class Dispersion(NamedTuple):
    """One account of the residuals. Variances are on the link's scale, for a weight of 1.

    The numbers are arrays with one entry a formula, or floats for one formula.
    """

    name: str
    nats: Any
    variance: Any  # Of a new measurement.
    shared: Any  # What the errors of constants that all groups share are scaled by.
    local: Any  # The same for those that each group has its own value of.
    freedom: Any


class Likelihood:
    """A loss that the user names is taken as it is: with independent errors of unknown size."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        self.rows, self.is_open = rows, problem.loss is None
        self.has_errors = problem.has_errors and self.is_open
        # What rows of the same levels share is the effect of those levels, and no error.
        self.has_only_levels = len(problem.indicators) == len(problem.inputs)

    @np.errstate(all="ignore")
    def dispersions(self, predictions: np.ndarray, fitted: Any, constants: Any) -> list[Dispersion]:
        """Each account of each row of `predictions`. The likelihood is the sum over them.

        A formula has `constants`, and with groups more `fitted` values than that.
        """
        rows = self.rows
        residuals = rows.link.residuals(predictions, rows.y) * np.sqrt(rows.weights)
        squares, freedom = np.einsum("ij,ij->i", residuals, residuals), len(rows) - fitted
        if rows.loss is not None:
            return [self._by_own_loss(predictions, residuals, freedom)]
        if rows.link.kind == Kind.LOGIT:
            return [self._as_given(squares, freedom, 0.0)]
        independent = self._independent(squares, freedom)
        if self.has_errors or rows.link.kind == Kind.POISSON:
            # Counts may scatter more than Poisson's, but not less.
            is_possible = self.has_errors | (independent.variance * rows.weight_unit > 1)
            nats = np.where(is_possible, independent.nats - math.log(1 - _AS_GIVEN), np.inf)
            scaled = independent._replace(name="scaled", nats=nats)
            accounts = [self._as_given(squares, freedom, -math.log(_AS_GIVEN)), scaled]
            is_count = rows.link.kind == Kind.POISSON and rows.weights.min() * rows.weight_unit == 1
            return [*accounts, self._clustered(predictions, freedom)] if is_count else accounts
        shared = [
            self._with_shared_error(residuals, cells, fitted, constants if is_across else fitted)
            for cells, is_across in self._replicates
        ]
        serial = [self._serial(residuals, squares, freedom)] if len(self._successors) else []
        return [independent, *shared, *serial]

    def likeliest(self, predictions: np.ndarray, fitted: int, constants: int) -> Dispersion:
        """The best account of one formula's residuals."""
        found = self.dispersions(predictions[None], np.array([fitted]), np.array([constants]))
        name, *numbers = min(found, key=lambda each: np.nan_to_num(each.nats[0], nan=np.inf))
        return Dispersion(name, *(float(np.ravel(value)[0]) for value in numbers))

    def _independent(self, squares: np.ndarray, freedom: np.ndarray) -> Dispersion:
        count, variance = len(self.rows), squares / freedom
        nats = self._scale_nats(squares, count, freedom) + self._normaliser
        return Dispersion("independent", nats, variance, variance, variance, freedom)

    def _as_given(self, squares: np.ndarray, freedom: np.ndarray, prior: float) -> Dispersion:
        variance = np.full(len(squares), 1 / self.rows.weight_unit)
        nats = (squares + self._rounding) / (2 * variance) + self._normaliser + prior
        nats += 0.5 * len(self.rows) * np.log(variance) * self.has_errors
        nats = np.where(freedom >= 0, nats, np.inf)
        return Dispersion("as given", nats, variance, variance, variance, freedom + np.inf)

    def _clustered(self, rates: np.ndarray, freedom: np.ndarray) -> Dispersion:
        """Negative binomial counts, whose rates differ from row to row by a share of themselves.

        Without it their long tail would pass for log-normal noise, whose fit is under the mean.
        """
        from scipy.special import gammaln

        y, rates = self.rows.y, np.maximum(rates, SMALLEST_RATE)
        # The share's square, by moments. The weights keep rates near zero from ruling it.
        scales = 1 / (rates + 1) ** 2
        spread = np.sum(scales * ((y - rates) ** 2 - rates), 1) / np.sum(scales * rates**2, 1)
        size = 1 / np.maximum(spread, _LEAST_CLUSTERING)[:, None]
        counts, copies = np.unique(y, return_counts=True)
        ways = (gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)) @ copies
        nats = np.sum(size * np.log1p(rates / size) + y * np.log1p(size / rates), 1) - ways
        nats += 0.5 * np.log(len(y) / math.pi) + math.log(_RATIO_RANGE / (1 - _AS_GIVEN))
        ratios = 1 + rates / size
        of_constants = np.sum(rates * ratios, 1) / np.sum(rates, 1)
        nats = np.where((spread > _LEAST_CLUSTERING) & (freedom > 0), nats, np.inf)
        return Dispersion("clustered", nats, ratios.mean(1), of_constants, of_constants, freedom)

    def _with_shared_error(
        self, residuals: np.ndarray, cells: np.ndarray, fitted: np.ndarray, on_means: np.ndarray
    ) -> Dispersion:
        """A one-way analysis of variance. `on_means` values are fitted to the cells' means."""
        rows, count = self.rows, int(cells.max()) + 1
        order, roots = np.argsort(cells, kind="stable"), np.sqrt(rows.weights)
        starts = np.searchsorted(cells[order], np.arange(count))
        totals = np.bincount(cells, rows.weights)
        means = np.add.reduceat((residuals * roots)[:, order], starts, axis=1) / totals
        between = means**2 @ totals
        within = np.sum((residuals - means[:, cells] * roots) ** 2, axis=1)
        outer, inner = count - on_means, len(rows) - count - (fitted - on_means)
        nats = self._scale_nats(between, count, outer) + self._normaliser - math.log(_SHARED)
        nats += self._scale_nats(within, len(rows) - count, inner) + math.log(
            _RATIO_RANGE / _SCALE_RANGE
        )
        shared, pure = between / outer, within / inner
        variance = pure + (shared - pure) * count / len(rows)
        nats += _MISFIT_POWER * (on_means < fitted) * np.log1p(np.maximum(variance / pure - 1, 0))
        local = np.where(on_means < fitted, pure, shared)
        return Dispersion(
            "shared", np.where(shared > pure, nats, np.inf), variance, shared, local, outer
        )

    def _serial(
        self, residuals: np.ndarray, squares: np.ndarray, freedom: np.ndarray
    ) -> Dispersion:
        """First-order autoregression along the one input, as when a subject is followed in time."""
        earlier, later = (residuals[:, side] for side in self._successors.T)
        overlap = np.einsum("ij,ij->i", earlier, later)
        sizes = np.einsum("ij,ij->i", earlier, earlier)
        rho, pairs = np.clip(overlap / sizes, 0, 0.95), len(self._successors)
        firsts = squares - np.einsum("ij,ij->i", later, later)
        innovations = np.sum((later - rho[:, None] * earlier) ** 2, axis=1) + (1 - rho**2) * firsts
        nats = self._scale_nats(innovations, len(self.rows), freedom) + self._normaliser
        nats += 0.5 * np.log(pairs / (2 * math.pi)) - 0.5 * (len(self.rows) - pairs) * np.log(
            1 - rho**2
        )
        variance = squares / freedom
        # A smooth curve learns from so many times fewer rows than there are.
        inflation = np.minimum((1 + rho) / (1 - rho), np.maximum(freedom / 3, 1))
        inflated = variance * inflation
        nats = np.where(rho > 0, nats - math.log(_SERIAL), np.inf)
        return Dispersion("serial", nats, variance, inflated, inflated, freedom / inflation)

    def _by_own_loss(
        self, predictions: np.ndarray, residuals: np.ndarray, freedom: np.ndarray
    ) -> Dispersion:
        """The user's loss counts as a log-likelihood whose scale is unknown."""
        rows = self.rows
        losses = np.maximum([rows.loss_of(values) for values in predictions], self._least_loss)
        nats = 0.5 * len(rows) * np.log(losses**self._loss_power / freedom) + freedom / 2
        # Such a fit gives outliers little say, so they have none in the variance.
        spread = np.minimum(np.sqrt(np.mean(residuals**2, 1)), 2 * np.median(np.abs(residuals), 1))
        variance = spread**2 * len(rows) / freedom
        nats = np.where(freedom > 0, nats, np.inf)
        return Dispersion("independent", nats, variance, variance, variance, freedom)

    def _scale_nats(self, squares: np.ndarray, count: int, freedom: np.ndarray) -> np.ndarray:
        """Normal errors on `count` rows, integrated over a log-uniform prior on their size."""
        variance = (squares + self._rounding * count / len(self.rows)) / freedom
        nats = 0.5 * (count * np.log(variance) + freedom + np.log(freedom / math.pi))
        return np.where(freedom > 0, nats + math.log(_SCALE_RANGE), np.inf)

    @cached_property
    def least_variance(self) -> float:
        """No noise is smaller than the rounding of the digits that were written down."""
        return self._rounding / len(self.rows)

    @cached_property
    def _rounding(self) -> float:
        """What rounding adds to the squared error, so densities compare with probabilities."""
        rows = self.rows
        if rows.link.is_discrete:
            return 0.0
        variances = rounding_steps(rows.y) ** 2 / 12 + tolerances(rows.y) ** 2
        return max(float(rows.weights @ (variances * rows.link.derivative(rows.y) ** 2)), 1e-300)

    @cached_property
    def _normaliser(self) -> float:
        """The terms that no formula changes, which put different kinds of noise on one scale."""
        rows, y = self.rows, self.rows.y
        if rows.link.kind == Kind.LOGIT:
            return 0.0
        if rows.link.kind == Kind.POISSON:
            counts = y[y > 0]
            return float(np.sum(0.5 * np.log(2 * math.pi * counts) + 1 / (12 * counts)))  # Stirling
        jacobian = np.log(rows.link.derivative(y)).sum() + 0.5 * np.log(rows.weights).sum()
        return 0.5 * len(y) * math.log(2 * math.pi) - float(jacobian)

    @cached_property
    def _replicates(self) -> list[tuple[np.ndarray, bool]]:
        """The ways in which rows share their inputs: within a group, and across the groups."""
        if not self.is_open or self.has_only_levels:
            return []
        found = [(self.rows.cells(), False)]
        if self.rows.group_count > 1:
            found.append((self.rows.cells(across_groups=True), True))
        return [(cells, across) for cells, across in found if cells.max() + 3 < len(cells)]

    @cached_property
    def _successors(self) -> np.ndarray:
        """The pairs of rows that follow each other, if the table is a single curve."""
        rows = self.rows
        is_curve = rows.X.shape[1] == 1 and rows.group_count == 1 and not self.has_only_levels
        if not self.is_open or not is_curve or self._replicates:
            return np.zeros((0, 2), int)
        order = np.argsort(rows.X[:, 0])
        return np.c_[order[:-1], order[1:]]

    @cached_property
    def _least_loss(self) -> float:
        return rounding_loss(self.rows)

    @cached_property
    def _loss_power(self) -> float:
        """What makes the loss grow like a variance: 1 for squared errors, 2 for absolute ones."""
        rows = self.rows
        step = 0.1 * typical_size(rows.y - np.median(rows.y))
        near, far = (rows.loss_of(rows.y + size * step) for size in (1, 2))
        is_known = rows.packed.is_linear and 0 < near < far < np.inf
        return float(np.clip(2 / np.log2(far / near), 1, 2)) if is_known else 1.0
