"""Gradient-enhanced kriging against the Gaussian kernel's derivatives, written out by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import X_NEW, X, Y, base_function, close, coverage, error

import jaxsurr as js
from jaxsurr.gradients import ObservedKernel, _ByPairsOfRuns

THETA = np.array([0.15, 0.25])
G = np.c_[5 * np.cos(5 * X[:, 0]), 2 * X[:, 1]]
SOME = np.random.default_rng(0).random((15, 2)) < 0.6


def dense(runs, slopes, x_new):
    """Ordinary kriging with σ² = 2 from the values at `runs` (15,) and derivatives at `slopes` (15, 2)."""

    def blocks(a, b):
        g = 2 * (a[:, None] - b[None]) / THETA**2
        k = np.exp(-np.sum((g * THETA / 2) ** 2, -1))
        both = (2 * np.diag(THETA**-2) - g[..., None] * g[:, :, None]) * k[..., None, None]
        one = g * k[..., None]
        return np.block(
            [
                [k, one.reshape(len(a), -1)],
                [
                    -one.transpose(0, 2, 1).reshape(-1, len(b)),
                    both.transpose(0, 2, 1, 3).reshape(2 * len(a), -1),
                ],
            ]
        )

    seen = np.r_[runs, slopes.ravel()]
    f = (np.arange(45) < 15)[seen, None] * 1.0
    right = np.r_[blocks(X, x_new)[seen, : len(x_new)], np.ones((1, len(x_new)))]
    weights = np.linalg.solve(np.block([[blocks(X, X)[seen][:, seen], f], [f.T, np.zeros((1, 1))]]), right)
    return weights[:-1].T @ np.r_[Y, G.ravel()][seen], 2 * (1 - np.sum(weights * right, 0))


@pytest.mark.parametrize(
    "slopes, kernel",
    [
        (np.ones((15, 2), bool), js.kernels.gaussian(THETA)),
        (SOME, js.kernels.weighted_product(js.kernels.gaussian(THETA), 1.0)),
    ],
    ids=["all", "some, by factors"],
)
def test_prediction_and_leave_one_out_match_the_dense_formula(slopes, kernel):
    model = js.gradients.fit(X, Y, np.where(slopes, G, np.nan), kernel, sigma2=2.0, gradient_mask=slopes)
    prediction, held_out = js.predict(model, X_NEW), js.loo(model)
    close(np.array([prediction.mean, prediction.var]), dense(np.ones(15, bool), slopes, X_NEW))
    others = ~np.eye(15, dtype=bool)
    expected = np.array([dense(rest, slopes & rest[:, None], X[~rest]) for rest in others])[..., 0].T
    close(np.array([held_out.mean, held_out.var]), expected)


@pytest.mark.slow
@pytest.mark.parametrize("base", [partial(js.kernels.matern, 2.5), js.kernels.gaussian, js.kernels.cubic])
def test_the_matrix_by_factors_is_that_by_rows(base):
    rng = np.random.default_rng(0)
    x, entries, widths = rng.random((6, 3)), np.delete(np.arange(18), [2, 9]), np.array([1.0, 2.0, 0.5])
    x[5, 0] = x[0, 0]
    rows = np.r_[np.c_[x, 0 * x], np.c_[x[entries // 3], np.diag(widths)[entries % 3]]]

    def matrix(observed, theta):
        product = js.kernels.weighted_product(base(theta), np.array([0.3, 1.0, 0.8]))
        return observed(js.kernels.warped(product, np.array([1.0, 0.0, -2.0]), domain=[(0, 1)] * 3))(rows)

    found, expected = (
        jax.jit(partial(jax.jvp, partial(matrix, observed)))((np.array([0.5, 0.4, 2.0]),), (np.ones(3),))
        for observed in (partial(_ByPairsOfRuns, entries=1.0 * entries), ObservedKernel)
    )
    close(np.array(found), np.array(expected))


@pytest.mark.slow
def test_the_default_matches_the_gradients_and_gains_from_them():
    model, truth = js.gradients.fit(X, Y, G), base_function(X_NEW)
    close(jax.jit(jax.vmap(jax.grad(js.predict_mean, 1), (None, 0)))(model, X), G, 1e-4)
    prediction = js.predict(model, X_NEW)
    assert error(prediction.mean, truth) < 0.2 * error(js.predict_mean(js.kriging.fit(X, Y), X_NEW), truth)
    assert coverage(prediction, truth) > 0.85 and "Gradient-enhanced kriging: 15 runs" in str(model)
    assert js.propose(model, [(0, 1)] * 2, key=jax.random.key(0)).shape == (1, 2)

    scale, rows = np.array([1e-6, 1e6]), np.r_[14:-1:-1, 3]
    moved = js.gradients.fit((X * scale)[rows], 1e-12 * Y[rows], (1e-12 * G / scale)[rows])
    close(1e12 * js.predict_mean(moved, X_NEW * scale), prediction.mean, 1e-3)


@pytest.mark.slow
def test_jit_vmap_and_grad():
    def output(gradients):
        model = js.gradients.fit(X[:6], Y[:6], gradients, js.kernels.matern(2.5), tol=1e-12)
        return js.predict_mean(model, X_NEW[0])

    direction = np.random.default_rng(0).normal(size=(6, 2))
    batch = G[:6] + 1 + np.array([0, 1e-3, -1e-3, np.nan])[:, None, None] * direction
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(output)))(batch)
    close(np.vdot(gradients[0], direction), (values[1] - values[2]) / 2e-3, 1e-4)
    assert np.isnan(values[3])


def kinked(h):
    return jnp.exp(-jnp.abs(h).sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [
        js.kernels.matern(0.5, 1.0),
        js.kernels.power_exponential(1.0, [2, 1.9]),
        js.kernels.custom(kinked, 1.0),
    ],
    ids=lambda kernel: kernel.name,
)
def test_a_kernel_too_rough_is_refused(kernel):
    with pytest.raises(ValueError, match="too rough"):
        js.gradients.fit(X, Y, G, kernel)


def test_bad_gradients_are_named():
    with pytest.raises(ValueError, match=r"\(2, 15\).*\(15, 2\)"):
        js.gradients.fit(X, Y, G.T)
    with pytest.raises(ValueError, match="row 0.*gradient_mask="):
        js.gradients.fit(X, Y, np.r_[[[np.nan, 0]], G[1:]])
    with pytest.raises(ValueError, match="limit of 10,000"):
        js.gradients.fit(np.zeros((600, 20)), np.zeros(600), np.zeros((600, 20)))
