"""Triangular factors and solves. Each is JAX's own, made safe to batch with `vmap` on a CPU."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxsurr._jax.compile import EXPORT, PLATFORM, by_platform, one_at_a_time
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import is_concrete

__all__ = ["cholesky", "solve_lower", "inverse", "log_det"]


def _substitution(transposed: bool) -> custom_vmap:
    function = partial(lax.linalg.triangular_solve, left_side=True, lower=True, transpose_a=transposed)
    solve = custom_vmap(lambda lower, b: function(lower, b))

    @solve.def_vmap
    def rule(size: int, batched: list[bool], lower: Array, b: Array) -> tuple[Array, bool]:
        if batched[0]:
            looped = one_at_a_time(lambda lower, b: function(lower, b))
            return jax.vmap(looped, (0, 0 if batched[1] else None))(lower, b), True
        columns = jnp.moveaxis(b, 0, 1)  # one factor serves the whole batch in one call
        return jnp.moveaxis(solve(lower, columns.reshape(len(lower), -1)).reshape(columns.shape), 1, 0), True

    return solve


_SUBSTITUTIONS = _substitution(False), _substitution(True)


def _by_products(lower: Any, b: Array, transposed: bool) -> Array:
    """`solve_lower` for a runtime that has no solvers.

    With a condition number κ, a product with the inverse is off by κ·eps, and a kriging variance can be
    as small as 1/κ². Where that matters, one step of iterative refinement restores the digits.
    """
    root = scipy.linalg.solve_triangular(lower, np.eye(len(lower), dtype=lower.dtype), lower=True)
    lower, root = (lower.T, root.T) if transposed else (lower, root)
    x, condition = dot(root, b), float(np.abs(lower).max() * np.linalg.norm(root))
    return x + dot(root, b - dot(lower, x)) if condition > (0.01 / eps(b)) ** (1 / 3) else x


@partial(jax.jit, static_argnames="transposed", inline=True)
def solve_lower(lower: Array, b: Array, transposed: bool = False) -> Array:
    """L⁻¹b, or L⁻ᵀb, for b (n,) or (n, k).

    Examples:
        >>> lower = js.factors.cholesky(js.kernels.matern(2.5, 0.5)(x))
        >>> whitened = js.factors.solve_lower(lower, y)
    """
    if not b.size:
        return b
    if PLATFORM.value == EXPORT and is_concrete(lower):
        return _by_products(np.tril(lower), b, transposed)
    return lax.custom_linear_solve(
        lambda x: dot(jnp.tril(lower).T if transposed else jnp.tril(lower), x),
        b.reshape(len(b), -1),
        lambda _, b: _SUBSTITUTIONS[transposed](lower, b),
        lambda _, b: _SUBSTITUTIONS[not transposed](lower, b),
    ).reshape(b.shape)


@jax.custom_jvp
@one_at_a_time
def cholesky(matrix: Array) -> Array:
    """The lower factor of a symmetric matrix; NaN if it is not positive definite.

    Examples:
        >>> lower = js.factors.cholesky(js.kernels.matern(2.5, 0.5)(x))
    """
    # LAPACK stores by columns and XLA by rows. Here and below, a transpose that changes no value
    # spares a strided pass over the matrix.
    return lax.linalg.cholesky(matrix.T, symmetrize_input=False)


@cholesky.defjvp
def _cholesky_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    lower = cholesky(*primals)
    whitened = solve_lower(lower, solve_lower(lower, *tangents).T)
    return lower, dot(
        lower,
        whitened * (jnp.tri(len(lower), dtype=lower.dtype) - jnp.eye(len(lower), dtype=lower.dtype) / 2),
    )


@jax.custom_jvp
@one_at_a_time
def qr(matrix: Array) -> tuple[Array, Array]:
    """Q (n, p) with orthonormal columns and an upper triangular U (p, p), whose product is the matrix."""
    q, upper = jnp.linalg.qr(matrix)
    return q, upper


@qr.defjvp
def _qr_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    q, upper = qr(*primals)
    moved = solve_lower(upper.T, tangents[0].T).T
    within = dot(q.T, moved)
    triangle = jnp.triu(within) + jnp.tril(within, -1).T
    return (q, upper), (moved - dot(q, triangle), dot(triangle, upper))


def inverse(lower: Array) -> Array:
    """(LLᵀ)⁻¹.

    Examples:
        >>> lower = js.factors.cholesky(js.kernels.matern(2.5, 0.5)(x))
        >>> precision = js.factors.inverse(lower)
    """
    return by_platform(_inverse_by_blocks, _inverse_by_product, lower)


def _inverse_by_product(lower: Array) -> Array:
    """On an accelerator a solve is a long chain of small steps, and a product costs next to nothing."""
    root = solve_lower(lower, jnp.eye(len(lower), dtype=lower.dtype))
    return dot(root.T, root)


def _inverse_by_blocks(lower: Array) -> Array:
    """The inverse's trailing block depends only on the trailing block of L.

    Solving for a few block columns, each from its diagonal down, so takes under half the work of solving for
    the whole identity.
    """
    n = len(lower)
    width = -(-n // min(1 + n // 200, 5))
    columns = []
    for start in range(0, n, width):
        trailing = lower[start:, start:]
        identity = jnp.eye(n - start, min(width, n - start), dtype=lower.dtype)
        column = solve_lower(trailing, solve_lower(trailing, identity), transposed=True)
        columns.append(jnp.pad(column, ((start, 0), (0, 0))))
    if width == n:
        return columns[0].T
    half = jnp.concatenate(columns, 1)
    return jnp.where(jnp.tri(n, dtype=bool).T, half.T, half)


def log_det(lower: Array) -> Array:
    """log|LLᵀ|.

    Examples:
        >>> lower = js.factors.cholesky(js.kernels.matern(2.5, 0.5)(x))
        >>> value = js.factors.log_det(lower)
    """
    return 2 * jnp.sum(jnp.log(jnp.abs(jnp.diag(lower))))
