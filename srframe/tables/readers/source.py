"""A table's bytes, from a file, a compressed file or a pipe."""

import io
import sys
import zipfile
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from srframe.errors import InputError

STANDARD_INPUT = "-"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def open_source(path: Path) -> tuple[BinaryIO, str]:
    """A file that can be read twice, and the suffix that tells its format."""
    suffix = path.suffix.lower()
    if str(path) == STANDARD_INPUT:
        return _unpacked(io.BytesIO(sys.stdin.buffer.read())), ""
    if suffix == ".zip":
        return _only_member(path)
    if suffix in _COMPRESSED or not path.is_file():
        return _unpacked(io.BytesIO(path.read_bytes())), Path(path.stem).suffix.lower()
    return path.open("rb"), suffix


def _unpacked(packed: BinaryIO) -> BinaryIO:
    from xopen import xopen

    try:
        with xopen(packed, "rb", threads=0) as file:
            return io.BytesIO(file.read())
    except Exception as error:  # Each format has its own class for a bad file.
        raise InputError(f"It is damaged or cut short. ({error})") from None


def _only_member(path: Path) -> tuple[BinaryIO, str]:
    try:
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden twin of each file.
            names = [
                name
                for name in archive.namelist()
                if not (name.endswith("/") or PurePosixPath(name).name.startswith("."))
            ]
            if len(names) == 1:
                return io.BytesIO(archive.read(names[0])), PurePosixPath(names[0]).suffix.lower()
    except Exception as error:
        raise InputError(f"It is damaged, protected or no ZIP archive. ({error})") from None
    raise InputError(f"It holds {len(names)} files, not one. Unpack the table that you want.")
