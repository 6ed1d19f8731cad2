"""A one-parameter family of maps of [0, 1] onto itself, from the identity to a logarithm.

`warp(u, a)` = log(1 + (eᵃ − 1)·u)/a is the logarithm of a shifted u, rescaled. A positive a stretches
the low end, a negative one the high end, and zero changes nothing. Where the warped value is `margin`
beyond [0, 1], the curve gives way to its tangent, so that it and its inverse are finite and increasing on the
whole line. A strong warp does so sooner: once its slope has changed by e², but not within a quarter.
"""

import jax
import jax.numpy as jnp
from jax import Array

MARGIN = 1.5  # of a new model, which keeps its own copy


def _over_x(function_value: Array, x: Array, coefficients: tuple[float, ...]) -> Array:
    """f(x)/x for an f with f(0) = 0, from its Taylor series where the quotient's derivatives cancel."""
    small = jnp.abs(x) < 0.003
    near = jnp.where(small, x, 0.0)
    series = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        series = series * near + coefficient
    return jnp.where(small, series, function_value / jnp.where(small, 1.0, x))


@jax.jit  # these two are traced once for each shape, and used many times
def exprel(x: Array) -> Array:
    """(eˣ − 1)/x, and one at zero."""
    return _over_x(jnp.expm1(x), x, (1, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720))


@jax.jit
def _logrel(x: Array) -> Array:
    return _over_x(jnp.log1p(x), x, (1, -1 / 2, 1 / 3, -1 / 4, 1 / 5, -1 / 6))


def _reach(a: Array, margin: float) -> Array | float:
    """How far the curve goes beyond [0, 1]."""
    return margin if margin <= 0.25 else jnp.maximum(2 / jnp.maximum(jnp.abs(a), 2 / margin), 0.25)


def unwarp_slope(v: Array, a: Array, margin: float) -> Array:
    """The derivative of `unwarp` in v."""
    reach = _reach(a, margin)
    return jnp.exp(a * jnp.clip(v, -reach, 1 + reach)) / exprel(a)


def unwarp(v: Array, a: Array, margin: float) -> Array:
    """The inverse of `warp`: (e^{av} − 1)/(eᵃ − 1), and its tangents beyond the margin."""
    reach = _reach(a, margin)
    inside = jnp.clip(v, -reach, 1 + reach)
    return inside * exprel(a * inside) / exprel(a) + unwarp_slope(v, a, margin) * (v - inside)


def warp(u: Array, a: Array, margin: float) -> Array:
    """The warped value of u, elementwise."""
    stretch, reach = exprel(a), _reach(a, margin)
    ends = [v * exprel(a * v) / stretch for v in (-reach, 1 + reach)]
    inside = jnp.clip(u, *ends)
    z = a * stretch * inside
    return stretch * (inside * _logrel(z) + (u - inside) / (1 + z))
