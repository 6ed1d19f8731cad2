"""What every kernel offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.pytree import PyTree, Record
from jaxsurr.kernels.parameters import Parameter, ParameterVector, default_free, is_free
from jaxsurr.space.box import Box
from jaxsurr.space.points import as_points

K = TypeVar("K", bound="Kernel")


class Kernel(Record, ABC):
    """A positive definite function k(a, b), which a model multiplies by σ².

    `k1 + k2`, `k1 * k2` and `number * k` are kernels too. To add a kernel, subclass this, list its parameters
    as fields, and write `__call__`. A fit estimates the fields that are None: `theta` as a length for each
    input, and any other as one positive number.

    Examples:
        >>> kernel = js.kernels.gaussian(0.3) * js.kernels.matern(1.5, 2.0)
        >>> R, r = kernel(x), kernel(x_new, x)
    """

    __array_ufunc__ = None  # so that a NumPy number leaves `number * kernel` to this class

    @abstractmethod
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        """The matrix (m, n) between the rows of a (m, d) and b (n, d), or among those of a."""

    @property
    def is_correlation(self) -> bool:
        """Whether k(x, x) is one everywhere, which spares computing it."""
        return False

    def diagonal(self, x: Array) -> Array:
        """k(x, x) (m,) at each row of x (m, d)."""
        x = as_points(x)
        if self.is_correlation:
            return jnp.ones(len(x), x.dtype)
        return jax.vmap(lambda point: self(point[None], point[None])[0, 0])(x)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        """This kernel for data in `box`, with a `FreeParameter` for each parameter that is None.

        With `release`, given parameters become free too.
        """
        own = {name: value for name, value in self.parameters.items() if name in self._traced}
        return map_parts(self, lambda part: part.unknowns(box, release)).replace(
            **default_free(own, box, release)
        )

    @property
    def name(self) -> str:
        """A few words for a summary."""
        return type(self).__name__

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Each parameter by name."""
        return {name: getattr(self, name) for name in self._traced if not _kernels_in(getattr(self, name))}

    @property
    def estimates_lengths(self) -> bool:
        # If so, the fit must ignore the inputs that never varied, whose lengths nothing determines.
        return self.parameters.get("theta", 0) is None or any(
            part.estimates_lengths for part in parts_of(self)
        )

    def lengths(self, box: Box) -> Array:
        """How far (d,) the correlation reaches along each input. The Vecchia model's neighbours use it."""
        if "theta" not in self.parameters and (parts := parts_of(self)):
            return jnp.stack([part.lengths(box) for part in parts]).min(0)
        return jnp.broadcast_to(self.parameters.get("theta", box.width), box.lower.shape)

    def input_factors(self, a: Array, b: Array) -> Array | None:
        # If the kernel is known to be a product with a factor for each input: those factors (d, m, n).
        return None

    def with_candidates(self, x: Array, y: Array, mask: Array) -> Self:
        # After `unknowns`: fills in each `FreeParameter.candidates` from x (n, d) and residuals y (n, k).
        return map_parts(self, lambda part: part.with_candidates(x, y, mask))

    def for_names(self, names: tuple[str, ...]) -> Self:
        # Puts the numbers of the inputs in place of their names.
        return map_parts(self, lambda part: part.for_names(names))

    def __add__(self, other: "Kernel") -> "Kernel":
        from jaxsurr.kernels.algebra import add  # which imports this module

        return add(self, other)

    def __mul__(self, other: "Kernel | ArrayLike") -> "Kernel":
        from jaxsurr.kernels.algebra import multiply

        return multiply(self, other)

    __rmul__ = __mul__


def _is_kernel(node: object) -> bool:
    return isinstance(node, Kernel)


def _kernels_in(tree: PyTree) -> list[Kernel]:
    return list(filter(_is_kernel, jax.tree.leaves(tree, is_leaf=_is_kernel)))


def parts_of(kernel: Kernel) -> list[Kernel]:
    """The kernels of which this one is made."""
    return _kernels_in([getattr(kernel, name) for name in kernel._traced])


def map_parts(kernel: K, function: Callable[[Kernel], Kernel]) -> K:
    """A kernel with a function applied to each of its parts."""
    return jax.tree.map(
        lambda node: function(node) if _is_kernel(node) else node,
        kernel,
        is_leaf=lambda node: node is not kernel and _is_kernel(node),
    )


def as_kernel(kernel: object, names: tuple[str, ...] | None = None) -> Kernel:
    """A user's `kernel` argument, checked, for inputs with these names if they are known."""
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"kernel must come from js.kernels, as js.kernels.matern(2.5) or function(f); got {kernel!r}"
        )
    return kernel if names is None else kernel.for_names(names)


def compiled(matrix: Callable[[K, Array, Array | None], Array]) -> Any:
    """A kernel's `__call__`, compiled, from a method that takes checked points and all its parameters."""
    jitted = jax.jit(matrix, inline=True)

    @wraps(matrix)
    def call(kernel: K, a: ArrayLike, b: ArrayLike | None = None) -> Array:
        if missing := [name for name, value in kernel.parameters.items() if value is None]:
            raise ValueError(f"the kernel has no {' or '.join(missing)} yet: give it, or fit a model first")
        if hasattr(a, "columns"):
            kernel = kernel.for_names(tuple(map(str, a.columns)))
            b = b[list(a.columns)] if hasattr(b, "columns") else b  # type: ignore[index, union-attr]
        rows, columns = as_points(a), None if b is None else as_points(b)
        if columns is not None and columns.shape[1] != rows.shape[1]:
            raise ValueError(
                f"a kernel takes points (m, d) and (n, d); got {np.shape(a)} and {np.shape(b)}"  # type: ignore[arg-type]
            )
        return jitted(kernel, rows, columns)

    return call


def has_lengths_by_input(kernel: Kernel, inputs: int) -> bool:
    """Whether the only free lengths of a kernel are its own `theta`, with one for each input in order."""
    return (
        is_free(kernel.parameters.get("theta")) and ParameterVector(kernel).entries("theta").sum() == inputs
    )


def mean_variance(kernel: Kernel, x: Array, mask: Array) -> Array | float:
    """The mean of k(x, x) over the rows in use: the scale of the kernel's rounding errors."""
    return 1.0 if kernel.is_correlation else jnp.mean(kernel.diagonal(x), where=mask > 0)


def starting_variance(kernel: Kernel, box: Box) -> Array | float:
    """About k(x, x) in a box, with the kernel's free parameters at their starts. It is above zero."""
    if kernel.is_correlation:
        return 1.0
    x = box.from_unit(np.array([[0.1], [0.5], [0.9]], box.lower.dtype))
    variance = ParameterVector(kernel).at_start(x.dtype).diagonal(x).mean()
    return jnp.where(variance > 0, variance, 1.0)
