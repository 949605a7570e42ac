"""A cluster without workers must not hold a run up."""

import pytest
from commands import srframe, uniform, write_table

from srframe.core import cluster
from srframe.errors import SrframeError

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def address():
    options = {"processes": False, "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", **options) as empty:
        yield empty.scheduler_address


def test_a_scheduler_with_no_workers_is_refused(address, tmp_path):
    x, y = uniform(2)
    data = write_table(tmp_path / "data.csv", {"x": x, "y": y})
    options = ("--scheduler", address, "--time-limit", 0.2, "--out", tmp_path / "run")
    assert "has no workers" in srframe("run", data, *options, status=2).stderr


def test_work_is_not_waited_for_once_the_workers_are_gone(address):
    with distributed.Client(address) as client, pytest.raises(SrframeError, match="lost all"):
        next(cluster.as_they_end(client, [client.submit(abs, 1)], lambda: 0))
