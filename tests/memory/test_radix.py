import numpy as np
import pytest
from scipy.special import softmax

from srframe.core import Context, Fits, build_part
from srframe.memory.visits import ROOT, VisitTree
from srframe.problem.problem import Problem

PROBLEM = Problem.from_arrays(np.arange(1.0, 9).reshape(4, 2), np.arange(4.0))


def fitted_now(memory, *texts):
    batch = PROBLEM.batch([*map(PROBLEM.parse, texts)])
    fresh = memory.unseen(batch)
    fits = Fits.measure(fresh, fresh)
    memory.record(Fits(fits.batch, fits.losses, fresh.keys), -fits.losses)
    assert memory.recall(batch).losses == pytest.approx(Fits.measure(batch, batch).losses)
    return [*map(str, fresh)]


def test_nothing_is_fitted_twice_not_even_a_failure():
    memory = build_part(Context(PROBLEM), "memory", "radix", {})
    assert fitted_now(memory, "x1 + x2", "log(-x1)", "x2 + x1") == ["x1 + x2", "log(-x1)"]
    assert fitted_now(memory, "log(-x1)", "x1", "x2 + x1") == ["x1"]


def test_the_oldest_results_go_when_it_is_full():
    memory = build_part(Context(PROBLEM), "memory", "radix", {"capacity": 4})
    fitted_now(memory, *(f"x1**{power}" for power in range(2, 8)))
    assert fitted_now(memory, "x1**2", "x1**7") == ["x1**2"]


def draw(tree, prefixes, logits, bonus=0, penalty=0):
    table = np.tile(np.float32(logits), (len(prefixes), 1))
    offsets, ends = np.zeros_like(table), np.ones(table.shape, bool)
    rng = np.random.default_rng(len(tree))
    return tree.draw(prefixes, table, offsets, ends, bonus, penalty, rng), offsets


def test_draws_follow_the_softmax_and_are_counted():
    tree, prefixes, logits = VisitTree(), np.full(20_000, ROOT), [0, 1, -1e4, -1]
    first, second = (draw(tree, prefixes, logits)[0] for _ in range(2))
    assert np.bincount(first) / len(first) == pytest.approx(softmax(logits), abs=0.01)
    assert tree.count([1, 3]) == np.sum((first == 1) & (second == 3))
    assert tree.count([2]) == 0


def test_the_bonus_shrinks_with_visits():
    tree = VisitTree()
    counts = np.bincount(draw(tree, np.full(50, ROOT), [0, 1, -1e4])[0], minlength=3)
    _, offsets = draw(tree, np.full(1, ROOT), [0, 0, 0], bonus=2)
    assert offsets[0] == pytest.approx(np.sqrt(2 / (counts + 1)), abs=1e-6)


def test_the_repeat_penalty_draws_without_replacement():
    tokens, _ = draw(VisitTree(), np.full(5, ROOT), [3, 0, 1, 0, 2], penalty=30)
    assert sorted(tokens) == [0, 1, 2, 3, 4]
