"""A run's options as they are stored: with no absolute path, and no file to write to.

A run's folder may be moved or come from someone else.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from srframe.core import RunOptions
from srframe.errors import InputError


def options_to_data(options: RunOptions, folder: Path) -> dict[str, Any]:
    settings = {key: by_name(value) for key, value in options.settings.items()}
    stored = {**options.model_dump(), "settings": settings, "module_paths": []}
    stored["learn"] = options.learn and Path(options.learn).name  # Only to be mentioned.
    stored["knowledge"], bases = _bases(options.knowledge)
    ways = {}
    for table, key in [(stored, "model"), *((settings, key) for key in settings)]:
        if isinstance(path := table[key], str) and Path(path).is_absolute() and _exists(path):
            table[key], ways[key] = Path(path).name, _ways_to(path, folder)
    if any(":" in str(name) for name in (options.pipeline, *settings.values())):
        stored["module_paths"] = [way for p in options.module_paths for way in _ways_to(p, folder)]
    return {"options": stored, "bases": bases, "paths": ways}


def options_to_resume(
    data: dict[str, Any], folder: Path, given: dict[str, Any], scratch: Path
) -> RunOptions:
    """The stored options under those that are `given`. The run's bases are put in `scratch`."""
    stored: dict[str, Any] = {**data["options"], "learn": None}
    settings = dict(stored["settings"])
    for key, ways in data.get("paths", {}).items():
        table = stored if key == "model" else settings
        found = [path for way in ways for path in (folder / way, Path(way)) if _exists(path)]
        if found:
            table[key] = str(found[0].resolve())
        elif key not in given and key not in given.get("settings", {}):
            option = "--model PATH" if key == "model" else f"--set {key}=PATH"
            raise InputError(f"The run has moved away from {table[key]}. Name it with {option}.")
    if bases := data.get("bases"):
        paths = [scratch / f"{number}.toml" for number in range(len(bases))]
        for path, text in zip(paths, bases, strict=True):
            path.write_text(text, encoding="utf-8")
        stored["knowledge"] = ",".join(filter(None, [stored["knowledge"], *map(str, paths)]))
    stored["module_paths"] = [str(folder / way) for way in stored["module_paths"]]
    settings |= given.get("settings", {})
    return RunOptions.checked({**stored, **given, "settings": settings})


def _bases(names: str | None) -> tuple[str | None, list[str]]:
    """The shipped bases by name, and the text of the user's own."""
    if not names or names.lower() == "none":
        return names, []
    from srframe.knowledge.files import SHIPPED, load_entries, locate

    paths = locate(names)
    load_entries(own := [path for path in paths if path.parent != SHIPPED])  # Refuses a bad one.
    shipped = ",".join(path.stem for path in paths if path not in own)
    return (shipped or None) if own else names, [path.read_text("utf-8-sig") for path in own]


def _ways_to(path: str, folder: Path) -> list[str]:
    """From the run's folder, and from the current one."""
    ways = []
    for start in (folder.resolve(), Path.cwd()):
        with suppress(ValueError):  # Windows has no way from one drive to another.
            ways.append(Path(os.path.relpath(path, start)).as_posix())
    return ways


def _exists(path: str | Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - Unlike Path's, it takes any text.


def by_name(value: Any) -> Any:
    return f"{value.__module__}:{value.__qualname__}" if isinstance(value, type) else value
