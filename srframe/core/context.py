"""What every part of a run shares."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from srframe.core.budget import Budget
from srframe.core.events import Event, Listener, Notice
from srframe.core.fits import Fits, Scored
from srframe.core.settings import AnySettings, EngineSettings, RunOptions, section_of
from srframe.errors import SrframeError
from srframe.expr import DEFAULT_OPERATORS, OPERATORS, Algebra, Expression
from srframe.expr.definitions import definition
from srframe.expr.template import match
from srframe.kernels import Batch, Effort
from srframe.problem.problem import Problem

Service = TypeVar("Service")
_OF_ONE_PROBLEM = ("shapes", "laws")


class Context:
    """What a part may see and ask of its run. A part cannot change it, or reach other parts.

    It has `problem`, `options`, the search's `rows` (with `X`, `y` and `weights`), the names of the
    `operators` in use, the `budget`, `rng`, `jobs`, and `notes` for JSON values in the result.
    """

    def __init__(
        self,
        problem: Problem,
        options: RunOptions | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        operators: Iterable[str] = DEFAULT_OPERATORS,
        default_llm: str = "none",
        listeners: Iterable[Listener] = (),
        folder: Path | None = None,
        parts: Mapping[str, Any] = MappingProxyType({}),
    ) -> None:
        self.problem, self.options = problem, options or RunOptions()
        self.settings = MappingProxyType(self.options.settings if settings is None else settings)
        self.engine_settings = self.settings_for("engine", EngineSettings)
        custom = [entry.name for entry in problem.custom_operators]
        self.operators = tuple(dict.fromkeys([*(problem.operators or operators), *custom]))
        self.llm = self.options.llm or os.environ.get("SRFRAME_LLM_URL") or default_llm
        self.listeners, self.folder = list(listeners), folder
        self.jobs = self.options.threads
        self.rng = np.random.default_rng(self.options.seed)
        self.rows = problem.rows.sample(self.engine_settings.search_rows, self.rng)
        clock = time.process_time if self.engine_settings.clock == "cpu" else time.monotonic
        self.budget = Budget(self.options.seconds_allowed, self.options.max_candidates, clock)
        self.notes: dict[str, Any] = {}  # JSON values that parts want in the result.
        self.options_taken: set[str] = set()  # Such as "llm". The others are announced.
        self.services: dict[str, Any] = {}
        self.service_states: dict[str, Any] = {}
        self._parts = parts

    def __setattr__(self, name: str, value: Any) -> None:
        if "_parts" in vars(self):
            raise AttributeError(f"The context is read-only, so {name} cannot be set.")
        super().__setattr__(name, value)

    def about(self, problem: Problem) -> "Context":
        """This run's budget and parts, at work on another problem."""
        other = copy(self)
        rng = np.random.default_rng(self.options.seed)
        rows = problem.rows.sample(self.engine_settings.search_rows, rng)
        services = {k: v for k, v in self.services.items() if k not in _OF_ONE_PROBLEM}
        vars(other).update(problem=problem, rows=rows, rng=rng, services=services)
        vars(other).pop("algebra", None)
        return other

    def fit(self, batch: Batch, effort: Effort | None = None) -> Fits:
        """Fit through the run's Calibrator, outside the loop. By default it converges."""
        fits = self._parts["calibrator"].polish(replace(batch, effort=effort))
        return Fits(replace(fits.batch, rows=batch.rows, effort=None), fits.losses)

    def score(self, fits: Fits) -> Scored:
        """Score by the run's Scorer."""
        scores = np.asarray(self._parts["scorer"].score(fits), np.float64)
        if scores.shape != fits.losses.shape:
            raise SrframeError(f"{type(self._parts['scorer']).__name__} must give one score a fit.")
        return Scored(fits.batch, fits.losses, np.where(np.isnan(scores), -np.inf, scores))

    def settings_for(self, section: str, kind: type[AnySettings]) -> AnySettings:
        return kind.checked(section_of(self.settings, section), section)

    def service(self, name: str, create: Callable[["Context"], Service]) -> Service:
        """An object that parts share, such as the LLM client, made on first use.

        The engine calls its `state`, `restore` and `close` methods, where it has them.
        """
        if name not in self.services:
            service = self.services[name] = create(self)
            if name in self.service_states:
                service.restore(self.service_states.pop(name))  # type: ignore[attr-defined]
        return self.services[name]

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def notify(self, text: str) -> None:
        """Tell the user something. A part never prints."""
        self.emit(Notice(text))

    @cached_property
    def allowed(self) -> frozenset[str]:
        """The operators, and what is written with their signs or stands for a formula in them."""
        names = set(self.operators) | ({"neg"} if "sub" in self.operators else set())
        for name in self.operators:
            names |= definition(OPERATORS[name]).operators
        return frozenset(
            names
            | {name for name, entry in OPERATORS.items() if definition(entry).operators <= names}
        )

    @cached_property
    def algebra(self) -> Algebra:
        return Algebra(self.allowed, self.problem.positive)

    def objection(self, expression: Expression) -> str | None:
        """Why the run may not return this formula; None if it may."""
        problem = self.problem
        searched = (problem.template and match(problem.template, expression)) or [expression]
        objection = next(filter(None, map(self.objection_to_part, searched)), None)
        return objection or problem.objection(expression)

    def objection_to_part(self, part: Expression) -> str | None:
        """Why no formula of this run may be built from `part`; None if one may."""
        is_allowed = not self.problem.operators or part.operators <= self.allowed
        return None if is_allowed else "operator not allowed"

    def objection_to_size(self, form: Expression) -> str | None:
        """The objections that need no fitted values: operators, size and depth."""
        problem = self.problem
        if problem.max_size and form.size > problem.max_size:
            return "too large"
        if problem.max_depth and form.depth > problem.max_depth:
            return "too deep"
        return None if problem.template else self.objection_to_part(form)

    def admits(self, expression: Expression) -> bool:
        """Whether it obeys the problem's operators, units, template and limits."""
        return self.objection(expression) is None
