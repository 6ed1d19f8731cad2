"""Parameters to be estimated, and the flat vector in which the optimiser searches for them."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit

from jaxsurr._jax.pytree import PyTree, Record, static

# An array; or None, to be estimated; or the `FreeParameter` that takes its place during a fit.
Parameter: TypeAlias = Any

Link = Literal["log", "logit", "identity"]

_LINKS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "log": (jnp.exp, jnp.log),
    "logit": (jax.nn.sigmoid, logit),
    "identity": (lambda t: t, lambda value: value),
}


class FreeParameter(Record):
    """A parameter to estimate, as `unit * inverse_link(t)`.

    All other fields speak of the unitless coordinate t: it stays within `bounds`, and its default
    prior is normal with `prior_mean` and `prior_std`. The search begins at `start`, and also tries
    points `start_offset` to either side of it.
    """

    unit: Array | float
    shape: tuple[int, ...] = static()
    link: Link = static()
    bounds: tuple[float, float] = static()
    start: float = static(default=0.0)
    start_offset: float = static(default=0.0)
    prior_mean: float = static(default=0.0)
    prior_std: float = static(default=np.inf)

    def value(self, t: Array) -> Array:
        """The parameter, in the user's units."""
        return self.unit * _LINKS[self.link][0](t.reshape(self.shape))

    def coordinate(self, value: Array) -> Array:
        """The inverse of `value`, within the bounds."""
        return jnp.clip(_LINKS[self.link][1](value / self.unit), *self.bounds)


def normal_log_prior(t: Array, mean: Array | np.ndarray, std: Array | np.ndarray) -> Array:
    """The log density of independent normal priors, up to a constant."""
    return -0.5 * jnp.sum(((t - mean) / std) ** 2)


def _is_free(node: object) -> bool:
    return isinstance(node, FreeParameter)


class ParameterVector(Record):
    """The `FreeParameter` leaves of any pytree, laid end to end as one vector t."""

    tree: PyTree

    @property
    def free(self) -> dict[str, FreeParameter]:
        """Each free parameter by its path in the tree."""
        leaves = jax.tree.leaves_with_path(self.tree, is_leaf=_is_free)
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in leaves
            if _is_free(leaf)
        }

    @property
    def names(self) -> tuple[str, ...]:
        """A name such as "theta[2]" for each entry of t."""
        return tuple(
            path.rpartition(".")[2] + (str(list(index)) if index else "")
            for path, parameter in self.free.items()
            for index in np.ndindex(parameter.shape)
        )

    def entries(self, name: str) -> np.ndarray:
        """Which entries of t belong to the free parameters that have `name` in their path."""
        return np.array(
            [name in path.split(".") for path, u in self.free.items() for _ in np.ndindex(u.shape)]
        )

    def vector(self, field: str) -> np.ndarray:
        """A static field of the free parameters, such as "start" or "bounds", for each entry of t."""
        return np.array([getattr(u, field) for u in self.free.values() for _ in np.ndindex(u.shape)])

    def fill(self, t: Array | np.ndarray) -> PyTree:
        """The tree with each free parameter replaced by its value at t."""
        sizes = [int(np.prod(parameter.shape)) for parameter in self.free.values()]
        parts = iter(jnp.split(t, np.cumsum(sizes)[:-1]))
        return jax.tree.map(
            lambda leaf: leaf.value(next(parts)) if _is_free(leaf) else leaf,
            self.tree,
            is_leaf=_is_free,
        )

    def coordinates(self, filled: PyTree) -> Array:
        """The inverse of `fill`."""
        parts = jax.tree.map(
            lambda leaf, value: (
                jnp.broadcast_to(leaf.coordinate(value), leaf.shape).ravel() if _is_free(leaf) else None
            ),
            self.tree,
            filled,
            is_leaf=_is_free,
        )
        return jnp.concatenate(jax.tree.leaves(parts))

    def log_prior(self, t: Array) -> Array:
        """The log density of the default prior at t, up to a constant."""
        return normal_log_prior(
            t, *(self.vector(field).astype(t.dtype) for field in ("prior_mean", "prior_std"))
        )

    def starts(self, count: int) -> np.ndarray:
        """Starting points (count, 3, len(t)): each of `count` searches begins at the best of three."""
        start, start_offset, bounds = self.vector("start"), self.vector("start_offset"), self.vector("bounds")
        offsets = np.random.default_rng(0).uniform(-1.5, 1.5, (count, 3, len(start)))
        offsets[0] = start_offset * np.array([[0.0], [-1.0], [1.0]])
        offsets[1:] += start_offset * np.resize([-1.0, 0.0, -2.0], count - 1)[:, None, None]
        return np.clip(start + offsets, *bounds.T)
