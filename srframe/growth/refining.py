"""Guided growth as a last step for any pipeline's formulas."""

from collections.abc import Sequence

from srframe.core import Context, Scored
from srframe.expr import Expression
from srframe.growth.elites import Elites
from srframe.growth.island import Island, IslandSettings
from srframe.growth.search_space import SearchSpace
from srframe.kernels import Effort
from srframe.score.description_length import DescriptionLength

SECONDS_PER_ROUND = 0.03
_ROWS = 256


def refine(context: Context, formulas: Sequence[Expression], rounds: int) -> list[Expression]:
    """The admitted elites after some rounds of growth from the fitted formulas."""
    space = SearchSpace(context, context.problem.strict_units)
    batch = space.batch(formulas).on(context.rows.sample(_ROWS, context.rng))
    elites, scorer, no_hints = Elites(batch), DescriptionLength(context), space.batch([])
    island = Island(context, space, elites, IslandSettings(strictness=(0.05, 1.0)))
    for _ in range(rounds):
        fits = context.fit(batch, Effort())
        elites.add(Scored(fits.batch, fits.losses, scorer.score(fits)))
        if context.budget.is_overdrawn:
            break
        batch = island.breed(elites, no_hints)().on(elites.rows)
    return list(filter(context.admits, elites.take(elites.front())))
