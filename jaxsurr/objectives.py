"""The four estimators of slide 23, as functions to minimise or differentiate.

Each takes a kernel with all its parameters given, and is differentiable in that kernel, in x and y,
and in the other numbers. The remaining arguments are as for `js.kriging.fit`, except that nothing
is searched for: a `sigma2` of None takes its best value, which has a closed form only without `noise`
and `beta_prior`. A noise variance can instead be given relative to σ², as `nugget`.
"""

from collections.abc import Callable
from typing import Any

from jax import Array

from jaxsurr import bases, estimators, gls, inputs
from jaxsurr.bases.base import Basis, as_basis
from jaxsurr.compiling import jit
from jaxsurr.estimators import Estimator
from jaxsurr.kernels.base import Kernel
from jaxsurr.numerics import in_type
from jaxsurr.parameters import Search
from jaxsurr.problem import Covariance, Problem, pose
from jaxsurr.runs import Runs
from jaxsurr.screening import noise_form, screen
from jaxsurr.status import Status

_CONSTANT = bases.monomial(0)


def _default_log_prior(kernel: Kernel, problem: Problem) -> Array:
    search = Search(kernel.unknowns(problem.box, release=True))
    return estimators.prior_weight(problem) * search.log_prior(search.coordinates(kernel))


@jit("estimator", "exact", "prior")
def _compiled(
    runs: Runs, settings: tuple[Any, ...], estimator: Estimator, exact: bool, prior: Any
) -> tuple[Array, Status]:
    dtype = runs.y.dtype
    kernel, basis, sigma2, nugget, beta_prior, jitter = in_type(settings, runs.y)
    runs, status, _ = screen(runs, Status.clean(dtype), exact)
    problem = pose(runs, basis, beta_prior, jitter)
    kernel.unknowns(problem.box)  # checks the parameters' shapes
    covariance = Covariance(kernel, None if sigma2 is None else sigma2 / problem.scale**2, nugget)
    if estimator == "cv":
        system = gls.factorise(*problem.arrays(covariance))
        value = estimators.cross_validation_error(problem, system) * problem.scale**2
    else:
        value = estimators.negative_log_likelihood(estimator, problem, covariance)
        value += estimators.change_of_units(estimator, problem)
    if estimator == "posterior":
        value -= _default_log_prior(kernel, problem) if prior is None else prior(kernel)
    return status.or_nan(value), status


def _evaluate(
    estimator: Estimator,
    kernel: Kernel,
    x: Any,
    y: Any,
    prior: Any = None,
    /,
    *,
    trend: Basis | Callable[[Array], Any] | None = _CONSTANT,
    sigma2: Any = None,
    noise: Any = 0.0,
    nugget: Any = 0.0,
    mask: Any = None,
    beta_prior: Any = None,
    jitter: Any = None,
    dtype: Any = None,
) -> Array:
    runs, layout = inputs.training(x, y, noise, mask, dtype)
    if noise is None or sigma2 is None and (noise_form(noise) != "zero" or beta_prior is not None):
        raise ValueError("an objective estimates no noise, and needs sigma2 along with noise or beta_prior")
    settings = (
        kernel,
        as_basis(trend),
        inputs.number("sigma2", sigma2, layout.dtype),
        inputs.number("nugget", nugget, layout.dtype, zero=True),
        inputs.beta_prior(beta_prior, layout.dtype),
        inputs.number("jitter", jitter, layout.dtype, zero=True),
    )
    value, status = _compiled(runs, settings, estimator, noise_form(nugget) == "zero", prior)
    status.raise_if_failed()
    return value


def ml(kernel: Kernel, x: Any, y: Any, **options: Any) -> Array:
    """The negative log likelihood ½[n·log 2πσ² + log|R| + eᵀR⁻¹e/σ²], where e = y − Fβ̂.

    The options, here and below, are `trend`, `sigma2`, `noise`, `nugget`, `mask`, `beta_prior`, `jitter`
    and `dtype`. With a `beta_prior`, this and `reml` are both the marginal likelihood.
    """
    return _evaluate("ml", kernel, x, y, **options)


def reml(kernel: Kernel, x: Any, y: Any, **options: Any) -> Array:
    """The negative restricted log likelihood ½[(n − p)·log 2πσ² + log|R| + log|FᵀR⁻¹F| + eᵀR⁻¹e/σ²]."""
    return _evaluate("reml", kernel, x, y, **options)


def cv(kernel: Kernel, x: Any, y: Any, **options: Any) -> Array:
    """The mean squared leave-one-out error, with β estimated again for each run left out."""
    return _evaluate("cv", kernel, x, y, **options)


def posterior(
    kernel: Kernel, x: Any, y: Any, *, prior: Callable[[Any], Array] | None = None, **options: Any
) -> Array:
    """`reml` less the log density `prior(kernel)`, which is that of `js.kriging.fit` by default."""
    return _evaluate("posterior", kernel, x, y, prior, **options)
