"""The objectives, the BLUP and its MSE on plain arrays, against dense formulas and SciPy's densities."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, close, dense_kriging, linear_terms, matern52, slope
from scipy import linalg, stats

import jaxsurr as js

THETA = np.array([0.4, 0.9])
R, F = matern52(X, X, THETA), linear_terms(X)
BETA = np.linalg.solve(F.T @ np.linalg.solve(R, F), F.T @ np.linalg.solve(R, Y))
SQUARES = (Y - F @ BETA) @ np.linalg.solve(R, Y - F @ BETA)
OBJECTIVES = "ml", "reml", "cv"


@pytest.mark.parametrize("sigma2", [None, 2.0])
def test_the_likelihoods_are_those_of_the_data_and_of_their_contrasts(sigma2):
    density = stats.multivariate_normal.logpdf
    close(js.gls.ml(R, F, Y, sigma2=sigma2), -density(Y, F @ BETA, (sigma2 or SQUARES / 15) * R))
    contrasts = linalg.null_space(F.T).T
    restricted = -density(contrasts @ Y, cov=(sigma2 or SQUARES / 12) * contrasts @ R @ contrasts.T)
    close(js.gls.reml(R, F, Y, sigma2=sigma2), restricted + np.linalg.slogdet(F.T @ F)[1] / 2)
    close([js.gls.sigma2(R, F, Y, "ml"), js.gls.sigma2(R, F, Y)], [SQUARES / 15, SQUARES / 12])


def test_cross_validation_is_leaving_each_run_out():
    found = [dense_kriging(np.delete(X, i, 0), np.delete(Y, i), X[[i]], THETA, 1.0) for i in range(15)]
    squares = (Y - [mean[0] for mean, _ in found]) ** 2
    close(js.gls.cv(R, F, Y), squares.mean())
    close(js.gls.sigma2(R, F, Y, "cv"), np.mean(squares / [mse[0, 0] for _, mse in found]))


def test_the_blup_and_its_mse():
    kernel, basis = js.kernels.matern(2.5, THETA), js.bases.monomial(1)
    system, r, f = js.gls.factorise(kernel(X), basis(X), Y), kernel(X_NEW, X), basis(X_NEW)
    mean, covariance = dense_kriging(X, Y, X_NEW, THETA, 1.0)
    close(system.mean(r, f), mean)
    close(system.mse(r, f), np.diag(covariance))
    close(jax.vmap(system.mse)(r, f), np.diag(covariance))
    close(js.gls.factorise(3 * R, F, Y).mse(3 * r, f, prior=3.0), 3 * np.diag(covariance))
    at_runs = system.mse(kernel(X, X), F)
    assert at_runs.min() >= 0 and at_runs.max() < 1e-13


def test_a_zero_mean_needs_no_basis():
    system, r = js.gls.factorise(R.tolist(), None, pd.Series(Y)), matern52(X_NEW, X, THETA)
    close(system.mean(r), r @ np.linalg.solve(R, Y))
    close(system.mse(r), 1 - np.sum(r.T * np.linalg.solve(R, r.T), 0))
    close(js.gls.reml(R, None, Y, sigma2=1.0), -stats.multivariate_normal.logpdf(Y, cov=R))


@pytest.mark.parametrize("name", OBJECTIVES)
def test_an_objective_agrees_with_its_checked_form_and_has_the_right_gradient(name):
    def objective(data):
        x, y, theta = data[:15, :2], data[:15, 2], data[15, :2]
        return getattr(js.gls, name)(js.kernels.matern(2.5, theta)(x), js.bases.monomial(1)(x), y)

    data = np.r_[np.c_[X, Y], [[*THETA, 0]]]
    checked = getattr(js.objectives, name)(js.kernels.matern(2.5, THETA), X, Y, trend=js.bases.monomial(1))
    close(objective(data), checked, 1e-8)
    direction = np.random.default_rng(0).normal(size=data.shape)
    gradients = jax.jit(jax.vmap(jax.grad(objective)))(np.stack([data, 2 * data]))
    close(np.vdot(gradients[1], direction), slope(objective, 2 * data, direction), 1e-6)


def test_the_units_of_y_only_shift_the_objectives():
    close(js.gls.reml(R, F, 1e-20 * Y), js.gls.reml(R, F, Y) + 12 * np.log(1e-20))
    close(js.gls.cv(R, F, 1e-20 * Y), 1e-40 * js.gls.cv(R, F, Y))


def test_the_blocks_compile_once_for_all_parameters(compilations):
    def evaluate(theta):
        kernel = js.kernels.matern(1.5, theta, "product") * js.kernels.periodic(theta, 2.0)
        matrix, terms = kernel(X), js.bases.legendre(2, domain=(0, theta))(X)
        return js.gls.reml(matrix, terms, Y), js.gls.factorise(matrix, terms, Y).mse(matrix, terms)

    evaluate(0.5)
    compilations.clear()
    evaluate(0.7)
    assert not compilations


@pytest.mark.parametrize("function", [js.gls.ml, js.gls.reml, js.gls.cv, js.gls.sigma2, js.gls.factorise])
@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ((R, F.T, Y), r"\(15, 15\), \(3, 15\) and \(15,\)"),
        ((R, F, Y[:, None]), r"\(n,\); got .* \(15, 1\)"),
        ((R, F, np.where(Y > 1, np.nan, Y)), "y holds NaN"),
        ((np.ones((15, 15)), F, Y), "not positive definite.*jitter"),
        ((R, F * [1, 1, 0], Y), "independent columns"),
        ((R, np.c_[F, F @ [0.3, 1.7, -2.1]], Y), "independent columns"),
        ((R[:2, :2], F[:2], Y[:2]), "3 columns for 2 rows|independent columns"),
    ],
)
def test_bad_arrays_are_named(function, arrays, message):
    with pytest.raises(ValueError, match=message):
        function(*arrays)


def test_a_failure_is_nan_in_compiled_code_and_transposed_points_are_refused():
    assert np.isnan(jax.jit(js.gls.reml)(jnp.ones((15, 15)), F, Y))
    with pytest.raises(ValueError, match=r"kernel\(x_new, x\).*\(15, 200\)"):
        js.gls.factorise(R, F, Y).mse(matern52(X, X_NEW, THETA), linear_terms(X_NEW))


@pytest.mark.parametrize("block", [js.bases.monomial(2), js.bases.custom(jnp.sin), js.kernels.gaussian(1.0)])
def test_one_traced_point_is_not_taken_for_values_of_one_input(block):
    with pytest.raises(ValueError, match=r"point\[None\]"):
        jax.vmap(block)(X)
    close(block(X[:, 0]), block(X[:, :1]))
    close(block(pd.DataFrame(np.round(9 * X).astype(int))), block(np.round(9 * X)))
