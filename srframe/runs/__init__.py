"""Runs: solving a problem from start to end, and saving, loading and resuming it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from srframe.runs.solving import Result, solve

__all__ = ["Result", "solve"]


def __getattr__(name: str) -> Any:
    # Reading a saved run needs neither the engine nor Numba, so they load on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from srframe.runs import solving

    return getattr(solving, name)
