"""Contract tests for plugin authors. Subclass the one for your part's role, and run pytest:

class TestMyScorer(ScorerContract):
    part = MyScorer
"""

from srframe.testing.calibrator import CalibratorContract
from srframe.testing.memory import MemoryContract
from srframe.testing.proposer import ProposerContract
from srframe.testing.scorer import ScorerContract
from srframe.testing.selector import SelectorContract

__all__ = [
    "CalibratorContract",
    "MemoryContract",
    "ProposerContract",
    "ScorerContract",
    "SelectorContract",
]
