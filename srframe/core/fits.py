"""What passes between the parts: fitted batches, with and without scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srframe.core.front import Candidate, pareto
from srframe.expr import Expression
from srframe.kernels import EVALUATE_ONLY, Batch, fit


@dataclass(frozen=True, eq=False)
class Fits:
    """Expressions with their constants filled in, and their losses on `batch.rows`.

    A loss is 1 for the best constant, 0 for a perfect fit and infinite for an invalid formula.
    `keys` are those of the expressions as they were proposed; the engine sets them.
    """

    batch: Batch
    losses: np.ndarray
    keys: np.ndarray = None  # type: ignore[assignment]

    @classmethod
    def measure(cls, fitted: Iterable[Expression], proposed: Batch) -> "Fits":
        """Work out the losses of expressions that were fitted in some other way."""
        batch = fitted if isinstance(fitted, Batch) else Batch.of(fitted, proposed.symbols)
        return cls(*fit(batch.on(proposed.rows), EVALUATE_ONLY))

    def replaced(self, items: np.ndarray, others: "Fits") -> "Fits":
        """These fits, with `others` in the places `items`."""
        order = np.arange(len(self))
        order[items] = len(self) + np.arange(len(items))
        batch = Batch.join([self.batch, others.batch]).take(order)
        return Fits(batch, np.append(self.losses, others.losses)[order])

    def front(self) -> list[int]:
        """The items that fit better than every smaller one."""
        return pareto(self.batch.sizes, self.losses)

    def __len__(self) -> int:
        return len(self.losses)

    def __iter__(self) -> Iterator[tuple[Expression, float]]:
        return zip(self.batch, self.losses.tolist(), strict=True)


@dataclass(frozen=True, eq=False)
class Scored:
    """Fits with their scores, in the order proposed. It reads as a sequence of `Candidate`."""

    batch: Batch
    losses: np.ndarray
    scores: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Scored"]) -> "Scored":
        return cls(
            Batch.join([part.batch for part in parts]),
            np.concatenate([part.losses for part in parts]),
            np.concatenate([part.scores for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.losses)

    def __getitem__(self, item: int) -> Candidate:
        return Candidate(self.batch[item], float(self.losses[item]), float(self.scores[item]))

    def __iter__(self) -> Iterator[Candidate]:
        return map(self.__getitem__, range(len(self)))

    def take(self, items: Any) -> "Scored":
        """Those that an index array or a mask selects."""
        return Scored(self.batch.take(items), self.losses[items], self.scores[items])

    def best(self, count: int = 1) -> list[Candidate]:
        """The valid candidates with the highest scores."""
        order = np.argsort(-self.scores, kind="stable")
        return [self[item] for item in order[np.isfinite(self.losses[order])][:count]]
