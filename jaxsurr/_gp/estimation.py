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
from jaxsurr._jax.pytree import PyTree, Record, in_type, static
from jaxsurr._model.noise import Noise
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
) -> tuple[PyTree, Status]:
    """The pytree `free` at the minimum of `objective(t, (data, vector))`, and how the search went."""
    vector, dtype = ParameterVector(free), rows.dtype
    if not vector.names:
        return free, status
    bounds = vector.vector("bounds").astype(dtype)
    found = optimize.minimize(
        objective,
        (data, vector),
        vector.starts(optimiser.starts).astype(dtype),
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
        dtype: str,
        kernel: Kernel,
        noise: Noise,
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
        sigma2 = checks.number("sigma2", sigma2, dtype)
        optimiser = OptimiserOptions.of(dtype, tol, starts=starts, **limits)
        return FitOptions(
            as_kernel(kernel), sigma2, optimiser, objective, noise._replace(per_row=False), prior
        )

    def free_covariance(self, problem: ScaledProblem) -> Covariance:
        """The covariance, with a `FreeParameter` for each parameter that must be searched for."""
        sigma2 = None if self.sigma2 is None else self.sigma2 / problem.scale**2
        known = problem.has_prior or self.noise.known
        return free_covariance(self.kernel, problem.box, sigma2, known, self.noise.estimated)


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


def fit_posterior(problem: ScaledProblem, options: FitOptions, status: Status) -> tuple[Posterior, Status]:
    """The posterior with the estimated covariance."""
    status = flag_too_many_terms(status, problem, options).replace(jitter=problem.jitter)
    covariance, status = estimate(
        _objective,
        (problem, options),
        options.free_covariance(problem),
        options.optimiser,
        problem.rows,
        status,
    )
    return profile_sigma2(options.objective, Posterior.solve(problem, covariance)), status


def nan_if_failed(posterior: Posterior, status: Status) -> tuple[Posterior, Status]:
    """A posterior that predicts NaN if its fit failed, and its final status."""
    status = status.flag(~jnp.isfinite(posterior.system.alpha.sum()), Code.NOT_POSITIVE_DEFINITE)
    return posterior.replace(
        problem=posterior.problem.replace(scale=status.or_nan(posterior.problem.scale))
    ), status
