"""Where trials run: on this machine or on a Dask cluster. Both yield outcomes as they end."""

import queue
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from typing import Any

from srframe.bench.results import Outcome, Trial
from srframe.bench.worker import Worker
from srframe.core.cluster import as_they_end, connect
from srframe.errors import SrframeError

_workers_of_client: dict[str, dict[int, Worker]] = {}  # On a Dask worker: by client and thread.


def run_locally(
    trials: Sequence[Trial], timeout: float, workers: int
) -> Generator[Outcome, None, None]:
    """Trials start in their order, on the first worker that is free."""
    pool = [Worker() for _ in range(workers)]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in pool:
        idle.put(worker)

    def run(trial: Trial) -> Outcome:
        worker = idle.get()
        try:
            return worker.run(trial, timeout)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([threads.submit(run, trial) for trial in trials]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in pool:
            worker.kill()
        threads.shutdown()
        for worker in pool:
            worker.close()


def run_on_cluster(
    trials: Sequence[Trial], timeout: float, address: str
) -> Generator[Outcome, None, None]:
    """Dask moves the trials of a worker that dies to another."""
    client = connect(address)
    import distributed

    with client, ExitStack() as cleanup:
        cleanup.callback(_quietly, client.run, _end_workers, client.id)
        futures = client.map(
            _run_on_dask_thread, trials, timeout=timeout, owner=client.id, pure=False
        )
        cleanup.callback(_quietly, client.cancel, futures)
        trial_of = dict(zip(futures, trials, strict=True))
        for future in as_they_end(client, futures, lambda: timeout):
            try:
                yield future.result()
            except distributed.KilledWorker:
                yield Outcome(trial=trial_of[future], failure="Every Dask worker that ran it died.")
            except Exception as error:
                raise SrframeError(
                    f"The cluster failed ({error!r}). Repeat the command to go on from here."
                ) from error


def _run_on_dask_thread(trial: Trial, timeout: float, owner: str) -> Outcome:
    """Each benchmark has its own processes, so a cluster that lives on never runs stale code."""
    workers = _workers_of_client.setdefault(owner, {})
    return workers.setdefault(threading.get_ident(), Worker()).run(trial, timeout)


def _end_workers(owner: str) -> None:
    for worker in _workers_of_client.pop(owner, {}).values():
        worker.close()


def _quietly(action: Callable[..., Any], *args: Any) -> None:
    with suppress(Exception):  # A cluster that is gone needs no tidying.
        action(*args)
