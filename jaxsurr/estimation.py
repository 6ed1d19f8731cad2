"""From a posed problem to a conditioned process: the estimation that all kriging models share."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsurr import estimators, inputs, optimize
from jaxsurr.box import Box
from jaxsurr.estimators import ESTIMATORS, Estimator
from jaxsurr.kernels.base import Kernel, as_kernel
from jaxsurr.numerics import in_type
from jaxsurr.parameters import Search, Unknown
from jaxsurr.problem import Covariance, Problem
from jaxsurr.process import Process
from jaxsurr.records import Record, static
from jaxsurr.screening import KNOWN_NOISE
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


def unknown_covariance(kernel: Kernel, box: Box, sigma2: Any, known_part: bool, nugget: bool) -> Covariance:
    """A covariance of unknowns. Beside a `known_part`, σ² has no closed form, and is one of them."""
    if sigma2 is None and known_part:
        sigma2 = Unknown(1.0, (), "log", (-30.0, 30.0), start=1.0, reach=2.0)
    unknown = Unknown(1.0, (), "log", (-36.0, 9.0), start=-5.0, centre=-5.0, spread=10.0)
    return Covariance(kernel.unknowns(box), sigma2, unknown if nugget else 0.0)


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
        known = noise_form in KNOWN_NOISE
        search = Effort.of(dtype, tol, starts=starts, **effort)
        return Method(as_kernel(kernel), sigma2, search, objective, noise_form, known, prior)

    def unknowns(self, problem: Problem) -> Covariance:
        """The covariance, with an `Unknown` for each parameter that must be searched for."""
        sigma2 = None if self.sigma2 is None else self.sigma2 / problem.scale**2
        known = problem.has_prior or self.known_noise
        return unknown_covariance(self.kernel, problem.box, sigma2, known, self.noise_form == "estimated")


def log_prior(method: Method, problem: Problem, search: Search, t: Array) -> Array | float:
    """The log prior density at t, or zero for an estimator that has none."""
    if method.objective != "posterior":
        return 0.0
    if method.prior is None:
        return estimators.prior_weight(problem) * search.log_prior(t)
    return method.prior(search.fill(t).kernel)


def _objective(t: Array, data: tuple[tuple[Problem, Method], Search]) -> Array:
    (problem, method), search = data
    return estimators.loss(method.objective, problem, search.fill(t)) - log_prior(method, problem, search, t)


def flag_too_many_terms(status: Status, problem: Problem, method: Method) -> Status:
    """`status`, failed if the runs cannot determine both the trend and σ²."""
    terms = problem.trend.rank
    too_many = (not problem.has_prior) & (problem.rows < terms + (method.sigma2 is None))
    return status.flag(too_many, Code.TOO_MANY_TERMS, problem.rows, len(problem.offset))


def completed(estimator: Estimator, problem: Problem, covariance: Covariance) -> Process:
    """The process with this covariance, and with the best σ² if it has none."""
    process = Process.solve(problem, covariance)
    if covariance.sigma2 is None:
        covariance = covariance.replace(sigma2=estimators.best_sigma2(estimator, problem, process.system))
    return process.replace(covariance=in_type(covariance, problem.scale))


def condition(problem: Problem, method: Method, status: Status) -> tuple[Process, Status]:
    """The process with the estimated covariance."""
    status = flag_too_many_terms(status, problem, method).replace(jitter=problem.jitter)
    covariance, status = estimate(
        _objective, (problem, method), method.unknowns(problem), method.effort, problem.rows, status
    )
    return completed(method.objective, problem, covariance), status


def sealed(process: Process, status: Status) -> tuple[Process, Status]:
    """A process that predicts NaN if its fit failed, and its final status."""
    status = status.flag(~jnp.isfinite(process.system.alpha.sum()), Code.NOT_POSITIVE_DEFINITE)
    return process.replace(
        problem=process.problem.replace(scale=status.or_nan(process.problem.scale))
    ), status
