"""From a scaled problem to its posterior: the estimation that all kriging models share."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import optimize
from jaxsurr._gp import losses
from jaxsurr._gp.losses import ESTIMATORS, Estimator
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.priors import free_covariance, prior_weight
from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr._gp.starts import smoothed_start, with_candidates
from jaxsurr._jax.pytree import PyTree, Record, in_type, static
from jaxsurr._model.noise import Noise
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status
from jaxsurr.kernels.base import Kernel, as_kernel
from jaxsurr.kernels.parameters import ParameterVector


class OptimiserOptions(Record):
    """How a search is made."""

    tol: Array | None
    max_evaluations: Array
    optimizer: optax.GradientTransformation | None = static()
    starts: int = static()

    @staticmethod
    def of(
        dtype: str,
        tol: float | None,
        max_evaluations: int = 500,
        optimizer: optax.GradientTransformation | None = None,
        starts: int = 1,
    ) -> "OptimiserOptions":
        """A user's arguments, checked."""
        return OptimiserOptions(
            checks.number("tol", tol, dtype, zero=True),
            checks.number("max_evaluations", max_evaluations, dtype),
            optimizer,
            checks.count("starts", starts),
        )


def estimate(
    objective: optimize.Objective,
    data: PyTree,
    free: PyTree,
    optimiser: OptimiserOptions,
    rows: Array,
    status: Status,
    start: Array | None = None,
) -> tuple[PyTree, Status]:
    """The pytree `free` at the minimum of `objective(t, (data, vector))`, and how the search went."""
    vector, dtype = ParameterVector(free), rows.dtype
    if not vector.names:
        return free, status
    bounds = vector.setting("bounds").astype(dtype)
    found = optimize.minimize(
        objective,
        (data, vector),
        vector.starts(optimiser.starts, start).astype(dtype),
        bounds,
        losses.tolerance(rows) if optimiser.tol is None else optimiser.tol,
        optimiser.max_evaluations,
        optimiser.optimizer,
    )
    at_bound = (found.t >= bounds[:, 1]).astype(dtype) - (found.t <= bounds[:, 0]).astype(dtype)
    status = status.replace(evaluations=found.evaluations, at_bound=at_bound, parameters=vector.names)
    status = status.flag(found.converged == 0, Code.OUT_OF_EVALUATIONS)
    return vector.fill(found.t), status.flag(~jnp.isfinite(found.value), Code.NOT_POSITIVE_DEFINITE)


class FitOptions(Record):
    """What is held of a covariance, and how the rest is estimated."""

    kernel: Kernel
    sigma2: Array | None
    optimiser: OptimiserOptions
    objective: Estimator = static()
    noise: Noise = static()
    prior: Callable[[Any], Array] | None = static()

    @staticmethod
    def of(
        schema: Schema,
        kernel: Kernel,
        objective: Estimator = "posterior",
        sigma2: ArrayLike | None = None,
        tol: float | None = None,
        prior: Callable[[Any], Array] | None = None,
        starts: int | None = None,
        **limits: Any,
    ) -> "FitOptions":
        """The arguments of `js.kriging.fit`, checked."""
        if objective not in ESTIMATORS:
            raise ValueError(f"objective must be one of {ESTIMATORS}; got {objective!r}")
        if prior is not None and objective != "posterior":
            raise ValueError(f"a prior needs objective='posterior'; got {objective!r}")
        starts = (1 if objective == "posterior" else 4) if starts is None else starts
        sigma2 = checks.number("sigma2", sigma2, schema.dtype)
        optimiser = OptimiserOptions.of(schema.dtype, tol, starts=starts, **limits)
        return FitOptions(
            as_kernel(kernel, schema.feature_names),
            sigma2,
            optimiser,
            objective,
            schema.noise._replace(per_row=False),
            prior,
        )


def log_prior(
    options: FitOptions, problem: ScaledProblem, vector: ParameterVector, t: Array
) -> Array | float:
    """The log prior density at t, or zero for an estimator that has none."""
    if options.objective != "posterior":
        return 0.0
    if options.prior is None:
        return prior_weight(problem) * vector.log_prior(t)
    return options.prior(vector.fill(t).kernel)


def _objective(t: Array, data: tuple[tuple[ScaledProblem, FitOptions], ParameterVector]) -> Array:
    (problem, options), vector = data
    return losses.loss(options.objective, problem, vector.fill(t)) - log_prior(options, problem, vector, t)


def flag_too_many_terms(status: Status, problem: ScaledProblem, options: FitOptions) -> Status:
    """`status`, failed if the runs cannot determine both the trend and σ²."""
    terms = problem.trend.rank
    too_many = (not problem.has_prior) & (problem.rows < terms + (options.sigma2 is None))
    return status.flag(too_many, Code.TOO_MANY_TERMS, problem.rows, len(problem.offset))


def profile_sigma2(estimator: Estimator, posterior: Posterior) -> Posterior:
    """The posterior with the best σ² given its correlations, if its covariance has none."""
    problem, covariance = posterior.problem, posterior.covariance
    if covariance.sigma2 is None:
        covariance = covariance.replace(sigma2=losses.best_sigma2(estimator, problem, posterior.system))
    return posterior.replace(covariance=in_type(covariance, problem.scale))


def estimate_covariance(
    objective: optimize.Objective,
    data: PyTree,
    problem: ScaledProblem,
    y: Array,
    options: FitOptions,
    status: Status,
) -> tuple[Covariance, Status]:
    """The covariance of a problem whose responses are y (n, k), at the minimum of `objective`."""
    sigma2 = None if options.sigma2 is None else options.sigma2 / problem.scale**2
    known = problem.has_prior or options.noise.known
    free = free_covariance(options.kernel, problem.box, sigma2, known, options.noise.estimated)
    free = free.replace(kernel=with_candidates(free.kernel, problem.runs.x, y, problem.runs.mask))
    status = flag_too_many_terms(status, problem, options).replace(jitter=problem.jitter)
    start = smoothed_start(objective, data, free, problem.box)
    return estimate(objective, data, free, options.optimiser, problem.rows, status, start)


def fit_posterior(problem: ScaledProblem, options: FitOptions, status: Status) -> tuple[Posterior, Status]:
    """The posterior with the estimated covariance."""
    covariance, status = estimate_covariance(
        _objective, (problem, options), problem, problem.runs.y[:, None], options, status
    )
    return profile_sigma2(options.objective, Posterior.solve(problem, covariance)), status


def nan_if_failed(posterior: Posterior, status: Status) -> tuple[Posterior, Status]:
    """A posterior that predicts NaN if its fit failed, and its final status."""
    status = status.flag(~jnp.isfinite(posterior.system.alpha.sum()), Code.NOT_POSITIVE_DEFINITE)
    return posterior.replace(
        problem=posterior.problem.replace(scale=status.or_nan(posterior.problem.scale))
    ), status
