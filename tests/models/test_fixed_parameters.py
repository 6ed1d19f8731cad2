"""The models whose fits are only as exact as a search, against dense formulas at their own parameters."""

import numpy as np
import pytest
from helpers import X_NEW, close
from saved_models import FIXTURES
from scipy import stats

import jaxsurr as js
from jaxsurr._jax.pytree import pick
from jaxsurr.ensemble import members

POINTS = 0.1 + 0.7 * X_NEW[:20]  # among the runs, where no warp has given way to its tangent


def load(name):
    return js.load(FIXTURES / f"models-1/{name}.jaxsurr")


def warp(u, a):
    a = np.where(a == 0, 1e-300, a)
    return np.log1p(np.expm1(a) * u) / a


def unwarp(v, a):
    return np.expm1(a * v) / np.expm1(a) if a else v


def slope_of_unwarp(v, a):
    return a * np.exp(a * v) / np.expm1(a) if a else np.ones_like(v)


def member_kernel(kernel, a, b):
    k = {name: np.asarray(value) for name, value in kernel.parameters.items()}
    difference = warp(a, k["warp"])[:, None] - warp(b, k["warp"])[None]

    def profile(distance, roughness):
        r = roughness * distance
        return (1 + r) * np.exp(-r - distance**2) if k["blend"] else (1 + r + r * r / 3) * np.exp(-r)

    if k["product"]:
        return np.prod(
            1 - k["weight"] + k["weight"] * profile(np.abs(difference / k["theta"]), k["roughness"]), -1
        )
    features = np.concatenate([difference / k["theta"], difference @ k["projection"]], -1)
    return profile(np.linalg.norm(features, axis=-1), k["radial_roughness"])


def ordinary_kriging(covariance, cross, y):
    """The mean, and the variance that the runs take away."""
    right = np.r_[cross, np.ones((1, cross.shape[1]))]
    ones = np.ones((len(y), 1))
    weights = np.linalg.solve(np.block([[covariance, ones], [ones.T, 0]]), right)
    return weights[:-1].T @ y, np.sum(right * weights, 0)


def unit_data(model):
    used = np.asarray(model.runs.mask) > 0
    x, y, noise = (
        np.asarray(rows)[used] for rows in (model.runs.x, model.runs.y[:, 0], model.runs.noise[:, 0])
    )
    span = np.ptp(y)
    unit, points = ((rows - x.min(0)) / np.ptp(x, axis=0) for rows in (x, POINTS))
    return unit, (y - y.min()) / span, noise / span**2, points, y.min(), span


@pytest.mark.parametrize("name", ["fit", "fit-noisy", "fit-known-noise"])
def test_the_ensemble_predicts_the_average_of_its_warped_members(name):
    model = load(name)
    x, y, noise, points, lowest, span = unit_data(model)
    mixture, rows = pick(model.outputs.mixture, 0), []
    weights = np.asarray(mixture.weights)
    for index in np.flatnonzero(weights):
        member = pick(mixture.members[0], index)
        kernel, a = member.posterior.covariance.kernel, float(member.y_warp)
        sigma2, nugget = float(member.posterior.sigma2), float(member.posterior.covariance.nugget)
        z = warp(y, a)
        diagonal = nugget + float(model.status.jitter) + noise / slope_of_unwarp(z, a) ** 2 / sigma2
        mean, removed = ordinary_kriging(
            member_kernel(kernel, x, x) + np.diag(diagonal), member_kernel(kernel, x, points), z
        )
        nodes, masses = np.polynomial.hermite_e.hermegauss(6)
        drawn = mean + nodes[:, None] * np.sqrt(float(member.inflation) * sigma2 * (1 - removed))
        inside = np.clip(drawn, -0.25, 1.25)
        values = unwarp(inside, a) + slope_of_unwarp(inside, a) * (drawn - inside)
        response = unwarp(mean + a * nugget * sigma2 / 2, a)  # the mean of a lognormal variable
        mse = np.average((values - unwarp(mean, a)) ** 2, 0, masses)
        rows.append([response, mse, nugget * sigma2 * slope_of_unwarp(mean, a) ** 2])
    rows, weights = np.array(rows), weights[weights > 0]
    mean, mse, scatter = np.tensordot(weights, rows, 1)
    mse += 2 * weights @ (rows[:, 0] - mean) ** 2
    prediction = js.predict(model, POINTS)
    close(prediction.mean, lowest + span * mean, 1e-8)
    close(prediction.var, span**2 * (mse + mixture.microscale_fraction * scatter), 1e-6)
    close(js.predict(model, POINTS, noisy=True).var, span**2 * (mse + scatter + noise.mean()), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("index", range(len(members.MEMBERS)))
def test_a_member_s_objective_is_the_restricted_density_of_y_under_its_prior(index):
    model = load("fit-noisy")
    x, y, *_ = unit_data(model)
    problem = pick(model.outputs.mixture.members[0].posterior.problem, (0, 0))
    problem = problem.replace(runs=problem.runs.replace(y=np.resize(y, 40)))
    member = pick(members.members(problem, (), False), index)
    free, t = np.asarray(member.free), np.array(member.start)
    t[free] += np.random.default_rng(index).normal(0, 0.5, free.sum())
    parameters = member.parameters(t)
    a, covariance = float(parameters.y_warp), parameters.covariance
    contrasts = np.linalg.svd(np.ones((1, 36)))[2][1:]
    matrix = (
        contrasts @ (member_kernel(covariance.kernel, x, x) + covariance.nugget * np.eye(36)) @ contrasts.T
    )
    z = contrasts @ warp(y, a)
    likelihood = stats.multivariate_normal.logpdf(z, cov=matrix * (z @ np.linalg.solve(matrix, z)) / 35)
    jacobian = 35 * np.mean(np.log(slope_of_unwarp(warp(y, a), a)))
    prior = np.sum(((t - member.prior_mean) / member.prior_std)[free] ** 2) / 2
    close(members.objective(t, (problem, member)), np.log(36) / 2 - likelihood + jacobian + prior, 1e-8)


def test_the_vecchia_model_kriges_the_nearest_residuals_with_their_own_variance():
    model = load("vecchia")
    own, x, residuals = pick(model.residuals, 0), np.asarray(model.x), np.asarray(model.y - model.y.mean())
    kernel, theta, nugget = model.kernel, np.asarray(model.kernel.theta), float(own.covariance.nugget)
    trend, prediction = js.predict(model.trend, POINTS), js.predict(model, POINTS)
    log_distances, log_factors = np.asarray(own.calibration.widening)
    for row, point in enumerate(POINTS):
        squares = np.sum(((x - point) / theta) ** 2, 1)
        near = np.argsort(squares)[:8]
        precision = np.linalg.inv(kernel(x[near]) + nugget * np.eye(8))
        r, e = np.asarray(kernel(point[None], x[near]))[0], residuals[near]
        close(prediction.mean[row], trend.mean[row] + r @ precision @ e, 1e-7)
        sigma2 = (5 * model.sigma2 + e @ precision @ e) / 13
        factor = own.calibration.factor * np.exp(np.interp(np.log(squares.min()), log_distances, log_factors))
        smooth = factor * (1 - r @ precision @ r) * (sigma2 + trend.var[row])
        close(prediction.var[row], smooth + own.microscale_fraction * model.noise, 1e-6)
