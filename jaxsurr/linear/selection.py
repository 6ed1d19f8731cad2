"""Choosing the terms of a sparse polynomial, by forward selection along a growing frontier, in fixed shapes.

Each chosen term makes candidates of those one and two degrees above it in each input, and of those that move
one of its degrees to another input. The candidate that takes most out of the residual is chosen next, and the
path is cut where the corrected leave-one-out error is least.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._jax.compile import by_platform
from jaxsurr._jax.numerics import dot, eps, rounding
from jaxsurr._jax.pytree import choose
from jaxsurr._model.dataset import FEW_LEVELS

HIGHEST = 14  # degree in one input
_MOST_NUMBERS = 4 * 10**7  # in the pool of candidates
_CACHED = 2**16  # and in a block of it
SPAWN = 3  # candidates for each input that each term makes
_MOST_FACTORS = 10  # inputs in one term. A chosen term has fewer, and may be raised by one more.
_PATIENCE = 20  # terms, beyond the best so far, after which the path ends
_SPARE = 3  # runs that are left over at the least, to check the fit


class Selection(NamedTuple):
    """Some terms, in the order chosen. The first is the constant, and those from `size` on are unused."""

    degrees: Array  # (most, d)
    size: Array
    charge: Array  # Σ log(candidates) over the choices: what naming these terms costs, as a log probability
    errors: Array  # (n,): leave-one-out, of least squares on these terms
    criterion: Array  # the log of the corrected sum of their squares


def products(table: Array, degrees: Array) -> Array:
    """The terms (n, p) with these degrees (p, d), from each input's polynomials (n, d, degree + 1)."""

    polynomials, inputs = (
        jnp.moveaxis(table, 0, -1),
        jnp.broadcast_to(np.arange(table.shape[1]), degrees.shape),
    )
    if table.shape[1] > 2 * _MOST_FACTORS:
        degrees, inputs = lax.top_k(lax.stop_gradient(degrees).astype(np.float32), _MOST_FACTORS)

    def multiply(terms: Array, factor: tuple[Array, Array]) -> tuple[Array, None]:
        return terms * polynomials[factor], None

    ones = jnp.ones((len(degrees), len(table)), table.dtype)
    return lax.scan(multiply, ones, (inputs.T, degrees.T.astype(int)))[0].T


def highest_degrees(count: Array) -> Array:
    """The highest degree that so many levels of an input carry without swinging between them."""
    return jnp.minimum(
        jnp.where(count < FEW_LEVELS, count - 1, jnp.minimum(count - 2, 2.8 * jnp.sqrt(count))), HIGHEST
    )


def most_terms(rows: int, inputs: int, wanted: int) -> int:
    """As many of the terms that are wanted as the runs and the memory allow."""
    return max(min(rows, wanted, _MOST_NUMBERS // (SPAWN * inputs * (rows + inputs))), 2)


def optimism(rows: Array, count: Array, charge: Array) -> Array:
    """The log of the factor by which choosing `count` terms at this `charge` lowers the squared errors."""
    return charge / (jnp.maximum(rows - count, 1) + 1)


def error_growth(rows: Array, count: Array, trace: Array, charge: Array) -> Array:
    """The log of the factor by which the mean squared error at new points exceeds that of leave-one-out.

    `trace` is that of (FᵀF)⁻¹, the mean leverage of new points if the terms are orthonormal over them. It
    is large where the runs are clumped.
    """
    return jnp.log1p(trace) + optimism(rows, count, charge)


class _Path(NamedTuple):
    step: Array  # the number of terms so far
    degrees: Array  # (most, d)
    q: Array  # (most, n): an orthonormal basis for them, Q = F·U⁻¹
    inverse: Array  # (most, most): U⁻ᵀ
    residual: Array
    charge: Array
    pool: Array  # (most + 1, spawn, n): the candidates that each term has made
    latest: Array  # (spawn, n): those of the last term, which are not in the pool yet
    pool_orders: Array  # (most + 1, spawn): their total degrees
    unexplained: Array  # (most + 1, spawn): the squared part of each that Q does not span; zero for none
    overlaps: Array  # (most + 1, spawn): the product of each with the residual
    best: Selection


def _pool_products(pool: Array, filled: Array, vector: Array) -> Array:
    """pool·vector, most of a step's time. A CPU skips the rows from `filled` on, but for the last."""
    size = max(_CACHED // pool[0].size, 1)
    if 2 * size >= len(pool):
        return dot(pool, vector)

    def add_block(index: Array, found: Array) -> Array:
        block = dot(lax.dynamic_slice_in_dim(pool, index * size, size), vector)
        return lax.dynamic_update_slice_in_dim(found, block, index * size, 0)

    def by_blocks() -> Array:
        last = jnp.zeros(pool.shape[:2], pool.dtype).at[-1].set(dot(pool[-1], vector))
        return lax.fori_loop(0, filled // size + 1, add_block, last)

    return by_platform(by_blocks, lambda: dot(pool, vector))


def select(table: Array, y: Array, mask: Array, highest: Array, most: int) -> Selection:
    """At most `most` terms for y (n,). It has no derivative.

    Args:
        table: (n, d, degree + 1), each input's polynomials at the runs, orthonormal over its distribution.
        mask: (n,), zero in rows to leave out.
        highest: (d,), the highest degree to try in each input.
    """
    table, y, mask, highest = lax.stop_gradient((table, y, mask, highest))
    (n, d, _), dtype, rows = table.shape, y.dtype, mask.sum()
    identity, spawn = jnp.eye(d, dtype=np.int16), SPAWN * d
    negligible, floor = eps(y) ** 0.5 * rows, rows * (10 * rounding(y)) ** 2

    def candidates(degrees: Array, q: Array) -> tuple[Array, Array]:
        """The values (c, n) of terms, and the squared part of each that Q does not span."""
        values = products(table, jnp.minimum(degrees, table.shape[2] - 1)).T * mask[None]
        left = jnp.sum(values**2, 1) - jnp.sum(dot(values, q.T) ** 2, 1)
        allowed = (degrees <= highest[None]).all(1) & ((degrees > 0).sum(1) < _MOST_FACTORS)
        return values, jnp.where(allowed, left, 0.0)

    def raised(degrees: Array) -> Array:
        """The candidates (spawn, d) that a term makes."""
        # Two degrees pass over a term that a symmetry makes zero, and a move leads from a² to a·b.
        lowered = jnp.maximum(degrees - identity[jnp.argmax(degrees)], 0)
        return jnp.concatenate(
            [degrees[None] + identity, degrees[None] + 2 * identity, lowered[None] + identity]
        )

    # The pool starts with the constant, and with main effects that the frontier could be slow to reach.
    higher = jnp.concatenate([degree * identity for degree in range(3, 3 + SPAWN)])

    def grow(path: _Path) -> _Path:
        # Written before anything reads it, or XLA would copy the whole pool twice in every step.
        pool = path.pool.at[jnp.maximum(path.step - 1, 0)].set(path.latest)
        gains = path.overlaps**2 / jnp.maximum(path.unexplained, negligible)
        # Of terms that the runs cannot tell apart, the one of lowest degree is taken.
        gains *= 1 - 0.01 * path.pool_orders
        usable = path.unexplained > negligible
        gains = jnp.where(path.step == 0, path.pool_orders == 0, gains)  # the constant comes first
        choice = jnp.unravel_index(jnp.argmax(jnp.where(usable, gains, -1.0)), gains.shape)
        family = jnp.where(choice[0] == most, higher, raised(path.degrees[choice[0]]) * (path.step > 0))
        term, degrees = pool[choice], family[choice[1]]

        overlap = dot(path.q, term)
        rest = term - dot(overlap, path.q)
        rest -= dot(dot(path.q, rest), path.q)  # twice is enough to keep Q orthogonal
        norm = jnp.linalg.norm(rest)
        q = path.q.at[path.step].set(rest / norm)
        inverse = path.inverse.at[path.step].set((-dot(overlap, path.inverse)).at[path.step].add(1) / norm)
        taken = dot(q[path.step], path.residual)
        residual = path.residual - q[path.step] * taken

        spawned, left = candidates(raised(degrees), q)
        along = _pool_products(pool, path.step, q[path.step])
        unexplained = (path.unexplained - along**2).at[choice].set(0).at[path.step].set(left)
        overlaps = (path.overlaps - along * taken).at[path.step].set(dot(spawned, residual))

        count, charge = path.step + 1, path.charge + jnp.log(usable.sum(dtype=dtype)) * (path.step > 0)
        chosen = path.degrees.at[path.step].set(degrees)
        errors = residual / jnp.maximum(1 - jnp.sum(q**2, 0), eps(y) ** 0.5)
        growth = error_growth(rows, count.astype(dtype), jnp.sum(inverse**2), charge)
        now = Selection(chosen, count, charge, errors, jnp.log(jnp.sum(errors**2) + floor) + growth)
        orders = path.pool_orders.at[path.step].set(raised(degrees).sum(1, dtype))
        best = choose(now.criterion < path.best.criterion, now, path.best)
        return _Path(
            count, chosen, q, inverse, residual, charge, pool, spawned, orders, unexplained, overlaps, best
        )

    def goes_on(path: _Path) -> Array:
        hopeful = path.step < 2 * path.best.size + _PATIENCE
        room = (path.step < most) & ((path.step < rows - _SPARE) | (path.step == 0))
        return (
            hopeful
            & room
            & jnp.any(path.unexplained > negligible)
            & (jnp.sum(path.residual**2) >= floor * path.step)
        )

    def zeros(*shape: int) -> Array:
        return jnp.zeros(shape, dtype)

    values, left = candidates(higher, zeros(1, n))
    degrees, none = jnp.zeros((most, d), np.int16), jnp.zeros((), int)
    start = _Path(
        none,
        degrees,
        zeros(most, n),
        zeros(most, most),
        y * mask,
        zeros(),
        zeros(most + 1, spawn, n).at[most].set(values),
        zeros(spawn, n).at[0].set(mask),
        zeros(most + 1, spawn).at[most].set(higher.sum(1, dtype)),
        zeros(most + 1, spawn).at[0, 0].set(rows).at[most].set(left),
        zeros(most + 1, spawn).at[most].set(dot(values, y)),
        Selection(degrees, none + 1, zeros(), y * mask, zeros() + jnp.inf),
    )
    return lax.while_loop(goes_on, grow, start).best
