"""What `js.fit` finds by itself. Most tests share the compilation for 80 rows of 4 inputs."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import base_function, branin, close, coverage, error, halton

import jaxsurr as js
from jaxsurr._jax import threads
from jaxsurr.ensemble.members import MemberKernel

X, X_NEW = halton(80, 4), np.random.default_rng(0).random((1000, 4))
NOISE = np.random.default_rng(1).normal(size=1080)


def additive(x):
    return np.sin(7 * x[:, 0]) + np.cos(5 * x[:, 1]) + 2 * np.abs(x[:, 2] - 0.4)


def power_law(x):
    return (0.2 + x[:, 0]) ** 2 * (0.5 + x[:, 1]) ** -1.5 * (1 + x[:, 2]) * np.sqrt(0.3 + x[:, 3])


def ridge(x):
    return np.sin(4 * x @ [1, -0.8, 0.6, 0.5])


def floored(x):
    return np.maximum(x[:, 0] + x[:, 1] * x[:, 2] - 0.7, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "ratio"), [(additive, 0.4), (power_law, 0.1), (ridge, 0.1), (floored, 1.0)]
)
def test_it_finds_structure_that_plain_kriging_misses(function, ratio):
    model, truth = js.fit(X, function(X)), function(X_NEW)
    prediction, plain = js.predict(model, X_NEW), js.predict(js.kriging.fit(X, function(X)), X_NEW)
    assert error(prediction.mean, truth) < ratio * error(plain.mean, truth)
    assert coverage(prediction, truth) > 0.85
    assert model.noise == 0 and model.status.converged
    close(js.predict_mean(model, X), function(X), 1e-4)
    close(js.predict_mean(model, X_NEW), prediction.mean)
    close(model.weights.sum(), 1)


@pytest.mark.slow
@pytest.mark.parametrize("function", [base_function, branin, lambda x: np.exp(x[:, 0]) / (0.3 + x.sum(1))])
def test_runs_that_add_nothing_do_not_narrow_the_intervals(function):
    cluster = np.r_[halton(16), 0.4 + 0.01 * halton(64)]
    # Branin has 2.4 waves along its first input, which five levels cannot tell from a slow one.
    levels = [7, 11] if function is branin else [5, 16]
    for x in cluster, np.asarray(js.designs.grid([(0, 1)] * 2, levels)):
        prediction = js.predict(js.fit(np.c_[x, 0 * x], function(x)), X_NEW * [1, 1, 0, 0])
        assert coverage(prediction, function(X_NEW[:, :2])) > 0.85


def test_it_finds_noise_unless_told_that_there_is_none():
    y = additive(X) + 0.2 * NOISE[:80]
    model = js.fit(X, y)
    assert 0.15 < np.sqrt(model.noise) < 0.25 and "found" in str(model)
    assert error(js.predict_mean(model, X), additive(X)) < 0.7 * error(y, additive(X))
    assert 0.92 < coverage(js.predict(model, X_NEW, noisy=True), additive(X_NEW) + 0.2 * NOISE[80:]) < 0.995
    assert coverage(js.loo(model, noisy=True), y) > 0.9
    close(js.predict_mean(js.fit(X, y, noise=0.0), X), y, 1e-6)


@pytest.mark.slow
def test_known_noise_by_row():
    x, noise = X[:40, :2], np.resize([1e-10, 0.08], 40)
    y = base_function(x) + np.sqrt(noise) * NOISE[:40]
    model, points = js.fit(x, y, noise=noise), X_NEW[:200, :2]
    mean = np.asarray(js.predict_mean(model, x))
    close(mean[::2], y[::2], 1e-4)
    assert error(mean[1::2], base_function(x)[1::2]) < 0.5 * error(y[1::2], base_function(x)[1::2])
    close(
        js.predict(model, points, noisy=True).var - js.predict(model, points).var, np.full(200, noise.mean())
    )
    close(model.noise, noise.mean())


def test_the_summary_names_what_matters():
    model = js.fit(pd.DataFrame(X, columns=["span", "chord", "twist", "paint"]), X @ [1, 3, 2, 0])
    close(model.importance, np.array([1, 9, 4, 0]) / 14, 0.1)
    summary = str(model)
    assert summary.index("chord") < summary.index("twist") < summary.index("span") < summary.index("paint")
    assert all(
        words in summary for words in ("leave-one-out error", "intervals hold", "interpolates", "weight")
    )
    assert "Warning" not in summary


@pytest.mark.parametrize("start", [0, 80, 160])
def test_the_summary_says_when_there_is_nothing_to_learn(start):
    assert "little better than the mean" in str(js.fit(X, NOISE[start : start + 80]))


def test_leave_one_out_errors_foretell_the_test_error():
    ratios = []
    for function in (power_law, ridge, floored, additive):
        model = js.fit(X, function(X))
        held_out = js.loo(model)
        ratios.append(
            error(held_out.mean, function(X)) / error(js.predict_mean(model, X_NEW), function(X_NEW))
        )
    assert 0.5 < np.exp(np.mean(np.log(ratios))) < 3  # they err on the high side
    one_a_fold = js.kfold(model, 80)
    close(one_a_fold.mean, held_out.mean, 1e-6)
    close(one_a_fold.std, held_out.std, 1e-4)


def test_the_full_covariance_is_a_covariance():
    model, points = js.fit(X, additive(X)), np.r_[X_NEW[:30], X_NEW[:1] + 1e-4]
    prediction = js.predict(model, points, full_cov=True)
    close(np.diag(prediction.cov), prediction.var)
    # Another program rounds differently, and each variance is 10⁻⁹ of the terms whose difference it is.
    close(prediction.var, js.predict(model, points).var, 1e-5)
    close(prediction.cov, prediction.cov.T)
    assert np.linalg.eigvalsh(prediction.cov).min() > 0
    assert prediction.cov[0, -1] / (prediction.std[0] * prediction.std[-1]) > 0.99


def test_update_interpolates_new_runs_even_beyond_the_range_of_y():
    x = np.r_[X_NEW[:39], [[1.2, -0.05, 1, 1]]]
    model = js.fit(X, power_law(X))
    grown = js.update(model, x, power_law(x))
    assert power_law(x).max() > 1.5 * power_law(X).max()
    close(js.predict_mean(grown, np.r_[X, x]), power_law(np.r_[X, x]), 1e-4)
    errors = [error(js.predict_mean(each, X_NEW), power_law(X_NEW)) for each in (grown, model)]
    assert errors[0] < errors[1] and js.loo(grown).mean.shape == (120,)


@pytest.mark.slow
def test_several_outputs_are_fitted_one_by_one():
    x, points = X[:39, :2], X_NEW[:200, :2]
    y = pd.DataFrame({"lift": branin(x), "drag": 1e3 * (base_function(x) + 0.1 * NOISE[:39])})
    model = js.fit(x, y)
    prediction = js.predict(model, points)
    for k, name in enumerate(y):
        expected = js.predict(js.fit(x, y[name]), points)
        close(prediction.mean[:, k], expected.mean, 1e-3)
        close(prediction.std[:, k], expected.std, 0.1)
        assert f"{name}:" in str(model)
    assert model.noise[0] == 0 < model.noise[1]
    assert js.loo(model).mean.shape == (39, 2) and model.importance.shape == (2, 2)
    grown = js.update(model, points[:1], pd.DataFrame({"drag": [0.0], "lift": [1.5]}))
    close(grown.y[-1], [1.5, 0.0])


@pytest.mark.long
def test_many_runs_and_a_few_among_many_masked_rows():
    x = halton(430, 4)
    few = js.predict(js.fit(X, additive(X)), X_NEW)
    masked = js.predict_mean(js.fit(x, additive(x), mask=np.arange(430) < 80), X_NEW)
    assert np.all(np.abs(masked - few.mean) < 0.1 * few.std)  # the two searches round differently
    model = js.fit(x, additive(x))
    assert model.noise == 0 and np.count_nonzero(model.weights) <= 2
    assert error(js.predict_mean(model, X_NEW), additive(X_NEW)) < 0.3 * error(few.mean, additive(X_NEW))


def test_threads_change_no_result(monkeypatch):
    together = js.fit(X, additive(X))
    monkeypatch.setattr(threads, "FEW_ROWS", 0)
    alone = js.fit(X, additive(X))
    close(alone.weights, together.weights, 1e-6)
    close(js.predict_mean(alone, X_NEW), js.predict_mean(together, X_NEW), 1e-6)


@pytest.mark.parametrize("indicators", [(), (2, 3, 4)])
def test_the_product_member_and_its_slopes_are_those_of_the_formula(indicators):
    rng = np.random.default_rng(0)
    x, weights = np.c_[X[:9, :2], np.eye(3)[np.arange(9) % 3]], rng.normal(size=(9, 9))

    def ours(parameters, blend):
        theta, weight, roughness = parameters
        fields = theta, np.zeros(5), weight, roughness, 1.0, np.zeros((5, 3)), 1.0, blend
        return jnp.sum(weights * MemberKernel(*fields, indicators=indicators)(x))

    def dense(parameters, blend):
        theta, weight, roughness = parameters[:, None, None]
        h = (x[:, None] - x[None]) / theta
        a = roughness * jnp.abs(h)
        k = jnp.where(blend, (1 + a) * jnp.exp(-a - h**2), (1 + a + a**2 / 3) * jnp.exp(-a))
        return jnp.sum(weights * jnp.prod(1 - weight + weight * k, 2))

    both = jax.jit(lambda *given: [jax.value_and_grad(each)(*given) for each in (ours, dense)])
    for blend in 0.0, 1.0:
        jax.tree.map(close, *both(rng.uniform(0.2, 0.9, (3, 5)), blend))
