"""Least squares by QR, with its leave-one-out errors."""

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import Record
from jaxsurr.factors import cholesky, qr, solve_lower


class LeastSquares(Record):
    """The minimiser of |b − Aβ|² + |ridge·β|², with A = QU and UᵀU = AᵀA + diag(ridge²).

    Examples:
        >>> leverage = js.gls.least_squares(js.bases.monomial(1)(x), y, np.zeros(3)).leverage
    """

    q: Array  # (n, p)
    root: Array  # (p, p): Uᵀ, lower triangular
    beta: Array  # (p,)
    residual: Array  # (n,): b − Aβ
    sum_of_squares: Array  # the minimum, with the penalty

    def whiten(self, terms: Array) -> Array:
        """U⁻ᵀfᵀ (p, m) for rows f of `terms` (m, p): a column's square is the variance of fᵀβ."""
        return solve_lower(self.root, terms.T)

    @property
    def leverage(self) -> Array:
        """The diagonal (n,) of the hat matrix QQᵀ."""
        return jnp.sum(self.q**2, 1)

    def held_out(self) -> tuple[Array, Array]:
        """Each row's error (n,) when it is left out, and the variance of that prediction.

        Both are NaN if the other rows cannot determine β.
        """
        rest = 1 - self.leverage
        rest = jnp.where(rest > 100 * eps(rest), rest, jnp.nan)
        return self.residual / rest, self.leverage / rest

    def held_out_folds(self, labels: Array, count: int) -> tuple[Array, Array]:
        """`held_out` for whole folds, labelled 0 to count − 1: a p × p downdate for each."""

        def leave_out(found: tuple[Array, Array], fold: Array) -> tuple[tuple[Array, Array], None]:
            q = self.q * (labels == fold).astype(self.q.dtype)[:, None]
            downdate = solve_lower(cholesky(jnp.eye(q.shape[1], dtype=q.dtype) - dot(q.T, q)), q.T)
            error, variance = (
                self.residual + dot(dot(downdate, self.residual), downdate),
                jnp.sum(downdate**2, 0),
            )
            lost = jnp.where(variance.max() < 0.01 / eps(q), 1.0, jnp.nan).astype(q.dtype)
            inside = labels == fold
            return (
                jnp.where(inside, lost * error, found[0]),
                jnp.where(inside, lost * variance, found[1]),
            ), None

        return lax.scan(leave_out, (self.residual, self.residual), jnp.arange(count))[0]


def least_squares(a: Array, b: Array, ridge: Array, near_orthonormal: bool = False) -> LeastSquares:
    """Solve by QR, for A (n, p), b (n,) and ridge (p,).

    Examples:
        >>> beta = js.gls.least_squares(js.bases.monomial(1)(x), y, np.zeros(3)).beta
    """
    n, p = a.shape
    if near_orthonormal:  # then the normal equations lose nothing, and take a third of the time
        upper = cholesky(dot(a.T, a) + jnp.diag(ridge**2)).T
        q = dot(a, solve_lower(upper.T, jnp.eye(p, dtype=a.dtype), transposed=True))
    elif p > 1:
        q, upper = qr(jnp.concatenate([a, jnp.diag(ridge)]))
        q = q[:n]
    else:  # the QR of one column is its norm, which compiles far sooner
        norm = jnp.sqrt(jnp.sum(a * a, 0) + ridge**2)[None]
        q, upper = a / norm, norm[:p]
    beta = solve_lower(upper.T, dot(b, q), transposed=True)
    residual = b - dot(a, beta)
    return LeastSquares(q, upper.T, beta, residual, jnp.sum(residual**2) + jnp.sum((ridge * beta) ** 2))
