"""The options that a run was given, but that none of its parts took up."""

from srframe.core import Context

UNUSED = "unused_options"


def announce_unused(context: Context, has_ended: bool) -> None:
    """A cluster is joined at the start. The rest may be taken up at any time before the end."""
    options, taken = context.options, set(context.options_taken)
    given: dict[str, object] = {"--scheduler": options.scheduler}
    if has_ended:
        given |= {
            "--llm": options.llm != "none" and options.llm,
            "--model": options.model,
            "--knowledge": options.knowledge != "none" and options.knowledge,
            "--learn": options.learn,
            "--device": options.device != "cpu" and options.device,
        }
        given |= {key: key for key in options.settings if key.startswith(("llm.", "knowledge."))}
    told = context.notes.get(UNUSED, []) if context.budget.stop_reason else []
    unused = [
        n for n, value in given.items() if value and n.partition(".")[0].lstrip("-") not in taken
    ]
    context.notes.pop(UNUSED, None)
    if unused:
        context.notes[UNUSED] = unused
    if new := [name for name in unused if name not in told]:
        context.notify(sentence_on(new, options.pipeline))


def sentence_on(unused: list[str], pipeline: str) -> str:
    return f"No part of this run of {pipeline} uses {', '.join(unused)}."
