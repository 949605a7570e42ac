"""Standard errors of constants and prediction intervals, from the formula's linearisation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.expr import Expression, derivative, evaluate

Columns = Mapping[str, np.ndarray]

_MOST_ROWS = 20_000
_NOISE_POWERS = (0.0, 0.5, 1.0)
_EVIDENCE = 3.0  # The nats by which noise that grows with the value must beat constant noise.
_SINGULAR = 1e-12


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The noise at a predicted value v is `noise * hypot(v/size, floor)**power`."""

    covariances: np.ndarray
    """For each group, the covariance of the constants, in the order of `expression.constants`."""
    is_determined: list[bool]
    noise: float
    power: float
    size: float
    floor: float
    freedom: int

    def standard_errors(self) -> np.ndarray:
        """A row for each group and a column for each constant; NaN where the data cannot tell."""
        variances = np.maximum(np.diagonal(self.covariances, axis1=1, axis2=2), 0)
        return np.where(self.is_determined, np.sqrt(variances), np.nan)

    def half_widths(
        self, expression: Expression, columns: Columns, groups: np.ndarray | None, level: float
    ) -> np.ndarray:
        """How far a new measurement may lie from each prediction, with probability `level`."""
        from scipy.special import stdtrit

        predictions = evaluate(expression, columns, groups)
        noise = self.noise * np.hypot(predictions / self.size, self.floor) ** self.power
        from_constants = np.empty(len(noise))
        for start in range(0, len(noise), _MOST_ROWS):
            rows = slice(start, start + _MOST_ROWS)
            own = None if groups is None else groups[rows]
            slopes = _slopes(expression, _on(columns, rows), own) / self.size
            covariances = self.covariances[0 if own is None else own]
            from_constants[rows] = np.einsum("...i,...ij,...j", slopes, covariances, slopes)
        spread = np.hypot(noise, self.size * np.sqrt(np.maximum(from_constants, 0)))
        return stdtrit(self.freedom, (1 + level) / 2) * spread

    def to_data(self) -> dict[str, Any]:
        return {**vars(self), "covariances": self.covariances.tolist()}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Uncertainty":
        count = len(data["is_determined"])
        covariances = np.reshape(data["covariances"], (len(data["covariances"]), count, count))
        return cls(**{**data, "covariances": covariances})


@np.errstate(all="ignore")
def estimate(
    expression: Expression,
    columns: Columns,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    fixed: Collection[str] = (),
) -> Uncertainty | None:
    """None if no rows are left over to measure the noise. Constants in `fixed` have no error.

    Large tables are represented by a sample, which changes the errors by about one per cent.
    """
    rows = np.flatnonzero(weights > 0)
    leaves = expression.constants
    is_free = np.array([leaf.name not in fixed for leaf in leaves], dtype=bool)
    is_local = np.array([isinstance(leaf.value, tuple) for leaf in leaves], dtype=bool)
    group_count = 1 if groups is None else int(groups.max()) + 1
    total, fitted = len(rows), int(is_free.sum() + is_local.sum() * (group_count - 1))
    if total <= fitted:
        return None
    if total > (most := _MOST_ROWS + 200 * group_count):
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    columns, y, weights = _on(columns, rows), y[rows], weights[rows]
    groups = None if groups is None else groups[rows]
    size = float(np.abs(y).max()) or 1.0
    predictions = evaluate(expression, columns, groups) / size
    residuals = predictions - y / size
    if not np.isfinite(residuals).all():
        return None
    inflation = total / (total - fitted)
    slopes = _slopes(expression, columns, groups) * is_free * (np.sqrt(weights) / size)[:, None]
    inverses, is_determined = _inverse_normals(slopes, groups, group_count, is_local)
    variance = np.mean(weights * residuals**2) * inflation
    floor = 0.05 * float(np.quantile(np.abs(predictions), 0.5)) or 1.0
    power, noise = _noise_model(np.hypot(predictions, floor), residuals)
    return Uncertainty(
        inverses * variance * len(rows) / total,
        (is_determined & is_free).tolist(),
        float(size * noise * np.sqrt(inflation)),
        power,
        size,
        floor,
        total - fitted,
    )


def _on(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _slopes(expression: Expression, columns: Columns, groups: np.ndarray | None) -> np.ndarray:
    """The derivative by each constant, on each row."""
    names: list[str] = []

    def name(node: Expression) -> Expression:
        if node.op != "constant":
            return node
        names.append(node.name or f"#{len(names)}")
        return node._replace(name=names[-1])

    named = expression.transform(name)
    slopes = np.empty((len(next(iter(columns.values()))), len(named.constants)))
    for place, leaf in enumerate(named.constants):
        slopes[:, place] = evaluate(derivative(named, leaf.name), columns, groups)
    return np.nan_to_num(slopes, posinf=0, neginf=0)  # As at x = 0 in x**c.


def _inverse_normals(
    slopes: np.ndarray, groups: np.ndarray | None, group_count: int, is_local: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's block of (JᵀJ)⁻¹, through the Schur complement of the per-group constants."""
    scales = np.abs(slopes).max(axis=0, initial=0)
    scales[scales == 0] = 1
    slopes, count = slopes / scales, len(scales)
    parts = [slopes]
    if groups is not None:
        ends = np.cumsum(np.bincount(groups, minlength=group_count))
        parts = np.split(slopes[np.argsort(groups, kind="stable")], ends[:-1])
    blocks = np.zeros((group_count, count, count))
    lifts = np.tile(np.eye(count)[:, ~is_local], (group_count, 1, 1))
    is_determined, remainders = np.ones(count, dtype=bool), []
    for block, lift, part in zip(blocks, lifts, parts, strict=True):
        own, shared = part[:, is_local], part[:, ~is_local]
        inverse, is_known = _inverse_normal(own)
        block[np.ix_(is_local, is_local)] = inverse
        is_determined[is_local] &= is_known
        lift[is_local] = -inverse @ own.T @ shared
        remainders.append(shared + own @ lift[is_local])
    inverse, is_determined[~is_local] = _inverse_normal(np.vstack(remainders))
    blocks += lifts @ inverse @ lifts.transpose(0, 2, 1)
    return blocks / scales / scales[:, None], is_determined


def _inverse_normal(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pseudo-inverse of JᵀJ, and which constants no other one can stand in for."""
    _, values, directions = np.linalg.svd(slopes, full_matrices=False)
    is_seen = values > _SINGULAR * np.sqrt(len(slopes))
    seen = directions[is_seen]
    return (seen.T / values[is_seen] ** 2) @ seen, (seen**2).sum(axis=0) > 1 - 1e-6


def _noise_model(sizes: np.ndarray, residuals: np.ndarray) -> tuple[float, float]:
    """The power of the value that the noise most likely grows with, and the noise's scale."""
    scales = [np.sqrt(np.mean((residuals / sizes**power) ** 2)) for power in _NOISE_POWERS]
    costs = [
        len(sizes) * np.log(scale + 1e-300) + power * np.log(sizes).sum() + _EVIDENCE * (power > 0)
        for power, scale in zip(_NOISE_POWERS, scales, strict=True)
    ]
    return _NOISE_POWERS[np.argmin(costs)], scales[np.argmin(costs)]
