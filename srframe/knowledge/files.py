"""Knowledge bases on disk: finding, reading and checking them, and adding entries safely."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w
from filelock import SoftFileLock, Timeout
from pydantic import ValidationError

from srframe.errors import InputError, SrframeError
from srframe.expr import variable
from srframe.files import write_atomically
from srframe.knowledge.entry import Entry, faults_of
from srframe.knowledge.fingerprint import fingerprint

VERSION = 1
GENERAL = "general"
GENERAL_PARTS = ("physics", "chemistry-biology", "engineering")
LEARNED_FILE = "learned.toml"
MAX_BYTES = 50_000_000
_FAULTS_SHOWN = 10
_LOCK_SECONDS = 60

_IN_WHEEL = Path(__file__).resolve().parent / "bases"
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_WHEEL.parents[2] / "knowledge_bases"


class Fault(NamedTuple):
    file: str
    entry: str  # Such as "entry 3 (mach_number)"; empty for a fault of the whole file.
    field: str
    message: str

    def __str__(self) -> str:
        place = [self.file, self.entry, self.field and f"field {self.field}"]
        return f"{', '.join(filter(None, place))}: {self.message}"


@dataclass(frozen=True)
class BaseFile:
    """The sound entries of one file, and what is wrong with the rest."""

    path: Path
    description: str = ""
    entries: tuple[Entry, ...] = ()
    faults: tuple[Fault, ...] = ()


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def locate(names: str) -> list[Path]:
    """The files that a shipped name, a file, a folder or a comma-separated list of those means."""
    name, path = names.strip().lower(), Path(names.strip()).expanduser()
    if name == GENERAL or name in shipped_names():
        return [SHIPPED / f"{part}.toml" for part in (GENERAL_PARTS if name == GENERAL else [name])]
    if path.is_file():
        return [path]
    if name and path.is_dir() and (files := sorted(path.glob("*.toml"))):
        return files
    if "," in names:
        return list(dict.fromkeys(file for item in names.split(",") for file in locate(item)))
    raise InputError(
        f"There is no knowledge base {names!r}. Give a TOML file, a folder of them, "
        f"or one of: {', '.join([GENERAL, *shipped_names()])}."
    )


def load_entries(paths: Iterable[Path]) -> list[Entry]:
    """Every entry of the files. Any fault is an error."""
    files = [read_base(path) for path in paths]
    _refuse([fault for file in files for fault in file.faults])
    return [entry for file in files for entry in file.entries]


def read_base(path: Path) -> BaseFile:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"It is larger than {MAX_BYTES // 10**6} MB. Split it")
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        return BaseFile(
            path, faults=(Fault(str(path), "", "", f"Cannot read it as TOML. {error}."),)
        )
    if not document:
        return BaseFile(path)
    if fault := _fault_of_heading(document):
        return BaseFile(path, faults=(Fault(str(path), "", *fault),))
    entries: dict[str, Entry] = {}
    faults: list[Fault] = []
    for number, fields in enumerate(document.get("entry", []), 1):
        name = fields.get("target")
        label = f"entry {number}" + (f" ({name[:60]})" if isinstance(name, str) else "")
        try:
            entry = Entry.model_validate(fields)
        except ValidationError as error:
            faults += [Fault(str(path), label, *fault) for fault in faults_of(error)]
            continue
        if entries.setdefault(entry.target, entry) is not entry:
            faults.append(Fault(str(path), label, "target", "An earlier entry has this name."))
    description = str(document.get("description", ""))
    return BaseFile(path, description, tuple(entries.values()), tuple(faults))


def own_file(path: str | Path) -> Path:
    """The file that additions to a user's base go to: itself, or `learned.toml` in a folder."""
    file = Path(path).expanduser().resolve()
    is_shipped_name = str(path).lower() in (GENERAL, *shipped_names())
    if file.is_dir() or not (file.suffix or file.exists()):
        file = (file / LEARNED_FILE).resolve()
    if is_shipped_name or file.is_relative_to(SHIPPED):
        raise InputError(
            f"{path} is a shipped knowledge base, which is never changed. "
            "Give a file of your own, such as my-knowledge.toml."
        )
    folder = next(folder for folder in file.parents if folder.exists())
    if not folder.is_dir():
        raise InputError(f"{path} cannot be made: a file stands where a folder is needed.")
    if not all(os.access(place, os.W_OK) for place in (folder, file) if place.exists()):
        raise InputError(f"{path} is read-only. To draw on it only, use --knowledge.")
    return file


def add_entries(path: str | Path, entries: Sequence[Entry]) -> list[Entry]:
    """Append the entries that the base lacks, and return them as stored.

    The file's own text, comments included, stays as it is. Writers take turns, and a reader sees
    the old file or the new one.
    """
    file = own_file(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    with _turn_at(file):
        before = file.read_bytes() if file.exists() else b""
        added = _novel(entries, load_entries([file]) if before else [])
        if not added:
            return []
        text = before.decode("utf-8-sig")
        heading = "" if tomllib.loads(text) else f"\nversion = {VERSION}\n"
        addition = f"{heading}\n{to_toml(added)}"
        try:
            tomllib.loads(text + addition)
        except tomllib.TOMLDecodeError:
            raise InputError(f"To add to {file}, write its entries as [[entry]] tables.") from None
        write_atomically(file, before + (addition if before else addition.lstrip()).encode())
    return added


@contextmanager
def _turn_at(file: Path) -> Iterator[None]:
    """The lock is a file that exists only while it is held, so none is left beside the base."""
    lock = file.with_name(f".{file.name}.writing")
    try:
        held = SoftFileLock(lock, timeout=_LOCK_SECONDS).acquire()
    except Timeout:
        raise SrframeError(f"{file} is locked. If no run is adding to it, delete {lock}.") from None
    with held:
        yield


def to_toml(entries: Iterable[Entry]) -> str:
    return tomli_w.dumps({"entry": [entry.model_dump(exclude_defaults=True) for entry in entries]})


def _novel(entries: Sequence[Entry], present: Sequence[Entry]) -> list[Entry]:
    """The entries that say something new, each under a name of its own."""
    meanings = {_meanings(entry) for entry in entries}
    said = {_identity(entry) for entry in present if _meanings(entry) in meanings}
    names, novel = {entry.target for entry in present}, []
    for entry in entries:
        if (identity := _identity(entry)) not in said:
            said.add(identity)
            name = unused_name(entry.target, names)
            names.add(name)
            novel.append(entry.model_copy(update={"target": name}))
    return novel


def unused_name(name: str, taken: Iterable[str]) -> str:
    taken, chosen, copies = set(taken), name, 1
    while chosen in taken:
        copies += 1
        chosen = f"{name}_{copies}"
    return chosen


def _meanings(entry: Entry) -> frozenset[str]:
    return frozenset(part.meaning.lower() for part in entry.key if not part.constant)


def _identity(entry: Entry) -> tuple[frozenset[str], bytes]:
    """Equal for entries that combine the same quantities in the same way, under any names."""
    meanings = [part.meaning.lower() for part in entry.key]
    renamed = {
        part.name: variable(f"{meanings[place]}{meanings[:place].count(meanings[place])}")
        for place, part in enumerate(entry.key)
        if not part.constant
    }
    return _meanings(entry), fingerprint(entry.expression.substitute(renamed))


def _fault_of_heading(document: dict[str, Any]) -> tuple[str, str] | None:
    if "version" not in document:
        return "version", f"It is missing. A knowledge base begins with: version = {VERSION}"
    if document["version"] != VERSION:
        return "version", f"This srframe reads version {VERSION}, not {document['version']!r}."
    if unknown := [name for name in document if name not in ("version", "description", "entry")]:
        return unknown[0], "There is no such field. Each entry begins with [[entry]]."
    entries = document.get("entry", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        return "entry", "Each entry begins with [[entry]]."
    return None


def _refuse(faults: Sequence[Fault]) -> None:
    if faults:
        lines = [str(fault) for fault in faults[:_FAULTS_SHOWN]]
        if len(faults) > _FAULTS_SHOWN:
            lines.append(f"`srframe knowledge check` lists all {len(faults)} faults.")
        raise InputError("\n".join(lines))
