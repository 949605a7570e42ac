"""Every option, declared once. The problem file, the command line and the estimator follow.

It imports no heavy library, so that `srframe --help` is quick.
"""

# ruff: noqa: RUF012 - pydantic copies the defaults.

import inspect
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path
from typing import Annotated, Any, Literal, dataclass_transform

from srframe.errors import InputError
from srframe.tables.lists import split_list, split_values


class Use(Flag):
    """Where an option is offered, besides `srframe run`."""

    NOWHERE = 0
    FIT = auto()
    ESTIMATOR = auto()
    RESUME = auto()
    BENCH = auto()
    PREDICT = auto()


@dataclass(frozen=True)
class Option:
    """`read` turns what is typed into the value. An option without `help` has no flag."""

    metavar: str = ""
    help: str = ""
    use: Use = Use.ESTIMATOR
    flag: str = ""  # If it is not the field's name.
    read: Callable[[Any], Any] = lambda value: value
    repeats: bool = False  # The flag may be given again. Lists of names or pairs then add up.
    bounds: dict[str, float] = field(default_factory=dict, compare=False)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import BeforeValidator, Field

        read = BeforeValidator(lambda value: value if value is None else self.read(value))
        return handler.generate_schema(Annotated[source, Field(**self.bounds), read])  # type: ignore[call-overload]


def names(given: Any) -> Any:
    return split_list(given) if isinstance(given, str) else given


def _formulas(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def pairs(given: Any) -> Any:
    """Split "m=kg,v=m/s" into names and values."""
    return dict(map(_pair, split_list(given))) if isinstance(given, str) else given


def settings_in(items: Any) -> Any:
    """Read `--set` options. A value is TOML where it can be, and text otherwise."""
    if not isinstance(items, list):
        return items
    settings = {}
    for key, text in map(_pair, items):
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def _pair(item: str) -> tuple[str, str]:
    name, equals, value = item.partition("=")
    if not equals or not name.strip():
        raise InputError(f"Expected NAME=VALUE, but got {item!r}.")
    return name.strip(), value.strip()


@dataclass_transform(kw_only_default=True)
class Options:
    @classmethod
    def offered(cls, use: Use | None = None) -> dict[str, Option]:
        """The options by their fields' names: all of them, or those with that use."""
        return {
            name: kind.__metadata__[0]
            for name, kind in inspect.get_annotations(cls).items()
            if hasattr(kind, "__metadata__") and (use is None or use in kind.__metadata__[0].use)
        }


_READING, _FITTING = Use.FIT | Use.PREDICT, Use.FIT | Use.ESTIMATOR
_PER_RUN = Use.ESTIMATOR | Use.BENCH
_RESUMED = _PER_RUN | Use.RESUME


# fmt: off
class ProblemOptions(Options):
    """docs/problems.md describes each."""

    data: Path | None = None
    target: Annotated[tuple[str, ...], Option(
        "COL", "The column to explain [the last]. Several: dx,dy.", Use.FIT, read=names,
        repeats=True)] = ()
    inputs: Annotated[tuple[str, ...] | None, Option(
        "COLS", "The input columns [all others that hold numbers or a few labels].", Use.NOWHERE,
        read=names)] = None
    categories: Annotated[tuple[str, ...], Option(
        "COLS", "Inputs whose values are labels, even if they look like numbers.", _FITTING,
        read=names)] = ()
    units: Annotated[dict[str, str], Option(
        "LIST", 'Enforce units, as in "m=kg,v=m/s,E=J".', Use.NOWHERE, read=pairs)] = {}
    test: Annotated[Path | None, Option(
        "FILE", "A table to report errors on. It steers nothing.", Use.FIT)] = None
    sheet: Annotated[str | None, Option("NAME", "The sheet of a workbook.", _READING)] = None
    decimal: Annotated[str | None, Option(
        "MARK", "The decimal mark, where 1,500 is ambiguous.", _READING)] = None
    encoding: Annotated[str | None, Option(
        "NAME", "A text file's encoding, such as cp1252 [utf-8].", _READING)] = None
    missing: Annotated[tuple[str, ...] | None, Option(
        "VALUES",
        'What stands for a missing value, as in "-1,n.d.", or none [a far -999 or the like].',
        _READING | _FITTING, read=split_values)] = None
    name: str = ""
    description: Annotated[str, Option(use=_FITTING)] = ""
    domain: str = ""
    columns: dict[str, Any] = {}
    constants: Annotated[dict[str, Any], Option(use=_FITTING)] = {}
    group: Annotated[str | None, Option(
        "COL", "Fit one form, with constants for each value of COL.", Use.FIT)] = None
    weights: Annotated[str | None, Option("COL", "A column of row weights.", Use.FIT)] = None
    errors: Annotated[str | None, Option(
        "COL", "A column with the target's measurement errors.", Use.FIT)] = None
    loss: Annotated[str | None, Option(
        "NAME|FORMULA",
        "auto, squared, absolute, relative, robust, poisson, bernoulli, or a formula in "
        "prediction and target.", _FITTING)] = None
    operators: Annotated[tuple[str, ...] | None, Option(
        "LIST", 'Use only these operators, as in "+,-,*,/,exp".', read=names)] = None
    custom_operators: Annotated[dict[str, Any], Option(
        "NAME=FORMULA", 'An operator of your own, in a (and b): "gauss=exp(-a**2)". Repeatable.',
        _FITTING, "define", pairs, repeats=True)] = {}
    guesses: Annotated[tuple[str, ...], Option(
        "FORMULA", "A formula to start from. Repeatable.", flag="guess", read=_formulas,
        repeats=True)] = ()
    template: Annotated[str | None, Option(
        "FORMULA", 'Search only the holes of "x*?/(c0 + ?)".')] = None
    required: Annotated[tuple[str, ...], Option(
        "COLS", "Inputs that the formula must use.", flag="require", read=names)] = ()
    max_size: Annotated[int | None, Option("N", "The most nodes in a formula.")] = None
    max_depth: Annotated[int | None, Option("N", "The deepest nesting.")] = None
    validation: Annotated[float | None, Option(
        "SHARE", "Keep this share of rows from the search, to choose by.",
        bounds={"gt": 0, "lt": 1})] = None
    split: Annotated[Literal["random", "group", "time"] | None, Option(
        "random|group|time", "How to pick those rows [random].")] = None
    split_by: Annotated[str | None, Option(
        "COL", "The column with the split's groups or times.", Use.NOWHERE)] = None


class SearchOptions(Options):
    pipeline: Annotated[str, Option(
        "NAME", "auto (the default), srllm, mci or a plugin.")] = "auto"
    preset: Annotated[str | None, Option(
        "NAME", "'paper' runs a method as it was published.", _PER_RUN)] = None
    settings: Annotated[dict[str, Any], Option(
        "KEY=VALUE", "One setting, such as llm.concurrency=4. Repeatable.",
        Use.ESTIMATOR | Use.RESUME, "set", settings_in, repeats=True)] = {}
    time_limit: Annotated[float | None, Option(
        "SECONDS", "Time for the search and the final fit [60].", _RESUMED, bounds={"gt": 0},
    )] = None
    max_candidates: Annotated[int | None, Option(
        "N", "Stop after this many candidate formulas.", _RESUMED, bounds={"gt": 0})] = None
    seed: Annotated[int, Option(
        "N", "Seed of the random choices [0].", Use.FIT, bounds={"ge": 0})] = 0
    jobs: Annotated[int | None, Option(
        "N", "Cores to use [all].", Use.FIT | Use.RESUME | Use.BENCH, bounds={"gt": 0})] = None
    device: Annotated[Literal["cpu", "cuda"], Option(
        "cpu|cuda", "Where networks run [cpu].", _RESUMED)] = "cpu"
    scheduler: Annotated[str | None, Option(
        "ADDRESS", "A Dask scheduler to spread the work over.", _PER_RUN)] = None
    llm: Annotated[str | None, Option(
        "URL|embedded|none",
        "The language model's server [SRFRAME_LLM_URL, else the pipeline's default].", _RESUMED,
    )] = None
    model: Annotated[str | None, Option("NAME", "The language model's name.", _RESUMED)] = None
    knowledge: Annotated[str | None, Option(
        "PATH|NAME", "A knowledge base to draw on, or none.", _RESUMED, read=str)] = None
    learn: Annotated[str | None, Option(
        "PATH", "A knowledge base to add what is found to.", _RESUMED, read=str)] = None
# fmt: on
