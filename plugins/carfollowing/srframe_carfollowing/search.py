"""A search on some pairs, judged on the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from srframe.core import Listener, RunOptions
from srframe.problem.study import Study
from srframe.runs import session
from srframe.runs.record import Run
from srframe_carfollowing.comparison import Verdict, compare
from srframe_carfollowing.models import CLASSICS, read_model
from srframe_carfollowing.pairs import DEFAULT_STEP, Pairs, read_pairs

KNOWLEDGE = "car-following"
FOUND = "found"


@dataclass(frozen=True, eq=False)
class Finding:
    run: Run
    judged_on: Pairs  # The pairs left out, or the searched ones if none were.
    is_held_out: bool
    verdicts: dict[str, Verdict]
    failure: BaseException | None = None

    def summary(self) -> dict[str, Any]:
        models = {name: verdict.summary() for name, verdict in self.verdicts.items()}
        judged = {"pairs": len(self.judged_on), "held_out": self.is_held_out, "models": models}
        return self.run.summary() | {"closed_loop": judged}


def search(
    path: str | Path,
    options: RunOptions,
    held_out: float = 0.5,
    folder: Path | None = None,
    listeners: Iterable[Listener] = (),
) -> Finding:
    """Search a pair table. The pipeline is the plugin's, and its base is the default knowledge."""
    settings = {**options.settings, "calibrator.pairs": str(Path(path).resolve())}
    pairs = read_pairs(path, settings.get("calibrator.step", DEFAULT_STEP))
    searched, left_out = pairs.split(held_out, options.seed)
    knowledge = options.knowledge or KNOWLEDGE
    options = options.model_copy(
        update={"pipeline": "carfollowing", "settings": settings, "knowledge": knowledge}
    )
    (run,), failure = session.start([Study(searched.problem(), "pair")], options, folder, listeners)
    judged_on = left_out if len(left_out) else searched
    models = {FOUND: run.best.formula.expression} | {name: read_model(name) for name in CLASSICS}
    verdicts = compare(models, judged_on, jobs=options.threads)
    return Finding(run, judged_on, bool(len(left_out)), verdicts, failure)
