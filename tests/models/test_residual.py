"""Residual kriging against its weights, written out densely."""

import numpy as np
import pytest
from helpers import X_NEW, X, Y, close, linear_terms, matern52

import jaxsurr as js

THETA, LINE = np.array([0.5, 0.9]), js.bases.monomial(1)


def dense(x, y, x_new):
    """The mean and MSE of least squares followed by simple kriging, for σ² = 2 and a noise of 0.01."""
    f, c, r = (
        linear_terms(x),
        2 * matern52(x, x, THETA) + 0.01 * np.eye(len(x)),
        2 * matern52(x_new, x, THETA),
    )
    weights = linear_terms(x_new) @ np.linalg.pinv(f) + r @ np.linalg.inv(c) @ (
        np.eye(len(x)) - f @ np.linalg.pinv(f)
    )
    return weights @ y, 2 - np.sum(weights * (2 * r - weights @ c), 1)


def held(x=X, y=Y):
    return js.kriging.fit(x, y, js.kernels.matern(2.5, THETA), LINE, noise=0.01, sigma2=2.0, residual=True)


def test_prediction_and_update():
    close(held().beta, np.linalg.lstsq(linear_terms(X), Y)[0])
    for model in (held(), js.update(held(X[:12], Y[:12]), X[12:], Y[12:])):
        prediction, (mean, mse) = js.predict(model, X_NEW), dense(X, Y, X_NEW)
        close(prediction.mean, mean)
        close(prediction.var, mse)


@pytest.mark.parametrize("count", [15, 4])
def test_cross_validation_matches_refitting(count):
    found = js.loo(held()) if count == 15 else js.kfold(held(), count)
    for out in (np.arange(15) % count == fold for fold in range(count)):
        mean, mse = dense(X[~out], Y[~out], X[out])
        close(np.asarray(found.mean)[out], mean)
        close(np.asarray(found.var)[out], mse)


@pytest.mark.slow
def test_the_covariance_is_estimated_from_the_residuals():
    model = js.kriging.fit(X, Y, trend=LINE, residual=True)
    expected = js.kriging.fit(X, Y - linear_terms(X) @ model.beta, trend=None)
    close(model.kernel.theta, expected.kernel.theta, 1e-4)
    close(model.sigma2, expected.sigma2, 1e-3)
