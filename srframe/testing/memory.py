"""What the engine expects of a Memory."""

import numpy as np

from srframe.core import Batch, Fits, Memory, Scored
from srframe.kernels import Effort, fit
from srframe.testing.contract import Contract, as_stored, batch_of, require

_FORMS = ("c0*x1", "c0*x1*x2 + c1", "c0*x1", "log(-x2)", "c0*exp(c1*x2)")


def _fitted(batch: Batch) -> Fits:
    return Fits(*fit(batch, Effort()), batch.keys)


def _round(memory: Memory, batch: Batch) -> tuple[int, Scored]:
    """One round of the engine's loop: how many were fresh, and what is recalled."""
    fresh = memory.unseen(batch)
    if len(fresh):
        fits = _fitted(fresh)
        memory.record(fits, -fits.losses)
    return len(fresh), memory.recall(batch)


def _require_true(results: Scored, batch: Batch) -> None:
    expected = _fitted(batch)
    require(len(results) == len(batch), "recall must give one result an expression.")
    require(np.allclose(results.losses, expected.losses), "Losses must follow the batch's order.")
    require(np.allclose(results.scores, -expected.losses), "Scores must follow the batch's order.")
    require(list(results.batch) == list(expected.batch), "recall must give the fitted constants.")


class MemoryContract(Contract):
    role = "memory"

    def test_hands_out_each_new_expression_once(self) -> None:
        with self.built() as memory:
            fresh, _ = _round(memory, batch_of(memory, *_FORMS))
        require(fresh == len(set(_FORMS)), "unseen must return each new expression, once.")

    def test_remembers_what_it_has_recorded(self) -> None:
        with self.built() as memory:
            _round(memory, batch_of(memory, *_FORMS))
            fresh, _ = _round(memory, batch_of(memory, "c0*sin(x1)", *_FORMS))
        require(fresh == 1, "What was just recorded must not be unseen.")

    def test_recalls_old_and_new_results_in_order(self) -> None:
        with self.built() as memory:
            for forms in (_FORMS, ("c0*sin(x1)", *_FORMS[::-1]), _FORMS[:1]):
                batch = batch_of(memory, *forms)
                _require_true(_round(memory, batch)[1], batch)

    def test_keeps_fits_on_other_rows_apart(self) -> None:
        with self.built() as memory:
            batch = batch_of(memory, *_FORMS)
            _round(memory, batch)
            on_fewer = batch.on(batch.rows.take(np.arange(20)))
            _require_true(_round(memory, on_fewer)[1], on_fewer)

    def test_is_still_right_after_a_restore(self) -> None:
        """A Memory may forget its results, but what it restores must be right and be kept."""
        with self.built() as memory, self.built() as resumed:
            _round(memory, batch_of(memory, *_FORMS))
            resumed.restore(as_stored(memory.state()))
            same = repr(as_stored(resumed.state())) == repr(as_stored(memory.state()))
            require(same, "restore() must take up all that state() gives.")
            batch = batch_of(resumed, "c0*sin(x1)", *_FORMS)
            _require_true(_round(resumed, batch)[1], batch)
