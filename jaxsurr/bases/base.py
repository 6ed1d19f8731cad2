"""What every basis offers, and a basis made from a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr._jax.pytree import Record, static
from jaxsurr.space.box import Box
from jaxsurr.space.points import as_points


class Basis(Record, ABC):
    """A finite set of functions φ₁ … φₚ of the inputs.

    To add a basis, subclass this, list its parameters as fields, and write `__call__`.

    Examples:
        >>> class Squares(js.bases.Basis):
        ...     def __call__(self, x):
        ...         return x**2
        >>> model = js.linear.fit(x, y, Squares())
    """

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """The matrix F (n, p) with Fᵢⱼ = φⱼ(xᵢ), for x (n, d)."""

    def size(self, inputs: int) -> int:
        """The number of terms p in so many inputs."""
        return jax.eval_shape(self, jax.ShapeDtypeStruct((1, inputs), jnp.float32)).shape[1]

    def over(self, box: Box) -> Self:
        """This basis with `box` as its domain, if it needs one and was given none."""
        return self

    def conditioned(self, box: Box) -> tuple["Basis", Array | None]:
        """A basis for the same functions that is well conditioned in `box`, and the way back.

        Coefficients γ in that basis are the coefficients Mγ in this one. M is (p, p), or None for
        the identity.
        """
        return self, None

    @property
    def name(self) -> str:
        """A few words for a summary."""
        return type(self).__name__

    def labels(self, inputs: tuple[str, ...]) -> list[str]:
        """A label for each term, given the names of the inputs."""
        return [f"term {j}" for j in range(self.size(len(inputs)))]


BasisLike: TypeAlias = Basis | Callable[[Array], Any]  # or a function from one point (d,) to its terms


class Empty(Basis):
    """No terms: a zero mean."""

    name = "none"

    def __call__(self, x: Array) -> Array:
        return x[:, :0]


class Custom(Basis):
    function: Callable[[Array], Any] = static()

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "custom")

    def __call__(self, x: Array) -> Array:
        x = as_points(x)
        terms = jax.vmap(lambda point: jnp.atleast_1d(jnp.asarray(self.function(point), x.dtype)))(x)
        if terms.ndim != 2:
            raise ValueError(
                f"a basis function maps one point (d,) to terms (p,); got shape {terms.shape[1:]}"
            )
        return terms


def custom(function: Callable[[Array], Any]) -> Custom:
    """A basis from a JAX function that maps one point (d,) to its terms (p,).

    Examples:
        >>> model = js.linear.fit(x, y, js.bases.custom(lambda point: [1.0, point[0] * point[1]]))
    """
    return Custom(function)


def as_basis(basis: BasisLike | None) -> Basis:
    """What a user may pass as a basis or trend, as a `Basis`."""
    if basis is None:
        return Empty()
    if not callable(basis):
        raise TypeError(f"expected a basis such as js.bases.monomial(1), a function or None; got {basis!r}")
    return basis if isinstance(basis, Basis) else custom(basis)
