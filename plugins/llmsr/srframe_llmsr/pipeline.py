"""The `llmsr` pipeline and its score."""

import numpy as np
from pydantic import Field

from srframe.core import Fits, Pipeline, Scorer
from srframe.expr import WIDE_OPERATORS
from srframe_llmsr.proposer import IslandProposer


class SquaredError(Scorer):
    """Minus the mean squared error."""

    class Settings(Scorer.Settings):
        relative: bool = Field(default=True, description="Divide by the target's variance.")

    def score(self, fits: Fits) -> np.ndarray:
        rows = fits.batch.rows
        return -fits.losses * (1.0 if self.settings.relative else rows.baseline / len(rows))


PIPELINE = Pipeline(
    proposer=IslandProposer,
    scorer=SquaredError,
    settings={"calibrator.starts": 12},
    presets={
        "paper": {
            "proposer.max_calls": 10_000,
            "scorer.relative": False,
            "finish.steps": "refit",
            "finish.choose": "score",
        }
    },
    operators=WIDE_OPERATORS,
    llm="embedded",
    description="LLM-SR: a language model improves on equations drawn from islands.",
)
