"""A command writes only where it is told to, and says which options it does not use."""

import errno
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from commands import QUICK, noise, search, srframe, uniform, write_table

from srframe import SymbolicRegressor
from srframe.runs import storage

BASE = """version = 1
[[entry]]
target = "ratio"
meaning = "a ratio"
formula = "a/b"
key = [{ name = "a", meaning = "x" }, { name = "b", meaning = "z" }]
"""
BY_WORDS = ("--set", "knowledge.embedder=none", "--max-candidates", 300)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, z = uniform(2)
    return write_table(tmp_path / "data.csv", {"x": x, "z": z, "y": x**3 * z + noise(60, 0.05)})


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_a_report_replaces_only_an_earlier_report(data):
    run, before = search(data, *QUICK)["run"], data.read_bytes()
    Path("mine.html").write_text("<!doctype html><title>srframe notes</title>")
    for path in (data, "mine.html", Path(run, "run.json")):
        assert "no report of srframe's" in srframe("report", run, "--out", path, status=2).stderr
    assert data.read_bytes() == before
    (page := Path("page.html")).write_text("\n<!doctype html>\n<title>srframe: y</title>")
    page.chmod(0o600)
    Path("link.html").symlink_to(page)
    srframe("report", run, "--out", "link.html", "--index", 0)
    assert "Formula 0 was asked for" in page.read_text(encoding="utf-8")
    assert stat.S_IMODE(page.stat().st_mode) == 0o600 and Path("link.html").is_symlink()


def test_show_gives_the_formula_that_is_asked_for(data):
    result = search(data, *QUICK)
    shown = json.loads(srframe("show", result["run"], "--json", "--index", 0).stdout)
    assert shown["best"] == result["front"][0] != result["best"]
    assert "not 99" in srframe("show", result["run"], "--json", "--index", 99, status=2).stderr


def test_learning_keeps_the_mode_and_a_resumed_run_learns_only_when_told(data):
    (base := data.with_name("base.toml")).write_text(BASE)
    base.chmod(0o600)
    run = search(data, *BY_WORDS, "--learn", base)["run"]
    assert base.read_text() != BASE and stat.S_IMODE(base.stat().st_mode) == 0o600
    assert set(files_in(".")) == {"data.csv", "base.toml"}
    base.write_text(BASE)
    copy = shutil.copytree(run, "copy")
    assert "name it with --learn" in srframe("resume", copy).stderr
    assert base.read_text() == BASE
    srframe("resume", copy, "--learn", base)
    assert base.read_text() != BASE


def test_a_released_run_does_not_write_to_the_path_that_it_stored(data):
    path = Path(search(data, *BY_WORDS)["run"], storage.STUDY)
    saved = storage.read(path)
    saved["options"]["learn"] = str(data.with_name("base.toml"))
    storage.write(path, {key: saved[key] for key in ("options", "study", "problem")})
    srframe("resume", path.parent)
    assert not data.with_name("base.toml").exists()


def test_a_run_stores_no_absolute_path_and_moves_without_its_base(data):
    (base := data.with_name("base.toml")).write_text(BASE)
    (config := data.with_name("config.toml")).write_text("seed = 1")
    test = write_table(data.with_name("test.csv"), {"x": [1, 2], "z": [1, ""], "y": [1, 2]})
    options = ("--knowledge", base, "--learn", data.with_name("own.toml"), "--config", config)
    run = search(data, *BY_WORDS, *options, "--test", test, "--model", data.parent)["run"]
    assert not any(str(data.parent).encode() in content for content in files_in(run).values())
    base.unlink()
    Path("far").mkdir()
    assert (
        json.loads(srframe("resume", shutil.move(run, "far"), "--json").stdout)["candidates"] == 600
    )


def test_a_run_among_the_users_files_leaves_them_alone(data):
    Path("knowledge.toml").write_text(BASE)
    options = ("--pipeline", "srllm", "--llm", "none", "--knowledge", "knowledge.toml", *BY_WORDS)
    srframe("run", data, *options, "--out", ".")
    srframe("resume", ".")
    assert Path("knowledge.toml").read_text() == BASE
    assert [path.name for path in Path().glob("knowledge-*")] == ["knowledge-2.toml"]


@pytest.mark.parametrize("name", ["llm.jsonl", ".lock", "results.jsonl"])
def test_a_file_that_has_one_of_our_names_is_not_touched(data, name):
    Path(name).write_text("mine")
    command = ("bench", "feynman", "--problems", "I.12.1") if "results" in name else ("run", data)
    assert name in srframe(*command, *QUICK, "--out", ".", status=2).stderr
    assert Path(name).read_text() == "mine"


def test_plots_replace_only_earlier_plots(data):
    command = ("compare", Path(__file__).parents[1] / "bench" / "sample", "--plots", "plots")
    srframe(*command), srframe(*command)
    (plot := next(Path("plots").iterdir())).write_text("mine")
    assert "no plot of srframe's" in srframe(*command, status=2).stderr
    assert plot.read_text() == "mine"


def test_a_result_that_could_not_be_saved_is_not_called_saved(data, monkeypatch):
    write = storage.write

    def full(path, content):
        if path.name == storage.RESULT:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(storage, "write", full)
    result = srframe("run", data, *QUICK, status=1)
    assert "y = " in result.stdout and "Saved" not in result.stdout and "No space" in result.stderr


@pytest.mark.parametrize("fault", ["no folder", "no room"])
def test_kernels_run_where_they_cannot_be_cached(data, fault):
    Path("script.py").write_text(
        "import errno, os, sys\n"
        "from srframe.core.compiling import compiling_announced\n"
        "from srframe.kernels.jit import kernel\n"
        "def full(*_): raise OSError(errno.ENOSPC, 'No space left on device')\n"
        "os.replace = full\n"
        "with compiling_announced(print): print(kernel(lambda x: x + 1)(41))\n"
    )
    folder = data / "cache" if fault == "no folder" else data.with_name("cache")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    done = subprocess.run(
        [sys.executable, "script.py"], env=environment, capture_output=True, text=True
    )
    assert "42" in done.stdout and "cannot be cached" in done.stdout, done.stderr
    assert not Path("__pycache__").exists()


@pytest.mark.parametrize(
    "option",
    [
        ("--knowledge", "physics"), ("--llm", "embedded"), ("--model", "m"), ("--device", "cuda"),
        ("--set", "llm.timeout=5"),
    ],
    ids=lambda option: option[0],
)  # fmt: skip
def test_an_option_that_no_part_takes_up_is_announced(data, option):
    result = srframe("run", data, *QUICK, *option, "--json")
    (name,) = json.loads(result.stdout)["notes"]["unused_options"]
    assert name in " ".join(option) and result.stderr.count(f"uses {name}") == 1


def test_the_estimator_and_the_other_commands_announce_theirs(data):
    with pytest.warns(UserWarning, match="uses --model"):
        SymbolicRegressor(max_candidates=50, model="m").fit([[1], [2], [3]], [1, 2, 3])
    result = search(data, *BY_WORDS, "--knowledge", "physics", "--learn", "own.toml")
    assert "unused_options" not in result["notes"]
    assert "--digits is not used" in srframe("export", result["run"], "--digits", 3).stderr
    Path("p.toml").write_text('data = "data.csv"\nmax_size = 20')
    assert "max_size" in srframe("fit", "p.toml", "--formula", "k*x").stderr
    assert (
        "Give one" in srframe("knowledge", "list", "physics", "--knowledge", "x", status=2).stderr
    )
