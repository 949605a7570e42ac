"""Any part combines with any other, and with every feature of a run."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import QUICK, noise, search, srframe, uniform, value_of, write_table
from formulas import agrees, table_of
from scripted_llm import ScriptedLlm

from srframe.core import Engine, Pipeline, Proposer, RunOptions, assemble
from srframe.errors import InputError
from srframe.memory.radix import RadixMemory
from srframe.runs import solve

PAGE = (Path(__file__).parents[1] / "docs/plugins.md").read_text("utf-8")
RECIPES = re.findall(r'```python\n((?:(?!```).)*?\{"(\w+)": "__main__:(\w+)".*?)```', PAGE, re.S)


@pytest.mark.parametrize(
    ("pipeline", "parts"),
    [
        ("auto", {"scorer": "reward", "memory": "radix"}),
        ("auto", {"scorer": "mci", "calibrator": "screened"}),
        ("srllm", {"scorer": "description-length", "calibrator": "least-squares"}),
        ("srllm", {"memory": "archive", "scorer": "mci"}),
        ("srllm", {"proposer": "growth"}),
        ("mci", {"scorer": "reward", "calibrator": "two-stage", "memory": "radix"}),
        ("mci", {"proposer": "growth"}),
    ],
    ids=str,
)
def test_built_in_parts_cross_between_pipelines(pipeline, parts):
    with ScriptedLlm(["c0*x + c1", "c0*x*y + c1*z"]) as llm:
        url = llm.url if pipeline == "mci" and "proposer" not in parts else "none"
        given = {"llm": url, "knowledge": "none", "max_candidates": 3000, "jobs": 1}
        result = solve(
            table_of("2.5*x*y + z"), RunOptions(pipeline=pipeline, settings=parts, **given)
        )
    assert agrees(result.best.expression, "2.5*x*y + z")


@pytest.mark.parametrize(("source", "role", "name"), RECIPES, ids=[name for *_, name in RECIPES])
def test_each_recipe_holds_under_validation_groups_and_resume(
    source, role, name, tmp_path, monkeypatch
):
    module = f"recipe_{name.lower()}"
    (tmp_path / f"{module}.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    (a, b), sizes = uniform(2, 80), np.resize([3, 7], 80)
    columns = {"a": a, "b": b, "lot": sizes, "y": sizes * a * b + noise(80, 0.05)}
    options = ("--set", f"{role}={module}:{name}", "--group", "lot", "--validation", 0.25)
    first = search(write_table(tmp_path / "data.csv", columns), *options, "--max-candidates", 600)
    result = json.loads(srframe("resume", first["run"], "--json").stdout)
    assert result["parts"][role] == f"{module}:{name}"
    assert f"auto (with {role} {module}:{name})" in srframe("show", first["run"]).stdout
    assert result["best"]["validation"]["r2"] > 0.999 and result["best"]["complexity"] <= 7
    sys.modules.pop(module)


def test_a_calibrator_also_makes_the_fit_after_validation(tmp_path, monkeypatch):
    source = next(source for source, role, _ in RECIPES if role == "calibrator")
    (tmp_path / "whole.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    a, b, c = uniform(3, 200)
    columns = {"a": a, "b": b, "c": c, "y": (7.37 * a * b + c) * (1 + noise(200, 0.01))}
    options = ("--set", "calibrator=whole:WholeNumbers", "--validation", 0.25)
    result = search(write_table(tmp_path / "data.csv", columns), *options, "--max-candidates", 1500)
    assert all(each["value"] % 1 == 0 for each in result["best"]["constants"])
    np.testing.assert_allclose(value_of(result, columns), 7.37 * a * b + c, rtol=0.1)


class CountsVisits(Proposer):
    needs = RadixMemory

    def propose(self):
        return None


def test_what_a_proposer_needs_of_its_memory_is_checked():
    problem, options = table_of("x"), RunOptions()
    with pytest.raises(InputError, match="needs a RadixMemory as its Memory, and not Cache"):
        assemble(problem, options, pipeline=Pipeline(CountsVisits))
    engine = Engine(assemble(problem, options, pipeline=Pipeline(CountsVisits, memory="radix")))
    assert engine.proposer.memory is engine.memory
    events, options = [], RunOptions(pipeline="srllm", llm="none", settings={"memory": "cache"})
    assemble(problem, options, [events.append])
    assert any("goes without" in getattr(event, "text", "") for event in events)


def test_a_part_cannot_change_its_context():
    context = assemble(table_of("x"), RunOptions()).context
    with pytest.raises(AttributeError, match="read-only"):
        context.rows = None
    with pytest.raises(TypeError):
        context.settings["finish.steps"] = "none"


def test_a_plugin_gets_learning_and_the_cluster_from_the_run(tmp_path):
    distributed = pytest.importorskip("distributed")
    (x,) = uniform(1)
    data = write_table(tmp_path / "data.csv", {"x": x, "y": 2 * x**3 + np.sin(2 * x)})
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        options = ("--scheduler", cluster.scheduler_address, "--set", "engine.cluster_searches=2")
        result = search(data, *QUICK, *options, "--learn", tmp_path / "own.toml")
    assert result["notes"]["learned"] and "unused_options" not in result["notes"]
    assert "rounds" not in result["notes"]  # The plugin's Proposer ran on the worker alone.
    assert result["best"]["train"]["r2"] > 0.999
