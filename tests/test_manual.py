"""The examples, and the snippets of the manual's pages for users, run as they are written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from commands import srframe

from srframe.core import Budget

ROOT = Path(__file__).parents[1]
PAGES = ["getting-started", "problems", "choosing", "exports", "python"]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short_searches(monkeypatch):
    """A few hundred candidates stand in for each snippet's time limit."""
    begin = Budget.__init__
    monkeypatch.setattr(
        Budget, "__init__", lambda self, _, __, *clock: begin(self, None, 300, *clock)
    )


@pytest.mark.parametrize("page", PAGES)
def test_the_snippets_run(page, short_searches):
    text, scope = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"), {}
    snippets = re.findall(r"^```(sh|python|toml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert snippets
    for language, code in snippets:
        if language == "python":
            exec(code, scope)  # noqa: S102
            continue
        if language == "toml":
            Path("problem.toml").write_text(code, encoding="utf-8")
            code = "srframe run problem.toml"
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line.partition(" > ")[0])
            assert program == "srframe" and srframe(*arguments).stdout


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_examples_run(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
