from collections import Counter

import numpy as np
import pytest
from fitting import fit_form

from srframe.bench.conditions import present
from srframe.bench.judge import judge
from srframe.bench.results import Conditions
from srframe.bench.suites import lab, load_problem
from srframe.bench.tasks import first_group
from srframe.expr import WIDE_OPERATORS, parse
from srframe.expr.units import parse_unit

DESCRIBED = Conditions(track="described")


@pytest.fixture(scope="module")
def tables():
    return [(task.experiment, present(task, DESCRIBED, seed=0)) for task in lab().select()]


def deviations(entry, exact):
    """The standard deviation of one reading, from the entry's own figures."""
    variance = entry.noise.counts * exact
    for noise in (entry.noise, entry.shared_noise):
        variance += noise.absolute**2 + (noise.relative**2 + noise.lognormal**2) * exact**2
    if entry.decimals is not None:
        variance += 100.0**-entry.decimals / 12
    return np.sqrt(variance)


def misses(entry, instance, rows):
    exact = instance.problem.predict(instance.form, rows)
    return (rows.y - exact) / deviations(entry, exact)


def fit_without_typo(form, entry, instance):
    problem = instance.problem.take(np.arange(len(instance.problem)) != instance.typo_row)
    return fit_form(form, problem, deviations(entry, problem.predict(instance.form)))


def test_the_halves_are_apart_and_alike():
    suite = lab()
    parts = {part: set(names) for part, names in suite.parts.items()}
    assert parts["tuning"] ^ parts["held-out"] == set(suite.names)
    assert parts["textbook"] ^ parts["twisted"] == set(suite.names)
    assert (len(suite.names), len(parts["tuning"]), len(parts["twisted"])) == (200, 100, 46)
    mixes = []
    for half in ("tuning", "held-out"):
        for kind in ("textbook", "twisted"):
            assert parts[f"{half}-{kind}"] == parts[half] & parts[kind]
        entries = [task.experiment for task in suite.select(part=half)]
        mixes.append(
            Counter((len(e.inputs), bool(e.twist), bool(e.groups), bool(e.typo)) for e in entries)
        )
    assert mixes[0] == mixes[1]


def test_tables_are_small_and_described(tables):
    for entry, instance in tables:
        problem = instance.problem
        assert 6 <= len(problem) <= 80, entry.name
        assert instance.is_noisy
        assert instance.form.variables == set(problem.names)
        assert instance.form.operators <= {*WIDE_OPERATORS, "neg"}
        assert {leaf.name for leaf in instance.form.constants} == set(entry.constants)
        assert {np.size(leaf.value) for leaf in instance.form.constants} <= {1, len(entry.groups)}
        for column in (*problem.inputs, problem.target):
            assert column.description
            parse_unit(column.unit or "1")


def test_the_judge_accepts_the_true_form_fitted_to_each_table(tables):
    for entry, instance in tables:
        fitted, _ = fit_without_typo(instance.form, entry, instance)
        assert judge(first_group(fitted), instance.truth, refit=True).tidy, entry.name


def test_the_textbook_law_plainly_fails_on_a_twisted_table(tables):
    for entry, instance in tables:
        assert bool(entry.textbook) == bool(entry.twist)
        if entry.twist:
            law = parse(entry.textbook, entry.inputs, None)
            law = law.with_values(entry.constants.get(leaf.name, 1) for leaf in law.constants)
            fitted, misfit = fit_without_typo(law, entry, instance)
            assert misfit > fit_without_typo(instance.form, entry, instance)[1] + 50, entry.name
            assert not judge(first_group(fitted), instance.truth, refit=True).recovered, entry.name


def test_all_rows_have_the_stated_noise_and_only_the_typo_is_far_off(tables):
    training = []
    for entry, instance in tables:
        for rows in instance.tests.values():
            assert 0.75 < np.sqrt(np.mean(misses(entry, instance, rows) ** 2)) < 1.25, entry.name
        own = misses(entry, instance, instance.problem)
        far_off = list(np.flatnonzero(np.abs(own) > 5))
        assert far_off == ([instance.typo_row] if entry.typo else []), entry.name
        training += list(np.delete(own, far_off))
    assert np.std(training) == pytest.approx(1, abs=0.05)


def test_fresh_rows_lie_inside_the_data_or_up_to_half_a_range_beyond(tables):
    for entry, instance in tables:
        X, inside, beyond = (rows.X for rows in (instance.problem, *instance.tests.values()))
        assert len(inside) == len(beyond) == 200
        assert ((X.min(0) <= inside) & (inside <= X.max(0))).all(), entry.name
        assert ((beyond < X.min(0)) | (beyond > X.max(0))).any(axis=1).all(), entry.name
        for span, own, far in zip(instance.truth.inputs, X.T, beyond.T, strict=True):
            assert own.min() < 0 or far.min() >= 0, entry.name
            scale = np.log if span.logarithmic else np.asarray
            low, high = scale([span.low, span.high])
            slack = 0.5 * (entry.designs[span.name].decimals == 0)
            assert scale(far.max() - slack) <= high + (high - low) / 2, entry.name
            assert scale(far.min() + slack) >= low - (high - low) / 2, entry.name


def test_designs_and_rounding():
    dilutions = load_problem("lab/saturation-recovery").problem
    assert list(dilutions.X[::2, 0]) == [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8]
    assert np.array_equal(dilutions.y, dilutions.y.round(1))
    grid = load_problem("lab/wire-resistance").problem
    assert len({*map(tuple, grid.X)}) == len(grid) == 5 * 4
    assert all(value == float(f"{value:.3g}") for value in grid.y)


def test_replicates_share_an_error():
    task = lab().task("icp-lead-standards")
    instances = [present(task, DESCRIBED, seed) for seed in range(40)]
    readings = np.vstack([misses(task.experiment, i, i.problem).reshape(-1, 3) for i in instances])
    assert np.corrcoef(readings.T)[0, 1] > 0.4


def test_the_seed_draws_the_rows():
    first, again, other = (load_problem("lab/river-sediment", seed).problem for seed in (1, 1, 2))
    assert np.array_equal(first.y, again.y)
    assert not np.array_equal(first.X, other.X)


def test_a_grouped_table_on_an_anonymous_track():
    named = load_problem("lab/protease-inhibitor")
    hidden = load_problem("lab/protease-inhibitor", 0, Conditions(irrelevant=1))
    assert [leaf.value for leaf in hidden.form.constants] == [3.2e-8, (1.4e-5, 5.1e-5)]
    assert hidden.problem.group_labels == ("1", "2")
    assert np.array_equal(hidden.problem.predict(hidden.form), named.problem.predict(named.form))
    rows = hidden.tests["ood"]
    is_truth = hidden.problem.predict(hidden.form, rows) == hidden.problem.predict(
        hidden.truth.formula, rows
    )
    assert np.array_equal(is_truth, rows.groups == 0)
