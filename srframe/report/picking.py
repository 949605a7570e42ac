"""`--index`: a run as it would be with another formula chosen."""

from dataclasses import replace

from srframe.runs.record import Run


def picked(run: Run, index: int | None) -> Run:
    place = run.equations.index(run.equation(index))
    if place == run.chosen:
        return run
    return replace(
        run,
        chosen=place,
        reason=f"Formula {place} was asked for. The run chose formula {run.chosen}.",
        warnings=[f"Of formula {run.chosen}: {text}" for text in run.warnings],
    )
