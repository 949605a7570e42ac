"""SR-LLM's Calibrator: a short local fit, then a global one for what passes a gate."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from srframe.calibrate.scipy_objective import ScipyObjective
from srframe.core import Batch, Calibrator, Fits
from srframe.expr import MAX_CONSTANTS, MAX_NODES
from srframe.kernels import EVALUATE_ONLY, fit
from srframe.kernels.effort import EXACT_LOSS

_MOST_SQP_COORDINATES = 64  # SLSQP is cubic in them; many groups go to L-BFGS-B instead.


class TwoStage(Calibrator):
    """Short L-BFGS-B, a relative gate, then DIRECT and SQP. The best point of all is kept."""

    class Settings(Calibrator.Settings):
        iterations: int = Field(default=20, ge=1, description="L-BFGS-B steps in the first stage.")
        gate: float = Field(
            default=0.2, ge=0, description="Relative loss that earns the second stage."
        )
        direct_iterations: int = Field(default=20, ge=1, description="Rounds of DIRECT.")
        sqp_iterations: int = Field(default=400, ge=1, description="SLSQP steps.")
        reach: float = Field(
            default=10, gt=0, description="DIRECT's range without bounds, in starts."
        )

    def calibrate(self, batch: Batch) -> Fits:
        started, losses = fit(batch, EVALUATE_ONLY, self.context.options.seed, self.context.jobs)
        values = started.values_by_group(batch.rows.group_count)
        counts, budget = batch.constant_counts, self.context.budget
        has_start = started.sum_nodes(np.isnan(started.nodes["value"])) == 0
        is_in_limits = (counts <= MAX_CONSTANTS) & (batch.sizes <= MAX_NODES)
        with np.errstate(all="ignore"):
            for item in np.flatnonzero((counts > 0) & has_start & is_in_limits).tolist():
                # A batch can take many seconds. What is left of it stays at its starts.
                if budget.stop_reason or not budget.seconds_left:
                    break
                objective = ScipyObjective(started, item, values)
                self._first_stage(objective)
                if EXACT_LOSS < objective.best_loss < self.settings.gate:
                    self._second_stage(objective)
                if objective.best_loss < losses[item]:
                    losses[item] = objective.best_loss
                    objective.write_best()
        by_group = values if batch.rows.group_count > 1 else None
        return Fits(replace(started, group_values=by_group), losses)

    def _first_stage(self, objective: ScipyObjective) -> None:
        _descend(objective, objective.best, "L-BFGS-B", self.settings.iterations, 1e-6)

    def _second_stage(self, objective: ScipyObjective) -> None:
        from scipy.optimize import direct

        # DIRECT searches one value a constant, whatever the number of groups.
        spread, reach = objective.constant_of, self.settings.reach
        low, high = (bound[: spread.max() + 1] for bound in (objective.low, objective.high))
        low = np.where(np.isfinite(low), low, np.minimum(high, 0) - reach)
        high = np.where(np.isfinite(high), high, np.maximum(low, 0) + reach)
        starts, is_free, point = [objective.best], low < high, low.copy()

        def shared_loss(free: np.ndarray) -> float:
            point[is_free] = free
            return objective.loss(point[spread])

        if is_free.any():
            box = list(zip(low[is_free], high[is_free], strict=True))
            rounds = self.settings.direct_iterations
            point[is_free] = direct(shared_loss, box, maxiter=rounds, eps=1e-4).x
            starts.append(point[spread])
        method = "SLSQP" if len(spread) <= _MOST_SQP_COORDINATES else "L-BFGS-B"
        for start in starts:
            _descend(objective, start, method, self.settings.sqp_iterations, 1e-16)


def _descend(
    objective: ScipyObjective, start: np.ndarray, method: str, steps: int, gain: float
) -> None:
    from scipy.optimize import Bounds, minimize

    is_bounded = np.isfinite([objective.low, objective.high]).any()
    minimize(
        objective.loss_and_gradient,
        start,
        jac=True,
        method=method,
        bounds=Bounds(objective.low, objective.high) if is_bounded else None,
        options={"maxiter": steps, "ftol": gain},
    )
