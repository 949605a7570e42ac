"""A set of rows and the loss on them, packed in blocks for the kernels."""

import hashlib
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from srframe.errors import InputError
from srframe.expr import Expression, evaluate
from srframe.kernels.encoding import Symbols, encode
from srframe.kernels.simd import BLOCK, aligned
from srframe.links import IDENTITY, Kind, Link

LOSS_SYMBOLS = Symbols(("prediction", "target"))
_TYPICAL_ROWS = 4096
_LEAST_GROUPS = 12


class ResidualMap(NamedTuple):
    """Turns the rows' errors into other residuals: `offsets` plus `matrix` times the errors."""

    matrix: np.ndarray  # block of rows x block of residuals x row x residual
    offsets: np.ndarray  # block of residuals x residual


class Packed(NamedTuple):
    """Each group of rows is padded to whole blocks with copies that have no weight."""

    columns: np.ndarray  # block x input x row
    target: np.ndarray  # block x row
    scales: np.ndarray  # block x row: what each residual is multiplied by
    group_starts: np.ndarray  # Each group's first block, and the number of blocks.
    typical: np.ndarray  # The usual size of each input, then of the target.
    link: int
    softness: float
    loss: np.ndarray  # The nodes of the loss; none for squared error.
    least_losses: np.ndarray  # block x row: the lowest value that the loss can have
    is_linear: bool  # Whether the residual is the difference of the target and the prediction.
    residual_map: ResidualMap | None = None  # Kernels are compiled apart for rows that have one.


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

    It is the weighted sum of squared errors on the scale of `link`, or of `loss`, a formula in
    `prediction` and `target`. `weights` are at most 1, and `weight_unit` times them are the given.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        loss: Expression | None = None,
        link: Link = IDENTITY,
    ) -> None:
        self.X, self.y, self.groups, self.loss, self.link = X, y, groups, loss, link
        self.weight_unit = 1.0 if weights is None else float(weights.max())
        self.weights = np.ones(len(y)) if weights is None else weights / self.weight_unit
        self.group_count = 1 if groups is None else int(groups.max()) + 1

    def __len__(self) -> int:
        return len(self.y)

    def replace(self, **changes: Any) -> "Rows":
        """A copy with other arguments. Weights are in this one's unit."""
        own = {
            name: getattr(self, name) for name in ("X", "y", "weights", "groups", "loss", "link")
        }
        rows = Rows(**own | changes)
        rows.weight_unit *= self.weight_unit
        if rows.groups is not None:
            rows.group_count = self.group_count
        return rows

    def take(self, index: np.ndarray) -> "Rows":
        groups = None if self.groups is None else self.groups[index]
        return self.replace(
            X=self.X[index], y=self.y[index], weights=self.weights[index], groups=groups
        )

    def sample(self, count: int, rng: np.random.Generator) -> "Rows":
        """About `count` rows that cover the data. Of very many groups, a few stand for all."""
        most_groups = max(count // BLOCK, _LEAST_GROUPS)
        rows = self if self.group_count <= 2 * most_groups else self.of_groups(most_groups, rng)
        return rows if len(rows) <= count else rows.take(rows.covering(count, rng))

    def of_groups(self, count: int, rng: np.random.Generator) -> "Rows":
        """The rows of so many random groups, numbered anew."""
        if self.groups is None or self.group_count <= count:
            return self
        chosen = np.isin(self.groups, self.some_groups(count, rng))
        return self.take(np.flatnonzero(chosen)).renumbered()

    def some_groups(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random ones, by preference large."""
        sizes = np.bincount(np.zeros(1, int) if self.groups is None else self.groups)
        return np.argsort(-sizes * rng.uniform(0.7, 1, len(sizes)))[:count]

    def renumbered(self) -> "Rows":
        """Without the groups that have no rows."""
        if self.groups is None:
            return self
        present, groups = np.unique(self.groups, return_inverse=True)
        rows = self.replace(groups=groups)
        rows.group_count = len(present)
        return rows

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

    def cells(self, across_groups: bool = False) -> np.ndarray:
        """A number for each row, which replicates share: rows with equal inputs."""
        table = self.X if self.groups is None or across_groups else np.c_[self.X, self.groups]
        if len(np.unique(table[:, 0])) == len(table):
            return np.arange(len(table))
        return np.unique(table, axis=0, return_inverse=True)[1].ravel()

    def loss_of(self, predictions: np.ndarray) -> float:
        """The loss of predictions for these rows; infinite if any is not finite."""
        loss = self._total(predictions) / self.baseline
        return loss if np.isfinite(loss) and np.isfinite(predictions).all() else np.inf

    @property
    def is_reweighted(self) -> bool:
        """Whether a fit needs a fair start, which it can get on `squared`."""
        return self.loss is not None or self.link.is_discrete

    @cached_property
    def squared(self) -> "Rows":
        """The same rows under a squared error, whose linear constants can be solved exactly."""
        if self.link.kind == Kind.LOGIT:
            return self.replace(y=4 * self.y - 2, link=IDENTITY)  # The first Newton step from 0.
        shifted = self.y + np.mean(self.y) / 4 if self.link.is_discrete else self.y
        scales = self.link.derivative(shifted)
        weights = self.weights * (scales / scales.max()) ** 2
        return self.replace(weights=weights, loss=None, link=IDENTITY)

    @cached_property
    def baseline(self) -> float:
        """What the loss is divided by."""
        constants = [self.link.best_constant(self.y, self.weights)]
        if self.loss is not None:
            constants += [float(np.median(self.y))]
        totals = [self._total(np.full(len(self), value)) for value in constants]
        if not np.isfinite(totals).any():
            raise InputError("The loss is not finite on this data. Check it and the target.")
        if np.ptp(self.y) or self.link.is_discrete:
            return float(np.nanmin(totals)) or 1.0
        # A target that does not vary is measured against its size.
        return self._total(self.y + 1e-6 * typical_size(self.y)) or 1.0

    @cached_property
    def key(self) -> int:
        """Tells these rows and this loss from any others, in every process."""
        digest = hashlib.blake2b(f"{self.loss} {self.link}".encode(), digest_size=7)
        for values in (self.y, self.weights, self.X[:: len(self) // _TYPICAL_ROWS + 1]):
            digest.update(values.tobytes())
        return int.from_bytes(digest.digest())

    @cached_property
    def packed(self) -> Packed:
        order, is_real, starts = self._packing
        scales = in_blocks(np.sqrt(self.weights) / np.sqrt(self.baseline), order)
        scales *= is_real.reshape(scales.shape)
        least, is_centred = self._least_losses
        return Packed(
            in_blocks(self.X, order),
            in_blocks(self.link.apply(self.y), order),
            scales,
            starts,
            np.array([typical_size(column) for column in (*self.X.T, self.y)]),
            int(self.link.kind),
            float(self.link.softness),
            encode([] if self.loss is None else [self.loss], LOSS_SYMBOLS)[0],
            scales[:0] if least is None else in_blocks(least, order),
            is_centred and self.link == IDENTITY,
        )

    @cached_property
    def packed_places(self) -> np.ndarray:
        """Where each row is among the packed ones."""
        order, is_real, _ = self._packing
        return np.flatnonzero(is_real)[np.argsort(order[is_real])]

    @property
    def _packing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row in each packed place, which places are no padding, and the groups' blocks."""
        groups = np.zeros(len(self), np.int64) if self.groups is None else self.groups
        counts = np.bincount(groups, minlength=self.group_count)
        blocks = -(-counts // BLOCK)
        starts = np.concatenate([[0], np.cumsum(blocks)])
        group = np.repeat(np.arange(len(counts)), blocks * BLOCK)
        rank = np.arange(len(group)) - starts[group] * BLOCK
        first = (np.cumsum(counts) - counts)[group]
        order = np.argsort(groups, kind="stable")[first + rank % counts[group]]
        return order, rank < counts[group], starts

    @cached_property
    def _least_losses(self) -> tuple[np.ndarray | None, bool]:
        """The lowest value of the loss formula on each row, and whether that is at the target."""
        if self.loss is None:
            return None, True
        size = typical_size(self.y)
        steps = size * np.logspace(-3, 2, 11)
        # Just beside the target, since a log-likelihood may hold 0*log(0).
        at_target = np.fmin(self.row_losses(self.y), self.row_losses(self.y + 1e-13 * size))
        least = at_target
        for step in (*steps, *-steps):
            least = np.fmin(least, self.row_losses(self.y + step))
        if not np.isfinite(least).all():
            raise InputError("The loss is not finite on this data. Check it and the target.")
        return least, bool((least == at_target).all())

    def row_losses(self, predictions: np.ndarray) -> np.ndarray:
        if self.loss is None:
            return self.link.residuals(predictions, self.y) ** 2
        return evaluate(self.loss, {"prediction": predictions, "target": self.y})

    @np.errstate(all="ignore")
    def _total(self, predictions: np.ndarray) -> float:
        least = self._least_losses[0]
        losses = self.row_losses(predictions)
        return float(self.weights @ (losses if least is None else np.maximum(losses - least, 0)))
