"""Plugins as their authors meet them: entry points, config files and `srframe plugins`."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from srframe.bench.judge import judge
from srframe.bench.suites import load_problem
from srframe.core import RunOptions
from srframe.errors import InputError
from srframe.problem.problem import Problem
from srframe.runs import solve

PACKAGE = """
from srframe.bench.formulas import FormulaTask
from srframe.bench.ranges import Input
from srframe.bench.tasks import Suite
from srframe.core import Pipeline, Proposer
from srframe.expr import Operator

print("imported")
BELL = Operator("bell", formula="exp(-a**2)")

class Bells(Proposer):
    def propose(self):
        return [self.problem.parse("c0*bell(c1*x1)")]

PIPELINE = Pipeline("bells")

def curves():
    task = FormulaTask("wide", "3*exp(-x**2/4)", (Input("x", -3, 3),))
    return Suite.of([task], operators=("mul", "bell"))
"""
ENTRY_POINTS = """
[srframe.operators]
bell = bells:BELL
[srframe.proposers]
bells = bells:Bells
[srframe.scorers]
unimportable = no_such_module:Scorer
misfiled = bells:Bells
[srframe.pipelines]
bells = bells:PIPELINE
[srframe.suites]
curves = bells:curves
"""


@pytest.fixture
def with_package(tmp_path):
    """Runs the command in a new process that sees a package with some broken plugins."""
    (tmp_path / "bells.py").write_text(PACKAGE)
    info = tmp_path / "bells-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: bells\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (info / "top_level.txt").write_text("bells\n")
    return lambda *words: subprocess.run(
        [sys.executable, "-m", "srframe", *map(str, words)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        capture_output=True,
        text=True,
        check=True,
    )


def test_broken_plugins_are_named_and_the_rest_listed(with_package):
    listing = with_package("plugins", "--json")
    found = json.loads(listing.stdout)
    assert {"auto", "mci", "srllm", "bells"} <= set(found["pipelines"])
    assert "bell" in found["operators"]
    assert "cache" in found["memories"]
    assert found["broken"].keys() == {"scorer/unimportable", "scorer/misfiled"}
    assert not {"unimportable", "misfiled"} & set(found["scorers"])
    assert "No module named 'no_such_module'" in listing.stderr


def test_a_package_adds_a_pipeline_an_operator_and_a_suite(with_package, tmp_path):
    printed = with_package(
        "bench", "curves", "--pipeline", "bells", "--max-candidates", 1, "--out", tmp_path, "--json"
    )
    assert json.loads(printed.stdout)["comparisons"][0]["pipelines"][0]["recovered"] == 1
    assert json.loads((tmp_path / "results.jsonl").read_text())["versions"]["bells"] == "1.0"


def test_lists_the_settings_of_a_part_and_of_a_pipeline(srframe):
    assert "calibrator.starts = 1" in srframe("plugins", "least-squares").stdout
    (pipeline,) = json.loads(srframe("plugins", "faulty_parts:PRODUCTS", "--json").stdout)[
        "plugins"
    ]
    assert pipeline["parts"]["proposer"] == "Products"
    settings = {entry["name"]: entry for entry in pipeline["settings"]}
    assert settings["proposer.faults"]["type"] == "list[str]"
    assert settings["engine.clock"]["default"] == "wall"
    unknown = srframe("plugins", "nosuch")
    assert (unknown.exit_code, "No plugin is called 'nosuch'" in unknown.stderr) == (2, True)


OWN_PARTS = """
from srframe.core import Proposer, Settings

class OnePower(Proposer):
    class Settings(Settings):
        power: int = 1

    def propose(self):
        return [self.problem.parse(f"c0*x1**{self.settings.power}")]
"""
CONFIG = """
max_candidates = 1
scorer = "description-length"
memory = "cache"
calibrator = { use = "least-squares", starts = 2 }
[proposer]
use = "own_parts:OnePower"
"""


def solve_cubic(folder: Path, last_line: str):
    (folder / "own_parts.py").write_text(OWN_PARTS)
    (folder / "own.toml").write_text(CONFIG + last_line)
    X = np.linspace(1, 2, 20)[:, None]
    options = RunOptions.from_config(folder / "own.toml", settings={"finish.steps": "refit"})
    return solve(Problem.from_arrays(X, 4 * X[:, 0] ** 3), options)


def test_a_config_file_composes_a_pipeline_with_an_unpackaged_part(tmp_path):
    result = solve_cubic(tmp_path, "power = 3")
    assert (result.stop_reason, result.candidates) == ("exact", 1)
    assert solve_cubic(tmp_path, "power = 2").best.loss > 1e-3


@pytest.mark.parametrize(
    ("line", "message"),
    [("power = 'high'", "Bad value for proposer.power"), ("powr = 3", "proposer.powr.*power")],
)
def test_settings_are_validated(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        solve_cubic(tmp_path, line)


RECIPES = re.findall(
    r"### A ([^\n]+)\n.*?```python\n(.*?)```",
    (Path(__file__).parents[2] / "docs/plugins.md").read_text("utf-8"),
    re.DOTALL,
)


@pytest.mark.parametrize("title", dict(RECIPES))
def test_the_recipe_in_the_docs_solves_its_problem(title, tmp_path, capsys):
    source = dict(RECIPES)[title]
    (tmp_path / "recipe.py").write_text(source)
    runpy.run_path(str(tmp_path / "recipe.py"), run_name="__main__")
    truth = load_problem(re.search(r'load_problem\("(.+?)"\)', source)[1]).truth
    assert judge(capsys.readouterr().out.strip(), truth).recovered
