"""Kriging against dense textbook formulas, and its estimators against SciPy's optimiser."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import (
    X_NEW,
    X,
    Y,
    base_function,
    close,
    dense_kriging,
    error,
    halton,
    linear_terms,
    matern52,
    slope,
)
from scipy import optimize, stats

import jaxsurr as js

THETA = np.array([0.5, 0.9])
KERNEL, LINE = js.kernels.matern(2.5, THETA), js.bases.monomial(1)
NOISE = np.resize([1e-8, 0.08], 15)


def held(x=X, y=Y, noise=NOISE, **options):
    return js.kriging.fit(x, y, KERNEL, LINE, noise=noise, sigma2=2.0, **options)


def test_prediction_with_alternating_noise_matches_the_dense_formula():
    mean, cov = dense_kriging(X, Y, X_NEW, THETA, 2.0, NOISE)
    prediction = js.predict(held(), X_NEW, full_cov=True)
    close(prediction.mean, mean)
    close(prediction.cov, cov)
    close(prediction.var, np.diag(cov))
    close(prediction.interval(0.9), stats.norm.interval(0.9, mean, np.sqrt(np.diag(cov))))
    close(js.predict_mean(held(), X_NEW), mean)
    close(js.predict(held(), X_NEW, noisy=True).var, np.diag(cov) + NOISE.mean())
    close(js.predict_mean(held(), X)[::2], Y[::2], 1e-6)
    close(held().noise, NOISE)


@pytest.mark.parametrize("folds", [None, 4, list("abc" * 5)])
def test_cross_validation_matches_refitting(folds):
    labels = np.arange(15) if folds is None else np.arange(15) % 4 if folds == 4 else np.array(folds)
    found = js.loo(held(), noisy=True) if folds is None else js.kfold(held(), folds, noisy=True)
    for out in (labels == label for label in set(labels)):
        mean, cov = dense_kriging(X[~out], Y[~out], X[out], THETA, 2.0, NOISE[~out])
        close(np.asarray(found.mean)[out], mean)
        close(np.asarray(found.var)[out], np.diag(cov) + NOISE[out])


@pytest.mark.parametrize(("first", "total"), [(15, 20), (38, 43)])
def test_update_matches_the_dense_formula_on_all_runs(first, total):
    x = halton(total)
    y, noise = base_function(x), np.resize(NOISE, total)
    model = js.update(
        held(x[:first], y[:first], noise[:first]), x[first:-1], y[first:-1], noise=noise[first:-1]
    )
    model = js.update(model, x[-1], y[-1], noise=noise[-1])
    mean, cov = dense_kriging(x, y, X_NEW, THETA, 2.0, noise)
    close(js.predict(model, X_NEW).mean, mean)
    close(js.predict(model, X_NEW).var, np.diag(cov))
    close(model.x, x)
    assert js.loo(model).mean.shape == (total,)


def test_update_checks_the_new_runs():
    model = js.kriging.fit(X, Y)
    close(js.predict_mean(js.update(model, X[3], Y[3]), X_NEW), js.predict_mean(model, X_NEW))
    with pytest.raises(ValueError, match="rows 3 and 15"):
        js.update(model, X[3], Y[3] + 0.1)
    with pytest.raises(ValueError, match="need noise="):
        js.update(held(), X[3], Y[3])


def test_one_known_noise_level_carries_over_to_new_runs():
    model = js.update(held(X[:-1], Y[:-1], 0.05), X[-1], Y[-1])
    close(js.predict_mean(model, X_NEW), dense_kriging(X, Y, X_NEW, THETA, 2.0, 0.05)[0])


def wave(point):
    return [1.0, jnp.sin(5 * point[0])]


@pytest.mark.parametrize(
    ("trend", "terms"),
    [(None, lambda x: x[:, :0]), (wave, lambda x: np.c_[x[:, 0] ** 0, np.sin(5 * x[:, 0])])],
)
def test_no_trend_and_a_function_as_trend(trend, terms):
    model = js.kriging.fit(X, Y, KERNEL, trend)
    f, inverse = terms(X), np.linalg.inv(matern52(X, X, THETA))
    beta = np.linalg.solve(f.T @ inverse @ f, f.T @ inverse @ Y)
    sigma2 = (Y - f @ beta) @ inverse @ (Y - f @ beta) / (15 - len(beta))
    mean, cov = dense_kriging(X, Y, X_NEW, THETA, sigma2, terms=terms)
    np.testing.assert_allclose(model.beta, beta)
    close(js.predict(model, X_NEW).mean, mean)
    close(js.predict(model, X_NEW).var, np.diag(cov))


def test_a_gaussian_prior_on_beta_is_a_process_with_a_larger_covariance():
    mean, cov = np.array([1.0, -2.0, 0.5]), np.array([[2.0, 0.3, 0], [0.3, 1.0, 0], [0, 0, 0.1]])

    def joint(a, b, sigma2):
        return sigma2 * matern52(a, b, THETA) + linear_terms(a) @ cov @ linear_terms(b).T

    def loss(sigma2):
        return -stats.multivariate_normal(linear_terms(X) @ mean, joint(X, X, sigma2)).logpdf(Y)

    model = js.kriging.fit(X, Y, KERNEL, LINE, beta_prior=(mean, cov), tol=1e-12)
    sigma2 = float(model.sigma2)
    close(sigma2, optimize.minimize_scalar(loss, bounds=(0.01, 100), options={"xatol": 1e-9}).x, 1e-5)
    close(js.objectives.ml(KERNEL, X, Y, trend=LINE, sigma2=0.7, beta_prior=(mean, cov)), loss(0.7))
    gain = np.linalg.solve(joint(X, X, sigma2), joint(X, X_NEW, sigma2)).T
    prediction = js.predict(model, X_NEW)
    close(prediction.mean, linear_terms(X_NEW) @ mean + gain @ (Y - linear_terms(X) @ mean))
    close(prediction.var, np.diag(joint(X_NEW, X_NEW, sigma2) - gain @ joint(X, X_NEW, sigma2)))


def dense_objective(name, theta, x=X, y=Y):
    n, f, r = len(y), linear_terms(x), matern52(x, x, theta)
    if name == "cv":
        others = ~np.eye(n, dtype=bool)
        return np.mean([(dense_kriging(x[o], y[o], x[~o], theta, 1.0)[0] - y[~o]) ** 2 for o in others])
    gram = f.T @ np.linalg.solve(r, f)
    e = y - f @ np.linalg.solve(gram, f.T @ np.linalg.solve(r, y))
    m = n if name == "ml" else n - 3
    value = (m * np.log(2 * np.pi * e @ np.linalg.solve(r, e) / m) + m + np.linalg.slogdet(r)[1]) / 2
    value += 0 if name == "ml" else np.linalg.slogdet(gram)[1] / 2
    return value + (
        np.sum(np.log(theta / (np.ptp(x, axis=0) * np.sqrt(2))) ** 2) / 8 if name == "posterior" else 0
    )


@pytest.mark.parametrize("name", ["ml", "reml", "cv", "posterior"])
def test_objective_its_gradient_and_its_minimum(name):
    def public(theta, x, y):
        return getattr(js.objectives, name)(js.kernels.matern(2.5, theta), x, y, trend=LINE)

    value, gradients = jax.jit(jax.value_and_grad(public, (0, 1, 2)))(THETA, X, Y)
    close(value, dense_objective(name, THETA))
    moves = [np.random.default_rng(2).normal(size=part.shape) for part in gradients]

    def moved(s):
        return dense_objective(
            name, *(part + s * move for part, move in zip((THETA, X, Y), moves, strict=True))
        )

    close(sum(map(np.vdot, gradients, moves)), slope(moved, 0.0, 1.0, 1e-6), 1e-6)

    y = Y + np.abs(X[:, 0] - X[:, 1])  # for a smoother y, the best lengths are infinite
    model = js.kriging.fit(X, y, trend=LINE, objective=name, tol=1e-12)
    theta = np.asarray(model.kernel.theta)
    best = optimize.minimize(
        lambda t: dense_objective(name, np.exp(t), X, y), np.log(theta) + 0.1, method="Nelder-Mead", tol=1e-6
    )
    close(theta, np.exp(best.x), 1e-3)


def near_a_third(kernel):
    return -0.5 * jnp.sum((jnp.log(3 * kernel.theta) / 0.001) ** 2)


def test_a_users_prior_replaces_the_default():
    close(js.kriging.fit(X, Y, prior=near_a_third).kernel.theta, [1 / 3, 1 / 3], 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", [optax.adam(0.1), optax.lbfgs()], ids=["adam", "lbfgs"])
def test_any_optax_optimiser_finds_the_same_lengths(optimizer):
    model = js.kriging.fit(X, Y, optimizer=optimizer, tol=1e-9)
    assert model.status.converged
    close(model.kernel.theta, js.kriging.fit(X, Y, tol=1e-12).kernel.theta, 1e-3)


def own_matern(h):
    a = jnp.sqrt(5 * jnp.sum(h**2))
    return (1 + a + a**2 / 3) * jnp.exp(-a)


def rational_quadratic(h, alpha):
    return (1 + jnp.sum(h**2) / alpha) ** -alpha


def test_a_users_matern_fits_as_the_built_in_one_does():
    own = js.kriging.fit(X, Y, js.kernels.custom(own_matern))
    close(js.predict_mean(own, X_NEW), js.predict_mean(js.kriging.fit(X, Y), X_NEW), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [js.kernels.cubic(), js.kernels.power_exponential(), js.kernels.custom(rational_quadratic, alpha=None)],
    ids=lambda kernel: kernel.name,
)
def test_other_kernels_fit_and_interpolate(kernel):
    model = js.kriging.fit(X, Y, kernel)
    assert model.status.converged and kernel.name in str(model)
    close(js.predict_mean(model, X), Y, 1e-6)
    assert error(js.predict_mean(model, X_NEW), base_function(X_NEW)) < 0.1


@pytest.mark.slow
def test_weights_and_warping_find_additive_structure():
    def function(x):
        return np.exp(-4 * x[:, 0]) + np.sin(7 * x[:, 1]) + np.cos(6 * x[:, 2])

    x, x_new = halton(40, 3), np.random.default_rng(3).random((200, 3))
    plain = js.kriging.fit(x, function(x))
    model = js.kriging.fit(
        x, function(x), js.kernels.warped(js.kernels.weighted_product(js.kernels.gaussian()))
    )
    errors = [error(js.predict_mean(each, x_new), function(x_new)) for each in (model, plain)]
    assert errors[0] < 0.05 * errors[1]
    assert (model.kernel.weight < 0.1).all()


def not_positive_definite(h):
    return 1 + jnp.sum(h**2)


def test_the_status_tells_how_the_search_went():
    model = js.kriging.fit(X, Y)
    assert model.status.converged and not model.status.active_bounds and 0 < model.status.jitter < 1e-12
    assert all(word in str(model) for word in ("15 runs", "Matérn 5/2", "converged", "theta", "jitter"))
    cut_short = js.kriging.fit(X, Y, max_evaluations=4)
    assert cut_short.status.ok and not cut_short.status.converged and "before converging" in str(cut_short)
    one_input = js.kriging.fit(X, np.sin(9 * X[:, 0]), trend=LINE, objective="ml", tol=0.0)
    assert one_input.status.active_bounds == {"theta[1]": "upper"}
    with pytest.raises(ValueError, match="positive definite"):
        js.kriging.fit(X, Y, js.kernels.custom(not_positive_definite, 1.0))


def test_derivatives_of_the_factors_match_those_of_jax():
    a, move = np.random.default_rng(0).normal(size=(2, 6, 3))

    def factors(a, cholesky, qr):
        return jnp.concatenate([cholesky(a.T @ a), *qr(a)])

    own, theirs = (partial(factors, cholesky=m.cholesky, qr=m.qr) for m in (js.factors, jnp.linalg))
    close(jax.jit(jax.hessian(own))(a), jax.jit(jax.hessian(theirs))(a))
    close(jax.jit(jax.vmap(jax.jacrev(own)))(np.stack([a, move]))[1], jax.jit(jax.jacfwd(theirs))(move))


def test_the_blocked_inverse_matches_numpy():
    x = halton(431)
    matrix = matern52(x, x, 0.05)
    close(jax.jit(js.factors.inverse)(np.linalg.cholesky(matrix)), np.linalg.inv(matrix))
