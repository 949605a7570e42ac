import hashlib
import http.server
import shutil
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pooch
import pytest

from srframe.bench.downloads import DataFile, fetch
from srframe.bench.judge import judge
from srframe.bench.suites import load_problem, load_suite
from srframe.errors import InputError

SHARED = Path(__file__).parents[3] / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the measured data")
TEXT = b"x,y\n1,2\n"
SHA256 = hashlib.sha256(TEXT).hexdigest()


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """The address of a server that has table.csv."""
    (tmp_path / "table.csv").write_bytes(TEXT)
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv("SRFRAME_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def data_folder(monkeypatch):
    """Reads from the given folder, with downloads ruled out."""

    def refuse(*_):
        raise ConnectionError

    monkeypatch.setattr(pooch, "retrieve", refuse)
    return lambda folder: monkeypatch.setenv("SRFRAME_DATA", str(folder))


def test_downloads_once(origin, tmp_path):
    file = DataFile("set/table.csv", f"{origin}/table.csv", SHA256)
    assert fetch(file).read_bytes() == TEXT
    (tmp_path / "table.csv").unlink()
    assert fetch(file).read_bytes() == TEXT


def test_refuses_a_download_with_the_wrong_checksum(origin):
    with pytest.raises(InputError, match="checksum is wrong"):
        fetch(DataFile("set/table.csv", f"{origin}/table.csv", "0" * 64))


def test_a_failed_download_says_which_file_to_put_where(origin):
    with pytest.raises(InputError, match=r"gone\.csv.* FOLDER/set/gone\.csv and set SRFRAME_DATA"):
        fetch(DataFile("set/gone.csv", f"{origin}/gone.csv"))


def test_a_missing_or_altered_file_stops_the_command(srframe, data_folder, tmp_path):
    data_folder(tmp_path)
    command = ("bench", "empirical", "--problems", "hubble", "--pipeline", "faulty_parts:PRODUCTS")
    missing = srframe(*command, "--out", tmp_path / "out")
    assert missing.exit_code == 2
    assert f"Save that file as {tmp_path / 'empirical/hubble.csv'}" in missing.stderr
    (tmp_path / "empirical").mkdir()
    (tmp_path / "empirical/hubble.csv").write_text("D,v\n1,2\n")
    assert "wrong checksum" in srframe(*command, "--out", tmp_path / "out").stderr


def test_reads_origins_that_have_other_layouts(data_folder, tmp_path):
    data_folder(tmp_path)
    (tmp_path / "origin/nomc").mkdir(parents=True)
    (tmp_path / "origin/equations.yml").write_text(
        "problems:\n  Third law:\n    key: kepler\n    data:\n"
        "      target: [1, 8, 27, 64, 125, 216]"
        "\n      inputs:\n        a: [1, 4, 9, 16, 25, 36]\n"
    )
    kepler = load_problem("empirical/kepler").problem
    assert np.allclose(kepler.y, kepler.X[:, 0] ** 1.5)

    def write(name, rows):
        lines = [f"1,2,3,4,5,6,,{row},9\n" for row in rows]
        header = "ps,tp,fr,hc,l,d,Conversion(%),C2 yield(%),Y C2H4\n"
        (tmp_path / "origin/nomc" / name).write_text(header + "".join(lines))

    write("train.csv", range(200))
    write("test_id.csv", range(200, 251))
    assert list(load_problem("mci/NOMC").tests["test"].y) == list(range(200, 251))
    write("test_id.csv", range(200, 230))
    with pytest.raises(InputError, match=r"has 251 rows, but .* gave 230"):
        load_problem("mci/NOMC")


@needs_shared
@pytest.mark.parametrize(
    ("name", "train", "tests"),
    [
        ("llmsr/oscillator1", (10000, 2), {"test": 10000, "ood": 10000}),
        ("mci/NDO", (10000, 3), {"test": 10000, "ood": 10000}),
        ("mci/ECBG", (7500, 4), {"test": 2500, "ood": 15000}),
        ("mci/MSB", (2161, 2), {"test": 1442, "ood": 738}),
        ("mci/BDC", (404, 6), {"test": 100}),
        ("mci/SFL", (350, 10), {"test": 87}),
        ("mci/NOMC", (200, 6), {"test": 51}),
        ("empirical/nikuradse", (290, 2), {"test": 72}),
    ],
)
def test_published_splits(data_folder, name, train, tests):
    data_folder(SHARED)
    instance = load_problem(name)
    assert instance.problem.X.shape == train
    assert {key: len(rows.y) for key, rows in instance.tests.items()} == tests


@needs_shared
@pytest.mark.parametrize("name", ["mci/BDC", "mci/SFL"])
def test_origin_files_give_the_rows_of_the_prepared_ones(data_folder, tmp_path, name):
    data_folder(SHARED)
    prepared = load_problem(name).problem
    shutil.copytree(SHARED / "origin", tmp_path / "origin")
    data_folder(tmp_path)
    from_origin = load_problem(name).problem
    assert np.array_equal(from_origin.X, prepared.X)
    assert np.array_equal(from_origin.y, prepared.y)


@needs_shared
def test_known_laws_describe_their_measurements(data_folder):
    data_folder(SHARED)
    for task in load_suite("empirical").select(["hubble", "kepler", "leavitt", "tully", "bode"]):
        instance = load_problem(f"empirical/{task.name}")
        predictions = instance.problem.predict(instance.truth.formula)
        assert np.var(predictions - instance.problem.y) < 0.45 * instance.problem.y.var()
    assert judge("0.45 + 0.28*exp(0.7*n)", instance.truth, instance.is_noisy).recovered
