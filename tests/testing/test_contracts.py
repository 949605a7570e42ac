"""The built-in parts keep the contracts, and faulty parts are caught."""

import random

import numpy as np
import pytest

from srframe.calibrate.least_squares import LeastSquares
from srframe.core import Fits, Proposer, Rival, Scorer, Selection, Selector, registry
from srframe.expr import constant, variable
from srframe.memory.cache import Cache
from srframe.testing import (
    CalibratorContract,
    MemoryContract,
    ProposerContract,
    ScorerContract,
    SelectorContract,
)

CONTRACTS = {
    "proposer": ProposerContract,
    "scorer": ScorerContract,
    "calibrator": CalibratorContract,
    "memory": MemoryContract,
    "selector": SelectorContract,
}
# The mci Proposer needs a model, so the tests of its pipeline hold it to the contract.
BUILT_IN = [
    (role, name)
    for role in CONTRACTS
    for name, entry in registry.installed(role).items()
    if entry.module.startswith("srframe.") and (role, name) != ("proposer", "mci")
]


def broken_promises(role, part):
    contract = type("Checked", (CONTRACTS[role],), {"part": part})()
    broken = {}
    for name in dir(contract):
        if name.startswith("test_"):
            try:
                getattr(contract, name)()
            except AssertionError as error:
                broken[name] = str(error)
    return broken


@pytest.mark.parametrize(("role", "name"), BUILT_IN)
def test_built_in_parts_keep_their_contract(role, name):
    assert broken_promises(role, name) == {}


class Unseeded(Proposer):
    def propose(self):
        return [constant() * variable("x1") ** random.random()]


class Forgetful(Proposer):
    power = 0

    def propose(self):
        self.power += 1
        return [constant() * variable("x1") ** self.power]


class Unstorable(Forgetful):
    def state(self):
        return {"power": {self.power}}


class LowerIsBetter(Scorer):
    def score(self, fits):
        return fits.losses


class MarksInvalidWithANumber(Scorer):
    def score(self, fits):
        return np.where(np.isfinite(fits.losses), -fits.losses, -1e9)


class Flattering(LeastSquares):
    def calibrate(self, batch):
        fits = super().calibrate(batch)
        return Fits(fits.batch, fits.losses / 2)


class Reversing(LeastSquares):
    def calibrate(self, batch):
        return super().calibrate(batch.take(np.arange(len(batch))[::-1]))


class HandsOutRepeats(Cache):
    def unseen(self, batch):
        self._fresh = batch
        return batch


class RecallsBestFirst(Cache):
    def recall(self, batch):
        results = super().recall(batch)
        return results.take(np.argsort(-results.scores))


class RestoresNothing(Cache):
    def state(self):
        return {"results": self._count}


class Smallest(Selector):
    def select(self, candidates):
        return Selection([Rival(candidates.batch[0])])


class Overconfident(Selector):
    def select(self, candidates):
        return Selection([Rival(formula) for formula in list(candidates.batch)[::-1]])


@pytest.mark.parametrize(
    ("role", "part", "test"),
    [
        ("selector", Smallest, "test_the_answer_beats_a_constant"),
        ("selector", Overconfident, "test_gives_fitted_rivals_likeliest_first"),
        ("proposer", Unseeded, "test_repeats_with_the_same_seed"),
        ("proposer", Forgetful, "test_goes_on_from_its_state"),
        ("proposer", Unstorable, "test_goes_on_from_its_state"),
        ("scorer", LowerIsBetter, "test_prefers_the_closer_fit_of_one_form"),
        ("scorer", MarksInvalidWithANumber, "test_ranks_an_invalid_fit_last"),
        ("calibrator", Flattering, "test_reports_the_loss_on_the_rows_of_the_batch"),
        ("calibrator", Reversing, "test_returns_each_form_in_order_with_its_constants_filled_in"),
        ("memory", RestoresNothing, "test_is_still_right_after_a_restore"),
        ("memory", HandsOutRepeats, "test_remembers_what_it_has_recorded"),
        ("memory", RecallsBestFirst, "test_recalls_old_and_new_results_in_order"),
    ],
)
def test_a_faulty_part_is_caught(role, part, test):
    assert test in broken_promises(role, part)
