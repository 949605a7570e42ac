"""The compiled Calibrator."""

from pydantic import Field

from srframe.core import Batch, Calibrator, Fits
from srframe.kernels import Effort, fit


class LeastSquares(Calibrator):
    """Bounded Levenberg-Marquardt in compiled batches, with linear constants solved exactly."""

    class Settings(Calibrator.Settings):
        starts: int = Field(default=1, ge=1, description="Starts for each expression.")
        iterations: int = Field(default=12, ge=0, description="Steps that every start may take.")
        most_iterations: int = Field(
            default=60, ge=0, description="Steps while the fit still gains fast."
        )
        tolerance: float = Field(
            default=1e-3, ge=0, description="Relative gain that counts as converged."
        )

    def calibrate(self, batch: Batch) -> Fits:
        chosen, context = self.settings, self.context
        most = max(chosen.iterations, chosen.most_iterations)
        effort = Effort(chosen.starts, chosen.iterations, most, float(chosen.tolerance))
        return Fits(*fit(batch, effort, context.options.seed, context.jobs))
