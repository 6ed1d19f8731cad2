"""What every kernel offers."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr._jax.pytree import Record, is_concrete, static
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.parameters import FreeParameter
from jaxsurr.space.box import Box


def checked(name: str, value: Any, lower: float = 0.0, upper: float = np.inf) -> Any:
    """A parameter as an array, if it is given; its values must lie in (lower, upper]."""
    if value is None:
        return None
    if not is_concrete(value):
        return jnp.asarray(value)
    array = np.asarray(value, float)
    if array.ndim > 1 or not np.all((array > lower) & (array <= upper) & np.isfinite(array)):
        raise ValueError(
            f"{name} must be one finite number or one per input, in ({lower:g}, {upper:g}]; got {value}"
        )
    return array


def per_input(name: str, value: Any, unknown: FreeParameter, box: Box, release: bool) -> Any:
    """`unknown` in place of a parameter that is None or released; otherwise the parameter, checked."""
    if value is None or release:
        return unknown
    if jnp.shape(value) not in ((), (1,), box.lower.shape):
        raise ValueError(f"{name} has shape {jnp.shape(value)}, but the data have {len(box.lower)} inputs")
    return value


class Kernel(Record):
    """A correlation function: one at distance zero. A parameter left as None is estimated by a fit."""

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        """Correlations (m, n) between the rows of a (m, d) and b (n, d), or among those of a."""
        raise NotImplementedError

    def unknowns(self, box: Box, release: bool = False) -> Self:
        """This kernel for data in `box`, with an `FreeParameter` for each parameter that is None.

        With `release`, given parameters become unknowns too.
        """
        raise NotImplementedError

    @property
    def name(self) -> str:
        """A few words for a summary."""
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, Any]:
        """Each parameter by name."""
        raise NotImplementedError

    @property
    def estimates_lengths(self) -> bool:
        """Whether a fit chooses the lengths, and so must ignore the inputs that never varied."""
        return self.parameters.get("theta", 0) is None

    def lengths(self, box: Box) -> Array:
        """How far (d,) the correlation reaches along each input of `box`: θ, or else the box's width."""
        return jnp.broadcast_to(self.parameters.get("theta", box.width), box.lower.shape)


def as_kernel(kernel: Any) -> Kernel:
    """A user's `kernel` argument, checked."""
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"kernel must come from js.kernels, as js.kernels.matern(2.5) or custom(f); got {kernel!r}"
        )
    return kernel


def scaled(kernel: Kernel, a: Array, b: Array | None) -> tuple[Array, Array | None]:
    """Points a and b in units of the kernel's lengths."""
    if missing := [name for name, value in kernel.parameters.items() if value is None]:
        raise ValueError(f"the kernel has no {' or '.join(missing)} yet: give it, or fit a model first")
    a = jnp.asarray(a)
    other = a if b is None else jnp.asarray(b)
    if a.ndim != 2 or other.shape[1:] != a.shape[1:]:
        raise ValueError(f"a kernel takes points (m, d) and (n, d); got {a.shape} and {other.shape}")
    # Measuring from a data point keeps the digits of inputs that lie far from zero.
    origin, theta = other[:1], jnp.reshape(kernel.parameters["theta"], (1, -1))
    return (a - origin) / theta, None if b is None else (other - origin) / theta


class Stationary(Kernel):
    """A function of h = (a − b)/θ. By default, the product over the inputs of `factor`."""

    theta: Any
    isotropic: bool = static()

    def factor(self, h: Array, *shape: Array) -> Array:
        """The correlation along one input, elementwise, given the kernel's `shape` parameters."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[Array, ...]:
        """The parameters other than θ: each one number, or one per input."""
        return tuple(value for name, value in self.parameters.items() if name != "theta")

    @property
    def parameters(self) -> dict[str, Any]:
        return {"theta": self.theta}

    def correlate(self, h: Array, *shape: Array) -> Array:
        """Correlations (n,) at the scaled differences h (d, n)."""
        return pairwise.product(self.factor(h, *shape))

    def matrix(self, u: Array, v: Array | None) -> Array:
        """The kernel on points that are already divided by θ."""
        return pairwise.matrix(self.correlate, self.shape, u, v)

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        return self.matrix(*scaled(self, a, b))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        # Lengths are measured against the box's diagonal, counting only inputs that vary.
        if self.isotropic:
            unit = jnp.sqrt(jnp.sum((box.upper - box.lower) ** 2) + ~box.varies.any())
        else:
            unit = box.width * box.unit_diagonal
        unknown = FreeParameter(
            unit, unit.shape, "log", (-9.0, 9.0), start=0.0, start_offset=1.5, prior_mean=0.0, prior_std=2.0
        )
        return self.replace(theta=per_input("theta", self.theta, unknown, box, release))
