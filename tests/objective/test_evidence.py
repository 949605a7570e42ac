"""The description lengths, against SciPy's densities and against direct integration."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from srframe import kernels
from srframe.expr import parse
from srframe.objective.evidence import Evidence
from srframe.objective.grammar import form_nats
from srframe.objective.likelihood import Likelihood
from srframe.objective.noise import noise_models
from srframe.problem.problem import Problem

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 5, (40, 2))
MEAN = 20 * X[:, 0]


def nats_by_noise(y, loss=None):
    problem, none = Problem.from_arrays(X, y, loss=loss), np.zeros(1, int)
    return {
        noise.name: Likelihood(problem, problem.rows.replace(link=noise.link))
        .dispersions(MEAN[None], none, none)[0]
        .nats[0]
        for noise in noise_models(problem, problem.rows)
    }


def test_kinds_of_noise_compare_as_their_integrated_densities_do():
    y = MEAN * RNG.lognormal(0, 0.1, 40)
    sizes = np.geomspace(1e-3, 1e3, 20_001)[:, None]
    normal = logsumexp(stats.norm.logpdf(y, MEAN, sizes).sum(axis=1))
    log_normal = logsumexp(stats.lognorm.logpdf(y, sizes, scale=MEAN).sum(axis=1))
    found = nats_by_noise(y)
    assert found["absolute"] - found["relative"] == pytest.approx(log_normal - normal, abs=0.01)


def test_counts_have_poissons_probability():
    y = RNG.poisson(MEAN).astype(float)
    expected = -stats.poisson.logpmf(y, MEAN).sum() - np.log(0.7)
    assert nats_by_noise(y, "poisson")["poisson"] == pytest.approx(expected, abs=0.01)


def lengths(X, y, *texts):
    problem = Problem.from_arrays(X, y)
    evidence = Evidence(problem, problem.rows, noise_models(problem, problem.rows)[0])
    batch = problem.batch([problem.parse(text) for text in texts], evidence.rows)
    fitted, losses = kernels.fit(batch, kernels.CONVERGE._replace(starts=8))
    return evidence.lengths(fitted, losses, np.zeros(len(texts))).total


def test_the_odds_between_forms_do_not_depend_on_the_units():
    y = MEAN + RNG.normal(0, 3, 40)
    forms = ("c0*x1", "c0*x1 + c1", "c0*x1**c1", "c0*x1 + c1*x2")
    plain, scaled = lengths(X, y, *forms), lengths(X * [1e-7, 300], y * 1e12, *forms)
    np.testing.assert_allclose(np.diff(plain[[0, 1, 3]]), np.diff(scaled[[0, 1, 3]]), atol=1e-3)
    assert plain.argmin() == scaled.argmin() == 0


def test_a_form_pays_for_being_unusual():
    problem = Problem.from_arrays(X, MEAN)
    texts = ("c0*exp(c1/x1)", "c0*sin(c1*x1)**12", "c0*tan(gamma(erf(c1*x1)))")
    nats = form_nats(problem.batch([parse(text) for text in texts]))
    assert nats[0] + 3 < nats[1:].min()
