"""Many fits in one call, and outputs that share a kernel."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, base_function, close, dense_kriging, halton, slope

import jaxsurr as js

SIZES = 15, 22, 30
XS = [halton(n) for n in SIZES]
YS = [k * base_function(x) for k, x in enumerate(XS, 1)]
FIELD = np.c_[Y, 1e6 + 1e3 * np.cos(3 * X[:, 1]) * X[:, 0], 1e-6 * np.abs(X[:, 0] - X[:, 1])]


def test_ragged_data_sets_give_the_separate_fits(compilations):
    batch = js.many.fit([pd.DataFrame(x, columns=["a", "b"]) for x in XS], YS)
    together = js.predict(batch, pd.DataFrame(X_NEW[:, ::-1], columns=["b", "a"]))
    assert len(batch) == 3 and "3 Kriging models of 15 to 30 runs" in str(batch)
    for k, (model, x, y) in enumerate(zip(batch, XS, YS, strict=True)):
        alone = js.kriging.fit(x, y)
        close(model.kernel.theta, alone.kernel.theta, 1e-3)
        close(model.y, y)
        close(batch.models.beta[k], model.beta)
        close(together.mean[:, k], js.predict_mean(alone, X_NEW), 1e-5)
        close(together.std[:, k], js.predict(alone, X_NEW).std, 1e-2)
    compilations.clear()
    js.many.fit(XS[::-1], YS[::-1])
    assert not compilations
    with pytest.raises(TypeError, match=r"batch\[i\]"):
        js.loo(batch)


def test_a_failure_names_its_data_set_or_is_kept():
    spoilt = [YS[0], np.where(np.arange(22) == 4, np.nan, YS[1]), YS[2]]
    with pytest.raises(ValueError, match="data set 1: y is NaN or infinite in row 4"):
        js.many.fit(XS, spoilt)
    batch = js.many.fit(XS, spoilt, keep_failed=True)
    assert batch.models.status.ok.tolist() == [True, False, True]
    assert np.isnan(js.predict(batch, X_NEW).mean).all(0).tolist() == [False, True, False]
    assert js.many.fit(XS, spoilt, mask=[np.isfinite(y) for y in spoilt]).models.status.ok.all()
    with pytest.raises(ValueError, match="data set 2: rows 0 and 29.*keep_failed"):
        js.many.fit([*XS[:2], np.r_[XS[2][:29], XS[2][:1]]], YS)
    with pytest.raises(ValueError, match="3 data sets, but x holds 2"):
        js.many.fit(XS[:2], YS)
    with pytest.raises(ValueError, match=r"data set 0: x has shape \(15, 2\) and y has shape \(3,\)"):
        js.many.fit(X, FIELD)


def test_one_x_with_options_and_weights_for_each_set():
    weights = np.random.default_rng(0).random((3, 15))
    batch = js.many.fit(
        X,
        pd.DataFrame(FIELD, columns=list("uvw")),
        js.linear.fit,
        basis=js.bases.monomial(2),
        weights=weights,
    )
    lower = js.predict(batch, X_NEW).interval(0.9)[0]
    for k in range(3):
        alone = js.linear.fit(X, FIELD[:, k], js.bases.monomial(2), weights=weights[k])
        close(lower[:, k], js.predict(alone, X_NEW).interval(0.9)[0])
    assert batch[-1].schema.outputs == ("w",)


@pytest.mark.cpu_only
def test_working_memory_does_not_grow_with_the_number_of_fits():
    def working(count):
        fit = jax.jit(lambda y: js.many.fit(halton(100), y, kernel=js.kernels.gaussian(0.3)).models.beta)
        return fit.lower(np.zeros((count, 100))).compile().memory_analysis().temp_size_in_bytes

    assert working(64) - working(2) < 62 * 8 * 100 * 10  # a few vectors for each, and no matrix


@pytest.mark.slow
def test_shared_outputs_have_the_dense_formulas_at_the_best_common_theta():
    model = js.kriging.fit(X, FIELD, trend=js.bases.monomial(1), objective="reml", tol=1e-12, starts=1)
    theta, prediction = np.asarray(model.kernel.theta), js.predict(model, X_NEW, full_cov=True)
    held_out = js.loo(model)
    for k, y in enumerate(FIELD.T):
        mean, covariance = dense_kriging(X, y, X_NEW, theta, 1.0)
        close(prediction.mean[:, k], mean, 1e-8)
        close(prediction.cov[..., k], model.sigma2[k] * covariance, 1e-6)
        close(held_out.mean[0, k], dense_kriging(X[1:], y[1:], X[:1], theta, 1.0)[0][0], 1e-7)
        alone = js.kriging.fit(X, y, js.kernels.matern(2.5, theta), js.bases.monomial(1), "reml")
        for name in "beta", "beta_std", "sigma2":
            close(getattr(model, name)[..., k], getattr(alone, name), 1e-7)

    def total(log_theta):
        kernel = js.kernels.matern(2.5, np.exp(log_theta))
        return sum(js.objectives.reml(kernel, X, y, trend=js.bases.monomial(1)) for y in FIELD.T)

    assert max(abs(slope(total, np.log(theta), axis, 1e-4)) for axis in np.eye(2)) < 1e-4
    assert sum(leaf.size >= 40 * 40 for leaf in jax.tree.leaves(model)) == 1 and "15 runs" in str(model)


def test_constant_outputs_leave_the_shared_theta_alone():
    model = js.kriging.fit(X, np.c_[np.zeros(15), Y, np.full(15, 5.0)])
    alone = js.kriging.fit(X, Y)
    close(model.kernel.theta, alone.kernel.theta, 1e-4)
    prediction = js.predict(model, X_NEW)
    close(prediction.mean, np.c_[np.zeros(200), js.predict_mean(alone, X_NEW), np.full(200, 5.0)], 1e-6)
    close(prediction.std[:, 1], js.predict(alone, X_NEW).std, 1e-3)
    with pytest.raises(ValueError, match="js.many.fit"):
        js.kriging.fit(X, FIELD, noise=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("fit", [js.kriging.fit, lambda x, y, **options: js.many.fit(x, y.T, **options)])
def test_gradients_pass_through_the_fits(fit):
    output = jax.jit(
        jax.value_and_grad(lambda y: js.predict(fit(X, y, tol=1e-13), X_NEW[:3]).interval()[1].sum())
    )
    y, direction = np.c_[Y + np.abs(X[:, 0] - 0.6), np.abs(X[:, 0] - X[:, 1])], np.cos(40 * X)
    close(np.vdot(output(y)[1], direction), slope(lambda y: output(y)[0], y, direction), 1e-4)
