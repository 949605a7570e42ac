"""`auto`: cheap stages, then guided growth on islands."""

from srframe.core import Pipeline
from srframe.expr import WIDE_OPERATORS

PIPELINE = Pipeline(
    proposer="growth",
    scorer="description-length",
    calibrator="least-squares",
    settings={"engine.search_rows": 1024, "memory.capacity": 20_000},
    operators=WIDE_OPERATORS,
    description="Power laws and rational forms first, then guided growth. Needs no LLM.",
)
