"""Matrices over pairs of points, built and differentiated without an (n, n, d) array."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._jax.numerics import dot

# Maps differences (d, n), and parameters of the same shape, to n correlations.
Correlate = Callable[..., Array]


@jax.custom_jvp
def squared_distances(u: Array, v: Array) -> Array:
    """|uᵢ − vⱼ|² for rows of u (m, d) and v (n, d).

    The value sums true differences, since a matrix product loses the digits that tell close points
    apart. The derivative can afford the product, and its transpose is two thin matrix products.
    """
    total = jnp.zeros((len(u), len(v)), u.dtype)
    for a, b in zip(u.T, v.T, strict=True):
        total += (a[:, None] - b[None, :]) ** 2
    return total


@squared_distances.defjvp
def _squared_distances_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (u, v), (du, dv) = primals, tangents
    # 2 (uᵢ − vⱼ)·(duᵢ − dvⱼ), with the squared terms carried by a column of ones.
    ends = [jnp.concatenate([-z, jnp.ones_like(z[:, :1])], 1) for z in (u, v)]
    moves = [jnp.concatenate([dz, (z * dz).sum(1, keepdims=True)], 1) for z, dz in ((u, du), (v, dv))]
    return squared_distances(u, v), 2 * (dot(moves[0], ends[1].T) + dot(ends[0], moves[1].T))


@jax.custom_jvp
def product(factors: Array) -> Array:
    """The product over the first axis, for factors whose slope is zero wherever they are zero."""
    return jnp.prod(factors, 0)


@product.defjvp
def _product_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (factors,), (tangent,) = primals, tangents
    total = product(factors)
    # Factors so small that their squares underflow would spoil second derivatives.
    negligible = factors < jnp.finfo(factors.dtype).tiny ** 0.25
    return total, jnp.sum(tangent * (total[None] / jnp.where(negligible, 1.0, factors)), 0)


def _spread(parameters: tuple[Array, ...], shape: tuple[int, ...]) -> list[Array]:
    """Per-input parameters as (d, n) arrays, so that their gradients add up with no reduction in the loop."""
    return [jnp.broadcast_to(jnp.reshape(parameter, (-1, 1)), shape) for parameter in parameters]


def _between(correlate: Correlate, parameters: tuple[Array, ...], u: Array, v: Array) -> Array:
    """Correlations (m, n) of the rows of u (m, d) with those of v (n, d), a row at a time."""
    columns = v.T
    spread = _spread(parameters, columns.shape)
    row = jax.checkpoint(lambda point: correlate(point[:, None] - columns, *spread), prevent_cse=False)
    return lax.map(row, u)


def _among(correlate: Correlate, parameters: tuple[Array, ...], u: Array) -> Array:
    """Correlations (n, n) among the rows of u (n, d), with each pair evaluated once.

    Step s pairs every point i with point (i + s) mod n. The work of a step fits in cache and is
    elementwise, forwards and backwards, and n/2 steps cover all pairs.
    """
    n = len(u)
    columns = u.T
    doubled = jnp.concatenate([columns, columns], 1)
    spread = _spread(parameters, columns.shape)

    def band(shift: Array) -> Array:
        return correlate(columns - lax.dynamic_slice_in_dim(doubled, shift, n, 1), *spread)

    shifts = np.arange(1, n // 2 + 1)
    bands = lax.map(jax.checkpoint(band, prevent_cse=False), shifts)
    bands *= np.where(2 * shifts == n, 0.5, 1.0).astype(u.dtype)[:, None]  # that step meets each pair twice
    # Reading rows of length 2n + 1 as rows of length 2n moves row i to the right by i places.
    padded = jnp.pad(bands.T, ((0, 0), (1, 2 * n - len(shifts))))
    skewed = padded.ravel()[: 2 * n * n].reshape(n, 2 * n)
    half = skewed[:, :n] + skewed[:, n:]
    return half + half.T + jnp.eye(n, dtype=u.dtype)


def matrix(correlate: Correlate, parameters: tuple[Array, ...], u: Array, v: Array | None) -> Array:
    """Correlations between the rows of u (m, d) and v (n, d), or with None among those of u."""
    return _among(correlate, parameters, u) if v is None else _between(correlate, parameters, u, v)
