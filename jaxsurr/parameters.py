"""Parameters to be estimated, and the flat vector in which the optimiser searches for them."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit

from jaxsurr.records import Record, static

_LINKS: dict[str, tuple[Any, Any]] = {
    "log": (jnp.exp, jnp.log),
    "logit": (jax.nn.sigmoid, logit),
    "identity": (lambda t: t, lambda value: value),
}


class Unknown(Record):
    """A parameter to estimate, as `unit * inverse_link(t)`.

    All other fields speak of the unitless coordinate t: it stays within `bounds`, and its default
    prior is normal with mean `centre` and standard deviation `spread`. The search begins at `start`,
    and also tries points `reach` to either side of it.
    """

    unit: Any
    shape: tuple[int, ...] = static()
    link: Literal["log", "logit", "identity"] = static()
    bounds: tuple[float, float] = static()
    start: float = static(default=0.0)
    reach: float = static(default=0.0)
    centre: float = static(default=0.0)
    spread: float = static(default=np.inf)

    def value(self, t: Array) -> Array:
        """The parameter, in the user's units."""
        return self.unit * _LINKS[self.link][0](t.reshape(self.shape))

    def coordinate(self, value: Array) -> Array:
        """The inverse of `value`, within the bounds."""
        return jnp.clip(_LINKS[self.link][1](value / self.unit), *self.bounds)


def normal_log_prior(t: Array, centre: Any, spread: Any) -> Array:
    """The log density of independent normal priors, up to a constant."""
    return -0.5 * jnp.sum(((t - centre) / spread) ** 2)


def _is_unknown(node: Any) -> bool:
    return isinstance(node, Unknown)


class Search(Record):
    """The `Unknown` leaves of any pytree, laid end to end as one vector t."""

    tree: Any

    @property
    def unknowns(self) -> dict[str, Unknown]:
        """Each unknown by its path in the tree."""
        leaves = jax.tree.leaves_with_path(self.tree, is_leaf=_is_unknown)
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in leaves
            if _is_unknown(leaf)
        }

    @property
    def names(self) -> tuple[str, ...]:
        """A name such as "theta[2]" for each entry of t."""
        return tuple(
            path.rpartition(".")[2] + (str(list(index)) if index else "")
            for path, unknown in self.unknowns.items()
            for index in np.ndindex(unknown.shape)
        )

    def entries(self, name: str) -> np.ndarray:
        """Which entries of t belong to the unknowns that have `name` in their path."""
        return np.array(
            [name in path.split(".") for path, u in self.unknowns.items() for _ in np.ndindex(u.shape)]
        )

    def vector(self, field: str) -> np.ndarray:
        """A static field of the unknowns, such as "start" or "bounds", for each entry of t."""
        return np.array([getattr(u, field) for u in self.unknowns.values() for _ in np.ndindex(u.shape)])

    def fill(self, t: Any) -> Any:
        """The tree with each unknown replaced by its value at t."""
        sizes = [int(np.prod(unknown.shape)) for unknown in self.unknowns.values()]
        parts = iter(jnp.split(t, np.cumsum(sizes)[:-1]))
        return jax.tree.map(
            lambda leaf: leaf.value(next(parts)) if _is_unknown(leaf) else leaf,
            self.tree,
            is_leaf=_is_unknown,
        )

    def coordinates(self, filled: Any) -> Array:
        """The inverse of `fill`."""
        parts = jax.tree.map(
            lambda leaf, value: (
                jnp.broadcast_to(leaf.coordinate(value), leaf.shape).ravel() if _is_unknown(leaf) else None
            ),
            self.tree,
            filled,
            is_leaf=_is_unknown,
        )
        return jnp.concatenate(jax.tree.leaves(parts))

    def log_prior(self, t: Array) -> Array:
        """The log density of the default prior at t, up to a constant."""
        return normal_log_prior(t, *(self.vector(field).astype(t.dtype) for field in ("centre", "spread")))

    def starts(self, count: int) -> np.ndarray:
        """Starting points (count, 3, len(t)): each of `count` searches begins at the best of three."""
        start, reach, bounds = self.vector("start"), self.vector("reach"), self.vector("bounds")
        scatter = np.random.default_rng(0).uniform(-1.5, 1.5, (count, 3, len(start)))
        scatter[0] = reach * np.array([[0.0], [-1.0], [1.0]])
        scatter[1:] += reach * np.resize([-1.0, 0.0, -2.0], count - 1)[:, None, None]
        return np.clip(start + scatter, *bounds.T)
