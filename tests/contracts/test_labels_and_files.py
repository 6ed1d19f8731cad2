"""Arrays that change, labels in another order, missing values, and files."""

import os
import re
import stat
from functools import partial

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import X_NEW, X, Y, close, halton
from saved_models import FIXTURES

import jaxsurr as js

TABLE, KEY = pd.DataFrame(X, columns=["span", "chord"]), jax.random.key(0)
BOTH = pd.DataFrame({"lift": Y, "drag": 10 + X[:, 0] * X[:, 1]})
SHUFFLED = pd.Series(Y).sample(frac=1, random_state=0)
GRADIENTS = pd.DataFrame({"chord": 2 * X[:, 1], "span": 5 * np.cos(5 * X[:, 0])})


def load(name):
    return js.load(FIXTURES / f"models-1/{name}.jaxsurr")


def aligned(array):
    """A copy at an address that JAX takes as it is."""
    buffer = np.zeros(array.size + 8)
    start = -buffer.ctypes.data % 64 // 8
    copy = buffer[start : start + array.size].reshape(array.shape)
    copy[:] = array
    return copy


@pytest.mark.parametrize("name", ["model", "kernel"])
def test_each_call_sees_the_values_that_it_was_given(name):
    function = partial(js.predict_mean, load("fit")) if name == "model" else js.kernels.cubic(0.5)
    points, found = aligned(halton(1000)), []
    expected = [np.asarray(function(np.c_[np.full(1000, level), points[:, 1]])) for level in np.arange(8) / 8]
    for level in np.arange(8) / 8:
        points[:, 0] = level
        found.append(function(points))
    points[:] = 0
    close(found, expected, 0)


def test_a_kernel_keeps_the_lengths_that_it_was_given():
    theta = np.array([0.3, 0.6])
    kernel = js.kernels.gaussian(theta)
    theta[:] = 9
    close(kernel.theta, [0.3, 0.6], 0)


def test_outputs_and_their_noise_are_matched_by_name():
    noise = pd.DataFrame({"drag": np.full(15, 0.5), "lift": 1e-3})
    model = js.fit(TABLE, BOTH, noise)
    close(model.noise, [1e-3, 0.5])
    one = js.update(model, X_NEW[0], pd.Series({"drag": 10.0, "lift": 1.0}), noise=noise.iloc[0])
    several = js.update(model, X_NEW[:1], pd.DataFrame({"drag": [10.0], "lift": 1.0}), noise=noise[:1])
    for grown in one, several:
        close(grown.y[-1], [1, 10])
        close(grown.runs.noise[15], [1e-3, 0.5])
    with pytest.raises(ValueError, match="lacks the label .'lift'."):
        js.update(model, X_NEW[0], pd.Series({"drag": 10.0, "lfit": 1.0}), noise=0.1)


def test_a_labelled_point_is_never_read_by_position():
    model = js.linear.fit(TABLE, Y)
    with pytest.raises(ValueError, match="lacks the label .'span'.; it has .'chord', 'spna'."):
        js.predict(model, pd.Series({"chord": 0.2, "spna": 0.7}))
    for point in pd.Series({"chord": 0.2, "span": 0.7}), pd.Series([0.7, 0.2]):
        close(js.predict_mean(model, point), js.predict_mean(model, [0.7, 0.2]), 0)


def test_the_column_of_a_model_with_one_input_is_not_a_point():
    table = pd.DataFrame(X[:12, :1])
    close(js.predict_mean(js.linear.fit(table, 2 * X[:12, 0]), table[0]), 2 * X[:12, 0])
    named = js.linear.fit(TABLE[["span"]], 2 * X[:, 0])
    close(js.predict_mean(named, TABLE["span"]), 2 * X[:, 0])
    close(js.predict_mean(named, TABLE.iloc[3]), 2 * X[3:4, 0])
    with pytest.raises(ValueError, match="lacks the label"):
        js.predict(named, pd.Series({"spna": 0.5}))


@pytest.mark.parametrize(
    "call",
    [
        lambda: js.fit(TABLE, SHUFFLED),
        lambda: js.kriging.fit(TABLE, Y, mask=SHUFFLED > 0),
        lambda: js.kriging.fit(X, pd.Series(Y), noise=SHUFFLED**2),
        lambda: js.linear.fit(TABLE, Y, weights=SHUFFLED**2),
        lambda: js.classification.fit(TABLE, SHUFFLED > 0),
        lambda: js.gradients.fit(TABLE, Y, GRADIENTS[::-1]),
        lambda: js.stochastic.fit(TABLE, SHUFFLED),
        lambda: js.stochastic.fit_sites(TABLE, Y, SHUFFLED**2, 5),
        lambda: js.multifidelity.fit([TABLE, TABLE], [SHUFFLED, Y]),
        lambda: js.many.fit(TABLE, BOTH[::-1]),
        lambda: js.update(load("kriging"), TABLE.set_axis(["span", "α"], axis=1), SHUFFLED),
        lambda: js.minimize(sum, [(0, 1)] * 2, key=KEY, x=TABLE, y=SHUFFLED),
        lambda: js.refine(sum, TABLE, X_NEW, 0.1, y=SHUFFLED),
    ],
)
def test_rows_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="has the index of [xy] in another order"):
        call()


def test_both_remedies_for_rows_in_another_order_work():
    close(js.linear.fit(TABLE, SHUFFLED.loc[TABLE.index]).y, Y, 0)
    close(js.linear.fit(TABLE, SHUFFLED.to_numpy()).y, SHUFFLED, 0)


@pytest.mark.parametrize(
    "bounds",
    [
        pd.DataFrame({"lower": [5, 0], "upper": [6, 1]}, ["chord", "span"]),
        pd.DataFrame({"chord": [5, 6], "span": [0, 1]}),
        pl.DataFrame({"chord": [5, 6], "span": [0, 1]}),
        pl.DataFrame({"input": ["chord", "span"], "lower": [5, 0], "upper": [6, 1]}),
        pl.DataFrame({"lower": [0, 5], "upper": [1, 6]}),
    ],
)
def test_bounds_are_matched_by_name(bounds):
    table = TABLE + [0, 5]
    result = js.explore(sum, bounds, 4, key=KEY, x=table, y=Y, initial=4, fit=js.linear.fit, progress=False)
    assert (np.floor(result.x) == [0, 5]).all() and len(result.x) == 19
    close(js.main_effects(result.model, bounds, key=KEY, points=2).x, [[0, 1], [5, 6]])


def test_misspelt_bounds_are_refused():
    bounds = pd.DataFrame({"lower": [5, 0], "upper": [6, 1]}, ["chrod", "span"])
    for table in bounds, bounds.T:
        with pytest.raises(ValueError, match="chrod"):
            js.explore(sum, table, key=KEY, x=TABLE, y=Y)
        with pytest.raises(ValueError, match="chrod"):
            js.propose(js.linear.fit(TABLE, Y), table, key=KEY)


def test_candidates_are_ranked_even_with_the_runs_for_reference():
    model, candidates = js.kriging.fit(X, Y), np.random.default_rng(1).random((300, 2))
    worth = js.criteria.imse_reduction(model, candidates, js.designs.grid(np.c_[X.min(0), X.max(0)], 60))
    for reference in None, model.x:
        assert worth[np.argmax(js.criteria.imse_reduction(model, candidates, reference))] > 0.99 * worth.max()


FAILED = np.where(np.arange(15) == 4, np.nan, Y)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, pd.Series(FAILED).astype("Float64")),
        (X, pl.Series(FAILED, nan_to_null=True)),
        (X, np.ma.array(Y, mask=np.isnan(FAILED))),
        (X, [None if np.isnan(value) else value for value in FAILED]),
        (X, np.c_[Y, FAILED]),
        (X, pd.DataFrame({"a": FAILED, "b": Y}).astype("Float64")),
        (np.c_[X[:, 0], FAILED], Y),
        (pl.DataFrame({"a": X[:, 0], "b": FAILED}, nan_to_null=True), Y),
    ],
)
def test_the_remedy_that_a_message_names_works(x, y):
    with pytest.raises(ValueError, match="row 4") as raised:
        js.kriging.fit(x, y)
    mask = eval(re.search(r"for example mask=(.*)\.", str(raised.value))[1], {"np": np, "x": x, "y": y})
    missing = np.isnan(js.loo(js.kriging.fit(x, y, mask=mask)).mean).reshape(15, -1).all(1)
    assert np.flatnonzero(missing).tolist() == [4]


def test_a_gradient_mask_is_matched_by_name():
    spoilt = GRADIENTS.assign(chord=np.where(X[:, 0] < 0.5, np.nan, GRADIENTS["chord"]))
    model = js.gradients.fit(TABLE, Y, spoilt, js.kernels.gaussian(0.4), gradient_mask=np.isfinite(spoilt))
    close(jax.grad(js.predict_mean, 1)(model, X[1])[0], GRADIENTS["span"][1], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fit", "shared", "ridge", "vecchia", "multifidelity", "many", "classifier"])
def test_a_predictor_exports_for_any_number_of_points(name):
    model = load(name)

    def predictor(x):
        return js.classification.predict_proba(model, x) if name == "classifier" else js.predict(model, x).std

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, 2"), float)
    exported = jax.export.export(jax.jit(predictor))(shape)
    close(exported.call(X_NEW[:70]), predictor(X_NEW)[:70], 1e-7)
    close(exported.call(X_NEW[:1]), predictor(X_NEW)[:1], 1e-7)


@pytest.mark.skipif(os.name != "posix", reason="file modes, and syncing a folder")
def test_saving_keeps_the_mode_finds_the_home_and_syncs_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model, synced = load("ridge"), []
    (tmp_path / "model").touch(0o600)
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced.append(stat.S_ISDIR(os.fstat(descriptor).st_mode))
    )
    js.save(model, "~/model")
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600 and synced == [False, True]
    close(js.load("~/model").beta, model.beta, 0)
    with pytest.raises(FileNotFoundError, match=f"the folder {tmp_path / 'absent'} does not exist"):
        js.save(model, tmp_path / "absent" / "model")


def test_requests_that_would_exhaust_memory_are_refused_before_any_work(compilations):
    for make in js.bases.monomial, js.bases.legendre, js.bases.fourier, lambda n: js.bases.hermite(terms=[n]):
        with pytest.raises(ValueError, match="limit of 10,000"):
            make(10**9)
    model = load("kriging")
    with pytest.raises(ValueError, match="limit of 1,000"):
        js.propose(model, [(0, 1)] * 2, 20_000, key=KEY)
    assert not compilations


def test_a_vecchia_model_without_anchors_has_one_member():
    model = load("vecchia")
    assert model.member_names == ("constant trend",) and model.weights.tolist() == [1]
