"""The parts that pass another tool's answer through the engine unchanged."""

import contextlib
import io
import math
import warnings
from importlib import import_module
from typing import ClassVar

import numpy as np

from srframe.core import Batch, Calibrator, Fits, Proposer, Scored
from srframe.expr import Expression, variable
from srframe_peers.contest import Contest


class Peer(Proposer):
    """Spends the whole budget in `search` of `module`, and proposes the one answer."""

    module: ClassVar[str]
    is_float32: ClassVar[bool] = False
    # A tool that fits no constants could not undo a rescaling, so it gets one only in need.
    fits_constants: ClassVar[bool] = True
    handles_constraints = True

    def setup(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            self._search = import_module(self.module).search
        self._candidates = 0

    def propose(self) -> list[Expression] | None:
        if self._candidates:
            return None
        problem, context, budget = self.problem, self.context, self.context.budget
        *x_scales, y_scale = (self._scale(values) for values in (*problem.X.T, problem.y))
        units = [*(problem.dimensions[name] for name in problem.names), problem.target_dimension]
        start = budget.seconds
        contest = Contest(
            problem.X / x_scales,
            problem.y / y_scale,
            context.operators,
            budget.seconds_left,
            budget.candidates_left,
            context.options.seed,
            context.jobs,
            np.array(units) if problem.strict_units else None,
            lambda: budget.seconds - start,
        )
        answer = self._search(contest, self.settings)
        self._candidates = answer.candidates
        if self.is_float32:
            context.notes["float32"] = True
        if answer.exact_after is not None:
            context.notes["exact_after"] = list(answer.exact_after)
        columns = {
            theirs: variable(ours) if scale == 1 else variable(ours) / scale
            for theirs, ours, scale in zip(contest.names, problem.names, x_scales, strict=True)
        }
        formula = answer.formula.substitute(columns)
        return [formula if y_scale == 1 else y_scale * formula]

    def observe(self, results: Scored) -> None:
        self.context.budget.spend(self._candidates - 1, self._candidates - 1)

    def state(self) -> dict:
        return {"candidates": self._candidates}

    def restore(self, state: dict) -> None:
        self._candidates = state["candidates"]

    def _scale(self, values: np.ndarray) -> float:
        """A power of ten. Only multiplying keeps products and powers as they are."""
        size = float(np.median(np.abs(values))) or 1.0
        low, high = (0.2, 20) if self.fits_constants else (0.02, 500)
        return 1.0 if low < size < high else 10.0 ** round(math.log10(size))


class AsFound(Calibrator):
    """Measures a formula, whatever its size, and leaves its numbers alone."""

    def calibrate(self, batch: Batch) -> Fits:
        rows, predict = batch.rows, self.problem.predict
        return Fits(batch, np.array([rows.loss_of(predict(formula, rows)) for formula in batch]))

    polish = calibrate
