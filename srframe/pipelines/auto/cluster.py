"""Islands on a Dask cluster: independent searches that share their fronts between epochs."""

from collections.abc import Sequence
from dataclasses import replace

from srframe.core import Context, Engine, RunOptions, assemble
from srframe.core.cluster import WORKER_SECONDS, as_they_end, connect
from srframe.expr import Expression
from srframe.problem.problem import Problem

_FIRST_EPOCH, _LONGEST_EPOCH = 10_000, 160_000  # Candidates for each island.


class ClusterIslands:
    """The number of islands is fixed, so the result does not depend on the number of workers."""

    def __init__(self, context: Context, islands: int) -> None:
        context.options_taken.add("scheduler")
        self.context, self.islands = context, islands
        self._client = connect(str(context.options.scheduler), self._patience())
        sample = context.problem.rows.covering(context.engine_settings.search_rows, context.rng)
        self._problem = context.problem.take(sample)

    def epoch(self, number: int, known: Sequence[Expression]) -> list[Expression]:
        """Run every island once, half of them from the known formulas. Returns their fronts."""
        context, budget = self.context, self.context.budget
        share = int(
            min(
                _FIRST_EPOCH * 2**number,
                _LONGEST_EPOCH,
                0.9 * budget.candidates_left // self.islands,
            )
        )
        if share < 1:
            return []
        threads = max(sum(self._client.nthreads().values()), 1)
        seconds = budget.seconds_left / -(-self.islands // threads)
        shared = {
            "max_candidates": share,
            "time_limit": max(seconds, 1e-3) if seconds < float("inf") else None,
            "jobs": 1,
            "scheduler": None,
            "llm": "none",
            "knowledge": None,
            "learn": None,
            "guesses": (),
        }
        futures = [
            self._client.submit(
                _search,
                self._problem,
                context.options.model_copy(update={**shared, "seed": int(seed)}),
                list(known) if island % 2 else [],
                pure=False,
            )
            for island, seed in enumerate(context.rng.integers(2**31, size=self.islands))
        ]
        for future in as_they_end(self._client, futures, self._patience):
            future.result()  # A failure need not wait for the others.
        found: list[Expression] = []
        for formulas, candidates, unique in self._client.gather(futures):
            found += formulas
            budget.candidates += candidates
            budget.unique += unique
        return found

    def _patience(self) -> float:
        return min(WORKER_SECONDS, self.context.budget.seconds_left)

    def close(self) -> None:
        self._client.close()


def _search(
    problem: Problem, options: RunOptions, known: list[Expression]
) -> tuple[list[Expression], int, int]:
    engine = Engine(
        assemble(replace(problem), options)
    )  # The copy registers custom operators here.
    engine.context.parts["proposer"].welcome(known)
    with engine.running():
        engine.search()
    return (
        [entry.expression for entry in engine.front.entries],
        engine.budget.candidates,
        engine.budget.unique,
    )
