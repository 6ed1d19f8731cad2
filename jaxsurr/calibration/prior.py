"""The prior of the unknown inputs, as a map from standard normal numbers."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from scipy.special import ndtr

from jaxsurr import factors
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import Record
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import as_region
from jaxsurr.space.box import Box
from jaxsurr.space.regions import copula_of, quantiles_of
from jaxsurr.space.space import Space

_UNIT = ndtr(np.linspace(-6, 6, 2401))  # the probabilities at which each input's quantiles are tabulated


def region_of(model: Model, bounds: Bounds | None, known: np.ndarray) -> Box | Space:
    """A user's `bounds`, for all the inputs or for those that are not `known`, as a region of all."""
    names = [name for name, is_known in zip(model.names, known, strict=True) if not is_known]
    if known.any() and isinstance(bounds, Space) and len(bounds.names) == len(names):
        inputs: Any = (
            bounds.inputs if model.schema.names else dict(zip(names, bounds.inputs.values(), strict=True))
        )
        renamed, region = dict(zip(bounds.names, inputs, strict=True)), as_region(model, inputs)
        pairs = tuple(((renamed[a], renamed[b]), value) for (a, b), value in bounds.correlation)
        return region.changed(correlation=pairs, allowed=bounds.allowed)  # type: ignore[union-attr]
    is_table = not (bounds is None or isinstance(bounds, Space | Mapping) or hasattr(bounds, "columns"))
    if known.any() and is_table and len(rows := np.atleast_2d(np.asarray(bounds))) == len(names):
        bounds = dict(zip(names, rows, strict=True))
    return as_region(model, bounds)


class Prior(Record):
    """u inputs, by their quantiles and a Gaussian copula."""

    quantiles: Array  # (u, len(_UNIT))
    discrete: Array  # (u,)
    root: Array  # (u, u): the lower factor of the copula's correlations

    @staticmethod
    def of(region: Box | Space, unknown: np.ndarray, dtype: str) -> "Prior":
        unit, inputs = np.tile(_UNIT[:, None], len(unknown)), getattr(region, "inputs", {}).values()
        discrete = np.array([not each.continuous for each in inputs] or 0 * unknown)
        table, copula = quantiles_of(region, unit), copula_of(region)
        fields: Any = (
            table.T[unknown],
            discrete[unknown],
            np.linalg.cholesky(copula[np.ix_(unknown, unknown)]),
        )
        return Prior(*(each.astype(dtype) for each in fields))

    def unit(self, z: Array) -> Array:
        """Each input's probability below its value, for independent standard normal z (u,)."""
        return special.ndtr(dot(self.root, z))

    def values(self, z: Array) -> Array:
        """The inputs (u,) there."""
        unit, grid = self.unit(z), _UNIT.astype(z.dtype)
        nearest = self.quantiles[np.arange(len(z)), jnp.minimum(jnp.searchsorted(grid, unit), len(grid) - 1)]
        return jnp.where(
            self.discrete > 0, nearest, jax.vmap(jnp.interp, (0, None, 0))(unit, grid, self.quantiles)
        )

    def log_density(self, x: Array) -> Array:
        """At inputs (u,). A discrete one adds nothing, and beyond the ends it is −∞."""
        each, grid = jax.vmap(jnp.interp), np.tile(_UNIT.astype(x.dtype), (len(x), 1))
        steps = jnp.maximum(jnp.asarray(jnp.gradient(self.quantiles, axis=1)), jnp.finfo(x.dtype).tiny)
        inner = slice(300, -300)  # beyond which the steps are lost in rounding
        marginals = each(x, self.quantiles[:, inner], jnp.log(np.gradient(grid, axis=1) / steps)[:, inner])
        scores = special.ndtri(each(x, self.quantiles, grid))
        copula = (
            scores @ scores
            - jnp.sum(factors.solve_lower(self.root, scores) ** 2)
            - factors.log_det(self.root)
        ) / 2
        inside = jnp.all((x >= self.quantiles[:, 0]) & (x <= self.quantiles[:, -1]))
        return jnp.where(inside, jnp.sum(jnp.where(self.discrete > 0, 0, marginals)) + copula, -jnp.inf)
