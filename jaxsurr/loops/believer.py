"""A model as it will be once planned runs come out as it predicts: the kriging believer."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr import factors, gls
from jaxsurr._model.base import HasRuns, Model, Moments
from jaxsurr._model.dataset import Runs
from jaxsurr._model.outputs import outputs_first, outputs_last

# A planned run is taken to leave this share of its variance, which outweighs the rounding of a
# covariance that is itself a small difference.
_LEFT_OVER = 0.01


class Believer(HasRuns):
    """The `base` model's mean, with the errors that remain after some planned runs, the last q of `runs`."""

    base: Model
    planned: Moments
    lower: Array  # (k, q, q): the factor of the planned runs' covariance, for each output

    def mean(self, x: Array) -> Array:
        return self.base.mean(x)

    def moments(self, x: Array) -> Moments:
        moments = self.base.moments(x)
        mask = self.runs.mask[-len(self.planned.mean) :]
        covariance = outputs_first(self.base.cross_covariance(self.planned, moments)) * mask[None, :, None]
        explained = jax.vmap(factors.solve_lower)(self.lower, covariance)
        errors = gls.Errors(explained, explained[:, :0])
        variance = jax.vmap(gls.Errors.mse)(errors, moments.var.T).T
        return Moments(moments.mean, jnp.maximum(variance, _LEFT_OVER**2 * moments.var), (moments, errors))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.base.noise_variance(x, moments.parts[0])

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        before = self.base.cross_covariance(a.parts[0], b.parts[0])
        after = jax.vmap(gls.Errors.covariance)(a.parts[1], b.parts[1], outputs_first(before))
        return outputs_last(after)


def kriging_believer(model: HasRuns, points: Array, mask: Array) -> Believer:
    """`model` with runs planned at those of `points` (q, d) where `mask` (q,) is one."""

    def factor(covariance: Array) -> Array:
        return factors.cholesky(gls.masked(covariance, mask, _LEFT_OVER * jnp.diag(covariance)))

    planned = model.moments(points)
    lower = jax.vmap(factor)(outputs_first(model.covariance(points, planned, True)))
    further = Runs(points, planned.mean, jnp.zeros_like(planned.mean), mask)
    runs = jax.tree.map(lambda *rows: jnp.concatenate(rows), model.runs, further)
    return Believer(model.schema, model.status, runs, model, planned, lower)
