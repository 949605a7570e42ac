"""What the best formula so far says about the data: its noise, and whether to go on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from srframe.core import Context, Rows
from srframe.expr import Expression, from_data, to_data
from srframe.links import Kind, Link
from srframe.objective.evidence import Bound, Evidence
from srframe.objective.noise import Noise
from srframe.objective.residuals import leaves_only_noise
from srframe.select.criterion import Hypothesis, per_group
from srframe.select.noise_model import infer_noise
from srframe.select.scaling import ScaledCriterion

_ROUGH_LOSS, _ROUGH_RESTARTS = 1e-4, 10  # So poor after so many tries is no exact law.
_WHITE_RESTARTS = 4
_LEAST_GAIN = 2.0  # Nats.
# The work to wait for a gain, for each nat that the data holds and each that the best form takes.
_PATIENCE, _LEAST_PATIENCE, _MOST_PATIENCE = 130, 1.2e6, 4e7
_MISFIT_PATIENCE = 10  # So many times longer while the residuals show a pattern.


class SearchProgress:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.evidence = Evidence(context.problem, context.rows, Noise("", context.rows.link))
        self.best: Hypothesis | None = None
        self.is_rough = False  # No exact law is in sight, so small gains are worth having.
        self.is_noise = False  # The best formula's residuals show no pattern.
        self._last_gain = 0  # The work that had been done by then.

    @property
    def weights(self) -> np.ndarray:
        """Of the search rows, with none for the outliers."""
        return self.context.rows.weights * ~self.evidence.outliers

    @property
    def rows(self) -> Rows:
        return self.evidence.rows

    def is_done(self, work: int) -> bool:
        """Whether the search has long found nothing more probable.

        A form can only be found if it is shorter than the information in the data, and a better
        one is about as long as the best. So a small, noisy table with a plain law needs little.
        """
        if self.best is None:
            return False
        information = -0.5 * len(self.rows) * math.log(min(max(self.best.loss, 1e-12), 1))
        patience = (
            _PATIENCE * information * len(self.context.problem.names) * self.best.model_length
        )
        patience = min(max(patience, _LEAST_PATIENCE), _MOST_PATIENCE)
        patience *= 1 if self.is_noise else _MISFIT_PATIENCE
        return work - self._last_gain > max(patience, self._last_gain / 2)

    def update(
        self, formulas: Sequence[Expression], known: Sequence[Hypothesis], restarts: int, work: int
    ) -> bool:
        """Take stock of new formulas, and of named ones. Returns whether the noise has changed."""
        context, earlier = self.context, self.evidence
        criterion = ScaledCriterion(context, Bound(context.rows))
        fresh = [criterion.hypothesis(formula) for formula in formulas]
        fresh += [
            h._replace(expression=per_group(h.expression, context.rows.group_count)) for h in known
        ]
        incumbent = [self.best] if self.best else []
        # The noise model costs many fits, so it is renewed ever more rarely.
        if known or (restarts.bit_count() == 1 and restarts >= _WHITE_RESTARTS):
            inference = infer_noise(context, context.rows, incumbent + fresh)
            self.evidence, fresh = inference.evidences[0], inference.leaders[:1]
        criterion = ScaledCriterion(context, self.evidence)
        before, found = criterion.ranked(incumbent), criterion.ranked(fresh[-3:])
        if found and (not before or found[0].length < before[0].length - _LEAST_GAIN):
            self._last_gain = work
        if before or found:
            self.best = min(before + found, key=lambda each: each.length)
            self.is_noise = leaves_only_noise(context.problem, self.rows, self.best.expression)
            is_poor = self.best.loss > _ROUGH_LOSS and restarts > _ROUGH_RESTARTS
            self.is_rough = is_poor or (
                self.is_noise and (restarts > _WHITE_RESTARTS or bool(self.best.law))
            )
        return self.rows.key != earlier.rows.key

    def state(self) -> dict[str, Any]:
        best = self.best and [to_data(self.best.expression), self.best.law]
        figures = self.best and np.array([self.best.prior, self.best.loss, self.best.model_length])
        return {
            "noise": list(self.evidence.noise),
            "outliers": self.evidence.outliers,
            "best": best,
            "figures": figures,
            "is_rough": self.is_rough,
            "is_noise": self.is_noise,
            "last_gain": self._last_gain,
        }

    def restore(self, state: dict[str, Any]) -> None:
        name, (kind, softness), prior = state["noise"]
        noise = Noise(name, Link(Kind(kind), softness), prior)
        self.evidence = Evidence(self.context.problem, self.context.rows, noise, state["outliers"])
        if state["best"]:
            (tree, law), (prior, loss, length) = state["best"], state["figures"].tolist()
            self.best = Hypothesis(from_data(tree), prior, law, loss=loss, model_length=length)
        self.is_rough, self.is_noise = state["is_rough"], state["is_noise"]
        self._last_gain = state["last_gain"]
