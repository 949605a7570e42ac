"""A set of rows and the loss on them, packed in blocks for the kernels."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srframe.errors import InputError
from srframe.expr import Expression, evaluate
from srframe.kernels.batch import Batch, Symbols
from srframe.kernels.simd import BLOCK, aligned

LOSS_SYMBOLS = Symbols(("prediction", "target"))
_TYPICAL_ROWS = 4096


class Packed(NamedTuple):
    """Each group of rows is padded to whole blocks with copies that have no weight."""

    columns: np.ndarray  # block x input x row
    target: np.ndarray  # block x row
    scales: np.ndarray  # block x row: what each residual is multiplied by
    group_starts: np.ndarray  # Each group's first block, and the number of blocks.
    typical: np.ndarray  # The usual size of each input, then of the target.
    softness: float
    loss: np.ndarray  # The nodes of the loss; none for squared error.


def in_blocks(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The rows `order` of a vector or a table, with each block's rows along the last axis."""
    packed = aligned(len(order) // BLOCK, *values.shape[1:], BLOCK)
    if values.ndim == 1:
        packed[...] = values[order].reshape(-1, BLOCK)
    for column in range(values.shape[1] if values.ndim > 1 else 0):
        packed[:, column] = values[:, column][order].reshape(-1, BLOCK)
    return packed


def typical_size(values: np.ndarray) -> float:
    """The median magnitude of the values that are not zero."""
    sizes = np.abs(values[:: len(values) // _TYPICAL_ROWS + 1])
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


class Rows:
    """Rows to fit on. Their loss is 1 for the best constant and 0 for a perfect fit.

    It is the weighted sum of squared errors, or of `loss`, a formula in `prediction` and
    `target`. With `softness` s the errors are those of asinh(value / s), which compares large
    values by their ratio.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        loss: Expression | None = None,
        softness: float = 0.0,
    ) -> None:
        self.X, self.y, self.groups, self.loss, self.softness = X, y, groups, loss, softness
        self.weights = np.ones(len(y)) if weights is None else weights / weights.max()
        self.group_count = 1 if groups is None else int(groups.max()) + 1

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: np.ndarray) -> "Rows":
        groups = None if self.groups is None else self.groups[index]
        rows = Rows(
            self.X[index], self.y[index], self.weights[index], groups, self.loss, self.softness
        )
        rows.group_count = self.group_count
        return rows

    def sample(self, count: int, rng: np.random.Generator) -> "Rows":
        """About `count` rows that cover the data."""
        return self if len(self) <= count else self.take(self.covering(count, rng))

    def covering(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """One random row from each of `count` slices of the target, and the columns' extremes.

        With groups, each gets its share and at least one block.
        """
        if self.groups is not None:
            sizes = np.bincount(self.groups)
            shares = np.maximum(BLOCK, sizes * count // len(self))
            order = np.lexsort((rng.random(len(self)), self.groups))
            rank = np.arange(len(self)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            return np.sort(order[rank < np.repeat(shares, sizes)])
        pool = rng.choice(len(self), min(len(self), 16 * count), replace=False)
        table = np.column_stack([self.y[pool], self.X[pool]])
        ends = np.unique(np.column_stack([table.argmin(0), table.argmax(0)]).ravel()[: count // 4])
        rest = np.setdiff1d(np.arange(len(pool)), ends)
        rest = rest[np.argsort(table[rest, 0], kind="stable")]
        edges = np.linspace(0, len(rest), min(count - len(ends), len(rest)) + 1).astype(int)
        return rng.permutation(pool[np.append(ends, rest[rng.integers(edges[:-1], edges[1:])])])

    def loss_of(self, predictions: np.ndarray) -> float:
        """The loss of predictions for these rows; infinite if any is not finite."""
        loss = self._total(predictions) / self.baseline
        return loss if np.isfinite(loss) and np.isfinite(predictions).all() else np.inf

    @cached_property
    def squared(self) -> "Rows":
        """The same rows and weights under squared error."""
        return Rows(self.X, self.y, self.weights, self.groups)

    @cached_property
    def baseline(self) -> float:
        """What the loss is divided by."""
        centre = np.average(self._linked(self.y), weights=self.weights)
        if self.softness:
            centre = self.softness * np.sinh(centre)
        constants = [centre] if self.loss is None else [centre, np.median(self.y)]
        totals = [self._total(np.full(len(self), value)) for value in constants]
        if not np.isfinite(totals).any():
            raise InputError("The loss is not finite on this data. Check it and the target.")
        # A target that hardly varies is measured against its size.
        least = self._total(self.y + 1e-6 * typical_size(self.y))
        return float(np.nanmax([np.nanmin(totals), least])) or 1.0

    @cached_property
    def key(self) -> int:
        """Tells these rows and this loss from any others, in every process."""
        digest = hashlib.blake2b(f"{self.loss} {self.softness}".encode(), digest_size=7)
        for values in (self.y, self.weights, self.X[:: len(self) // _TYPICAL_ROWS + 1]):
            digest.update(values.tobytes())
        return int.from_bytes(digest.digest())

    @cached_property
    def packed(self) -> Packed:
        groups = np.zeros(len(self), np.int64) if self.groups is None else self.groups
        counts = np.bincount(groups, minlength=self.group_count)
        blocks = -(-counts // BLOCK)
        starts = np.concatenate([[0], np.cumsum(blocks)])
        group = np.repeat(np.arange(len(counts)), blocks * BLOCK)
        rank = np.arange(len(group)) - starts[group] * BLOCK
        first = (np.cumsum(counts) - counts)[group]
        order = np.argsort(groups, kind="stable")[first + rank % counts[group]]
        scales = in_blocks(np.sqrt(self.weights) / np.sqrt(self.baseline), order)
        scales *= (rank < counts[group]).reshape(scales.shape)
        return Packed(
            in_blocks(self.X, order),
            in_blocks(self._linked(self.y), order),
            scales,
            starts,
            np.array([typical_size(column) for column in (*self.X.T, self.y)]),
            float(self.softness),
            Batch.of([] if self.loss is None else [self.loss], LOSS_SYMBOLS).nodes,
        )

    def _linked(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.softness) if self.softness else values

    def _total(self, predictions: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            if self.loss is None:
                return float(self.weights @ (self._linked(predictions) - self._linked(self.y)) ** 2)
            return float(
                self.weights @ evaluate(self.loss, {"prediction": predictions, "target": self.y})
            )
