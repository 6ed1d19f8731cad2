"""A model with a space, as its uses see it: a function of encoded points."""

from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import in_type
from jaxsurr._model.base import HasRuns, Model, Moments, Wrapper
from jaxsurr.space.box import Box
from jaxsurr.space.encoding import Encoding

M = TypeVar("M", bound=Model)


class Encoded(Wrapper, HasRuns):
    """The `base` model, which works on features. Its `runs` are None if that has none.

    No run says anything of a level that none has. There the mean is that at the average of the other levels'
    indicators, and an error of the size of y's own spread is added, the same at all the level's points.
    """

    base: Any
    encoding: Encoding

    takes_points = True

    @property
    def extent(self) -> Box:
        return self.encoding.extent(self.base.extent)

    def pruned(self) -> Model:
        return self.replace(base=self.base.pruned())

    def _features(self, x: Array) -> tuple[Array, Array | None]:
        """The features (m, q) for the base, and the standard deviation (m, q, k) that each level adds."""
        z = jnp.asarray(in_type(self.encoding, x).features(x))
        if self.encoding.groups is None or self.runs is None:
            return z, None
        runs, groups = lax.stop_gradient(self.base.runs), jnp.asarray(self.encoding.groups, x.dtype)
        observed = runs.observed > 0
        seen = dot(jnp.nan_to_num(runs.x.T), observed.astype(x.dtype)) > 0  # (q, k)
        known = groups * seen.any(1, keepdims=True)
        counts = jnp.maximum(known.sum(0), 1)
        novel = z * (groups - known).sum(1)[None]
        averaged = z - novel + dot(dot(novel, groups) / counts[None], known.T)
        # The fewer the levels that have runs, the less their spread says of the next.
        variance = jnp.var(jnp.where(observed, runs.y, 0), 0, where=observed)
        added = jnp.sqrt(jnp.outer(dot(groups, 1 + 4 / counts), variance)) * ~seen
        return averaged, lax.stop_gradient(z[:, :, None] * added[None])

    def mean(self, x: Array) -> Array:
        return self.base.mean(self._features(x)[0])

    def moments(self, x: Array) -> Moments:
        features, added = self._features(x)
        own = self.base.moments(features)
        return Moments(own.mean, own.var if added is None else own.var + jnp.sum(added**2, 1), (own, added))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.base.noise_variance(self._features(x)[0], moments.parts[0])

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        own, added = zip(a.parts, b.parts, strict=True)
        if added[0] is None:
            return self.base.cross_covariance(*own)
        return self.base.cross_covariance(*own) + jnp.einsum("aqk,bqk->abk", *added, precision="highest")


def on_points(model: M) -> M:
    """A model whose methods take a user's checked points: itself, unless it has a space."""
    if model.space is None or model.takes_points:
        return model
    runs: Any = model.runs.replace(x=model.schema.points(model.sites)) if isinstance(model, HasRuns) else None
    return Encoded(model.schema, model.status, runs, model, model.space.encoding)  # type: ignore[return-value]
