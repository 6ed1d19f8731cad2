"""Fits under jit, vmap and grad, with masks, and in float32."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import X_NEW, X, Y, base_function, close, coverage, error, halton, slope
from tiers import tiered

import jaxsurr as js

both = pytest.mark.parametrize("fit", [js.fit, js.kriging.fit], ids=["fit", "kriging"])


@pytest.mark.parametrize("fit", tiered([js.fit, js.kriging.fit], slow=[js.fit]))
def test_ragged_batches_under_jit_and_vmap(fit):
    x = np.tile(halton(20), (4, 1, 1))
    y, mask = np.tile(base_function(x[0]), (4, 1)), np.arange(20) < np.array([[15], [20], [20], [1]])
    x[0, 15:], y[0, 15:], y[2, 7] = np.nan, np.inf, np.nan
    models = jax.jit(jax.vmap(lambda x, y, mask: fit(x, y, mask=mask)))(x, y, mask)
    found = jax.jit(jax.vmap(lambda model: js.predict(model, X_NEW)))(models)

    for index, n in enumerate([15, 20]):
        expected = js.predict(fit(x[index, :n], y[index, :n]), X_NEW)
        close(found.mean[index], expected.mean, 5e-4)
        close(found.std[index], expected.std, 0.1)
    assert models.status.ok.tolist() == [True, True, False, False]
    assert np.isnan(found.mean[2:]).all() and np.isnan(found.var[2:]).all()
    assert "NaN" in str(jax.tree.map(lambda leaf: leaf[2], models))
    with pytest.raises(ValueError, match="batch of models"):
        js.predict(models, X_NEW)


def rough_data():
    """Runs that leave the likelihood well conditioned, so that finite differences can be trusted."""
    return np.c_[X, Y + np.abs(X[:, 0] - 0.6) + np.abs(X[:, 1] - 0.3)]


@pytest.mark.parametrize(
    "fit",
    [
        pytest.param(js.fit, marks=pytest.mark.slow),
        js.kriging.fit,
        pytest.param(
            partial(js.kriging.fit, objective="cv", trend=js.bases.monomial(1), starts=1),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            partial(js.kriging.fit, kernel=js.kernels.gaussian(), objective="reml", noise=None, starts=1),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["fit", "kriging", "cv", "estimated noise"],
)
def test_grad_through_the_fit_includes_the_response_of_theta(fit):
    @jax.jit
    @jax.value_and_grad
    def output(data):
        prediction = js.predict(fit(data[:, :2], data[:, 2], tol=1e-13), X_NEW[:5])
        return jnp.sum(prediction.mean + prediction.std)

    data = rough_data()
    for direction in np.random.default_rng(0).normal(size=(2, 15, 3)):
        expected = slope(lambda data: output(data)[0], data, direction)
        close(np.vdot(output(data)[1], direction), expected, 5e-3)
    assert np.isfinite(output(np.c_[X, np.full(15, 5.0)])[1]).all()


@pytest.mark.slow
def test_forward_mode_through_the_fit_with_a_length_at_its_bound():
    def theta(y):
        return js.kriging.fit(
            X, y, trend=js.bases.monomial(1), objective="ml", tol=0.0, starts=1
        ).kernel.theta

    y, direction = np.sin(9 * X[:, 0]), np.cos(7 * X[:, 0])
    found = jax.jvp(theta, (y,), (direction,))[1]
    assert found[1] == 0
    close(found, slope(theta, y, direction, 1e-3), 1e-3)


def test_grad_in_a_model_and_in_held_parameters():
    def output(parameters):
        model = js.kriging.fit(
            X, Y, js.kernels.matern(2.5, parameters[:2]), noise=parameters[2], sigma2=parameters[3]
        )
        return js.predict(model, X_NEW[0]).std

    parameters, direction = np.array([0.5, 0.8, 0.01, 2.0]), np.array([1.0, -2.0, 0.3, 1.0])
    close(jax.jit(jax.grad(output))(parameters) @ direction, slope(output, parameters, direction), 1e-6)
    gradient = jax.jit(jax.grad(js.predict_mean))(js.kriging.fit(X, Y), X_NEW[0])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_update_and_loo_under_jit():
    def grown(x, y):
        return js.loo(js.update(js.kriging.fit(x[:12], y[:12]), x[12:], y[12:])).mean

    close(jax.jit(grown)(X, Y), grown(X, Y), 1e-6)


@pytest.mark.slow
@both
def test_float32_stays_float32_and_its_intervals_cover(fit):
    x = halton(40)
    model = fit(x, base_function(x), dtype=jnp.float32)
    prediction = js.predict(model, X_NEW)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((model, prediction))} == {"float32"}
    assert error(prediction.mean, base_function(X_NEW)) < 0.02
    assert coverage(prediction, base_function(X_NEW)) > 0.9


def test_kernels_with_the_same_fields_do_not_share_compiled_code():
    evaluate = jax.jit(lambda kernel: kernel(X))
    for kernel in (js.kernels.gaussian(0.5), js.kernels.cubic(0.5), js.kernels.gaussian(0.5)):
        close(evaluate(kernel), kernel(X))


@pytest.mark.cpu_only
def test_no_array_over_pairs_and_inputs():
    x = halton(300, 40)
    for kernel in (
        js.kernels.matern(2.5, np.ones(40)),
        js.kernels.weighted_product(js.kernels.gaussian(1.0), 0.5),
    ):
        gradient = jax.jit(jax.grad(lambda kernel, x: js.objectives.reml(kernel, x, x[:, 0])))
        assert gradient.lower(kernel, x).compile().memory_analysis().temp_size_in_bytes < 15 * 8 * 300**2
