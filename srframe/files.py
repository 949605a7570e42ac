"""Writing files: never over someone else's, and so that a crash leaves the earlier one whole."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from srframe.errors import InputError

_HEAD_BYTES = 4096
_PAUSES = (0.05, 0.2, 1.0) if sys.platform == "win32" else ()


def refuse_foreign(path: Path, is_ours: Callable[[bytes], bool], kind: str) -> None:
    """Refuse a path that holds anything but earlier output, which `is_ours` tells by its head."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if not (head := file.read(_HEAD_BYTES)) or is_ours(head):
                return
    raise InputError(f"{path} exists, and is no {kind} of srframe's. Move it, or write elsewhere.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete and on the disk.

    It keeps the mode and the owner. A link is replaced, so resolve a path that the user named.
    """
    old = path.stat() if path.is_file() else None
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    partial.unlink(missing_ok=True)
    try:
        with partial.open("xb") as file:
            if old:
                with suppress(OSError):  # Some file systems have no owners or modes.
                    shutil.copymode(path, partial)
                _keep_owner(partial, old)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def _keep_owner(path: Path, old: os.stat_result) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # Any member may keep the group, but only root the user.
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)


def _rename(partial: Path, path: Path) -> None:
    """Windows refuses while a reader or a virus scanner has either file open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)
