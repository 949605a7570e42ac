"""The roles. A part is a subclass of one of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from srframe.core import settings as base
from srframe.core.context import Context
from srframe.core.fits import Fits, Scored
from srframe.core.selection import Selection
from srframe.expr import Expression
from srframe.kernels import CONVERGE, Batch, fit

_POLISH_WORK = 40_000_000  # Nodes times rows times steps: about a tenth of a second.
_LEAST_POLISH_STEPS = 5


class Part(ABC):  # noqa: B024 - The roles add the abstract methods.
    """Declare settings in a nested `Settings` class, and build what you need in `setup`."""

    class Settings(base.Settings):
        pass

    def __init__(
        self, context: Context, settings: base.Settings | None = None, **given: Any
    ) -> None:
        vars(self).update(given)
        self.context, self.problem, self.rng = context, context.problem, context.rng
        self.settings: Any = self.Settings() if settings is None else settings
        self.setup()

    def setup(self) -> None:  # noqa: B027
        """Called once, before the search."""

    def state(self) -> dict[str, Any]:
        """What a resumed run needs: JSON values and NumPy arrays, in dicts and lists."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Take up what `state` returned. Called after `setup`."""

    def nominate(self) -> Sequence[Expression]:
        """Fitted formulas to consider in the final choice, beside those on the fronts."""
        return ()

    def conclude(self, best: Expression) -> None:  # noqa: B027
        """Called once with the formula that the run returns, before `close`."""

    def close(self) -> None:  # noqa: B027
        """Called once when the search ends, for whatever reason."""


class Proposer(Part):
    """Suggests formulas and learns from their scores."""

    # If False, the engine puts proposals into the problem's template, and counts those that lack
    # a required variable or are too large as invalid.
    handles_constraints: ClassVar[bool] = False
    # The candidates that it may try before the standard shapes are fitted, which takes a moment.
    head_start: ClassVar[int] = 0
    # The kind of Memory that it uses, as `self.memory`. A run with another kind is refused, unless
    # `without_memory` says what the Proposer then forgoes.
    needs: ClassVar[type["Memory"] | None] = None
    without_memory: ClassVar[str] = ""
    memory: Any = None

    @abstractmethod
    def propose(self) -> Batch | Sequence[Expression] | None:
        """The next batch: empty while it waits for something, and None when it has no more."""

    def observe(self, results: Scored) -> None:
        """The results for the last batch, in its order. Skipped if the budget cut that batch."""

    def seed(self, results: Scored) -> None:
        """Fitted formulas from outside: guesses, known laws, and other searches' best."""


class Calibrator(Part):
    """Fits constants."""

    @abstractmethod
    def calibrate(self, batch: Batch) -> Fits:
        """Fit each expression on `batch.rows`, keeping their order."""

    def polish(self, batch: Batch) -> Fits:
        """Refit from the given values. Override it too, to minimise another objective.

        Every fit outside the search's own loop comes here, the final one included.
        """
        affordable = _POLISH_WORK // (len(batch.nodes) * len(batch.rows) + 1)
        steps = min(max(affordable, _LEAST_POLISH_STEPS), CONVERGE.iterations)
        effort = batch.effort or CONVERGE._replace(iterations=steps, most_iterations=2 * steps)
        return Fits(*fit(batch, effort, self.context.options.seed, self.context.jobs))


class Scorer(Part):
    """Turns fits into the numbers that steer the Proposer."""

    @abstractmethod
    def score(self, fits: Fits) -> np.ndarray | Sequence[float]:
        """One score a fit. Higher is better; an invalid fit must not get more than a valid one."""


class Memory(Part):
    """Remembers results by `Batch.keys`, so that nothing is fitted twice."""

    @abstractmethod
    def unseen(self, batch: Batch) -> Batch:
        """The expressions that have no result yet, each once."""

    @abstractmethod
    def record(self, fits: Fits, scores: np.ndarray) -> None:
        """Keep the results for what `unseen` returned, under `fits.keys`."""

    @abstractmethod
    def recall(self, batch: Batch) -> Scored:
        """A result for each expression of the batch last given to `unseen`.

        A constant that differs between groups may come back as its mean.
        """


class Selector(Part):
    """Picks the answer from what the search found."""

    @abstractmethod
    def select(self, candidates: Scored) -> Selection:
        """The candidates are on `context.rows`. Those never scored there have a score of -inf."""


ROLES: dict[str, type[Part]] = {
    "memory": Memory,
    "calibrator": Calibrator,
    "scorer": Scorer,
    "selector": Selector,
    "proposer": Proposer,
}
