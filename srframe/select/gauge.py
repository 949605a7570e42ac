"""Refits variants of a formula and compares them by description length."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srframe.core import Batch, Context, Rows
from srframe.core.exactness import is_overdetermined, rounding_loss
from srframe.expr import Expression, constant
from srframe.expr.template import fill, match
from srframe.kernels import Effort, fit
from srframe.kernels.nodes import DIV
from srframe.kernels.rows import typical_size
from srframe.score.description_length import (
    NATS_PER_NODE,
    costs_with_numbers,
    description_length,
    free_values,
)
from srframe.select.fragility import Fragility

_REFIT = Effort(iterations=25, most_iterations=80, tolerance=1e-6)
_SCREEN = Effort(iterations=2, most_iterations=6, tolerance=1e-3)
_SCREENING_WORK = 300_000  # Nodes times rows.
_FINALISTS = 6
DIVISION_COST = 0.6  # Of equal forms, people prefer the one with fewer fractions.
CONSTANT_COST = 0.1


class Measured(NamedTuple):
    expression: Expression
    loss: float
    length: float


class Gauge:
    def __init__(self, context: Context, rows: Rows, fragility: Fragility | None = None) -> None:
        self.context, self.problem, self.rows = context, context.problem, rows
        self.fragility, self.nats_per_node = fragility, NATS_PER_NODE
        self.floor = rounding_loss(rows)

    def predict(self, formula: Expression) -> np.ndarray:
        return self.problem.predict(formula, self.rows)

    def loss_of(self, formula: Expression) -> float:
        return self.rows.loss_of(self.predict(formula))

    def lengths(self, batch: Batch, losses: np.ndarray) -> np.ndarray:
        free, rows = free_values(batch), len(self.rows)
        divisions = batch.sum_nodes(batch.nodes["code"] == DIV)
        # Among exact formulas the shortest is wanted, however many digits its constants have.
        is_exact = (losses <= self.floor) & is_overdetermined(rows, free)
        plainness = CONSTANT_COST * free + DIVISION_COST * divisions
        costs = np.where(
            is_exact, batch.costs + plainness, costs_with_numbers(batch) + plainness / 4
        )
        variances = np.maximum(losses, self.floor) ** self._loss_power
        costs = costs * (self.nats_per_node / NATS_PER_NODE)
        lengths = description_length(variances, costs, free * ~is_exact, rows)
        return lengths + self.fragility.nats(batch, rows) * ~is_exact if self.fragility else lengths

    @cached_property
    def _loss_power(self) -> float:
        """What makes the loss grow like a variance: 1 for squared errors, 2 for absolute ones."""
        rows = self.rows
        if rows.loss is None:
            return 1.0
        step = 0.1 * typical_size(rows.y - np.median(rows.y))
        near, far = (rows.loss_of(rows.y + size * step) for size in (1, 2))
        return float(np.clip(2 / np.log2(far / near), 1, 2)) if 0 < near < far < np.inf else 1.0

    def ranked(self, formulas: Sequence[Expression], count: int = 1) -> list[Measured]:
        """The shortest of the formulas that the run admits, refitted."""
        batch = self.problem.batch(list(dict.fromkeys(formulas)), self.rows)
        jobs = self.context.jobs
        if len(batch.nodes) * len(self.rows) > _SCREENING_WORK and len(batch) > count + _FINALISTS:
            batch, losses = fit(batch, _SCREEN, jobs=jobs)
            batch = batch.take(
                np.argsort(self.lengths(batch, losses), kind="stable")[: count + _FINALISTS]
            )
        fitted, losses = fit(batch, _REFIT, jobs=jobs)
        lengths, found = self.lengths(fitted, losses), list[Measured]()
        for item in np.argsort(lengths, kind="stable"):
            if len(found) == count or lengths[item] == np.inf:
                break
            if self.context.admits(formula := fitted[item]):
                found.append(Measured(formula, losses[item], lengths[item]))
        return found

    def better(
        self, current: Measured, variants: Sequence[Expression], slack: float = -1e-6
    ) -> Measured:
        """The shortest variant if it is less than `slack` nats longer than `current`."""
        best = self.ranked(variants) if variants else []
        return best[0] if best and best[0].length < current.length + slack else current

    def simplified(self, formula: Expression) -> Expression:
        """The canonical form; of each hole's filler if there is a template."""
        template, simplify = self.problem.template, self.context.algebra.simplify
        if self.rows.group_count > 1:
            formula = formula.transform(_mean_over_groups)
        if template is None:
            return simplify(formula)
        fillers = match(template, formula)
        if fillers is None:
            return formula
        return fill(_with_values_of(template, formula), map(simplify, fillers))


def _mean_over_groups(node: Expression) -> Expression:
    return constant(node.name, np.mean(node.value)) if isinstance(node.value, tuple) else node


def _with_values_of(template: Expression, formula: Expression) -> Expression:
    if not template.args:
        return formula if template.op == "constant" else template
    return Expression(template.op, tuple(map(_with_values_of, template.args, formula.args)))
