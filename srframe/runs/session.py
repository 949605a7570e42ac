"""A run from start to end: searching, checkpoints, the saved result, and going on later."""

import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from srframe.core import (
    ROLES,
    Context,
    Engine,
    Event,
    Listener,
    Notice,
    Progress,
    RunOptions,
    Selection,
    for_fitting,
)
from srframe.core.budget import Budget
from srframe.core.front import Candidate
from srframe.errors import InputError, SrframeError
from srframe.expr import from_data, to_data
from srframe.problem.study import Study, searched_rows
from srframe.runs import storage
from srframe.runs.assessment import assess
from srframe.runs.record import FITTED, Run
from srframe.runs.solving import engine_for, search_and_finish
from srframe.runs.stored_options import by_name, options_to_data, options_to_resume
from srframe.runs.stored_study import study_from_data, study_to_data
from srframe.runs.unused_options import announce_unused
from srframe.runs.validation import on_all_rows
from srframe.select.finish import Result, as_found, fitted_to_all

CHECKPOINT_SECONDS = 5.0
_FREE_READING_SECONDS = 2.0
_GAIN = 0.98  # The history notes a loss once it falls below this share of the last one.


class Ended(NamedTuple):
    """The runs that have a result, and what cut the work short, if anything did."""

    runs: list[Run]
    failure: BaseException | None = None


def start(
    studies: Sequence[Study],
    options: RunOptions,
    folder: Path | None = None,
    listeners: Iterable[Listener] = (),
    reading_seconds: float = 0.0,
) -> Ended:
    """Solve each study with the whole budget. `folder` comes from `storage.new_folder`."""
    if folder is None:
        return _in_turn([_Session(study, options, None, listeners) for study in studies])
    names = [f"{n}-{study.problem.target.name}" for n, study in enumerate(studies, 1)]
    folders = [folder / name for name in names] if len(studies) > 1 else [folder]
    sessions = [
        _Session(study, options, own, listeners)
        for study, own in zip(studies, folders, strict=True)
    ]
    sessions[0].reading_seconds = reading_seconds
    with ExitStack() as locks:
        for own in dict.fromkeys([folder, *folders]):
            locks.enter_context(storage.locked(storage.new_folder(own)))
            storage.refuse_saved_run(own)  # Another process may have been quicker.
        try:
            if len(studies) > 1:
                storage.write(folder / storage.TARGETS, {"folders": names})
            for session in sessions:
                session.save_study()
            return _in_turn(sessions)
        except InputError:
            if not any(session.has_searched for session in sessions):
                locks.close()
                storage.discard([*folders, folder])
            raise


def resume(
    path: Path,
    time_limit: float | None = None,
    max_candidates: int | None = None,
    listeners: Iterable[Listener] = (),
    **changes: Any,
) -> Ended:
    """Go on for this much more; by default, for as long as the run first had."""
    given = {name: value for name, value in changes.items() if value is not None}
    if time_limit is not None or max_candidates is not None:
        given |= {"time_limit": time_limit, "max_candidates": max_candidates}
    sessions = []
    with ExitStack() as locks:
        for folder in storage.run_folders(path):
            locks.enter_context(storage.locked(folder))
            scratch = Path(locks.enter_context(TemporaryDirectory()))
            with storage.reading(folder / storage.STUDY):
                saved = storage.read(folder / storage.STUDY)
                study, learn = study_from_data(saved), saved["options"]["learn"]
                options = options_to_resume(saved, folder, given, scratch)
            if "llm" not in given:
                _guard_key(options.llm)
            sessions.append(_Session(study, options, folder, listeners))
            if learn and not options.learn:
                sessions[-1].notify(f"To add to {Path(learn).name} again, name it with --learn.")
        return _in_turn(sessions)


def load_study(folder: Path) -> tuple[Study, RunOptions]:
    with storage.reading(folder / storage.STUDY):
        saved = storage.read(folder / storage.STUDY)
        return study_from_data(saved), RunOptions.checked(saved["options"])


def from_checkpoint(folder: Path) -> Run:
    """The best so far of a run that is still going or was killed."""
    if not (folder / storage.CHECKPOINT).exists():
        raise InputError(f"{folder} has no result yet. Go on with: srframe resume {folder}")
    session = _Session(*load_study(folder), folder, ())
    with storage.reading(folder / storage.CHECKPOINT):
        saved = storage.read(folder / storage.CHECKPOINT)
        state, session.history = saved["engine"], saved["history"]
        entries = tuple(Candidate(from_data(tree), loss) for tree, _, loss in state["front"])
    reason = "The run has not ended, so this is only the closest fit so far. Resume it to finish."
    # Only `resume` imports the plugins that a run names, so a plain fit stands in for its own.
    context = for_fitting(session.problem).context
    answer = as_found(session.problem, entries, reason)
    if context.rows.group_count < answer.rows.group_count:
        selection = Selection(answer.rivals, reason, [entry.expression for entry in entries])
        answer = fitted_to_all(context, session.problem, selection)
    session.assess(answer, context)
    spent = dict(zip(("candidates", "unique", "seconds"), state["spent"], strict=True))
    answer = replace(answer, **spent, stop_reason="unfinished", notes=state["notes"])
    return session.record(answer, session.options.settings)


class _Session:
    def __init__(
        self, study: Study, options: RunOptions, folder: Path | None, listeners: Iterable[Listener]
    ) -> None:
        self.study, self.options, self.folder = study, options, folder
        self.listeners = list(listeners)
        self.problem, self.searched = searched_rows(study)
        self.history: list[list[float]] = []
        self.has_searched = False
        self.reading_seconds = 0.0
        self._due = 0.0
        self._has_warned = False

    def save_study(self) -> None:
        if self.folder:
            content = study_to_data(self.study) | options_to_data(self.options, self.folder)
            storage.write(self.folder / storage.STUDY, content)

    def advance(self) -> tuple[Run, BaseException | None]:
        earlier = self._saved(storage.RESULT)
        if earlier and earlier["stop_reason"] == FITTED:
            raise InputError(
                f"{self.folder} holds a fit of given formulas, with no search to resume."
            )
        if earlier and earlier["stop_reason"] == "exact":
            self.notify("The fit is exact already, so there is nothing left to search for.")
            return Run.from_data(earlier, self.folder), None
        self.engine = self._build_engine(earlier["seconds"] if earlier else 0.0)
        context = self.engine.context
        result = search_and_finish(
            self.engine,
            self._checkpoint,
            lambda answer: self.assess(answer, context),
            [from_data(tree) for tree in earlier["searched"]] if earlier else [],
        )
        if not result.failure:
            announce_unused(context)
        self.has_searched = True
        run = self.record(result, context.settings)
        if failure := self._save_result(run, result):
            return replace(run, folder=None), failure
        return run, result.failure

    def assess(self, answer: Result, context: Context) -> None:
        validations: dict[Any, Any] = {}
        if self.problem is not self.study.problem:
            is_exact = context.budget.stop_reason == "exact"
            answer, validations = on_all_rows(self.study, answer, self.searched, context, is_exact)
        self._assessment = assess(self.study, answer, validations)

    def record(self, result: Result, settings: Mapping[str, Any]) -> Run:
        last = [[result.seconds, result.candidates, loss] for _, _, loss in self.history[-1:]]
        figures = ("candidates", "unique", "seconds", "stop_reason", "notes")
        return Run(
            self.options.pipeline,
            self.options.seed,
            **self._assessment,
            **{name: getattr(result, name) for name in figures},
            parts={role: by_name(settings[role]) for role in ROLES if role in settings},
            swapped=[role for role in ROLES if role in self.options.settings],
            history=self.history + last,
            folder=self.folder,
        )

    def _build_engine(self, reported_seconds: float) -> Engine:
        options = self.options.model_copy(
            update={"guesses": (*self.options.guesses, *self.study.guesses)}
        )
        engine = engine_for(self.problem, options, [self._hear, *self.listeners], self.folder)
        self._allow_for_reading(engine.budget)
        if saved := self._saved(storage.CHECKPOINT):
            assert self.folder is not None
            with storage.reading(self.folder / storage.CHECKPOINT):
                engine.restore(saved["engine"])
                self.history = saved["history"]
            # The last checkpoint is from before the final fit, whose time was reported too.
            engine.budget.earlier_seconds = max(engine.budget.earlier_seconds, reported_seconds)
            engine.budget.count_from_here()
        return engine

    def _allow_for_reading(self, budget: Budget) -> None:
        """Keep the command near its time limit, however long the table took to read."""
        cut = min(self.reading_seconds - _FREE_READING_SECONDS, budget.time_limit / 2)
        if cut >= 0.05 and budget.time_limit < math.inf:
            budget.time_limit -= cut
            self.notify(
                f"Reading took {self.reading_seconds:.1f} s, "
                f"so {budget.time_limit:.1f} s of the time limit are left."
            )

    def _saved(self, name: str) -> dict[str, Any] | None:
        exists = self.folder and (self.folder / name).exists()
        return storage.read(self.folder / name) if self.folder and exists else None

    def _hear(self, event: Event) -> None:
        if not isinstance(event, Progress):
            return
        self.has_searched = True
        if event.front and (not self.history or event.front[-1].loss < _GAIN * self.history[-1][2]):
            self.history.append([event.seconds, event.candidates, event.front[-1].loss])
        if time.monotonic() >= self._due and not self.engine.budget.stop_reason:
            self._checkpoint()

    def _checkpoint(self) -> None:
        if not self.folder:
            return
        self._due = time.monotonic() + CHECKPOINT_SECONDS
        try:
            content = {"engine": self.engine.state(), "history": self.history}
            storage.write(self.folder / storage.CHECKPOINT, content)
        except (OSError, TypeError) as error:
            if not self._has_warned:
                self.notify(f"Cannot save a checkpoint: {error}. Any earlier one is kept.")
            self._has_warned = True
        else:
            self._has_warned = False

    def _save_result(self, run: Run, result: Result) -> SrframeError | None:
        searched = [to_data(entry.expression) for entry in result.front]
        try:
            if self.folder:
                storage.write(self.folder / storage.RESULT, {**run.to_data(), "searched": searched})
        except (OSError, TypeError) as error:
            return SrframeError(f"Cannot save the result in {self.folder}: {error}.")
        return None

    def notify(self, text: str) -> None:
        for listener in self.listeners:
            listener(Notice(text))


def _in_turn(sessions: list[_Session]) -> Ended:
    runs: list[Run] = []
    for session in sessions:
        if len(sessions) > 1:
            session.notify(f"Searching for {session.problem.target.label}.")
        try:
            run, failure = session.advance()
        except (KeyboardInterrupt, SrframeError) as error:
            if not runs:
                raise
            return Ended(runs, error)
        runs.append(run)
        if failure:
            return Ended(runs, failure)
    return Ended(runs)


def _guard_key(server: str | None) -> None:
    """A folder may come from someone else, so it cannot choose where the user's key goes."""
    from srframe.llm.settings import EMBEDDED, KEY_VARIABLE, is_local

    is_named = server in (None, "none", EMBEDDED, os.environ.get("SRFRAME_LLM_URL"))
    if os.environ.get(KEY_VARIABLE) and not is_named and not is_local(str(server)):
        raise InputError(
            f"This run used the server {server!r}. To send it your API key, name it again with "
            "--llm or SRFRAME_LLM_URL."
        )
