"""MCI's score: error, plus the depth of the syntax tree, plus the number of constants."""

from typing import Literal

import numpy as np
from pydantic import Field

from srframe.core import Fits, Scorer
from srframe.objective.evidence import length_bound
from srframe.objective.exactness import rounding_loss


class MciScorer(Scorer):
    """Minus the sum of an error and a penalty, in one of three forms.

    - `paper`, its Eq. 1: SSE + depth + constants. The SSE has the target's unit squared, so
      the penalty may dominate or vanish.
    - `released`, what the authors' program computes: SSE + max(0, (depth - 5) / 15).
    - `scale-free`: the description length in nats, with one nat for each level of depth.
    """

    class Settings(Scorer.Settings):
        form: Literal["scale-free", "paper", "released"] = "scale-free"
        tree_penalty: bool = Field(default=True, description="Without it, the error alone counts.")

    def score(self, fits: Fits) -> np.ndarray:
        rows, formulas = fits.batch.rows, list(fits.batch)
        depths = np.array([formula.depth for formula in formulas])
        constants = np.array([len(formula.constants) for formula in formulas]) * rows.group_count
        if not self.settings.tree_penalty:
            depths, constants = 0 * depths, 0 * constants
        if self.settings.form == "scale-free":
            losses = np.maximum(fits.losses, rounding_loss(rows))
            return -length_bound(losses, depths, constants, len(rows))
        # The search sees a sample of the rows, and the paper's sum is over all.
        errors = fits.losses * rows.baseline * len(self.problem) / len(rows)
        if self.settings.form == "paper":
            return -(errors + depths + constants)
        return -(errors + np.maximum(0, (depths - 5) / 15))
