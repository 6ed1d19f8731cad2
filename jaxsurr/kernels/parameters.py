"""Parameters to be estimated, and the flat vector in which the optimiser searches for them."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import as_array
from jaxsurr._jax.pytree import PyTree, Record, is_concrete, static
from jaxsurr.space.box import Box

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

    The search and the prior act on the unitless t, which has this `shape` and stays within `bounds`. Its
    default prior is normal, with `prior_mean` and `prior_std`. The search begins at `start`, and also tries
    points `start_offset` to either side of it. Where the objective has many minima, `candidates` (c, *shape)
    lists values of the parameter itself, and the search begins at the best.

    Examples:
        >>> rate = js.kernels.FreeParameter(1.0, (), "identity", bounds=(-5.0, 5.0), prior_std=2.0)
    """

    unit: Array | float
    shape: tuple[int, ...] = static()
    link: Link = static()
    bounds: tuple[float, float] = static()
    start: float = static(default=0.0)
    start_offset: float = static(default=0.0)
    prior_mean: float = static(default=0.0)
    prior_std: float = static(default=np.inf)
    candidates: Array | None = None

    def value(self, t: Array) -> Array:
        """The parameter, in the user's units."""
        return self.unit * _LINKS[self.link][0](t.reshape(self.shape))

    def coordinate(self, value: Array) -> Array:
        """The inverse of `value`, within the bounds."""
        return jnp.clip(_LINKS[self.link][1](value / self.unit), *self.bounds)


def checked(
    name: str, value: ArrayLike | None, lower: float = 0.0, upper: float = np.inf, per_input: bool = True
) -> Parameter:
    """A user's parameter as an array, if it is given. Its values must lie in (lower, upper]."""
    if value is None:
        return None
    array: Any = np.array(value, float) if is_concrete(value) else jnp.asarray(value)
    if (
        array.ndim > per_input
        or is_concrete(array)
        and not np.all((array > lower) & (array <= upper) & np.isfinite(array))
    ):
        form = "one finite number" + " or one per input," * per_input
        raise ValueError(f"{name} must be {form} in ({lower:g}, {upper:g}]; got {value!s}")
    return array


def own_parameters(given: Mapping[str, Any]) -> dict[str, Parameter]:
    """The parameters of a user's own function, as floating-point arrays where they are given."""
    return {
        name: value if value is None or is_free(value) else as_array(value) * 1.0
        for name, value in given.items()
    }


def by_input(name: str, value: Array, inputs: int) -> Array:
    """A given parameter, one number or one per input, as a row (1, d) or (1, 1)."""
    if jnp.shape(value) not in ((), (1,), (inputs,)):
        raise ValueError(f"{name} has shape {jnp.shape(value)}, but the data have {inputs} inputs")
    return jnp.reshape(value, (1, -1))


def given_or_free(name: str, value: Parameter, free: FreeParameter, box: Box, release: bool) -> Parameter:
    """`free` in place of a parameter that is None or released; otherwise the parameter, checked."""
    if value is None or release:
        return free
    if not is_free(value):
        by_input(name, value, len(box.lower))
    return value


def free_lengths(box: Box, isotropic: bool = False) -> FreeParameter:
    """θ, measured against the diagonal of the box, in which only the inputs that vary count."""
    if isotropic:
        unit = jnp.sqrt(jnp.sum((box.upper - box.lower) ** 2) + ~box.varies.any())
    else:
        unit = box.width * box.unit_diagonal
    return FreeParameter(unit, unit.shape, "log", (-9.0, 9.0), start_offset=1.5, prior_std=2.0)


def default_free(parameters: dict[str, Parameter], box: Box, release: bool) -> dict[str, Parameter]:
    """A user's own parameters, with those that are None free: `theta` as lengths, others as positive."""

    def free(name: str, value: Parameter) -> Parameter:
        if name == "theta":
            return given_or_free(name, value, free_lengths(box), box, release)
        if value is None or release and not is_free(value) and jnp.ndim(value) == 0:
            return FreeParameter(1.0, (), "log", (-9.0, 9.0), prior_std=2.0)
        return value

    return {name: free(name, value) for name, value in parameters.items()}


def normal_log_prior(t: Array, mean: Array | np.ndarray, std: Array | np.ndarray) -> Array:
    """The log density of independent normal priors, up to a constant."""
    return -0.5 * jnp.sum(((t - mean) / std) ** 2)


def is_free(node: object) -> bool:
    """Whether a node of a pytree is a parameter to estimate."""
    return isinstance(node, FreeParameter)


def _short(path: str) -> str:
    steps = [step for step in path.split(".") if step not in ("kernel", "base", "extra")]
    return "".join(f"[{step}]" if step.isdigit() else f".{step}" for step in steps).removeprefix(".")


class ParameterVector(Record):
    """The `FreeParameter` leaves of any pytree, laid end to end as one vector t."""

    tree: PyTree

    @property
    def free(self) -> dict[str, FreeParameter]:
        """Each free parameter by its path in the tree."""
        leaves = jax.tree.leaves_with_path(self.tree, is_leaf=is_free)
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in leaves
            if is_free(leaf)
        }

    @property
    def names(self) -> tuple[str, ...]:
        """A name such as "theta[2]" or "parts[1].period" for each entry of t."""
        return tuple(
            _short(path) + (str(list(index)) if index else "")
            for path, parameter in self.free.items()
            for index in np.ndindex(parameter.shape)
        )

    def entries(self, name: str) -> np.ndarray:
        """Which entries of t belong to the free parameters that have `name` in their path."""
        return np.array(
            [name in path.split(".") for path, u in self.free.items() for _ in np.ndindex(u.shape)]
        )

    def setting(self, field: str) -> np.ndarray:
        """A static field of the free parameters, such as "start" or "bounds", for each entry of t."""
        return np.array([getattr(u, field) for u in self.free.values() for _ in np.ndindex(u.shape)])

    def fill(self, t: Array | np.ndarray) -> PyTree:
        """The tree with each free parameter replaced by its value at t."""
        sizes = [int(np.prod(parameter.shape)) for parameter in self.free.values()]
        parts = iter(jnp.split(t, np.cumsum(sizes)[:-1]))
        return jax.tree.map(
            lambda leaf: leaf.value(next(parts)) if is_free(leaf) else leaf,
            self.tree,
            is_leaf=is_free,
        )

    def coordinates(self, filled: PyTree) -> Array:
        """The inverse of `fill`."""
        parts = jax.tree.map(
            lambda leaf, value: (
                jnp.broadcast_to(leaf.coordinate(value), leaf.shape).ravel() if is_free(leaf) else None
            ),
            self.tree,
            filled,
            is_leaf=is_free,
        )
        return jnp.concatenate(jax.tree.leaves(parts))

    def log_prior(self, t: Array) -> Array:
        """The log density of the default prior at t, up to a constant."""
        return normal_log_prior(
            t, *(self.setting(field).astype(t.dtype) for field in ("prior_mean", "prior_std"))
        )

    def at_start(self, dtype: DTypeLike) -> PyTree:
        """The tree with each free parameter at its start."""
        return self.fill(self.setting("start").astype(dtype)) if self.free else self.tree

    @property
    def has_candidates(self) -> np.ndarray:
        """Which entries of t belong to parameters with `candidates`."""
        return np.array(
            [p.candidates is not None for p in self.free.values() for _ in np.ndindex(p.shape)], bool
        )

    def candidates(self) -> tuple[Array, Array]:
        """For every candidate of every entry of t, the entry's place and the candidate's coordinate."""
        rows = [
            row
            for parameter in self.free.values()
            if parameter.candidates is not None
            for row in jax.vmap(parameter.coordinate)(parameter.candidates)
            .reshape(len(parameter.candidates), -1)
            .T
        ]
        places = np.repeat(np.flatnonzero(self.has_candidates), list(map(len, rows)))
        return jnp.asarray(places), jnp.concatenate(rows)

    def starts(self, count: int, centre: Array | None = None) -> Array | np.ndarray:
        """Starting points (count, 3, len(t)) about `centre`: each search begins at the best of three."""
        start, offset, bounds = self.setting("start"), self.setting("start_offset"), self.setting("bounds")
        offsets = np.random.default_rng(0).uniform(-1.5, 1.5, (count, 3, len(start)))
        offsets[0] = offset * np.array([[0.0], [-1.0], [1.0]])
        offsets[1:] += offset * np.resize([-1.0, 0.0, -2.0], count - 1)[:, None, None]
        if centre is None:
            return np.clip(start + offsets, *bounds.T)
        moved = centre[None, None] + (offsets * ~self.has_candidates).astype(centre.dtype)
        return jnp.clip(moved, *bounds.T[:, None, None].astype(centre.dtype))
