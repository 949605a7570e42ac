"""The examples, and the snippets of the manual's pages for users, run as they are written."""

import doctest
import importlib
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import reference
from commands import noise, srframe, uniform, write_table
from scripted_llm import ScriptedLlm

from srframe.core import Budget, Context, RunOptions
from srframe.problem.problem import Problem

ROOT = Path(__file__).parents[1]
PAGES = ["../README", "getting-started", "problems", "choosing", "exports", "python", "kinds"]
PAGES_WITH_A_MODEL = ["pipelines/srllm", "pipelines/mci", "knowledge", "llm"]
PAGES += ["laws", "pipelines/auto", *PAGES_WITH_A_MODEL]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("srframe/**/*.py"))
    if b">>> " in path.read_bytes()
]
PRINTED = {
    "dynamical_system": r"d_hares = [^\n]*lynxes.*d_lynxes = [^\n]*hares",
    "several_experiments": r"Vmax\*substrate/\(Km \+ substrate\).*wild type +9\.5",
}
COMMAND_FOR_TOML = {  # By the first key. Any other is a problem file.
    "version": "srframe knowledge check snippet.toml",
    "pipeline": "srframe run data.csv --config snippet.toml",
}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    s, v, dv = uniform(3)
    write_table(Path("data.csv"), {"s": s, "v": v, "dv": dv, "y": v / s + noise(60, 0.01)})


@pytest.fixture
def server():
    with ScriptedLlm(["c0*v/s", "c0*dv + c1", "c0*x"]) as llm:
        yield llm.url


@pytest.fixture
def short_searches(monkeypatch):
    """A few hundred candidates stand in for each snippet's time limit."""
    begin = Budget.__init__
    monkeypatch.setattr(
        Budget, "__init__", lambda self, _, __, *clock: begin(self, None, 300, *clock)
    )


@pytest.mark.parametrize("page", PAGES)
def test_the_snippets_run(page, short_searches, server, monkeypatch):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    if page in PAGES_WITH_A_MODEL:
        monkeypatch.setenv("SRFRAME_LLM_URL", server)
    text = re.sub(r"http://localhost:\d+/v1", server, text)
    context = Context(Problem.from_arrays([[1.0]], [1.0]), RunOptions(llm=server))
    scope = {"context": context, "schema": {"type": "object"}}
    snippets = re.findall(r"^```(sh|python|toml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert snippets
    for language, code in snippets:
        if language == "python":
            exec(code, scope)  # noqa: S102
            continue
        if language == "toml":
            Path("snippet.toml").write_text(code, encoding="utf-8")
            code = COMMAND_FOR_TOML.get(code.split()[0], "srframe run snippet.toml")
        for line in code.replace("\\\n", "").splitlines():
            if not line.startswith(("#", "make ")):  # `make test` is what runs this.
                program, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
                assert program == "srframe"
                printed = srframe(*arguments).stdout
                # A search or a fit ends in the target's formula.
                has_formula = re.search(r"^[^\n=]+ = .*\w|\"expression\"", printed, re.MULTILINE)
                assert has_formula if arguments[0] in ("run", "resume", "fit", "show") else printed
    for service in context.services.values():
        service.close()


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_docstrings_examples_hold(name):
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert tried and not failed


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_examples_print_what_they_promise(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(PRINTED[script.stem], capsys.readouterr().out, re.DOTALL)


def test_the_reference_agrees_with_the_docstrings():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()
