"""What the contracts of all roles share."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, ClassVar

import numpy as np

from srframe.core import Batch, Part, RunOptions, build_part, for_fitting
from srframe.problem.problem import Problem


class Contract:
    role: ClassVar[str]
    part: ClassVar[type[Part] | str]  # The class, its plugin name or "module:Class".
    settings: ClassVar[Mapping[str, Any]] = {}  # The part's own, with no section in their names.

    def problem(self) -> Problem:
        """80 rows of y = 2.5*x1*x2 + exp(-0.7*x1), with both inputs between 0.5 and 3."""
        X = np.random.default_rng(0).uniform(0.5, 3, (80, 2))
        return Problem.from_arrays(X, 2.5 * X[:, 0] * X[:, 1] + np.exp(-0.7 * X[:, 0]))

    def options(self) -> RunOptions:
        """Override this to give a part what it needs, such as the address of a model."""
        return RunOptions(jobs=1, llm="none", time_limit=300)

    @contextmanager
    def built(self) -> Iterator[Any]:
        context = for_fitting(self.problem(), options=self.options()).context
        with closing(build_part(context, self.role, self.part, self.settings)) as part:
            yield part


def batch_of(part: Part, *formulas: str) -> Batch:
    return part.problem.batch([part.problem.parse(text) for text in formulas], part.context.rows)


def require(condition: Any, promise: str) -> None:
    if not condition:
        raise AssertionError(promise)


def as_stored(state: Any) -> Any:
    """A copy of a state as a checkpoint would return it."""
    if isinstance(state, dict):
        require(all(isinstance(key, str) for key in state), "The keys of a state must be text.")
        return {key: as_stored(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return [as_stored(value) for value in state]
    if isinstance(state, np.ndarray | np.generic) and state.dtype != object:
        return state.copy()
    require(
        isinstance(state, str | int | float | None),
        f"A state holds JSON values and NumPy arrays, not a {type(state).__name__}.",
    )
    return state
