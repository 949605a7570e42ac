"""What the engine tells its listeners."""

from collections.abc import Callable
from dataclasses import dataclass

from srframe.core.front import Candidate


@dataclass(frozen=True)
class Notice:
    """Something worth a line in the log, such as the start of a phase or of a download."""

    text: str


@dataclass(frozen=True)
class Progress:
    """Sent after each round, when every part's `state()` is consistent."""

    candidates: int
    unique: int
    seconds: float
    front: tuple[Candidate, ...]  # Simplest first. The same object until the front changes.


Event = Notice | Progress
Listener = Callable[[Event], None]
