"""Inputs that break other kriging packages, under default settings."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, base_function, branin, close, coverage, error, halton, slope
from tiers import tiered

import jaxsurr as js

TRUTH = base_function(X_NEW)
both = pytest.mark.parametrize("fit", [js.fit, js.kriging.fit], ids=["fit", "kriging"])
every = pytest.mark.parametrize(
    "fit", [js.fit, js.kriging.fit, js.linear.fit], ids=["fit", "kriging", "linear"]
)


def same(found, fit, tol=1e-7, shift=0.0, scale=1.0):
    """`found` is what `fit` predicts from the base data, with y in other units."""
    expected = js.predict(fit(X, Y), X_NEW)
    if fit is js.fit:  # it fits these data to the limit of rounding, which then moves its estimates
        assert np.abs((found.mean - shift) / scale - expected.mean).max() < np.sqrt(expected.var.mean()) / 2
        tol = 5e-4
    close((found.mean - shift) / scale, expected.mean, tol)
    close(found.std / abs(scale), expected.std, 100 * tol)


@both
def test_a_repeated_row_changes_nothing(fit):
    same(js.predict(fit(np.r_[X, X[4:5]], np.r_[Y, Y[4]]), X_NEW), fit)


@pytest.mark.parametrize("gap", [0.0, 1e-9])
def test_a_repeat_that_disagrees_is_noise_or_an_error(gap):
    x, y = np.r_[X, X[4:5] + gap], np.r_[Y, Y[4] + 0.01]
    model = js.fit(x, y)
    assert 0.002 < np.sqrt(model.noise) < 0.02
    # The other runs stay exact, and the disagreement spreads no error larger than itself.
    close(np.delete(np.asarray(js.predict_mean(model, X)), 4), np.delete(Y, 4), 1e-5)
    assert error(js.predict_mean(model, X_NEW), TRUTH) * TRUTH.std() < 0.01
    assert coverage(js.predict(model, X_NEW), TRUTH) > 0.9
    close(js.predict_mean(js.update(model, X[7], Y[7] + 0.01), X), js.predict_mean(model, X), 0.01)
    for fit in (js.fit, js.kriging.fit):
        with pytest.raises(ValueError, match="rows 4 and 15"):
            fit(x, y, noise=0.0)


def test_repeats_of_noisy_data_show_noise_in_every_run():
    x = np.r_[halton(37), halton(3)]
    y = base_function(x) + np.random.default_rng(0).normal(0, 0.1, 40)
    model = js.fit(x, y)
    assert 0.06 < np.sqrt(model.noise) < 0.14 and np.std(js.predict_mean(model, x)[3:37] - y[3:37]) > 0.04


@pytest.mark.slow
@both
def test_an_input_that_never_varied(fit):
    model = fit(np.c_[X, np.full((15, 7), 3.0)], Y)
    same(js.predict(model, np.c_[X_NEW, np.full((200, 7), 3.5)]), fit, 1e-6)
    assert "never varied" in str(model)


@pytest.mark.slow
@both
@pytest.mark.parametrize("value", [5.0, 0.0])
def test_a_constant_y(fit, value):
    model = fit(X, np.full(15, value))
    np.testing.assert_allclose(js.predict_mean(model, X_NEW), value, atol=1e-12)
    assert (js.predict(model, X_NEW).var < 1e-20).all() and np.isfinite(derivatives(model, X_NEW[0])).all()
    assert "nan" not in str(model)


@both
@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "y_shift"),
    [([1e-6, 1e6], 0, 1, 0), (1, 1e6, 1, 0), (1, 0, 1e-12, 0), (1, 0, 1, 1e6)],
)
def test_extreme_units(fit, x_scale, x_shift, y_scale, y_shift):
    model = fit(X * x_scale + x_shift, Y * y_scale + y_shift)
    same(js.predict(model, X_NEW * x_scale + x_shift), fit, 1e-5, y_shift, y_scale)


@both
@pytest.mark.parametrize("seed", range(10))
def test_random_problems_are_invariant_to_units_and_order(fit, seed):
    rng = np.random.default_rng(seed)
    x, (a, b, c) = rng.random((rng.integers(12, 40), 2)), rng.uniform(1, 6, 3)
    y = (
        np.sin(a * x[:, 0] + b * x[:, 1] ** 2)
        + np.abs(x[:, 0] - 1 / c)
        + seed % 2 * rng.normal(0, 0.2, len(x))
    )
    scale = rng.choice([-1, 1], 3) * 10 ** rng.uniform(-8, 8, 3)
    shift, rows = scale * rng.normal(0, 100, 3), rng.permutation(len(x))

    def move(points):
        return (points * scale[:2] + shift[:2])[:, ::-1]

    expected = js.predict(fit(x, y, noise=None), X_NEW)
    found = js.predict(fit(move(x)[rows], (y * scale[2] + shift[2])[rows], noise=None), move(X_NEW))
    # Rounding moves the point at which a search stops, but by far less than the statistical error.
    assert np.all(np.abs((found.mean - shift[2]) / scale[2] - expected.mean) < 0.005 * expected.std)
    close(found.std / abs(scale[2]), expected.std, 1e-3)


@every
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_failed_runs_are_named_and_can_be_masked(fit, bad):
    x, y = np.r_[X[:3], [[bad, 0], [9, 9]], X[3:]], np.r_[Y[:3], 1.0, bad, Y[3:]]
    with pytest.raises(ValueError, match="x is NaN or infinite in row 3.*mask="):
        fit(x, y)
    with pytest.raises(ValueError, match="y is NaN or infinite in row 4.*mask="):
        fit(x, y, mask=np.arange(17) != 3)
    model = fit(x, y, mask=np.isfinite(x[:, 0] + y))
    same(js.predict(model, X_NEW), fit, 1e-6)
    close(np.delete(np.asarray(js.loo(model).mean), [3, 4]), js.loo(fit(X, Y)).mean, 1e-3)
    assert np.isnan(js.loo(model).mean[3:5]).all()


@pytest.mark.slow
@both
def test_few_runs_give_wide_intervals(fit):
    x, x_new = np.split(np.random.default_rng(0).random((20, 206, 9)), [6], 1)
    y, truth = np.sin(3 * x).sum(2), np.sin(3 * x_new).sum(2)
    assert np.mean([coverage(js.predict(fit(x[i], y[i]), x_new[i]), truth[i]) for i in range(20)]) > 0.85
    assert np.median(js.predict(fit(X[:2], Y[:2]), X_NEW).std) > 0.3 * abs(Y[0] - Y[1])


@every
@pytest.mark.parametrize("runs", [0, 1])
def test_one_run_or_none(fit, runs):
    with pytest.raises(ValueError, match="at least 2 runs"):
        fit(X[:runs], Y[:runs])


@both
def test_one_run_twice(fit):
    with pytest.raises(ValueError, match="at least 2 distinct runs"):
        fit(X[[0, 0]], Y[[0, 0]])


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [1, 2])
def test_500_points_under_a_gaussian_kernel(inputs):
    def function(x):
        return np.sin(5 * x[:, 0]) + x[:, -1] ** 2

    x, x_new = halton(500, inputs), X_NEW[:, :inputs]
    prediction = js.predict(js.kriging.fit(x, function(x), js.kernels.gaussian()), x_new)
    assert error(prediction.mean, function(x_new)) < 1e-5
    assert (prediction.var > 0).all() and coverage(prediction, function(x_new)) > 0.93


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.0, 1e-3, 0.1])
def test_zero_noise_interpolates_even_where_a_smooth_kernel_would_rather_not(noise):
    x = np.c_[np.linspace(0, 1, 40), np.zeros(40)]
    y = np.abs(x[:, 0] - 0.52) + noise * np.random.default_rng(0).normal(size=40)
    for model in (js.kriging.fit(x, y, js.kernels.gaussian()), js.fit(x, y, noise=0.0)):
        close(js.predict_mean(model, x), y, 3e-4)


@pytest.mark.long
@both
def test_the_error_falls_as_a_grid_grows(fit):
    def wiggly(x):
        return np.sin(9 * x[:, 0]) * np.cos(11 * x[:, 1]) + np.sin(14 * x[:, 0] * x[:, 1])

    errors = []
    for side in (5, 8, 12):
        x = np.resize(js.designs.grid([(0, 1)] * 2, side), (144, 2))
        errors.append(
            error(js.predict_mean(fit(x, wiggly(x), mask=np.arange(144) < side**2), X_NEW), wiggly(X_NEW))
        )
    assert errors[0] > errors[1] > errors[2] and errors[2] < 0.05


@pytest.mark.slow
@both
def test_ten_points_of_branin_never_give_a_flat_predictor_with_spikes(fit):
    for seed in range(20):
        x = np.random.default_rng(seed).random((10, 2))
        mean = np.asarray(js.predict_mean(fit(x, branin(x)), X_NEW))
        assert np.mean(np.abs(mean - np.median(mean)) < 0.02 * branin(x).std()) < 0.3, seed


@pytest.mark.slow
def test_a_trend_with_dependent_columns(table):
    rows = np.random.default_rng(0).permutation(table("energy"))
    x, y, x_new = rows[:40, :8], rows[:40, 8], rows[40:, :8]
    kernel = js.kernels.matern(2.5, np.ptp(x, axis=0))
    found = js.predict(js.kriging.fit(x, y, kernel, js.bases.monomial(1)), x_new)
    without = js.bases.monomial(terms=np.delete(np.eye(9, 8, -1, dtype=int), 2, 0))
    expected = js.predict(js.kriging.fit(x, y, kernel, without), x_new)
    close(found.mean, expected.mean)
    close(found.var, expected.var)


@pytest.mark.slow
def test_as_many_trend_terms_as_runs():
    for runs in (5, 6):
        with pytest.raises(ValueError, match=f"6 terms for {runs} runs"):
            js.kriging.fit(X[:runs], Y[:runs], trend=js.bases.monomial(2))
    model = js.kriging.fit(X[:6], Y[:6], trend=js.bases.monomial(2), sigma2=1.0)
    close(js.predict_mean(model, X[:6]), Y[:6])
    assert (js.predict(model, X_NEW).var > 0).all() and np.isnan(js.loo(model).mean).all()


@jax.jit
def _derivatives(model, point):
    def outputs(point):
        prediction = js.predict(model, point)
        return jnp.stack([prediction.mean, prediction.var, prediction.std])

    return jax.jacrev(outputs)(point), jax.hessian(outputs)(point)


def derivatives(model, point):
    return _derivatives(model, point)[0]


@pytest.mark.slow
@both
@pytest.mark.parametrize("point", [X[5], X[7], X_NEW[0]], ids=["a run", "a run on the box", "elsewhere"])
def test_first_and_second_derivatives_in_x(fit, point):
    model, direction = fit(X, Y + np.abs(X[:, 0] - X[:, 1])), np.array([0.6, -0.8])
    first, second = _derivatives(model, point)
    assert np.isfinite(first).all()
    close(first[0] @ direction, slope(lambda x: js.predict_mean(model, x), point, direction), 1e-6)
    expected = slope(lambda x: derivatives(model, x), point, direction)
    close(second[0] @ direction, expected[0], 1e-4)
    close(second[1] @ direction, expected[1], 2e-3)


@both
def test_points_far_outside_the_data(fit):
    model = fit(X, Y)
    far = js.predict(
        model, np.resize([[11, 11], [-10, -10], [11, 0.5], [-10, 0.5], [0.5, 11], [0.5, -10]], (200, 2))
    )
    assert np.isfinite(far.mean).all() and np.isfinite(far.var).all()
    assert far.var.min() > js.predict(model, X_NEW).var.max()


@every
def test_every_kind_of_array(fit):
    x, y = np.round(100 * X), np.round(1000 * Y)
    frozen = x.copy()
    frozen.flags.writeable = False
    expected = js.predict_mean(fit(x, y), 100 * X_NEW)
    for given in [
        (x.tolist(), y.tolist()),
        (x.astype(int), y.astype(np.int32)),
        (x.astype(np.float32), jnp.asarray(y, jnp.float32)),
        (frozen, y[:, None]),
        (pd.DataFrame(x).astype("Int64"), pd.Series(y)),
        (pd.DataFrame(x), pd.DataFrame(y)),
    ]:
        close(js.predict_mean(fit(*given), (100 * X_NEW).tolist()), expected, 0)


def test_one_input_needs_no_column_axis():
    model = js.kriging.fit(X[:, 0], Y)
    close(js.predict_mean(model, X_NEW[:, 0]), js.predict_mean(js.kriging.fit(X[:, :1], Y), X_NEW[:, :1]), 0)
    close(js.predict_mean(model, X[3, 0]), Y[3], 1e-6)


@every
def test_dataframe_columns_are_matched_by_name(fit):
    model = fit(pd.DataFrame(X, columns=["span", "chord"]), Y)
    new = pd.DataFrame({"note": "text", "chord": X_NEW[:, 1], "span": X_NEW[:, 0]})
    same(js.predict(model, new), fit)
    close(js.predict_mean(model, new.iloc[3]), js.predict_mean(model, X_NEW[3]))
    assert "span" in str(model) and "chord" in str(model)
    with pytest.raises(ValueError, match="lacks the column .'span'."):
        js.predict(model, new.drop(columns="span"))
    with pytest.raises(ValueError, match="column 'chord'.*text"):
        js.predict(model, new.assign(chord="1.5"))


@every
def test_wrong_shapes_give_both(fit):
    with pytest.raises(ValueError, match=r"\(2, 15\).*\(15,\).*transposed"):
        fit(X.T, Y)
    with pytest.raises(ValueError, match=r"\(15, 2\).*\(14,\)"):
        fit(X, Y[:14])
    for shape in [(5, 3), (5, 1), (5,), (4, 5, 2)]:
        with pytest.raises(ValueError, match=r"\(15, 2\)") as raised:
            js.predict(fit(X, Y), np.zeros(shape))
        assert str(shape) in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize("fit", tiered([js.fit, js.kriging.fit], long=[js.fit]), ids=["fit", "kriging"])
@pytest.mark.cpu_only
def test_a_million_points_in_bounded_memory(fit):
    # The kink keeps σ² small, and with it the rounding of the variances.
    model, x = fit(X, Y + np.abs(X[:, 0] - X[:, 1])), np.resize(X_NEW, (1_000_001, 2))
    compiled = jax.jit(js.predict).lower(model, x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 150e6  # the correlations alone would be 320 MB
    close(compiled(model, x).std[-201:-1], js.predict(model, X_NEW).std, 1e-8)
    with pytest.raises(ValueError, match="limit of 10,000"):
        js.predict(model, x, full_cov=True)


@pytest.mark.parametrize("fit", [partial(js.fit, exact=True), js.kriging.fit], ids=["fit", "kriging"])
def test_too_many_rows_are_refused_before_any_work(fit, compilations):
    with pytest.raises(ValueError, match="limit of 10,000.*js.vecchia.fit"):
        fit(np.zeros((200_000, 2)), np.zeros(200_000))
    assert not compilations


@pytest.mark.long
@pytest.mark.parametrize(
    ("fit", "most", "sizes"), [(js.kriging.fit, 200, 5), (js.linear.fit, 80, 2), (js.fit, 40, 1)]
)
def test_growing_data_compile_a_handful_of_times(fit, most, sizes, compilations):
    x = halton(most)
    for n in range(10, most + 1):
        model = fit(x[:n], base_function(x[:n]))
        assert js.predict(model, X_NEW).mean.shape == (200,) and js.loo(model).mean.shape == (n,)
    assert len(compilations) <= 3 * sizes  # fit, predict and loo


@pytest.mark.slow
def test_without_float64():
    program = """
import jax, jaxsurr as js, numpy as np
x = np.linspace(0, 1, 12)
for fit in js.fit, js.kriging.fit, js.linear.fit:
    try:
        fit(x, x)
    except RuntimeError as error:
        assert 'jax.config.update("jax_enable_x64", True)' in str(error)
    else:
        raise SystemExit("no error")
model = js.kriging.fit(x, np.sin(3 * x), dtype=np.float32)
assert abs(js.predict_mean(model, 0.5) - np.sin(1.5)) < 0.01 and not jax.config.jax_enable_x64
"""
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", program], check=True)
