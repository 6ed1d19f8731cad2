"""The losses by which a covariance is estimated, on a scaled problem."""

from typing import Literal, get_args

import jax.numpy as jnp
from jax import Array

from jaxsurr import factors, gls
from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr._jax.numerics import eps
from jaxsurr.kernels.base import mean_variance

Estimator = Literal["posterior", "reml", "ml", "cv"]
ESTIMATORS = get_args(Estimator)

_LARGEST_SIGMA2 = 1e6  # times the variance of y


def _mean_square(total: Array, count: Array) -> Array:
    """total/count, kept above zero for data that the trend fits exactly."""
    return total / jnp.maximum(count, 1) + eps(total)


def _integrates_beta(estimator: Estimator, problem: ScaledProblem) -> bool:
    return estimator != "ml" or problem.has_prior


def _degrees_of_freedom(estimator: Estimator, problem: ScaledProblem) -> Array:
    return problem.rows - problem.trend.rank if _integrates_beta(estimator, problem) else problem.rows


def best_sigma2(estimator: Estimator, problem: ScaledProblem, system: gls.System) -> Array:
    """The estimate of σ² given the correlations, in units of the problem's scale squared."""
    if estimator == "cv":  # leave-one-out errors then have the variance that the model claims
        error, variance = system.held_out()
        return _mean_square(jnp.sum(error**2 / variance), problem.rows)
    return _mean_square(system.fit.sum_of_squares, _degrees_of_freedom(estimator, problem))


def cross_validation_error(problem: ScaledProblem, system: gls.System) -> Array:
    """The mean squared leave-one-out error of the unitless y."""
    return jnp.sum(system.held_out()[0] ** 2) / problem.rows


def likelihood_of(
    estimator: Estimator, problem: ScaledProblem, sigma2: Array | None, terms: gls.LikelihoodTerms
) -> Array:
    """`negative_log_likelihood` from its terms."""
    freedom = _degrees_of_freedom(estimator, problem)
    sigma2 = _mean_square(terms.sum_of_squares, freedom) if sigma2 is None else sigma2
    return terms.negative_log_likelihood(sigma2, freedom, _integrates_beta(estimator, problem))


def negative_log_likelihood(estimator: Estimator, problem: ScaledProblem, covariance: Covariance) -> Array:
    """−log p(unitless y), with β at its best value under "ml" and integrated out otherwise."""
    return likelihood_of(
        estimator, problem, covariance.sigma2, gls.likelihood_terms(*problem.arrays(covariance))
    )


def loss(estimator: Estimator, problem: ScaledProblem, covariance: Covariance) -> Array:
    """What a fit minimises, before any prior. Cross-validation is put on a likelihood's scale."""
    arrays = problem.arrays(covariance)
    if estimator == "cv":
        system = gls.factorise(*arrays)
        terms = system.likelihood_terms
        value = problem.rows / 2 * jnp.log(cross_validation_error(problem, system) + eps(problem.rows))
    else:
        terms = gls.likelihood_terms(*arrays)
        value = likelihood_of(estimator, problem, covariance.sigma2, terms)
    scale = mean_variance(covariance.kernel, problem.runs.x, problem.runs.mask)
    return value + jitter_penalty(scale * _mean_square(terms.sum_of_squares, problem.rows), problem.rows)


def jitter_penalty(sigma2: Array, rows: Array) -> Array:
    """A penalty on a σ² so large that the jitter would serve as noise, and the model not interpolate."""
    return rows * jnp.maximum(jnp.log(sigma2 / _LARGEST_SIGMA2), 0.0) ** 2


def tolerance(rows: Array) -> Array:
    """The default for a search's `tol`: far below statistical error, and growing with n as rounding does."""
    return 1e-8 * rows**2


def change_of_units(estimator: Estimator, problem: ScaledProblem) -> Array:
    """What turns `negative_log_likelihood` into that of the user's own y and basis."""
    log_scale = jnp.log(problem.scale)
    freedom = _degrees_of_freedom(estimator, problem)
    if problem.has_prior:  # a proper density of all n responses
        return freedom * log_scale + problem.trend.rank * jnp.log(2 * jnp.pi) / 2
    if estimator == "ml":
        return freedom * log_scale
    change, dropped = problem.trend.to_basis, problem.trend.dropped
    root = gls.least_squares(change, jnp.zeros_like(dropped), dropped).root
    return freedom * log_scale - factors.log_det(root) / 2
