from math import prod

from srframe.core import Proposer, Scored
from srframe.expr import Expression, constant, from_data, to_data, variable


class Stepwise(Proposer):
    """Adds one product of inputs at a time to the best sum so far."""

    def setup(self) -> None:
        self.best, self.score = constant(), -1e300

    def propose(self) -> list[Expression]:
        return [self.best + self.random_term() for _ in range(100)]

    def random_term(self) -> Expression:
        names = sorted(self.rng.choice(self.problem.names, self.rng.integers(1, 4)).tolist())
        return prod(map(variable, names), start=constant())

    def observe(self, results: Scored) -> None:
        for winner in results.best(1):
            if winner.score > self.score:
                self.best, self.score = winner.expression, winner.score

    def state(self) -> dict:
        return {"best": to_data(self.best), "score": self.score}

    def restore(self, state: dict) -> None:
        self.best, self.score = from_data(state["best"]), state["score"]
