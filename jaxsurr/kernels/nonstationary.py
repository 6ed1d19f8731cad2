"""Kernels whose variance k(x, x) changes with x: the linear one, and any function of two points."""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import static
from jaxsurr.kernels.base import Kernel, compiled
from jaxsurr.kernels.parameters import (
    FreeParameter,
    Parameter,
    by_input,
    checked,
    default_free,
    free_lengths,
    given_or_free,
    own_parameters,
)
from jaxsurr.space.box import Box


class Linear(Kernel):
    theta: Parameter
    origin: Array | None

    name = "linear"

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"theta": self.theta} | ({} if self.origin is None else {"origin": self.origin})

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        theta = by_input("theta", self.theta, a.shape[1])
        origin = 0.0 if self.origin is None else by_input("origin", self.origin, a.shape[1])
        u, v = ((x - origin) / theta for x in (a, a if b is None else b))
        return 1 + dot(u, v.T)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        centred = self.theta is None and self.origin is None
        return self.replace(
            theta=given_or_free("theta", self.theta, free_lengths(box), box, release),
            origin=(box.lower + box.upper) / 2 if centred else self.origin,
        )


class Function(Kernel):
    extra: dict[str, Parameter]
    function: Callable[..., Array] = static()

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "function")

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self.extra

    def _pair(self, a: Array, b: Array) -> Array:
        value = jnp.asarray(self.function(a, b, **self.extra))
        if value.size != 1:
            raise ValueError(f"a kernel's function must return one number; got shape {value.shape}")
        return value.reshape(()).astype(jnp.result_type(a, *self.extra.values()))

    def _has_cusp(self, point: Array) -> Array:
        """Whether k(x, x) has no finite derivative, as when it takes the square root of a distance."""
        slopes = jax.grad(Function._pair, (0, 1))(*lax.stop_gradient((self, point, point)))
        return ~jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(slopes)))

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        others = a if b is None else b

        def row(point: Array) -> Array:
            # At a cusp the value is the point's own, and the derivative that of a point just beside it.
            same = jnp.all(others == point[None], 1) & self._has_cusp(point)
            beside = 64 * eps(point) * (jnp.abs(lax.stop_gradient(point)) + eps(point))
            values = jax.vmap(self._pair, (None, 0))(
                point, jnp.where(same[:, None], others + beside[None], others)
            )
            return values + lax.stop_gradient(jnp.where(same, self._pair(point, point) - values, 0.0))

        return lax.map(jax.checkpoint(row, prevent_cse=False), a)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        return self.replace(extra=default_free(self.extra, box, release))


def linear(theta: ArrayLike | None = None, origin: ArrayLike | None = None) -> Linear:
    """The kernel 1 + Σ (aⱼ − cⱼ)(bⱼ − cⱼ)/θⱼ² of a plane with random slopes.

    A plane cannot pass through every run, so add another kernel, or fit with `noise=None`. Multiplying a
    kernel by it gives an amplitude that grows.

    Args:
        theta: as for `gaussian`: the distance over which the plane rises by about σ.
        origin: c, one number or (d,). None is zero, but a fit that estimates θ takes the middle of its runs.

    Examples:
        >>> kernel = js.kernels.matern(2.5) + js.kernels.linear()
    """
    return Linear(checked("theta", theta), checked("origin", origin, -np.inf))


def function(k: Callable[..., Array], /, **parameters: ArrayLike | FreeParameter | None) -> Function:
    """Any kernel of your own.

    Args:
        k: a positive definite JAX function `(a, b, **parameters)` from two points (d,) to a number. It is
            used as it is, and need not be one where a = b. Define it once: each new function compiles again.
        parameters: those that are None are estimated: `theta` as a length for each input, and any other as
            one positive number, from a start of 1. A `FreeParameter` sets another shape, range or prior.

    Examples:
        >>> R = js.kernels.function(lambda a, b: jax.numpy.minimum(a[0], b[0]))(x)
    """
    if not callable(k):
        raise TypeError(f"k must be a function (a, b) of two points; got {k!r}")
    return Function(own_parameters(parameters), k)
