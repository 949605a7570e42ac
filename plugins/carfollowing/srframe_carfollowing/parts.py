"""The plugin's Calibrator and Scorer."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from srframe.core import Batch, Calibrator, Context, Fits
from srframe.errors import InputError
from srframe.expr import Expression
from srframe.kernels import Effort, fit
from srframe.score.reward import RewardScorer
from srframe_carfollowing.calibration import (
    calibrate_thoroughly,
    constants_of,
    fit_trajectories,
    with_constants,
)
from srframe_carfollowing.models import CLASSICS, INPUT_NAMES
from srframe_carfollowing.pairs import DEFAULT_STEP, read_pairs
from srframe_carfollowing.simulator import Simulator, compile_models

_CONVERGING_STEPS = 100
_NEARLY_EXACT = 1e-4
_GRACE = 3000  # Candidates.
_ROUNDING = 1e-22  # Losses below this are equal, so that the shorter model wins.


class PairCalibrator(Calibrator):
    """Fits every constant anew for each pair, to its accelerations or to its gap in closed loop.

    On trajectories a loss is the square of the mean gap RMSE over the gap's mean deviation.
    """

    class Settings(Calibrator.Settings):
        pairs: str | None = Field(
            default=None, description="The pair table that the problem comes from."
        )
        step: float = Field(
            default=DEFAULT_STEP, gt=0, description="Seconds that rows are averaged over."
        )
        objective: Literal["trajectory", "one-step"] = "trajectory"
        max_constants: int = Field(default=5, ge=0, description="Most constants a pair; IDM has 5.")
        rough_steps: int = Field(default=3, ge=0, description="Steps of the fit for every model.")
        fine_steps: int = Field(
            default=20, ge=0, description="Further steps for the best of a batch."
        )
        fine_share: float = Field(default=0.06, gt=0, le=1, description="The share that gets them.")

    def setup(self) -> None:
        problem, path = self.problem, self.settings.pairs
        if path is None or problem.names != INPUT_NAMES or problem.groups is None:
            raise InputError(
                "This pipeline needs whole trajectories. Run: srframe-carfollowing search PAIRS.csv"
            )
        pairs = read_pairs(path, self.settings.step).named(problem.group_labels)
        self.simulator = self.context.service("pairs", lambda c: Simulator(pairs, c.jobs))
        self._exact_since: int | None = None

    def calibrate(self, batch: Batch) -> Fits:
        """A rough fit of every model, and a fine one of those that it shows to be best."""
        chosen = self.settings
        fits = self._fit(batch, chosen.rough_steps)
        best = np.argsort(fits.losses, kind="stable")[: math.ceil(chosen.fine_share * len(batch))]
        fits = fits.replaced(best, self._fit(fits.batch.take(best), chosen.fine_steps))
        # A true model can be kept from an exact fit by a single pair in a local minimum.
        best = np.argsort(fits.losses, kind="stable")[:1]
        if len(best) and _ROUNDING < fits.losses[best[0]] < _NEARLY_EXACT:
            fits = fits.replaced(best, self.polish(fits.batch.take(best)))
        self._stop_some_time_after_an_exact_fit(fits)
        return fits

    def polish(self, batch: Batch) -> Fits:
        if self.settings.objective == "one-step":
            return self._fit(batch, _CONVERGING_STEPS)
        models = list(batch)
        found = {
            item: calibrate_thoroughly(self.simulator, models[item], self.problem.constants, 4, 30)
            for item in self._small_enough(models)
        }
        fits = {item: (own.constants[0], own.errors[0]) for item, own in found.items()}
        return self._fits(batch, models, fits)

    def _stop_some_time_after_an_exact_fit(self, fits: Fits) -> None:
        """The first exact model often has a spare constant, and a shorter one follows soon."""
        budget = self.context.budget
        if self._exact_since is None and (fits.losses <= _ROUNDING).any():
            self._exact_since = budget.candidates
        if self._exact_since is not None and budget.candidates >= self._exact_since + _GRACE:
            budget.stop("exact")

    def _fit(self, batch: Batch, steps: int) -> Fits:
        models, context = list(batch), self.context
        kept = self._small_enough(models)
        if self.settings.objective == "one-step":
            effort = Effort(1, 2 * steps, 4 * steps, 1e-3 if steps < _CONVERGING_STEPS else 1e-14)
            fitted, losses = fit(batch, effort, context.options.seed, context.jobs)
            losses = np.maximum(losses, _ROUNDING)
            return Fits(fitted, np.where(np.isin(np.arange(len(batch)), kept), losses, np.inf))
        starts = self._starts(batch.take(np.array(kept, np.int64)), [models[i] for i in kept])
        found = fit_trajectories(self.simulator, starts, self.problem.constants, steps)
        return self._fits(batch, models, dict(zip(kept, zip(*found, strict=True), strict=True)))

    def _small_enough(self, models: list[Expression]) -> list[int]:
        most = self.settings.max_constants
        return [item for item, model in enumerate(models) if len(model.constants) <= most]

    def _starts(self, batch: Batch, models: list[Expression]) -> list[Expression]:
        """A constant with no bounds has no middle to start from, so it takes its one-step fit."""
        bounded = {entry.name for entry in self.problem.constants}

        def is_loose(leaf: Expression) -> bool:
            return leaf.value is None and leaf.name not in bounded

        loose = [i for i, m in enumerate(models) if any(map(is_loose, m.constants))]
        fitted = fit(batch.take(np.array(loose, np.int64)), Effort(), jobs=self.context.jobs)[0]
        replaced = dict(zip(loose, fitted, strict=True))
        return [replaced.get(item, model) for item, model in enumerate(models)]

    def _fits(
        self,
        batch: Batch,
        models: list[Expression],
        found: dict[int, tuple[np.ndarray, np.ndarray]],
    ) -> Fits:
        pairs, losses = self.simulator.pairs, np.full(len(batch), np.inf)
        for item, (constants, errors) in found.items():
            models[item], losses[item] = with_constants(models[item], constants), errors.mean()
        with np.errstate(over="ignore"):
            losses = np.maximum((losses / pairs.spread(pairs.gap)) ** 2, _ROUNDING)
        return Fits(Batch.of(models, batch.symbols).on(batch.rows), losses)


class ClosedLoopScorer(RewardScorer):
    """SR-LLM's reward, with the fit taken from driving and the three classics as anchors.

    The fit is the mean of 1/(1 + RMSE/deviation) for gap and for speed, weighted by
    `gap_weight`. A pair in which the model collides counts as 0.
    """

    class Settings(RewardScorer.Settings):
        fit_weight: float = Field(default=0.97, ge=0)
        similarity_weight: float = Field(default=0.01, ge=0)
        complexity_weight: float = Field(default=0.02, ge=0)
        gap_weight: float = Field(default=0.8, ge=0, le=1, description="The rest is the speed's.")
        anchors: tuple[str, ...] = Field(default=tuple(CLASSICS.values()))

    def fit_terms(self, fits: Fits) -> np.ndarray:
        simulator, weight = self.context.service("pairs", _no_pairs), self.settings.gap_weight
        pairs, terms = simulator.pairs, np.zeros(len(fits))
        valid = np.flatnonzero(np.isfinite(fits.losses))
        # Whole trajectories are large, so a few models drive at a time.
        for items in np.array_split(valid, len(valid) // 32 + 1):
            models = list(fits.batch.take(items))
            gap, speed = simulator.run(compile_models(models), constants_of(models, len(pairs)))
            with np.errstate(all="ignore"):
                closeness = weight / (1 + pairs.rms(gap - pairs.gap) / pairs.spread(pairs.gap))
                error = pairs.rms(speed - pairs.speed) / pairs.spread(pairs.speed)
                closeness += (1 - weight) / (1 + error)
                is_safe = ((gap > 0) | ~pairs.observed).all(axis=-1)
            terms[items] = np.where(is_safe, np.nan_to_num(closeness), 0.0).mean(axis=-1)
        return terms


def _no_pairs(_: Context) -> Simulator:
    raise InputError("The closed-loop Scorer needs the plugin's Calibrator, which has the pairs.")
