"""The objectives by which R is estimated, and the σ² that goes with each."""

from typing import Literal

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import is_concrete
from jaxsurr.gls.system import checked_arrays, factorise, likelihood_terms, raise_if_failed


@jit("estimator")
def _estimate(
    arrays: tuple[Array, Array, Array, Array], sigma2: Array | None, estimator: str
) -> tuple[Array, Array]:
    """An estimator's objective, and σ²."""
    if estimator == "cv":
        error, variance = factorise(*arrays).held_out()
        return jnp.mean(error**2), jnp.mean(error**2 / variance)
    (n, p), terms = arrays[1].shape, likelihood_terms(*arrays)
    freedom = n - p if estimator == "reml" else n
    sigma2 = terms.sum_of_squares / freedom if sigma2 is None else sigma2
    return terms.negative_log_likelihood(sigma2, freedom, estimator == "reml"), sigma2


def _evaluate(
    estimator: str,
    correlation: ArrayLike,
    terms: ArrayLike | None,
    y: ArrayLike,
    sigma2: Array | float | None = None,
) -> tuple[Array, Array]:
    arrays = checked_arrays(correlation, terms, y, None)
    n, p = arrays[1].shape
    if n < p + (sigma2 is None):
        raise ValueError(f"F has {p} columns for {n} rows, which leaves none to estimate σ² from")
    if is_concrete(sigma2) and sigma2 is not None and not sigma2 > 0:
        raise ValueError(f"sigma2 must be above zero; got {sigma2}")
    value, estimate = _estimate(arrays, sigma2, estimator)
    raise_if_failed(estimate if sigma2 is None else value, arrays)
    return value, estimate


def ml(
    correlation: ArrayLike, terms: ArrayLike | None, y: ArrayLike, *, sigma2: Array | float | None = None
) -> Array:
    """The negative log likelihood ½[n·log 2πσ² + log|R| + eᵀR⁻¹e/σ²], where e = y − Fβ̂.

    A `sigma2` of None takes its best value, eᵀR⁻¹e/n.

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> value = js.gls.ml(R, F, y)
    """
    return _evaluate("ml", correlation, terms, y, sigma2)[0]


def reml(
    correlation: ArrayLike, terms: ArrayLike | None, y: ArrayLike, *, sigma2: Array | float | None = None
) -> Array:
    """The negative restricted log likelihood ½[(n − p)·log 2πσ² + log|R| + log|FᵀR⁻¹F| + eᵀR⁻¹e/σ²].

    A `sigma2` of None takes its best value, eᵀR⁻¹e/(n − p).

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> value = js.gls.reml(R, F, y)
    """
    return _evaluate("reml", correlation, terms, y, sigma2)[0]


def cv(correlation: ArrayLike, terms: ArrayLike | None, y: ArrayLike) -> Array:
    """The mean squared leave-one-out error, with β estimated again for each run left out.

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> value = js.gls.cv(R, F, y)
    """
    return _evaluate("cv", correlation, terms, y)[0]


def sigma2(
    correlation: ArrayLike,
    terms: ArrayLike | None,
    y: ArrayLike,
    estimator: Literal["ml", "reml", "cv"] = "reml",
) -> Array:
    """The estimate of σ² that goes with `ml` or `reml`; for `cv`, the one that fits its errors.

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> value = js.gls.sigma2(R, F, y)
    """
    if estimator not in ("ml", "reml", "cv"):
        raise ValueError(f"estimator must be 'ml', 'reml' or 'cv'; got {estimator!r}")
    return _evaluate(estimator, correlation, terms, y)[1]
