from pathlib import Path

import pytest
from typer.testing import CliRunner

from srframe.cli.app import app


@pytest.fixture
def srframe(monkeypatch):
    """Runs the command in this process, with `faulty_parts` importable."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)))
