"""What the installed plugins are, and which settings they take."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from srframe.core import ROLES, Pipeline, RunOptions, Settings, registry
from srframe.core.pipeline import part_class
from srframe.core.registry import PluginError
from srframe.core.settings import EngineSettings, FinishSettings
from srframe.errors import InputError
from srframe.expr import Operator


@dataclass(frozen=True)
class Setting:
    name: str
    type: str
    default: Any
    description: str


@dataclass(frozen=True)
class Plugin:
    kind: str
    name: str
    summary: str
    parts: dict[str, str] = field(default_factory=dict)
    presets: list[str] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)


def survey() -> tuple[list[Plugin], dict[str, str]]:
    """The plugins that load, and for each that does not, by "kind/name", the reason."""
    working, broken = [], {}
    for kind in registry.KINDS:
        for name in registry.installed(kind):
            try:
                working.append(describe(kind, name))
            except InputError as error:
                broken[f"{kind}/{name}"] = str(error)
    return working, broken


def look_up(name: str) -> list[Plugin]:
    """Every plugin with this name, whatever its kind, or the one part that "module:Class" is."""
    if ":" in name:
        found = registry.load("proposer", name)
        is_class = isinstance(found, type)
        kinds = [role for role, base in ROLES.items() if is_class and issubclass(found, base)]
        return [describe(kinds[0] if kinds else "pipeline", name)]
    kinds = [kind for kind in registry.KINDS if name in registry.installed(kind)]
    if not kinds:
        raise InputError(f"No plugin is called {name!r}. `srframe plugins` lists them.")
    return [describe(kind, name) for kind in kinds]


def describe(kind: str, name: str) -> Plugin:
    if kind in ROLES:
        part = part_class(kind, name)
        return Plugin(kind, name, _summary(part), settings=_settings(kind, part.Settings, {}))
    found = registry.load(kind, name)
    if kind == "pipeline" and isinstance(found, Pipeline):
        return _describe_pipeline(name, found)
    if kind == "operator" and isinstance(found, Operator):
        if problem := registry.load_operators().get(name):
            raise PluginError(problem)
        return Plugin(kind, name, found.formula or "A function of its own.")
    if kind == "suite" and callable(found):
        return Plugin(kind, name, _summary(found))
    raise PluginError(f"The {kind} {name!r} is a {type(found).__name__}, which is no {kind}.")


def settings_classes(
    chosen: Mapping[str, Any], module_paths: Iterable[str] = ()
) -> dict[str, type[Settings]]:
    """By section, what validates the settings of a pipeline with the `chosen` parts."""
    parts = {role: part_class(role, chosen[role], module_paths) for role in reversed(ROLES)}
    sections: dict[str, type[Settings]] = {role: part.Settings for role, part in parts.items()}
    sections.update(engine=EngineSettings, finish=FinishSettings)
    return sections


def _describe_pipeline(name: str, pipeline: Pipeline) -> Plugin:
    chosen = pipeline.settings_under(RunOptions(pipeline=name))
    parts = {role: chosen[role] for role in reversed(ROLES)}
    sections = settings_classes(chosen)
    return Plugin(
        "pipeline",
        name,
        pipeline.description,
        {role: getattr(choice, "__name__", choice) for role, choice in parts.items()},
        list(pipeline.presets),
        [entry for key, kind in sections.items() for entry in _settings(key, kind, chosen)],
    )


def _settings(prefix: str, kind: type[Settings], chosen: dict[str, Any]) -> list[Setting]:
    settings = []
    for name, facts in kind.model_fields.items():
        key, annotation = f"{prefix}.{name}", facts.annotation
        if isinstance(annotation, type) and issubclass(annotation, Settings):
            settings += _settings(key, annotation, chosen)
            continue
        default = None if facts.is_required() else facts.get_default(call_default_factory=True)
        spelled = inspect.formatannotation(annotation)
        settings.append(Setting(key, spelled, chosen.get(key, default), facts.description or ""))
    return settings


def _summary(thing: Any) -> str:
    return (thing.__doc__ or "").strip().partition("\n")[0]
