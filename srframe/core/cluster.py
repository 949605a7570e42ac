"""Connecting to a Dask cluster."""

import queue
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

from srframe.errors import InputError, SrframeError

_CONNECT_SECONDS = 15
WORKER_SECONDS = 15.0
"""How long a cluster may be without a worker."""


def connect(address: str, patience: float = WORKER_SECONDS) -> Any:
    """A client of the scheduler at this address, once it has a worker."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. In srframe's folder: pip install '.[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=patience)
    except TimeoutError:
        client.close()
        raise InputError(
            f"The scheduler at {address} has no workers. Start some with: dask worker {address}"
        ) from None
    return client


def as_they_end(
    client: Any, futures: Collection[Any], patience: Callable[[], float]
) -> Iterator[Any]:
    """A cluster that has lost its workers is waited for only as long as `patience` says."""
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    left, staffed = len(futures), time.monotonic()
    while left:
        try:
            yield ended.get(timeout=1)
            left, staffed = left - 1, time.monotonic()
        except queue.Empty:
            if client.nthreads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > patience():
                raise SrframeError("The cluster has lost all its workers.") from None
