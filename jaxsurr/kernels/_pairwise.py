"""Matrices over pairs of points, built and differentiated without an (n, n, d) array."""

import math
from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from jaxsurr._jax.batching import AT_ONCE, in_chunks
from jaxsurr._jax.compile import by_platform
from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import PyTree

# Maps differences (d, m, n), and parameters (d, 1, 1), to correlations (m, n).
Correlate = Callable[..., Array]
# Maps parameters, and points as columns (d, m) and (d, n), to their matrix (m, n).
Tile = Callable[[PyTree, Array, Array], Array]

_CACHED = 80_000  # numbers in each array of a tile, on a CPU
_SMALLEST = 12_000  # and in those of a matrix that is not worth dividing
_UNROLLED = 24  # inputs that one loop over the pairs takes
_KEPT = jax.checkpoint_policies.save_only_these_names("kept")


def kept(values: Array) -> Array:
    """A tile's values (m, n), which `recomputed` keeps. XLA would form them again for every input."""
    return checkpoint_name(values, "kept")


def recomputed(tile: Callable[..., Array]) -> Callable[..., Array]:
    """A function whose derivative computes its arrays again, but for those that are `kept`."""
    return jax.checkpoint(tile, prevent_cse=False, policy=_KEPT)


@jax.custom_jvp
@jax.jit
def _difference(a: Array, b: Array) -> Array:
    """a − b, and zero where they are equal. Fused with a product before it, a − a is its rounding error."""
    return jnp.where(a == b, 0.0, a - b)


@_difference.defjvp
def _difference_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return _difference(*primals), tangents[0] - tangents[1]


@jax.custom_jvp
def squared_distances(u: Array, v: Array) -> Array:
    """|uᵢ − vⱼ|² for rows of u (m, d) and v (n, d).

    The value sums true differences, since a matrix product loses the digits that tell close points
    apart. The derivative can afford the product, and its transpose is two thin matrix products.
    """

    def add(total: Array, columns: tuple[Array, Array]) -> tuple[Array, None]:
        for a, b in zip(*columns, strict=True):
            total += (a[:, None] - b[None, :]) ** 2
        return total, None

    total, d = jnp.zeros((len(u), len(v)), u.dtype), u.shape[1]
    if d <= _UNROLLED:
        return add(total, (u.T, v.T))[0]
    groups = -(-d // _UNROLLED)
    size = -(-d // groups)
    a, b = (jnp.pad(z.T, ((0, groups * size - d), (0, 0))).reshape(groups, size, len(z)) for z in (u, v))
    return lax.scan(add, total, (a, b))[0]


@squared_distances.defjvp
def _squared_distances_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (u, v), (du, dv) = primals, tangents
    # 2 (uᵢ − vⱼ)·(duᵢ − dvⱼ), with the squared terms carried by a column of ones.
    ends = [jnp.concatenate([-z, jnp.ones_like(z[:, :1])], 1) for z in (u, v)]
    moves = [jnp.concatenate([dz, (z * dz).sum(1, keepdims=True)], 1) for z, dz in ((u, du), (v, dv))]
    return squared_distances(u, v), 2 * (dot(moves[0], ends[1].T) + dot(ends[0], moves[1].T))


def divisors(factors: Array) -> Array:
    """A product's factors, with one for any so small that its square would underflow in a derivative."""
    return jnp.where(factors < jnp.finfo(factors.dtype).tiny ** 0.25, 1.0, factors)


@jax.custom_jvp
def product(factors: Array) -> Array:
    """The product over the first axis, for factors whose slope is zero wherever they are zero."""
    return reduce(jnp.multiply, factors) if len(factors) <= _UNROLLED else jnp.prod(factors, 0)


@product.defjvp
def _product_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (factors,), (tangent,) = primals, tangents
    total = kept(product(factors))
    return total, jnp.sum(tangent * (total[None] / divisors(factors)), 0)


def _among(tile: Tile, size: int, parameters: PyTree, u: Array) -> Array:
    """The matrix (n, n) from square tiles of at most `size` rows, on and above its diagonal."""
    (n, d), tile = u.shape, recomputed(tile)
    if n <= size:
        return tile(parameters, u.T, u.T)
    count = -(-n // size)
    size = -(-n // count)
    size += size % 32 == 0  # or the arrays of all the inputs would fall on the same lines of the cache
    blocks = jnp.pad(u, ((0, count * size - n), (0, 0)), mode="edge").reshape(count, size, d).swapaxes(1, 2)
    i, j = np.triu_indices(count)
    shares = np.where(i == j, 0.5, 1.0).astype(u.dtype)
    tiles = lax.map(lambda pair: pair[2] * tile(parameters, *pair[:2]), (blocks[i], blocks[j], shares))
    upper = jnp.zeros((count, count, size, size), u.dtype).at[i, j].set(tiles, unique_indices=True)
    upper = upper.swapaxes(1, 2).reshape(count * size, count * size)[:n, :n]
    return upper + upper.T


def in_tiles(tile: Tile, parameters: PyTree, u: Array, v: Array | None, depth: int) -> Array:
    """The matrix between the rows of u (m, d) and v (n, d), or with None among those of u.

    A tile holds `depth` numbers for each pair. It fits a CPU's cache, forwards and backwards, and fills an
    accelerator. A symmetric matrix of several tiles takes about half the work.
    """
    pairs = len(u) * len(u if v is None else v)

    def holding(numbers: int, parameters: PyTree, u: Array, v: Array | None) -> Array:
        if v is None:
            return _among(tile, max(math.isqrt(numbers // depth), 8), parameters, u)
        rows = max(numbers // max(depth * len(v), 1), 1)
        return in_chunks(lambda chunk: tile(parameters, chunk.T, v.T), u, rows)

    on_cpu = _CACHED if v is not None else min(max(((len(u) + 1) // 2) ** 2 * depth, _SMALLEST), _CACHED)
    if not jax.export.is_symbolic_dim(pairs) and pairs * depth <= on_cpu:
        return holding(on_cpu, parameters, u, v)
    return by_platform(partial(holding, on_cpu), partial(holding, AT_ONCE), parameters, u, v)


def of_differences(correlate: Correlate, parameters: tuple[Array, ...], a: Array, b: Array) -> Array:
    """The `Tile` of a function of the differences, whose parameters may each have a value for each input."""
    differences = _difference(a[:, :, None], b[:, None, :])
    return correlate(differences, *(jnp.reshape(each, (-1, 1, 1)) for each in parameters))


def matrix(correlate: Correlate, parameters: tuple[Array, ...], u: Array, v: Array | None) -> Array:
    """Correlations between the rows of u (m, d) and v (n, d), or with None among those of u."""
    return in_tiles(partial(of_differences, correlate), parameters, u, v, u.shape[1])
