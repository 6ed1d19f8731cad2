"""The model for many runs, against dense formulas and brute force."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, base_function, close, coverage, error, matern52, slope
from scipy.spatial.distance import cdist, pdist
from scipy.stats import multivariate_normal

import jaxsurr as js
from jaxsurr._gp.problem import Covariance
from jaxsurr._jax.pytree import pick
from jaxsurr._model.dataset import Runs
from jaxsurr.vecchia import Vecchia, fitting, likelihood, neighbours
from jaxsurr.vecchia.leaves import Leaves

THETA = np.array([0.4, 0.9])
MANY = np.random.default_rng(1).random((590, 2))
NOISE = np.random.default_rng(2).normal(0, 0.2, len(MANY))
FAR = np.array([[-10.0, 0.5], [11.0, 11.0]])


def wavy(x):
    return np.sin(9 * x[:, 0] * x[:, 1]) + np.cos(7 * x[:, 0])


@pytest.fixture(autouse=True)
def few_anchors(monkeypatch):
    """`js.fit` approximates above 40 runs, and so shares its compiled trend with the other tests."""
    monkeypatch.setattr(js._default, "MOST_EXACT", 40)
    monkeypatch.setattr(fitting, "_QUICK", 40)


@cache
def anchored():
    return js.fit(MANY, wavy(MANY))


def test_with_every_earlier_run_the_likelihood_and_its_gradient_are_exact():
    rows = np.column_stack([neighbours.earlier_neighbours(X, np.arange(15), 14), np.arange(15)])
    noise = np.linspace(0.01, 0.05, 15)
    each = Runs(X[rows], Y[rows], noise[rows], (rows >= 0) * 1.0)

    def ours(p):
        return likelihood.negative_log_likelihood(
            Covariance(js.kernels.matern(2.5, p[:2]), p[2], p[3]), each
        )[0]

    def dense(p):
        return -multivariate_normal.logpdf(
            Y, cov=p[2] * (matern52(X, X, p[:2]) + p[3] * np.eye(15)) + np.diag(noise)
        )

    point = np.r_[THETA, 2.0, 0.01]
    value, gradient = jax.jit(jax.value_and_grad(ours))(point)
    close(value, dense(point))
    close(gradient, [slope(dense, point, axis, 1e-7) for axis in np.eye(4)], 1e-6)


def test_with_every_run_a_neighbour_it_is_kriging_of_the_residuals():
    noise = np.linspace(0.01, 0.05, 15)
    model = js.vecchia.fit(X, Y, js.kernels.matern(2.5, THETA), noise, anchors=0)
    precision = np.linalg.inv(model.sigma2 * matern52(X, X, THETA) + np.diag(noise))
    alpha = precision @ (Y - Y.mean())
    close(js.predict_mean(model, X_NEW), Y.mean() + model.sigma2 * matern52(X_NEW, X, THETA) @ alpha)
    close(js.loo(model).mean, Y - alpha / np.diag(precision))
    close(model.noise, noise.mean())


@pytest.mark.parametrize("inputs", [1, 3, 8])
def test_neighbours_against_brute_force(inputs):
    rng = np.random.default_rng(inputs)
    points, targets = rng.random((5000, inputs)), np.r_[0, 3, rng.integers(30, 5000, 50)]
    distances = cdist(points[targets], points)
    found = neighbours.earlier_neighbours(points, targets, 10)
    for target, row, distance in zip(targets, found, distances, strict=True):
        assert row[row >= 0].tolist() == np.argsort(distance[:target])[:10].tolist()

    leaves = pick(Leaves.of([points], [np.ones(5000, bool)]), 0)
    nearest = jax.jit(jax.vmap(lambda point: leaves.nearest(point, 40, jnp.ones(5000), -1)[0]))(
        points[targets]
    )
    assert (nearest[:, 0] == targets).all()
    true = np.argsort(distances)[:, :40]
    assert np.mean([np.isin(a, b) for a, b in zip(np.asarray(nearest), true, strict=True)]) > 0.9


def test_the_order_spreads_its_early_points_and_leaves_lose_none():
    points = np.random.default_rng(0).random((4096, 2))
    order = neighbours.coarse_to_fine(points)
    assert sorted(order) == list(range(4096))
    assert pdist(points[order[:64]]).min() > 2 * pdist(points[:64]).min()
    tied = np.repeat(np.round(points[:30], 1), 50, 0)
    rows = neighbours.leaf_rows(tied, 16)
    assert sorted(rows[rows >= 0]) == list(range(1500))


@pytest.mark.slow
def test_js_fit_moves_to_it_and_gains_from_every_run(capsys):
    anchored.cache_clear()
    model, truth = anchored(), wavy(X_NEW)
    assert "Fitting 590 runs" in capsys.readouterr().err
    assert isinstance(model, Vecchia) and "Vecchia" in str(model) and "590 runs" in str(model)
    prediction = js.predict(model, X_NEW)
    assert error(prediction.mean, truth) < 0.05 * error(js.predict_mean(model.trend, X_NEW), truth)
    assert 0.9 < coverage(prediction, truth) < 0.995 and model.noise == 0
    close(js.predict_mean(model, MANY[:200]), wavy(MANY[:200]), 1e-5)
    far = js.predict(model, np.resize(FAR, X_NEW.shape))
    assert np.isfinite(far.mean).all() and far.std.min() > max(0.1, prediction.std.max())
    assert not isinstance(js.fit(MANY[:40], wavy(MANY[:40])), Vecchia)


@pytest.mark.slow
def test_units_and_the_order_of_the_rows_change_nothing():
    table = pd.DataFrame(MANY * [1e-6, 1e6] + [0, 1e6], columns=["a", "b"])[::-1]
    model = js.fit(table, 1e-12 * wavy(MANY)[::-1], progress=False)
    found, expected = js.predict(model, X_NEW * [1e-6, 1e6] + [0, 1e6]), js.predict(anchored(), X_NEW)
    assert np.mean(np.abs(1e12 * found.mean - expected.mean) < expected.std) > 0.95
    assert model.schema.names == ("a", "b")


@pytest.mark.long
def test_cross_validation_tells_the_truth():
    model, y = anchored(), wavy(MANY)
    held_out = js.loo(model)
    typical = np.median(np.abs(js.predict_mean(model, X_NEW) - wavy(X_NEW)))
    assert 0.5 < np.median(np.abs(held_out.mean - y)) / typical < 2 and 0.93 < coverage(held_out, y) < 0.97
    # The trend must not have seen a fold either: half the box is then pure extrapolation.
    halves = js.kfold(model, MANY[:, 0] > 0.5)
    assert error(halves.mean, y) > 0.2 and np.median(halves.std) > 0.1


@pytest.mark.slow
def test_noise_is_found_and_averaged_over_all_the_runs():
    model = js.fit(MANY, base_function(MANY) + NOISE, progress=False)
    assert 0.18 < model.noise**0.5 < 0.22
    few = js.fit(MANY[:40], base_function(MANY[:40]) + NOISE[:40])
    errors = [error(js.predict_mean(each, X_NEW), base_function(X_NEW)) for each in (model, model.trend, few)]
    assert max(errors[:2]) < 0.6 * errors[2]
    assert 0.9 < coverage(js.predict(model, X_NEW, noisy=True), base_function(X_NEW) + NOISE[:200]) < 0.99


@pytest.mark.long
def test_quiet_runs_among_noisy_ones_are_not_averaged_with_them():
    quiet = np.arange(590) % 2 == 0
    y = base_function(MANY) + np.where(quiet, 0, NOISE)
    model = js.vecchia.fit(MANY, y, noise=np.where(quiet, 1e-8, 0.04), anchors=40)
    close(js.predict_mean(model, MANY)[quiet], y[quiet], 1e-3)
    for each in model, model.trend:
        assert error(js.predict_mean(each, X_NEW), base_function(X_NEW)) < 0.02


@pytest.mark.long
def test_awkward_runs():
    def fit(x, y, **options):
        return js.fit(x, y, progress=False, **options)

    x, y = np.r_[MANY, MANY[:3] + 1e-9], wavy(np.r_[MANY, MANY[:3]])
    expected = js.predict(anchored(), X_NEW)
    failed = np.where(np.arange(593) < 590, y, np.nan)
    for model in fit(x, y), fit(x, failed, mask=np.isfinite(failed)):
        assert np.mean(np.abs(js.predict_mean(model, X_NEW) - expected.mean) < expected.std) > 0.95
    with pytest.raises(ValueError, match="rows 590, 591, 592"):
        fit(x, failed)
    y[-1] += 0.01
    with pytest.raises(ValueError, match="rows 2 and 592"):
        fit(x, y, noise=0.0)
    model = fit(x, y)
    assert model.noise > 0 and error(js.predict_mean(model, X_NEW), wavy(X_NEW)) < 0.01

    constant = js.predict(fit(MANY, np.full(590, 5.0)), X_NEW)
    close(constant.mean, np.full(200, 5.0))
    assert constant.std.max() < 1e-6
    model = fit(np.c_[MANY[:, 0], np.full(590, 3.0)], np.sin(9 * MANY[:, 0]))
    close(js.predict_mean(model, X_NEW), np.sin(9 * X_NEW[:, 0]), 1e-4)
    assert "never varied" in str(model)


@pytest.mark.long
def test_a_sweep_that_is_dense_in_one_input_and_a_cluster():
    sweep = np.asarray(js.designs.grid([(0, 1)] * 2, [5, 118]))
    cluster = MANY * np.where(np.arange(590) < 560, 0.05, 1.0)[:, None]
    for x, function, largest in (
        (sweep, base_function, 0.1),
        # Five lines alias the waves, so rounding picks between an error of 0.08 and that of a flat predictor.
        (sweep, wavy, 1.2),
        (cluster, base_function, 0.1),
        (cluster, wavy, 0.3),
    ):
        prediction = js.predict(js.vecchia.fit(x, function(x), anchors=40, progress=False), X_NEW)
        assert error(prediction.mean, function(X_NEW)) < largest
        assert coverage(prediction, function(X_NEW)) > 0.9  # most of these points are far from any run


@pytest.mark.slow
def test_update_takes_in_new_runs():
    model, new = anchored(), 1.2 + X_NEW[:5]
    grown = js.update(model, new, wavy(new))
    close(js.predict_mean(grown, np.resize(new, X_NEW.shape))[:5], wavy(new), 1e-5)
    close(grown.x, np.r_[MANY, new])
    with pytest.raises(ValueError, match="rows 7 and 590"):
        js.update(model, MANY[7], 100.0)


@pytest.mark.slow
def test_predictions_compose_and_the_fit_says_that_it_does_not():
    model, direction = anchored(), np.array([0.6, -0.8])
    moments = jax.jit(jax.value_and_grad(lambda x: js.predict(model, x).mean + js.predict(model, x).std))
    assert np.isfinite(moments(MANY[0])[1]).all()
    close(moments(X_NEW[0])[1] @ direction, slope(lambda x: moments(x)[0], X_NEW[0], direction), 1e-4)
    joint = js.predict(model, np.r_[X_NEW[:20], X_NEW[:1] + 1e-5], full_cov=True)
    correlation = joint.cov / np.outer(joint.std, joint.std)
    assert np.linalg.eigvalsh(correlation).min() > -1e-6 and correlation[0, -1] > 0.99
    with pytest.raises(ValueError, match="Fit it outside"):
        jax.jit(js.vecchia.fit)(X, Y)


@pytest.mark.slow
def test_a_proposal_is_at_the_response_s_minimum():
    bounds = [(0, 1), (0, 0.8)]
    point = js.propose(anchored(), bounds, key=jax.random.key(0), goal="minimize")
    assert wavy(np.asarray(point))[0] < wavy(np.asarray(js.designs.grid(bounds, 300))).min() + 1e-3


@pytest.mark.long
def test_several_outputs_with_known_noise_in_float32():
    truth = np.c_[wavy(X_NEW), 100 * base_function(X_NEW)]
    y, noise = np.c_[wavy(MANY), 100 * (base_function(MANY) + NOISE)], np.tile([0.0, 400.0], (590, 1))
    model = js.fit(MANY, y, noise, dtype=jnp.float32)
    prediction = js.predict(model, X_NEW)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((model, prediction))} == {"float32"}
    assert (
        error(prediction.mean[:, 0], truth[:, 0]) < 0.01 and error(prediction.mean[:, 1], truth[:, 1]) < 0.1
    )
    assert (
        coverage(prediction, truth) > 0.88 and js.loo(model).mean.shape == (590, 2) and "y[1]" in str(model)
    )
    assert js.update(model, X_NEW[:2], truth[:2], noise=noise[:2]).y.shape == (592, 2)


@pytest.mark.long
def test_no_jump_for_the_worse_where_js_fit_starts_to_approximate(monkeypatch):
    monkeypatch.undo()

    def simulator(x):
        return np.hypot(x[:, 0] + np.cos(4 * x[:, 1]) * x[:, 2], np.sin(5 * x[:, 1] + 3 * x[:, 3]))

    x, x_new = np.split(np.random.default_rng(0).random((24_000, 4)), [20_000])
    errors = []
    for n in 2000, 2001, 20_000:
        model = js.fit(x[:n], simulator(x[:n]))
        prediction = js.predict(model, x_new)
        errors.append(error(prediction.mean, simulator(x_new)))
        assert isinstance(model, Vecchia) == (n > 2000)
        assert n == 2000 or 0.92 < coverage(prediction, simulator(x_new)) < 0.98
    assert errors[1] < 1.03 * errors[0] and errors[2] < 0.5 * errors[0]
