"""How strongly to shrink a linear model's coefficients, chosen from the data."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import factors, gls, optimize
from jaxsurr._jax.numerics import dot, eps, rounding


def _minimiser(
    loss: Callable[[gls.LeastSquares, Array, Array], Array],
    terms: Array,
    y: Array,
    constant: Array,
    limits: Callable[[Array], tuple[Array, Array]],
) -> Array:
    """The penalty λ with the least `loss(fit, λ, constant)`, between `limits(squared singular values)`.

    One SVD makes every trial fit O(np). It has no derivative where singular values coincide, as on an
    orthogonal design, so the answer's derivative comes from the ordinary fit.
    """
    fixed_y = lax.stop_gradient(y)
    left, singular, _ = jnp.linalg.svd(lax.stop_gradient(terms), full_matrices=False)

    def rotated(t: Array, _: None) -> Array:
        root = jnp.sqrt(singular**2 + jnp.exp(t))
        beta = dot(fixed_y, left) * singular / root**2
        residual = fixed_y - dot(left, singular * beta)
        # Directions beyond the n-th are untouched by the data, and keep the bare penalty.
        diagonal = jnp.concatenate([root, jnp.repeat(jnp.exp(t / 2), terms.shape[1] - len(root))])
        total = jnp.sum(residual**2) + jnp.exp(t[0]) * jnp.sum(beta**2)
        fit = gls.LeastSquares(left * (singular / root)[None], jnp.diag(diagonal), beta, residual, total)
        return loss(fit, jnp.exp(t[0]), lax.stop_gradient(constant))

    def direct(t: Array, data: tuple[Array, Array, Array]) -> Array:
        terms, y, constant = data
        fit = gls.least_squares(terms, y, jnp.repeat(jnp.exp(t / 2), terms.shape[1]))
        return loss(fit, jnp.exp(t[0]), constant)

    bounds = lax.stop_gradient(jnp.log(jnp.stack(limits(singular**2))))
    starts = jnp.linspace(bounds[0], bounds[1], 60)[None, :, None]
    found = optimize.minimize_no_grad(rotated, None, starts, bounds[None], eps(y), 120)
    return jnp.exp(optimize.implicit_argmin(direct, found.t, (terms, y, constant), bounds[None])[0])


def cross_validated_ridge(terms: Array, y: Array) -> Array:
    """The λ with the least sum of squared leave-one-out errors, for F (n, p) and y (n,)."""

    def loss(fit: gls.LeastSquares, _: Array, floor: Array) -> Array:
        return jnp.log(jnp.sum(fit.held_out()[0] ** 2) + floor)

    def limits(squares: Array) -> tuple[Array, Array]:
        smallest = jnp.min(jnp.where(squares > eps(y) ** 1.5 * squares[0], squares, squares[0]))
        return eps(y) ** 0.4 * smallest, 1e4 * squares[0]

    return _minimiser(loss, terms, y, rounding(y) ** 2, limits)


def likeliest_noise(terms: Array, y: Array, rows: Array) -> Array:
    """The σ² that maximises the density of y ~ N(0, FFᵀ + σ²I) over so many `rows`."""

    def loss(fit: gls.LeastSquares, sigma2: Array, surplus: Array) -> Array:
        return (surplus * jnp.log(sigma2) + factors.log_det(fit.root) + fit.sum_of_squares / sigma2) / 2

    limits = 1e4 * rounding(y) ** 2, 10 * jnp.sum(y**2) + 1e5 * rounding(y) ** 2
    return _minimiser(loss, terms, y, rows - terms.shape[1], lambda _: limits)
