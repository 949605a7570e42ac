"""Typed settings, and the options of a run."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from srframe.errors import InputError
from srframe.options import SearchOptions
from srframe.problem.validated import Validated
from srframe.threads import usable_cores

DEFAULT_TIME_LIMIT = 60.0


class Settings(Validated):
    """The base of every group of settings."""


AnySettings = TypeVar("AnySettings", bound=Settings)


class EngineSettings(Settings):
    search_rows: int = Field(
        default=512, ge=8, description="Most rows that a candidate is fitted on."
    )
    stop_when_exact: bool = Field(
        default=True, description="End the search at the first exact fit."
    )
    cluster_searches: int = Field(default=8, ge=1, description="At a time under --scheduler.")
    clock: Literal["wall", "cpu"] = Field(default="wall", description="What the time limit counts.")


class FinishSettings(Settings):
    steps: Literal["tidy", "refit", "none"] = Field(
        default="tidy",
        description="Weigh, simplify and round; only refit on all rows; or leave as found.",
    )
    growth: int = Field(
        default=0, ge=0, description="Rounds of guided growth from the front first."
    )
    choose: Literal["description-length", "score", "loss"] = Field(
        default="description-length", description="What the returned formula is the best by."
    )
    shapes: bool = Field(default=True, description="Fit the standard shapes beside the search.")
    laws: bool = Field(default=True, description="Among them, the laws that the columns call up.")


class RunOptions(SearchOptions, Settings):
    """Everything about a run but its problem.

    `settings` has dotted keys: "proposer.batch_size", "llm.concurrency". A role alone, such as
    "scorer", names the part to use for it, as a plugin or as "module:Class".
    """

    guesses: tuple[str, ...] = ()
    module_paths: tuple[str, ...] = ()  # Folders in which "module:Class" is also looked for.

    @property
    def seconds_allowed(self) -> float | None:
        return self.time_limit or (None if self.max_candidates else DEFAULT_TIME_LIMIT)

    @property
    def threads(self) -> int:
        return self.jobs or usable_cores()

    @classmethod
    def from_config(cls, path: Path | None, **given: Any) -> "RunOptions":
        """Options from a TOML file, overridden by those of `given` that are not None.

        Its top level holds options and part names; each table holds one section's settings.
        """
        try:
            config = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the config file {path}: {error}") from error
        given = {name: value for name, value in given.items() if value is not None}
        options = {
            name: config.pop(name)
            for name in cls.model_fields
            if not isinstance(config.get(name, {}), dict)
        }
        options["settings"] = {**_flatten(config), **_flatten(given.pop("settings", {}))}
        options.setdefault("module_paths", [str(path.resolve().parent)] if path else [])
        return cls.checked({**options, **given})


def _flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys for nested tables. A table's `use` names the part for that role."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, Mapping):
            flat |= _flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}".removesuffix(".use")] = value
    return flat


def section_of(settings: Mapping[str, Any], section: str) -> dict[str, Any]:
    """The settings under one prefix, as nested tables."""
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        first, *path = key.split(".")
        if first == section and path:
            table = nested
            for name in path[:-1]:
                if not isinstance(table := table.setdefault(name, {}), dict):
                    raise InputError(f"The setting {key} clashes with another. Give one of them.")
            table[path[-1]] = value
    return nested
