"""Refits variants of a formula through the Calibrator, and compares them by their length."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from srframe.core import Batch, Context, Fits, Rows
from srframe.core.selection import Label, Rounding
from srframe.expr import Expression, constant
from srframe.expr.template import fill, match
from srframe.kernels import Effort, predict
from srframe.kernels.curvature import curvature
from srframe.kernels.rows import typical_size
from srframe.links import Kind, Link
from srframe.objective.evidence import Bound, Evidence, Lengths

REFIT = Effort(iterations=25, most_iterations=80, tolerance=1e-6)
SCREEN = Effort(iterations=2, most_iterations=6, tolerance=1e-3)
_SCREENING_WORK = 300_000  # Nodes times rows.
_FINALISTS = 6


class Hypothesis(NamedTuple):
    """A form, and once it is weighed its fit. Constants with one value are shared by all groups."""

    expression: Expression
    prior: float = math.nan  # In nats. NaN leaves it to the grammar.
    law: str = ""
    labels: tuple[Label, ...] = ()
    roundings: tuple[Rounding, ...] = ()
    unrounded: "Hypothesis | None" = None
    is_guess: bool = False
    loss: float = math.inf
    length: float = math.inf
    model_length: float = math.inf
    least_certainty: float = math.inf


class Weighing(NamedTuple):
    """Hypotheses with their fits, which become objects only when they are asked for."""

    hypotheses: Sequence[Hypothesis]
    fits: Fits
    lengths: Lengths

    def at(self, item: int) -> Hypothesis:
        total, model, certainty = (float(values[item]) for values in self.lengths)
        return self.hypotheses[item]._replace(
            expression=self.fits.batch[item],
            loss=float(self.fits.losses[item]),
            length=total,
            model_length=model,
            least_certainty=certainty,
        )

    def order(self) -> list[int]:
        """The valid ones, the shortest first."""
        order = np.argsort(self.lengths.total, kind="stable")
        return order[self.lengths.total[order] < np.inf].tolist()


class Criterion:
    def __init__(
        self,
        context: Context,
        measure: Evidence | Bound,
        fit: Callable[[Batch, Effort | None], Fits] | None = None,
    ) -> None:
        self.context, self.problem = context, context.problem
        self.measure, self.rows = measure, measure.rows
        self._fit = fit or context.fit

    def predict(self, formula: Expression) -> np.ndarray:
        return self.problem.predict(formula, self.rows)

    def predictions(self, batch: Batch) -> np.ndarray:
        """A row for each formula, with its constants as they stand."""
        if batch.group_values is None:
            return predict(batch, batch.rows.X)
        return curvature(batch.on(batch.rows.squared)).predictions

    def relative(self) -> "Criterion":
        """The bound on the same rows, with large values' errors taken as relative."""
        rows = self.rows
        if rows.loss is not None or self.problem.weights is not None or rows.link.is_discrete:
            return self
        return Criterion(
            self.context,
            Bound(rows.replace(link=Link(Kind.ASINH, typical_size(rows.y))).squared),
            self._fit,
        )

    def loss_of(self, formula: Expression) -> float:
        return self.rows.loss_of(self.predict(formula))

    def batch(self, formulas: Sequence[Expression], rows: Rows | None = None) -> Batch:
        return Batch.of(formulas, self.problem.symbols, scoped=True).on(rows or self.rows)

    def refit(self, batch: Batch, effort: Effort | None = REFIT) -> Fits:
        return self._fit(batch, effort)

    def weigh(
        self, hypotheses: Sequence[Hypothesis], effort: Effort = REFIT, start: Batch | None = None
    ) -> Weighing:
        """`start` has the hypotheses' formulas with other values to start from."""
        batch = self.batch([h.expression for h in hypotheses]) if start is None else start
        fits = self.refit(batch.on(self.rows), effort)
        priors = np.array([h.prior for h in hypotheses])
        return Weighing(hypotheses, fits, self.measure.lengths(fits.batch, fits.losses, priors))

    def ranked(self, hypotheses: Sequence[Hypothesis], count: int = 1) -> list[Hypothesis]:
        """The shortest of those that the run admits, refitted."""
        hypotheses = list({h.expression: h for h in hypotheses[::-1]}.values())[::-1]
        if not hypotheses:
            return []
        batch, kept = self.batch([h.expression for h in hypotheses]), count + _FINALISTS
        if len(batch.nodes) * self.rows.packed.target.size > _SCREENING_WORK and len(batch) > kept:
            screened = self.weigh(hypotheses, SCREEN, batch)
            items = np.argsort(screened.lengths.total, kind="stable")[:kept]
            hypotheses, batch = [hypotheses[k] for k in items], screened.fits.batch.take(items)
        weighing, found = self.weigh(hypotheses, start=batch), list[Hypothesis]()
        for item in weighing.order():
            if self.context.admits((hypothesis := weighing.at(item)).expression):
                found.append(hypothesis)
            if len(found) == count:
                break
        return found

    def better(
        self, current: Hypothesis, variants: Sequence[Expression], slack: float = -1e-6
    ) -> Hypothesis:
        """The shortest variant if it is less than `slack` nats longer than `current`."""
        best = self.ranked([self.hypothesis(variant) for variant in variants])
        return best[0] if best and best[0].length < current.length + slack else current

    def hypothesis(self, formula: Expression) -> Hypothesis:
        """The formula as this criterion weighs it. Each group gets its own constants."""
        return Hypothesis(per_group(formula, self.rows.group_count))

    def simplified(self, formula: Expression) -> Expression:
        """The canonical form; of each hole's filler if there is a template."""
        template, simplify = self.problem.template, self.context.algebra.simplify
        formula = formula.transform(mean_over_groups) if self.rows.group_count > 1 else formula
        if template is None:
            return simplify(formula)
        fillers = match(template, formula)
        if fillers is None:
            return formula
        return fill(with_values_of(template, formula), map(simplify, fillers))


def for_other_groups(formula: Expression, groups: int) -> Expression:
    """The formula with its per-group constants at their typical values, for so many groups."""
    values = (leaf.value for leaf in formula.constants)
    return formula.with_values([typical(v)] * groups if isinstance(v, tuple) else v for v in values)


def per_group(formula: Expression, groups: int) -> Expression:
    """The formula with a value for each group of every constant but the exponents."""
    if groups == 1 or (formula.op != "constant" and not formula.args):
        return formula
    if formula.op == "constant":
        is_ready = formula.value is None or np.size(formula.value) == groups
        return formula if is_ready else constant(formula.name, [typical(formula.value)] * groups)
    args = [per_group(arg, groups) for arg in formula.args]
    if formula.op == "pow" and formula.args[1].op == "constant":
        args[1] = mean_over_groups(formula.args[1])
    return formula._replace(args=tuple(args))


def mean_over_groups(node: Expression) -> Expression:
    return constant(node.name, typical(node.value)) if isinstance(node.value, tuple) else node


def with_values_of(template: Expression, formula: Expression) -> Expression:
    if not template.args:
        return formula if template.op == "constant" else template
    return Expression(template.op, tuple(map(with_values_of, template.args, formula.args)))


def typical(values: float | tuple[float, ...]) -> float:
    """The median: a group with few rows can have wild constants."""
    return statistics.median(values) if isinstance(values, tuple) else values
