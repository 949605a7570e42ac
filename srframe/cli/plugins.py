"""srframe plugins"""

import contextlib
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from srframe.cli import options

if TYPE_CHECKING:
    from srframe.bench.catalogue import Plugin


def plugins(
    name: Annotated[
        str | None, typer.Argument(help="A plugin or module:Class whose settings to list.")
    ] = None,
    json: options.Json = False,
) -> None:
    """List the installed pipelines, parts, operators and suites, or the settings of one."""
    from pydantic_core import to_jsonable_python

    from srframe.bench.catalogue import look_up, survey
    from srframe.core.registry import KINDS

    with contextlib.redirect_stdout(sys.stderr):  # Some packages print when they are imported.
        found, broken = (look_up(name), {}) if name else survey()
    for plugin, reason in broken.items():
        typer.echo(f"Broken: {plugin}. {reason}", err=True)
    if json and name:
        described = [asdict(plugin) for plugin in found]
        options.print_json({"plugins": to_jsonable_python(described, serialize_unknown=True)})
    elif json:
        names = {group: [p.name for p in found if p.kind == kind] for kind, group in KINDS.items()}
        options.print_json(names | {"broken": broken})
    elif name:
        for entry in found:
            _print_settings(entry)
    else:
        for kind, group in KINDS.items():
            if rows := [(p.name, p.summary) for p in found if p.kind == kind]:
                _print_rows(group.capitalize(), rows)


def _print_settings(plugin: "Plugin") -> None:
    title = f"{plugin.name} ({plugin.kind}): {plugin.summary}".removesuffix(": ")
    facts = [*plugin.parts.items(), *(("preset", preset) for preset in plugin.presets)]
    settings = [
        (f"{entry.name} = {entry.default!r}", f"{entry.description} [{entry.type}]".strip())
        for entry in plugin.settings
    ]
    _print_rows(title, facts + settings)


def _print_rows(title: str, rows: list[tuple[str, str]]) -> None:
    width = min(max((len(left) for left, _ in rows), default=0), 44)
    lines = [f"  {left:{width}}  {right}".rstrip() for left, right in rows]
    typer.echo("\n".join([title, *lines, ""]))
