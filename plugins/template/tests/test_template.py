from pathlib import Path

import pytest
import srframe_template

from srframe.bench.judge import judge
from srframe.bench.suites import load_problem
from srframe.core import RunOptions
from srframe.runs import solve
from srframe.testing import CalibratorContract, MemoryContract, ProposerContract, ScorerContract


class TestStepwise(ProposerContract):
    part = "stepwise"


class TestAkaike(ScorerContract):
    part = "akaike"


class TestTrustRegion(CalibratorContract):
    part = "trust-region"


class TestRecent(MemoryContract):
    part = "recent"


@pytest.mark.parametrize(
    ("name", "changes"),
    [("saddle", {"preset": "scipy"}), ("twist", {"settings": {"memory.capacity": 3}})],
)
def test_the_pipeline_recovers_its_own_suite(name, changes):
    instance = load_problem(f"polynomials/{name}")
    options = RunOptions(pipeline="stepwise", max_candidates=1000, jobs=1, **changes)
    assert judge(solve(instance.problem, options).best.expression, instance.truth).recovered


@pytest.mark.parametrize("role", ["proposer", "scorer", "calibrator", "memory"])
def test_a_part_takes_thirty_lines_at_most(role):
    source = Path(srframe_template.__file__).with_name(f"{role}.py").read_text()
    assert len(source.splitlines()) <= 30
