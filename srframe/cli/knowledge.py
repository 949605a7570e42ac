"""`srframe knowledge`: look into knowledge bases, check them and add to them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from srframe.cli import options
from srframe.errors import InputError
from srframe.options import pairs
from srframe.tables.lists import split_list

if TYPE_CHECKING:
    from srframe.knowledge import Entry

app = typer.Typer(help="List, search, check and extend knowledge bases.", no_args_is_help=True)

Base = Annotated[
    str | None, Argument(metavar="[PATH|NAME]", help="A TOML file, a folder or a shipped base.")
]
Knowledge = Annotated[str | None, Option(metavar="PATH|NAME", help="The same as the argument.")]
_say = partial(typer.echo, err=True)


@app.command("list")
def list_(base: Base = None, knowledge: Knowledge = None, json: options.Json = False) -> None:
    """List the shipped bases, or the entries of one."""
    from srframe.knowledge.files import load_entries, locate, read_base

    if chosen := _one_of(base, knowledge):
        _show(load_entries(locate(chosen)), json)
        return
    rows = [
        {"name": file.path.stem, "entries": len(file.entries), "description": file.description}
        for file in map(read_base, _paths(None))
    ]
    if json:
        options.print_json({"bases": rows})
        return
    for row in rows:
        typer.echo("{name:<18} {entries:>3} entries  {description}".format(**row))
    typer.echo("\ngeneral means physics, chemistry-biology and engineering together.")


@app.command()
def search(
    query: Annotated[str, Argument(help="What to look for, in plain words.")],
    base: Base = None,
    knowledge: Knowledge = None,
    top: Annotated[int, Option("--top", "-k", min=1, help="How many entries to show.")] = 5,
    embedder: Annotated[
        str | None, Option(metavar="NAME", help="A sentence model, or none to compare words.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Find entries by meaning, by default in all the shipped bases."""
    from srframe.knowledge.embedding import DEFAULT_EMBEDDER
    from srframe.knowledge.files import load_entries
    from srframe.knowledge.index import open_index

    if not query.strip():
        raise InputError("The query is empty. Say what to look for, such as 'drag on a sphere'.")
    paths = _paths(_one_of(base, knowledge))
    index = open_index(load_entries(paths), paths, embedder or DEFAULT_EMBEDDER, _say)
    hits = index.search(query, top)
    _show([hit.entry for hit in hits], json, [hit.similarity for hit in hits])


@app.command()
def check(base: Base = None, knowledge: Knowledge = None, json: options.Json = False) -> None:
    """Name every fault by file, entry and field. Exits with 2 if there is one."""
    from srframe.knowledge.files import read_base

    files = [read_base(path) for path in _paths(_one_of(base, knowledge))]
    faults = [fault for file in files for fault in file.faults]
    count = sum(len(file.entries) for file in files)
    if json:
        options.print_json({"entries": count, "faults": [fault._asdict() for fault in faults]})
    else:
        for fault in faults:
            _say(str(fault))
        typer.echo(f"Sound entries: {count}. Faults: {len(faults)}.")
    if faults:
        raise typer.Exit(2)


@app.command()
def add(
    formula: Annotated[str, Argument(help='Such as "drag = rho*A*v**2/2".')],
    base: Annotated[str | None, Argument(metavar="[PATH]", help="Your base; made if new.")] = None,
    to: Annotated[
        str | None, Option("--to", "--knowledge", metavar="PATH", help="The same as PATH.")
    ] = None,
    meanings: Annotated[
        str, Option(metavar="LIST", help='As in "drag=air resistance,v=speed".')
    ] = "",
    units: Annotated[str, Option(metavar="LIST", help='As in "v=m/s,A=m**2".')] = "",
    constants: Annotated[
        str, Option(metavar="LIST", help="Names that may be fitted when no column has them.")
    ] = "",
    source: Annotated[str, Option(metavar="TEXT", help="Where the formula comes from.")] = "",
    llm: Annotated[
        str, Option(metavar="URL|embedded|none", help="A model to name and explain the parts.")
    ] = "none",
    model: Annotated[str | None, Option(metavar="NAME", help="That model's name.")] = None,
    json: options.Json = False,
) -> None:
    """Split a formula into entries, and add those that the base lacks."""
    from srframe.knowledge.adding import entries_from_formula
    from srframe.knowledge.files import add_entries, own_file
    from srframe.llm import LlmClient

    if not (path := _one_of(base, to)):
        raise InputError("Say which base to add to, as in --to my-knowledge.toml.")
    file = own_file(path)
    split = partial(
        entries_from_formula, formula, pairs(meanings), pairs(units), split_list(constants), source
    )
    if llm == "none":
        options.announce_unused("--llm names no server", model=model)
        entries = split()
    else:
        with LlmClient(llm, model, notify=_say) as client:
            entries = split(client)
    added = add_entries(file, entries)
    _show(added, json)
    _say(f"Added to {file}: {len(added)}. Already there: {len(entries) - len(added)}.")


def _one_of(argument: str | None, option: str | None) -> str | None:
    if argument and option and argument != option:
        raise InputError(f"Two bases are named, {argument} and {option}. Give one.")
    return argument or option


def _paths(names: str | None) -> list[Path]:
    from srframe.knowledge.files import SHIPPED, locate

    return locate(names or str(SHIPPED))


def _show(entries: Sequence["Entry"], json: bool, similarities: Sequence[float] = ()) -> None:
    from srframe.knowledge.definitions import describe, plain

    extras = [{"similarity": value} for value in similarities] or [{}] * len(entries)
    if json:
        rows = [entry.model_dump() | extra for entry, extra in zip(entries, extras, strict=True)]
        options.print_json({"entries": rows})
        return
    for entry, extra in zip(entries, extras, strict=True):
        unit = f"  [{entry.unit}]" if entry.unit else ""
        score = f"  (similarity {extra['similarity']:.2f})" if extra else ""
        typer.echo(plain(f"{entry.target} = {entry.formula}", 2000) + unit + score)
        typer.echo(f"    {plain(entry.meaning)}{' (model-written)' * entry.model_written}")
        typer.echo("    " + "; ".join(describe(p.name, p.meaning, p.unit) for p in entry.key))
