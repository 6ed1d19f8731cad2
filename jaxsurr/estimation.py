"""From a posed problem to a conditioned process: the estimation that all kriging models share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsurr import estimators, gls, inputs, optimize
from jaxsurr.estimators import ESTIMATORS, Estimator
from jaxsurr.kernels.base import Kernel, as_kernel
from jaxsurr.numerics import in_type
from jaxsurr.parameters import Search, Unknown
from jaxsurr.problem import Covariance, Problem
from jaxsurr.process import Process
from jaxsurr.records import Record, static
from jaxsurr.status import Code, Status


class Effort(Record):
    """How a search is made."""

    tol: Any
    max_evaluations: Any
    optimizer: Any = static()
    starts: int = static()

    @staticmethod
    def of(
        dtype: str, tol: Any, max_evaluations: Any = 500, optimizer: Any = None, starts: int = 1
    ) -> "Effort":
        """A user's arguments, checked."""
        return Effort(
            inputs.number("tol", tol, dtype, zero=True),
            inputs.number("max_evaluations", max_evaluations, dtype),
            optimizer,
            inputs.count("starts", starts),
        )


def estimate(
    objective: optimize.Objective, data: Any, unknowns: Any, effort: Effort, rows: Array, status: Status
) -> tuple[Any, Status]:
    """The pytree `unknowns` at the minimum of `objective(t, (data, search))`, and how the search went."""
    search, dtype = Search(unknowns), rows.dtype
    if not search.names:
        return unknowns, status
    bounds = search.vector("bounds").astype(dtype)
    found = optimize.minimize(
        objective,
        (data, search),
        search.starts(effort.starts).astype(dtype),
        bounds,
        estimators.tolerance(rows) if effort.tol is None else effort.tol,
        effort.max_evaluations,
        effort.optimizer,
    )
    at_bound = (found.t >= bounds[:, 1]).astype(dtype) - (found.t <= bounds[:, 0]).astype(dtype)
    status = status.replace(evaluations=found.evaluations, at_bound=at_bound, parameters=search.names)
    status = status.flag(found.converged == 0, Code.OUT_OF_EVALUATIONS)
    return search.fill(found.t), status.flag(~jnp.isfinite(found.value), Code.NOT_POSITIVE_DEFINITE)


class Method(Record):
    """What is held of a covariance, and how the rest is estimated."""

    kernel: Kernel
    sigma2: Any
    effort: Effort
    objective: Estimator = static()
    noise_form: str = static()  # "estimated", "zero", "one number" or "per row"
    known_noise: bool = static()  # whether any part of the covariance is given in the units of y
    prior: Callable[[Any], Array] | None = static()

    @staticmethod
    def of(
        dtype: str,
        kernel: Kernel,
        noise_form: str,
        objective: Estimator = "posterior",
        sigma2: Any = None,
        tol: Any = None,
        prior: Any = None,
        starts: int | None = None,
        **effort: Any,
    ) -> "Method":
        """The arguments of `js.kriging.fit`, checked."""
        if objective not in ESTIMATORS:
            raise ValueError(f"objective must be one of {ESTIMATORS}; got {objective!r}")
        if prior is not None and objective != "posterior":
            raise ValueError(f"a prior needs objective='posterior'; got {objective!r}")
        starts = (1 if objective == "posterior" else 4) if starts is None else starts
        sigma2 = inputs.number("sigma2", sigma2, dtype)
        known = noise_form in ("one number", "per row")
        search = Effort.of(dtype, tol, starts=starts, **effort)
        return Method(as_kernel(kernel), sigma2, search, objective, noise_form, known, prior)

    def unknowns(self, problem: Problem) -> Covariance:
        """The covariance, with an `Unknown` for each parameter that must be searched for."""
        sigma2 = None if self.sigma2 is None else self.sigma2 / problem.scale**2
        if sigma2 is None and (problem.has_prior or self.known_noise):
            sigma2 = Unknown(1.0, (), "log", (-30.0, 30.0), start=1.0, reach=2.0)
        nugget = Unknown(1.0, (), "log", (-36.0, 9.0), start=-5.0, centre=-5.0, spread=10.0)
        return Covariance(
            self.kernel.unknowns(problem.box), sigma2, nugget if self.noise_form == "estimated" else 0.0
        )


def _objective(estimator: Estimator, prior: Any, t: Array, data: tuple[Problem, Search]) -> Array:
    problem, search = data
    covariance = search.fill(t)
    value = estimators.loss(estimator, problem, covariance)
    if estimator != "posterior":
        return value
    if prior is None:
        return value - estimators.prior_weight(problem) * search.log_prior(t)
    return value - prior(covariance.kernel)


def flag_too_many_terms(status: Status, problem: Problem, method: Method) -> Status:
    """`status`, failed if the runs cannot determine both the trend and σ²."""
    terms = problem.trend.rank
    too_many = (not problem.has_prior) & (problem.rows < terms + (method.sigma2 is None))
    return status.flag(too_many, Code.TOO_MANY_TERMS, problem.rows, len(problem.offset))


def condition(problem: Problem, method: Method, status: Status) -> tuple[Process, Status]:
    """The process with the estimated covariance."""
    status = flag_too_many_terms(status, problem, method).replace(jitter=problem.jitter)
    objective = partial(_objective, method.objective, method.prior)
    covariance, status = estimate(
        objective, problem, method.unknowns(problem), method.effort, problem.rows, status
    )
    system = gls.factorise(*problem.arrays(covariance))
    if covariance.sigma2 is None:
        covariance = covariance.replace(sigma2=estimators.best_sigma2(method.objective, problem, system))
    return Process(problem, in_type(covariance, problem.scale), system), status


def sealed(process: Process, status: Status) -> tuple[Process, Status]:
    """A process that predicts NaN if its fit failed, and its final status."""
    status = status.flag(~jnp.isfinite(process.system.alpha.sum()), Code.NOT_POSITIVE_DEFINITE)
    return process.replace(
        problem=process.problem.replace(scale=status.or_nan(process.problem.scale))
    ), status
