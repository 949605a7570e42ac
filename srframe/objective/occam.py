"""The price of a formula's constants: Laplace's approximation of the Occam factor.

    price = ½ log det(1 + W F W)

F is the Fisher information, and W has each constant's prior width. Most constants are scales,
whose prior is log-uniform, so their widths are in proportion to their values and the price is the
same in any units. The numbers here were tuned on the tuning half of the `lab` suite.
"""

from typing import NamedTuple

import numpy as np

from srframe.kernels import Batch
from srframe.kernels.curvature import Curvature
from srframe.kernels.nodes import ADD, POW, SUB

CONSTANT_NATS = 1.0  # For its sign and its place.
_WIDTH = 3.0  # A scale is unknown within this many factors of e.
# Even a small constant might have moved the curve by this share of its spread.
_LEAST_EFFECT = 0.15
_SPREAD_NATS = 1.0  # For the size of the differences between groups.
_USUAL_EXPONENT = 12.0  # The prior of an exponent is a Student's t, whose scale this sets.


class Prices(NamedTuple):
    nats: np.ndarray
    least_certainty: np.ndarray  # Prior width over standard error, in the least known direction.


class Occam:
    """What the prices depend on besides the noise. `unit` turns losses into squared errors."""

    def __init__(self, batch: Batch, found: Curvature, unit: float) -> None:
        groups, places = batch.rows.group_count, found.places
        self._is_real, self._is_local = places >= 0, found.is_local
        self.constants = self._is_real.sum(axis=1)
        self.fitted = self.constants + self._is_local.sum(axis=1) * (groups - 1)
        values = batch.values_by_group(groups)[places].transpose(0, 2, 1)
        curvatures = np.diagonal(found.normals, axis1=2, axis2=3)
        widths = _prior_widths(batch, found, np.median(np.abs(values), axis=1))
        widths = _WIDTH * np.fmax(widths, _LEAST_EFFECT / np.sqrt(curvatures.sum(axis=1)))
        widths = np.where(self._is_real & (widths < np.inf), widths, 0.0)
        # From here on, each constant is in units of its prior width.
        self._normals = found.normals * widths[:, None, :, None] * widths[:, None, None, :] * unit
        self._spreads = (
            np.nan_to_num(_spreads(values) / widths[:, None], posinf=0) if groups > 1 else None
        )

    def prices(self, shared: np.ndarray, local: np.ndarray) -> Prices:
        """Given the variances that scale the errors of shared and of per-group constants.

        Values that differ between groups come from one distribution. Each costs about the
        logarithm of their spread over its standard error, and their mean is a shared constant.
        """
        nats = CONSTANT_NATS * self.constants
        information = np.nan_to_num(self._normals / local[:, None, None, None], posinf=0, neginf=0)
        if self._spreads is not None:
            groups, eye = information.shape[1], np.eye(information.shape[2])
            errors = 1 / np.diagonal(information, axis1=2, axis2=3)
            # A part of the spread that is seen is only the values' own errors.
            spreads = np.sqrt(np.fmax(self._spreads**2 - errors, self._spreads**2 / 4))
            crossed = information * (spreads * self._is_local[:, None])[..., None]
            own = np.nan_to_num(crossed * (spreads * self._is_local[:, None])[..., None, :])
            own = own + eye * (1 + 1e-12 * np.abs(own))
            nats = nats + 0.5 * np.linalg.slogdet(own)[1].sum(axis=1)
            nats += (0.5 * (groups - 1) + _SPREAD_NATS) * self._is_local.sum(axis=1)
            information = information - crossed.swapaxes(2, 3) @ np.linalg.solve(own, crossed)
        total = np.nan_to_num(
            information.sum(axis=1) * (local / shared)[:, None, None], posinf=0, neginf=0
        )
        certainties = np.maximum(np.linalg.eigvalsh(total), 0)[:, ::-1]
        least = np.where(self._is_real, certainties, np.inf).min(axis=1)
        return Prices(
            nats + 0.5 * np.log1p(certainties * self._is_real).sum(axis=1), np.sqrt(least)
        )


def _prior_widths(batch: Batch, found: Curvature, sizes: np.ndarray) -> np.ndarray:
    above = batch.parents[found.places]
    codes = np.where(above < 0, -1, batch.nodes["code"][above])
    # An offset such as the 2008 of (year - 2008) is only as uncertain as the data is wide.
    lows, highs = found.lows[above], found.highs[above]
    reach = np.maximum(np.maximum(np.abs(lows), np.abs(highs)), highs - lows)
    widths = np.where((codes == ADD) | (codes == SUB), np.minimum(sizes, reach), sizes)
    is_exponent = (codes == POW) & (above == found.places + 1)
    return np.where(is_exponent, 0.6 * (1 + sizes**2 / _USUAL_EXPONENT) ** 2, widths)


def _spreads(values: np.ndarray) -> np.ndarray:
    """How far each group's value might have been from the others: in proportion, if of one sign."""
    in_proportion = np.abs(values) * np.log(np.abs(values)).std(axis=1, ddof=1, keepdims=True)
    has_one_sign = (values.min(axis=1) > 0) | (values.max(axis=1) < 0)
    return np.where(has_one_sign[:, None], in_proportion, values.std(axis=1, ddof=1, keepdims=True))
