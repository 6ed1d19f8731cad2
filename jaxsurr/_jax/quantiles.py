"""Quantiles for intervals and bands, in compiled code."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import betainc, ndtr, ndtri


@jax.jit
def scheffe(level: Array, terms: Array, dof: Array) -> Array:
    """√(p·F), where F is the `level` quantile of the F distribution with p = `terms` and `dof`.

    An infinite `dof`, for a known variance, gives the root of the χ² quantile. With one term this is
    the two-sided quantile of Student's t.
    """
    level, terms, dof = lax.stop_gradient((level, terms, dof))
    known = jnp.isinf(dof)
    dof = jnp.where(known, 1.0, dof)

    def halve(_: Array, limits: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (limits[0] + limits[1]) / 2
        square = jnp.exp(2 * middle)
        beyond = jnp.where(
            known, lax.igammac(terms / 2, square / 2), betainc(dof / 2, terms / 2, dof / (dof + square))
        )
        return jnp.where(beyond > 1 - level, middle, limits[0]), jnp.where(
            beyond > 1 - level, limits[1], middle
        )

    reach = jnp.full_like(level * terms * dof, 40.0)
    return jnp.exp(lax.fori_loop(0, 60, halve, (-reach, reach))[0])


@jax.jit
def two_sided(level: Array, dof: Array | None = None) -> Array:
    """The half-width, in standard errors, of a central interval: normal, or Student's t with `dof`."""
    return ndtri((1 + level) / 2) if dof is None else scheffe(level + 0 * dof, jnp.ones_like(dof), dof)


def below(z: Array, dof: Array | None = None) -> Array:
    """The probability of an error below z standard errors: normal, or Student's t with `dof`."""
    if dof is None:
        return ndtr(z)
    dof = lax.stop_gradient(jnp.broadcast_to(dof, z.shape))
    tail = betainc(dof / 2, 0.5, dof / (dof + z * z)) / 2
    return jnp.where(z < 0, tail, 1 - tail)
