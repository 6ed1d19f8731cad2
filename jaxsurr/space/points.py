"""Points as the kernels and bases take them."""

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import as_array
from jaxsurr._jax.pytree import is_concrete


def as_points(x: ArrayLike) -> Array:
    """Points (n, d) in floating point. Values (n,) are n points of one input, unless they are traced."""
    points = as_array(x)
    if points.ndim == 1 and is_concrete(x):
        points = points[:, None]
    if points.ndim != 2:  # under `vmap`, one point (d,) would pass for d points of one input
        raise ValueError(
            f"kernels and bases take points (n, d); got shape {points.shape}. For one point (d,), as under "
            "vmap or grad, pass point[None] and take row 0. For n values of one input, pass x[:, None]."
        )
    return points if jnp.issubdtype(points.dtype, jnp.floating) else points.astype(float)
