"""The compiled fit for every candidate, and more effort for the promising few."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from srframe.calibrate.least_squares import LeastSquares
from srframe.calibrate.two_stage import TwoStage
from srframe.core import Batch, Fits
from srframe.kernels import Effort, fit
from srframe.kernels.effort import EXACT_LOSS


class Screened(LeastSquares):
    """Least squares for all, more starts for the best of a batch, two-stage for a new record."""

    class Settings(LeastSquares.Settings):
        retried_share: float = Field(
            default=0.02, ge=0, le=1, description="The share given more starts."
        )
        retries: int = Field(default=4, ge=1, description="Starts for each of those.")
        record_ratio: float = Field(
            default=0.5,
            ge=0,
            description="Two-stage takes a loss under this share of its last one.",
        )
        two_stage: TwoStage.Settings = Field(default_factory=TwoStage.Settings)

    def setup(self) -> None:
        self._two_stage = TwoStage(self.context, self.settings.two_stage)
        self._bar = self.settings.two_stage.gate

    def calibrate(self, batch: Batch) -> Fits:
        chosen, context = self.settings, self.context
        fits = super().calibrate(batch)
        ranked = np.argsort(fits.losses, kind="stable")
        ranked = ranked[np.isfinite(fits.losses[ranked]) & (batch.constant_counts[ranked] > 0)]
        best = ranked[: math.ceil(chosen.retried_share * len(batch))]
        if not len(best) or fits.losses[best[0]] < EXACT_LOSS:
            return fits
        effort = Effort(starts=1 + chosen.retries)
        retried = fit(fits.batch.take(best), effort, context.options.seed, context.jobs)
        fits = _with_better(fits, best, Fits(*retried))
        leader = best[[fits.losses[best].argmin()]]
        if EXACT_LOSS < fits.losses[leader[0]] < self._bar:
            fits = _with_better(fits, leader, self._two_stage.calibrate(fits.batch.take(leader)))
            self._bar = chosen.record_ratio * float(fits.losses[leader[0]])
        return fits

    def state(self) -> dict[str, Any]:
        return {"bar": self._bar}

    def restore(self, state: dict[str, Any]) -> None:
        self._bar = state["bar"]


def _with_better(fits: Fits, items: np.ndarray, refits: Fits) -> Fits:
    """`fits`, with each of `items` replaced by its refit if that has a lower loss."""
    gained = np.flatnonzero(refits.losses < fits.losses[items])
    return fits.replaced(items[gained], Fits(refits.batch.take(gained), refits.losses[gained]))
