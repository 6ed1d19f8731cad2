"""The correlation between the levels of a category, from their indicators."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import as_array, dot
from jaxsurr._jax.pytree import static
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.base import Kernel, compiled
from jaxsurr.kernels.parameters import FreeParameter, Parameter, by_input, checked, given_or_free
from jaxsurr.space.box import Box


def embedding(x: Array, theta: Array, positions: Array) -> Array:
    """Points (m, d) as (m, d + rank): each column over its length, and then along some shared directions.

    For indicators, a level lies 1/θ along an axis of its own, and at its row of `positions` (d, rank).
    """
    return jnp.concatenate([x / by_input("theta", theta, x.shape[1]), dot(x, positions)], 1)


class Categorical(Kernel):
    theta: Parameter
    positions: Parameter
    rank: int = static()

    is_correlation = True
    name = "categorical"

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        if jnp.shape(self.positions)[0] != a.shape[1]:
            raise ValueError(f"positions has {len(self.positions)} rows, but there are {a.shape[1]} levels")
        u, v = (embedding(each, self.theta, self.positions) for each in (a, a if b is None else b))
        return jnp.exp(-pairwise.squared_distances(u, v))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        shape = len(box.lower), self.rank
        theta = FreeParameter(2.0, (), "log", (-5.0, 9.0), start_offset=1.0, prior_std=1.5)
        # Levels that all started at one place would never part.
        signs = np.random.default_rng(0).choice([-1, 1], shape).astype(box.lower.dtype)
        positions = FreeParameter(
            jnp.asarray(signs), shape, "identity", (-10.0, 10.0), start=0.05, prior_std=1.0
        )
        return self.replace(
            theta=given_or_free("theta", self.theta, theta, box, release),
            positions=positions if self.positions is None or release else self.positions,
        )


def categorical(
    theta: ArrayLike | None = None, positions: ArrayLike | None = None, *, rank: int = 1
) -> Categorical:
    """The correlation exp(−|pᵢ − pⱼ|² − 1/θᵢ² − 1/θⱼ²) between two levels i ≠ j, for `on_columns`.

    It takes a category's indicators (n, levels). Levels with near positions p are alike (Zhang and others,
    2020), and θ keeps something of each level its own.

    Args:
        theta: one number, or one for each level. None estimates one for all.
        positions: (levels, rank). None estimates them.
        rank: the number of directions in which to estimate positions. Zero makes all levels equally alike.

    Examples:
        >>> kernel = js.kernels.on_columns(js.kernels.categorical(rank=1), "alloy")
    """
    given = None if positions is None else as_array(positions) * 1.0
    if given is not None and given.ndim != 2:
        raise ValueError(f"positions must be (levels, rank); got shape {given.shape}")
    if not isinstance(rank, int) or rank < 0:
        raise ValueError(f"rank must be a whole number, zero or more; got {rank!r}")
    return Categorical(checked("theta", theta), given, rank if given is None else given.shape[1])
