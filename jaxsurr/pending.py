"""A model as it will be once some planned runs are in, if they come out as it predicts."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr import factors, gls
from jaxsurr.model import Model, outputs_first
from jaxsurr.process import Probe
from jaxsurr.runs import Runs

# A planned run is taken to leave this share of its variance, which outweighs the rounding of a
# covariance that is itself a small difference.
_LEFT_OVER = 0.01


class Pending(Model):
    """The `base` model's mean, with the errors that remain after runs at `points`."""

    base: Model
    points: Array  # (q, d)
    mask: Array  # (q,)
    planned: Probe
    lower: Array  # (k, q, q): the factor of the planned runs' covariance, for each output

    @property
    def runs(self) -> Runs:
        runs = self.base.runs
        planned = Runs(self.points, self.planned.mean, jnp.zeros_like(self.planned.mean), self.mask)
        return jax.tree.map(lambda *rows: jnp.concatenate(rows), runs, planned)

    def mean_at(self, x: Array) -> Array:
        return self.base.mean_at(x)

    def probe(self, x: Array) -> Probe:
        probe = self.base.probe(x)
        covariance = outputs_first(self.base.between(self.planned, probe), 2) * self.mask[None, :, None]
        explained = jax.vmap(factors.solve_lower)(self.lower, covariance)
        errors = gls.Errors(explained, explained[:, :0])
        variance = jax.vmap(gls.Errors.mse)(errors, outputs_first(probe.var, 1)).T.reshape(probe.var.shape)
        return Probe(probe.mean, jnp.maximum(variance, _LEFT_OVER**2 * probe.var), (probe, errors))

    def noise_at(self, x: Array, probe: Probe) -> Array:
        return self.base.noise_at(x, probe.parts[0])

    def between(self, a: Probe, b: Probe) -> Array:
        before = self.base.between(a.parts[0], b.parts[0])
        after = jax.vmap(gls.Errors.covariance)(a.parts[1], b.parts[1], outputs_first(before, 2))
        return jnp.moveaxis(after, 0, -1).reshape(before.shape)


def awaiting(model: Model, points: Array, mask: Array) -> Pending:
    """`model` with runs planned at those of `points` (q, d) where `mask` (q,) is one."""

    def factor(covariance: Array) -> Array:
        return factors.cholesky(gls.masked(covariance, mask, _LEFT_OVER * jnp.diag(covariance)))

    planned = model.probe(points)
    lower = jax.vmap(factor)(outputs_first(model.covariance_at(points, planned, True), 2))
    return Pending(model.layout, model.status, model, points, mask, planned, lower)
