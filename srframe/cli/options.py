"""Gives commands the flags of the declared options, and has what several commands share."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from srframe import options
from srframe.options import ProblemOptions, SearchOptions, Use

Command = Callable[..., None]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder of a saved run.")]
Index = Annotated[int | None, Option(metavar="N", help="Use formula N of the front or the rivals.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def with_options(use: Use | None = None, only: str = "") -> Callable[[Command], Command]:
    """Add all flags, or those with that use, or `only` those named, with spaces between.

    The command's last parameter takes as keywords those that were given.
    """
    declared = ProblemOptions.offered(use) | SearchOptions.offered(use)
    declared = {name: option for name, option in declared.items() if option.help}
    declared = {name: declared[name] for name in only.split()} or declared

    def decorate(command: Command) -> Command:
        @wraps(command)
        def reading(**values: Any) -> None:
            given = {name: values.pop(name) for name in declared}
            command(
                **values, **{n: _read(declared[n], v) for n, v in given.items() if v is not None}
            )

        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *(_parameter(name, option) for name, option in declared.items())]
        reading.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        reading.__annotations__ = {each.name: each.annotation for each in parameters}
        return reading

    return decorate


def _parameter(name: str, option: options.Option) -> inspect.Parameter:
    """All are text here. They are checked with the values from files, and in the same words."""
    flag = "--" + (option.flag or name).replace("_", "-")
    kind = list[str] | None if option.repeats else str | None
    annotation = Annotated[kind, Option(flag, metavar=option.metavar, help=option.help)]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _read(option: options.Option, typed: Any) -> Any:
    is_list = option.repeats and option.read in (options.names, options.pairs)
    return option.read(",".join(typed) if is_list else typed)


def announce_unused(reason: str, **given: Any) -> None:
    """Name those of these options that were given."""
    for name, value in given.items():
        if value:
            typer.echo(f"--{name.replace('_', '-')} is not used: {reason}.", err=True)


def print_json(value: Any) -> None:
    """Print strict JSON, in which a number that is not finite becomes null."""
    strict = json.loads(json.dumps(value), parse_constant=lambda _: None)
    typer.echo(json.dumps(strict, indent=2))
