"""The four estimators of a kernel's parameters, as functions to minimise or differentiate.

Each takes a kernel with all its parameters given, and is differentiable in that kernel, in x and y,
and in the other numbers. The remaining arguments are as for `js.kriging.fit`, except that nothing
is searched for: a `sigma2` of None takes its best value, which has a closed form only without `noise`
and `beta_prior`. A noise variance can instead be given relative to σ², as `nugget`.

`js.gls` has the first three on plain matrices.
"""

from collections.abc import Callable
from typing import Any

from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import bases, gls
from jaxsurr._gp import losses
from jaxsurr._gp.losses import Estimator
from jaxsurr._gp.priors import prior_weight
from jaxsurr._gp.problem import Covariance, ScaledProblem, standardise
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import in_type
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.status import Status
from jaxsurr.bases.base import BasisLike, as_basis
from jaxsurr.kernels.base import Kernel, as_kernel
from jaxsurr.kernels.parameters import ParameterVector

__all__ = ["ml", "reml", "cv", "posterior"]

_CONSTANT = bases.monomial(0)


def _default_log_prior(kernel: Kernel, problem: ScaledProblem) -> Array:
    vector = ParameterVector(kernel.unknowns(problem.box, release=True))
    return prior_weight(problem) * vector.log_prior(vector.coordinates(kernel))


@jit("estimator", "exact", "prior")
def _compiled(
    runs: Runs,
    settings: tuple[Any, ...],
    estimator: Estimator,
    exact: bool,
    prior: Callable[[Any], Array] | None,
) -> tuple[Array, Status]:
    dtype = runs.y.dtype
    kernel, basis, sigma2, nugget, beta_prior, jitter = in_type(settings, runs.y)
    runs, status, _ = clean_runs(runs.column(0), Status.clean(dtype), exact)
    problem = standardise(runs, basis, beta_prior, jitter)
    kernel.unknowns(problem.box)  # checks the parameters' shapes
    covariance = Covariance(kernel, None if sigma2 is None else sigma2 / problem.scale**2, nugget)
    if estimator == "cv":
        system = gls.factorise(*problem.arrays(covariance))
        value = losses.cross_validation_error(problem, system) * problem.scale**2
    else:
        value = losses.negative_log_likelihood(estimator, problem, covariance)
        value += losses.change_of_units(estimator, problem)
    if estimator == "posterior":
        value -= _default_log_prior(kernel, problem) if prior is None else prior(kernel)
    return status.or_nan(value), status


def _evaluate(
    estimator: Estimator,
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    trend: BasisLike | None,
    sigma2: ArrayLike | None,
    noise: ArrayLike,
    nugget: ArrayLike,
    mask: ArrayLike | None,
    beta_prior: tuple[ArrayLike, ArrayLike] | None,
    jitter: ArrayLike | None,
    dtype: DTypeLike | None,
    prior: Callable[[Any], Array] | None = None,
) -> Array:
    runs, schema = checks.training(x, y, noise, mask, dtype)
    if schema.noise.estimated or sigma2 is None and (schema.noise.known or beta_prior is not None):
        raise ValueError("an objective estimates no noise, and needs sigma2 along with noise or beta_prior")
    settings = (
        as_kernel(kernel, schema.feature_names),
        as_basis(trend),
        checks.number("sigma2", sigma2, schema.dtype),
        checks.number("nugget", nugget, schema.dtype, zero=True),
        checks.beta_prior(beta_prior, schema.dtype),
        checks.number("jitter", jitter, schema.dtype, zero=True),
    )
    value, status = _compiled(runs, settings, estimator, checks.is_zero(nugget), prior)
    status.raise_if_failed()
    return value


def ml(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    trend: BasisLike | None = _CONSTANT,
    sigma2: ArrayLike | None = None,
    noise: ArrayLike = 0.0,
    nugget: ArrayLike = 0.0,
    mask: ArrayLike | None = None,
    beta_prior: tuple[ArrayLike, ArrayLike] | None = None,
    jitter: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """The negative log likelihood ½[n·log 2πσ² + log|R| + eᵀR⁻¹e/σ²], where e = y − Fβ̂.

    With a `beta_prior`, this and `reml` are both the marginal likelihood.

    Examples:
        >>> value = js.objectives.ml(js.kernels.gaussian(0.5), x, y)
    """
    return _evaluate("ml", kernel, x, y, trend, sigma2, noise, nugget, mask, beta_prior, jitter, dtype)


def reml(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    trend: BasisLike | None = _CONSTANT,
    sigma2: ArrayLike | None = None,
    noise: ArrayLike = 0.0,
    nugget: ArrayLike = 0.0,
    mask: ArrayLike | None = None,
    beta_prior: tuple[ArrayLike, ArrayLike] | None = None,
    jitter: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """The negative restricted log likelihood ½[(n − p)·log 2πσ² + log|R| + log|FᵀR⁻¹F| + eᵀR⁻¹e/σ²].

    Examples:
        >>> value = js.objectives.reml(js.kernels.gaussian(0.5), x, y)
    """
    return _evaluate("reml", kernel, x, y, trend, sigma2, noise, nugget, mask, beta_prior, jitter, dtype)


def cv(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    trend: BasisLike | None = _CONSTANT,
    sigma2: ArrayLike | None = None,
    noise: ArrayLike = 0.0,
    nugget: ArrayLike = 0.0,
    mask: ArrayLike | None = None,
    beta_prior: tuple[ArrayLike, ArrayLike] | None = None,
    jitter: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """The mean squared leave-one-out error, with β estimated again for each run left out.

    Examples:
        >>> value = js.objectives.cv(js.kernels.gaussian(0.5), x, y)
    """
    return _evaluate("cv", kernel, x, y, trend, sigma2, noise, nugget, mask, beta_prior, jitter, dtype)


def posterior(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    prior: Callable[[Any], Array] | None = None,
    trend: BasisLike | None = _CONSTANT,
    sigma2: ArrayLike | None = None,
    noise: ArrayLike = 0.0,
    nugget: ArrayLike = 0.0,
    mask: ArrayLike | None = None,
    beta_prior: tuple[ArrayLike, ArrayLike] | None = None,
    jitter: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """`reml` less the log density `prior(kernel)`, which is that of `js.kriging.fit` by default.

    Examples:
        >>> value = js.objectives.posterior(js.kernels.gaussian(0.5), x, y)
    """
    return _evaluate(
        "posterior", kernel, x, y, trend, sigma2, noise, nugget, mask, beta_prior, jitter, dtype, prior
    )
