import csv
import json
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from scipy import stats

from srframe.bench.comparison import compare
from srframe.bench.results import Conditions, Outcome, Trial, append_outcome, read_outcomes
from srframe.runs.measures import Errors

SAMPLE = Path(__file__).parent / "sample"


def store(folder, label, problem, seed=0, *, solved_in=None, wmape=0.1, failure=None, **changes):
    trial = Trial(
        suite="laws",
        problem=problem,
        seed=seed,
        label=label,
        truth="x",
        conditions=changes.pop("conditions", Conditions()),
        options={"time_limit": 10.0, "jobs": 1, **changes},
    )
    facts = {
        "expression": "x",
        "nodes": 7,
        "recovered": solved_in is not None,
        "tidy": solved_in is not None and problem == "a",
        "errors": {"test": Errors(1.0, 1 - wmape, wmape, 100)},
        "seconds": 10.0,
        "seconds_to_solution": solved_in,
    }
    folder.mkdir(exist_ok=True)
    append_outcome(folder, Outcome(trial=trial, **({"failure": failure} if failure else facts)))


@pytest.fixture
def race(tmp_path):
    for problem, ours, theirs in [("a", 0.1, 2), ("b", 0.3, 6), ("c", 9, None), ("d", None, 1)]:
        store(tmp_path, "ours", problem, solved_in=ours)
        store(tmp_path, "theirs", problem, solved_in=theirs)
    return tmp_path


def test_intervals_are_students_over_seeds(tmp_path):
    solved = [1, 2, 4, 3]
    for seed, count in enumerate(solved):
        for place, problem in enumerate("abcd"):
            store(tmp_path, "ours", problem, seed, solved_in=1.0 if place < count else None)
    recovery = compare([tmp_path])[0].entries[0].figures["recovery"]
    shares = np.array(solved) / 4
    assert recovery.value == pytest.approx(shares.mean())
    expected = stats.t.interval(0.95, 3, shares.mean(), stats.sem(shares))
    assert (recovery.low, recovery.high) == pytest.approx(expected)


def test_speed_is_compared_on_the_runs_that_both_solve(race):
    (comparison,) = compare([race])
    (pair,) = comparison.head_to_head
    assert (pair.both_solved, pair.first_seconds, pair.second_seconds) == (2, 0.2, 4)
    assert comparison.entries[0].figures["tidiness"].value == pytest.approx(1 / 3)
    assert comparison.warnings == []


def test_failures_count_against_a_pipeline(tmp_path):
    store(tmp_path, "ours", "a", solved_in=1.0, wmape=0.0)
    store(tmp_path, "ours", "b", wmape=0.5)
    store(tmp_path, "ours", "c", failure="Hung")
    store(tmp_path, "theirs", "c")
    entry = compare([tmp_path])[0].entries[0]
    assert entry.failures == 1
    assert entry.figures["recovery"].value == pytest.approx(1 / 3)
    assert entry.figures["wmape"].value == 0.5


@pytest.mark.parametrize(
    ("problem", "changes", "warning"),
    [
        ("a", {"time_limit": 60.0}, "budgets differ (ours: 10 s, 1 core; theirs: 60 s, 1 core)"),
        ("a", {"jobs": 2}, "budgets differ"),
        ("a", {"max_candidates": 500}, "budgets differ"),
        ("a", {"operators": ["add"]}, "operators differ"),
        ("b", {}, "problems or seeds differ"),
    ],
)
def test_unequal_contests_are_flagged_in_every_format(srframe, tmp_path, problem, changes, warning):
    store(tmp_path / "one", "ours", "a")
    store(tmp_path / "two", "theirs", problem, **changes)
    for style in ([], ["--markdown"], ["--csv"], ["--json"]):
        printed = srframe("compare", tmp_path / "one", tmp_path / "two", *style).stdout
        assert warning in " ".join(printed.split())


def test_tracks_settings_and_repeats_are_never_pooled(tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    store(before, "ours", "a")
    store(after, "ours", "a", solved_in=1.0)
    store(before, "theirs", "a", settings={"proposer.size": 1})
    store(before, "theirs", "a", settings={"proposer.size": 2})
    store(after, "theirs", "b", settings={"proposer.size": 2})
    store(after, "theirs", "a", conditions=Conditions(noise=0.01))
    clean, noisy = compare([before, after])
    assert {entry.name: len(entry.outcomes) for entry in clean.entries} == {
        f"ours in {after}": 1,
        f"ours in {before}": 1,
        "theirs (proposer.size=1)": 1,
        "theirs (proposer.size=2)": 2,
    }
    assert noisy.title == "laws: data track, 1% noise"


def test_markdown_csv_and_plots(srframe, race):
    markdown = srframe(
        "compare", race, "--markdown", "--by-problem", "--plots", race / "plots"
    ).stdout
    assert "| ours | 10 s, 1 core | 4 | 75% | 33% | 0.90000 | 0.1 | 7 | 0.3 |" in markdown
    assert "| ours | theirs | 2 | 0.2 against 4 | 20× |" in markdown
    assert "| c | 1/1 recovered, WMAPE 0.1 | 0/1 recovered, WMAPE 0.1 |" in markdown
    rows = list(csv.DictReader(srframe("compare", race, "--csv").stdout.splitlines()))
    assert [(row["pipeline"], row["recovery"]) for row in rows] == [
        ("ours", "0.75"),
        ("theirs", "0.75"),
    ]
    for name in ("recovery", "error"):
        assert matplotlib.image.imread(race / f"plots/laws-data-track-{name}.png").std() > 0


def test_labels_stay_text(srframe, tmp_path):
    label = "=a|[red]<b>$^$"
    store(tmp_path, label, "a", solved_in=1.0)
    assert label in srframe("compare", tmp_path, "--plots", tmp_path).stdout
    assert f",'{label}," in srframe("compare", tmp_path, "--csv").stdout
    assert r"=a\|\[red]\<b>" in srframe("compare", tmp_path, "--markdown").stdout


def test_an_infinite_error_survives_storage(srframe, tmp_path):
    store(tmp_path, "ours", "a", wmape=np.inf)
    assert read_outcomes(tmp_path)[0].errors["test"].r2 == -np.inf
    summary = json.loads(srframe("compare", tmp_path, "--json").stdout)
    assert summary["comparisons"][0]["pipelines"][0]["wmape"]["value"] is None


def test_opens_the_stored_sample_of_format_1():
    (comparison,) = compare([SAMPLE])
    assert comparison.entries[0].figures["recovery"].value == 0.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "holds no results.jsonl"),
        ("", "No run has ended yet"),
        ('{"format": 2}\n', "in format 2"),
        ("nonsense\n", "Line 1 of"),
    ],
)
def test_what_is_no_benchmark_is_refused(srframe, tmp_path, content, message):
    if content is not None:
        (tmp_path / "results.jsonl").write_text(content)
    result = srframe("compare", tmp_path)
    assert result.exit_code == 2
    assert message in result.stderr
