"""`--scheduler`: whole searches on a Dask cluster, which share their fronts between epochs."""

from dataclasses import replace
from typing import Any

from srframe.core import Engine, Proposer, RunOptions, Scored, assemble
from srframe.core.cluster import WORKER_SECONDS, as_they_end, connect
from srframe.expr import Expression
from srframe.problem.problem import Problem

_FIRST_EPOCH, _LONGEST_EPOCH = 10_000, 160_000  # Candidates for each search.
_SHARED = 8


class ClusterSearches(Proposer):
    """Stands in for any pipeline's Proposer. The number of workers does not change the result."""

    handles_constraints = True

    def setup(self) -> None:
        context = self.context
        context.options_taken.update({"llm", "model", "device"})
        self._client = connect(str(context.options.scheduler), self._patience())
        sample = self.problem.rows.covering(context.engine_settings.search_rows, self.rng)
        self._sample, self._known, self._epochs = self.problem.take(sample), list[Expression](), 0
        self._states: list[Any] = [None] * context.engine_settings.cluster_searches

    def seed(self, results: Scored) -> None:
        self._known += [each.expression for each in results.best(_SHARED)]

    def propose(self) -> list[Expression] | None:
        """Run every search for an epoch, half of them with the best formulas so far."""
        budget, count = self.context.budget, len(self._states)
        share = min(
            _FIRST_EPOCH << self._epochs, _LONGEST_EPOCH, 0.9 * budget.candidates_left / count
        )
        if share < 1:
            return None
        seconds = budget.seconds_left / -(-count // max(sum(self._client.nthreads().values()), 1))
        own: dict[str, Any] = {"jobs": 1, "scheduler": None, "learn": None, "guesses": ()}
        own["max_candidates"], own["llm"] = int(share), self.context.llm
        own["time_limit"] = max(seconds, 1e-3) if seconds < float("inf") else None
        futures = [
            self._client.submit(
                _search,
                self._sample,
                self.context.options.model_copy(update={**own, "seed": self._seed_of(place)}),
                state,
                self._known if place % 2 else [],
                pure=False,
            )
            for place, state in enumerate(self._states)
        ]
        for future in as_they_end(self._client, futures, self._patience):
            future.result()  # A failure need not wait for the others.
        states, fronts, spent, reasons = zip(*self._client.gather(futures), strict=True)
        self._states, self._known, self._epochs = list(states), [], self._epochs + 1
        budget.spend(*map(sum, zip(*spent, strict=True)))
        if not {"max_candidates", "time_limit", "exact"} & set(reasons):
            budget.stop(reasons[0])
        return [formula for front in fronts for formula in front]

    observe = seed

    def state(self) -> dict[str, Any]:
        return {"searches": self._states, "epochs": self._epochs}

    def restore(self, state: dict[str, Any]) -> None:
        self._states, self._epochs = state.get("searches", self._states), state.get("epochs", 0)

    def close(self) -> None:
        self._client.close()

    def _seed_of(self, place: int) -> int:
        return (self.context.options.seed + 1) * len(self._states) + place

    def _patience(self) -> float:
        return min(WORKER_SECONDS, self.context.budget.seconds_left)


def _search(problem: Problem, options: RunOptions, state: Any, known: list[Expression]) -> Any:
    # The copy of the problem registers its custom operators in this process.
    engine = Engine(assemble(replace(problem), options))
    budget = engine.budget
    if state:
        engine.restore(state)
        budget.count_from_here()
    before = budget.candidates, budget.unique
    with engine.running():
        engine.seed(known)
        engine.search()
        state = engine.state()
    front = [entry.expression for entry in engine.front.entries]
    return (
        state,
        front,
        (budget.candidates - before[0], budget.unique - before[1]),
        budget.stop_reason,
    )
