"""Shares work between threads. Kernels and NumPy release the GIL, so no processes are needed."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

_CHUNKS_PER_THREAD = 6


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def begin(work: Callable[[], None], count: int, jobs: int) -> Callable[[], None]:
    """Have up to `jobs` - 1 helpers call `work`, which takes items until all `count` are gone.

    The function that is returned joins in, and waits for the helpers' last items.
    """
    helpers = [_pool(os.getpid(), jobs - 1).submit(work) for _ in range(min(jobs, count) - 1)]

    def finish() -> None:
        try:
            work()
        finally:
            # A helper that is still busy with earlier work is no longer needed.
            for helper in [helper for helper in helpers if not helper.cancel()]:
                helper.result()

    return finish


def spread(task: Callable[[int, int], None], count: int, jobs: int) -> None:
    """Call `task(start, stop)` on ranges that cover `count` items, on up to `jobs` threads."""
    if min(jobs, count) <= 1:
        task(0, count)
        return
    chunks = min(count, jobs * _CHUNKS_PER_THREAD)
    ranges = iter(list(pairwise(count * chunk // chunks for chunk in range(chunks + 1))))

    def work() -> None:
        for start, stop in ranges:
            task(start, stop)

    begin(work, count, jobs)()


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(helpers, "srframe")
