"""The engine and what a plugin needs: the roles, batches, settings and pipelines."""

from srframe.core.budget import Budget
from srframe.core.context import Context
from srframe.core.engine import Engine
from srframe.core.events import Event, Listener, Notice, Progress
from srframe.core.fits import Fits, Scored
from srframe.core.front import Candidate
from srframe.core.parts import ROLES, Calibrator, Memory, Part, Proposer, Scorer, Selector
from srframe.core.pipeline import Pipeline, assemble, build_part, for_fitting
from srframe.core.selection import Rival, Selection
from srframe.core.settings import RunOptions, Settings
from srframe.kernels import Batch, Rows

__all__ = [
    "ROLES",
    "Batch",
    "Budget",
    "Calibrator",
    "Candidate",
    "Context",
    "Engine",
    "Event",
    "Fits",
    "Listener",
    "Memory",
    "Notice",
    "Part",
    "Pipeline",
    "Progress",
    "Proposer",
    "Rival",
    "Rows",
    "RunOptions",
    "Scored",
    "Scorer",
    "Selection",
    "Selector",
    "Settings",
    "assemble",
    "build_part",
    "for_fitting",
]
