"""Fits each pair's constants to its trajectory, for many models at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srframe.expr import Constant, Expression
from srframe_carfollowing.simulator import Simulator, compile_models

_FIRST_DAMPING = 1e-2
_CONVERGED = 1e-9


class Calibrated(NamedTuple):
    constants: np.ndarray  # model x pair x constant
    errors: np.ndarray  # model x pair: the RMS gap error, raised by near misses; inf if undefined


def constants_of(models: Sequence[Expression], pair_count: int) -> np.ndarray:
    """The models' values as model x pair x constant, with NaN for those that have none."""
    width = max((len(model.constants) for model in models), default=0)
    values = np.zeros((len(models), pair_count, width))
    for own, model in zip(values, models, strict=True):
        for place, leaf in enumerate(model.constants):
            own[:, place] = np.nan if leaf.value is None else leaf.value
    return values


def with_constants(model: Expression, constants: np.ndarray) -> Expression:
    return model.with_values(constants.T.tolist())


def fit_trajectories(
    simulator: Simulator,
    models: Sequence[Expression],
    declared: Sequence[Constant],
    iterations: int,
    starts: np.ndarray | None = None,
) -> Calibrated:
    """Bounded Levenberg-Marquardt on the closed-loop gap, with a damping for each pair.

    It starts from `starts`, else the models' own values, else the middle of the bounds, else 1.
    """
    batch = compile_models(models)
    counts = np.array([len(model.constants) for model in models], np.int64)
    low, high = bounds_of(models, declared)
    point = constants_of(models, len(simulator.pairs)) if starts is None else starts
    with np.errstate(all="ignore"):
        middle = np.where(np.isfinite(high - low), (low + high) / 2, 1.0)
        point = np.clip(np.where(np.isnan(point), middle, point), low, high)
        normals = simulator.normals(batch, point, counts * bool(iterations))
        damping = np.full(point.shape[:2], _FIRST_DAMPING)
        live = np.flatnonzero(counts * np.isfinite(normals[..., 0, 0]).any(axis=1))
        for left in range(iterations, 0, -1):
            if not len(live):
                break
            trial = _step(point[live], normals[live], damping[live], low[live], high[live])
            tried = simulator.normals(batch.take(live), trial, counts[live] * (left > 1))
            before, after = _costs(normals[live]), _costs(tried)
            gains = after < before
            point[live] = np.where(gains[..., None], trial, point[live])
            normals[live] = np.where(gains[..., None, None], tried, normals[live])
            damping[live] = np.clip(damping[live] * np.where(gains, 0.2, 8.0), 1e-12, 1e8)
            live = live[(np.abs(after - before) > _CONVERGED * before).any(axis=1)]
    return Calibrated(point, np.sqrt(_costs(normals) / simulator.pairs.simulated.sum(axis=1)))


def calibrate_thoroughly(
    simulator: Simulator,
    model: Expression,
    declared: Sequence[Constant],
    starts: int = 12,
    iterations: int = 60,
) -> Calibrated:
    """For each pair, the best of the model's own values and of starts spread over the bounds."""
    models = [model] * starts
    low, high = bounds_of(models, declared)
    points = constants_of(models, len(simulator.pairs))
    shares = np.random.default_rng(0).random(points.shape)
    with np.errstate(all="ignore"):
        unbounded = np.nan_to_num(points, nan=1.0) * 10 ** (2 * shares - 1)
        drawn = np.where(np.isfinite(high - low), low + shares * (high - low), unbounded)
    points[1:] = drawn[1:]
    found = fit_trajectories(simulator, models, declared, iterations, points)
    best = found.errors.argmin(axis=0), np.arange(points.shape[1])
    return Calibrated(found.constants[best][None], found.errors[best][None])


def bounds_of(
    models: Sequence[Expression], declared: Sequence[Constant]
) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds, as model x 1 x constant."""
    known = {entry.name: (entry.low, entry.high) for entry in declared}
    width = max((len(model.constants) for model in models), default=0)
    bounds = np.zeros((2, len(models), 1, width))
    for item, model in enumerate(models):
        for place, leaf in enumerate(model.constants):
            bounds[:, item, 0, place] = known.get(leaf.name, (-np.inf, np.inf))
    return bounds[0], bounds[1]


def _costs(normals: np.ndarray) -> np.ndarray:
    return np.nan_to_num(normals[..., 0, 0], nan=np.inf, posinf=np.inf)


def _step(
    point: np.ndarray, normals: np.ndarray, damping: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    is_sound = np.isfinite(normals).all(axis=(-2, -1), keepdims=True)
    normals = np.where(is_sound, normals, 0.0)
    slope, curvature = normals[..., 1:, 0], normals[..., 1:, 1:]
    # A constant that presses against its bound is held there.
    is_free = ~(((point <= low) & (slope > 0)) | ((point >= high) & (slope < 0)))
    sizes = np.sqrt(np.diagonal(curvature, axis1=-2, axis2=-1))
    scale = np.where(is_free & (sizes > 1e-100), 1 / sizes, 0.0)
    system = curvature * scale[..., :, None] * scale[..., None, :]
    system += damping[..., None, None] * np.eye(point.shape[-1])
    change = scale * np.linalg.solve(system, (scale * slope)[..., None])[..., 0]
    return np.clip(point - change, low, high)
