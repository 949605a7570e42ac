"""SR-LLM's reward: fit, similarity to expert models, and simplicity."""

import numpy as np
from pydantic import Field

from srframe.core import Fits, Scorer
from srframe.expr import Expression
from srframe.kernels.nodes import LEAF_NAMES, code_names
from srframe.problem.problem import Problem
from srframe.score.similarity import Similarity

_COMPLEXITIES = {
    **dict.fromkeys((*LEAF_NAMES, "abs", "neg"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div"), 2),
    **dict.fromkeys(("inv", "square", "cube", "fourth", "sqrt"), 3),
}


def complexity_of(name: str) -> int:
    """The complexity of an operator or a kind of leaf."""
    return _COMPLEXITIES.get(name, 4)


def usual_length(problem: Problem) -> int:
    """The most tokens that SR-LLM gives a formula."""
    return min(20 + 5 * len(problem.inputs), 50)


class RewardScorer(Scorer):
    """A weighted sum of three terms that lie between 0 and 1. An invalid formula gets 0."""

    class Settings(Scorer.Settings):
        fit_weight: float = Field(
            default=0.85, ge=0, description="Weight of 1/(1 + error**error_power)."
        )
        similarity_weight: float = Field(
            default=0.075, ge=0, description="Counts if there are anchors."
        )
        complexity_weight: float = Field(
            default=0.15, ge=0, description="Weight of the simplicity term."
        )
        error_power: float = Field(
            default=0.5, gt=0, description="Under 1, small errors still differ."
        )
        length: int | None = Field(default=75, ge=1, description="L in exp(-complexity/(4L/3)).")
        anchors: tuple[str, ...] = Field(default=(), description="Expert formulas to resemble.")

    def setup(self) -> None:
        problem, anchors = self.problem, self.anchors()
        self._similarity = (
            Similarity(anchors, problem.symbols, problem.dimensions) if anchors else None
        )
        self._complexities = np.array([complexity_of(name) for name in code_names()])
        self._horizon = 4 / 3 * (self.settings.length or usual_length(problem))

    def anchors(self) -> list[Expression]:
        return [self.problem.parse(text) for text in self.settings.anchors]

    def fit_terms(self, fits: Fits) -> np.ndarray:
        """From 0 to 1 for each fit. The error is the RMSE over the target's deviation."""
        return 1 / (1 + np.maximum(fits.losses, 0) ** (self.settings.error_power / 2))

    def score(self, fits: Fits) -> np.ndarray:
        chosen, batch = self.settings, fits.batch
        complexity = batch.sum_nodes(self._complexities[batch.nodes["code"]])
        rewards = chosen.fit_weight * self.fit_terms(fits)
        rewards += chosen.complexity_weight * np.exp(-complexity / self._horizon)
        if self._similarity and chosen.similarity_weight:
            rewards += chosen.similarity_weight * self._similarity(batch)
        return np.where(np.isfinite(fits.losses) & np.isfinite(rewards), rewards, 0.0)
