"""Measured data is not shipped: it is read from SRFRAME_DATA, or downloaded from its origin."""

import os
from dataclasses import dataclass
from pathlib import Path

from srframe.errors import InputError

DATA_VARIABLE = "SRFRAME_DATA"


@dataclass(frozen=True)
class DataFile:
    path: str  # Under SRFRAME_DATA, and under the download cache.
    url: str
    sha256: str | None = None


def find_local(path: str) -> Path | None:
    folder = os.environ.get(DATA_VARIABLE)
    return Path(folder, path) if folder and Path(folder, path).is_file() else None


def fetch(file: DataFile) -> Path:
    import pooch

    if local := find_local(file.path):
        if file.sha256 and pooch.file_hash(str(local)) != file.sha256:
            raise InputError(f"{local} has the wrong checksum. Replace it with {file.url}")
        return local
    cached = pooch.os_cache("srframe") / "data" / file.path
    try:
        return Path(pooch.retrieve(file.url, file.sha256, cached.name, cached.parent))
    except (OSError, ValueError) as error:
        # Errors of requests are OSErrors; pooch reports a wrong checksum as a ValueError.
        reason = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        folder = os.environ.get(DATA_VARIABLE)
        place = (
            Path(folder, file.path)
            if folder
            else f"FOLDER/{file.path} and set {DATA_VARIABLE}=FOLDER"
        )
        raise InputError(
            f"Could not download {file.url} ({reason}). Save that file as {place}"
        ) from None
