"""Spreads kernels over threads. They release the GIL, so no processes are needed."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np

_CHUNKS_PER_THREAD = 6


def spread(task: Callable[[int, int], None], count: int, jobs: int) -> None:
    """Call `task(start, stop)` on ranges that cover `count` items, on up to `jobs` threads."""
    jobs = min(jobs, count)
    if jobs <= 1:
        task(0, count)
        return
    edges = np.linspace(0, count, min(count, jobs * _CHUNKS_PER_THREAD) + 1).astype(int).tolist()
    ranges = list(pairwise(edges))[::-1]

    def work() -> None:
        while True:
            try:
                start, stop = ranges.pop()
            except IndexError:
                return
            task(start, stop)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(jobs - 1)]
    try:
        work()
    finally:
        ranges.clear()
        for helper in helpers:
            helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "srframe")
