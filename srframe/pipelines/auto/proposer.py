"""The Proposer of `auto`.

Cheap stages go first. Then explorers grow formulas on a few rows and start afresh when they
stall, handing their fronts to the keeper, which never starts afresh and takes on more rows as
it stalls. Everything is scheduled by work done, so a seed and a candidate budget fix the result.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from srframe.core import Batch, Proposer, Scored, Settings
from srframe.core.constraints import plainest_formula
from srframe.expr import Expression, constant
from srframe.memory.archive import Archive
from srframe.pipelines.auto.cluster import ClusterIslands
from srframe.pipelines.auto.hints import Hints
from srframe.pipelines.auto.plans import Plan, explorer_plan, keeper_plan
from srframe.search.choice import NoiseModel, noise_model
from srframe.search.frame import Frame
from srframe.search.gauge import Gauge
from srframe.search.growth import Mix
from srframe.search.island import ROUNDS_PER_DRAW, Habits, Island
from srframe.search.noise import is_white
from srframe.search.stages import power_laws, rational_forms

KEEPER = 0
_RATIONAL_ROUND = 10
_KEEPER_ROWS = 256
_KEEPER_PATIENCE = 24
_ROUGH_LOSS, _ROUGH_RESTARTS = 1e-4, 10  # So poor after so many tries is no exact law.
_RESTARTS_AT_NOISE_FLOOR = 24
_MANY_INPUTS = 12


class GrowthProposer(Proposer):
    """Power laws and rational forms, then guided growth on islands."""

    handles_constraints = True

    class Settings(Settings):
        explorers: int = Field(default=2, ge=1, le=12, description="Islands that restart.")
        rows: int = Field(default=64, ge=8, description="Rows that an explorer fits on.")
        parents: int = Field(default=8, ge=1, description="Trees grown in a round at first.")
        patience: float = Field(
            default=10, gt=0, description="Rounds without progress before the first restart."
        )
        most_cost: float = Field(
            default=40, gt=0, description="The usual limit on an explorer's parents."
        )
        most_size: int = Field(
            default=60, ge=1, le=96, description="Nodes in a formula, unless the problem says."
        )
        stop_at_noise: bool = Field(
            default=True, description="Stop when only noise seems to be left."
        )
        cluster_islands: int = Field(
            default=8, ge=1, description="Searches at a time under --scheduler."
        )
        mix: Mix = Mix()

    def setup(self) -> None:
        context, memory = self.context, self.context.parts.get("memory")
        self.by_units = (
            self.problem.strict_units
            and self.problem.template is None
            and any(map(np.any, self.problem.dimensions.values()))
        )
        self.frames = {by_units: Frame(context, by_units) for by_units in {False, self.by_units}}
        self.archive = memory if isinstance(memory, Archive) else Archive(context)
        self.hints = Hints(context)
        self.cluster = (
            ClusterIslands(context, self.settings.cluster_islands)
            if context.options.scheduler
            else None
        )
        self.islands: dict[int, Island] = {}
        self.plans: dict[int, Plan] = {}
        self.arrivals: list[tuple[int, Batch]] = []  # Formulas that wait to join an island.
        self.noise, self.weighted = NoiseModel(), context.rows
        self.counts = dict.fromkeys(
            ("rounds", "restarts", "turn", "explored", "kept", "last_gain", "is_white", "is_rough"),
            0,
        )
        self.best_length = np.inf
        self._best: Expression | None = None

    def seed(self, results: Scored) -> None:
        self.welcome(list(results.take(np.isfinite(results.losses)).batch))

    def welcome(self, formulas: Sequence[Expression]) -> None:
        """Grow from these fitted formulas too."""
        self.hints.add(formulas)

    def propose(self) -> Batch | list[Expression] | None:
        counts = self.counts
        counts["rounds"] += 1
        if counts["rounds"] == 1:
            return self._laws(self.frames[self.by_units]) + self.hints.poll()
        if self.by_units and not self.frames[True].atoms:
            return None  # The units leave only a factor, which has been fitted.
        if counts["rounds"] == _RATIONAL_ROUND:
            return self._rational_forms()
        if fresh := self.hints.poll():
            self.arrivals += [(k, self.islands[k].frame.batch(fresh)) for k in self.islands]
        if self.cluster:
            found = self.cluster.epoch(counts["rounds"] - 2, self.hints.formulas)
            self.welcome(found[::-1])
            return found or None
        if not self.arrivals:
            place = self._whose_turn()
            if not self._renew(place):
                return self._breed(place)
        place, batch = self.arrivals.pop(0)
        return batch.on(self.islands[place].rows)

    def observe(self, results: Scored) -> None:
        if self.archive is not self.context.parts.get("memory"):
            self.archive.elites(results.batch.rows).add(results)

    def conclude(self, best: Expression) -> None:
        self._best = best

    def close(self) -> None:
        if self._best and self.context.options.learn:
            from srframe.knowledge import learn

            learn(self.context, self._best)
        if self.cluster:
            self.cluster.close()

    def state(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "best_length": np.array(self.best_length),
            "noise": self.noise.state(),
            "hints": self.hints.state(),
            "islands": [
                [k, self.plans[k].state(), island.state()] for k, island in self.islands.items()
            ],
            "arrivals": [[place, batch.state()] for place, batch in self.arrivals],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.counts, self.best_length = dict(state["counts"]), float(state["best_length"])
        self.noise = NoiseModel.from_state(state["noise"])
        self.weighted = self.noise.apply(self.context, self.context.rows)
        self.hints.restore(state["hints"])
        for place, plan, island in state["islands"]:
            self._found(place, Plan.from_state(plan)).restore(island)
        self.arrivals = [
            (k, Batch.from_state(batch, self.problem.symbols)) for k, batch in state["arrivals"]
        ]

    def _laws(self, frame: Frame) -> list[Expression]:
        """Each template filled with a constant and, where it only scales its hole, a power law."""
        rows, laws = self.context.rows, []
        values = frame.values(frame.atoms, rows)
        for template in frame.templates:
            fillers = [constant()]
            if self.problem.template is None and rows.groups is None:
                fillers += power_laws(frame.atoms, values, rows.y / frame.scale(template, rows))
            else:
                fillers += [constant() * atom for atom in frame.atoms[:_MANY_INPUTS]]
            laws += [frame.filled(template, filler) for filler in fillers]
        return frame.writable(laws)

    def _rational_forms(self) -> list[Expression]:
        frame, rows = self.frames[self.by_units], self.context.rows.sample(_KEEPER_ROWS, self.rng)
        if self.problem.template is not None or not 0 < len(frame.atoms) <= _MANY_INPUTS:
            return []
        template = frame.templates[0]
        forms = rational_forms(
            frame.atoms, frame.values(frame.atoms, rows), rows.y / frame.scale(template, rows)
        )
        return frame.writable(
            [self.context.algebra.simplify(frame.filled(template, form)) for form in forms]
        )

    def _whose_turn(self) -> int:
        """Explorers take turns. The keeper gets a share of the work that grows with the run."""
        counts, island = self.counts, self.islands.get(self.counts["turn"])
        if counts["turn"] not in self.islands or (
            island and island.rounds % ROUNDS_PER_DRAW == 0 < island.stale_rounds + island.rounds
        ):
            share = 0.8 if counts["is_rough"] else min(0.01 * counts["restarts"], 0.3)
            is_due = KEEPER in self.islands and counts["kept"] < share * counts["explored"]
            explorers = range(1, self.settings.explorers + 1)
            next_explorer = (
                explorers[counts["turn"] % len(explorers)]
                if counts["turn"]
                else int(self.rng.choice(explorers))
            )
            counts["turn"] = KEEPER if is_due else next_explorer
        return counts["turn"]

    def _breed(self, place: int) -> Batch:
        island = self.islands[place]
        alike = [other for other in self.islands.values() if other.frame is island.frame]
        hints = self.hints.terms if not island.frame.by_units else self.hints.terms.take([])
        children = island.breed(alike[self.rng.integers(len(alike))].elites, hints)
        self.archive.elites(island.rows)  # Marks it as in use.
        self.counts["explored" if place else "kept"] += (len(children) + 8) * (
            len(island.rows) + 32
        )
        return children

    def _renew(self, place: int) -> bool:
        """Replace an explorer that has stalled, or give a stalled keeper more rows."""
        island, counts, settings, rows = (
            self.islands.get(place),
            self.counts,
            self.settings,
            self.context.rows,
        )
        if place == KEEPER:
            assert island is not None
            if island.stale_rounds < _KEEPER_PATIENCE or len(island.rows) >= np.count_nonzero(
                self.weighted.weights
            ):
                return False
            self._move_keeper(2 * len(island.rows))
            return True
        if (
            island
            and island.stale_rounds <= settings.patience * (1 + 0.1 * counts["restarts"]) ** 0.7
        ):
            return False
        if island:
            self._retire(island)
        count = settings.rows * (2 if len(self.problem.inputs) > _MANY_INPUTS else 1)
        plan = explorer_plan(
            rows,
            self.weighted,
            counts["restarts"],
            count,
            settings.most_cost,
            bool(counts["is_rough"]),
            self.by_units,
            self.rng,
        )
        frame = self._found(place, plan).frame
        seeds = self._laws(frame)
        if counts["restarts"] >= settings.explorers and self.rng.random() < 0.5:
            seeds = (
                [frame.filled(frame.templates[self.rng.integers(len(frame.templates))], constant())]
                if frame.is_free or frame.by_units
                else seeds
            )
        if self.problem.required:
            seeds += frame.writable([plainest_formula(self.problem)])
        if counts["restarts"] % 3 == 0:
            seeds += self.hints.formulas
        counts["restarts"] += 1
        self.arrivals.append((place, frame.batch(seeds)))
        return True

    def _retire(self, island: Island) -> None:
        """Pass an explorer's front on to the keeper, and take stock of the noise."""
        if island.frame.by_units != self.by_units:
            return
        graduates, keeper = island.elites.take(island.elites.front()), self.islands.get(KEEPER)
        if keeper is None:
            self._found(KEEPER, keeper_plan(self.weighted, _KEEPER_ROWS, self.by_units, self.rng))
            graduates = Batch.join([graduates, island.frame.batch(self.hints.formulas)])
        elif keeper.elites.sizes.any():
            self._take_stock(keeper)
        self.arrivals.append((KEEPER, graduates))

    def _take_stock(self, keeper: Island) -> None:
        counts, context, front = self.counts, self.context, keeper.elites.front()
        length = -float(keeper.elites.scores[front[-1]]) * len(keeper.rows)
        if length < self.best_length - 3:
            self.best_length, counts["last_gain"] = length, counts["restarts"]
        best = keeper.elites.take(front[-1:])[0]
        if context.rows.groups is None:
            residuals = Gauge(context, context.rows).predict(best) - context.rows.y
            used = [self.problem.names.index(name) for name in sorted(best.variables)] or [0]
            counts["is_white"] = int(is_white(context.rows.X[:, used], np.nan_to_num(residuals)))
        is_poor = (
            keeper.elites.losses[front[-1]] > _ROUGH_LOSS and counts["restarts"] > _ROUGH_RESTARTS
        )
        counts["is_rough"] = int(is_poor or (counts["is_white"] and counts["restarts"] > 4))
        if counts["restarts"].bit_count() <= 2 and context.rows.groups is None:
            noise = noise_model(
                context, context.rows, list(keeper.elites.take(front[:: -(len(front) // 8 + 1)]))
            )
            has_changed = noise.kind != self.noise.kind
            self.noise, self.weighted = noise, noise.apply(context, context.rows)
            if has_changed:
                self._move_keeper(len(keeper.rows))
        idle = counts["restarts"] - counts["last_gain"]
        if (
            self.settings.stop_at_noise
            and counts["is_white"]
            and idle > max(_RESTARTS_AT_NOISE_FLOOR, counts["last_gain"])
        ):
            context.budget.stop("noise_floor")

    def _move_keeper(self, rows: int) -> None:
        elites = self.islands[KEEPER].elites
        self.arrivals.append((KEEPER, elites.take(np.flatnonzero(elites.sizes))))
        self._found(KEEPER, keeper_plan(self.weighted, rows, self.by_units, self.rng))
        self.best_length = np.inf

    def _found(self, place: int, plan: Plan) -> Island:
        settings = self.settings
        habits = Habits(
            plan.strictness,
            plan.most_cost,
            self.problem.max_size or settings.most_size,
            settings.parents,
            settings.mix,
        )
        elites = self.archive.elites(plan.rows(self.context.rows))
        self.plans[place] = plan
        self.islands[place] = Island(self.context, self.frames[plan.by_units], elites, habits)
        return self.islands[place]
