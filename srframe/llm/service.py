"""The client as a service of a run: shared by its parts, recorded and reported with it."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from srframe.core import Context
from srframe.errors import InputError
from srframe.llm.client import Call, LlmClient
from srframe.llm.messages import LlmError
from srframe.llm.settings import EMBEDDED, LlmSettings
from srframe.llm.transcript import FILE_NAME


def client_for(context: Context) -> LlmClient | None:
    """The run's one client, or None under `--llm none`."""
    return None if context.llm == "none" else required_client(context)


def required_client(context: Context) -> "_RunClient":
    if context.llm == "none":
        raise InputError(
            "This pipeline needs a language model. Pass --llm embedded or --llm URL, "
            "or use --pipeline auto, which needs none."
        )
    return context.service("llm", _RunClient)


def driving_client(context: Context) -> LlmClient:
    """The client for a Proposer that does nothing but wait for it: the model gets every core."""
    client = required_client(context)
    client.threads, client.is_essential = context.jobs, True
    return client


class _RunClient(LlmClient):
    def __init__(self, context: Context) -> None:
        super().__init__(
            context.llm,
            context.options.model,
            context.settings_for("llm", LlmSettings),
            seed=context.options.seed,
            device=context.options.device,
            threads=max(context.jobs // 2, 1),  # The search keeps the other cores busy.
            record=context.folder and context.folder / FILE_NAME,
            notify=context.notify,
            seconds_left=lambda: context.budget.seconds_left,
        )
        self.is_essential = False
        self._context = context
        context.options_taken.update({"llm", "model", *["device"] * (self.url == EMBEDDED)})

    def connect(self) -> int:
        """Loading is left out of the time limit. Waiting for an outside server is not."""
        with self._context.budget.paused():
            if self.url == EMBEDDED:
                return super().connect()
            import_module("openai")
        return super().connect()

    def collect(self, calls: Iterable[Call], wait: float = 0.0) -> list[Call]:
        try:
            return super().collect(calls, wait)
        finally:
            self._report()

    def state(self) -> dict[str, Any]:
        self._report()
        return super().state()

    def close(self) -> None:
        answers = self.counts["calls"] - self.counts["failures"]
        try:
            if self._submitted:
                self.count_unclaimed()
            if self._context.budget.has_ended_well and self._submitted:
                self._own_up(answers)
        finally:
            self._report()
            super().close()

    def _is_stopped(self) -> bool:
        return self._context.budget.stop_reason == "interrupted" or super()._is_stopped()

    def _report(self) -> None:
        self._context.notes["llm"] = self.summary()

    def _own_up(self, answers: int) -> None:
        """A run that got nothing from its model says so."""
        self.require_answers()
        if not answers and self._context.budget.stop_reason == "time_limit":
            silence = "The language model gave no reply within the time limit."
            if self.is_essential:
                raise LlmError(f"{silence} Allow more time, or see `srframe llm check`.")
            self._context.notify(silence)
        elif not answers:
            self._context.notify("The search ended before it used any reply of the language model.")
        elif not self.counts["accepted"]:
            reasons = ", ".join(f"{count} {why}" for why, count in self.rejections.most_common())
            self._context.notify(f"No reply of the language model was of use ({reasons}).")
