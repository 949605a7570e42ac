"""What the engine expects of a Proposer."""

from typing import Any

import numpy as np

from srframe.core import Batch, Calibrator, Engine, Fits, Pipeline, Progress, assemble
from srframe.core.pipeline import part_class
from srframe.testing.contract import Contract, as_stored, require


class _NothingFits(Calibrator):
    def calibrate(self, batch: Batch) -> Fits:
        return Fits(batch, np.full(len(batch), np.inf))


class ProposerContract(Contract):
    role = "proposer"
    rounds = 3  # How many batches each test asks for.

    def test_proposes_formulas_that_can_be_fitted(self) -> None:
        losses = [loss for _, loss in self._search(self._engine(), self.rounds)]
        require(losses, "A Proposer must propose something.")
        require(min(losses) < np.inf, "None of the proposals is finite on the rows.")

    def test_repeats_with_the_same_seed(self) -> None:
        first, second = (self._search(self._engine(), self.rounds) for _ in range(2))
        require(first == second, "Random choices must come from self.rng alone.")

    def test_goes_on_from_its_state(self) -> None:
        whole = self._search(self._engine(), 2 * self.rounds)
        interrupted, resumed, states = self._engine(), self._engine(), list[Any]()
        start = self._search(interrupted, self.rounds, states)
        resumed.restore(states[-1])
        rest = self._search(resumed, self.rounds)
        require(start + rest == whole, "state() and restore() must carry all that it has learned.")

    def test_survives_a_batch_in_which_nothing_fits(self) -> None:
        results = self._search(self._engine(_NothingFits), self.rounds)
        require(results, "A Proposer must propose something.")

    def _engine(self, calibrator: Any = "least-squares") -> Engine:
        settings = {f"proposer.{name}": value for name, value in self.settings.items()}
        # A Memory may forget on resuming, so this one forgets always.
        settings |= {"engine.stop_when_exact": False, "memory.capacity": 0}
        needs = part_class("proposer", self.part).needs  # type: ignore[attr-defined]
        pipeline = Pipeline(
            self.part, calibrator=calibrator, memory=needs or "cache", settings=settings
        )
        return Engine(assemble(self.problem(), self.options(), pipeline=pipeline))

    def _search(
        self, engine: Engine, rounds: int, states: list[Any] | None = None
    ) -> list[tuple[str, float]]:
        """Run that many batches. Returns each formula with its loss, and adds the last state."""
        seen: list[list[tuple[str, float]]] = []
        observe = engine.proposer.observe

        def note(results: Any) -> None:
            seen.append([(str(result.expression), result.loss) for result in results])
            observe(results)

        def stop_in_time(event: Any) -> None:
            if isinstance(event, Progress) and len(seen) >= rounds:
                engine.budget.stop("interrupted")

        engine.proposer.observe = note  # type: ignore[method-assign]
        engine.context.listeners.append(stop_in_time)
        with engine.running():
            engine.search()
            if states is not None:
                states.append(as_stored(engine.state()))
        return [result for batch in seen for result in batch]
