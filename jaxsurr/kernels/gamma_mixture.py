"""The Matérn correlation of any smoothness ν, and its derivatives, without Bessel functions.

With q = a², it is M(q) = E[exp(−q/4S)] for S ~ Gamma(ν, 1). The trapezoidal rule in u = log S turns that into
Σ wᵢ(ν)·exp(−q/4sᵢ), whose error falls exponentially with the step, and which is positive definite because its
weights are positive. A derivative in q or in ν is the same sum with other weights.

The sum has hundreds of terms, so it is tabulated as polynomials in z = log q, on pieces one step wide. Each
term is the one function exp(−e^(z − u)/4), shifted by whole pieces, so the table is a convolution of the
weights with that function's polynomials.
"""

import math
from functools import cache, partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from numpy.polynomial import chebyshev

from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import PyTree

LARGEST_NU = 50.0  # beyond it, the density of u is too narrow for the step

_STEP, _DEGREE = 0.125, 8
_HIGHEST_U, _HIGHEST_Z = 48, 112  # in steps: S = 403, and a = 1,097
_BELOW, _ABOVE = 296, 48  # steps of z − u, beyond which a term is one, or zero, to within rounding
_COMMON = (0, 0), (1, 0), (0, 1)  # the orders of the derivatives in q and ν that a search needs

Tables: TypeAlias = dict[tuple[int, int], Array]


@cache
def _term_polynomials() -> np.ndarray:
    """The coefficients (degree + 1, shifts) of exp(−e^(z − u)/4) in t from −1 to 1, for each shift z − u."""
    shifts = np.arange(-_BELOW, _ABOVE)
    t = chebyshev.chebpts1(_DEGREE + 1)
    series = chebyshev.chebfit(t, np.exp(-np.exp(_STEP * np.add.outer(t / 2, shifts)) / 4), _DEGREE)
    powers = [np.pad(chebyshev.cheb2poly(row), (0, _DEGREE - k)) for k, row in enumerate(np.eye(_DEGREE + 1))]
    return np.transpose(powers) @ series


def _lowest_step(like: Array) -> int:
    """That of u and of z. A q below it is the square of less than a rounding error."""
    return int(2.2 * math.log(eps(like)) / _STEP)


def _weights(nu: Array, in_q: int, in_nu: int) -> Array:
    """The weights of the nodes u for a derivative of M, of these orders."""
    if in_nu:
        return jax.jvp(lambda nu: _weights(nu, in_q, in_nu - 1), (nu,), (jnp.ones_like(nu),))[1]
    u = (_STEP * np.arange(_lowest_step(nu), _HIGHEST_U)).astype(nu.dtype)
    # The log density νu − eᵘ, less its highest value.
    log_density = nu * (u - jnp.log(nu) + 1) - np.exp(u)
    # Below the lowest node the densities fall geometrically. Their terms vanish unless q is zero.
    total = jnp.exp(log_density).sum() + jnp.exp(log_density[0]) / jnp.expm1(nu * _STEP)
    return (-0.25) ** in_q * jnp.exp(log_density - in_q * u) / total


def _table(nu: Array, in_q: int, in_nu: int) -> Array:
    """The coefficients (degree + 1, pieces) of a derivative of M."""
    weights, pieces = _weights(nu, in_q, in_nu), _HIGHEST_Z - _lowest_step(nu)
    padded = jnp.pad(weights, (_ABOVE, _HIGHEST_Z - _HIGHEST_U + _BELOW + 1))
    window = _ABOVE + np.arange(pieces)[None] - np.arange(-_BELOW, _ABOVE)[:, None]
    near = dot(jnp.asarray(_term_polynomials(), nu.dtype), padded[window])
    ones = jnp.cumsum(padded[::-1])[::-1][_ABOVE + _BELOW + 1 :]
    return near.at[0].add(ones)


def tables(nu: Array) -> Tables:
    """The tables that most calls of `correlation` need. XLA drops those that a program does not use."""
    return {orders: _table(lax.stop_gradient(nu), *orders) for orders in _COMMON}


@partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def _derivative(q: Array, nu: Array, known: Tables, in_q: int, in_nu: int) -> Array:
    table = known[in_q, in_nu] if (in_q, in_nu) in known else _table(nu, in_q, in_nu)
    steps = jnp.clip(jnp.log(q) / _STEP, _lowest_step(nu), _HIGHEST_Z - 1)
    nearest = jnp.round(steps)
    t, piece = 2 * (steps - nearest), nearest.astype(jnp.int32) - _lowest_step(nu)
    value = jnp.zeros_like(q)
    for coefficients in table[::-1]:
        value = value * t + coefficients.at[piece].get(mode="clip", wrap_negative_indices=False)
    if not in_q:
        return jnp.where(q == 0, float(not in_nu), value)
    # At zero, only derivatives of an order below ν exist. A point can be a rounding error from itself.
    return jnp.where((q <= eps(q) ** 1.25) & (nu <= in_q), 0.0, value)


@partial(_derivative.defjvp, symbolic_zeros=True)
def _derivative_jvp(in_q: int, in_nu: int, primals: PyTree, tangents: PyTree) -> tuple[Array, Array]:
    value = _derivative(*primals, in_q, in_nu)
    change = jnp.zeros_like(value)
    for tangent, orders in zip(tangents, ((in_q + 1, in_nu), (in_q, in_nu + 1)), strict=False):
        if not isinstance(tangent, SymbolicZero):
            change += _derivative(*primals, *orders) * tangent
    return value, change


def correlation(q: Array, nu: Array, known: Tables) -> Array:
    """M(q), elementwise, given the `tables` of ν."""
    return _derivative(q, nu, known, 0, 0)
