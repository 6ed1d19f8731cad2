"""Sums, products and the further families: against scikit-learn, dense formulas and known truths."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, base_function, close, coverage, error, halton, matern52, slope
from scipy import special
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

import jaxsurr as js

K = js.kernels
T, T_NEW = X[:, :1], X_NEW[:, :1]
ORIGIN = np.zeros((1, 1))


def brownian(a, b):
    return jnp.minimum(a[0], b[0])


def large_matern(a, b, theta):
    r = jnp.sqrt(5 * jnp.sum(((a - b) / theta) ** 2))
    return 1e9 * (1 + r + r * r / 3) * jnp.exp(-r)


PAIRS = {
    "periodic": (K.periodic(0.3, 0.8), theirs.ExpSineSquared(0.8, 0.3)),
    "rational quadratic": (K.rational_quadratic(0.4, 1.5), theirs.RationalQuadratic(0.4, 1.5)),
    "linear": (K.linear(0.5), 4 * theirs.DotProduct(0.5)),
    "Matérn": (K.matern(1.2, 0.3), theirs.Matern(0.3, nu=1.2)),
    "held weights": (
        np.float64(2) * K.matern(1.5, 0.3) + K.linear(1.0) * K.periodic(0.3, 0.8) * 0.5,
        2 * theirs.Matern(0.3, nu=1.5) + 0.5 * theirs.DotProduct(1.0) * theirs.ExpSineSquared(0.8, 0.3),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PAIRS)
def test_matrices_and_predictions_are_scikit_learn_s(name):
    kernel, other = PAIRS[name]
    close(kernel(T), other(T), 1e-12)
    close(kernel(T_NEW, T), other(T_NEW, T), 1e-12)
    close(kernel.diagonal(T_NEW), other.diag(T_NEW), 1e-12)
    regressor = GaussianProcessRegressor(other, alpha=0.01, optimizer=None).fit(T, Y)
    mean, std = regressor.predict(T_NEW, return_std=True)
    prediction = js.predict(js.kriging.fit(T, Y, kernel, None, noise=0.01, sigma2=1.0), T_NEW)
    close(prediction.mean, mean, 1e-8)
    close(prediction.std, std, 1e-8)
    value = js.objectives.ml(kernel, T, Y, trend=None, noise=0.01, sigma2=1.0)
    close(value, -regressor.log_marginal_likelihood_value_)


def test_a_sum_is_the_sum_and_columns_go_by_number_or_name():
    first, second = matern52(X[:, :1], X[:, :1], 0.3), matern52(X[:, ::-1], X[:, ::-1], [0.5, 2.0])
    kernel = K.on_columns(K.matern(2.5, 0.3), 0) + K.on_columns(K.matern(2.5, [0.5, 2.0]), [-1, 0])
    close(kernel(X), first + second)
    close((3 * kernel * kernel + kernel)(X), 3 * (first + second) ** 2 + first + second)
    table = pd.DataFrame(X, columns=["span", "chord"])
    named = K.on_columns(K.on_columns(K.matern(2.5, 0.3), "span"), ["chord", "span"])
    close(named(table, table[["chord", "span"]]), first)
    close(js.objectives.reml(named, table, Y), js.gls.reml(first, np.ones((15, 1)), Y), 1e-6)


def bessel(nu, distance):
    a = np.sqrt(2 * nu) * distance
    return 2 ** (1 - nu) / special.gamma(nu) * a**nu * special.kv(nu, a)


@pytest.mark.parametrize("nu", [0.3, 0.5, 0.77, 1.0, 1.5, 2.0, 3.3, 5.0, 8.0, 25.0])
def test_the_matern_of_any_smoothness_and_its_derivatives_are_scipy_s(nu):
    distance = np.geomspace(1e-9, 200, 3000)
    values, in_nu = jax.jvp(lambda nu: K.matern(nu, 1.0)(distance[:, None], ORIGIN)[:, 0], (nu,), (1.0,))
    close(values, bessel(nu, distance), 1e-12)
    close(in_nu, slope(lambda nu: bessel(nu, distance), nu, 1.0, 1e-4 * nu), 1e-6)
    a = np.sqrt(2 * nu) * distance
    expected = -np.sqrt(2 * nu) * 2 ** (1 - nu) / special.gamma(nu) * a**nu * special.kv(nu - 1, a)
    found = jax.grad(lambda x: K.matern(nu + 1e-14, 1.0)(x, ORIGIN).sum())(distance[:, None])[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["radial", "product"])
def test_the_matern_at_zero_distance(form):
    hessian = jax.hessian(lambda x: K.matern(2.2, 1.0, form)(x[None], X[:1])[0, 0])(X[0])
    close(hessian, -2.2 / 1.2 * np.eye(2), 1e-10)
    repeated = np.r_[X, X[:1]]
    value, gradient = jax.value_and_grad(lambda k: k(repeated)[0, -1])(K.matern(0.4, 1.0, form))
    assert value == 1 and jax.tree.leaves(gradient) == [0, 0]


@pytest.mark.slow
def test_the_smoothness_of_a_drawn_response_is_found():
    x = halton(200, 1)
    for nu in 0.7, 2.0:
        y = js.draws.prior(K.matern(nu, 0.2), x, key=jax.random.key(0))[0]
        model = js.kriging.fit(x, y, K.matern(None), objective="reml", starts=1)
        assert abs(np.log(model.kernel.nu / nu)) < 0.25 and model.status.converged


@pytest.mark.slow
def test_a_sum_s_weights_minimise_the_objective_and_find_additive_structure():
    parts = [K.on_columns(K.matern(2.5), column) for column in (0, 1)]
    model = js.kriging.fit(X, Y, parts[0] + parts[1], objective="reml", tol=1e-12, starts=1)
    weights, (first, second) = model.kernel.weights, model.kernel.parts

    def objective(log_ratio):
        return js.objectives.reml(1.0 * first + np.exp(log_ratio) * second, X, Y)

    best = np.log(weights[1] / weights[0])
    assert objective(best) < min(objective(best - 0.05), objective(best + 0.05))
    close(weights.sum(), 1)
    errors = [
        error(js.predict_mean(each, X_NEW), base_function(X_NEW)) for each in (model, js.kriging.fit(X, Y))
    ]
    assert errors[0] < 0.5 * errors[1] and "weights[1]" in str(model)
    held = js.kriging.fit(X, Y, model.kernel, objective="reml")
    assert held.status.evaluations == 0
    close(js.predict_mean(held, X_NEW), js.predict_mean(model, X_NEW), 1e-6)


@pytest.mark.long
def test_two_like_parts_take_different_scales():
    x = halton(80, 1)
    y = 5 * np.sin(3 * x[:, 0]) + js.draws.prior(K.matern(2.5, 0.02), x, key=jax.random.key(1), sigma2=0.1)[0]
    kernel = js.kriging.fit(x, y, K.matern(2.5) + K.matern(2.5)).kernel
    short, long = sorted(float(part.theta[0]) for part in kernel.parts)
    assert 0.01 < short < 0.04 and long > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_the_period_is_found(noise):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = 1e3 + 50 * (rng.random(80) if seed % 2 else np.linspace(0, 1, 80))
        period, sizes, phases = 50 / rng.uniform(2, 12), rng.uniform(0.3, 1, 2), rng.uniform(0, 7, 2)
        angle = 2 * np.pi * x / period
        y = sizes[0] * np.sin(angle + phases[0]) + sizes[1] * np.sin(2 * angle + phases[1])
        y += noise * rng.normal(size=80)
        model = js.kriging.fit(x, y, K.periodic(), noise=None if noise else 0.0)
        close(model.kernel.period, [period], 0.02 if noise else 1e-5)


@pytest.mark.slow
def test_a_season_on_a_drift_is_carried_beyond_the_runs():
    def response(x):
        return np.exp(np.sin(2 * np.pi * x[:, 1] / 0.17)) + 8 * x[:, 1] + 3 * np.cos(3 * x[:, 0])

    x, later = halton(80), X_NEW * [1, 0.3] + [0, 1]
    model = js.kriging.fit(x, response(x), K.matern(2.5) + K.on_columns(K.periodic(), 1))
    close(model.kernel.parts[1].base.period, [0.17], 1e-3)
    assert error(js.predict_mean(model, later), response(later)) < 0.05


@pytest.mark.long
def test_a_function_s_scale_and_square_root_do_not_matter():
    own = js.kriging.fit(X, Y, K.function(large_matern, theta=None), noise=None, tol=1e-12)
    built_in = js.kriging.fit(X, Y, noise=None, tol=1e-12)
    close(own.kernel.parameters["theta"], built_in.kernel.theta, 1e-4)
    close(1e9 * own.sigma2, built_in.sigma2, 1e-3)
    close(js.predict(own, X_NEW).std, js.predict(built_in, X_NEW).std, 1e-3)


def test_brownian_motion_interpolates_by_straight_lines():
    x, y = np.array([0.0, 1, 3, 4]), np.array([2.0, -1, 0, 5])
    prediction = js.predict(js.kriging.fit(x, y, K.function(brownian), sigma2=1.0), [0.5, 2.0, 6.0])
    close(prediction.mean, [0.5, -0.5, 5])
    close(prediction.var, [0.25, 0.5, 2])


def mixed():
    return K.linear() + K.on_columns(K.periodic(), "a") * K.on_columns(K.matern(None), "b")


def wave(x):
    return np.sin(2 * np.pi * x[:, 0] / 0.4) * (1 + x[:, 1] ** 2) + x[:, 0]


@pytest.mark.long
@pytest.mark.parametrize("name", ["outputs", "many", "gradients", "vecchia", "multifidelity", "float32"])
def test_every_model_takes_a_combined_kernel(name):
    x = pd.DataFrame(halton(300 if name == "vecchia" else 40), columns=["a", "b"])
    y, slopes = wave(x.values), np.transpose([slope(wave, x.values, axis) for axis in np.eye(2)])
    model = {
        "outputs": lambda: js.kriging.fit(x, np.c_[y, 3 - y], mixed()),
        "many": lambda: js.many.fit(x.values, [y, 3 - y], kernel=mixed().for_names(("a", "b"))),
        "gradients": lambda: js.gradients.fit(x, y, slopes, mixed()),
        "vecchia": lambda: js.vecchia.fit(x, y, mixed(), anchors=0, neighbours=40),
        "multifidelity": lambda: js.multifidelity.fit([x, x], [x["b"] ** 3, y], mixed()),
        "float32": lambda: js.kriging.fit(x, y, mixed(), dtype=jnp.float32),
    }[name]()
    prediction = jax.tree.map(lambda leaf: leaf.reshape(200, -1)[:, 0], js.predict(model, X_NEW))
    assert error(prediction.mean, wave(X_NEW)) < 0.02 and coverage(prediction, wave(X_NEW)) > 0.8


@pytest.mark.slow
def test_a_classifier_finds_a_period():
    x, later = 10 * halton(80, 1), 10 + 3 * T_NEW
    model = js.classification.fit(x, np.sin(2 * np.pi * x[:, 0] / 1.3) > 0, K.periodic() + K.linear())
    assert (
        np.mean(js.classification.predict(model, later) == (np.sin(2 * np.pi * later[:, 0] / 1.3) > 0)) > 0.9
    )


@pytest.mark.long
def test_grad_passes_through_the_estimates_of_weights_and_smoothness():
    @jax.jit
    @jax.value_and_grad
    def output(y):
        model = js.kriging.fit(X, y, K.matern(None) + K.linear(), tol=1e-13)
        return js.predict(model, X_NEW[:5]).interval()[1].sum()

    y, direction = Y + np.abs(X[:, 0] - 0.6), np.cos(40 * X[:, 0])
    close(output(y)[1] @ direction, slope(lambda y: output(y)[0], y, direction), 1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: K.gaussian() + 1, "only a kernel can be added"),
        (lambda: -1 * K.gaussian(), "weight must be"),
        (lambda: (K.gaussian(1.0) + K.periodic(1.0))(X), r"no parts\[1\].smoothness yet"),
        (lambda: K.on_columns(K.gaussian(), [0, 0]), "each given once"),
        (lambda: K.on_columns(K.gaussian(1.0), 2)(X), r"columns \[2\], but the data have 2 inputs"),
        (lambda: js.kriging.fit(X, Y, K.on_columns(K.gaussian(), "span")), r"\['span'\], but the inputs"),
        (lambda: K.gaussian([1.0, 2.0])(T), r"theta has shape \(2,\), but the data have 1"),
        (lambda: K.function(lambda a, b: a * b)(X), "one number"),
        (lambda: K.periodic(0.0), "period must be"),
        (lambda: K.rational_quadratic(alpha=[1, 2]), "alpha must be one finite number in"),
    ],
)
def test_bad_kernels_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
