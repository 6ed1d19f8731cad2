"""Where to run a simulator: designs on a box, and samples from a density.

`bounds` is (d, 2), a row (lower, upper) for each input, and then a function returns points (n, d). Or it is a
`js.Space`, or a dict of its inputs, and they come as a dict of columns. They then follow the inputs'
distributions, meet the constraint, and cannot be traced.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import is_concrete, on_host
from jaxsurr.space.box import Box
from jaxsurr.space.regions import input_count
from jaxsurr.space.sampling import seed_of, sobol_sequence
from jaxsurr.space.space import Space
from jaxsurr.space.variables import Discrete, is_category

__all__ = [
    "random",
    "grid",
    "chebyshev",
    "latin_hypercube",
    "sobol",
    "factorial",
    "central_composite",
    "box_behnken",
    "accept_reject",
]

Points: TypeAlias = Any  # an array (n, d); or for a space, a dict of columns

_SWAPS = 300  # that are tried for each point of a Latin hypercube that breaks a constraint
_MOST_GRID_POINTS = 10**7
_MOST_PROPOSALS = 10**8


def _region(bounds: Bounds) -> tuple[Box | Space, int]:
    """A user's `bounds`, checked, and the number of inputs."""
    region = checks.as_space(bounds) or checks.whole_bounds(bounds, None)
    return region, input_count(region)


def _pattern(region: Box | Space, unit: np.ndarray) -> Points:
    """A pattern of the unit cube in a region. A space drops the points that repeat or are not allowed."""
    if isinstance(region, Box):
        return region.from_unit(unit)
    points = region.from_unit(unit)
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    if not (allowed := region.allows(points)).any():
        raise ValueError("no point of this design meets the constraint; use latin_hypercube or sobol")
    return region.decode(points[allowed])


def _every_level(variable: Discrete) -> np.ndarray:
    return (np.arange(len(variable.labels)) + 0.5) / len(variable.labels)


def _crossed(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """All combinations of a row from each block, side by side, with the last block fastest."""
    if (total := np.prod([len(block) for block in blocks], dtype=float)) > _MOST_GRID_POINTS:
        raise ValueError(
            f"this grid has {total:.3g} points, above the limit of {_MOST_GRID_POINTS:,}; "
            "use latin_hypercube or sobol"
        )
    rows = np.unravel_index(np.arange(int(total)), [len(block) for block in blocks])
    return np.column_stack([block[row] for block, row in zip(blocks, rows, strict=True)])


def _tensor(bounds: Bounds, n: int | Sequence[int], axis: Callable[[int], np.ndarray]) -> Points:
    """All combinations of n points of the unit interval in each input, and of every level that is listed."""
    region, d = _region(bounds)
    if np.shape(n) not in ((), (d,)):
        raise ValueError(f"n must be one count or one for each of the {d} inputs; got {n}")
    counts = [min(checks.count("n", each), _MOST_GRID_POINTS + 1) for each in np.broadcast_to(n, d)]
    inputs = region.inputs.values() if isinstance(region, Space) else [None] * d
    axes = [
        _every_level(each) if isinstance(each, Discrete) else axis(count)
        for each, count in zip(inputs, counts, strict=True)
    ]
    return _pattern(region, _crossed(axes))


def random(bounds: Bounds, n: int, *, key: Array) -> Points:
    """n independent points: uniform, or from a space's distributions.

    Examples:
        >>> points = js.designs.random(bounds, 20, key=key)
    """
    (region, d), n = _region(bounds), checks.count("n", n)
    if isinstance(region, Space):
        return region.decode(region.sample(n, np.random.default_rng(seed_of(key)).random))
    return region.from_unit(jax.random.uniform(key, (n, d)))


def grid(bounds: Bounds, n: int | Sequence[int]) -> Points:
    """An evenly spaced grid that includes the ends, with n points an input: one count, or one for each.

    An input with a list of levels takes them all.

    Examples:
        >>> points = js.designs.grid(bounds, [5, 3])
    """
    return _tensor(bounds, n, lambda k: np.linspace(0, 1, k) if k > 1 else np.array([0.5]))


def factorial(bounds: Bounds, levels: int | Sequence[int] = 2) -> Points:
    """The full factorial design: the `grid` of so many levels, by default the corners of the box.

    Examples:
        >>> corners = js.designs.factorial(bounds)
    """
    return grid(bounds, levels)


def _response_surface(bounds: Bounds, centres: int, coded: Callable[[int], np.ndarray]) -> Points:
    """The rows `coded(d)` in [−1, 1] and the centre, for the d ordered inputs, at each level of the rest."""
    region, d = _region(bounds)
    inputs = list(region.inputs.values()) if isinstance(region, Space) else []
    categories = {
        j: each for j, each in enumerate(inputs) if isinstance(each, Discrete) and is_category(each)
    }
    ordered = [j for j in range(d) if j not in categories]
    centres = 0 if checks.is_zero(centres) else checks.count("centres", centres)

    def placed(rows: np.ndarray) -> Points:
        unit = _crossed([(1 + rows) / 2, *map(_every_level, categories.values())])
        return _pattern(region, unit[:, np.argsort([*ordered, *categories])])

    centre = np.zeros((1, len(ordered)))
    if isinstance(region, Box):
        return placed(np.r_[coded(d), centre.repeat(centres, 0)])
    # A space drops repeats, so the further centres are copies of the rows that the first one adds.
    edges, whole = placed(coded(len(ordered))), placed(np.r_[coded(len(ordered)), centre])
    return {
        name: np.concatenate([edges[name], *[column[len(edges[name]) :]] * centres])
        for name, column in whole.items()
    }


def central_composite(bounds: Bounds, *, rotatable: bool = False, centres: int = 1) -> Points:
    """Box and Wilson's design for a quadratic: 2ᵈ corners, 2d points on the axes, and the centre.

    The axial points lie on the faces of the box, as do the corners. With `rotatable`, the corners move in by
    the factor 2^(−d/4). The design is repeated at each level of a category.

    Examples:
        >>> points = js.designs.central_composite(bounds, rotatable=True)
    """

    def coded(d: int) -> np.ndarray:
        if not d:
            raise ValueError("a central composite design needs an input that is not a category")
        corners = _crossed([np.array([-1.0, 1.0])] * d) * (2 ** (-d / 4) if rotatable else 1)
        return np.r_[corners, -np.eye(d), np.eye(d)]

    return _response_surface(bounds, centres, coded)


def box_behnken(bounds: Bounds, *, centres: int = 1) -> Points:
    """Box and Behnken's design for a quadratic, which has no corner: each pair of inputs at its ends.

    It has 2d(d − 1) points and the centre, and is repeated at each level of a category.

    Examples:
        >>> points = js.designs.box_behnken([(0, 1)] * 3)
    """

    def coded(d: int) -> np.ndarray:
        if d < 3:
            raise ValueError(f"a Box-Behnken design needs 3 inputs or more that are not categories; got {d}")
        signs = _crossed([np.array([-1.0, 1.0])] * 2)
        return np.concatenate([signs @ np.eye(d)[list(pair)] for pair in itertools.combinations(range(d), 2)])

    return _response_surface(bounds, centres, coded)


def chebyshev(bounds: Bounds, n: int | Sequence[int], *, key: Array | None = None) -> Points:
    """Points that crowd towards the ends, as polynomial interpolation needs.

    Without a key, the grid of the n zeros of Tₙ in each input. With one, n points in all, drawn from the
    density 1/(π√(1 − u²)) by inverting its distribution function.

    Examples:
        >>> points = js.designs.chebyshev(bounds, 5)
    """
    if key is None:
        return _tensor(bounds, n, lambda k: np.sin(np.pi / 2 * (np.arange(k) + 0.5) / k) ** 2)
    (region, d), n = _region(bounds), checks.count("n", n)
    if isinstance(region, Box):
        return region.from_unit(jnp.sin(jnp.pi / 2 * jax.random.uniform(key, (n, d))) ** 2)
    rng, even = (
        np.random.default_rng(seed_of(key)),
        [isinstance(each, Discrete) for each in region.inputs.values()],
    )
    return region.decode(
        region.sample(n, lambda shape: np.where(even, u := rng.random(shape), np.sin(np.pi / 2 * u) ** 2))
    )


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


def _within_the_constraint(space: Space, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube's encoded points. One that is not allowed swaps coordinates, or is replaced."""
    allowed = space.allows(space.from_unit(unit))
    for row in np.flatnonzero(~allowed):
        others, swapped = rng.integers(len(unit), size=_SWAPS), rng.random((_SWAPS, unit.shape[1])) < 0.5
        mine, theirs = np.where(swapped, unit[others], unit[row]), np.where(swapped, unit[row], unit[others])
        for trial in np.flatnonzero(space.allows(space.from_unit(mine)) & ~allowed[row]):
            other_allowed = space.allows(space.from_unit(theirs[trial : trial + 1]))[0]
            if other_allowed or not allowed[others[trial]] and others[trial] > row:
                unit[[row, others[trial]]] = mine[trial], theirs[trial]
                allowed[[row, others[trial]]] = True, other_allowed
                break
    points = space.from_unit(unit)
    points[~allowed] = space.sample(int((~allowed).sum()), rng.random)
    return points


def latin_hypercube(bounds: Bounds, n: int, *, key: Array, maximin: bool = False) -> Points:
    """n points with one in each of n equal slices of every input, as far as a constraint permits.

    With `maximin`, coordinates are then swapped between points to push the closest ones apart.

    Examples:
        >>> points = js.designs.latin_hypercube(bounds, 20, key=key, maximin=True)
    """
    region, d = _region(bounds)
    unit = _latin_hypercube(key, checks.count("n", n), d, maximin)
    if isinstance(region, Box):
        return region.from_unit(unit)
    # In the middle of its slice, a discrete input takes each level equally often.
    slices = np.array(unit, float)
    slices = np.where(
        [each.continuous for each in region.inputs.values()], slices, (np.floor(n * slices) + 0.5) / n
    )
    return region.decode(_within_the_constraint(region, slices, np.random.default_rng(seed_of(key))))


@jit("d", once=True)
def _flips(key: Array, stream: Array, d: int) -> Array:
    return jax.random.bits(jax.random.fold_in(key, stream), (1, d), np.uint32)


@lru_cache(8)
def _sobol_digits(n: int, d: int) -> np.ndarray:
    return (sobol_sequence(d, 0)((n, d)) * 2**32).astype(np.uint32)


def sobol_in(region: Box | Space, n: int, key: Array, stream: int = 0) -> Array:
    """n Sobol points of a box, whose binary digits are flipped at random so that the key may be traced.

    Each `stream` of a key has flips of its own. Of a space, they are encoded points that meet its constraint.
    """
    if isinstance(region, Space):
        points: Any = region.sample(n, sobol_sequence(len(region.inputs), seed_of(key, stream)))
        return points
    digits = _sobol_digits(n, len(region.lower)) ^ on_host(_flips(key, stream, len(region.lower)))
    return on_host(region).within((digits.astype(region.lower.dtype) + 0.5) / 2.0**32)


def sobol(bounds: Bounds, n: int, *, key: Array | None = None) -> Points:
    """The first n points of a Sobol sequence, scrambled if a key is given. Powers of two balance best.

    SciPy makes the points, so the key cannot be traced.

    Examples:
        >>> points = js.designs.sobol(bounds, 32, key=key)
    """
    (region, d), n = _region(bounds), checks.count("n", n)
    draw = sobol_sequence(d, None if key is None else seed_of(key))
    return (
        region.decode(region.sample(n, draw)) if isinstance(region, Space) else region.from_unit(draw((n, d)))
    )


def accept_reject(
    density: Callable[[Array], Array], bounds: Bounds, n: int, *, ceiling: ArrayLike, key: Array
) -> Points:
    """n independent points from a density on the box.

    Args:
        density: a JAX function from one point (d,) to a number. It need not integrate to one. With a space,
            it takes an encoded point, and multiplies the space's own density.
        ceiling: an upper bound on `density` in the box. The closer it is, the fewer proposals are wasted.

    Raises:
        ValueError: if the density is seen outside [0, ceiling], or too few proposals are accepted. Under
            `jit`, the points are NaN instead.

    Examples:
        >>> points = js.designs.accept_reject(lambda p: p[0] ** 2, bounds, 100, ceiling=1.0, key=key)
    """
    (region, d), n = _region(bounds), checks.count("n", n)
    ceiling = checks.number("ceiling", ceiling, jnp.result_type(float).name)
    batch = max(n, 4096)

    def propose(state: tuple[Array, ...]) -> tuple[Array, ...]:
        kept, count, turn, low, high = state
        where, height = jax.random.split(jax.random.fold_in(key, turn))
        points = (
            region.encode(random(region, batch, key=where))
            if isinstance(region, Space)
            else random(bounds, batch, key=where)
        )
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

    start: Any = jnp.zeros((n, d)), jnp.array(0), jnp.array(0), jnp.zeros(()), jnp.zeros(())
    turns = max(_MOST_PROPOSALS // batch, 100)
    kept, count, _, low, high = (stages.while_loop if isinstance(region, Space) else lax.while_loop)(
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
    if isinstance(region, Space):
        return region.decode(kept)
    return jnp.where(sound(low, high) & (count >= n), kept, jnp.nan)
