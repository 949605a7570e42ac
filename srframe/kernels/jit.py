"""How kernels are compiled and cached."""

import hashlib
import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, ccallback, dispatcher
from platformdirs import user_cache_path

from srframe.expr import definitions, operators

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_PRIVATE: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}

cache_faults: list[OSError] = []
"""Why kernels could not be cached. They still run."""


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    with cached_beside(function):
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It cannot allocate, so calls cost little."""
    return numba.njit(**_PRIVATE)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Like `inner`, for small functions that must be part of their caller's loop."""
    return numba.njit(forceinline=True, **_PRIVATE)(function)


@contextmanager
def cached_beside(function: Callable[..., Any]) -> Iterator[None]:
    """Point Numba's cache at a folder named after all the source that a kernel may include.

    Numba itself only notices changes to the one file that defines the kernel.
    """
    chosen = numba.config.CACHE_DIR
    root = Path(chosen) if chosen else user_cache_path("srframe")
    folder = root / f"kernels-{_digest(Path(inspect.getfile(function)).parent)}"
    numba.config.CACHE_DIR = str(folder)
    # Left to itself, Numba turns to the source's folder, and raises if it cannot write there.
    kind = _Cache if _is_writable(folder) else lambda _: caching.NullCache()
    _cache_with(kind)
    try:
        yield
    finally:
        numba.config.CACHE_DIR = chosen
        _cache_with(caching.FunctionCache)


def _cache_with(kind: Any) -> None:
    for module in (dispatcher, ccallback):
        vars(module)["FunctionCache"] = kind


class _Cache(caching.FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            cache_faults.append(error)


@cache
def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cache_faults.append(error)
        return False
    return True


@cache
def _digest(folder: Path) -> str:
    paths = {*Path(__file__).parent.glob("[!_]*.py"), *folder.glob("[!_]*.py")}
    texts = [path.read_bytes() for path in sorted(paths)]
    sources = [text for text in texts if b"kernels.jit import" in text or b"numba" in text]
    sources += [Path(inspect.getfile(module)).read_bytes() for module in (operators, definitions)]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]
