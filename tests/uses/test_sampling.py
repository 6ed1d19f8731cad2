"""Designs, accept-reject sampling and draws from a process, against their distributions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import X_NEW, X, Y, close, matern52
from scipy import spatial, stats

import jaxsurr as js

D = js.designs
BOUNDS = np.array([[-2.0, 6.0], [10.0, 11.0]])
KEY, OTHER = jax.random.key(0), jax.random.key(1)


def unit(points):
    return (np.asarray(points) - BOUNDS[:, 0]) / np.ptp(BOUNDS, axis=1)


def maximin(bounds, n, key):
    return D.latin_hypercube(bounds, n, key=key, maximin=True)


@pytest.mark.parametrize(
    ("design", "law"),
    [(D.random, "uniform"), (D.latin_hypercube, "uniform"), (D.sobol, "uniform"), (D.chebyshev, "arcsine")],
)
def test_random_designs_follow_their_law_and_their_key(design, law):
    points = design(BOUNDS, 1000, key=KEY)
    assert all(stats.kstest(column, law).pvalue > 0.01 for column in unit(points).T)
    assert abs(np.corrcoef(points.T)[0, 1]) < 0.1
    assert (points == design(BOUNDS, 1000, key=KEY)).all() and (
        points != design(BOUNDS, 1000, key=OTHER)
    ).any()


@pytest.mark.parametrize("design", [D.latin_hypercube, maximin, D.sobol])
def test_one_point_in_each_slice(design):
    cells = np.sort(np.floor(32 * unit(design(BOUNDS, 32, key=KEY))), 0)
    assert (cells == np.arange(32)[:, None]).all()


def test_maximin_beats_the_best_of_many_plain_hypercubes():
    plain = jax.vmap(lambda key: D.latin_hypercube(BOUNDS, 32, key=key))(jax.random.split(KEY, 200))
    best = max(spatial.distance.pdist(unit(points)).min() for points in np.asarray(plain))
    assert spatial.distance.pdist(unit(maximin(BOUNDS, 32, KEY))).min() > 1.3 * best


def test_grids():
    close(D.grid(BOUNDS, [3, 2]), [[-2, 10], [-2, 11], [2, 10], [2, 11], [6, 10], [6, 11]])
    close(D.chebyshev([(-1, 1)], 7)[:, 0], np.polynomial.chebyshev.chebpts1(7))
    close(unit(D.sobol(BOUNDS, 3)), [[0, 0], [0.5, 0.5], [0.75, 0.25]])


def ramp_and_bump(point):
    return point[0] * point[1] * (1 - point[1])


def test_accept_reject_follows_the_density():
    points = np.asarray(D.accept_reject(ramp_and_bump, [(0, 1)] * 2, 5000, ceiling=0.25, key=KEY))
    assert stats.kstest(points[:, 0], stats.beta(2, 1).cdf).pvalue > 0.01
    assert stats.kstest(points[:, 1], stats.beta(2, 2).cdf).pvalue > 0.01
    assert len(np.unique(points[:, 0])) == 5000
    assert np.isnan(
        jax.jit(lambda key: D.accept_reject(ramp_and_bump, [(0, 1)] * 2, 9, ceiling=0.1, key=key))(KEY)
    ).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: D.accept_reject(ramp_and_bump, [(0, 1)] * 2, 9, ceiling=0.1, key=KEY), "ceiling = 0.1"),
        (lambda: D.accept_reject(lambda x: 0 * x[0], [(0, 1)], 9, ceiling=1, key=KEY), "only 0 of"),
        (lambda: D.random(np.zeros((2, 3)), 5, key=KEY), r"shape \(2, 3\)"),
        (lambda: D.random([(1, 0)], 5, key=KEY), "lower < upper"),
        (lambda: D.sobol(BOUNDS, 0), "n must be"),
        (lambda: D.grid([(0, 1)] * 21, 10), "above the limit"),
    ],
)
def test_bad_arguments_are_named(call, message, monkeypatch):
    monkeypatch.setattr(D, "_MOST_PROPOSALS", 10**5)
    with pytest.raises(ValueError, match=message):
        call()


def test_prior_draws_have_the_kernels_covariance():
    values = js.draws.prior(js.kernels.matern(2.5, 0.4), X, 40_000, key=KEY, sigma2=3.0)
    close(np.cov(values.T), 3 * matern52(X, X, 0.4), 0.03)
    assert np.isfinite(js.draws.prior(js.kernels.gaussian(2.0), np.linspace(0, 1, 300), key=KEY)).all()


def test_posterior_draws_match_the_prediction_and_pass_through_the_runs():
    model, points = js.kriging.fit(X, Y), np.r_[X_NEW[:10], X[:5]]
    values, prediction = (
        js.draws.posterior(model, points, 40_000, key=KEY),
        js.predict(model, points, full_cov=True),
    )
    close(values.mean(0), prediction.mean, 0.003)
    close(np.cov(values.T), prediction.cov, 0.03)
    close(values[:, 10:], np.tile(Y[:5], (40_000, 1)), 1e-4)
    assert np.isfinite(
        jax.jit(jax.grad(lambda x: jnp.sum(js.draws.posterior(model, x, key=KEY))))(points)
    ).all()


def test_draws_from_a_linear_model_follow_students_t():
    model = js.linear.fit(X[:6], Y[:6])
    values, prediction = js.draws.posterior(model, X_NEW[0], 40_000, key=KEY), js.predict(model, X_NEW[0])
    assert stats.kstest((values - prediction.mean) / prediction.std, stats.t(3).cdf).pvalue > 0.01
