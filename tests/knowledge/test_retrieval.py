import json
from itertools import permutations

import numpy as np
import pytest
import sympy
from typer.testing import CliRunner

from srframe.bench.conditions import present
from srframe.bench.results import Conditions
from srframe.bench.suites import load_suite
from srframe.cli.app import app
from srframe.core import Context, RunOptions
from srframe.expr import evaluate, parse, to_sympy
from srframe.expr.units import dimension
from srframe.knowledge import Embedder, KnowledgeIndex, load_entries, locate, retrieved_terms
from srframe.knowledge import embedding as embedding_module
from srframe.knowledge.fingerprint import fingerprint
from srframe.problem.problem import Problem, Variable


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedding_module, "user_cache_path", lambda name: folder)
        yield folder


def terms_for(*columns, knowledge="engineering", **details):
    X = np.random.default_rng(0).uniform(1, 2, (30, len(columns)))
    problem = Problem(X, X.sum(1), columns, Variable("y", unit="1"), **details)
    return retrieved_terms(Context(problem, RunOptions(knowledge=knowledge)))


def holds(terms, text):
    return any(sympy.simplify(to_sympy(term) - sympy.sympify(text)) == 0 for term in terms)


def test_search_goes_by_meaning_and_not_by_words():
    words = ["knowledge", "search", "supersonic aircraft", "engineering", "--top", "3", "--json"]
    hits = json.loads(CliRunner().invoke(app, words).stdout)["entries"]
    assert hits[0]["target"] == "mach_number"
    assert hits[0]["similarity"] > hits[2]["similarity"]


def test_ingredients_match_columns_by_meaning_under_other_names():
    terms = terms_for(
        Variable("a", description="density of the water"),
        Variable("b", description="velocity"),
        Variable("surface_tension"),
        Variable("d", description="price of the pump"),
    )
    assert holds(terms, "a*b**2")
    assert not any("d" in term.variables for term in terms)


def test_ingredients_match_by_unit_alone_and_terms_obey_units_and_operators():
    units = {"x1": "Pa*s", "x2": "m", "x3": "kg/m**3", "x4": "m/s"}
    columns = [Variable(name, unit=unit) for name, unit in units.items()]
    terms = terms_for(*columns, strict_units=True, operators=("*", "/"))
    assert holds(terms, "x2*x3*x4/x1")
    assert holds(terms, "x3*x4**2")
    assert all(term.operators <= {"mul", "div"} for term in terms)


def test_a_wrong_unit_outweighs_a_right_name():
    columns = Variable("speed", unit="kg"), Variable("speed_of_sound", unit="m/s")
    assert not holds(terms_for(*columns), "speed/speed_of_sound")


def test_there_are_no_terms_without_a_base():
    assert terms_for(Variable("speed"), knowledge=None) == []


def test_the_index_is_renewed_for_changed_entries_and_models(own_cache, monkeypatch):
    entries, embedder = load_entries(locate("engineering"))[:4], Embedder()
    encode, asked = embedder.encode, []
    monkeypatch.setattr(embedder, "encode", lambda texts: asked.extend(texts) or encode(texts))

    def embedded_keys():
        asked.clear()
        index = KnowledgeIndex(entries, embedder, "renewal")
        count = len(set(asked) & {entry.key_text for entry in entries})
        assert index.search(entries[1].key_text, 1)[0].similarity == pytest.approx(1, abs=1e-4)
        return count

    assert [embedded_keys(), embedded_keys()] == [4, 0]
    entries[1] = entries[1].model_copy(update={"meaning": "the price of tea"})
    assert embedded_keys() == 1
    monkeypatch.setattr(embedder, "encode", lambda texts: asked.extend(texts) or -encode(texts))
    assert embedded_keys() == 4
    for path in own_cache.rglob("*.npz"):
        path.write_bytes(b"damaged")
    assert embedded_keys() == 4


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("sin(x)**2", "1 - cos(x)**2", True),
        ("(x + y)**2", "2*(y*y + 2*x*y + x*x)", True),
        ("x/(c0 + x)", "x/(x + c3)", True),
        ("sqrt(x - 9)", "sqrt(-9 + x)", True),
        ("sqrt(x - 9)", "sqrt(y - 9)", False),
        ("x/y", "y/x", False),
        ("x + y", "x + 1.001*y", False),
    ],
)
def test_fingerprints_tell_functions_apart(first, second, same):
    assert (fingerprint(parse(first)) == fingerprint(parse(second))) is same


def whole_answers(entries, suite, names):
    """The problems that an entry answers whole: on inputs of its units, up to a factor."""
    tasks = load_suite(suite)
    for name in names or tasks.names:
        problem = present(tasks.task(name), Conditions(track="units", rows=20), 0).problem
        wanted = sorted(tuple(dimension(column.unit)) for column in problem.inputs)
        for entry in entries:
            if sorted(tuple(dimension(part.unit)) for part in entry.key) != wanted:
                continue
            for order in permutations(problem.X.T):
                columns = dict(zip((part.name for part in entry.key), order, strict=True))
                ratios = evaluate(parse(entry.formula, columns), columns) / problem.y
                if 0 < abs(ratios[0]) < np.inf and np.allclose(
                    ratios, ratios[0], rtol=1e-9, atol=0
                ):
                    yield name, entry.target


def test_no_base_holds_the_answer_to_a_problem_that_it_is_scored_on():
    general, ten = load_entries(locate("general")), load_entries(locate("feynman-ten"))
    names = list(load_suite("feynman").names)
    assert {entry.source for entry in ten} == {f"Feynman {name}" for name in names[::10]}
    assert ("I.18.4", "centre_of_mass") in set(whole_answers(ten, "feynman", ["I.18.4"]))
    assert set(whole_answers(general, "laws", None)) == set()
    assert set(whole_answers(general, "feynman", None)) == set()
