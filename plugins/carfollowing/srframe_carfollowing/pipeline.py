"""SR-LLM's search, with constants per pair and scores from closed-loop driving."""

from srframe.core import Pipeline
from srframe_carfollowing.parts import ClosedLoopScorer, PairCalibrator

PIPELINE = Pipeline(
    proposer="srllm",
    scorer=ClosedLoopScorer,
    calibrator=PairCalibrator,
    memory="radix",
    operators=("add", "sub", "mul", "div", "square", "sqrt"),
    settings={
        "engine.search_rows": 10**9,
        "engine.stop_when_exact": False,  # The Calibrator does, a little later.
        "finish.steps": "refit",  # Tidying goes by one-step errors, which say little here.
        "finish.choose": "loss",
        "knowledge.built": 18,
        "knowledge.capacity": 24,
        "knowledge.retrieved": 3,
        "knowledge.evicted": 2,
        "knowledge.reflect": False,
        "proposer.coefficients": False,
        "proposer.complete_units": False,
        "proposer.derived_leaves": False,
        "proposer.max_length": 45,
        "proposer.batch_size": 250,
        "scorer.length": 45,
    },
    presets={
        "paper": {
            "calibrator.objective": "one-step",
            "calibrator.max_constants": 8,
            "finish.choose": "score",
            "scorer.fit_weight": 0.9,
            "scorer.similarity_weight": 0.075,
            "scorer.complexity_weight": 0.025,
            "scorer.gap_weight": 0.5,
        }
    },
    description="Car-following models, calibrated for each vehicle pair and driven in closed loop.",
)
