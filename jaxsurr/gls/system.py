"""The factorised model: the one place where a covariance is factorised, and the BLUP and its MSE stand."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import as_array, at_least, dot, eps
from jaxsurr._jax.pytree import Record, is_concrete
from jaxsurr.factors import cholesky, inverse, log_det, solve_lower
from jaxsurr.gls.regression import LeastSquares, least_squares


def jitter(rows: Array | int) -> Array:
    """ε·(4n + 10√n): what to add to a correlation matrix's diagonal, to outweigh the rounding of n rows.

    Examples:
        >>> R = js.kernels.gaussian(2.0)(x) + js.gls.jitter(len(x)) * np.eye(len(x))
    """
    rows = jnp.asarray(rows, float) if isinstance(rows, int | np.integer) else rows
    return eps(rows) * (4 * rows + 10 * jnp.sqrt(rows))


def masked(matrix: Array, mask: Array, diagonal: Array | float = 0.0) -> Array:
    """`matrix + diag(diagonal)`, with the rows and columns where `mask` is 0 taken from the identity.

    Such rows, with zeros in F and y, change no estimate, determinant or prediction.
    """
    return matrix * (mask[:, None] * mask[None, :]) + jnp.where(
        jnp.eye(len(mask), dtype=bool), jnp.where(mask > 0, diagonal, 1.0)[:, None], 0.0
    )


class LikelihoodTerms(NamedTuple):
    """What the Gaussian likelihoods are made of.

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> log_det = js.gls.factorise(R, F, y).likelihood_terms.log_det
    """

    sum_of_squares: Array  # (y − Fβ)ᵀR⁻¹(y − Fβ), with the penalty on β
    log_det: Array  # log|R|
    log_det_trend: Array  # log|FᵀR⁻¹F|, with the penalty

    def negative_log_likelihood(self, sigma2: Array, freedom: Array | int, restricted: bool) -> Array:
        """½[freedom·log 2πσ² + log|R| + eᵀR⁻¹e/σ²], and if `restricted` ½·log|FᵀR⁻¹F| more."""
        twice = freedom * jnp.log(2 * jnp.pi * sigma2) + self.log_det + self.sum_of_squares / sigma2
        return (twice + self.log_det_trend if restricted else twice) / 2


class Errors(NamedTuple):
    """What the covariance of the BLUP's errors at m points is made of, with u = f − FᵀR⁻¹r.

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> errors = js.gls.factorise(R, F, y).errors(R, F)
        >>> covariance = errors.covariance(errors, R)
    """

    explained: Array  # (n, m): L⁻¹r, what the observations explain
    added: Array  # (p, m): U⁻ᵀu, what estimating β adds

    def mse(self, prior: Array | float = 1.0) -> Array:
        """prior − rᵀR⁻¹r + uᵀ(FᵀR⁻¹F)⁻¹u (m,)."""
        return prior - jnp.sum(self.explained**2, 0) + jnp.sum(self.added**2, 0)

    def covariance(self, other: "Errors", prior: Array) -> Array:
        """The same between these points and others, from their `prior` correlations (m, m′)."""
        return prior - dot(self.explained.T, other.explained) + dot(self.added.T, other.added)


class System(Record):
    """A factorised model: R = LLᵀ, least squares on L⁻¹F and L⁻¹y, and α = R⁻¹(y − Fβ).

    Examples:
        >>> kernel, basis = js.kernels.matern(2.5, 0.5), js.bases.monomial(1)
        >>> system = js.gls.factorise(kernel(x), basis(x), y)
        >>> mean = system.mean(kernel(x_new, x), basis(x_new))
    """

    lower: Array
    fit: LeastSquares
    alpha: Array

    @staticmethod
    def solve(lower: Array, terms: Array, y: Array, ridge: Array) -> "System":
        """The system for a factor L (n, n), F (n, p), y (n,) and ridge (p,), in O(n²p)."""
        whitened = solve_lower(lower, jnp.concatenate([terms, y[:, None]], 1))
        fit = least_squares(whitened[:, :-1], whitened[:, -1], ridge)
        return System(lower, fit, solve_lower(lower, fit.residual, transposed=True))

    def _checked(self, r: ArrayLike, terms: ArrayLike | None) -> tuple[Array, Array]:
        r, n, p = as_array(r), len(self.alpha), len(self.fit.beta)
        terms = r[..., :0] if terms is None else as_array(terms)
        if r.ndim not in (1, 2) or r.shape[-1] != n or terms.shape != (*r.shape[:-1], p):
            raise ValueError(
                f"m points need r (m, {n}), as from kernel(x_new, x), and f (m, {p}), as from basis(x_new); "
                f"got shapes {r.shape} and {terms.shape}"
            )
        return r, terms

    def mean(self, r: ArrayLike, terms: ArrayLike | None = None) -> Array:
        """The BLUP fᵀβ + rᵀα (m,), from correlations r (m, n) with the observations and terms f (m, p)."""
        r, terms = self._checked(r, terms)
        return dot(terms, self.fit.beta) + dot(r, self.alpha)

    def mse(self, r: ArrayLike, terms: ArrayLike | None = None, prior: Array | float = 1.0) -> Array:
        """The BLUP's mean squared error over σ² (m,): prior − rᵀR⁻¹r + uᵀ(FᵀR⁻¹F)⁻¹u, with u = f − FᵀR⁻¹r.

        `prior` is k(x, x), which is one for a correlation. What rounding takes below zero is zero.
        """
        return self._mse(*self._checked(r, terms), as_array(prior))

    @partial(jax.jit, inline=True)
    def _mse(self, r: Array, terms: Array, prior: Array) -> Array:
        return at_least(self.errors(r, terms).mse(prior), 0.0)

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


def checked_arrays(
    correlation: ArrayLike, terms: ArrayLike | None, y: ArrayLike, ridge: ArrayLike | None
) -> tuple[Array, Array, Array, Array]:
    """A user's arrays in one floating-point type, if their shapes agree."""
    matrix, y = as_array(correlation), as_array(y)
    terms = jnp.zeros((*y.shape[:1], 0), matrix.dtype) if terms is None else as_array(terms)
    if y.ndim != 1 or matrix.shape != 2 * y.shape or terms.ndim != 2 or len(terms) != len(y):
        raise ValueError(
            f"R, F and y must have the shapes (n, n), (n, p) and (n,); "
            f"got {matrix.shape}, {terms.shape} and {y.shape}"
        )
    dtype = jnp.result_type(matrix, terms, y, float)
    ridge = jnp.broadcast_to(jnp.asarray(0 if ridge is None else ridge, dtype), terms.shape[1:])
    return matrix.astype(dtype), terms.astype(dtype), y.astype(dtype), ridge


def raise_if_failed(result: Array, arrays: tuple[Array, ...]) -> None:
    """Raise if a result that can be read now is NaN, or came from dependent terms, and say why."""
    if not is_concrete(result):
        return
    _, terms, _, ridge = arrays
    penalised = np.vstack([terms, np.diag(ridge)])
    sizes = np.abs(penalised).max(0, initial=np.finfo(penalised.dtype).tiny)
    if not np.isnan(result).any() and (
        len(sizes) < 2 or np.linalg.matrix_rank(penalised / sizes) == len(sizes)
    ):
        return
    for name, values in zip("RFy", arrays, strict=False):
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or infinity")
    if np.isnan(cholesky(arrays[0])).any():
        raise ValueError(
            "R is not positive definite. If it is only near singular, as with close points or long lengths, "
            "add js.gls.jitter(n) * jnp.eye(n)."
        )
    raise ValueError(
        f"the runs do not determine β: F has shape {arrays[1].shape}, and needs independent columns"
    )


@partial(jax.jit, inline=True)
def _factorise(correlation: Array, terms: Array, y: Array, ridge: Array) -> System:
    return System.solve(cholesky(correlation), terms, y, ridge)


def factorise(
    correlation: ArrayLike, terms: ArrayLike | None, y: ArrayLike, ridge: ArrayLike | None = None
) -> System:
    """The system for R (n, n), F (n, p) and y (n,), from which to predict.

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> beta = js.gls.factorise(R, F, y).fit.beta
    """
    arrays = checked_arrays(correlation, terms, y, ridge)
    system = _factorise(*arrays)
    raise_if_failed(system.alpha, arrays)
    return system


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
    """The likelihood's terms, with derivatives in closed form instead of through the factorisation.

    Examples:
        >>> R, F = js.kernels.matern(2.5, 0.5)(x), js.bases.monomial(1)(x)
        >>> terms = js.gls.likelihood_terms(R, F, y, np.zeros(3))
    """
    return _factorise(correlation, terms, y, ridge).likelihood_terms


@likelihood_terms.defjvp
def _likelihood_terms_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[LikelihoodTerms, LikelihoodTerms]:
    # Reverse mode transposes these lines into the adjoint ½(R⁻¹ − BBᵀ − ααᵀ/σ²). Written as products
    # with dR, they form one such matrix even for many outputs under `vmap`.
    ridge, (d_correlation, d_terms, d_y, d_ridge) = primals[3], tangents
    system = _factorise(*primals)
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
