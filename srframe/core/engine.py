"""The one loop that runs every pipeline."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from srframe.core.compiling import compiling_announced
from srframe.core.constraints import breaks_limits, into_template, plainest_formulas
from srframe.core.events import Progress
from srframe.core.fits import Fits, Scored
from srframe.core.front import Front
from srframe.core.parts import Calibrator, Memory, Proposer
from srframe.core.pipeline import Assembly
from srframe.errors import SrframeError
from srframe.expr import Expression
from srframe.kernels import Batch, Effort
from srframe.objective.exactness import NEARLY_EXACT, is_exact, stands_out

_SIDE_FRONTS = 8
_SLICE_WORK, _LEAST_SLICE = 2_000_000, 16  # Candidates times rows, and candidates.


class Engine:
    """`suggest` gives fitted formulas that seed the search after the Proposer's head start."""

    def __init__(
        self, assembly: Assembly, suggest: Callable[[], Sequence[Expression]] | None = None
    ) -> None:
        context, self.parts = assembly
        self.context, self.problem, self.budget = context, context.problem, context.budget
        self.proposer: Proposer = self.parts["proposer"]
        self.calibrator: Calibrator = self.parts["calibrator"]
        self.memory: Memory = self.parts["memory"]
        self.is_verbatim = context.settings.get("finish.steps") == "none"
        # By the loss on `context.rows`.
        self.front = Front((lambda _: True) if self.is_verbatim else context.admits)
        self.by_score = Front(context.admits)
        # Losses on a Proposer's own choices of rows are only comparable among themselves.
        self.side_fronts: dict[int, Front] = {}
        self._guesses = [
            self.problem.link.fitted_formula(self.problem.parse(text))
            for text in context.options.guesses
        ]
        self._suggest = suggest
        self._has_begun = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """The span that the time limit covers. Parts and services are closed at its end."""
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(1, "blas"))
            stack.enter_context(np.errstate(all="ignore"))  # Most candidates overflow somewhere.
            stack.enter_context(compiling_announced(self.context.notify, self.budget))
            stack.callback(self._close)
            self.budget.resume()
            stack.callback(self.budget.pause)
            yield

    def search(self) -> None:
        """Search until the budget is spent or something stops it. Call it inside `running`."""
        budget = self.budget
        if not self._has_begun:
            self._begin()
        while budget.lasts():
            if self._suggest and budget.candidates >= self.proposer.head_start:
                suggest, self._suggest = self._suggest, None
                self.seed(suggest())
                continue
            proposed = self.proposer.propose()
            if proposed is None:
                budget.stop("finished")
                break
            batch = self._as_batch(proposed)
            if len(batch) > budget.candidates_left:
                self._evaluate_in_slices(batch.take(np.arange(int(budget.candidates_left))))
            elif len(batch) and (results := self._evaluate_in_slices(batch)):
                self.proposer.observe(results)
            self.context.emit(
                Progress(budget.candidates, budget.unique, budget.seconds, self.front.entries)
            )

    def seed(self, formulas: Sequence[Expression]) -> None:
        """Hand the Proposer fitted formulas. They do not count against the budget."""
        budget, spent = self.budget, (self.budget.candidates, self.budget.unique)
        if formulas:
            self.proposer.seed(self._evaluate(self._as_batch(formulas)))
        budget.candidates, budget.unique = spent

    def candidates(self, more: Sequence[Expression] = ()) -> Scored:
        """Every formula on any front, those that the parts nominate, and `more`."""
        fronts = (self.front, self.by_score, *self.side_fronts.values())
        found = [entry.expression for front in fronts for entry in front.entries]
        for formulas in (*(part.nominate() for part in self.parts.values()), more):
            found += filter(self.context.admits, formulas)
        found = list(dict.fromkeys(found))
        batch = self.problem.batch(found, self.context.rows)
        measured = Fits.measure(batch, batch)
        known = {entry.expression: entry.loss for entry in self.front.entries}
        scores = {entry.expression: -entry.loss for entry in self.by_score.entries}
        return Scored(
            measured.batch,
            np.array([known.get(f, loss) for f, loss in zip(found, measured.losses, strict=True)]),
            np.array([scores.get(formula, -np.inf) for formula in found]),
        )

    def state(self) -> dict[str, Any]:
        context, budget = self.context, self.budget
        services = {name: s.state() for name, s in context.services.items() if hasattr(s, "state")}
        return {
            "spent": [budget.candidates, budget.unique, budget.seconds],
            "rng": context.rng.bit_generator.state,
            "front": self.front.state(),
            "by_score": self.by_score.state(),
            "side_fronts": [[key, front.state()] for key, front in self.side_fronts.items()],
            # The Proposer goes first, since it may still be at work in the Memory.
            "parts": {role: part.state() for role, part in reversed(self.parts.items())},
            "services": context.service_states | services,
            "notes": context.notes,
            "is_seeded": self._suggest is None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `state`. The budget's limits count from the start of the first run."""
        context, budget = self.context, self.budget
        budget.candidates, budget.unique, budget.earlier_seconds = state["spent"]
        self.front.restore(state["front"])
        self.by_score.restore(state["by_score"])
        for key, entries in state["side_fronts"]:
            self._side_front(key).restore(entries)
        context.notes.update(state["notes"])
        for name, saved in state["services"].items():
            if name in context.services:
                context.services[name].restore(saved)
            else:
                context.service_states[name] = saved
        for role, part in reversed(self.parts.items()):
            part.restore(state["parts"][role])
        context.rng.bit_generator.state = state["rng"]
        self._has_begun = bool(self.front.entries)
        self._suggest = None if state["is_seeded"] else self._suggest

    def _evaluate_in_slices(self, batch: Batch) -> Scored | None:
        """On many rows a batch can take long, so the run may end between slices, giving None."""
        step = max(_SLICE_WORK // len(batch.rows), _LEAST_SLICE)
        if len(batch) <= step:
            return self._evaluate(batch)
        results: list[Scored] = []
        for start in range(0, len(batch), step):
            if results and not self.budget.lasts():
                return None
            results.append(self._evaluate(batch.take(slice(start, start + step))))
        return Scored.join(results)

    def _evaluate(self, batch: Batch) -> Scored:
        fresh = self.memory.unseen(batch)
        if len(fresh):
            fits = self._checked(self.calibrator.calibrate(fresh), fresh)
            scores = self.context.score(fits).scores
            self.memory.record(fits, scores)
            self._offer(fits, scores)
        self.budget.candidates += len(batch)
        self.budget.unique += len(fresh)
        return self.memory.recall(batch)

    def _begin(self) -> None:
        """Put a plain formula on the front, so that there is always an answer, then the guesses."""
        if not self.is_verbatim:
            formulas = plainest_formulas(self.problem)
            formulas += [self.context.algebra.simplify(formula) for formula in formulas]
            plain = self.problem.batch(formulas, self.context.rows)
            self._offer(self.context.fit(self.context.fit(plain, Effort()).batch), None)
        if self._guesses:
            # A guess's constants are worth many starts, whatever the Calibrator makes of them.
            guesses = self._as_batch(self._guesses)
            self.proposer.seed(self._evaluate(self.context.fit(guesses, Effort(starts=32)).batch))
        self._has_begun = True

    def _as_batch(self, proposed: Any) -> Batch:
        batch = (
            proposed if isinstance(proposed, Batch) else Batch.of(proposed, self.problem.symbols)
        )
        batch = batch.on(batch.rows or self.context.rows)
        if self.problem.template is None or self.proposer.handles_constraints:
            return batch
        return into_template(
            batch, self.problem.template, self.front.entries, self.budget.candidates
        )

    def _checked(self, fits: Fits, fresh: Batch) -> Fits:
        if not len(fits) == len(fits.batch) == len(fresh):
            raise SrframeError(f"{type(self.calibrator).__name__} must give one fit an expression.")
        is_invalid = np.isnan(fits.losses)
        if not self.proposer.handles_constraints:
            is_invalid |= breaks_limits(fits.batch, self.problem)
        return Fits(
            fits.batch.on(fresh.rows), np.where(is_invalid, np.inf, fits.losses), fresh.keys
        )

    def _offer(self, fits: Fits, scores: np.ndarray | None) -> None:
        rows = self.context.rows
        if fits.batch.rows is rows:
            improved = self.front.offer(fits.batch, fits.losses)
            if scores is not None:
                self.by_score.offer(fits.batch, np.where(fits.losses < np.inf, -scores, np.inf))
        else:
            improved = self._side_front(fits.batch.rows.key).offer(fits.batch, fits.losses)
            if improved:
                measured = Fits.measure(fits.batch.take(improved), fits.batch.on(rows))
                self.front.offer(measured.batch, measured.losses)
        nearly = [item for item in improved if fits.losses[item] < NEARLY_EXACT]
        if nearly and not self.is_verbatim:
            self._check_exact(fits.batch.take(nearly))

    def _check_exact(self, batch: Batch) -> None:
        problem, rows = self.problem, self.context.rows
        polished = self.context.fit(self.context.fit(batch).batch.on(rows))
        self.front.offer(polished.batch, polished.losses)
        if not self.context.engine_settings.stop_when_exact:
            return
        fronts = (self.front, *self.side_fronts.values())
        everywhere = problem.rows if rows.group_count == problem.rows.group_count else rows
        for formula in polished.batch:
            if is_exact(formula, problem, rows) and is_exact(formula, problem, everywhere):
                losses = [
                    e.loss
                    for front in fronts
                    for e in front.entries
                    if e.expression.size < formula.size
                ]
                if stands_out(formula, losses):
                    self.budget.stop("exact")

    def _side_front(self, key: int) -> Front:
        # Of two formulas of a size, the one with fewer constants may be the better in the end.
        new = Front(self.context.admits, constant_size=1)
        self.side_fronts[key] = self.side_fronts.pop(key, new)
        if len(self.side_fronts) > _SIDE_FRONTS:
            del self.side_fronts[next(iter(self.side_fronts))]
        return self.side_fronts[key]

    def _close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._close_services)
            for part in self.parts.values():
                stack.callback(part.close)

    def _close_services(self) -> None:
        with ExitStack() as stack:
            for service in self.context.services.values():
                if hasattr(service, "close"):
                    stack.callback(service.close)
