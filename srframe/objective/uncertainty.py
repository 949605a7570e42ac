"""Standard errors of constants, and the distribution of a new measurement, by linearisation."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from srframe.expr import Expression, evaluate
from srframe.expr.evaluation import jacobian
from srframe.links import IDENTITY, Kind, Link

if TYPE_CHECKING:
    from srframe.kernels import Rows
    from srframe.objective.likelihood import Dispersion

Columns = Mapping[str, np.ndarray]

_MOST_ROWS = 20_000
_SINGULAR = 1e-12


@dataclass(frozen=True, eq=False)
class Uncertainty:
    covariances: np.ndarray
    """For each group, the covariance of the constants, in the order of `expression.constants`."""
    is_determined: list[bool]
    freedom: float
    link: Link
    noise: float
    """The standard deviation of a measurement of weight 1, on the scale of the link."""
    usual_weight: float = 1.0
    growth: tuple[float, float, float] = (1.0, 1.0, 0.0)
    """In runs of format 1, the noise at a value v is further times hypot(v/size, floor)**power."""

    def standard_errors(self) -> np.ndarray:
        """A row for each group and a column for each constant; NaN where the data cannot tell."""
        variances = np.maximum(np.diagonal(self.covariances, axis1=1, axis2=2), 0)
        return np.where(self.is_determined, np.sqrt(variances), np.nan)

    def curve_errors(
        self, expression: Expression, columns: Columns, groups: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The formula's values, and their standard errors."""
        count = len(next(iter(columns.values())))
        values, errors = np.empty((2, count))
        for start in range(0, count, _MOST_ROWS):
            rows = slice(start, start + _MOST_ROWS)
            own = None if groups is None or len(self.covariances) == 1 else groups[rows]
            values[rows], slopes = jacobian(expression, _on(columns, rows), _of(groups, rows))
            sizes = np.abs(values[rows]) + self.noise + 1e-300  # Squares of 1e-170 would vanish.
            slopes /= sizes[:, None]
            covariances = self.covariances[0 if own is None else own]
            variances = np.einsum("...i,...ij,...j", slopes, covariances, slopes)
            errors[rows] = sizes * np.sqrt(np.maximum(variances, 0))
        return values, errors

    def noise_at(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """On the scale of the link."""
        size, floor, power = self.growth
        given = np.nan_to_num(np.nan if weights is None else weights, nan=self.usual_weight)
        noise = self.noise / np.sqrt(given)
        return noise * np.hypot(values / size, floor) ** power

    def to_data(self) -> dict[str, Any]:
        return {**vars(self), "covariances": self.covariances.tolist()}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Uncertainty":
        count, (kind, softness) = len(data["is_determined"]), data["link"]
        covariances = np.reshape(data["covariances"], (len(data["covariances"]), count, count))
        return cls(**{**data, "covariances": covariances, "link": Link(Kind(kind), softness)})


@np.errstate(all="ignore")
def estimate(
    expression: Expression,
    names: tuple[str, ...],
    rows: "Rows",
    dispersion: "Dispersion",
    fixed: Collection[str] = (),
) -> Uncertainty | None:
    """For a formula as it is fitted on `rows`. None if no rows are left to measure the noise.

    Constants in `fixed` have no error. Large tables are represented by a sample, which changes
    the errors by about one per cent.
    """
    if not (dispersion.freedom > 0 and dispersion.variance < math.inf):
        return None
    leaves, total = expression.constants, len(rows)
    is_free = np.array([leaf.name not in fixed for leaf in leaves], dtype=bool)
    is_local = np.array([isinstance(leaf.value, tuple) for leaf in leaves], dtype=bool)
    usual_weight = rows.weight_unit / float(np.mean(1 / rows.weights))
    noise = math.sqrt(dispersion.variance) * math.sqrt(rows.weight_unit)
    if total > (most := _MOST_ROWS + 200 * rows.group_count):
        rows = rows.take(np.sort(np.random.default_rng(0).choice(total, most, replace=False)))
    slopes, scales = weighted_jacobian(expression, names, rows)
    groups = rows.groups if is_local.any() else None
    inverses, is_determined = _inverse_normals(slopes * is_free, groups, rows.group_count, is_local)
    own, shared = (
        part * (np.sqrt(variance) / scales) * (np.sqrt(variance) / scales)[:, None]
        for part, variance in zip(inverses, (dispersion.local, dispersion.shared), strict=True)
    )
    return Uncertainty(
        (own + shared) * len(rows) / total,
        (is_determined & is_free).tolist(),
        dispersion.freedom,
        rows.link if rows.loss is None else IDENTITY,
        noise,
        usual_weight,
    )


def weighted_jacobian(
    expression: Expression, names: tuple[str, ...], rows: "Rows"
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals' derivatives with each column's largest at 1, and the columns' sizes."""
    values, slopes = jacobian(expression, dict(zip(names, rows.X.T, strict=True)), rows.groups)
    roots = np.sqrt(rows.weights) * rows.link.derivative(values) * _reweighting(rows, values)
    slopes = np.nan_to_num(slopes * roots[:, None], posinf=0, neginf=0)
    scales = np.abs(slopes).max(axis=0, initial=0)
    scales[scales == 0] = 1
    return slopes / scales, scales


def _reweighting(rows: "Rows", values: np.ndarray) -> Any:
    """The root of the weight that the user's loss gives each row, with a mean square of 1."""
    if rows.loss is None:
        return 1.0
    step = np.median(np.abs(values - rows.y)) or 1.0
    errors = np.maximum(np.abs(values - rows.y), step)
    near, far = (
        evaluate(rows.loss, {"prediction": rows.y + share * errors, "target": rows.y})
        for share in (0.5, 1.0)
    )
    weights = np.nan_to_num(np.abs(far - near) / (errors / step) ** 2, posinf=0)
    return np.sqrt(weights / weights.mean()) if weights.any() else 1.0


def _on(columns: Columns, rows: slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _of(groups: np.ndarray | None, rows: slice) -> np.ndarray | None:
    return None if groups is None else groups[rows]


def _inverse_normals(
    slopes: np.ndarray, groups: np.ndarray | None, group_count: int, is_local: np.ndarray
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Each group's block of (JᵀJ)⁻¹, through the Schur complement of the per-group constants.

    It comes in two parts: from the group's own rows, and from the shared constants' errors.
    """
    count, parts = len(is_local), [slopes]
    if groups is not None:
        ends = np.cumsum(np.bincount(groups, minlength=group_count))
        parts = np.split(slopes[np.argsort(groups, kind="stable")], ends[:-1])
    blocks = np.zeros((len(parts), count, count))
    lifts = np.tile(np.eye(count)[:, ~is_local], (len(parts), 1, 1))
    is_determined, remainders = np.ones(count, dtype=bool), []
    for block, lift, part in zip(blocks, lifts, parts, strict=True):
        own, shared = part[:, is_local], part[:, ~is_local]
        if groups is not None:
            inverse, is_known = _inverse_normal(own)
            block[np.ix_(is_local, is_local)] = inverse
            is_determined[is_local] &= is_known
            lift[is_local] = -inverse @ own.T @ shared
        remainders.append(shared + own @ lift[is_local])
    inverse, is_determined[~is_local] = _inverse_normal(np.vstack(remainders))
    return (blocks, lifts @ inverse @ lifts.transpose(0, 2, 1)), is_determined


def _inverse_normal(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pseudo-inverse of JᵀJ, and which constants no other one can stand in for."""
    _, values, directions = np.linalg.svd(slopes, full_matrices=False)
    is_seen = values > _SINGULAR * np.sqrt(len(slopes))
    seen = directions[is_seen]
    return (seen.T / values[is_seen] ** 2) @ seen, (seen**2).sum(axis=0) > 1 - 1e-6
