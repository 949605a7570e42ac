"""What a run expects of a Selector."""

import numpy as np

from srframe.core import Fits, Scored, Selection, Selector
from srframe.testing.contract import Contract, batch_of, require

_FORMULAS = ("7.5", "2.5*x1*x2", "x1 + sin(x2)", "2.5*x1*x2 + exp(-0.7*x1)")


def _selection(selector: Selector) -> Selection:
    batch = batch_of(selector, *_FORMULAS)
    fits = Fits.measure(batch, batch)
    with np.errstate(all="ignore"):
        return selector.select(Scored(fits.batch, fits.losses, -fits.losses))


class SelectorContract(Contract):
    role = "selector"

    def test_gives_fitted_rivals_likeliest_first(self) -> None:
        with self.built() as selector:
            rivals = _selection(selector).rivals
        shares = [rival.probability for rival in rivals]
        require(rivals, "The first rival is the answer, so there must be one.")
        require(shares == sorted(shares, reverse=True), "Rivals come likeliest first.")
        require(shares[-1] >= 0 and sum(shares) <= 1 + 1e-9, "Probabilities add up to 1 or less.")
        values = [leaf.value for rival in rivals for leaf in rival.expression.constants]
        require(None not in values, "Every constant of a rival needs a value.")

    def test_the_answer_beats_a_constant(self) -> None:
        with self.built() as selector:
            problem, answer = selector.problem, _selection(selector).rivals[0].expression
        loss = problem.rows.loss_of(problem.predict(answer))
        require(
            loss < 0.5, "Among these candidates, the answer must be far better than a constant."
        )
