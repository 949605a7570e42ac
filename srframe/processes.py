"""Child processes that talk to their parent through pipes, on any platform."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, BinaryIO


def start_python(
    arguments: Sequence[str], log: IO[bytes], environment: Mapping[str, str] | None = None
) -> "subprocess.Popen[bytes]":
    """The child is in a group of its own, as Ctrl-C is the parent's to handle."""
    return subprocess.Popen(
        # -P: a stray torch.py beside the user's data must not be imported.
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
    if process.stdin is not None:
        with suppress(OSError):
            process.stdin.close()


def take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """In the child: move the parent's pipes out of the reach of libraries.

    What they print then goes to the log. On Windows, loading one hangs while a thread waits on
    standard input.
    """
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies
