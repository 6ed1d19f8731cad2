"""A one-parameter family of maps of [0, 1] onto itself, from the identity to a logarithm.

`warp(u, a)` = log(1 + (eᵃ − 1)·u)/a is the logarithm of a shifted u, rescaled. A positive a stretches
the low end, a negative one the high end, and zero changes nothing. A little way outside [0, 1] the curve
gives way to its tangent, so that it and its inverse are finite and increasing on the whole line.
"""

import jax.numpy as jnp
from jax import Array

_MARGIN = 0.25  # how far the warped value goes beyond [0, 1] before the tangent takes over


def _over_x(function_value: Array, x: Array, coefficients: tuple[float, ...]) -> Array:
    """f(x)/x for an f with f(0) = 0, from its Taylor series where the quotient's derivatives cancel."""
    small = jnp.abs(x) < 0.003
    near = jnp.where(small, x, 0.0)
    series = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        series = series * near + coefficient
    return jnp.where(small, series, function_value / jnp.where(small, 1.0, x))


def exprel(x: Array) -> Array:
    """(eˣ − 1)/x, and one at zero."""
    return _over_x(jnp.expm1(x), x, (1, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720))


def _logrel(x: Array) -> Array:
    return _over_x(jnp.log1p(x), x, (1, -1 / 2, 1 / 3, -1 / 4, 1 / 5, -1 / 6))


def unwarp_slope(v: Array, a: Array) -> Array:
    """The derivative of `unwarp` in v."""
    return jnp.exp(a * jnp.clip(v, -_MARGIN, 1 + _MARGIN)) / exprel(a)


def unwarp(v: Array, a: Array) -> Array:
    """The inverse of `warp`: (e^{av} − 1)/(eᵃ − 1), and its tangents beyond the margin."""
    inside = jnp.clip(v, -_MARGIN, 1 + _MARGIN)
    return inside * exprel(a * inside) / exprel(a) + unwarp_slope(v, a) * (v - inside)


def warp(u: Array, a: Array) -> Array:
    """The warped value of u, elementwise."""
    stretch = exprel(a)
    ends = [v * exprel(a * v) / stretch for v in (-_MARGIN, 1 + _MARGIN)]
    inside = jnp.clip(u, *ends)
    z = a * stretch * inside
    return stretch * (inside * _logrel(z) + (u - inside) / (1 + z))
