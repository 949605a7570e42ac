"""How much a run may spend, and how much it has."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Budget:
    """The limits on time and on candidates, and what has been spent of them."""

    def __init__(
        self,
        time_limit: float | None,
        max_candidates: int | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.time_limit = math.inf if time_limit is None else time_limit
        self.max_candidates = math.inf if max_candidates is None else max_candidates
        self.reserve = 0.0  # Seconds kept back for the final fit.
        self.candidates = 0
        self.unique = 0
        self.earlier_seconds = 0.0
        self.stop_reason: str | None = None
        self._clock, self._lock = clock, threading.Lock()
        self._pauses, self._since = 1, 0.0  # The engine starts the clock.

    @property
    def seconds(self) -> float:
        with self._lock:
            return self.earlier_seconds + (0.0 if self._pauses else self._clock() - self._since)

    @property
    def seconds_left(self) -> float:
        """The time left for searching."""
        return max(self.time_limit - self.reserve - self.seconds, 0.0)

    @property
    def is_overdrawn(self) -> bool:
        """Whether most of the reserve is gone too, so that only the necessary is left to do."""
        return self.seconds > self.time_limit - 0.3 * self.reserve

    @property
    def candidates_left(self) -> float:
        """Infinite if there is no limit on them."""
        return max(self.max_candidates - self.candidates, 0)

    @property
    def has_ended_well(self) -> bool:
        """Whether the search is over, and neither Ctrl-C nor an error ended it."""
        return self.stop_reason not in (None, "interrupted", "failed")

    def spend(self, candidates: int = 1, unique: int = 0) -> None:
        """Count work that did not come as proposals, such as a try that gave no formula."""
        self.candidates += int(min(candidates, self.candidates_left))
        self.unique += unique

    def keep_back(self, seconds: float) -> None:
        """End the search so much sooner. A negative number gives time back."""
        self.reserve = max(self.reserve + seconds, 0.0)

    def count_from_here(self) -> None:
        """Make the limits extra to what has been spent."""
        self.time_limit += self.earlier_seconds
        self.max_candidates += self.candidates

    def stop(self, reason: str) -> None:
        """End the search after this round. Safe in a signal handler; the first reason stands."""
        self.stop_reason = self.stop_reason or reason

    def lasts(self) -> bool:
        if not self.candidates_left:
            self.stop("max_candidates")
        if not self.seconds_left:
            self.stop("time_limit")
        return self.stop_reason is None

    def pause(self) -> None:
        with self._lock:
            if not self._pauses:
                self.earlier_seconds += self._clock() - self._since
            self._pauses += 1

    def resume(self) -> None:
        with self._lock:
            self._pauses -= 1
            self._since = self._clock()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave one-off work, such as loading a model, out of the time spent."""
        self.pause()
        try:
            yield
        finally:
            self.resume()
