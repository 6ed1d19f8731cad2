"""Calibration, against dense Gaussian formulas, posteriors on a grid, and known truths."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, close, coverage, slope
from scipy import stats
from simulators import ringing

import jaxsurr as js

KEY, SQUARE, RNG = jax.random.key(0), [(0, 1)] * 2, np.random.default_rng(0)


def test_the_likelihood_is_that_of_every_measurement_with_the_model_s_covariance():
    model, settings = js.kriging.fit(X, Y), np.array([0.1, 0.1, 0.15, 0.8, 0.8, 0.5])
    observed, noise = np.array([0.7, 0.6, 0.9, -0.4, -0.5, np.nan]), np.array([1, 2, 1, 3, 1, 1]) / 100
    likelihood = js.calibration.log_likelihood(model, observed, noise=noise, settings={0: settings})
    prediction = js.predict(model, np.c_[settings[:5], np.full(5, 0.4)], full_cov=True)
    expected = stats.multivariate_normal(prediction.mean, prediction.cov + np.diag(noise[:5])).logpdf(
        observed[:5]
    )
    close(likelihood([0.4]), expected, 1e-7)


@pytest.mark.parametrize(
    ("observed", "options", "message"),
    [
        (np.ones((2, 3)), {}, "one measurement has the model's shape"),
        (np.nan, {}, "at least one number"),
        (0.5, {"noise": None}, "cannot tell both"),
        (0.5, {"noise": -1.0}, "zero or more"),
        ([0.5, 0.6], {"noise": [1, 2, 3]}, "noise must be one variance"),
        ([0.5, 0.6], {"settings": {0: [1, 2, 3]}}, "3 rows"),
        (0.5, {"settings": {"speed": 1}}, "each name in settings"),
        (0.5, {"settings": {0: 1, 1: 1}}, "none is left"),
    ],
)
def test_bad_measurements_are_named(observed, options, message):
    with pytest.raises(ValueError, match=message):
        js.calibrate(js.kriging.fit(X, Y), observed, key=KEY, **{"noise": 0.1} | options)


def test_two_modes_a_prior_and_an_idle_input_are_those_of_a_grid():
    model = js.kriging.fit(pd.DataFrame(X, columns=["a", "b"]), np.sin(3 * X[:, 0]))
    prior = js.Space({"a": stats.beta(2, 4), "b": (0, 1)})
    result = js.calibrate(model, 0.8, prior, noise=0.02**2, key=KEY, draws=2000)
    a = (np.arange(2000) + 0.5) / 2000
    prediction = js.predict(model, np.c_[a, np.full(2000, 0.5)])
    density = stats.norm(prediction.mean, np.sqrt(prediction.var + 0.02**2)).pdf(0.8) * stats.beta(2, 4).pdf(
        a
    )
    assert (
        stats.kstest(result.samples["a"], lambda v: np.interp(v, a, density.cumsum() / density.sum()))[0]
        < 0.05
    )
    assert abs(result.log_evidence - np.log(density.mean())) < 0.2
    close(result.log_density([a[600], 0.5]), np.log(density[600]), 1e-3)
    assert (
        result.converged
        and result.explained
        and result.undetermined == ["b"]
        and "several modes" in str(result)
    )
    with pytest.warns(UserWarning, match="No input explains"):
        assert not js.calibrate(model, 1.5, prior, noise=0.02**2, key=KEY, draws=2000).explained


@pytest.mark.long
def test_intervals_hold_the_truth_where_the_surrogate_s_error_outweighs_the_noise():
    model, scores = js.fields.fit(X, ringing(X)), []
    for truth in X_NEW[:12]:
        result = js.calibrate(
            model, ringing(truth)[0] + RNG.normal(0, 1e-4, 80), SQUARE, noise=1e-8, key=KEY, draws=500
        )
        assert result.explained and result.samples.shape == (500, 2) and result.std.max() < 0.05
        scores.append((result.mean - truth) / result.std)
    assert np.mean(np.abs(scores) < 1.96) > 0.87
    step = np.array([1.0, 0.5])  # the likelihood is rounded to 1e-8, which rules out a finer difference
    close(
        jax.grad(result.log_likelihood)(truth) @ step, slope(result.log_likelihood, truth, step, 1e-4), 1e-3
    )
    with pytest.warns(UserWarning, match="No input explains"):
        js.calibrate(model, ringing(truth)[0] + 0.3, SQUARE, noise=1e-8, key=KEY, draws=500)


@pytest.mark.slow
def test_a_discrepancy_takes_up_the_simulator_s_fault_and_the_noise_is_found():
    def reality(setting):
        return np.sin(5 * setting) + 0.6**2 + 0.3 * np.cos(4 * setting)

    model, settings = js.kriging.fit(X, Y), np.repeat(np.linspace(0.1, 0.85, 8), 4)
    observed, new = (
        reality(settings) + np.random.default_rng(1).normal(0, 0.02, 32),
        np.linspace(0.1, 0.85, 30),
    )
    with pytest.warns(UserWarning, match="discrepancy=True"):
        js.calibrate(model, observed, settings=settings, key=KEY)
    result = js.calibrate(model, observed, [(0, 1)], settings=settings, discrepancy=True, key=KEY)
    prediction = result.predict(new)
    assert coverage(prediction, reality(new)) > 0.9 and np.abs(prediction.mean - reality(new)).max() < 0.06
    assert 0.014 < result.noise**0.5 < 0.028 and result.explained
    assert js.plot.posterior(result, truth=[0.6]).shape == (1, 1)


@pytest.mark.long
def test_held_out_spot_welds_fall_inside_their_intervals(data_folder):
    runs, welds = (pd.read_csv(data_folder / f"spotweld_{part}.csv") for part in ("sim", "obs"))
    model, known = js.fit(runs.drop(columns="diameter"), runs.diameter), ["load", "current", "thickness"]
    left = welds.current.isin([23.5, 26.5])
    result = js.calibrate(model, welds[~left], settings=welds[~left][known], discrepancy=True, key=KEY)
    assert result.names == ("tuning",) and result.converged and result.explained
    assert coverage(result.predict(welds[left][known], noisy=True), welds.diameter[left].to_numpy()) >= 0.9
