"""Runs: solving a problem from start to end, and saving, loading and resuming it."""

from srframe.runs.solve import Result, solve

__all__ = ["Result", "solve"]
