"""A pipeline names four parts and their settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from srframe.core import registry
from srframe.core.compiling import compiling_announced
from srframe.core.context import Context
from srframe.core.events import Listener
from srframe.core.parts import ROLES, Part, Proposer
from srframe.core.settings import RunOptions, section_of
from srframe.errors import InputError
from srframe.expr import DEFAULT_OPERATORS
from srframe.problem.problem import Problem

SECTIONS = (*ROLES, "engine", "finish", "llm", "knowledge")


@dataclass(frozen=True)
class Pipeline:
    """Each part is a class, a plugin's name or "module:Class".

    `settings` and each preset have dotted keys like `RunOptions.settings`, and may swap parts.
    """

    proposer: str | type[Part]
    scorer: str | type[Part] = "description-length"
    calibrator: str | type[Part] = "least-squares"
    memory: str | type[Part] = "cache"
    settings: Mapping[str, Any] = field(default_factory=dict)
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    operators: tuple[str, ...] = DEFAULT_OPERATORS
    llm: str = "none"  # What `--llm` defaults to.
    description: str = ""
    selector: str | type[Part] = "evidence"

    def settings_under(self, options: RunOptions) -> dict[str, Any]:
        """The parts and settings in force: the pipeline's, then the preset's, then the user's."""
        if options.preset and options.preset not in self.presets:
            known = ", ".join(self.presets) or "none"
            raise InputError(
                f"{options.pipeline} has no preset {options.preset!r}. It has: {known}."
            )
        merged = {role: getattr(self, role) for role in ROLES} | dict(self.settings)
        for layer in (self.presets.get(options.preset or "", {}), options.settings):
            # A swapped part does not inherit the settings of the one that it replaces.
            swapped = [role for role in ROLES if layer.get(role, merged[role]) != merged[role]]
            merged = {
                key: value for key, value in merged.items() if key.partition(".")[0] not in swapped
            } | dict(layer)
        for key in merged:
            section, dot, _ = key.partition(".")
            if section not in (SECTIONS if dot else ROLES):
                raise InputError(
                    f"Unknown setting {key!r}. Write SECTION.NAME, with one of: "
                    f"{', '.join(SECTIONS)}."
                )
        return merged


def load_pipeline(options: RunOptions) -> Pipeline:
    pipeline = registry.load("pipeline", options.pipeline, options.module_paths)
    if not isinstance(pipeline, Pipeline):
        raise registry.PluginError(f"The pipeline {options.pipeline!r} is not a Pipeline.")
    return pipeline


class Assembly(NamedTuple):
    context: Context
    parts: dict[str, Any]  # By role.


def assemble(
    problem: Problem,
    options: RunOptions,
    listeners: Iterable[Listener] = (),
    folder: Path | None = None,
    pipeline: Pipeline | None = None,
    roles: Iterable[str] = ROLES,
) -> Assembly:
    """A context and its parts, ready for an `Engine`."""
    registry.load_operators()
    pipeline = pipeline or load_pipeline(options)
    settings, parts = pipeline.settings_under(options), dict[str, Any]()
    context = Context(
        problem,
        options,
        settings=settings,
        operators=pipeline.operators,
        default_llm=pipeline.llm,
        listeners=listeners,
        folder=folder,
        parts=parts,
    )
    with compiling_announced(context.notify):
        for role in roles:
            values = section_of(settings, role)
            parts[role] = build_part(context, role, settings[role], values, parts.get("memory"))
    return Assembly(context, parts)


def for_fitting(
    problem: Problem,
    calibrator: str = "least-squares",
    options: RunOptions | None = None,
    listeners: Iterable[Listener] = (),
) -> Assembly:
    """A context with a Calibrator and no search."""
    pipeline = Pipeline("", calibrator=calibrator)
    return assemble(problem, options or RunOptions(), listeners, None, pipeline, ["calibrator"])


def build_part(
    context: Context, role: str, choice: Any, values: Mapping[str, Any], memory: Any = None
) -> Any:
    kind = part_class(role, choice, context.options.module_paths)
    settings = kind.Settings.checked(values, role)
    if not issubclass(kind, Proposer) or kind.needs is None:
        return kind(context, settings)
    if isinstance(memory, kind.needs):
        return kind(context, settings, memory=memory)
    lack = f"{kind.__name__} needs a {kind.needs.__name__} as its Memory"
    if not kind.without_memory:
        raise InputError(f"{lack}, and not {type(memory).__name__}. Name one with --set memory=.")
    context.notify(f"{lack} for {kind.without_memory}, and goes without.")
    return kind(context, settings)


def part_class(role: str, choice: Any, module_paths: Iterable[str] = ()) -> type[Part]:
    kind = registry.load(role, choice, module_paths) if isinstance(choice, str) else choice
    if not (isinstance(kind, type) and issubclass(kind, ROLES[role])):
        raise registry.PluginError(f"The {role} {choice!r} is not a {ROLES[role].__name__}.")
    return kind
