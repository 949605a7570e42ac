"""The `mci` pipeline."""

from srframe.core import Pipeline
from srframe.expr import WIDE_OPERATORS

PIPELINE = Pipeline(
    proposer="mci",
    scorer="mci",
    calibrator="srframe.pipelines.mci.calibrator:SkeletonFit",
    presets={
        "paper": {
            "proposer.agents": 50,
            "proposer.max_calls": 5000,
            "proposer.max_constants": 10,
            "proposer.rounds": True,
            "proposer.informed": False,
            "proposer.merge": False,
            "proposer.repeat_heat": 0.0,
            "scorer.form": "paper",
            "calibrator.loosen": False,
            "calibrator.prune": False,
            "finish.steps": "refit",
            "finish.choose": "score",
        },
        "msi": {"proposer.agents": 1, "proposer.share": False},
        "no-tree": {
            "scorer.tree_penalty": False,
            "calibrator.prune": False,
            "finish.steps": "refit",
            "finish.choose": "score",
        },
    },
    operators=(*WIDE_OPERATORS, "sigmoid", "logit", "normcdf"),
    llm="embedded",
    description="Agents of a language model revise equations and share the best one.",
)
