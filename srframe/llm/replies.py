"""Tolerant reading of replies. Formulas go through the whitelist parser; nothing is executed."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from srframe.expr import Expression, ParseError, parse
from srframe.llm.messages import Rejected
from srframe.llm.notation import as_python
from srframe.llm.programs import returned_by, split_off_function, with_steps_written_out

MAX_TRIES = 24
_MOST_MATHS = 8000

_THOUGHTS = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_FENCED = re.compile(r"```[\w+-]*\n(.*?)(?:```|\Z)", re.DOTALL)
_QUOTED = re.compile(r"`([^`\n]+)`|\$([^$\n]+)\$")
_LEAD_IN = re.compile(r"^(?:.*(?:[=≈]|\\approx|:\**\s)|return\s|\d+[.)]\s(?=[\w(]))")
_BROKEN_LINE = re.compile(r"(?<=[-+/(]) ?\n|\n(?= {2,80}[-+*/] |\+ )")
_MODULE = re.compile(r"\b(?:np|numpy|math|torch|sp|sympy|scipy\.special)\.(?=\w)")
_INDEXED_CONSTANT = re.compile(r"\b(?:params?|c|p|theta|coeffs?|const(?:ant)?s?)\[(\d+)\]")
_MATHS = re.compile(r"\$\$(.*?)\$\$|\\\[(.*?)\\\]|\\begin\{\w+\*?\}(.*?)\\end\{\w+\*?\}", re.DOTALL)
_CODE = re.compile(r"__|\b(?:import|lambda|exec|eval|open)\b")


def without_thoughts(text: str) -> str:
    """Remove `<think>` blocks, also those left unclosed or opened by the chat template."""
    return _THOUGHTS.sub("", text).rpartition("</think>")[2].strip()


def read_json(text: str) -> Any:
    """The first JSON object or array in the text, whatever prose or fences surround it."""
    if not text.strip():
        raise Rejected("empty")
    decoder = json.JSONDecoder()
    for opening in islice(re.finditer(r"[{\[]", text), MAX_TRIES):
        try:
            return decoder.raw_decode(text, opening.start())[0]
        except (ValueError, RecursionError):
            continue
    raise Rejected("no JSON", "The reply holds no JSON object.")


def read_formula(
    text: str, variables: Collection[str], cut_off: bool = False, constants: Collection[str] = ()
) -> Expression:
    """The formula that a reply ends on: bare, after `y =`, fenced, in JSON or among prose.

    Of a reply that was `cut_off` at its token cap, the complete terms are kept.
    """
    if not text.strip():
        raise Rejected("empty")
    refusal, names = None, [*variables, *constants]
    function, text = split_off_function(_plain_maths(text))
    if function is not None:
        try:
            return read_formula(_bare(returned_by(function, names)), variables, False, constants)
        except Rejected as rejection:
            refusal = None if cut_off else rejection
    steps = with_steps_written_out(text, names, _bare)
    for passage in islice(_passages(text) if steps is None else [steps], MAX_TRIES):
        try:
            formula = _parse(_complete_terms(passage) if cut_off else passage, variables, constants)
        except ParseError as error:
            if refusal is None and error.reason not in ("syntax", "empty"):
                refusal = Rejected(error.reason, error.detail)
        else:
            if not formula.variables:
                refusal = refusal or Rejected("no variable", "The formula uses no input.")
            # Among prose, a name alone is a mention.
            elif formula.args or passage == _bare(text.strip()):
                return formula
    if _CODE.search(text) and function is None:
        raise Rejected("code", "The reply is a program, not a formula.")
    if cut_off and not refusal:
        raise Rejected("cut off", "The reply reached its token cap before one whole term.")
    raise refusal or Rejected("no formula", "The reply holds no formula in Python syntax.")


def _parse(passage: str, variables: Collection[str], constants: Collection[str]) -> Expression:
    try:
        return parse(passage, variables, constants)
    except ParseError as error:
        is_notation = error.reason in ("syntax", "unknown name", "unknown function")
        if not is_notation or (python := as_python(passage, [*variables, *constants])) is None:
            raise
    return parse(python, variables, constants)


def _plain_maths(text: str) -> str:
    """Put each of LaTeX's displays on one line, and mark its inline formulas with $."""
    if "\\" not in text and "$$" not in text:
        return text
    text = _MATHS.sub(
        lambda m: "\n" + " ".join(m[m.lastindex or 0].split()) + "\n", text[-_MOST_MATHS:]
    )
    text = re.sub(r"(?:\\q?quad\s*)?\\text\{\s*(?:where|with|for)\s*\}", " where ", text)
    text = re.sub(r"(?m)^\\boxed\{(.*)\}\.?$", r"\1", text)
    return re.sub(r"(?<!\\)\\[()]", "$", text)


def _passages(text: str) -> Iterator[str]:
    """The places where a formula may stand, the likeliest first."""
    try:
        fields = read_json(text)
    except Rejected:
        fields = None
    if isinstance(fields, dict):
        stated = (fields.get(key) for key in ("formula", "equation", "expression"))
        yield from (_bare(value) for value in stated if isinstance(value, str))
    for block in [*reversed(_FENCED.findall(text)), text]:
        whole_lines = _BROKEN_LINE.sub(" ", block).splitlines()
        lines = [line.partition("#")[0].strip() for line in whole_lines]
        # A block that is one formula may be broken anywhere.
        yield _bare(" ".join(lines)) if block.count("=") <= 1 else ""
        lines = [line for line in reversed(lines) if line]
        for line in sorted(lines, key=lambda line: "=" not in line and "return" not in line):
            yield from (_bare(code or maths) for code, maths in _QUOTED.findall(line))
            yield _bare(line)


def _bare(line: str) -> str:
    """A line without what people and models write around a formula."""
    line = _LEAD_IN.sub("", re.split(r",? +where |; ", line, maxsplit=1)[0])
    line = _INDEXED_CONSTANT.sub(r"c\1", _MODULE.sub("", line))
    return line.strip(" \t`$*").rstrip(".,;").strip(" \t`$*")


def _complete_terms(text: str) -> str:
    """A cut-off sum without its last term."""
    depth = end = 0
    for place, sign in enumerate(text):
        depth += (sign == "(") - (sign == ")")
        if sign in "+-" and depth == 0 and re.search(r"[\w)] ?$", text[max(place - 2, 0) : place]):
            end = place
    return text[:end] if end else text
