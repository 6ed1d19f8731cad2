"""Where to run a simulator: designs on a box, and samples from a density.

`bounds` is (d, 2), a row (lower, upper) for each input, and every function returns points (n, d).
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import is_concrete, on_host
from jaxsurr.space.box import Box

__all__ = ["random", "grid", "chebyshev", "latin_hypercube", "sobol", "accept_reject"]

_MOST_GRID_POINTS = 10**7
_MOST_PROPOSALS = 10**8


def _tensor(box: Box, n: int | Sequence[int], axis: Callable[[int], np.ndarray]) -> Array:
    """All combinations of n points of the unit interval in each input, with the last input fastest."""
    if np.shape(n) not in ((), box.lower.shape):
        raise ValueError(f"n must be one count or one for each of the {len(box.lower)} inputs; got {n}")
    counts = [checks.count("n", each) for each in np.broadcast_to(n, box.lower.shape)]
    if (total := np.prod(counts, dtype=float)) > _MOST_GRID_POINTS:
        raise ValueError(
            f"this grid has {total:.3g} points, above the limit of {_MOST_GRID_POINTS:,}; "
            "use latin_hypercube or sobol"
        )
    return box.from_unit(
        np.stack(np.meshgrid(*map(axis, counts), indexing="ij"), -1).reshape(-1, len(counts))
    )


def random(bounds: ArrayLike, n: int, *, key: Array) -> Array:
    """n independent uniform points."""
    box = Box.of("bounds", bounds)
    return box.from_unit(jax.random.uniform(key, (checks.count("n", n), len(box.lower))))


def grid(bounds: ArrayLike, n: int | Sequence[int]) -> Array:
    """An evenly spaced grid that includes the ends, with n points an input: one count, or one for each."""
    return _tensor(Box.of("bounds", bounds), n, lambda k: np.linspace(0, 1, k) if k > 1 else np.array([0.5]))


def chebyshev(bounds: ArrayLike, n: int | Sequence[int], *, key: Array | None = None) -> Array:
    """Points that crowd towards the ends, as polynomial interpolation needs.

    Without a key, the grid of the n zeros of Tₙ in each input. With one, n points in all, drawn from the
    density 1/(π√(1 − u²)) by inverting its distribution function.
    """
    box = Box.of("bounds", bounds)
    if key is None:
        return _tensor(box, n, lambda k: np.sin(np.pi / 2 * (np.arange(k) + 0.5) / k) ** 2)
    unit = random([(0, 1)] * len(box.lower), checks.count("n", n), key=key)
    return box.from_unit(jnp.sin(jnp.pi / 2 * unit) ** 2)


@partial(jax.jit, static_argnames=("n", "d", "maximin"))
def _latin_hypercube(key: Array, n: int, d: int, maximin: bool) -> Array:
    order, place, swaps = jax.random.split(key, 3)
    cells = jax.random.permutation(order, jnp.tile(jnp.arange(n)[:, None], (1, d)), independent=True)
    unit = (cells.astype(float) + jax.random.uniform(place, (n, d))) / n
    if not maximin or n < 3 or d < 2:
        return unit

    def crowding(unit: Array, pair: Array) -> Array:
        """log Σ distance⁻¹⁶ from two rows to the rest: Morris and Mitchell's smooth stand-in for maximin."""
        others = (jnp.arange(n)[:, None] != pair[None]).all(1)[None]
        squares = jnp.sum((unit[pair][:, None] - unit[None]) ** 2, -1)
        return jax.nn.logsumexp(-8 * jnp.log(squares), where=others)

    def swap(unit: Array, choice: Array) -> tuple[Array, None]:
        pair, column = choice[:2], choice[2]
        trial = unit.at[pair, column].set(unit[pair[::-1], column])
        return jnp.where(crowding(trial, pair) < crowding(unit, pair), trial, unit), None

    return lax.scan(
        swap, unit, jax.random.randint(swaps, (min(200 * n, 50_000), 3), 0, jnp.array([[n, n, d]]))
    )[0]


def latin_hypercube(bounds: ArrayLike, n: int, *, key: Array, maximin: bool = False) -> Array:
    """n points with one in each of n equal slices of every input.

    With `maximin`, coordinates are then swapped between points to push the closest ones apart.
    """
    box = Box.of("bounds", bounds)
    return box.from_unit(_latin_hypercube(key, checks.count("n", n), len(box.lower), maximin))


def _sobol_points(n: int, d: int, seed: int | list[int] | None) -> np.ndarray:
    from scipy.stats import qmc  # slow to import, and needed nowhere else

    sequence = qmc.Sobol(d, scramble=seed is not None, rng=np.random.default_rng(seed))
    return sequence.random_base2((n - 1).bit_length())[:n]


@jit("d", once=True)
def _flips(key: Array, stream: Array, d: int) -> Array:
    return jax.random.bits(jax.random.fold_in(key, stream), (1, d), np.uint32)


@lru_cache(8)
def _sobol_digits(n: int, d: int) -> np.ndarray:
    return (_sobol_points(n, d, 0) * 2**32).astype(np.uint32)


def sobol_in(box: Box, n: int, key: Array, stream: Array | int = 0) -> Array:
    """n Sobol points of a box, whose binary digits are flipped at random so that the key may be traced.

    Each `stream` of a key has flips of its own.
    """
    digits = _sobol_digits(n, len(box.lower)) ^ on_host(_flips(key, stream, len(box.lower)))
    return on_host(box).within((digits.astype(box.lower.dtype) + 0.5) / 2.0**32)


def sobol(bounds: ArrayLike, n: int, *, key: Array | None = None) -> Array:
    """The first n points of a Sobol sequence, scrambled if a key is given. Powers of two balance best.

    SciPy makes the points, so the key cannot be traced.
    """
    box, n = Box.of("bounds", bounds), checks.count("n", n)
    seed = None if key is None else np.asarray(jax.random.key_data(key)).tolist()
    return box.from_unit(_sobol_points(n, len(box.lower), seed))


def accept_reject(
    density: Callable[[Array], Array], bounds: ArrayLike, n: int, *, ceiling: ArrayLike, key: Array
) -> Array:
    """n independent points from a density on the box.

    Args:
        density: a JAX function from one point (d,) to a number. It need not integrate to one.
        ceiling: an upper bound on `density` in the box. The closer it is, the fewer proposals are wasted.

    Raises:
        ValueError: if the density is seen outside [0, ceiling], or too few proposals are accepted. Under
            `jit`, the points are NaN instead.
    """
    box, n = Box.of("bounds", bounds), checks.count("n", n)
    ceiling = checks.number("ceiling", ceiling, jnp.result_type(float).name)
    batch = max(n, 4096)

    def propose(state: tuple[Array, ...]) -> tuple[Array, ...]:
        kept, count, turn, low, high = state
        where, height = jax.random.split(jax.random.fold_in(key, turn))
        points = random(bounds, batch, key=where)
        values = jax.vmap(density)(points).reshape(batch)
        accepted = ceiling * jax.random.uniform(height, (batch,)) < values
        kept = kept.at[jnp.where(accepted, count + jnp.cumsum(accepted) - 1, n)].set(points, mode="drop")
        return (
            kept,
            count + accepted.sum(),
            turn + 1,
            jnp.minimum(low, values.min()),
            jnp.maximum(high, values.max()),
        )

    def sound(low: Array, high: Array) -> Array:
        return (low >= 0) & (high <= ceiling)

    start: Any = jnp.zeros((n, len(box.lower))), jnp.array(0), jnp.array(0), jnp.zeros(()), jnp.zeros(())
    turns = max(_MOST_PROPOSALS // batch, 100)
    kept, count, _, low, high = lax.while_loop(
        lambda s: (s[1] < n) & (s[2] < turns) & sound(*s[3:]), propose, start
    )
    if is_concrete(count):
        if not sound(low, high):
            raise ValueError(
                f"the density must lie in [0, ceiling = {ceiling}], but reached {low if low else high}"
            )
        if count < n:
            raise ValueError(
                f"only {count} of {turns * batch:,} proposals were accepted, and the density was "
                f"at most {high}; lower the ceiling or narrow the bounds"
            )
    return jnp.where(sound(low, high) & (count >= n), kept, jnp.nan)
