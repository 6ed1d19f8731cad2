"""Generalised least squares: the one place where a covariance is factorised, and the BLUP and MSE stand.

The model is y = Fβ + z, with Cov(z) = σ²R for n observations and p terms. Nothing here knows about
kernels or inputs, and every variance is in units of σ². A `ridge` (p,) adds Σ (ridgeⱼ·βⱼ)² to the sum
of squares: that is a Gaussian prior on β, and it also holds a term whose column is zero at zero.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import Record
from jaxsurr.factors import cholesky, inverse, log_det, qr, solve_lower

__all__ = ["factorise", "System", "likelihood_terms", "least_squares"]


def jitter(rows: Array) -> Array:
    """The addition to a correlation matrix's diagonal that outweighs the rounding of so many rows."""
    return eps(rows) * (4 * rows + 10 * jnp.sqrt(rows))


def masked(matrix: Array, mask: Array, diagonal: Array | float = 0.0) -> Array:
    """`matrix + diag(diagonal)`, with the rows and columns where `mask` is 0 taken from the identity.

    Such rows, with zeros in F and y, change no estimate, determinant or prediction.
    """
    return matrix * (mask[:, None] * mask[None, :]) + jnp.where(
        jnp.eye(len(mask), dtype=bool), jnp.where(mask > 0, diagonal, 1.0)[:, None], 0.0
    )


class LeastSquares(Record):
    """The minimiser of |b − Aβ|² + |ridge·β|², with A = QU and UᵀU = AᵀA + diag(ridge²)."""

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
            spread = solve_lower(cholesky(jnp.eye(q.shape[1], dtype=q.dtype) - dot(q.T, q)), q.T)
            error, variance = self.residual + dot(dot(spread, self.residual), spread), jnp.sum(spread**2, 0)
            lost = jnp.where(variance.max() < 0.01 / eps(q), 1.0, jnp.nan).astype(q.dtype)
            inside = labels == fold
            return (
                jnp.where(inside, lost * error, found[0]),
                jnp.where(inside, lost * variance, found[1]),
            ), None

        return lax.scan(leave_out, (self.residual, self.residual), jnp.arange(count))[0]


def least_squares(a: Array, b: Array, ridge: Array, near_orthonormal: bool = False) -> LeastSquares:
    """Solve by QR, for A (n, p), b (n,) and ridge (p,)."""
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


class LikelihoodTerms(NamedTuple):
    """What the Gaussian likelihoods are made of."""

    sum_of_squares: Array  # (y − Fβ)ᵀR⁻¹(y − Fβ), with the penalty on β
    log_det: Array  # log|R|
    log_det_trend: Array  # log|FᵀR⁻¹F|, with the penalty


class Errors(NamedTuple):
    """What the covariance of the BLUP's errors at m points is made of, with u = f − FᵀR⁻¹r."""

    explained: Array  # (n, m): L⁻¹r, what the observations explain
    added: Array  # (p, m): U⁻ᵀu, what estimating β adds

    def mse(self, prior: Array | float = 1.0) -> Array:
        """prior − rᵀR⁻¹r + uᵀ(FᵀR⁻¹F)⁻¹u (m,)."""
        return prior - jnp.sum(self.explained**2, 0) + jnp.sum(self.added**2, 0)

    def covariance(self, other: "Errors", prior: Array) -> Array:
        """The same between these points and others, from their `prior` correlations (m, m′)."""
        return prior - dot(self.explained.T, other.explained) + dot(self.added.T, other.added)


class System(Record):
    """A factorised model: R = LLᵀ, least squares on L⁻¹F and L⁻¹y, and α = R⁻¹(y − Fβ)."""

    lower: Array
    fit: LeastSquares
    alpha: Array

    @staticmethod
    def solve(lower: Array, terms: Array, y: Array, ridge: Array) -> "System":
        """The system for a factor L (n, n), F (n, p), y (n,) and ridge (p,), in O(n²p)."""
        whitened = solve_lower(lower, jnp.concatenate([terms, y[:, None]], 1))
        fit = least_squares(whitened[:, :-1], whitened[:, -1], ridge)
        return System(lower, fit, solve_lower(lower, fit.residual, transposed=True))

    def mean(self, r: Array, terms: Array) -> Array:
        """The BLUP fᵀβ + rᵀα (m,), from correlations r (m, n) with the observations and terms f (m, p)."""
        return dot(terms, self.fit.beta) + dot(r, self.alpha)

    def errors(self, r: Array, terms: Array) -> Errors:
        """The factors of the BLUP's errors at the points that r (m, n) and f (m, p) describe."""
        explained = solve_lower(self.lower, r.T)
        return Errors(explained, self.fit.whiten(terms) - dot(self.fit.q.T, explained))

    def weights(self, errors: Errors) -> Array:
        """The weights (n, m) that the BLUP gives the observations, at the points of `errors`."""
        return solve_lower(self.lower, errors.explained + dot(self.fit.q, errors.added), transposed=True)

    @property
    def likelihood_terms(self) -> LikelihoodTerms:
        """The terms of this system's likelihoods."""
        return LikelihoodTerms(self.fit.sum_of_squares, log_det(self.lower), log_det(self.fit.root))

    @property
    def trend_directions(self) -> Array:
        """B (n, p), with BBᵀ = R⁻¹F(FᵀR⁻¹F)⁻¹FᵀR⁻¹."""
        return solve_lower(self.lower, self.fit.q, transposed=True)

    def held_out(self, folds: Array | None = None) -> tuple[Array, Array]:
        """Errors (n,) and their variances when each row, or each fold, is predicted from the others.

        β is estimated again each time (Dubrule, 1983): with P = R⁻¹ − BBᵀ, a fold's errors are
        P_II⁻¹α_I, and their covariance is P_II⁻¹. Both are NaN if the other rows cannot determine β.
        """
        directions = self.trend_directions
        if folds is None:
            whole = jnp.sum(solve_lower(self.lower, jnp.eye(len(self.alpha), dtype=self.alpha.dtype)) ** 2, 0)
            variance = 1 / (whole - jnp.sum(directions**2, 1))
            error = self.alpha * variance
        else:
            precision = inverse(self.lower)
            blocks = (precision - dot(directions, directions.T)) * (folds[:, None] == folds[None, :])
            covariance = inverse(cholesky(blocks))
            whole, variance, error = jnp.diag(precision), jnp.diag(covariance), dot(covariance, self.alpha)
        determined = (variance > 0) & (variance * whole < 0.01 / eps(whole))
        return jnp.where(determined, error, jnp.nan), jnp.where(determined, variance, jnp.nan)


def factorise(correlation: Array, terms: Array, y: Array, ridge: Array) -> System:
    """The system for R (n, n), F (n, p), y (n,) and ridge (p,)."""
    return System.solve(cholesky(correlation), terms, y, ridge)


def extend(lower: Array, r: Array, block: Array, at: Array) -> Array:
    """The factor after k observations take the rows from `at` on, in O(n²k).

    Those rows and all later ones must be masked so far. r (k, n) holds the correlations with the
    earlier rows, and `block` (k, k) those among the new ones.
    """
    explained = solve_lower(lower, r.T)
    corner = cholesky(block - dot(explained.T, explained))
    return lax.dynamic_update_slice_in_dim(
        lower, lax.dynamic_update_slice_in_dim(explained.T, corner, at, 1), at, 0
    )


@jax.custom_jvp
def likelihood_terms(correlation: Array, terms: Array, y: Array, ridge: Array) -> LikelihoodTerms:
    """The likelihood's terms, with derivatives in closed form instead of through the factorisation."""
    return factorise(correlation, terms, y, ridge).likelihood_terms


@likelihood_terms.defjvp
def _likelihood_terms_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[LikelihoodTerms, LikelihoodTerms]:
    # Reverse mode transposes these lines into the adjoint ½(R⁻¹ − BBᵀ − ααᵀ/σ²). Written as products
    # with dR, they form one such matrix even for many outputs under `vmap`.
    ridge, (d_correlation, d_terms, d_y, d_ridge) = primals[3], tangents
    system = factorise(*primals)
    alpha, beta, directions = system.alpha, system.fit.beta, system.trend_directions
    root_inverse = system.fit.whiten(jnp.eye(len(beta), dtype=beta.dtype))
    return system.likelihood_terms, LikelihoodTerms(
        dot(alpha, 2 * (d_y - dot(d_terms, beta)))
        - dot(alpha, dot(d_correlation, alpha))
        + 2 * dot(beta**2 * ridge, d_ridge),
        jnp.sum(inverse(system.lower) * d_correlation),
        2 * jnp.sum(dot(directions, root_inverse) * d_terms)
        - jnp.sum(directions * dot(d_correlation, directions))
        + 2 * dot(jnp.sum(root_inverse**2, 0) * ridge, d_ridge),
    )
