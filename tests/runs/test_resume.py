"""Nothing is lost: not to Ctrl-C, a kill, a full disk or a move."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from commands import (
    PROGRAM,
    QUICK,
    RandomSums,
    noise,
    predictions,
    search,
    srframe,
    uniform,
    write_table,
)
from scripted_llm import ScriptedLlm

from srframe import load_run
from srframe.errors import SrframeError
from srframe.runs import storage

TESTS = Path(__file__).parents[1]
STORED = sorted((TESTS / "runs" / "stored").iterdir())


@pytest.fixture
def data(tmp_path):
    x, z = uniform(2)
    y = np.sin(3 * x) * z + np.exp(z / x) + noise(60, 0.05)
    return write_table(tmp_path / "data.csv", {"x": x, "z": z, "y": y})


def resume(run, *options, status=0):
    return json.loads(srframe("resume", run, "--json", *options, status=status).stdout)


def lowest_error(result):
    return min(entry["train"]["rmse"] for entry in result["front"])


def endless_run(data):
    """A process that has saved its first checkpoint and is still searching."""
    out = data.with_name("run")
    command = [*PROGRAM, "run", data, *QUICK[:2], "--time-limit", "600", "--out", out, "--json"]
    environment = os.environ | {"PYTHONPATH": str(TESTS)}
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
    while not (out / storage.CHECKPOINT).exists():
        assert process.poll() is None
        time.sleep(0.02)
    return process, out


def test_ctrl_c_prints_and_saves_the_best_so_far(data):
    process, out = endless_run(data)
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, result["stop_reason"]) == (130, "interrupted")
    assert load_run(out).summary()["best"] == result["best"]


def test_a_killed_run_is_shown_and_resumed_from_another_folder(data):
    process, out = endless_run(data)
    with process:
        refusal = srframe("resume", out, status=2).stderr
        process.kill()
    assert "in use" in refusal
    moved = out.rename(data.with_name("moved"))
    data.unlink()
    before = json.loads(srframe("show", moved, "--json").stdout)
    after = resume(moved, "--max-candidates", 100)
    assert before["stop_reason"] == "unfinished"
    assert after["candidates"] == before["candidates"] + 100
    assert after["notes"]["rounds"] == before["notes"]["rounds"] + 5
    assert lowest_error(after) <= lowest_error(before) * (1 + 1e-9)


def test_stopping_and_resuming_searches_as_one_run_does(data):
    whole = search(data, *QUICK[:3], 400)
    resumed = resume(search(data, *QUICK)["run"])
    assert (resumed["candidates"], resumed["notes"]) == (400, whole["notes"])
    assert lowest_error(resumed) == pytest.approx(lowest_error(whole))


@pytest.mark.parametrize("name", ["auto", "srllm", "mci"])
def test_each_pipeline_goes_on_and_its_front_is_no_worse(data, name):
    with ScriptedLlm(["c0*x + c1*z", "c0*sin(c1*x)*z + c2", "c0*exp(z/x)"]) as llm:
        url, budget = (llm.url, 20) if name == "mci" else ("none", 1000)
        options = ("--pipeline", name, "--llm", url, "--max-candidates", budget)
        first = search(data, *options, "--loss", "squared")
        second = resume(first["run"])
    assert second["candidates"] == 2 * budget and second["seconds"] > first["seconds"]
    assert second["llm"]["calls"] >= first["llm"]["calls"]
    for old in first["front"]:
        rivals = [new for new in second["front"] if new["complexity"] <= old["complexity"]]
        assert lowest_error({"front": rivals}) <= old["train"]["rmse"] * (1 + 1e-9)


def test_a_full_disk_leaves_the_earlier_save_and_is_reported(data, monkeypatch):
    first = search(data, *QUICK)
    files = {path: path.read_bytes() for path in Path(first["run"]).iterdir()}

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", full)
        failed = srframe("resume", first["run"], "--json", status=1)
    assert "Cannot save a checkpoint" in failed.stderr and "No space left" in failed.stderr
    assert json.loads(failed.stdout)["candidates"] == 400
    assert {path: path.read_bytes() for path in Path(first["run"]).iterdir()} == files
    assert resume(first["run"])["candidates"] == 400


def test_a_part_that_fails_loses_nothing(data, monkeypatch):
    def observe(self, _):
        if self.rounds == 3:
            raise SrframeError("The part gave up.")

    monkeypatch.setattr(RandomSums, "observe", observe)
    result = search(data, *QUICK, status=1)
    assert (result["stop_reason"], result["candidates"]) == ("failed", 60)
    assert load_run(result["run"]).front[-1].train.r2 > 0.3


@pytest.mark.parametrize("name", [storage.RESULT, storage.STUDY, storage.CHECKPOINT])
def test_a_damaged_file_is_named(data, name):
    path = Path(search(data, *QUICK)["run"], name)
    path.write_bytes(path.read_bytes()[:200])
    assert f"{name} is damaged" in srframe("resume", path.parent, status=2).stderr


def test_a_saved_run_cannot_choose_where_the_key_goes(data, monkeypatch):
    monkeypatch.setenv("SRFRAME_LLM_API_KEY", "sk-made-up")
    with ScriptedLlm("x") as llm:
        # This pipeline calls no model, and 127.1 is loopback under a name that is not trusted.
        url = llm.url.replace("127.0.0.1", "127.1")
        run = search(data, *QUICK, "--llm", url)["run"]
        assert "name it again" in srframe("resume", run, status=2).stderr
        assert resume(run, "--llm", url)["candidates"] == 400
    assert not any(b"sk-made-up" in path.read_bytes() for path in Path(run).iterdir())


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / storage.RESULT).write_text('{"format": 99}')
    assert "format 99" in srframe("show", tmp_path, status=2).stderr


def test_each_format_has_a_stored_sample():
    formats = {path.name.split("-")[1] for path in STORED}
    assert formats == set(map(str, range(1, storage.FORMAT + 1)))


@pytest.mark.parametrize("sample", STORED, ids=lambda path: path.name)
def test_a_stored_run_keeps_its_predictions_and_intervals_and_resumes(sample, tmp_path):
    run = shutil.copytree(sample, tmp_path / "run")
    new = write_table(tmp_path / "new.csv", {"x": [2.0, 3.5], "sample": ["b", "a"]})
    found = predictions(run, new, "--interval", 0.95)
    then = np.genfromtxt(sample / "predicted.csv", delimiter=",", names=True)
    for column in then.dtype.names:
        np.testing.assert_allclose(found[column], then[column], rtol=1e-9)
    before = load_run(run).candidates
    with ScriptedLlm(["c0*x**2"] * 50) as llm:
        result = resume(run, *(("--llm", llm.url) if "mci" in sample.name else ()))
    assert result["candidates"] == 2 * before
    assert predictions(run, new)["prediction"] == pytest.approx([12, 24.5], rel=0.02)
