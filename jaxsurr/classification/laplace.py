"""Laplace's approximation for a Gaussian process seen through yes-or-no answers.

About the mode, each answer acts as an observation with noise variance 1/W, where W is the curvature of its
log likelihood. So the system to solve is that of kriging, scaled to B = I + √W·K·√W. A `sign` is 1 for
yes, −1 for no and 0 in a masked row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr, ndtr

from jaxsurr import gls
from jaxsurr._jax.compile import one_at_a_time
from jaxsurr._jax.numerics import dot, eps
from jaxsurr.factors import cholesky, solve_lower

Link = Literal["logistic", "probit"]

_LOG_LINKS: dict[str, Callable[[Array], Array]] = {"logistic": jax.nn.log_sigmoid, "probit": log_ndtr}
_NODES = np.linspace(-20, 20, 81)


def _log_likelihood(link: Link, sign: Array, latent: Array) -> Array:
    return dot(jnp.abs(sign), _LOG_LINKS[link](sign * latent))


def _slope_and_root(link: Link, sign: Array, latent: Array) -> tuple[Array, Array]:
    """The log likelihood's gradient, and √W."""
    slope, curvature = jax.jvp(
        jax.grad(partial(_log_likelihood, link, sign)), (latent,), (jnp.ones_like(latent),)
    )
    return slope, jnp.sqrt(jnp.maximum(-curvature, eps(latent) ** 2))


def _arrays(covariance: Array, root: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """The arguments of `gls.factorise` for B, with no trend."""
    return (
        root[:, None] * covariance * root[None, :] + jnp.eye(len(y), dtype=y.dtype),
        covariance[:, :0],
        y,
        y[:0],
    )


def approximate(link: Link, covariance: Array, sign: Array, latent: Array) -> tuple[gls.System, Array]:
    """The system of the pseudo-observations about `latent`, and √W, by which its correlations are scaled."""
    slope, root = _slope_and_root(link, sign, latent)
    return gls.factorise(*_arrays(covariance, root, root * latent + slope / root)), root


def _newton(link: Link, covariance: Array, sign: Array) -> Array:
    def value(weights: Array, latent: Array) -> Array:
        return _log_likelihood(link, sign, latent) - dot(weights, latent) / 2

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        weights, latent, _, count = state
        system, root = approximate(link, covariance, sign, latent)
        change = root * system.alpha - weights
        move = dot(covariance, change)
        # Far from the mode, the best step along Newton's direction is often well away from one.
        lengths = jnp.array([1, 0.03, 0.2, 0.5, 1.5, 2.2, 3.3], latent.dtype)
        values = jax.vmap(lambda length: value(weights + length * change, latent + length * move))(lengths)
        size = jnp.max(jnp.abs(root * move))
        length = jnp.where(size > 0.01, lengths[jnp.argmax(values)], 1.0)
        return weights + length * change, latent + length * move, size, count + 1

    zero = jnp.zeros_like(sign)
    start: Any = zero, zero, jnp.ones((), zero.dtype), jnp.array(0)
    return lax.while_loop(lambda state: (state[2] > eps(zero) ** 0.45) & (state[3] < 50), step, start)[1]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def modes(link: Link, covariance: Array, signs: Array) -> Array:
    """The most probable latent values (k, n) for each row of `signs` (k, n). They solve f = K·∇log p(f)."""
    return lax.map(lambda sign: one_at_a_time(partial(_newton, link))(covariance, sign), signs)


@modes.defjvp
def _modes_jvp(
    link: Link, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (covariance, signs), latents = primals, modes(link, *primals)

    def response(sign: Array, latent: Array) -> Array:
        # df = (I + KW)⁻¹·dK·∇log p
        slope, root = _slope_and_root(link, sign, latent)
        push, lower = dot(tangents[0], slope), cholesky(_arrays(covariance, root, root)[0])
        return push - dot(covariance, root * solve_lower(lower, solve_lower(lower, root * push), True))

    # Not a loop, inside which JAX drops the factors' own rules before it takes a second derivative.
    return latents, jax.vmap(response)(signs, latents)


def log_evidence(link: Link, covariance: Array, sign: Array, latent: Array) -> Array:
    """The approximate log marginal likelihood, log p(f) − fᵀK⁻¹f/2 − log|B|/2, given the mode f."""
    slope, root = _slope_and_root(link, sign, latent)
    log_det = gls.likelihood_terms(*_arrays(covariance, root, jnp.zeros_like(root))).log_det
    return _log_likelihood(link, sign, latent) - (dot(slope, latent) + log_det) / 2


def held_out(link: Link, covariance: Array, sign: Array, latent: Array) -> tuple[Array, Array]:
    """The mean and variance (n,) of each run's latent value, without its own answer: the cavity."""
    system, root = approximate(link, covariance, sign, latent)
    marginal = system.errors(covariance * root[None], covariance[:, :0]).mse(jnp.diag(covariance))
    variance = marginal / jnp.maximum(1 - root**2 * marginal, eps(root) ** 0.5)
    return latent - variance * _slope_and_root(link, sign, latent)[0], variance


def probability(link: Link, mean: Array, variance: Array) -> Array:
    """The mean of the link over a normal latent value, for arrays (m,)."""
    if link == "probit":
        return ndtr(mean / jnp.sqrt(1 + variance))
    # This is P(normal + logistic > 0). The trapezoidal rule converges fast over the narrower of the two.
    nodes, mean, std = _NODES.astype(mean.dtype)[None], mean[:, None], jnp.sqrt(variance)[:, None]
    normal, logistic = np.exp(-(nodes[0] ** 2) / 8), np.cosh(nodes[0] / 2) ** -2
    narrow = dot(jax.nn.sigmoid(mean + std * nodes / 2), normal / normal.sum())
    return jnp.where(variance < 1, narrow, dot(ndtr((mean + nodes) / std), logistic / logistic.sum()))
