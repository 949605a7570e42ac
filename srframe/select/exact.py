"""The answer where some formula fits to within rounding."""

from collections.abc import Sequence

import numpy as np

from srframe.core.selection import Label, Selection
from srframe.expr import Expression
from srframe.objective.exactness import is_exact
from srframe.objective.uncertainty import weighted_jacobian
from srframe.problem.constant_units import with_measured_constants
from srframe.select.criterion import Criterion, Hypothesis, per_group
from srframe.select.rivals import as_rival
from srframe.select.rounding import unfixed, with_short_decimals
from srframe.select.shapes import plain_shapes
from srframe.select.tidying import tidy

_REASON = "It is the shortest formula found that fits to within rounding."


def shortest(criterion: Criterion, formulas: Sequence[Expression]) -> Hypothesis | None:
    """The tidied form of the best formula that is exact, if any is."""
    problem, rows, floor = criterion.problem, criterion.rows, criterion.measure.floor
    found = criterion.ranked([criterion.hypothesis(formula) for formula in formulas])
    if not found or found[0].loss > floor:
        return None
    # Relative errors keep an exact formula's small terms in view.
    relative = criterion.relative()
    best = tidy(relative, (relative.ranked(found) or found)[0], is_exact=True)
    if not is_exact(best.expression, problem, rows) or _leans_on_one_row(relative, best.expression):
        return None
    best = _named(relative, best) or best
    formula = with_short_decimals(relative, best.expression)
    return best._replace(
        expression=formula if best.law else with_measured_constants(problem, formula)
    )


def selection(
    criterion: Criterion,
    best: Hypothesis,
    guesses: Sequence[Hypothesis],
    formulas: Sequence[Expression],
) -> Selection:
    """An exact formula has no rival. The guesses are listed all the same."""
    weighed = [found for guess in guesses for found in criterion.ranked([guess])]
    wrong = [guess for guess in weighed if guess.loss > criterion.measure.floor]
    best = best._replace(is_guess=len(wrong) < len(weighed))
    smaller = [
        per_group(f, criterion.rows.group_count)
        for f in formulas
        if f.size < best.expression.size + 4
    ]
    fits = criterion.refit(criterion.batch(smaller))
    others = [
        criterion.hypothesis(_canonical(criterion, fits.batch[k])).expression for k in fits.front()
    ]
    return Selection(
        [as_rival(best, 1.0), *(as_rival(guess, 0.0) for guess in wrong)], _REASON, others
    )


def labels_of(form: Expression) -> tuple[Label, ...]:
    return tuple(Label(leaf.name) for leaf in form.constants)


def _canonical(criterion: Criterion, formula: Expression) -> Expression:
    short = criterion.simplified(formula)
    return short if short.size <= formula.size + 4 and criterion.context.admits(short) else formula


def _leans_on_one_row(criterion: Criterion, formula: Expression) -> bool:
    """Whether some row is met whatever its value, as by a pole or a spike at a typing error."""
    free = unfixed(formula)
    if criterion.rows.groups is not None or len(free.constants) < 2:
        return False
    slopes, _ = weighted_jacobian(free, criterion.problem.names, criterion.rows)
    directions, sizes, _ = np.linalg.svd(slopes, full_matrices=False)
    leverages = np.sum(directions[:, sizes > 1e-12 * sizes[0]] ** 2, axis=1)
    return bool(leverages.max() > 1 - 1e-9)


def _named(criterion: Criterion, best: Hypothesis) -> Hypothesis | None:
    """The law or shape that the formula is, with its constants where a scientist puts them."""
    formula = best.expression
    is_curve = len(formula.variables) == 1 and len(unfixed(formula).constants) > 1
    if not (is_curve or (formula.variables and formula.constants)):
        return None
    shapes = plain_shapes(
        criterion.context, formula.variables, criterion.rows, only_laws=not is_curve
    )
    alike = [
        each for each in shapes[:4] if len(each.expression.constants) == len(formula.constants)
    ]
    found = criterion.ranked(
        [
            each._replace(expression=criterion.hypothesis(each.expression).expression)
            for each in alike
        ]
    )
    return (
        found[0]
        if found and is_exact(found[0].expression, criterion.problem, criterion.rows)
        else None
    )
