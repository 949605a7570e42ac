"""The client that every pipeline uses: lazy, non-blocking, counted and recorded."""

import hashlib
import math
import os
import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from srframe.errors import SrframeError
from srframe.llm.embedded.process import EmbeddedServer
from srframe.llm.endpoint import Endpoint, base_url
from srframe.llm.messages import LlmError, Reply, Request
from srframe.llm.settings import DEFAULT_MODEL, EMBEDDED, KEY_VARIABLE, LlmSettings
from srframe.llm.transcript import Replay, Transcript

PACKED_CONCURRENCY = 16
FAILURES_IN_A_ROW = 3
# A request takes the interpreter's lock many times, and by default a busy search holds it for
# 5 ms each time, while the endpoint's slot stands empty.
SWITCH_SECONDS = 0.0003

Value = TypeVar("Value")


@dataclass(eq=False)
class Call:
    """A request on its way. `reply` is set when `collect` hands the call back."""

    number: int
    request: Request
    reply: Reply = None  # type: ignore[assignment]
    is_withdrawn: bool = False  # Set it to keep a call that still waits from being sent.


class LlmClient:
    """A model at a URL, or the embedded one. Nothing is loaded or contacted before first use.

        call = client.submit(Request([Message("user", "Name a force.")]))
        ...
        for done in client.collect([call], wait=1.0):
            print(done.reply.text)

    Use it from one thread; its own threads do the waiting.
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        settings: LlmSettings | None = None,
        *,
        seed: int = 0,
        device: str = "cpu",
        threads: int | None = None,
        record: Path | None = None,
        notify: Callable[[str], None] = lambda text: None,
        seconds_left: Callable[[], float] = lambda: math.inf,
    ) -> None:
        self.url = url if url == EMBEDDED else base_url(url)
        self.model = model or (DEFAULT_MODEL if url == EMBEDDED else None)
        self.settings = settings or LlmSettings()
        self.counts: Counter[str] = Counter()
        self.rejections: Counter[str] = Counter()
        self.threads = threads
        self._transcript = Transcript(record)
        self._seed, self._device = seed, device
        self._notify, self._seconds_left = notify, seconds_left
        self._replay = Replay(Path(self.settings.replay)) if self.settings.replay else None
        if self._replay is not None:
            self.model = self._replay.model
        self._submitted = self._polls = self._failures_in_a_row = 0
        self._waiting: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._arrived: dict[Call, Reply] = {}
        self._changed = threading.Condition()
        self._notices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._told: set[str] = set()
        self._opener: threading.Thread | None = None
        self._server: EmbeddedServer | None = None
        self._endpoint: Endpoint | None = None
        self._fault: BaseException | None = None
        self._slots = 0
        self._usual_switch = sys.getswitchinterval()
        self._closed = False

    def submit(self, request: Request) -> Call:
        """Queue a request and return at once. The first one starts the connection."""
        call = Call(self._submitted, request)
        self._submitted += 1
        if self._replay is None:
            self._waiting.put(call)
            self._open_once()
        return call

    def collect(self, calls: Iterable[Call], wait: float = 0.0) -> list[Call]:
        """Those of the calls that have ended, waiting up to `wait` seconds for the first.

        Each call is handed back once. Raises LlmError when the endpoint is down or keeps failing.
        """
        calls = [call for call in calls if call.reply is None]
        self._polls += 1
        if self._replay is not None:
            replies = [self._replay.reply(call.number, self._polls, call.request) for call in calls]
        else:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._fault or not calls or not self._arrived.keys().isdisjoint(calls),
                    max(0.0, min(wait, self._seconds_left(), threading.TIMEOUT_MAX)),
                )
                replies = [self._arrived.pop(call, None) for call in calls]
        self._relay()
        for call, reply in zip(calls, replies, strict=True):
            if reply is not None:
                self._hand_over(call, reply)
        ended = [call for call in calls if call.reply is not None]
        if ended and self._failures_in_a_row >= max(FAILURES_IN_A_ROW, self._slots + 1):
            raise LlmError(self._describe(str(ended[-1].reply.error)))
        return ended

    def ask(self, request: Request) -> Reply:
        """Send a request and wait for its reply."""
        call = self.submit(request)
        while not self.collect([call], wait=1.0):
            if self.exhausted or self._is_stopped():
                return Reply(error="the run ended first")
        return call.reply

    def connect(self) -> int:
        """Wait until the model is ready, and return how many calls it takes at a time."""
        if self._replay is None:
            opener = self._open_once()
            while opener.is_alive() and not self._is_stopped():
                opener.join(0.1)
                self._relay()
            self._relay()
        return self.recorded(self._slots or 1)

    def recorded(self, value: Value) -> Value:
        """Pass a JSON value that depends on the clock through the record, for exact replays."""
        if self._replay is not None:
            value = self._replay.reading(value)
        self._transcript.add_reading(value)
        return value

    def accept(self) -> None:
        """Count a reply that gave a valid formula or a new symbol."""
        self.counts["accepted"] += 1

    def reject(self, reason: str) -> None:
        self.rejections[reason] += 1

    @property
    def exhausted(self) -> bool:
        """Whether this is a replay with no reply left."""
        return self._replay is not None and self._polls >= self._replay.last_poll

    @property
    def endpoint(self) -> Endpoint | None:
        """What is known of the server, once `connect` has returned."""
        return self._endpoint

    def require_answers(self) -> None:
        """Raise if the endpoint has failed and never answered, so that no run hides it."""
        self._relay()
        if (endpoint := self._endpoint) is not None and not endpoint.has_answered:
            failures = [
                endpoint.last_failure,
                *map(str, list(endpoint.transport.retrying.values())),
            ]
            if failure := next(filter(None, failures), None):
                raise LlmError(self._describe(failure))

    def count_unclaimed(self) -> None:
        """At the end: add the calls that were never collected, and those that are failing."""
        with self._changed:
            replies, self._arrived = list(self._arrived.values()), {}
        failing = len(self._endpoint.transport.retrying) if self._endpoint else 0
        failing += self._fault is not None  # The server could not be reached at all.
        counts = Counter(calls=failing, failures=failing)
        for reply in replies:
            counts.update(_counts_of(reply))
        self.counts.update(self.recorded(dict(counts)))

    def summary(self) -> dict[str, Any]:
        names = ("calls", "failures", "accepted", "prompt_tokens", "completion_tokens")
        counts = {name: self.counts[name] for name in names}
        return counts | {"rejected": dict(self.rejections.most_common()), "model": self._name}

    def state(self) -> dict[str, Any]:
        return {
            "submitted": self._submitted,
            "polls": self._polls,
            "counts": dict(self.counts),
            "rejections": dict(self.rejections),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._submitted, self._polls = state["submitted"], state["polls"]
        self.counts, self.rejections = Counter(state["counts"]), Counter(state["rejections"])

    def close(self) -> None:
        """Abandon the calls in flight and stop the embedded server."""
        with self._changed:
            self._closed = True
        sys.setswitchinterval(self._usual_switch)
        for _ in range(self._slots):
            self._waiting.put(None)
        if self._endpoint is not None:
            self._endpoint.close()
        if self._server is not None:
            self._server.stop()
        self._transcript.end(self._polls, self._name)

    def __enter__(self) -> "LlmClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _name(self) -> str | None:
        """The model as a run records it: a file or a folder without the way to it."""
        return (
            Path(self.model).name if self.model and Path(self.model).is_absolute() else self.model
        )

    def _is_stopped(self) -> bool:
        """Whether waiting has lost its point."""
        return self._seconds_left() <= 0

    def _open_once(self) -> threading.Thread:
        if self._opener is None:
            sys.setswitchinterval(min(SWITCH_SECONDS, self._usual_switch))
            if self.url == EMBEDDED:
                self._server = EmbeddedServer(
                    str(self.model), self._device, self.settings.precision, self.threads
                )
            elif "precision" in self.settings.model_fields_set:
                self._notices.put("llm.precision is not used: it is for the embedded model.")
            self._opener = self._in_background(self._open)
        return self._opener

    def _in_background(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                with self._changed:
                    if not self._closed:
                        self._fault = error
                    self._changed.notify_all()

        # Daemons, unlike a pool's threads, do not hold up the exit for a slow reply.
        thread = threading.Thread(target=guarded, name="srframe-llm", daemon=True)
        thread.start()
        return thread

    def _open(self) -> None:
        url, model, key = self.url, self.model, os.environ.get(KEY_VARIABLE, "").strip()
        if self._server is not None:
            url, model, key = self._server.wait(self._notices.put), None, self._server.key
        self._endpoint = endpoint = Endpoint(url, model, key, self.settings, self._notices.put)
        endpoint.connect(self._deadline())
        self.model = endpoint.model
        with self._changed:
            if not self._closed:
                packed = endpoint.server == "srframe"
                self._slots = self.settings.concurrency or (PACKED_CONCURRENCY if packed else 1)
        for _ in range(self._slots):
            self._in_background(lambda: self._serve(endpoint))

    def _serve(self, endpoint: Endpoint) -> None:
        while (call := self._waiting.get()) is not None and not self._closed:
            if call.is_withdrawn:
                continue
            reply = endpoint.complete(call.request, self._seed_of(call), self._deadline())
            with self._changed:
                self._arrived[call] = reply
                self._changed.notify_all()

    def _deadline(self) -> float:
        # The margin lets the run end first: a call cut short by the time limit did not fail.
        return time.monotonic() + max(self._seconds_left(), 0.0) + 5.0

    def _seed_of(self, call: Call) -> int:
        digest = hashlib.sha256(f"{self._seed} {call.number}".encode()).digest()
        return int.from_bytes(digest[:4]) >> 1

    def _relay(self) -> None:
        """Pass on, in the caller's thread, what the background threads have to say."""
        while not self._notices.empty():
            if (text := self._notices.get()) not in self._told:
                self._told.add(text)
                self._notify(text)
        if isinstance(self._fault, SrframeError):
            raise self._fault
        if self._fault is not None:
            raise LlmError(self._describe(repr(self._fault))) from self._fault

    def _hand_over(self, call: Call, reply: Reply) -> None:
        call.reply = reply
        self._transcript.add_call(call.number, self._polls, call.request, reply)
        self.counts.update(_counts_of(reply))
        if self._replay is None:
            self._failures_in_a_row = self._failures_in_a_row + 1 if reply.error else 0

    def _describe(self, failure: str) -> str:
        if self._server is not None:
            return f"The embedded language model failed: {self._server.last_words() or failure}"
        return f"The language model at {self.url} failed: {failure}"


def _counts_of(reply: Reply) -> dict[str, int]:
    tokens = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    return {"calls": 1, "failures": int(reply.error is not None), **tokens}
