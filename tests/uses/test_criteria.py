"""Criteria against their definitions, and proposals against a search of a grid."""

import jax
import numpy as np
import pytest
from helpers import X_NEW, X, Y, base_function, close, dense_kriging, slope
from scipy import integrate, stats
from scipy.spatial.distance import cdist, pdist

import jaxsurr as js
from jaxsurr.criteria.improvement import Improvement
from jaxsurr.criteria.pointwise import log_improvement
from jaxsurr.loops.acquisition import FROM_RUNS, Request
from jaxsurr.loops.believer import kriging_believer
from jaxsurr.loops.descent import by_derivative, by_differences
from jaxsurr.space.box import Box

THETA, SQUARE, KEY = np.array([0.5, 0.9]), [(0, 1)] * 2, jax.random.key(0)


def held():
    return js.kriging.fit(
        X, Y, js.kernels.matern(2.5, THETA), js.bases.monomial(1), noise=np.full(15, 0.01), sigma2=2.0
    )


@pytest.mark.parametrize(
    ("u", "expected"), [(-10, -55.55312203612), (-37.6, -715.0550634058), (-1000, -500014.7344521)]
)
def test_log_improvement_far_into_the_tail(u, expected):
    close(log_improvement(2.0 * u, 2.0) - np.log(2), expected, 1e-12)


def test_log_improvement_and_its_slope_against_quadrature():
    for u in (-26.6, -8, -4.001, -3.999, -1, 0, 3):
        area = integrate.quad(lambda t, u=u: t * np.exp(t * u - t * t / 2), 0, 20, epsabs=0, epsrel=1e-13)[0]
        value, gradient = jax.value_and_grad(log_improvement)(float(u), 1.0)
        close(value, np.log(area) + stats.norm.logpdf(u), 1e-11)
        close(gradient, np.exp(stats.norm.logcdf(u) - value), 1e-9)


def test_improvement_and_feasibility_of_a_model():
    mean, cov = dense_kriging(X, Y, X_NEW, THETA, 2.0, 0.01)
    std, best = np.sqrt(np.diag(cov)), dense_kriging(X, Y, X, THETA, 2.0, 0.01)[0].min()
    u = (best - mean) / std
    close(
        np.exp(js.criteria.log_expected_improvement(held(), X_NEW)),
        std * (stats.norm.pdf(u) + u * stats.norm.cdf(u)),
    )
    close(js.criteria.probability_of_feasibility(held(), X_NEW, 0.5), stats.norm.cdf(0.5, mean, std))
    close(js.criteria.mse(held(), X_NEW), std**2)


def test_imse_reduction_is_what_a_run_removes_and_is_differentiable():
    def remaining(x):
        return np.diag(dense_kriging(x, np.zeros(len(x)), X_NEW, THETA, 2.0, 0.01)[1]).mean()

    def removed(point):
        return remaining(X) - remaining(np.r_[X, point[None]])

    point, direction = np.array([0.9, 0.15]), np.array([0.6, -0.8])
    value, gradient = jax.jit(jax.value_and_grad(js.criteria.imse_reduction, 1))(held(), point, X_NEW)
    close(value, removed(point))
    close(gradient @ direction, slope(removed, point, direction), 1e-6)


def test_pending_runs_lower_the_variance_as_real_ones_do():
    points = np.array([[0.9, 0.1], [0.05, 0.95], [0.5, 0.5]])
    found = js.predict(
        jax.jit(kriging_believer)(held(), points, np.array([1.0, 1, 0])), X_NEW, full_cov=True
    ).cov
    noise = 0.01 + 0.01 * np.asarray(js.predict(held(), points[:2], noisy=True).var)
    close(
        found,
        dense_kriging(np.r_[X, points[:2]], np.zeros(17), X_NEW, THETA, 2.0, np.r_[[0.01] * 15, noise])[1],
    )


def tiny_mse(model, x):
    return 1e-20 * js.criteria.mse(model, x)


@pytest.mark.parametrize("fit", [js.kriging.fit, js.fit])
@pytest.mark.parametrize("goal", ["minimize", tiny_mse])
def test_a_proposal_is_as_good_as_the_best_of_a_grid(goal, fit):
    model, bounds = fit(X, Y), [(0.1, 1), (0, 0.8)]
    criterion = js.criteria.log_expected_improvement if goal == "minimize" else goal
    point = js.propose(model, bounds, key=KEY, goal=goal, boldness=1.0)
    values = np.asarray(criterion(model, np.r_[point, js.designs.grid(bounds, 100)]))
    assert values[0] >= values.max() - 1e-4 * abs(values.max())
    assert ((point >= np.array([[0.1, 0]])) & (point <= np.array([[1, 0.8]]))).all()


def test_differences_give_the_loss_s_derivative_even_at_the_edge_and_beside_a_barred_run():
    rng, cube = np.random.default_rng(0), Box(np.zeros(2), np.ones(2))
    request = Request(held(), Improvement(np.float64(1), np.float64(0)))
    loss = request.acquisition(cube, rng.random((256, 2)))[0]
    awkward = [[0, 1], [1, 0.3], X[3] + [FROM_RUNS + 1e-6, 0], X[4]]
    points = np.r_[awkward, rng.random((20, 2))]
    values, slopes = by_differences(loss, points)
    expected, exact = by_derivative(loss, points.clip(1e-12, 1 - 1e-12))  # JAX halves a slope at a clip's end
    errors = np.abs(slopes - exact).max(1) / (1 + np.abs(exact).max(1))
    close(np.delete(values, 3), np.delete(expected, 3))
    assert errors[4:].max() < 1e-6 and errors[:3].max() < 1e-3
    assert values[3] == np.inf and np.isfinite(slopes).all()


@pytest.mark.slow
def test_differences_give_the_derivative_of_the_hypervolume_s_improvement():
    rng, cube = np.random.default_rng(0), Box(np.zeros(2), np.ones(2))
    model = js.kriging.fit(X, np.c_[Y, np.cos(5 * X.sum(1))])
    request = Request(model, Improvement(np.float64(1), np.float64(0), objectives=2))
    loss, points = request.acquisition(cube, rng.random((256, 2)))[0], rng.random((8, 2))
    (values, slopes), (expected, exact) = by_differences(loss, points), by_derivative(loss, points)
    close(values, expected, 1e-6)
    assert (np.abs(slopes - exact).max(1) < 1e-4 * (1 + np.abs(exact).max(1))).all()


def test_a_batch_spreads_out_and_keeps_clear_of_pending_runs():
    model = js.kriging.fit(X, Y)
    first = np.asarray(js.propose(model, SQUARE, 4, key=KEY))
    batch = np.r_[first, js.propose(model, SQUARE, 4, key=KEY, pending=first)]
    assert pdist(batch).min() > 0.1 and cdist(batch, X).min() > 0.05

    def remaining(points):
        return js.predict(js.update(model, points, base_function(points)), X_NEW).var.mean()

    assert remaining(batch) < min(map(remaining, np.random.default_rng(0).random((20, 8, 2))))
    assert pdist(js.propose(model, SQUARE, 8, key=KEY, goal="minimize")).min() >= 0.02


def test_a_proposal_under_jit_from_a_linear_model_goes_to_a_corner():
    point = jax.jit(lambda y: js.propose(js.linear.fit(X, y), SQUARE, key=KEY))(Y)
    close(np.abs(point - 0.5), [[0.5, 0.5]], 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 1)] * 3}, r"\(3, 2\).*2 inputs"),
        ({"goal": "maximize"}, "goal must be"),
        ({"goal": "minimize", "constraints": 1}, "constraints=1.*1 output"),
        ({"pending": np.zeros((2, 3))}, r"pending has shape \(2, 3\)"),
        ({"count": 0}, "count must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        js.propose(js.kriging.fit(X, Y), **{"bounds": SQUARE, "key": KEY} | options)
