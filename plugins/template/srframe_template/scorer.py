import numpy as np
from pydantic import Field

from srframe.core import Fits, Scorer, Settings


class Akaike(Scorer):
    """Minus Akaike's information criterion, with nodes counted as a share of a constant."""

    class Settings(Settings):
        node_cost: float = Field(0.5, ge=0, description="What a node costs; a constant costs 1.")

    def score(self, fits: Fits) -> np.ndarray:
        batch = fits.batch
        parameters = batch.constant_counts + self.settings.node_cost * batch.sizes
        # The floor keeps rounding error from telling exact fits apart.
        return -(len(batch.rows) * np.log(np.maximum(fits.losses, 1e-24)) + 2 * parameters)
