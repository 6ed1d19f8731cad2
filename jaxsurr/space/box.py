"""The box that the data span: the scale against which lengths and domains are measured."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import Record, is_concrete, namespace


class Box(Record):
    """Lower and upper limits of each input, both of shape (d,).

    Examples:
        >>> unit = js.models.Box.around(x).to_unit(x_new)
    """

    lower: Array
    upper: Array

    @staticmethod
    def around(x: Array | np.ndarray) -> "Box":
        """The smallest box that holds the rows of x (n, d)."""
        return Box(x.min(0), x.max(0))  # type: ignore[arg-type]

    @staticmethod
    def of(name: str, limits: ArrayLike) -> "Box":
        """A user's (lower, upper), or one such row per input, checked."""
        readable = is_concrete(limits)
        rows: Any = (
            np.atleast_2d(np.array(limits, float)) if readable else jnp.atleast_2d(jnp.asarray(limits))
        )
        if rows.shape[1:] != (2,):
            raise ValueError(
                f"{name} must be (lower, upper), or one such row per input; got shape {rows.shape}"
            )
        if readable and not (np.isfinite(rows).all() and (rows[:, 0] < rows[:, 1]).all()):
            raise ValueError(f"each row of {name} must be finite, with lower < upper; got {limits!s}")
        return Box(rows[:, 0], rows[:, 1])

    @property
    def varies(self) -> Array:
        """Whether each input changes by more than its own rounding."""
        return self.upper - self.lower > 4 * eps(self.lower) * abs(self.lower)

    @property
    def width(self) -> Array:
        """The extent of each input; for one that never varies, a stand-in that is safe to divide by."""
        return namespace(self).where(self.varies, self.upper - self.lower, 1 + abs(self.lower))

    @property
    def unit_diagonal(self) -> Array:
        """The diagonal √d of the unit cube of the d inputs that vary; one if none does."""
        return jnp.sqrt(jnp.maximum(self.varies.sum(dtype=self.lower.dtype), 1))

    def to_unit(self, x: Array) -> Array:
        """Rows of x (n, d) in coordinates in which the box is the unit cube."""
        return (x - self.lower[None]) / self.width[None]

    def within(self, unit: Array | np.ndarray) -> Array:
        """`from_unit`, which stays in NumPy if the box and the points are."""
        lower, upper = self.lower[None], self.upper[None]
        return namespace(self, unit).clip((1 - unit) * lower + unit * upper, lower, upper)

    def from_unit(self, unit: Array | np.ndarray) -> Array:
        """The inverse of `to_unit` for points of the unit cube. Rounding never leaves the box."""
        return jax.device_put(self.within(unit))

    def hold_constants(self, x: Array) -> Array:
        """Rows of x (n, d) with each input that never varied put back to its one value."""
        return jnp.where(self.varies[None], x, self.lower[None])


class ScaledBox(Record):
    """A box whose unit cube is even in the logarithms of some inputs."""

    scaled: Box  # of those logarithms, and of the other inputs
    logarithmic: Array  # (d,), one or zero

    @staticmethod
    def of(box: Box, logarithmic: Any) -> "ScaledBox":
        unscaled = ScaledBox(box, np.asarray(logarithmic, box.lower.dtype))  # type: ignore[arg-type]
        return unscaled.replace(scaled=jax.tree.map(lambda ends: unscaled._map("log", ends[None])[0], box))

    def _map(self, function: str, x: Array) -> Array:
        xp, chosen = namespace(self, x), self.logarithmic[None] > 0
        return xp.where(chosen, getattr(xp, function)(xp.where(chosen, x, 1)), x)

    @property
    def varies(self) -> Array:
        return self.scaled.varies

    def to_unit(self, x: Array) -> Array:
        return self.scaled.to_unit(self._map("log", x))

    def within(self, unit: Array) -> Array:
        return self._map("exp", self.scaled.within(unit))
