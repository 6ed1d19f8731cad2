"""Curves and maps, against their simulators, dense formulas and Monte Carlo."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, close, coverage, halton, slope
from simulators import TIMES, ringing

import jaxsurr as js

KEY, RUNS, TRUTH = jax.random.key(0), halton(24), ringing(X_NEW)


def pooled(mean, truth):
    return np.sqrt(np.mean((mean - truth) ** 2) / truth.var(0).mean())


@pytest.fixture(scope="module")
def model():
    return js.fields.fit(RUNS, ringing(RUNS))


def test_a_curve_is_predicted_and_its_constant_output_is_exact(model):
    prediction = js.predict(model, X_NEW)
    shared = js.predict_mean(js.kriging.fit(RUNS, ringing(RUNS)), X_NEW)
    assert pooled(prediction.mean, TRUTH) < 0.8 * pooled(shared, TRUTH)
    assert coverage(prediction, TRUTH) > 0.92
    assert (prediction.mean[:, 0] == 1).all() and prediction.std[:, 0].max() < 1e-14
    lower, upper = js.fields.band(model, X_NEW)
    assert np.all((lower <= TRUTH) & (upper >= TRUTH), 1).mean() > 0.9
    assert (upper - lower)[:, 1:].mean() > 1.2 * np.subtract(*prediction.interval()[::-1]).mean()


@pytest.mark.slow
def test_draws_look_like_the_true_errors_and_have_the_stated_covariance(model):
    def neighbours(errors):
        return np.mean(np.diag(np.corrcoef(errors[:, 1:].T), 1))

    prediction, draws = (
        js.predict(model, X_NEW[0]),
        np.asarray(js.draws.posterior(model, X_NEW[0], 4000, key=KEY)),
    )
    assert abs(neighbours(draws) - neighbours(js.predict(model, X_NEW).mean - TRUTH)) < 0.05
    covariance = js.fields.covariance(model, X_NEW[0])
    close(np.diag(covariance), prediction.var, 1e-6)
    close(np.cov(draws.T), covariance, 0.1)
    weights = np.gradient(TIMES)
    variance = js.fields.covariance(model, X_NEW, weights)
    close(variance[0], weights @ covariance @ weights, 1e-6)
    assert np.mean(((js.predict(model, X_NEW).mean - TRUTH) @ weights) ** 2 < 1.96**2 * variance) > 0.9


@pytest.mark.long
def test_units_and_shapes_cost_little():
    def errors(units):
        y, truth = (np.stack([ringing(x), ringing(x[:, ::-1])], 1) * units for x in (RUNS, X_NEW))
        return (np.asarray(js.predict_mean(js.fields.fit(RUNS, y), X_NEW)) - truth) / units

    same = errors(1.0)
    assert same.shape == (200, 2, 80)
    for units in np.array([[1e3], [1e-6]]), 10.0 ** np.random.default_rng(0).integers(-8, 8, (2, 80)):
        assert np.all(errors(units).std((0, 2)) < 1.4 * same.std((0, 2)))


@pytest.mark.slow
def test_masked_and_repeated_rows_and_bad_input(model):
    x, y = np.r_[RUNS, X_NEW[:1]], np.r_[ringing(RUNS), np.full((1, 80), np.nan)]
    with pytest.raises(ValueError, match="NaN or infinite in row 24"):
        js.fields.fit(x, y)
    close(
        js.predict(js.fields.fit(x, y, mask=np.isfinite(y)), X_NEW).mean, js.predict(model, X_NEW).mean, 1e-6
    )
    repeated = js.fields.fit(np.r_[RUNS, RUNS[:4]], ringing(np.r_[RUNS, RUNS[:4]]))
    close(js.predict(repeated, X_NEW).mean, js.predict(model, X_NEW).mean, 1e-4)
    with pytest.raises(ValueError, match="For one output, use js.fit"):
        js.fields.fit(RUNS, RUNS[:, 0])
    with pytest.raises(ValueError, match="use js.fields.fit"):
        js.fit(RUNS, np.ones((24, 2, 2)))
    with pytest.raises(ValueError, match="the same outputs"):
        js.multifidelity.fit([RUNS, X], [ringing(RUNS), ringing(X)[:, ::2]])


@pytest.mark.long
def test_summaries_of_many_outputs_take_one_screen(model):
    assert len(str(model).splitlines()) < 28 and "constant outputs     1" in str(model)
    assert len(str(js.fit(X, ringing(X)[:, ::4])).splitlines()) < 28


@pytest.mark.slow
def test_sobol_indices_and_main_effects_along_a_curve_are_the_simulator_s(model):
    grid = (np.arange(60) + 0.5) / 60
    values = ringing(np.stack(np.meshgrid(grid, grid, indexing="ij"), -1).reshape(-1, 2)).reshape(60, 60, 80)
    alone, variance = np.array([values.mean(1).var(0), values.mean(0).var(0)]), values.var((0, 1))
    indices = js.sobol_indices(model, [(0, 1)] * 2, key=KEY)
    close(indices.first[:, 1:], alone[:, 1:] / variance[1:], 0.03)
    close(indices.total[:, 1:], 1 - alone[::-1, 1:] / variance[1:], 0.03)
    close(indices.whole.first, alone.sum(1) / variance.sum(), 0.01)
    assert not indices.total[:, 0].any() and "the whole field" in str(indices)
    effects = js.main_effects(model, [(0, 1)] * 2, key=KEY, points=3)
    close(effects.mean[0, 1], values[29:31].mean((0, 1)), 0.01)


@pytest.mark.long
def test_exploring_a_curve_fits_a_field_and_new_runs_help(model):
    grown = js.update(model, X_NEW[100:130], TRUTH[100:130])
    assert pooled(js.predict(grown, X_NEW).mean, TRUTH) < 0.6 * pooled(js.predict(model, X_NEW).mean, TRUTH)
    result = js.explore(lambda x: ringing(x)[0], [(0, 1)] * 2, 26, key=KEY, initial=24, progress=False)
    assert (
        isinstance(result.model, js.fields.Field)
        and pooled(js.predict(result.model, X_NEW).mean, TRUTH) < 0.02
    )


@pytest.mark.long
def test_cheap_curves_help_costly_ones():
    def costly(x):
        return 1.2 * ringing(x) + 0.1 * x[:, :1] * TIMES

    for columns in slice(None), [20, 50]:
        both = js.multifidelity.fit(
            [RUNS, X_NEW[:6]], [ringing(RUNS)[:, columns], costly(X_NEW[:6])[:, columns]]
        )
        prediction, truth = js.predict(both, X_NEW), costly(X_NEW)[:, columns]
        alone = js.predict_mean(js.fields.fit(X_NEW[:6], truth[:6]), X_NEW)
        assert (
            pooled(prediction.mean, truth) < 0.4 * pooled(alone, truth) and coverage(prediction, truth) > 0.9
        )


@pytest.mark.long
def test_a_fit_goes_through_jit_and_grad():
    def predicted(y):
        return js.predict_mean(js.fields.fit(X, y, tol=1e-9), X_NEW[0]).sum()

    y = np.abs(X @ np.array([[1.0, 2, -1], [-1, 0.5, 2]]) - 0.3) ** 1.2
    direction = np.cos(np.arange(45.0)).reshape(15, 3)
    value, gradient = jax.jit(jax.value_and_grad(predicted))(y)
    close(value, predicted(y), 1e-4)
    close(np.vdot(gradient, direction), slope(predicted, y, direction), 0.02)


@pytest.mark.long
def test_the_power_spectra(data_folder):
    low, high, test = (pd.read_csv(data_folder / f"power_{part}.csv") for part in ("low", "high", "test"))
    model = js.multifidelity.fit(
        *([each.iloc[:, part] for each in (low, high)] for part in (slice(5), slice(5, None)))
    )
    assert np.mean(np.abs(10 ** (js.predict_mean(model, test) - test.iloc[:, 5:].to_numpy()) - 1)) < 0.01


@pytest.mark.long
def test_the_importance_of_a_sorted_design_sees_its_last_runs():
    x = np.random.default_rng(0).random((200, 2))
    x, t = x[x[:, 0].argsort()], np.linspace(0, 1, 60)
    late = np.maximum(x[:, :1] - 0.85, 0) ** 2 * 100  # zero in the first 160 runs
    importance = js.fields.fit(x, late * t + x[:, 1:] * (1 - t)).importance
    assert importance[0, -1] > 0.9 and importance[1, 0] > 0.9
