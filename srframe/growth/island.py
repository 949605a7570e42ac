"""One line of growth: a set of rows, the elites fitted on them, and how parents are picked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from srframe.core import Batch, Context, Rows
from srframe.core.constraints import breaks_limits
from srframe.expr import OPERATORS, call, constant
from srframe.expr.rewrites import rewrites
from srframe.growth import Mix, grow
from srframe.growth.elites import Elites
from srframe.growth.search_space import SearchSpace
from srframe.kernels import BLOCK, CONVERGE
from srframe.kernels.interpreter import SLOTS

_ROUNDS_PER_DRAW = 4  # Rounds that share one draw of the dictionary and of the rows to rank on.
_RANKING_ROWS = SLOTS * BLOCK
_MOST_ATOMS, _SUSPECTS = 10, 3
# Parents are picked by score less a price on cost and on visits. Scores are in log error.
_PRICES, _VISIT_PRICE, _PROGRESS_PRICE, _LEAST_PROGRESS = (0.1, 0.6), 1.2, 0.2, 0.3
_BLIND_EDITS = 12
_CLOSEST = 8
_SHRINKING = Mix(insertions=0, removals=1, wraps=5, crossings=0, regrowths=2.0)
_PRUNING_ODDS = (0.5, 0.35, 0.15)  # The odds of pruning 0, 1 or 2 subtrees from a reused parent.


@dataclass(frozen=True)
class IslandSettings:
    """`strictness` scales every price: 1 hunts for exact laws, and less accepts smaller gains."""

    strictness: tuple[float, float] = (1.0, 1.0)
    most_cost: float = np.inf
    most_size: int = 50  # SymPy counts up to a fifth more nodes in the same formula.
    parents: int = 8
    shrunk: int = 4
    mix: Mix = field(default_factory=Mix)


class Island:
    def __init__(
        self, context: Context, space: SearchSpace, elites: Elites, settings: IslandSettings
    ) -> None:
        self.context, self.space, self.elites, self.settings = context, space, elites, settings
        self.rows = elites.rows
        self.rounds = self.stale_rounds = 0
        self.merit = -np.inf
        self._draw_seed = 0
        self._draw: tuple[Rows, int, Batch] | None = None
        self._used: list[int] = []

    def breed(self, donors: Elites, hints: Batch, discount: float = 0.0) -> Callable[[], Batch]:
        """Begin a round. The function returned gives its children, on the island's rows.

        `discount` is added to a parent's score for each unit of its cost.
        """
        context, rng, elites, settings = self.context, self.context.rng, self.elites, self.settings
        cells = np.flatnonzero(elites.sizes)
        if not len(cells):
            self.rounds, self.stale_rounds = 0, 1_000_000  # Nothing was valid: start afresh.
            return lambda: hints.take([])
        cells = cells[elites.costs[cells] <= max(settings.most_cost, elites.costs[cells[0]])]
        self._note_progress(cells)
        if self.rounds % _ROUNDS_PER_DRAW == 0:
            self._draw_seed, self._draw = int(rng.integers(2**62)), None
            self._used = self._favoured_atoms()
        self.rounds += 1
        rows, group, atoms = self._draw = self._draw or self._new_draw()
        strictness = _log_uniform(settings.strictness, rng.random())
        if len(atoms) < len(self.space.atoms):
            hints = Batch.join([hints, self.space.atom_batch])

        chosen, prunings = self._pick(cells, strictness, discount)
        mixes = [settings.mix] * len(chosen)
        if self.stale_rounds > 1:
            # An accurate but large tree shows what its subtrees are; a short form may do as well.
            chosen = np.append(
                chosen, rng.choice(elites.front(discount)[-_CLOSEST:], settings.shrunk)
            )
            prunings = np.append(prunings, np.zeros(settings.shrunk, np.int64))
            mixes += [_SHRINKING] * settings.shrunk
        parents, front = elites.take(chosen), donors.front()
        grown = grow(
            self._as_in_group(parents, group).on(rows),
            donors.take(rng.choice(front, len(parents))) if len(front) else parents,
            atoms,
            hints,
            context.allowed,
            [mix._replace(price=mix.price * strictness) for mix in mixes],
            prunings,
            self._draw_seed,
            rng,
            context.jobs,
        )
        others = []
        if self.space.is_free and not prunings[0]:
            others.append(self._rewritten(parents))
        if self.space.is_free and not {"add", "mul"} <= context.allowed:
            others.append(self._composed(parents))

        @cache
        def children() -> Batch:
            batch = Batch.join([grown(), *others])
            is_kept = ~breaks_limits(batch, context.problem) & (batch.sizes <= settings.most_size)
            return (batch if is_kept.all() else batch.take(is_kept)).on(self.rows)

        return children

    def state(self) -> dict[str, Any]:
        counts = [self.rounds, self.stale_rounds, self._draw_seed]
        return {
            "counts": counts,
            "merit": np.array(self.merit),
            "used": self._used,
            "elites": self.elites.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.rounds, self.stale_rounds, self._draw_seed = state["counts"]
        self.merit, self._used = float(state["merit"]), state["used"]
        self.elites.restore(state["elites"])

    def _note_progress(self, cells: np.ndarray) -> None:
        """Only gains that outweigh their cost count, so a stack of corrections is no progress."""
        elites, strictness = self.elites, self.settings.strictness[0]
        merit = float(
            (elites.scores[cells] - strictness * _PROGRESS_PRICE * elites.costs[cells]).max()
        )
        self.stale_rounds += 1
        if merit > self.merit + strictness * _LEAST_PROGRESS:
            self.merit, self.stale_rounds = merit, 0

    def _pick(
        self, cells: np.ndarray, strictness: float, discount: float
    ) -> tuple[np.ndarray, np.ndarray]:
        elites, rng = self.elites, self.context.rng
        # Rounds start small, as easy problems need few; and stay short on many rows.
        affordable = self.settings.parents * _RANKING_ROWS // len(self.rows)
        count = min(self.settings.parents, 4 + 2 * self.rounds, max(affordable, 4))
        # Late in a long search visits are counted less, so that the best keep getting their turn.
        elites.visits *= 0.995
        prices = strictness * _log_uniform(_PRICES, rng.random(count)) - discount
        merits = elites.scores[cells] - prices[:, None] * elites.costs[cells]
        visits = elites.visits[cells]
        chosen = []
        prunings = np.searchsorted(np.cumsum(_PRUNING_ODDS), rng.random(count))
        for place, merit in enumerate(merits):
            best = int(np.argmax(merit - strictness * _VISIT_PRICE * visits))
            prunings[place] *= visits[best] > 0
            visits[best] += 1
            chosen.append(best)
        elites.visits[cells] = visits
        return cells[chosen], prunings

    def _favoured_atoms(self) -> list[int]:
        """Those in the best trees and, where there are too many to try, the likeliest others."""
        best = self.elites.take(self.elites.front()[-3:])
        used = self.space.atoms_in(best)
        if len(self.space.atoms) <= _MOST_ATOMS or not len(best):
            return used
        suspects = self.space.suspects(best[int(self.context.rng.integers(len(best)))]).tolist()
        return used + [atom for atom in suspects if atom not in used][:_SUSPECTS]

    def _new_draw(self) -> tuple[Rows, int, Batch]:
        """The rows to rank on, their group, and the atoms to draw terms from."""
        rng, rows, group = np.random.default_rng(self._draw_seed), self.rows, 0
        if rows.groups is not None:
            group = int(rng.choice(rows.groups))
            rows = rows.take(np.flatnonzero(rows.groups == group)).replace(groups=None)
        atoms = np.arange(len(self.space.atoms))
        if len(atoms) > _MOST_ATOMS:
            luck = rng.random(len(atoms))
            luck[self._used] *= 0.05
            atoms = np.sort(np.argsort(luck)[: min(_MOST_ATOMS, max(len(self._used) + 3, 6))])
        if len(rows) > _RANKING_ROWS:
            rows = rows.take(rng.choice(len(rows), _RANKING_ROWS, replace=False))
        return rows, group, self.space.atom_batch.take(atoms)

    def _as_in_group(self, parents: Batch, group: int) -> Batch:
        """Elites hold the mean of constants that differ between groups; this has one group's."""
        if self.rows.group_count == 1:
            return parents
        fitted = self.context.fit(parents, CONVERGE._replace(iterations=20, tolerance=1e-6)).batch
        fitted.nodes["value"] = fitted.values_by_group(self.rows.group_count)[:, group]
        return Batch(fitted.nodes, fitted.offsets, fitted.symbols)

    def _composed(self, parents: Batch) -> Batch:
        """Blind edits, for operator sets that lack the sums or products that guided ones need."""
        rng, names = self.context.rng, self.context.operators
        parts = [*self.space.atoms, constant(), *(part for tree in parents for part in tree.walk())]
        children = []
        for tree in [*parents] * _BLIND_EDITS:
            name, place = names[rng.integers(len(names))], int(rng.integers(tree.size))
            picks = rng.integers(len(parts), size=OPERATORS[name].arity)
            children.append(tree.with_subtrees({place: call(name, *(parts[k] for k in picks))}))
        return self.space.batch(children)

    def _rewritten(self, parents: Batch) -> Batch:
        """The first parent in other factorings, from which other edits are one step away."""
        algebra = self.context.algebra
        form = algebra.simplify(parents[0])
        options = rewrites(algebra, form)
        return self.space.batch(
            [form, *(options[k]() for k in self.context.rng.permutation(len(options))[:1])]
        )


def _log_uniform(bounds: tuple[float, float], share: Any) -> Any:
    return bounds[0] * (bounds[1] / bounds[0]) ** share
