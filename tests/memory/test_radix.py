import numpy as np
import pytest
from formulas import NAMES, random_formula
from scipy.special import softmax

from srframe.core import Context, Fits, build_part
from srframe.memory.radix import tokens_of
from srframe.memory.radix_tree import ROOT, RadixTree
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
    for power in range(2, 8):
        fitted_now(memory, f"x1**{power}")
    assert fitted_now(memory, "x1**2", "x1**7") == ["x1**2"]


def draw(tree, prefixes, logits, bonus=0, penalty=0):
    table = np.tile(np.float32(logits), (len(prefixes), 1))
    offsets, ends = np.zeros_like(table), np.ones(table.shape, bool)
    rng = np.random.default_rng(len(tree.cells))
    return tree.draw(prefixes, table, offsets, ends, bonus, penalty, rng), offsets


def test_draws_follow_the_softmax_and_are_counted():
    tree, prefixes, logits = RadixTree(), np.full(20_000, ROOT), [0, 1, -1e4, -1]
    first, second = (draw(tree, prefixes, logits)[0] for _ in range(2))
    assert np.bincount(first) / len(first) == pytest.approx(softmax(logits), abs=0.01)
    counts = tree.values(np.array([1, 3, 2]), np.array([0, 2, 3]))
    assert counts.tolist() == [np.sum((first == 1) & (second == 3)), 0]


def test_the_bonus_shrinks_with_visits():
    tree = RadixTree()
    counts = np.bincount(draw(tree, np.full(50, ROOT), [0, 1, -1e4])[0], minlength=3)
    _, offsets = draw(tree, np.full(1, ROOT), [0, 0, 0], bonus=2)
    assert offsets[0] == pytest.approx(np.sqrt(2 / (counts + 1)), abs=1e-6)


def test_the_repeat_penalty_draws_without_replacement():
    tokens, _ = draw(RadixTree(), np.full(5, ROOT), [3, 0, 1, 0, 2], penalty=30)
    assert sorted(tokens) == [0, 1, 2, 3, 4]


def test_the_tree_is_a_mapping_that_stores_each_prefix_once():
    rng, tree, expected = np.random.default_rng(0), RadixTree(), {}
    sequences = [tuple(rng.integers(3, size=rng.integers(1, 9)).tolist()) for _ in range(600)]

    def flat(some):
        return np.concatenate(some), np.cumsum([0, *map(len, some)])

    for start in range(0, 300, 50):
        some, values = sequences[start : start + 50], np.arange(start + 1, start + 51)
        tree.set(*flat(some), values)
        expected |= dict(zip(some, values, strict=True))
    assert tree.values(*flat(sequences)).tolist() == [expected.get(s, 0) for s in sequences]
    prefixes = {each[:length] for each in expected for length in range(1, len(each) + 1)}
    assert np.count_nonzero(tree.cells["token"] >= 0) == len(prefixes)
    # A sequence's own tail is one edge, with one pointer to it.
    assert np.count_nonzero(tree.cells["sibling"]) <= len(expected) < len(prefixes)


def test_formulas_have_the_same_tokens_if_they_have_the_same_key():
    rng, problem = np.random.default_rng(0), Problem.from_arrays(np.ones((2, 3)), [1, 2], NAMES)
    operators = ("add", "sub", "mul", "div", "pow", "exp")
    batch = problem.batch([random_formula(rng, operators, depth) for depth in (2, 3) * 2000])
    tokens, offsets = tokens_of(batch)
    sequences = [tuple(each) for each in np.split(tokens, offsets[1:-1])]
    pairs = set(zip(sequences, batch.keys.tolist(), strict=True))
    assert len(pairs) == len(set(sequences)) == len(set(batch.keys.tolist())) < len(set(batch))
