"""Judges models on pairs: each is calibrated anew for every pair, then drives in closed loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.expr import Constant, Expression, canonical, constant
from srframe_carfollowing.calibration import calibrate_thoroughly
from srframe_carfollowing.models import CONSTANTS
from srframe_carfollowing.pairs import Pairs
from srframe_carfollowing.simulator import Simulator, compile_models

_STARTS = 24


@dataclass(frozen=True, eq=False)
class Verdict:
    """The arrays have a row for each pair."""

    model: Expression
    constants: np.ndarray
    gap: np.ndarray
    speed: np.ndarray
    gap_errors: np.ndarray
    speed_errors: np.ndarray
    collides: np.ndarray

    def summary(self) -> dict[str, Any]:
        return {
            "formula": str(min(self.model, canonical(self.model), key=lambda form: form.size)),
            "constants": len(self.model.constants),
            "gap_rmse": float(self.gap_errors.mean()),
            "speed_rmse": float(self.speed_errors.mean()),
            "collisions": int(self.collides.sum()),
        }


def compare(
    models: Mapping[str, Expression],
    pairs: Pairs,
    declared: Sequence[Constant] = CONSTANTS,
    jobs: int = 1,
) -> dict[str, Verdict]:
    """Every model gets the same starts, iterations and bounds."""
    simulator, verdicts = Simulator(pairs, jobs), {}
    for name, model in models.items():
        form = model.transform(lambda n: constant(n.name) if n.op == "constant" else n)
        start = model.with_values(_typical(leaf.value) for leaf in model.constants)
        constants = calibrate_thoroughly(simulator, start, declared, _STARTS).constants
        (gap,), (speed,) = simulator.run(compile_models([form]), constants)
        verdicts[name] = Verdict(
            form,
            constants[0],
            gap,
            speed,
            pairs.rms(gap - pairs.gap),
            pairs.rms(speed - pairs.speed),
            (~(gap > 0) & pairs.observed).any(axis=1),
        )
    return verdicts


def _typical(values: Any) -> float | None:
    """One start for other pairs than those that a constant was fitted on."""
    return None if values is None else float(np.median(values))
