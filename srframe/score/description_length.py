"""Description length: the nats needed to send a formula, its constants and its errors."""

import numpy as np

from srframe.core import Fits, Scorer

NATS_PER_NODE = 2.0
LEAST_LOSS = 1e-26  # Below it, differences are rounding.


def description_length(
    losses: np.ndarray, costs: np.ndarray, constants: np.ndarray, rows: int
) -> np.ndarray:
    """The length with Gaussian errors of unknown size, up to a term that all formulas share.

    A constant costs the logarithm of its size over its standard error, which grows as the error
    falls: that is what keeps a few rows from being fitted exactly by as many constants.
    """
    losses = np.maximum(losses, LEAST_LOSS)
    spare = np.maximum(rows - constants, 0)
    with np.errstate(invalid="ignore"):
        length = 0.5 * spare * np.log(losses * rows / np.maximum(spare, 1))
    return np.where(
        losses < np.inf, length + 0.5 * constants * np.log(rows) + NATS_PER_NODE * costs, np.inf
    )


class DescriptionLength(Scorer):
    """Minus the description length a row, so that a term must save more than it costs."""

    def score(self, fits: Fits) -> np.ndarray:
        batch, rows = fits.batch, len(fits.batch.rows)
        constants = batch.constant_counts * batch.rows.group_count
        return -description_length(fits.losses, batch.costs, constants, rows) / rows
