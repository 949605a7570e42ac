"""From the fronts of a search to the formulas that the user sees."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from srframe.core import Engine, Rows, Settings
from srframe.core.front import Entry, Front
from srframe.errors import SrframeError
from srframe.score.description_length import description_length


class FinishSettings(Settings):
    steps: Literal["tidy", "refit", "none"] = Field(
        "tidy", description="Simplify, prune and snap; only refit on all rows; or leave as found."
    )
    choose: Literal["description-length", "score", "loss"] = Field(
        "description-length", description="What the returned formula is the best by."
    )


@dataclass(frozen=True)
class Outcome:
    front: tuple[Entry, ...]  # Simplest first, with losses on `rows`.
    best: Entry
    reason: str  # Why `best` was picked, as a sentence.
    rows: Rows  # All rows, with the weights that the final fit used.


def reserve_time(engine: Engine) -> None:
    """Check the settings, and keep back the time that `finish` will need."""
    engine.context.settings_for("finish", FinishSettings)
    engine.budget.reserve = min(0.05 * engine.budget.seconds_left, 1.0)


def finish(engine: Engine) -> Outcome:
    context, problem = engine.context, engine.problem
    formulas = [context.algebra.simplify(formula) for formula in engine.candidates()]
    fits = engine.calibrator.polish(problem.batch([*formulas, *engine.candidates()]))
    front = Front(context.admits)
    front.offer(fits.batch, fits.losses)
    if not front.entries:
        raise SrframeError("No formula was found that is finite on all rows and obeys the problem.")
    batch = problem.batch([entry.expression for entry in front.entries])
    losses = np.array([entry.loss for entry in front.entries])
    lengths = description_length(losses, batch.costs, batch.constant_counts, len(problem))
    return Outcome(
        front.entries, front.entries[lengths.argmin()], "It is the shortest.", problem.rows
    )
