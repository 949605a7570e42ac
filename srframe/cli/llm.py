"""`srframe llm`: diagnose an endpoint, or keep the embedded model up between runs."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from srframe.cli.options import (
    Device,
    Jobs,
    Json,
    Llm,
    Model,
    Set,
    announce_unused,
    parse_settings,
    print_json,
)
from srframe.errors import InputError

if TYPE_CHECKING:
    from srframe.core import RunOptions
    from srframe.llm import LlmSettings

app = typer.Typer(
    help="Check a language model's server, or serve the built-in model.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def check(
    llm: Llm = None,
    model: Model = None,
    settings: Set = None,
    device: Device = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Test the server and model that a run with these options would use."""
    from srframe.llm import LlmClient
    from srframe.llm.check import diagnose

    options, chosen = _read(settings, device, jobs)
    url = llm or os.environ.get("SRFRAME_LLM_URL") or "embedded"
    if url == "none" or chosen.replay:
        raise InputError("There is no server to check. Pass --llm URL or --llm embedded.")
    if url != "embedded":
        announce_unused("the server is not ours to set up", device=device, jobs=jobs)
    findings = {}
    with LlmClient(
        url, model, chosen, device=options.device, threads=options.threads, notify=_tell
    ) as client:
        for topic, result in diagnose(client):
            findings[topic] = result
            if not as_json:
                typer.echo(f"{topic:<16}{result}")
    if as_json:
        print_json(findings)


@app.command()
def serve(
    model: Model = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    settings: Set = None,
    device: Device = None,
    jobs: Jobs = None,
) -> None:
    """Serve the built-in model on 127.0.0.1 until Ctrl-C, and print its URL."""
    from srframe.llm.embedded.launch import open_server
    from srframe.llm.settings import DEFAULT_MODEL

    options, chosen = _read(settings, device, jobs)
    if stray := sorted(chosen.model_fields_set - {"precision"}):
        raise InputError(f"llm.{stray[0]} is a setting of the run that calls this server.")
    with open_server(
        model or DEFAULT_MODEL, _tell, options.device, chosen.precision, options.threads, port
    ) as server:
        _tell(f"Ready. Pass --llm {server.url}, or set SRFRAME_LLM_URL to it.")
        typer.echo(server.url)
        server.run()


def _read(
    settings: list[str] | None, device: str | None, jobs: int | None
) -> tuple["RunOptions", "LlmSettings"]:
    from srframe.core import RunOptions
    from srframe.core.settings import section_of
    from srframe.llm import LlmSettings

    values = parse_settings(settings)
    if stray := [key for key in values if not key.startswith("llm.")]:
        raise InputError(f"Only llm.* settings apply here, and not {stray[0]}.")
    options = RunOptions.from_config(None, device=device, jobs=jobs)
    return options, LlmSettings.checked(section_of(values, "llm"), "llm")


def _tell(text: str) -> None:
    typer.echo(text, err=True)
