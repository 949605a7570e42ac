"""A run's folder and the files in it. docs/formats.md describes them."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.files import refuse_foreign, replacing, write_atomically
from srframe.runs.migrations import from_format_1

FORMAT = 2
DEFAULT_PARENT = Path("srframe-runs")
STUDY = "study.npz"
CHECKPOINT = "checkpoint.npz"
RESULT = "run.json"
TARGETS = "targets.json"
_LOCK = ".lock"
_TRANSCRIPT = "llm.jsonl"
_ARRAY = "$array"


def new_folder(out: Path | None) -> Path:
    """Make `out`, or else the next numbered folder. A folder that holds a run is refused."""
    try:
        if out is not None:
            refuse_saved_run(out)
            for name in (_TRANSCRIPT, _LOCK):
                refuse_foreign(out / name, lambda _: False, "part of a run")
            out.mkdir(parents=True, exist_ok=True)
            return out
        DEFAULT_PARENT.mkdir(exist_ok=True)
        numbers = [int(path.name) for path in DEFAULT_PARENT.iterdir() if path.name.isdecimal()]
        numbered = (DEFAULT_PARENT / f"{n:04}" for n in count(max(numbers, default=0) + 1))
        return next(filter(_claim, numbered))
    except OSError as error:
        raise InputError(f"Cannot make a folder for the run: {error}. Use --out.") from None


def refuse_saved_run(folder: Path) -> None:
    if any((folder / name).exists() for name in (STUDY, CHECKPOINT, RESULT, TARGETS)):
        raise InputError(
            f"{folder} already holds a run. Choose another folder with --out, "
            f"or go on with: srframe resume {folder}"
        )


def discard(folders: Iterable[Path]) -> None:
    """Remove what a refused run wrote, so that the corrected command can use the same folder."""
    for folder in folders:
        for name in (STUDY, TARGETS, _LOCK):
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()


def run_folders(path: Path) -> list[Path]:
    """The folder of a run, or one for each target of a run with several."""
    folder = path.parent if path.name in (RESULT, TARGETS) else path
    if (folder / TARGETS).is_file():
        with reading(folder / TARGETS):
            folders = [folder / name for name in read(folder / TARGETS)["folders"]]
            if any(own.resolve().parent != folder.resolve() for own in folders):
                raise ValueError("it names a folder outside the run")
        return folders
    if not any((folder / name).is_file() for name in (RESULT, STUDY)):
        raise InputError(
            f"{path} is not a saved run. Give a folder that `srframe run` made, "
            f"such as {DEFAULT_PARENT / '0001'}."
        )
    return [folder]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from writing to the run. The lock ends with its process."""
    from filelock import FileLock, Timeout

    for path in (folder / _TRANSCRIPT, folder / _LOCK):  # These are written in place.
        if path.is_symlink():
            raise InputError(f"{path} is a link, and a run writes only inside its folder.")
    try:
        held = FileLock(folder / _LOCK, timeout=0).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another srframe process.") from None
    with held:
        for left_by_a_crash in folder.glob(".*.npz.*.partial"):
            left_by_a_crash.unlink()
        yield


def write(path: Path, content: dict[str, Any]) -> None:
    """Write JSON values. A .npz file also takes NumPy arrays among them."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray) and path.suffix == ".npz" and not value.dtype.hasobject:
            arrays[name := str(len(arrays))] = value
            return {_ARRAY: name}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError(f"a {type(value).__name__} is neither a JSON value nor an array")

    text = json.dumps({"format": FORMAT, **content}, default=encode).encode()
    if path.suffix != ".npz":
        write_atomically(path, text)
        return
    with replacing(path) as file:
        np.savez(file, content=np.frombuffer(text, np.uint8), **arrays)


def read(path: Path) -> dict[str, Any]:
    with reading(path):
        if path.suffix == ".npz":
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                content = json.loads(
                    arrays["content"].tobytes(),
                    object_hook=lambda item: arrays[item[_ARRAY]] if _ARRAY in item else item,
                )
        else:
            content = json.loads(path.read_bytes())
        if (version := content.pop("format")) == 1:
            return from_format_1(content)
        if version != FORMAT:
            raise InputError(
                f"{path} has format {version}, and this srframe reads formats 1 to {FORMAT}. "
                "Upgrade it."
            )
        return content


def units_of_inputs(folder: Path | None) -> dict[str, str | None]:
    """Each input column's unit, also one that its header does not state. No rows are read."""
    if folder is None or not (path := folder / STUDY).exists():
        return {}
    with reading(path), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        inputs = json.loads(arrays["content"].tobytes())["problem"]["inputs"]
        return {column["label"]: column["unit"] for column in inputs}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file causes into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or missing: {error}") from error


def _claim(folder: Path) -> bool:
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    return True
