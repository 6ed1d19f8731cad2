"""Small numerical tools that the rest of the mathematics shares."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr._jax.pytree import is_concrete, namespace


def dot(a: Array, b: Array) -> Array:
    """`a @ b` at full precision, which is not the default for float32 on GPUs and TPUs."""
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def matmul(a: Array, b: Array) -> Array:
    """`dot`, in the `namespace` of its arrays."""
    return np.matmul(a, b) if namespace(a, b) is np else dot(a, b)  # type: ignore[return-value]


def as_array(values: ArrayLike) -> Array:
    """A user's numbers as an array of their own type, which later changes to theirs do not reach."""
    return jnp.asarray(values if isinstance(values, Array) or not is_concrete(values) else np.array(values))


def eps(like: Array | np.ndarray) -> float:
    """The machine epsilon of an array's type."""
    return float(jnp.finfo(like.dtype).eps)


def peak(values: Array) -> Array:
    """The largest magnitude, or one if all are zero: a unit to divide by, with no derivative."""
    largest = lax.stop_gradient(jnp.max(jnp.abs(values)))
    return jnp.where(largest > 0, largest, 1.0)


def rounding(values: Array) -> Array:
    """The rounding error of the largest value: a floor that keeps a spread above zero."""
    return eps(values) * peak(values)


def at_least(value: Array, floor: Array | float) -> Array:
    """`max(value, floor)` with the derivatives of `value`: for a floor that only undoes rounding."""
    return lax.stop_gradient(jnp.maximum(value, floor)) + (value - lax.stop_gradient(value))
