"""Finds plugins, ours included, by entry point or as "module:Name"."""

import pkgutil
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from srframe.errors import InputError
from srframe.expr import register_operator

# Each kind of plugin, and its entry-point group after "srframe.".
KINDS = {
    "pipeline": "pipelines",
    "proposer": "proposers",
    "scorer": "scorers",
    "calibrator": "calibrators",
    "memory": "memories",
    "selector": "selectors",
    "operator": "operators",
    "suite": "suites",
}


class PluginError(InputError):
    """A plugin that is installed but cannot be used."""


@cache
def _all_entry_points() -> Any:
    return entry_points()


def installed(kind: str) -> dict[str, EntryPoint]:
    """The plugins of one kind by name. Nothing is imported."""
    found = _all_entry_points().select(group=f"srframe.{KINDS[kind]}")
    return {entry.name: entry for entry in sorted(found, key=lambda entry: entry.name)}


def load(kind: str, name: str, module_paths: Iterable[str] = ()) -> Any:
    """Import a plugin. A module is also looked for in `module_paths` and the current folder."""
    known = installed(kind)
    if name not in known and ":" not in name:
        raise InputError(
            f"Unknown {kind} {name!r}. Choose from {', '.join(known)}, or give module:Name."
        )
    added = [] if name in known else [*module_paths, str(Path.cwd())]
    sys.path += added
    try:
        return known[name].load() if name in known else pkgutil.resolve_name(name)
    except Exception as error:
        raise PluginError(
            f"The {kind} {name!r} failed to load: {type(error).__name__}: {error}"
        ) from error
    finally:
        for path in added:
            sys.path.remove(path)


@cache
def load_operators() -> dict[str, str]:
    """Register every operator plugin. Returns the message for each one that is broken."""
    broken = {}
    for name in installed("operator"):
        try:
            register_operator(load("operator", name))
        except (InputError, AttributeError) as error:
            broken[name] = str(error)
    return broken
