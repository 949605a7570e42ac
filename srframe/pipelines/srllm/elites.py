"""The best formulas of an evolution, and what they say about each symbol."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from srframe.core import Batch, Scored
from srframe.expr import Expression, form_of
from srframe.kernels import Symbols
from srframe.pipelines.srllm.library import Symbol

_ADDED, _KEPT = 30, 15  # Formulas an epoch.
_VOTERS, _LARGEST_PART = 20, 24


class Elite(NamedTuple):
    expression: Expression  # With its fitted constants.
    form: Expression  # As it was sampled, without coefficients.
    reward: float


class BestFormulas:
    """Kept as batches: trees are only built for whoever asks."""

    def __init__(self, symbols: Symbols) -> None:
        self._fitted = self._forms = Batch.of([], symbols)
        self._rewards, self._epochs = np.empty(0), 0

    def add(self, results: Scored, forms: Batch) -> None:
        keys = forms.keys
        ranked = np.argsort(-results.scores, kind="stable")
        ranked = ranked[np.sort(np.unique(keys[ranked], return_index=True)[1])]
        is_new = np.isfinite(results.losses[ranked]) & ~np.isin(keys[ranked], self._forms.keys)
        new = ranked[is_new][:_ADDED]
        self._epochs += 1
        rewards = np.append(self._rewards, results.scores[new])
        kept = np.argsort(-rewards, kind="stable")[: _KEPT * self._epochs]
        self._fitted = Batch.join([self._fitted, results.batch.take(new)]).take(kept)
        self._forms = Batch.join([self._forms, forms.take(new)]).take(kept)
        self._rewards = rewards[kept]

    def best(self, count: int | None = None) -> list[Elite]:
        return [
            Elite(self._fitted[item], self._forms[item], reward)
            for item, reward in enumerate(self._rewards[:count].tolist())
        ]

    def common_parts(self) -> list[Expression]:
        """Subtrees of the best formulas, those that most of them share first.

        Each has the fitted constants of its best formula, and no factor in front.
        """
        parts: dict[Expression, Expression] = {}
        votes: dict[Expression, float] = {}
        for rank, elite in enumerate(self.best(_VOTERS)):
            own = {form_of(part): part for part in elite.expression.walk()}
            for shape, part in own.items():
                is_scaled = part.op == "mul" and part.args[0].op == "constant"
                if part.variables and not is_scaled and 2 < part.size <= _LARGEST_PART:
                    parts.setdefault(shape, part)
                    votes[shape] = votes.get(shape, 0) + math.log(part.size) / (rank + 3)
        return [parts[shape] for shape in sorted(votes, key=votes.__getitem__, reverse=True)]

    def values(self, symbols: Iterable[Symbol]) -> dict[str, float]:
        """For each symbol, the mean over elites with it of reward times its share of the elite."""
        subtrees = [Counter(form_of(form).walk()) for form in self._forms]
        shares = (self._rewards / self._forms.sizes).tolist()
        values = {}
        for symbol in symbols:
            shape = form_of(symbol.expression)
            found = [
                s * own[shape] for s, own in zip(shares, subtrees, strict=True) if shape in own
            ]
            values[symbol.name] = symbol.length * float(np.mean(found)) if found else 0.0
        return values

    def state(self) -> list[Any]:
        return [self._fitted.state(), self._forms.state(), self._rewards, self._epochs]

    def restore(self, state: list[Any]) -> None:
        self._fitted, self._forms = (Batch.from_state(s, self._forms.symbols) for s in state[:2])
        self._rewards, self._epochs = state[2:]
