"""The built-in Selector: the most probable form, with its rivals."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from srframe.core import Context, Rows, Scored, Selector
from srframe.core.selection import Selection
from srframe.core.settings import FinishSettings
from srframe.expr import Expression
from srframe.kernels import Effort
from srframe.objective.evidence import Bound, Evidence, fitted_values
from srframe.objective.exactness import NEARLY_EXACT, is_overdetermined
from srframe.objective.outliers import suspects
from srframe.objective.residuals import leaves_only_noise
from srframe.problem.problem import Problem
from srframe.select import exact
from srframe.select.criterion import Criterion, Hypothesis, per_group
from srframe.select.noise_model import infer_noise
from srframe.select.regimes import with_regime
from srframe.select.rivals import as_rival, rivals_among
from srframe.select.rounding import rounded
from srframe.select.scaling import ScaledCriterion
from srframe.select.shapes import shapes_of
from srframe.select.sharing import with_best_sharing
from srframe.select.tidying import tidy

CHOICE_ROWS = 2048
_GUESS_EFFORT = Effort(starts=32)
_GUESS_SHARE = 0.3  # The prior probability that one of the user's guesses is the law.
_TIDIED, _ROUNDED, _SHARED, _FINALISTS = 3, 12, 12, 48
_NEAR_FRONT = 1.02
_HOPELESS_NATS = 25.0
# Where the errors are misfit and not noise, a term need not be proved, only be of use.
_MISFIT_PRIOR_WEIGHT = 0.25

_MOST_PROBABLE = "It is the most probable form, given the data and how usual each form is."
_APPROXIMATION = (
    "No formula that was found leaves only noise, so this is an approximation: "
    "the one with the best balance of error and size."
)


class EvidenceSelector(Selector):
    """Weighs forms, kinds of noise and outliers in one statistical model."""

    def setup(self) -> None:
        self.finish = self.context.settings_for("finish", FinishSettings)

    def select(self, candidates: Scored) -> Selection:
        context, formulas = self.context, list(candidates.batch)
        table = table_for(context)
        if self.finish.steps != "tidy" or self.finish.choose != "description-length":
            return self._as_they_are(candidates, table)
        guesses = self._guesses(table)
        plain = Criterion(context, Bound(table))
        if found := exact.shortest(
            plain, list(candidates.batch.take(candidates.losses < NEARLY_EXACT))
        ):
            return exact.selection(plain, found, guesses, formulas)
        scaled = ScaledCriterion(context, Bound(table))
        searched = [
            scaled.hypothesis(scaled.simplified(f)) for f in self._contenders(plain, formulas)
        ]
        shapes = [
            each._replace(expression=per_group(each.expression, table.group_count))
            for each in shapes_of(context)
        ]
        return self._under_noise(table, [*guesses, *shapes, *searched], guesses, formulas)

    def _under_noise(
        self,
        table: Rows,
        pool: list[Hypothesis],
        guesses: list[Hypothesis],
        formulas: list[Expression],
    ) -> Selection:
        context = self.context
        inference = infer_noise(context, table, pool)
        if regimes := with_regime(context, table, inference):
            inference = infer_noise(context, table, [*inference.leaders, *regimes, *guesses])
        if not inference.leaders:
            return Selection([])
        evidence, reason = inference.evidences[0], _MOST_PROBABLE
        if evidence.outliers.any() or inference.leaders[0].loss < NEARLY_EXACT:
            plain = Criterion(context, Bound(evidence.rows.replace(link=table.link)))
            if found := exact.shortest(plain, [each.expression for each in inference.leaders[:4]]):
                answer = exact.selection(plain, found, guesses, formulas)
                return answer._replace(
                    outliers=outliers_of(self.problem, evidence, found.expression)
                )
        criterion = ScaledCriterion(context, evidence)
        if not leaves_only_noise(self.problem, evidence.rows, inference.leaders[0].expression):
            reason = _APPROXIMATION
            for each in inference.evidences:
                each.prior_weight = _MISFIT_PRIOR_WEIGHT
        weighing = criterion.weigh([*inference.leaders, *pool])
        weighed = list(map(weighing.at, weighing.order()))
        leaders = self._improved(
            criterion, [h for h in weighed if context.admits(h.expression)][: 2 * _FINALISTS]
        )
        rivals, evidence = rivals_among(
            context,
            inference.evidences,
            [*[h for h in leaders if not h.is_guess][:_FINALISTS], *guesses],
        )
        if not rivals:
            return Selection([])
        others = _trade_offs([*leaders, *weighed], leaders[0], len(table))
        outliers = outliers_of(self.problem, evidence, rivals[0].expression)
        return Selection(rivals, reason, others, evidence.noise, outliers)

    def _improved(self, criterion: ScaledCriterion, ranked: list[Hypothesis]) -> list[Hypothesis]:
        """The leaders, and their variants: tidied, with constants shared, and rounded."""
        budget = self.context.budget

        def with_more(more: Sequence[Hypothesis]) -> list[Hypothesis]:
            distinct = {round(each.length, 3): each for each in [*ranked, *more][::-1]}
            return sorted(distinct.values(), key=lambda each: each.length)

        ranked = with_more([])
        searched = [each for each in ranked if np.isnan(each.prior)]
        for place, each in enumerate(searched[:_TIDIED]):
            # Tidying takes off the terms that only fit the noise, which is worth a few nats each.
            is_hopeful = (
                each.length
                < ranked[0].length + max(each.model_length - ranked[0].model_length, 0) + 6
            )
            if is_hopeful and not (place and budget.is_overdrawn):
                ranked = with_more([tidy(criterion, each)])
        if criterion.rows.group_count > 1:
            shared = [with_best_sharing(criterion, each) for each in ranked[:_SHARED]]
            ranked = sorted([*shared, *ranked[_SHARED:]], key=lambda each: each.length)
        for place, each in enumerate(ranked[:_ROUNDED]):
            gain = 6 * len(each.expression.constants)
            if (
                each.length - gain < ranked[0].length
                and not each.is_guess
                and not (place and budget.is_overdrawn)
            ):
                ranked = with_more([rounded(criterion, each)])
        return ranked

    def _contenders(self, plain: Criterion, formulas: list[Expression]) -> list[Expression]:
        """The formulas that trade size against error well, by the squared error or by its median.

        The median is blind to outliers, and to the few large rows that dominate a squared error.
        """
        rows = plain.rows
        formulas = [per_group(formula, rows.group_count) for formula in formulas]
        given = plain.batch(formulas)
        fits = plain.refit(given, Effort(1, 1, 1, 1e-3) if rows.groups is None else Effort())
        predictions = plain.predictions(given if rows.groups is None else fits.batch)
        with np.errstate(all="ignore"):
            errors = np.abs(rows.link.residuals(predictions, rows.y))
        medians = np.where(fits.losses < np.inf, np.median(errors, axis=1), np.inf)
        fragile = np.exp(2 * plain.measure.fragility.nats(fits.batch, len(rows)) / len(rows))
        sizes, kept = given.costs + given.constant_counts, np.zeros(len(formulas), bool)
        for figures in (fits.losses, fits.losses * fragile, medians):
            least = np.inf
            for item in np.lexsort((figures, sizes)):
                kept[item] |= figures[item] < _NEAR_FRONT * least
                least = min(least, figures[item])
        kept &= (fitted_values(fits.batch) < len(rows)) | (given.sizes == given.sizes.min())
        return list(compress(formulas if rows.groups is None else fits.batch, kept))

    def _guesses(self, table: Rows) -> list[Hypothesis]:
        link, texts = self.problem.link, self.context.options.guesses
        if not texts:
            return []
        criterion = Criterion(self.context, Bound(table))
        forms = [link.fitted_formula(self.problem.parse(text)) for text in texts]
        fits = criterion.refit(self.problem.batch(forms, table), _GUESS_EFFORT)
        prior = float(np.log(len(texts) / _GUESS_SHARE))
        return [
            Hypothesis(fitted, prior, labels=exact.labels_of(form), is_guess=True)
            for form, (fitted, loss) in zip(forms, fits, strict=True)
            if loss < np.inf
        ]

    def _as_they_are(self, candidates: Scored, table: Rows) -> Selection:
        """For pipelines that choose by a score or a loss of their own, or forgo tidying."""
        criterion, choose = Criterion(self.context, Bound(table)), self.finish.choose
        batch = self.problem.batch(list(candidates.batch), table)
        fits = criterion.refit(batch, None)
        lengths = criterion.measure.lengths(
            fits.batch, fits.losses, np.full(len(batch), np.nan)
        ).total
        merits = {"score": -candidates.scores, "loss": fits.losses}.get(choose, lengths)
        order = np.lexsort((lengths, np.where(fits.losses < np.inf, merits, np.inf)))
        best = Hypothesis(
            fits.batch[order[0]], loss=fits.losses[order[0]], length=lengths[order[0]]
        )
        is_kept = (batch.sizes < best.expression.size) | (lengths < best.length + _HOPELESS_NATS)
        noise, outliers = None, None
        if self.finish.steps == "tidy" and choose == "score":
            best = tidy(criterion, best, best.loss <= criterion.measure.floor)
        elif choose == "description-length" and best.loss > criterion.measure.floor:
            inference = infer_noise(self.context, table, list(map(Hypothesis, fits.batch)))
            if inference.leaders:
                best, evidence = inference.leaders[0], inference.evidences[0]
                noise = evidence.noise
                outliers = outliers_of(self.problem, evidence, best.expression)
        reasons = {
            "score": "It has the pipeline's highest score.",
            "loss": "It has the lowest loss.",
            "description-length": "It gives the shortest description of the data.",
        }
        others = list(fits.batch.take(is_kept))
        return Selection([as_rival(best, 1.0)], reasons[choose], others, noise, outliers)


def table_for(context: Context) -> Rows:
    """The rows to choose on: of a large table a sample, and of many groups the search's."""
    rows = context.problem.rows
    if context.rows.group_count < rows.group_count:
        return context.rows
    return rows.sample(CHOICE_ROWS, np.random.default_rng(context.options.seed))


def outliers_of(problem: Problem, evidence: Evidence, formula: Expression) -> np.ndarray | None:
    """Among all rows, of which the evidence may have seen only a sample."""
    rows = problem.rows
    if not evidence.outliers.any() or evidence.table.group_count != rows.group_count:
        return None
    if evidence.table is rows:
        return evidence.outliers
    predictions = problem.predict(formula)[None]
    return suspects(rows.replace(link=evidence.noise.link), predictions, np.zeros(1, int))[0][0]


def _trade_offs(weighed: Sequence[Hypothesis], best: Hypothesis, rows: int) -> list[Expression]:
    """The smaller formulas, and the larger ones that would win if size counted for much less."""
    return [
        each.expression
        for each in weighed
        if each.expression.size < best.expression.size
        or (
            each.length - 0.7 * each.model_length < best.length - 0.7 * best.model_length
            and is_overdetermined(rows, len(each.expression.constants))
        )
    ]
