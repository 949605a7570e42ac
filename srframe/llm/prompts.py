"""Prompts as Jinja files. A line `### system`, `### user` or `### assistant` starts a turn."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from srframe.errors import InputError
from srframe.llm.messages import Message

_TURN = re.compile(r"^### (system|user|assistant)[ \t]*$", re.MULTILINE)


def one_line(text: object) -> str:
    """Text without line breaks or control characters, so that it cannot start a turn."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


class Prompts:
    """Templates by name, each from the first of the folders that has `name.txt`."""

    def __init__(self, folders: Iterable[Path]) -> None:
        from jinja2 import FileSystemLoader, StrictUndefined
        from jinja2.sandbox import SandboxedEnvironment

        folders = list(folders)
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"The folder of prompts {folder} does not exist.")
        self._templates = SandboxedEnvironment(
            loader=FileSystemLoader(folders, encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            auto_reload=False,
            finalize=one_line,
        )

    def render(self, name: str, **facts: Any) -> list[Message]:
        from jinja2 import TemplateError

        try:
            text = self._templates.get_template(f"{name}.txt").render(facts)
        except (TemplateError, UnicodeError) as error:
            raise InputError(f"Cannot use the prompt {name}.txt: {error}") from error
        # Text before any heading is the user's turn.
        parts = ["user", *_TURN.split(text)]
        turns = map(Message, parts[::2], map(str.strip, parts[1::2]))
        if messages := [turn for turn in turns if turn.content]:
            return messages
        raise InputError(f"The prompt {name}.txt is empty.")
