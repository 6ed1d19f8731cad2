"""How the runs are spread along each input: on a few levels, or evenly on a logarithmic scale."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._jax.batching import map_in_batches
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.status import Status
from jaxsurr.kernels._pairwise import squared_distances
from jaxsurr.space.box import Box
from jaxsurr.space.warp import MARGIN, warp

_LEVEL = 1 / 840  # of an input's range: values that round to one multiple of it are one level
_CLUSTER = 0.1  # of the spacing of an even design
_STRONGEST_WARP = 0.7  # times −log ε, beyond which a warp loses the digits of its stretched end


def largest_warp(like: Array) -> float:
    """The largest |a| that this floating-point type can carry."""
    return -_STRONGEST_WARP * math.log(eps(like))


def levels(unit: Array) -> Array:
    """The number (d,) of distinct values of each input, for cleaned runs in the unit cube."""
    cells = jnp.sort(jnp.round(lax.stop_gradient(unit) / _LEVEL), 0)
    return 1 + jnp.sum(jnp.diff(cells, axis=0) > 0, 0, dtype=unit.dtype)


def distinct_share(unit: Array, mask: Array) -> Array:
    """The share of the runs that remains if each tight cluster counts as one."""
    rows, inputs = mask.sum(), jnp.maximum(jnp.sum(jnp.ptp(unit, 0) > 0, dtype=unit.dtype), 1)
    near = jnp.exp(-squared_distances(unit, unit) / (_CLUSTER * rows ** (-1 / inputs)) ** 2)
    return dot(mask, 1 / jnp.maximum(dot(near, mask), 1)) / rows


def evening_warp(unit: Array, mask: Array) -> Array:
    """The warp (d,) that spreads each input's values evenly; zero unless they crowd at one end."""
    strengths = np.arange(4.0, largest_warp(unit))
    warps = np.concatenate([[0.0], strengths, -strengths]).astype(unit.dtype)
    ordered, rows = jnp.sort(jnp.where(mask[:, None] > 0, lax.stop_gradient(unit), 2.0), 0), mask.sum()
    even = (jnp.arange(len(mask), dtype=unit.dtype) / (rows - 1))[:, None]

    def unevenness(a: Array) -> Array:
        """The statistic of Cramér and von Mises, over n."""
        return jnp.mean((warp(ordered, a, MARGIN) - even) ** 2, 0, where=ordered < 2)

    found = map_in_batches(unevenness, jnp.asarray(warps), 10 * unit.size)
    crowded = (found[0] > 0.04 + 0.5 / rows) & (found.min(0) < found[0] / 8)
    return jnp.where(crowded, jnp.asarray(warps)[found.argmin(0)], 0.0)


def clean_column(runs: Runs, status: Status, exact: Array | bool) -> tuple[Runs, Status, Array]:
    """`clean_runs`, with sites told apart on the scale on which the runs are even."""
    sound = runs.cleaned()[0]
    unit = Box.around(sound.x).to_unit(sound.x)
    first = sound.first_at_site(warp(unit, evening_warp(unit, sound.mask)[None], MARGIN))
    return clean_runs(runs, status, exact, first)
