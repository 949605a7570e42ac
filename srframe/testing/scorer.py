"""What the engine expects of a Scorer."""

import numpy as np

from srframe.core import Fits, Scorer
from srframe.testing.contract import Contract, as_stored, batch_of, require

_FORMULAS = ("2.5*x1*x2 + exp(-0.7*x1)", "2.5*x1*x2", "x1 + sin(x2)", "7.5", "log(-1.5*x1)")


def _scores(scorer: Scorer, *formulas: str) -> np.ndarray:
    batch = batch_of(scorer, *formulas)
    return np.asarray(scorer.score(Fits.measure(batch, batch)), np.float64)


class ScorerContract(Contract):
    role = "scorer"

    def test_gives_one_number_for_each_fit(self) -> None:
        with self.built() as scorer:
            scores = _scores(scorer, *_FORMULAS)
        require(scores.shape == (len(_FORMULAS),), "There must be one score a fit.")
        require(np.isfinite(scores[:-1]).all(), "A valid fit, even a perfect one, scores finitely.")

    def test_prefers_the_closer_fit_of_one_form(self) -> None:
        with self.built() as scorer:
            close, far = _scores(scorer, "2.6*x1*x2", "3.6*x1*x2")
        require(close > far, "Higher scores are better.")

    def test_ranks_an_invalid_fit_last(self) -> None:
        with self.built() as scorer:
            *valid, invalid = _scores(scorer, "1e30*x1*exp(x2)", *_FORMULAS)
        require(not invalid > min(valid), "An invalid fit must not outscore a valid one.")

    def test_scores_follow_the_order_of_the_fits(self) -> None:
        with self.built() as one, self.built() as other:
            forwards, backwards = _scores(one, *_FORMULAS), _scores(other, *_FORMULAS[::-1])
        same = np.allclose(forwards, backwards[::-1], equal_nan=True)
        require(same, "A score must not depend on the fit's place in the batch.")

    def test_goes_on_from_its_state(self) -> None:
        with self.built() as scorer, self.built() as resumed:
            _scores(scorer, *_FORMULAS)
            resumed.restore(as_stored(scorer.state()))
            first, second = (_scores(part, *_FORMULAS[:-1]) for part in (scorer, resumed))
        require(
            np.allclose(first, second), "state() and restore() must carry all that it has learned."
        )
