"""The weighted average of the members for one output, on the unit scale of y."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import warping
from jaxsurr.ensemble.members import warped_runs
from jaxsurr.numerics import dot
from jaxsurr.process import Process
from jaxsurr.records import Record
from jaxsurr.runs import Runs

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(6)
_DISAGREEMENT = 2.0  # members fitted to the same runs share errors, so their variance counts double


class Fitted(Record):
    """One member: a process for warped y, and its allowances for having estimated its parameters."""

    process: Process
    y_warp: Array
    inflation: Array  # of the variance
    optimism: Array  # (n,): how much each leave-one-out error would grow if the parameters were refitted

    def response(self, mean: Array) -> Array:
        """The response for a warped mean, averaged over the noise, which the warp makes lopsided."""
        a, noise = self.y_warp, self.process.covariance.nugget * self.process.sigma2
        shift = a * noise / 2 * warping.exprel(jnp.minimum(a * a * noise / 2, 1.0))
        return warping.unwarp(mean, a) + warping.unwarp_slope(mean, a) * shift

    def unwarped(self, mean: Array, variance: Array) -> Array:
        """Rows (3, m): the response, its mean squared error, and the estimated noise variance there."""
        nodes, weights = _NODES.astype(mean.dtype), (_NODE_WEIGHTS / _NODE_WEIGHTS.sum()).astype(mean.dtype)
        values = warping.unwarp(
            mean[None] + nodes[:, None] * jnp.sqrt(self.inflation * variance)[None], self.y_warp
        )
        mse = dot(weights, (values - warping.unwarp(mean, self.y_warp)[None]) ** 2)
        noise = (
            self.process.covariance.nugget
            * self.process.sigma2
            * warping.unwarp_slope(mean, self.y_warp) ** 2
        )
        return jnp.stack([self.response(mean), mse, noise])

    def held_out(self, folds: Array | None) -> Array:
        """`unwarped` at each run, from the runs outside its fold."""
        y = self.process.problem.runs.y
        mean, variance = self.process.held_out(folds)
        return self.unwarped(y + (mean - y) * self.optimism, variance)


class Mixture(Record):
    """Members stacked along a leading axis, and their weights."""

    members: Fitted
    weights: Array
    fine_share: Array  # the part of the estimated noise that may be the response's own fine variation

    def _each(self, function: Callable[[Fitted], Any], shapes: Any) -> Any:
        """A function of each member in turn; zeros, at no cost, for a member without weight."""
        zeros = jax.tree.map(
            lambda shape: jnp.zeros(shape, self.weights.dtype), shapes, is_leaf=lambda s: isinstance(s, tuple)
        )
        return lax.map(
            lambda each: lax.cond(each[1] > 0, function, lambda _: zeros, each[0]),
            (self.members, self.weights),
        )

    def _combine(self, parts: Array, noisy: bool) -> tuple[Array, Array]:
        mean, mse, noise = jnp.sum(self.weights[:, None, None] * parts, 0)
        disagreement = _DISAGREEMENT * dot(self.weights, (parts[:, 0] - mean[None]) ** 2)
        return mean, mse + disagreement + (noise if noisy else self.fine_share * noise)

    def mean(self, x: Array) -> Array:
        """The response (m,) at x (m, d)."""
        return dot(
            self.weights, self._each(lambda member: member.response(member.process.mean(x)), (len(x),))
        )

    def moments(self, x: Array, noisy: bool) -> tuple[Array, Array]:
        """The response and its mean squared error, with the estimated noise if `noisy`."""
        return self._combine(
            self._each(lambda member: member.unwarped(*member.process.moments(x)), (3, len(x))), noisy
        )

    def held_out(self, folds: Array | None, noisy: bool) -> tuple[Array, Array]:
        """`moments` at each run, from the runs outside its fold."""
        return self._combine(
            self._each(lambda member: member.held_out(folds), (3, self.members.optimism.shape[1])), noisy
        )

    def error_covariance(self, x: Array) -> Array:
        """The covariance (m, m) of the errors: each member's correlations, on the scale of its `unwarped` errors."""

        def of_member(member: Fitted) -> list[Array]:
            covariance = member.process.error_covariance(x)
            parts = member.unwarped(member.process.mean(x), jnp.diag(covariance))
            scale = jnp.sqrt(parts[1] / jnp.diag(covariance))
            return [parts, scale[:, None] * covariance * scale[None, :]]

        parts, covariances = self._each(of_member, [(3, len(x)), (len(x), len(x))])
        mean, variance = self._combine(parts, False)
        apart = parts[:, 0] - mean[None]
        between = _DISAGREEMENT * dot(apart.T * self.weights[None], apart)
        total = jnp.sum(self.weights[:, None, None] * covariances, 0) + between
        return jnp.fill_diagonal(total, variance, inplace=False)

    @property
    def noise(self) -> Array:
        """The estimated noise variance, averaged over the runs."""

        def of_member(member: Fitted) -> Array:
            problem = member.process.problem
            return (
                dot(member.unwarped(problem.runs.y, jnp.ones_like(problem.runs.y))[2], problem.runs.mask)
                / problem.rows
            )

        return dot(self.weights, jax.vmap(of_member)(self.members))

    def extended(self, runs: Runs, at: Array, count: int) -> Self:
        """As `Process.extended`. The parameters owe nothing to the new runs, whose optimism is one."""

        def extend(member: Fitted) -> Fitted:
            return member.replace(
                process=member.process.extended(warped_runs(runs, member.y_warp), at, count),
                optimism=jnp.pad(member.optimism, (0, len(runs.x) - len(member.optimism)), constant_values=1),
            )

        return self.replace(members=lax.map(extend, self.members))
