"""The Calibrator for formulas that cost a model call each: it gets the most out of every one."""

import math
from dataclasses import replace
from typing import Any

from pydantic import Field

from srframe.core import Batch, Calibrator, Fits
from srframe.expr import Expression
from srframe.expr.template import fill, match
from srframe.kernels import Effort
from srframe.objective.evidence import Bound
from srframe.pipelines.mci.terms import loosened, without_each_term
from srframe.select.criterion import Criterion, Hypothesis
from srframe.select.pruning import pruned

# A fit that saves fewer nats than this cannot pay for one more term.
WORTHWHILE_NATS = 8.0


class SkeletonFit(Calibrator):
    """Many starts, on the formula as written and on a looser form; dead terms are dropped."""

    class Settings(Calibrator.Settings):
        starts: int = Field(
            default=12, ge=1, description="Starts for a formula with unknown constants."
        )
        loosen: bool = Field(
            default=True, description="Also try it with the scales that it may lack."
        )
        prune: bool = Field(
            default=True, description="Drop the terms that do not earn their place."
        )

    def setup(self) -> None:
        self.least_loss = 1.0

    def calibrate(self, batch: Batch) -> Fits:
        criterion = Criterion(self.context, Bound(batch.rows), self._polished)
        return Fits.measure([self._fitted(formula, criterion) for formula in batch], batch)

    def _polished(self, batch: Batch, effort: Effort | None) -> Fits:
        return self.polish(replace(batch, effort=effort))

    def state(self) -> dict[str, Any]:
        return {"least_loss": self.least_loss}

    def restore(self, state: dict[str, Any]) -> None:
        self.least_loss = state["least_loss"]

    def _fitted(self, formula: Expression, criterion: Criterion) -> Expression:
        # A formula that has all its values is a fit to go on from.
        is_warm = bool(formula.constants) and None not in [c.value for c in formula.constants]
        found = self._best_form(formula, criterion, is_warm)
        if not self.settings.prune or not math.isfinite(found.loss):
            return found.expression
        # Trying every cut is dear, so only a fit that may become the best gets it.
        if found.loss < self.least_loss * math.exp(-2 * WORTHWHILE_NATS / len(criterion.rows)):
            found = criterion.better(found, [criterion.simplified(found.expression)], slack=0.0)
            shortest = pruned(criterion, found)
            self.least_loss = min(self.least_loss, shortest.loss)
            return shortest.expression
        while not is_warm:
            shorter = criterion.better(found, without_each_term(found.expression))
            if shorter is found:
                break
            found = shorter
        return found.expression

    def _loosened(self, formula: Expression) -> Expression:
        template = self.problem.template
        if template is None:
            return loosened(formula, self.problem)
        fillers = match(template, formula)
        return fill(template, [loosened(f, self.problem) for f in fillers]) if fillers else formula

    def _best_form(self, formula: Expression, criterion: Criterion, is_warm: bool) -> Hypothesis:
        forms = [formula]
        if self.settings.loosen and not is_warm:
            loose = self._loosened(formula)
            if loose != formula and self.context.admits(loose):
                forms.append(loose)
        effort = Effort(1 if is_warm else self.settings.starts, 12, 60, 1e-4)
        weighing = criterion.weigh(
            [Hypothesis(form) for form in forms], effort, self.problem.batch(forms)
        )
        return weighing.at(int(weighing.lengths.total.argmin()))
