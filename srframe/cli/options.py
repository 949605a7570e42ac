"""Options that several commands share, and the parsing of their lists.

An option that was not given is None, so that a problem file or `--config` can supply it.
"""

import json
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from srframe.errors import InputError
from srframe.tables.lists import split_list

Pipeline = Annotated[
    str | None, Option(metavar="NAME", help="auto (the default), srllm, mci or a plugin.")
]
Preset = Annotated[
    str | None, Option(metavar="NAME", help="'paper' runs a method as it was published.")
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="One setting, such as llm.concurrency=4. Repeatable."
    ),
]
TimeLimit = Annotated[
    float | None, Option(metavar="SECONDS", help="Time for the search and the final fit [60].")
]
MaxCandidates = Annotated[
    int | None, Option(metavar="N", min=1, help="Stop after this many candidate formulas.")
]
Seed = Annotated[int | None, Option(metavar="N", min=0, help="Seed of the random choices [0].")]
Jobs = Annotated[int | None, Option(metavar="N", help="Cores to use [all].")]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Where networks run [cpu].")]
Operators = Annotated[
    str | None, Option(metavar="LIST", help='Use only these operators, as in "+,-,*,/,exp".')
]
Llm = Annotated[
    str | None,
    Option(
        metavar="URL|embedded|none",
        help="The language model's server [SRFRAME_LLM_URL, else the pipeline's default].",
    ),
]
Model = Annotated[str | None, Option(metavar="NAME", help="The language model's name.")]
Knowledge = Annotated[str | None, Option(metavar="PATH|NAME", help="A knowledge base to draw on.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder of a saved run.")]
Index = Annotated[int | None, Option(metavar="N", help="Use formula N of the front or the rivals.")]
Inputs = Annotated[
    str | None, Option(metavar="COLS", help="The input columns [all other columns of numbers].")
]
Group = Annotated[
    str | None, Option(metavar="COL", help="Fit one form, with constants for each value of COL.")
]
Weights = Annotated[str | None, Option(metavar="COL", help="A column of row weights.")]
Errors = Annotated[
    str | None, Option(metavar="COL", help="A column with the target's measurement errors.")
]
Loss = Annotated[
    str | None,
    Option(
        metavar="NAME|FORMULA",
        help="auto, squared, absolute, relative, robust, poisson, bernoulli, or a formula in "
        "prediction and target.",
    ),
]
Define = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=FORMULA",
        help='An operator of your own, in a (and b): "gauss=exp(-a**2)". Repeatable.',
    ),
]
Test = Annotated[
    Path | None, Option(metavar="FILE", help="A table to report errors on. It steers nothing.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of an Excel workbook.")]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark, where 1,500 is ambiguous.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="A text file's encoding, such as cp1252 [utf-8].")
]
Missing = Annotated[
    str | None,
    Option(
        metavar="VALUES",
        help='What stands for a missing value, as in "-1,n.d.", or none [a far -999 or the like].',
    ),
]
Learn = Annotated[
    str | None, Option(metavar="PATH", help="A knowledge base to add what is found to.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def announce_unused(reason: str, **given: Any) -> None:
    """Name those of these options that were given."""
    for name, value in given.items():
        if value:
            typer.echo(f"--{name.replace('_', '-')} is not used: {reason}.", err=True)


def split_pairs(text: str | None, option: str) -> dict[str, str]:
    """Split "m=kg,v=m/s" into names and values."""
    return dict(_split_pair(item, option) for item in split_list(text or ""))


def parse_settings(items: Iterable[str] | None) -> dict[str, Any]:
    """Read `--set` options. A value is TOML where it can be, and text otherwise."""
    settings = {}
    for item in items or ():
        key, text = _split_pair(item, "--set")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def print_json(value: Any) -> None:
    """Print strict JSON, in which a number that is not finite becomes null."""
    strict = json.loads(json.dumps(value), parse_constant=lambda _: None)
    typer.echo(json.dumps(strict, indent=2))


def _split_pair(item: str, option: str) -> tuple[str, str]:
    name, equals, value = item.partition("=")
    if not equals or not name.strip():
        raise InputError(f"{option} takes NAME=VALUE, but got {item!r}.")
    return name.strip(), value.strip()
