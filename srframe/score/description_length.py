"""Description length: the nats needed to send a formula, its constants and its errors."""

import numpy as np

from srframe.core import Batch, Fits, Scorer
from srframe.kernels.nodes import NUMBER

NATS_PER_NODE = 2.5  # A choice among about a dozen symbols.
# Where the errors are misfit and not noise, a node need not be proved, only be of use.
NATS_PER_USEFUL_NODE = 0.5
_ROUNDING_LOSS = 1e-26


def description_length(
    losses: np.ndarray, costs: np.ndarray, constants: np.ndarray, rows: int
) -> np.ndarray:
    """The length with Gaussian errors of unknown size, up to a term that all formulas share.

    A constant costs the logarithm of its size over its standard error, which grows as the error
    falls: that is what keeps a few rows from being fitted exactly by as many constants.
    """
    spare = np.maximum(rows - constants, 0)
    with np.errstate(all="ignore"):
        length = 0.5 * spare * np.log(losses * (rows / np.maximum(spare, 1)))
    return np.where(
        losses < np.inf, length + 0.5 * constants * np.log(rows) + NATS_PER_NODE * costs, np.inf
    )


def costs_with_numbers(batch: Batch) -> np.ndarray:
    """A fixed number such as 4.5 was picked from many, which is a kind of fitting too."""
    places = np.flatnonzero(batch.nodes["code"] == NUMBER)
    sizes, extras = np.abs(batch.nodes["value"][places]), np.zeros(len(batch.nodes))
    is_odd = (sizes != 1) & (sizes != 2) & (sizes != 0.5)
    extras[places] = is_odd * (0.6 + 0.6 * (sizes % 1 > 0) + 0.6 * (sizes > 4))
    return batch.costs + batch.sum_nodes(extras)


def free_values(batch: Batch) -> np.ndarray:
    """How many numbers were fitted in each expression."""
    if batch.group_values is None:
        return batch.constant_counts
    is_per_group = np.ptp(batch.group_values, axis=1) > 0
    return batch.constant_counts + batch.sum_nodes(is_per_group) * (batch.rows.group_count - 1)


class DescriptionLength(Scorer):
    """Minus the description length a row, so that a term must save more than it costs."""

    def score(self, fits: Fits) -> np.ndarray:
        batch, losses = fits.batch, np.maximum(fits.losses, _ROUNDING_LOSS)
        return -description_length(
            losses, costs_with_numbers(batch), free_values(batch), len(batch.rows)
        ) / len(batch.rows)
