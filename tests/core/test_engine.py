from collections import Counter

import numpy as np
import pytest
from formulas import agrees, table_of

from srframe.calibrate.least_squares import LeastSquares
from srframe.core import Engine, Pipeline, Progress, Proposer, RunOptions, Settings, assemble
from srframe.errors import InputError
from srframe.expr import parse
from srframe.problem.problem import Problem, Variable
from srframe.select.finish import finish

FORMS = ["c0*x", "x*c0", "c0*x + c1*y", "log(-x)", "c0*x*y/z", "c0*sin(x) + c1*y*y", "c0*x"]


class Recital(Proposer):
    class Settings(Settings):
        formulas: list[str] = FORMS
        rounds: int = 3

    def setup(self):
        self.heard = []

    def propose(self):
        if len(self.heard) < self.settings.rounds:
            return [self.problem.parse(text) for text in self.settings.formulas]
        return None

    def observe(self, results):
        self.heard.append(results)


class Counting(LeastSquares):
    def setup(self):
        self.fitted = Counter()

    def calibrate(self, batch):
        self.fitted.update(batch.keys.tolist())
        return super().calibrate(batch)


def search(problem, listeners=(), **options):
    pipeline = Pipeline(Recital, calibrator=Counting)
    engine = Engine(assemble(problem, RunOptions(**options), listeners, pipeline=pipeline))
    with engine.running():
        engine.search()
        return engine, finish(engine)


def test_nothing_is_fitted_twice_even_after_a_failure():
    engine, _ = search(table_of("exp(x*z)"))
    assert list(engine.calibrator.fitted.values()) == [1] * 5
    assert (engine.budget.candidates, engine.budget.unique, engine.budget.stop_reason) == (
        21,
        5,
        "finished",
    )
    first, _, last = engine.proposer.heard
    assert np.isinf(first.losses).tolist() == [text == "log(-x)" for text in FORMS]
    assert list(first) == list(last)


def test_a_full_cache_forgets_but_still_answers():
    engine, _ = search(table_of("exp(x*z)"), settings={"memory.capacity": 2})
    assert max(engine.calibrator.fitted.values()) > 1
    assert list(engine.proposer.heard[0]) == list(engine.proposer.heard[-1])


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_batch_on_many_rows_can_end_early_and_is_otherwise_heard_whole(is_stopped):
    class Stopping(LeastSquares):
        def calibrate(self, batch):
            if is_stopped:
                self.context.budget.stop("interrupted")
            return super().calibrate(batch)

    formulas = [f"c0*x + {k}" for k in range(1, 41)]
    settings = {"engine.search_rows": 100_000, "proposer.formulas": formulas, "proposer.rounds": 1}
    problem, pipeline = table_of("x*y", rows=100_000), Pipeline(Recital, calibrator=Stopping)
    engine = Engine(assemble(problem, RunOptions(settings=settings), pipeline=pipeline))
    with engine.running():
        engine.search()
    assert engine.budget.candidates == (20 if is_stopped else 40)
    offsets = [c.expression.args[1].value for heard in engine.proposer.heard for c in heard]
    assert offsets == ([] if is_stopped else list(range(1, 41)))


def test_the_candidate_budget_is_kept_to_the_letter():
    events = []
    engine, _ = search(table_of("exp(x*z)"), [events.append], max_candidates=10)
    assert [event.candidates for event in events if isinstance(event, Progress)] == [7, 10]
    assert engine.budget.stop_reason == "max_candidates"


def test_an_exact_fit_ends_the_search_and_is_refitted_on_all_rows():
    engine, outcome = search(table_of("3.7*x*y/z", rows=5000))
    assert (engine.budget.stop_reason, engine.budget.candidates) == ("exact", 7)
    assert str(outcome.best.expression) == "3.7*x*y/z"
    assert len(outcome.rows) == 5000


def test_passing_through_every_row_of_a_tiny_table_is_not_exact():
    engine, _ = search(table_of("exp(x*z)", rows=2))
    assert engine.budget.stop_reason == "finished"


def test_proposals_are_put_into_the_template():
    template = parse("exp(z)*(?)", holes=True)
    _, outcome = search(table_of("exp(z)*(2*x - y)", template=template))
    assert agrees(outcome.best.expression, "exp(z)*(2*x - y)")


@pytest.mark.parametrize(
    "limits", [{"required": ("z",)}, {"max_size": 4}, {"max_depth": 2}, {"operators": ("*", "/")}]
)
def test_the_front_obeys_the_problem(limits):
    problem = table_of("2*x - 3*y", **limits)
    _, outcome = search(problem, knowledge="none")
    for entry in outcome.front:
        assert problem.objection(entry.expression) is None
        assert entry.expression.operators <= set(problem.operators or entry.expression.operators)
    assert outcome.best.loss > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"proposer.rounds": "many"}}, "proposer.rounds"),
        ({"settings": {"proposer.round": 1}}, "Known here: formulas, rounds"),
        ({"settings": {"rounds": 1}}, "SECTION.NAME"),
        ({"settings": {"scorer": "best"}}, "description-length"),
        ({"settings": {"scorer": "nowhere:Nothing"}}, "failed to load"),
        ({"settings": {"scorer": "pathlib:Path"}}, "not a Scorer"),
        ({"preset": "paper"}, "no preset"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        search(table_of("x"), **options)


def test_units_that_cannot_be_met_are_refused_at_once():
    with pytest.raises(InputError, match="unless a constant has units"):
        Problem(
            np.ones((3, 1)),
            np.ones(3),
            (Variable("x", unit="m"),),
            Variable("m", unit="kg"),
            strict_units=True,
        )
