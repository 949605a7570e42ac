"""`srframe llm`: diagnose an endpoint, or keep the embedded model up between runs."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from srframe.cli.options import Json, announce_unused, print_json, with_options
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
@with_options(only="llm model settings device jobs")
def check(as_json: Json = False, **given: Any) -> None:
    """Test the server and model that a run with these options would use."""
    from srframe.llm import LlmClient
    from srframe.llm.check import diagnose

    options, chosen = _read(given)
    url = options.llm or os.environ.get("SRFRAME_LLM_URL") or "embedded"
    if url == "none" or chosen.replay:
        raise InputError("There is no server to check. Pass --llm URL or --llm embedded.")
    if url != "embedded":
        announce_unused(
            "the server is not ours to set up", device=given.get("device"), jobs=options.jobs
        )
    findings = {}
    with LlmClient(
        url, options.model, chosen, device=options.device, threads=options.threads, notify=_tell
    ) as client:
        for topic, result in diagnose(client):
            findings[topic] = result
            if not as_json:
                typer.echo(f"{topic:<16}{result}")
    if as_json:
        print_json(findings)


@app.command()
@with_options(only="model settings device jobs")
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    **given: Any,
) -> None:
    """Serve the built-in model on 127.0.0.1 until Ctrl-C, and print its URL."""
    from srframe.llm.embedded.launch import open_server
    from srframe.llm.settings import DEFAULT_MODEL

    options, chosen = _read(given)
    if stray := sorted(chosen.model_fields_set - {"precision"}):
        raise InputError(f"llm.{stray[0]} is a setting of the run that calls this server.")
    with open_server(
        options.model or DEFAULT_MODEL,
        _tell,
        options.device,
        chosen.precision,
        options.threads,
        port,
    ) as server:
        _tell(f"Ready. Pass --llm {server.url}, or set SRFRAME_LLM_URL to it.")
        typer.echo(server.url)
        server.run()


def _read(given: dict[str, Any]) -> tuple["RunOptions", "LlmSettings"]:
    from srframe.core import RunOptions
    from srframe.core.settings import section_of
    from srframe.llm import LlmSettings

    options = RunOptions.checked(given)
    if stray := [key for key in options.settings if not key.startswith("llm.")]:
        raise InputError(f"Only llm.* settings apply here, and not {stray[0]}.")
    return options, LlmSettings.checked(section_of(options.settings, "llm"), "llm")


def _tell(text: str) -> None:
    typer.echo(text, err=True)
