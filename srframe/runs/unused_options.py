"""The options that a run was given, but that none of its parts took up."""

from srframe.core import Context

UNUSED = "unused_options"


def announce_unused(context: Context) -> None:
    given = {
        f"--{name}": getattr(context.options, name)
        for name in ("llm", "model", "knowledge", "device")
    }
    given |= {
        key: key for key in context.options.settings if key.startswith(("llm.", "knowledge."))
    }
    context.notes.pop(UNUSED, None)
    if unused := [
        name
        for name, value in given.items()
        if value not in (None, "none", "cpu")
        and name.partition(".")[0].lstrip("-") not in context.options_taken
    ]:
        context.notes[UNUSED] = unused
        context.notify(sentence_on(unused, context.options.pipeline))


def sentence_on(unused: list[str], pipeline: str) -> str:
    return f"No part of this run of {pipeline} uses {', '.join(unused)}."
