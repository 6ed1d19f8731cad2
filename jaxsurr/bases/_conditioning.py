"""A basis made ready for solving: well conditioned on the data, with dependent terms dropped."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import factors
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import Record
from jaxsurr.bases.base import Basis
from jaxsurr.space.box import Box


class Trend(Record):
    """Working terms g(x) that span the same functions as a user's `basis`.

    Coefficients γ of the working terms are the coefficients `to_basis @ γ` of the user's. Where the
    user's terms are linearly dependent, the working terms marked in `dropped` are zero.
    """

    basis: Basis
    working_basis: Basis  # a well conditioned basis for the same functions
    to_working: Array  # (p, p): g(x) = working_basis(x) @ to_working
    to_basis: Array  # (p, p)
    dropped: Array  # (p,)
    box: Box | None = None  # if set, inputs that are constant in it are ignored

    def __call__(self, x: Array) -> Array:
        """The working terms (n, p) at x (n, d)."""
        return dot(self.working_basis(x if self.box is None else self.box.hold_constants(x)), self.to_working)

    @property
    def rank(self) -> Array:
        """The number of independent terms."""
        return jnp.sum(1 - self.dropped)


def _triangle(matrix: Array, scale: Array) -> Array:
    """U of the QR factorisation, with its columns times `scale`, which gives each a norm of one or zero."""
    (n, p), size = matrix.shape, max(2000, 10 * len(scale))
    if n <= 2 * size:
        return jnp.linalg.qr(matrix, mode="r") * scale[None]

    def by_blocks() -> Array:  # which stay in the cache
        triangles = lax.map(partial(jnp.linalg.qr, mode="r"), matrix[n % size :].reshape(-1, size, p))
        rest = jnp.concatenate([matrix[: n % size], triangles.reshape(-1, p)])
        return jnp.linalg.qr(rest, mode="r") * scale[None]

    # The normal equations take a seventh of the time, and lose nothing if the columns are far from dependent.
    lower = factors.cholesky(dot(matrix.T, matrix) * scale[None] * scale[:, None])
    far = jnp.trace(factors.inverse(lower)) < eps(matrix) ** -0.4
    return lax.cond(far, lambda: lower.T, by_blocks)


def orthonormalising(matrix: Array, rows: Array) -> tuple[Array, Array]:
    """T (p, p) such that the columns of `matrix @ T` are orthonormal or zero, and which ones are zero.

    `rows` counts the observations behind the matrix, whose rounding sets what counts as dependent.
    Any T serves a fit equally well, so no derivative needs to pass through this one.
    """
    matrix = lax.stop_gradient(matrix)
    norms = jnp.sqrt(jnp.sum(matrix**2, 0))
    scale = jnp.where(norms > 0, 1 / norms, 0.0)
    if len(norms) <= 1:
        return jnp.diag(scale), (norms == 0).astype(matrix.dtype)
    _, singular, directions = jnp.linalg.svd(_triangle(matrix, scale), full_matrices=False)
    kept = singular > eps(matrix) ** 0.75 * jnp.sqrt(jnp.sqrt(rows)) * singular[0]
    return scale[:, None] * directions.T * jnp.where(kept, 1 / singular, 0.0)[None], (~kept).astype(
        matrix.dtype
    )


def plain(basis: Basis, box: Box) -> Trend:
    """The trend whose working terms are the user's own."""
    basis = basis.over(box)
    identity = jnp.eye(basis.size(len(box.lower)), dtype=box.lower.dtype)
    return Trend(basis, basis, identity, identity, jnp.zeros(len(identity), identity.dtype))


def orthonormal(basis: Basis, box: Box, x: Array, weights: Array) -> Trend:
    """The trend whose working terms, times `weights` (n,), are orthonormal over x, with n ≥ p."""
    basis = basis.over(box)
    working, back = basis.conditioned(lax.stop_gradient(box))
    change, dropped = orthonormalising(
        working(box.hold_constants(x)) * weights[:, None], jnp.sum(weights > 0, dtype=x.dtype)
    )
    return Trend(basis, working, change, change if back is None else dot(back, change), dropped, box)


def whitened(basis: Basis, box: Box, prior: tuple[Array, Array]) -> tuple[Trend, Array]:
    """The trend whose coefficients are independent with variance one under a prior, and their means.

    The prior on the user's coefficients is a mean, one number or (p,), and a covariance: one number,
    (p,) or (p, p).
    """
    trend = plain(basis, box)
    p, dtype = len(trend.dropped), box.lower.dtype
    mean, covariance = (jnp.asarray(part, dtype) for part in prior)
    if mean.shape not in ((), (p,)) or covariance.shape not in ((), (p,), (p, p)):
        raise ValueError(
            f"beta_prior has a mean of shape {mean.shape} and a covariance of shape {covariance.shape}, "
            f"but the basis has {p} terms"
        )
    root = factors.cholesky(covariance if covariance.ndim == 2 else jnp.diag(jnp.broadcast_to(covariance, p)))
    return trend.replace(to_working=root, to_basis=root), factors.solve_lower(root, jnp.broadcast_to(mean, p))
