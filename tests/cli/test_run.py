import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import QUICK, noise, predictions, search, srframe, uniform, value_of, write_table
from sklearn.metrics import r2_score

from srframe.core import Notice, RunOptions
from srframe.problem.problem_file import load_problems
from srframe.runs import session


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, z = uniform(2)
    return write_table(tmp_path / "data.csv", {"x": x, "z": z, "y": 2 * x * x + noise(60, 0.1)})


def test_with_no_data_it_solves_the_demo_and_says_so(data):
    result = srframe("run", "--jobs", 1, "--max-candidates", 20_000)
    assert "demo" in result.stderr and "Target: speed [mm/s]" in result.stderr
    assert "the fit is exact" in result.stdout and "\x1b" not in result.output
    assert Path("srframe-runs/0001/run.json").exists()
    assert srframe("show", "srframe-runs/0001").stdout == result.stdout


def test_json_has_the_promised_keys(data):
    result = search(data, *QUICK, "--seed", 3)
    assert (result["seed"], result["target"], result["rows"]) == (3, "y", 60)
    assert result["symbols"] == {"x": "x", "z": "z"}
    assert result["llm"] == {"calls": 0, "failures": 0, "accepted": 0}
    assert (result["candidates"], result["stop_reason"]) == (200, "max_candidates")
    assert 0 < result["unique"] < 200 and result["seconds"] > 0
    assert result["best"] in result["front"] and result["best"]["test"] is None
    sizes = [entry["complexity"] for entry in result["front"]]
    assert sizes == sorted(sizes)
    assert json.loads(srframe("show", result["run"], "--json").stdout) == result


def test_the_test_file_is_measured_and_steers_nothing(data):
    columns = {"y": [1.0, 50, 7], "extra": [0, 0, 0], "Z": [1.0, 2, 3], "x": [1.0, 5, 2]}
    tested = search(data, *QUICK, "--test", write_table(data.with_name("test.csv"), columns))
    plain = search(data, *QUICK)
    assert [e["expression"] for e in tested["front"]] == [e["expression"] for e in plain["front"]]
    values, y = value_of(tested, columns | {"z": columns["Z"]}), np.array(columns["y"])
    assert tested["best"]["test"]["r2"] == pytest.approx(r2_score(y, values))
    assert tested["best"]["test"]["wmape"] == pytest.approx(abs(values - y).sum() / y.sum())


def test_a_run_never_overwrites_another(data):
    folders = [json.loads(srframe("run", data, *QUICK, "--json").stdout)["run"] for _ in range(2)]
    assert folders == [str(Path("srframe-runs", name)) for name in ("0001", "0002")]
    saved = Path(folders[0], "run.json").read_bytes()
    assert "already holds" in srframe("run", data, *QUICK, "--out", folders[0], status=2).stderr
    assert Path(folders[0], "run.json").read_bytes() == saved


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--target", "w"], "no column 'w'"),
        (["--inputs", "x,y", "--target", "y"], "cannot be an input"),
        (["--units", "x=m,z=m,y=furlongz"], "furlongz"),
        (["--units", "x=m,z=m"], "unit of the target"),
        (["--units", "m"], "NAME=VALUE"),
        (["--operators", "+,frob"], "frob"),
        (["--pipeline", "nothing"], "Unknown pipeline"),
        (["--preset", "nothing"], "no preset"),
        (["--set", "engine.nothing=1"], "engine.nothing"),
        (["--config", "nothing.toml"], "nothing.toml"),
        (["--time-limit", "-1"], "time_limit"),
        (["--guess", "__import__('os').getcwd()"], "Cannot read the formula"),
        (["--guess", "(" * 300 + "x" + ")" * 300], "nest"),
        (["--template", "c0*x"], "no ?"),
        (["--define", "f=a*q"], "'q'"),
        (["--loss", "hinge"], "Unknown loss"),
        (["--require", "w"], "'w'"),
        (["--require", "x,z", "--max-size", "2"], "size of 3"),
        (["--template", "c0*exp(?)", "--max-depth", "2"], "depth of 3"),
        (["--errors", "z", "--weights", "z"], "not both"),
        (["--validation", "1.5"], "validation"),
        (["--split", "group"], "--split-by"),
        (["--test", "nothing.csv"], "does not exist"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_run(data, options, cause):
    result = srframe("run", data, *QUICK, "--out", "out", "--json", *options, status=2)
    assert cause in result.stderr and not result.stdout
    assert not Path("out").exists()


def test_a_header_may_hold_a_comma(data):
    x, z = uniform(2)
    write_table(data, {"p, kPa": x * z, "v, m/s": x, "unused": z, "z": z})
    result = search(data, *QUICK, "--target", "p, kPa", "--inputs", "v, m/s,z")
    assert (result["target"], list(result["symbols"].values())) == ("p, kPa", ["v, m/s", "z"])


def test_a_missing_file_or_run(data):
    assert "does not exist" in srframe("run", "nothing.csv", status=2).stderr
    for command in ("show", "resume", "export", "report"):
        assert "not a saved run" in srframe(command, ".", status=2).stderr


def test_a_suite_problem_takes_options_too(data):
    arguments = ("run", "feynman/I.12.1", "--max-candidates", 2000, "--jobs", 1, "--json")
    for options in ((), ("--operators", "*,/")):
        result = json.loads(srframe(*arguments, *options).stdout)
        assert (result["stop_reason"], result["best"]["complexity"]) == ("exact", 3)
        assert result["best"]["test"]["r2"] == pytest.approx(1)


def test_several_targets(data):
    x, v = uniform(2)
    columns = {"x": x, "v": v, "dx": v, "dv": -4 * x - 0.3 * v}
    result = search(write_table(data, columns), "--target", "dx,dv")
    assert [list(run["symbols"]) for run in result["targets"]] == [["x", "v"]] * 2
    assert [run["stop_reason"] for run in result["targets"]] == ["exact"] * 2
    predicted = predictions(result["run"], data)
    np.testing.assert_allclose(predicted["prediction_dv"], columns["dv"])
    assert json.loads(srframe("resume", result["run"], "--json").stdout) == result
    assert "several targets" in srframe("export", result["run"], status=2).stderr


def test_help_version_and_completion_load_nothing_heavy():
    code = (
        "import sys; from srframe.cli.app import app\n"
        "for words in (['--help'], ['run', '--help'], ['--version']):\n"
        "    app(words, standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'rich'} & set(sys.modules)"
    )
    text = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--install-completion" in text.stdout and "\nsrframe 0." in text.stdout


def test_no_color_is_obeyed_on_a_terminal(data, monkeypatch):
    run = search(data, *QUICK)["run"]
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "32m" in srframe("show", run).stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "32m" not in srframe("show", run).stdout


@pytest.mark.parametrize(("reading", "left"), [(1.9, None), (2.2, 0.6), (60, 0.4)])
def test_slow_reading_comes_off_the_time_limit_but_leaves_half(data, reading, left):
    options, events = RunOptions(pipeline="commands:RANDOM_SUMS", time_limit=0.8), []
    (run,), _ = session.start(load_problems(data), options, Path("run"), [events.append], reading)
    said = [event.text for event in events if isinstance(event, Notice) and "Read" in event.text]
    assert [text.partition(" so ")[2][:3] for text in said] == ([str(left)] if left else [])
    assert run.stop_reason == "time_limit"
    assert session.load_study(Path("run"))[1].time_limit == 0.8
