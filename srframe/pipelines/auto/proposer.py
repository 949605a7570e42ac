"""The Proposer of `auto`.

Cheap stages go first. Then explorers grow formulas on a few rows and start afresh when they
stall, handing their fronts to the main island, which never starts afresh and takes on more rows as
it stalls. Islands take turns, so one's children grow on other threads while the last one's are
fitted. Everything is scheduled by work done, so a seed and a candidate budget fix the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from srframe.core import Batch, Proposer, Scored
from srframe.core.constraints import plainest_formulas
from srframe.expr import Expression
from srframe.growth import Mix
from srframe.growth.elites import Elites
from srframe.growth.island import Island, IslandSettings
from srframe.growth.search_space import SearchSpace
from srframe.pipelines.auto.hints import Hints
from srframe.pipelines.auto.plans import SCHEDULE, Plan, explorer_plan, main_plan
from srframe.pipelines.auto.progress import SearchProgress
from srframe.pipelines.auto.seeds import MANY_INPUTS, exact_ratios, first_forms
from srframe.select.criterion import Hypothesis
from srframe.select.shapes import shapes_of

MAIN = 0  # Explorers have the places after it.
# About what the prior takes for a unit of cost, and what is waived where no law is in sight.
_NATS_PER_COST, _WAIVED_NATS = 1.8, 1.35
_JUDGED = 8
_RATIONAL_ROUND = 10  # Growth solves most easy problems in less time than this stage takes.
_MAIN_ROWS = 256
_MAIN_PATIENCE = 24
_IN_FLIGHT = 2  # Under way at a time, whatever the number of threads.
_ROUND_WORK, _CANDIDATE_WORK = 8, 32  # Overheads, in candidates and in rows.


@dataclass
class _Tally:
    rounds: int = 0
    restarts: int = 0
    turns: int = 0
    place: int = 1
    explorer_work: int = 0
    main_work: int = 0


class GrowthProposer(Proposer):
    """Power laws and rational forms, then guided growth on islands."""

    handles_constraints = True
    head_start = 3000  # Most clean problems are solved by then.

    class Settings(Proposer.Settings):
        explorers: int = Field(default=2, ge=1, le=12, description="Islands that restart.")
        rows: int = Field(default=64, ge=8, description="Rows that an explorer fits on.")
        parents: int = Field(default=16, ge=1, description="Most trees grown in a round.")
        shrunk: int = Field(default=4, ge=0, description="Large trees shrunk in a stalled round.")
        patience: float = Field(
            default=12, gt=0, description="Rounds without progress before an early restart."
        )
        most_cost: float = Field(
            default=40, gt=0, description="The usual limit on an explorer's parents."
        )
        most_size: int = Field(
            default=50, ge=1, le=96, description="Nodes, unless the problem sets a limit."
        )
        stop_at_noise: bool = Field(
            default=True, description="Stop when only noise seems to be left."
        )
        mix: Mix = Field(default=Mix(), description="Children of each kind for one parent.")

    def setup(self) -> None:
        context, problem = self.context, self.problem
        self.by_units = problem.template is None and any(map(np.any, problem.dimensions.values()))
        self.spaces = {
            by_units: SearchSpace(context, by_units) for by_units in {False, self.by_units}
        }
        self.hints, self.progress, self.tally = Hints(context), SearchProgress(context), _Tally()
        self.islands: dict[int, Island] = {}
        self.plans: dict[int, Plan] = {}
        self.arrivals: list[tuple[int, Batch]] = []  # Formulas that wait to join an island.
        self.in_flight: dict[int, Callable[[], Batch]] = {}  # By place, the oldest first.
        self._receiver: Island | None = None  # Of the batch that is being fitted.

    def seed(self, results: Scored) -> None:
        formulas = list(results.take(np.isfinite(results.losses)).batch)
        self.hints.add(formulas)
        if self.tally.rounds:
            self._take_stock([], shapes_of(self.context)[:_JUDGED])
            if MAIN not in self.islands:
                self._create(MAIN, main_plan(self.progress, _MAIN_ROWS, self.by_units))
            self.arrivals.append((MAIN, self.islands[MAIN].space.batch(formulas)))

    def propose(self) -> Batch | list[Expression] | None:
        tally, space, rows = self.tally, self.spaces[self.by_units], self.context.rows
        tally.rounds, self._receiver = tally.rounds + 1, None
        if tally.rounds == 1:
            return first_forms(space, rows) + self.hints.poll()
        if self.by_units and not space.atoms:
            return None  # The units leave only a factor, which has been fitted.
        if tally.rounds == _RATIONAL_ROUND:
            return exact_ratios(space, rows.sample(_MAIN_ROWS, self.rng))
        if fresh := self.hints.poll():
            self.arrivals += [(k, island.space.batch(fresh)) for k, island in self.islands.items()]
        if self.settings.stop_at_noise and self.progress.is_done(self._work):
            self.context.budget.stop("noise_floor")
        self._begin_rounds()
        place, batch = self.arrivals.pop(0) if self.arrivals else self._oldest_round()
        self._receiver = self.islands[place]
        return batch.on(self._receiver.rows)

    def observe(self, results: Scored) -> None:
        if self._receiver:
            self._receiver.elites.add(results)

    def nominate(self) -> list[Expression]:
        """The main island's best, which fragile formulas may have pushed off the fronts."""
        if MAIN not in self.islands:
            return []
        elites = self.islands[MAIN].elites
        return list(elites.take(elites.front(_NATS_PER_COST / len(elites.rows))))

    def state(self) -> dict[str, Any]:
        return {
            "tally": asdict(self.tally),
            "progress": self.progress.state(),
            "hints": self.hints.state(),
            "islands": [[k, self.plans[k].state(), own.state()] for k, own in self.islands.items()],
            "arrivals": [[place, batch.state()] for place, batch in self.arrivals],
            "in_flight": [
                [place, children().state()] for place, children in self.in_flight.items()
            ],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.tally, symbols = _Tally(**state["tally"]), self.problem.symbols
        self.progress.restore(state["progress"])
        self.hints.restore(state["hints"])
        for place, plan, island in state["islands"]:
            self._create(place, Plan.from_state(plan)).restore(island)
        self.arrivals = [(k, Batch.from_state(batch, symbols)) for k, batch in state["arrivals"]]
        for place, batch in state["in_flight"]:
            self.in_flight[place] = partial(Batch.from_state, batch, symbols)

    def _begin_rounds(self) -> None:
        tally = self.tally
        while (
            not self.arrivals
            and len(self.in_flight) < _IN_FLIGHT
            and tally.place not in self.in_flight
        ):
            self._renew(tally.place)
            if self.arrivals:
                return
            island = self.islands[tally.place]
            alike = [other for other in self.islands.values() if other.space is island.space]
            hints = self.hints.terms.take([]) if island.space.by_units else self.hints.terms
            donors = alike[self.rng.integers(len(alike))].elites
            self.in_flight[tally.place] = island.breed(donors, hints, self._discount(island))
            self._pass_turn()

    def _discount(self, island: Island) -> float:
        """Reduces the size penalty when no exact law is in sight."""
        is_approximate = (
            self.progress.is_rough and island.elites.penalty and not self.progress.is_noise
        )
        return _WAIVED_NATS / len(island.rows) if is_approximate else 0.0

    def _oldest_round(self) -> tuple[int, Batch]:
        place = next(iter(self.in_flight))
        children, rows = self.in_flight.pop(place)(), self.islands[place].rows
        if not len(children):  # Under tight limits, a budget of candidates must still run out.
            self.context.budget.spend()
        work = (len(children) + _ROUND_WORK) * (rows.packed.target.size + _CANDIDATE_WORK)
        if place == MAIN:
            self.tally.main_work += work
        else:
            self.tally.explorer_work += work
        return place, children

    def _pass_turn(self) -> None:
        """Explorers take turns. The main island's share of the work grows with the run."""
        tally = self.tally
        share = 0.8 if self.progress.is_rough else min(0.01 * tally.restarts, 0.3)
        is_due = tally.place != MAIN and tally.main_work < share * tally.explorer_work
        if MAIN in self.islands and is_due:
            tally.place = MAIN
        else:
            tally.turns += 1
            tally.place = 1 + tally.turns % self.settings.explorers

    def _renew(self, place: int) -> None:
        """Replace an explorer that has stalled, or give a stalled main island more rows."""
        island = self.islands.get(place)
        patience = self.settings.patience * (1 + 0.1 * self.tally.restarts) ** 0.7
        if island is None:
            self._explore(place)
        elif place == MAIN:
            has_more = len(island.rows) < len(self.progress.rows)
            if has_more and island.stale_rounds > _MAIN_PATIENCE:
                self._move_keeper(2 * len(island.rows))
        elif island.stale_rounds > patience:
            self._retire(island)
            self._explore(place)

    def _explore(self, place: int) -> None:
        settings, serial, rows = self.settings, self.tally.restarts, self.context.rows
        count = settings.rows * (2 if len(self.problem.inputs) > MANY_INPUTS else 1)
        turn = SCHEDULE[serial % len(SCHEDULE)]
        plan = explorer_plan(self.progress, turn, count, settings.most_cost, self.by_units)
        space = self._create(place, plan).space
        seeds = first_forms(space, rows)
        may_start_bare = serial >= settings.explorers and self.problem.template is None
        if seeds and may_start_bare and self.rng.random() < 0.5:
            seeds = [seeds[self.rng.integers(len(seeds))]] if space.by_units else seeds[:1]
        if self.problem.required or not seeds:
            seeds += space.writable(plainest_formulas(self.problem))
        if turn.takes_hints:
            seeds += self.hints.formulas
        self.tally.restarts += 1
        self.arrivals.append((place, space.batch(seeds)))

    def _retire(self, island: Island) -> None:
        """Pass an explorer's front on to the main island, and take stock."""
        if island.space.by_units != self.by_units:
            return
        graduates = island.elites.take(island.elites.front(self._discount(island)))
        main = self.islands.get(MAIN)
        if main is None:
            self._create(MAIN, main_plan(self.progress, _MAIN_ROWS, self.by_units))
            graduates = Batch.join([graduates, island.space.batch(self.hints.formulas)])
        elif main.elites.sizes.any():
            front = main.elites.front()
            self._take_stock(list(main.elites.take(front[:: -(len(front) // _JUDGED + 1)][::-1])))
        self.arrivals.append((MAIN, graduates))

    def _take_stock(self, formulas: list[Expression], known: Sequence[Hypothesis] = ()) -> None:
        has_changed = self.progress.update(formulas, known, self.tally.restarts, self._work)
        if has_changed and MAIN in self.islands:
            self._move_keeper(max(len(self.islands[MAIN].rows), _MAIN_ROWS))

    @property
    def _work(self) -> int:
        return self.tally.explorer_work + self.tally.main_work

    def _move_keeper(self, rows: int) -> None:
        elites = self.islands[MAIN].elites
        self.arrivals.append((MAIN, elites.take(np.flatnonzero(elites.sizes))))
        self._create(MAIN, main_plan(self.progress, rows, self.by_units))

    def _create(self, place: int, plan: Plan) -> Island:
        settings, most_size = self.settings, self.problem.max_size or self.settings.most_size
        own = IslandSettings(
            plan.strictness,
            plan.most_cost,
            most_size,
            settings.parents,
            settings.shrunk,
            settings.mix,
        )
        elites = Elites(self.problem.batch([], plan.rows(self.context.rows)))
        if plan.strictness[0] < 1 and elites.rows.groups is None:
            count = len(elites.rows)
            elites.penalty = lambda batch: (
                self.progress.evidence.fragility.nats(batch, count) / count
            )
        self.plans[place] = plan
        self.islands[place] = Island(self.context, self.spaces[plan.by_units], elites, own)
        return self.islands[place]
