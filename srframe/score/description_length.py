"""Description length: the nats needed to send a formula, its constants and its errors."""

import numpy as np

from srframe.core import Fits, Scorer
from srframe.kernels.effort import EXACT_LOSS
from srframe.objective.evidence import fitted_values, length_bound
from srframe.objective.grammar import form_nats


class DescriptionLength(Scorer):
    """Minus the description length a row, so that a term must save more than it costs."""

    def score(self, fits: Fits) -> np.ndarray:
        batch, rows = fits.batch, len(fits.batch.rows)
        losses = np.maximum(fits.losses, 0.01 * EXACT_LOSS)
        return -length_bound(losses, form_nats(batch), fitted_values(batch), rows) / rows
