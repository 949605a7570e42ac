"""The plugin's Calibrator and Scorer."""

from typing import Literal

import numpy as np
from pydantic import Field

from srframe.core import Batch, Calibrator, Context, Fits, Settings
from srframe.errors import InputError
from srframe.expr import Expression
from srframe.kernels import CONVERGE, Effort, fit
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


class PairCalibrator(Calibrator):
    """Fits every constant anew for each pair, to its accelerations or to its gap in closed loop.

    On trajectories a loss is the square of the mean gap RMSE over the gap's mean deviation.
    """

    class Settings(Settings):
        pairs: str | None = Field(None, description="The pair table that the problem comes from.")
        step: float = Field(DEFAULT_STEP, gt=0, description="Seconds that rows are averaged over.")
        objective: Literal["trajectory", "one-step"] = "trajectory"
        max_constants: int = Field(5, ge=0, description="Most constants a pair; IDM has 5.")
        rough_steps: int = Field(3, ge=0, description="Steps on trajectories for every model.")
        fine_steps: int = Field(12, ge=0, description="Further steps for the best of a batch.")
        fine_share: float = Field(0.1, gt=0, le=1, description="The share that gets them.")

    def setup(self) -> None:
        problem, path = self.problem, self.settings.pairs
        if path is None or problem.names != INPUT_NAMES or problem.groups is None:
            raise InputError(
                "This pipeline needs whole trajectories. Run: srframe-carfollowing search PAIRS.csv"
            )
        pairs = read_pairs(path, self.settings.step).named(problem.group_labels)
        self.simulator = Simulator(pairs, self.context.jobs)

    def calibrate(self, batch: Batch) -> Fits:
        chosen, declared = self.settings, self.problem.constants
        models = list(batch)
        kept = self._small_enough(models)
        if chosen.objective == "one-step":
            return self._one_step(batch, kept, Effort(starts=2))
        starts = self._starts(batch.take(kept), [models[item] for item in kept])
        constants, errors = fit_trajectories(self.simulator, starts, declared, chosen.rough_steps)
        best = np.argsort(errors.mean(axis=1))[: int(np.ceil(chosen.fine_share * len(kept)))]
        constants[best], errors[best] = fit_trajectories(
            self.simulator,
            [starts[item] for item in best],
            declared,
            chosen.fine_steps,
            constants[best],
        )
        return self._fits(
            batch, models, dict(zip(kept, zip(constants, errors, strict=True), strict=True))
        )

    def polish(self, batch: Batch) -> Fits:
        models = list(batch)
        kept = self._small_enough(models)
        if self.settings.objective == "one-step":
            return self._one_step(batch, kept, CONVERGE)
        found = {}
        for item in kept:
            (constants,), (errors,) = calibrate_thoroughly(
                self.simulator, models[item], self.problem.constants, starts=4, iterations=30
            )
            found[item] = constants, errors
        return self._fits(batch, models, found)

    def _small_enough(self, models: list[Expression]) -> list[int]:
        most = self.settings.max_constants
        return [item for item, model in enumerate(models) if len(model.constants) <= most]

    def _one_step(self, batch: Batch, kept: list[int], effort: Effort) -> Fits:
        fitted, losses = fit(batch, effort, self.context.options.seed, self.context.jobs)
        return Fits(fitted, np.where(np.isin(np.arange(len(batch)), kept), losses, np.inf))

    def _starts(self, batch: Batch, models: list[Expression]) -> list[Expression]:
        """A constant with no bounds has no middle to start from, so it takes its one-step fit."""
        bounded = {entry.name for entry in self.problem.constants}
        loose = [i for i, m in enumerate(models) if any(c.name not in bounded for c in m.constants)]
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
            losses = (losses / pairs.spread(pairs.gap)) ** 2
        return Fits(Batch.of(models, batch.symbols).on(batch.rows), losses)


class ClosedLoopScorer(RewardScorer):
    """SR-LLM's reward, with the fit taken from driving and the three classics as anchors.

    The fit is the mean of 1/(1 + RMSE/deviation) for gap and for speed, weighted by
    `gap_weight`. A pair in which the model collides counts as 0.
    """

    class Settings(RewardScorer.Settings):
        fit_weight: float = Field(0.97, ge=0)
        similarity_weight: float = Field(0.01, ge=0)
        complexity_weight: float = Field(0.02, ge=0)
        gap_weight: float = Field(0.8, ge=0, le=1, description="The rest is the speed's.")
        anchors: tuple[str, ...] = Field(tuple(CLASSICS.values()))

    def fit_terms(self, fits: Fits) -> np.ndarray:
        simulator, weight = _simulator_of(self.context), self.settings.gap_weight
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


def _simulator_of(context: Context) -> Simulator:
    calibrator = context.parts["calibrator"]
    if not isinstance(calibrator, PairCalibrator):
        raise InputError(
            "The closed-loop Scorer needs the plugin's Calibrator, which has the pairs."
        )
    return calibrator.simulator
