"""Rows whose errors count only through a linear map, as in the weak form of an equation."""

from functools import cached_property

import numpy as np

from srframe.kernels.interpreter import SLOTS
from srframe.kernels.rows import Packed, ResidualMap, Rows
from srframe.kernels.simd import BLOCK, aligned

MOST_RESIDUALS = (SLOTS - 1) * BLOCK


class MappedRows(Rows):
    """The loss is the square norm of `offsets + matrix @ (y - predictions)`.

    It is 1 for the formula 0. Parts of these rows, as `take` gives them, are plain rows.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, matrix: np.ndarray, offsets: np.ndarray):
        if len(offsets) > MOST_RESIDUALS:
            raise ValueError(f"A map may give at most {MOST_RESIDUALS} residuals.")
        super().__init__(X, y)
        self.matrix, self.offsets = matrix, offsets

    @cached_property
    def baseline(self) -> float:
        return self._total(np.zeros(len(self))) or 1.0

    @cached_property
    def key(self) -> int:
        return Rows(self.matrix, self.offsets).key

    @cached_property
    def packed(self) -> Packed:
        packed, count = super().packed, len(self.offsets)
        blocks, residual_blocks = len(packed.target), -(-count // BLOCK)
        padded = np.zeros((residual_blocks * BLOCK, blocks * BLOCK))
        padded[:count, : len(self)] = self.matrix
        matrix = aligned(blocks, residual_blocks, BLOCK, BLOCK)
        matrix[...] = padded.reshape(residual_blocks, BLOCK, blocks, BLOCK).transpose(2, 0, 3, 1)
        offsets = aligned(residual_blocks, BLOCK)
        offsets.ravel()[:count] = self.offsets / np.sqrt(self.baseline)
        return packed._replace(residual_map=ResidualMap(matrix, offsets))

    @np.errstate(all="ignore")
    def _total(self, predictions: np.ndarray) -> float:
        return float(np.sum((self.offsets + self.matrix @ (self.y - predictions)) ** 2))
