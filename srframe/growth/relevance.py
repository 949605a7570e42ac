"""Which of many inputs have to do with what a formula leaves unexplained."""

import numpy as np

_LEAST_SIGMAS = 2.5


class Screen:
    """Rank correlations of the columns, and of their distances from the middle, with errors."""

    def __init__(self, columns: np.ndarray) -> None:
        ranks = _scaled_ranks(columns)
        self._features = np.hstack([ranks, _scaled_ranks(np.abs(ranks))]).T.astype(np.float32)

    def suspects(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The columns that go with the errors more than by chance, the clearest first.

        A missing term shows in the errors, a missing factor in the relative errors, and an input
        that only acts together with another in their sizes.
        """
        errors = y - predictions
        relative = errors / predictions
        signals = _scaled_ranks(np.column_stack([errors, relative, np.abs(relative)]))
        correlations = np.abs(self._features @ signals.astype(np.float32)).max(axis=1)
        sigmas = correlations.reshape(2, -1).max(axis=0) * np.sqrt(len(y))
        order = np.argsort(-sigmas, kind="stable")
        return order[sigmas[order] > _LEAST_SIGMAS]


def _scaled_ranks(columns: np.ndarray) -> np.ndarray:
    """Each column's ranks, centred and of unit length. Equal values share a rank."""
    ranks = np.empty(columns.shape)
    for place, (column, ordered) in enumerate(zip(columns.T, np.sort(columns.T), strict=True)):
        ranks[:, place] = ordered.searchsorted(column) + ordered.searchsorted(column, "right")
    ranks -= ranks.mean(axis=0)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1.0)
