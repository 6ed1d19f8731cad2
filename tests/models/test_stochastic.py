"""Stochastic kriging against dense formulas, known noise and real data."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, base_function, close, coverage, dense_kriging, error, halton
from test_reference import dice_kernel, trend

import jaxsurr as js

THETA = np.array([0.5, 0.9])
HELD = partial(js.kriging.fit, kernel=js.kernels.matern(2.5, THETA), trend=js.bases.monomial(1), sigma2=2.0)


def spread(x):
    return 0.02 * np.exp(3 * x[:, 0])


def replicate(sites, counts, seed=0):
    x = np.repeat(sites, counts, 0)
    return x, base_function(x) + spread(x) * np.random.default_rng(seed).normal(size=len(x))


def test_the_classic_estimator_is_kriging_with_sample_variances():
    counts = np.resize([2, 5, 9], 15)
    x, y = replicate(X, counts)
    groups = np.split(y, np.cumsum(counts)[:-1])
    means, variances = np.array([[each.mean(), each.var(ddof=1)] for each in groups]).T
    mean, cov = dense_kriging(X, means, X_NEW, THETA, 2.0, variances / counts)
    rows = np.random.default_rng(0).permutation(len(x))
    for model in (
        js.stochastic.fit(x[rows], y[rows], smooth=False, fit=HELD),
        js.stochastic.fit_sites(X, means, variances, counts, smooth=False, fit=HELD),
    ):
        close(js.predict(model, X_NEW).mean, mean)
        close(js.stochastic.variances(model, X_NEW).extrinsic, np.diag(cov))
        assert sorted(model.counts) == sorted(counts) and js.loo(model).mean.shape == (15,)


@pytest.mark.slow
@pytest.mark.parametrize("index", range(4))
def test_dicekriging_with_noise(reference, index):
    case = reference("dicekriging_noisy")[index]
    fit = partial(
        js.kriging.fit,
        kernel=dice_kernel(case["kernel"], case["range"]),
        trend=trend(case),
        sigma2=case["sigma2"],
    )
    model = js.stochastic.fit_sites(case["X"], case["y"], 5 * case["noise_var"], 5, smooth=False, fit=fit)
    close(js.predict(model, case["X_new"]).mean, case["mean"], 1e-8)
    close(js.predict(model, case["X_new"]).std, case["sd"], 1e-8)


@pytest.mark.slow
def test_the_default_learns_the_noise_from_one_to_three_replicates():
    x, y = replicate(halton(40), np.resize([1, 2, 3], 40))
    model = js.stochastic.fit(pd.DataFrame(x, columns=["load", "rate"]), y)
    intrinsic, extrinsic = js.stochastic.variances(model, X_NEW)
    assert np.sqrt(np.mean(np.log(np.sqrt(intrinsic) / spread(X_NEW)) ** 2)) < 0.4
    close(js.predict(model, X_NEW, noisy=True).var, intrinsic + extrinsic)
    assert error(js.predict_mean(model, X_NEW), base_function(X_NEW)) < 0.12
    assert coverage(js.predict(model, X_NEW, noisy=True), replicate(X_NEW, 1, 1)[1]) > 0.9
    assert "40 sites" in str(model) and "79 in all" in str(model) and "load" in str(model)


@pytest.mark.slow
def test_the_cost_is_set_by_the_sites():
    model = js.stochastic.fit(*replicate(X, 20_000), fit=js.kriging.fit)
    close(np.log(js.stochastic.variances(model, X).intrinsic), 2 * np.log(spread(X)), 0.01)
    assert len(model.runs.x) == 40 and js.propose(model, [(0, 1)] * 2, key=jax.random.key(0)).shape == (1, 2)


@pytest.mark.parametrize("y", [base_function(X), np.full(15, 5.0)], ids=["deterministic", "constant"])
def test_replicates_that_agree_exactly(y):
    prediction = js.predict(js.stochastic.fit(np.r_[X, X], np.r_[y, y], fit=js.kriging.fit), X, noisy=True)
    close(prediction.mean, y, 1e-3)
    assert (prediction.std < 1e-2).all()


def test_further_replicates_beat_an_even_share():
    model = js.stochastic.fit(*replicate(X, 4), fit=HELD)
    extra = np.asarray(js.stochastic.allocate(model, 300, X_NEW))

    def remaining(extra):
        return np.diag(dense_kriging(X, X[:, 0], X_NEW, THETA, 2.0, spread(X) ** 2 / (4 + extra))[1]).mean()

    assert extra.sum() == 300 and extra.min() >= 0
    assert remaining(extra) - remaining(1e9) < 0.75 * (remaining(20) - remaining(1e9))


@pytest.mark.long
def test_jit_vmap_and_grad_in_y():
    x, y = replicate(X, 3)

    def output(y):
        prediction = js.predict(js.stochastic.fit(x, y, fit=HELD), X_NEW[0], noisy=True)
        return prediction.mean + prediction.std

    direction = np.random.default_rng(1).normal(size=45) * spread(x)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(output)))(
        np.stack([y, y + 1e-2 * direction, y - 1e-2 * direction])
    )
    close(values[0], output(y), 1e-4)
    close(gradients[0] @ direction, (values[1] - values[2]) / 2e-2, 0.03)


def test_bad_input_is_named():
    x, y = replicate(X, np.resize([2, 1, 2], 15))
    with pytest.raises(ValueError, match="at least 2, unlike rows 1, 4.*smooth=True"):
        js.stochastic.fit(x, y, smooth=False)
    with pytest.raises(ValueError, match="y is NaN or infinite in row 3.*mask="):
        js.stochastic.fit(x, np.where(np.arange(25) == 3, np.nan, y))
    with pytest.raises(ValueError, match="variances must be"):
        js.stochastic.fit_sites(X, X[:, 0], -1.0, 3)
    with pytest.raises(ValueError, match="js.stochastic.group outside"):
        jax.jit(js.stochastic.fit)(x, y)


@pytest.mark.slow
def test_the_intervals_follow_the_noise_of_the_motorcycle_data(table):
    times, acceleration = table("mcycle").T
    model = js.stochastic.fit(times, acceleration, fit=js.kriging.fit)
    before, during, after = js.predict(model, [8, 30, 52], noisy=True).std
    assert during > 6 * before and during > 1.5 * after
    assert coverage(js.predict(model, times, noisy=True), acceleration) > 0.92
