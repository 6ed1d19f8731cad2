"""Shared data, and textbook formulas in dense NumPy that share no code with the package."""

import numpy as np
from scipy.stats import qmc


def halton(n, d=2):
    return qmc.Halton(d, scramble=False).random(n + 1)[1:]


def base_function(x):
    return np.sin(5 * x[:, 0]) + x[:, 1] ** 2


def branin(u):
    a, b = 15 * u[:, 0] - 5, 15 * u[:, 1]
    return (
        (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)
        + 10
    )


X = halton(15)
Y = base_function(X)
X_NEW = np.random.default_rng(0).random((200, 2))


def close(actual, expected, tol=1e-9):
    """Agreement to `tol`, relative to the largest expected value."""
    expected = np.asarray(expected, float)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tol * np.nanmax(np.abs(expected)))


def error(mean, truth):
    return np.sqrt(np.mean((np.asarray(mean) - truth) ** 2)) / np.std(truth)


def coverage(prediction, truth):
    lower, upper = prediction.interval(0.95)
    return np.mean((lower <= truth) & (truth <= upper))


def slope(function, point, direction, step=1e-5):
    """A central difference along a direction."""
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


def matern52(a, b, theta):
    r = np.sqrt(5 * np.sum(((a[:, None] - b[None]) / theta) ** 2, -1))
    return (1 + r + r**2 / 3) * np.exp(-r)


def linear_terms(x):
    return np.c_[np.ones(len(x)), x]


def dense_kriging(x, y, x_new, theta, sigma2, noise=0.0, terms=linear_terms):
    """Mean and error covariance from the bordered kriging equations, for a Matérn 5/2."""
    f = terms(x)
    c = sigma2 * matern52(x, x, theta) + np.diag(np.broadcast_to(noise, len(x)))
    right = np.r_[sigma2 * matern52(x, x_new, theta), terms(x_new).T]
    weights = np.linalg.solve(np.block([[c, f], [f.T, np.zeros((f.shape[1],) * 2)]]), right)
    return weights[: len(x)].T @ y, sigma2 * matern52(x_new, x_new, theta) - right.T @ weights
