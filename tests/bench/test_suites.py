import json
import re
from pathlib import Path

import numpy as np
import pytest
import sympy

from srframe.bench.conditions import present
from srframe.bench.judge import judge
from srframe.bench.results import Conditions
from srframe.bench.suites import is_suite_problem, load_problem, load_suite
from srframe.errors import InputError
from srframe.expr import evaluate, number
from srframe.expr.units import parse_unit

SHARED = Path(__file__).parents[3] / "shared/data"
DESCRIBED = Conditions(track="described")


@pytest.mark.parametrize(
    ("name", "count"), [("feynman", 100), ("fundamental", 100), ("random", 50), ("laws", 103)]
)
def test_every_problem_loads_and_has_the_nodes_that_sympy_counts(name, count):
    tasks = load_suite(name).select()
    assert len(tasks) == count
    for task in tasks:
        instance = present(task, DESCRIBED, seed=0)
        problem = instance.problem
        assert problem.X.shape == (200, len(problem.inputs))
        assert problem.y.std() > 0
        assert instance.truth.formula.variables == set(problem.names)
        assert problem.objection(instance.truth.formula) is None  # Under strict units too.
        for column in (*problem.inputs, problem.target):
            parse_unit(column.unit or "1")
        spelled = re.sub(r"(?<=\d)\.0\b", "", task.formula)  # As srframe prints whole numbers.
        theirs = sympy.sympify(spelled, {n: sympy.Symbol(n) for n in problem.names})
        assert instance.truth.nodes == len(list(sympy.preorder_traversal(theirs))), task.name
        row = dict(zip(problem.names, problem.X[0], strict=True))
        assert problem.y[0] == pytest.approx(float(theirs.xreplace(
            {sympy.Symbol(n): sympy.Float(v) for n, v in row.items()}
        )), rel=1e-9, abs=0)  # fmt: skip


@pytest.mark.skipif(not SHARED.exists(), reason="needs the source lists")
@pytest.mark.parametrize("name", ["feynman", "fundamental", "random", "mci"])
def test_suites_agree_with_their_sources(name):
    suite = load_suite(name)
    for source in json.loads((SHARED / f"formulas/{name}.json").read_text()):
        task = suite.task(source["name"])
        spelled = source["expression"].replace("Abs", "abs")
        assert task.formula.replace(" ", "") == spelled.replace(" ", "")
        ranges = [(entry["name"], entry["low"], entry["high"]) for entry in source["variables"]]
        assert [(entry.name, entry.low, entry.high) for entry in task.inputs] == ranges


@pytest.mark.parametrize("name", ["laws", "generated"])
def test_tuning_and_held_out_parts_are_apart(name):
    parts = load_suite(name).parts
    assert min(len(parts["tuning"]), len(parts["held-out"])) >= 45
    assert not set(parts["tuning"]) & set(parts["held-out"])


def test_generated_problems_are_varied_and_within_their_limits():
    tasks = load_suite("generated").select(["7000..7059"])
    instances = [present(task, Conditions(), seed=0) for task in tasks]
    sizes = [instance.truth.nodes for instance in instances]
    assert 10 <= min(sizes) <= 14
    assert 31 <= max(sizes) <= 35
    assert {len(instance.problem.inputs) for instance in instances} == {1, 2, 3, 4, 5, 6}
    decades = [np.abs(np.log10(np.abs(i.problem.X).max(axis=0))).max() for i in instances]
    assert 0.2 < np.mean(np.array(decades) > 2) < 0.5
    assert all(judge(i.truth.formula, i.truth).tidy for i in instances)


def test_a_generated_problem_never_changes():
    assert load_suite("generated").task("2").formula == "x2/((x1 + 0.845)**3*x1 + 18.5)"


def test_tracks_show_the_same_rows_with_more_or_less_said():
    data, units, described = (
        load_problem("feynman/I.14.3", 3, Conditions(track=track)).problem
        for track in ("data", "units", "described")
    )
    assert np.array_equal(data.X, described.X)
    assert (data.names, described.names) == (("x1", "x2", "x3"), ("m", "g", "z"))
    assert [column.unit for column in data.inputs] == [None] * 3
    assert [column.unit for column in units.inputs] == ["kg", "m/s**2", "m"]
    assert (data.strict_units, units.strict_units) == (False, True)
    for problem in (data, units):
        assert not any(column.description for column in (*problem.inputs, problem.target))
        assert (problem.name, problem.target.name) == ("", "y")
    assert not np.array_equal(load_problem("feynman/I.14.3", 4).problem.X, data.X)


def test_noise_is_a_share_of_the_rms_and_spares_the_test_rows():
    clean, noisy = (
        load_problem("laws/hill", 0, Conditions(noise=share, rows=5000)) for share in (0, 0.01)
    )
    rms = np.sqrt(np.mean(clean.problem.y**2))
    assert np.std(noisy.problem.y - clean.problem.y) == pytest.approx(0.01 * rms, rel=0.05, abs=0)
    assert np.array_equal(noisy.tests["test"].y, clean.tests["test"].y)
    assert (clean.is_noisy, noisy.is_noisy) == (False, True)


def test_irrelevant_columns_leave_the_truth_true():
    instance = load_problem("feynman/I.25.13", 1, Conditions(irrelevant=4))
    names, truth = instance.problem.names, instance.truth
    assert (len(names), len(truth.formula.variables)) == (6, 2)
    for rows in (instance.problem, *instance.tests.values()):
        assert np.allclose(evaluate(truth.formula, dict(zip(names, rows.X.T, strict=True))), rows.y)
    assert judge(truth.formula, truth).recovered


def test_out_of_distribution_rows_follow_the_declared_ranges():
    instance = load_problem("mci/chi2pdf")
    assert set(instance.problem.X[:, 1]) == set(range(1, 10))
    assert set(instance.tests["ood"].X[:, 1]) == set(range(10, 20))


def test_only_installed_suites_name_problems():
    assert is_suite_problem("feynman/I.6.2")
    assert not is_suite_problem("data/table.csv")


def test_every_nth_problem_is_listed(srframe):
    listed = srframe("bench", "laws", "--part", "transfer", "--every", 4, "--list").stdout
    names = [line.split("\t")[0] for line in listed.splitlines()]
    assert names == ["activated-uptake", "activated-chemostat"]


def test_a_folder_is_a_suite(tmp_path):
    table = "a,b,c\n" + "".join(f"{i},{i * i},{2 * i}\n" for i in range(1, 21))
    for name in ("alone.csv", "train.csv", "check.csv"):
        (tmp_path / name).write_text(table)
    (tmp_path / "tested.toml").write_text('data = "train.csv"\ntest = "check.csv"\ntarget = "b"\n')
    (tmp_path / "both.toml").write_text(
        'data = "train.csv"\ntarget = ["b", "c"]\nvalidation = 0.25\n'
    )
    suite = load_suite(str(tmp_path))
    assert suite.names == ["both:b", "both:c", "tested", "alone"]
    found = {name: present(suite.task(name), DESCRIBED, 0) for name in suite.names}
    assert (found["alone"].problem.target.name, found["alone"].tests) == ("c", {})
    assert len(found["tested"].tests["test"].y) == 20
    split = found["both:c"]
    assert sorted([*split.problem.y, *split.tests["test"].y]) == list(range(2, 41, 2))
    assert len(split.problem) == 15


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('formula = "x*z"\ninputs.x = [1, 2]', "problem 'p'.*unknown name 'z'"),
        ('formula = "c0*x"\ninputs.x = [1, 2]', "free constants"),
        ('formula = "x"\ninputs.x = [2, 1]', "lower bound first"),
        ('formula = "x"\ninputs.x = [1]', "At problem.0.inputs.x"),
        ('formula = "x"\ninputs.x = [1, 2]\nood.z = [2, 3]', "z is not among its inputs"),
        ("formula = ", "not a suite file"),
    ],
)
def test_a_bad_suite_file_is_refused_with_the_cause(tmp_path, lines, message):
    (tmp_path / "own.toml").write_text(f'format = 1\n[[problem]]\nname = "p"\n{lines}\n')
    with pytest.raises(InputError, match=message):
        load_suite(str(tmp_path / "own.toml"))


@pytest.mark.parametrize("name", ["feynman", "laws", "generated"])
def test_the_judge_refits_a_true_form_whose_numbers_are_off(name):
    rng = np.random.default_rng(0)

    def nudge(node):
        is_fitted = node.op == "number" and node.value % 0.5 != 0
        return number(node.value * rng.normal(1, 0.002)) if is_fitted else node

    for task in load_suite(name).select(every=3):
        truth = present(task, Conditions(), 0).truth
        assert judge(1.001 * truth.formula.transform(nudge), truth, refit=True).recovered, task.name
