"""A model as it will be once planned runs come out as it predicts: the kriging believer."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr import factors, gls
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import namespace
from jaxsurr._model.base import HasRuns, Moments
from jaxsurr._model.compiled import Compiled
from jaxsurr._model.dataset import Runs
from jaxsurr._model.outputs import outputs_first, outputs_last

# A planned run is taken to leave this share of its variance, which outweighs the rounding of a
# covariance that is itself a small difference.
_LEFT_OVER = 0.01


class Believer(HasRuns):
    """The `base` model's mean, with the errors that remain after some planned runs, the last q of `runs`."""

    base: Compiled
    planned: Moments
    mask: Array  # (q,): one where a run is planned
    lower: Array  # (k, q, q): the factor of the planned runs' covariance, for each output

    @property
    def slow_to_compile(self) -> bool:
        return self.base.slow_to_compile

    def mean(self, x: Array) -> Array:
        return self.base.mean(x)

    def moments(self, x: Array) -> Moments:
        moments = self.base.moments(x)
        covariance = self.base.cross_covariance(self.planned, moments)
        variance, errors = _after(self.lower, self.mask, covariance, moments.var)
        return Moments(moments.mean, variance, (moments, errors))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.base.noise_variance(x, moments.parts[0])

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        before = self.base.cross_covariance(a.parts[0], b.parts[0])
        return _covariance_after(a.parts[1], b.parts[1], before)


@jit()
def _after(lower: Array, mask: Array, covariance: Array, variance: Array) -> tuple[Array, gls.Errors]:
    """What is left of variances (m, k) that have this covariance (q, m, k) with the planned runs."""
    explained = jax.vmap(factors.solve_lower)(lower, outputs_first(covariance) * mask[None, :, None])
    errors = gls.Errors(explained, explained[:, :0])
    return jnp.maximum(jax.vmap(gls.Errors.mse)(errors, variance.T).T, _LEFT_OVER**2 * variance), errors


@jit()
def _covariance_after(a: gls.Errors, b: gls.Errors, before: Array) -> Array:
    return outputs_last(jax.vmap(gls.Errors.covariance)(a, b, outputs_first(before)))


@jit(once=True)
def _factors(covariances: Array, mask: Array) -> Array:
    def factor(covariance: Array) -> Array:
        return factors.cholesky(gls.masked(covariance, mask, _LEFT_OVER * jnp.diag(covariance)))

    return jax.vmap(factor)(outputs_first(covariances))


def kriging_believer(model: HasRuns, points: Array, mask: Array) -> Believer:
    """`model` with runs planned at those of `points` (q, d) where `mask` (q,) is one."""
    base = Compiled.of(model)
    planned = base.moments(points)
    lower = _factors(base.covariance(points, planned, True), mask)
    xp = namespace(model.runs, planned.mean, mask)
    further = Runs(points, planned.mean, xp.zeros((len(mask), model.runs.noise.shape[1]), mask.dtype), mask)
    runs = jax.tree.map(lambda *rows: xp.concatenate(rows), model.runs, further)
    return Believer(model.schema, model.status, runs, base, planned, mask, lower)
