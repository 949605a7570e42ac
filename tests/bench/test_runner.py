import json
import os
import signal
import threading
import time

import filelock
import pytest

from srframe.bench.results import read_outcomes

PRODUCTS = ("--pipeline", "faulty_parts:PRODUCTS", "--max-candidates", 60)


def essence(folder):
    return {
        (o.trial.problem, o.trial.seed): (o.expression, o.recovered, o.candidates, o.errors)
        for o in read_outcomes(folder)
    }


def test_judges_stores_and_resumes(srframe, tmp_path):
    command = ("bench", "feynman", *PRODUCTS, "--problems", "I.12.1,I.6.2", "--out", tmp_path)
    first = srframe(*command, "--jobs", 1, "--json")
    (entry,) = json.loads(first.stdout)["comparisons"][0]["pipelines"]
    assert (entry["runs"], entry["recovered"], entry["recovery"]["value"]) == (2, 1, 0.5)
    product, gaussian = read_outcomes(tmp_path)
    assert product.recovered
    assert product.errors["ood"].wmape < 1e-12 < 0.01 < gaussian.errors["test"].wmape
    assert gaussian.candidates == 60
    assert gaussian.hardware
    assert {"python", "srframe", "numpy"} <= gaussian.versions.keys()
    assert gaussian.settings["calibrator"] == "least-squares"

    results = tmp_path / "results.jsonl"
    stored = results.read_bytes()
    results.write_bytes(stored + b'{"format": 1, "tri')  # As a killed benchmark leaves it.
    second = srframe(*command, "--jobs", 1, "--seeds", 2)
    assert "2 of 4 runs were already in" in second.stderr
    assert results.read_bytes().startswith(stored)
    assert [outcome.trial.seed for outcome in read_outcomes(tmp_path)] == [0, 0, 1, 1]


def test_pipelines_may_keep_their_own_operators(srframe, tmp_path):
    srframe(
        "bench",
        "feynman",
        *PRODUCTS,
        "--problems",
        "I.12.1",
        "--operators",
        "own",
        "--out",
        tmp_path,
    )
    (outcome,) = read_outcomes(tmp_path)
    assert outcome.recovered
    assert outcome.trial.options["operators"] is None


def test_a_run_that_crashes_or_raises_is_a_recorded_failure(srframe, tmp_path):
    result = srframe(
        "bench", "feynman", *PRODUCTS, "--problems", "I.12.1", "--seeds", 3, "--jobs", 1,
        "--set", 'proposer.faults=["crash", "raise"]', "--out", tmp_path,
    )  # fmt: skip
    assert result.exit_code == 0
    crashed, raised, sound = read_outcomes(tmp_path)
    assert "status 7" in crashed.failure
    assert "last words" in crashed.failure
    assert "KeyError: 'no such thing'" in raised.failure
    assert sound.recovered
    assert "3 (2 failed)" in result.stdout


def test_a_hung_run_is_ended_and_can_be_tried_again(srframe, tmp_path):
    command = (
        "bench", "feynman", *PRODUCTS, "--problems", "I.12.1", "--out", tmp_path,
        "--set", 'proposer.faults=["hang"]',
    )  # fmt: skip
    assert srframe(*command, "--timeout", 0.2).exit_code == 1
    assert "1 of 1 runs were already" in srframe(*command, "--timeout", 0.3).stderr
    assert read_outcomes(tmp_path)[0].failure == "Hung: no result after 0.2 s."
    srframe(*command, "--timeout", 0.3, "--retry-failed")
    assert [o.failure for o in read_outcomes(tmp_path)] == ["Hung: no result after 0.3 s."]


def test_a_cluster_that_loses_a_worker_gives_the_local_results(srframe, tmp_path):
    distributed = pytest.importorskip("distributed")
    command = (
        "bench", "feynman", *PRODUCTS, "--problems", "I.6.2", "--seeds", 6,
        "--set", f"proposer.gate='{tmp_path}'",
    )  # fmt: skip
    assert srframe(*command, "--jobs", 2, "--out", tmp_path / "local").exit_code == 0

    (tmp_path / "closed").touch()
    killed, finished = [], threading.Event()

    def kill_the_waiting_worker(own_workers):
        waiting = tmp_path / "waiting"
        while not (finished.is_set() or (waiting.exists() and waiting.read_text())):
            time.sleep(0.02)
        if not finished.is_set() and int(waiting.read_text()) in own_workers:
            killed.append(int(waiting.read_text()))
            os.kill(killed[0], signal.SIGKILL)
        (tmp_path / "closed").unlink()

    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        local_directory=tmp_path, silence_logs=50,
    ) as cluster:  # fmt: skip
        own_workers = [nanny.pid for nanny in cluster.workers.values()]
        killer = threading.Thread(target=kill_the_waiting_worker, args=[own_workers])
        killer.start()
        address = cluster.scheduler_address
        result = srframe(*command, "--scheduler", address, "--out", tmp_path / "cluster")
        finished.set()
        killer.join()
    assert result.exit_code == 0, result.output
    assert killed
    assert len(essence(tmp_path / "local")) == 6
    assert essence(tmp_path / "cluster") == essence(tmp_path / "local")


def test_config_files_and_settings_for_one_pipeline_on_a_folder(srframe, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/area.csv").write_text(
        "side,area\n" + "".join(f"{s},{3 * s * s}\n" for s in range(1, 21))
    )
    for name in ("plain", "thorough"):
        (tmp_path / f"{name}.toml").write_text('pipeline = "faulty_parts:PRODUCTS"\n')
    result = srframe(
        "bench", tmp_path / "mine", "--pipeline", tmp_path / "plain.toml",
        "--pipeline", tmp_path / "thorough.toml", "--set", "thorough:calibrator.starts=4",
        "--max-candidates", 40, "--jobs", 1, "--out", tmp_path / "out",
    )  # fmt: skip
    plain, thorough = read_outcomes(tmp_path / "out")
    assert (plain.trial.label, thorough.trial.label) == ("plain", "thorough")
    assert (plain.settings.get("calibrator.starts"), thorough.settings["calibrator.starts"]) == (
        None,
        4,
    )
    assert plain.errors["train"].wmape < 1e-12
    assert "Recovered" not in result.stdout  # No truth is known.


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nosuch"], "Unknown suite 'nosuch'"),
        (["feynman", "--problems", "I.6.2c"], "I.6.2b"),
        (["laws", "--part", "test"], "tuning, held-out, transfer"),
        (["feynman", "--pipeline", "nosuch"], "Unknown pipeline 'nosuch'"),
        (["feynman", "--set", "proposer.size=1"], "Unknown setting proposer.size"),
        (["feynman", "--set", "other:proposer.size=1"], "names none of the pipelines"),
        (["feynman", "--track", "all"], "Bad value for track"),
        (["feynman", "--noise", "-1"], "Bad value for noise"),
        (["feynman", "--operators", "+,frob"], "Unknown operator 'frob'"),
        (["generated", "--problems", "9..3"], "must run upwards"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(srframe, tmp_path, words, message):
    result = srframe("bench", *words, *PRODUCTS, "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_two_benchmarks_do_not_share_a_folder(srframe, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"):
        result = srframe("bench", "random", *PRODUCTS, "--every", 50, "--out", tmp_path)
    assert result.exit_code == 2
    assert "Another benchmark" in result.stderr
