"""Kriging of one output's residuals, at each point from the runs nearest to it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurr import gls
from jaxsurr.box import Box
from jaxsurr.kernels.pairs import squared_distances
from jaxsurr.mapping import batched
from jaxsurr.numerics import at_least, eps, pick
from jaxsurr.problem import Covariance
from jaxsurr.records import Record, static
from jaxsurr.vecchia import blocks

_POOLING = 5.0  # a block's own σ² is drawn towards the common one, as if by this many further runs


class Nearby(NamedTuple):
    """What the runs nearest to each of some points say."""

    mean: Array  # of the residual, in the units of y
    left: Array  # the share of the residual's variance that they leave
    sigma2: Array  # the residual's variance there, in the units of y squared
    unexplained: Array  # the share of what the anchors among them leave that the others leave too
    reach: Array  # the squared distance, in lengths, over which the errors there stay alike
    gap: Array  # (2,) for each point: the squared distance to the nearest run, in lengths and in box widths


class Local(Record):
    """The process of one output's residuals. Its `runs` and `covariance` are in units of `scale`."""

    covariance: Covariance
    box: Box
    neighbours: int = static()
    pins: bool = static()
    # A fit fills in the rest, a step at a time.
    runs: Any = None
    scale: Any = None
    anchors: Any = None  # (n,): one for the runs that the trend passes through, else zero
    fine_share: Any = None  # the part of the nugget that belongs to the response, not to its noise
    leaves: Any = None  # the `Leaves` of the runs, in lengths
    calibration: Any = None  # a factor on all the variances
    widening: Any = None  # (2, knots): logs of gaps in lengths, and of a further factor at such gaps
    reach: Any = None  # the typical `Nearby.reach`
    gap: Any = None  # about the largest `Nearby.gap` at which the calibration was measured

    def in_lengths(self, x: Array) -> Array:
        """Points (m, d) in units of the kernel's lengths."""
        x = self.box.pin(x) if self.pins else x
        return (x - self.box.lower[None]) / jnp.reshape(self.covariance.kernel.parameters["theta"], (1, -1))

    def _nearby(self, point: Array, but: Array) -> Nearby:
        scaled = self.in_lengths(point[None])[0]
        rows, exists = self.leaves.nearest(scaled, self.neighbours, self.runs.mask, but)
        # With the anchors first, the leading entries of a solve are those of the anchors alone.
        anchors = (self.anchors[rows] > 0) & exists
        place = jnp.where(anchors, jnp.cumsum(anchors), anchors.sum() + jnp.cumsum(~anchors)) - 1
        rows, exists = (values.at[place].set(values) for values in (rows, exists))
        block = pick(self.runs, rows).replace(mask=exists.astype(point.dtype))

        system = blocks.solved(blocks.correlations(self.covariance, block), block.y * block.mask)
        seen = self.box.pin(point[None]) if self.pins else point[None]
        r = self.covariance.kernel(seen, block.x) * block.mask[None]
        errors, floor = system.errors(r, r[:, :0]), gls.jitter(block.mask.sum()) + eps(point)
        explained = errors.explained[:, 0] ** 2
        sigma2 = (_POOLING * self.covariance.sigma2 + system.fit.sum_of_squares) / (_POOLING + exists.sum())
        weights = system.weights(errors)[:, 0] ** 2
        squares = jnp.sum((self.in_lengths(block.x) - scaled[None]) ** 2, 1)
        left = at_least(errors.mse()[0], floor)
        return Nearby(
            self.scale * system.mean(r, r[:, :0])[0],
            left,
            self.scale**2 * sigma2,
            left / at_least(1 - jnp.sum(explained * self.anchors[rows]), floor),
            jnp.sum(weights * squares) / (weights.sum() + eps(point)),
            jnp.stack(
                [squares.min(), jnp.sum((self.box.to_unit(block.x) - self.box.to_unit(seen)) ** 2, 1).min()]
            ),
        )

    def nearby(self, x: Array, but: Array | None = None) -> Nearby:
        """What the nearest runs say at points (m, d), each without its row in `but` (m,)."""
        rows = x, jnp.full(len(x), -1) if but is None else but
        return batched(lambda row: self._nearby(*row), rows, 10 * self.neighbours**2)

    @property
    def nugget(self) -> Array:
        """The estimated variance of a run about the smooth response, in the units of y squared."""
        return self.calibration * self.covariance.nugget * self.covariance.sigma2 * self.scale**2

    @property
    def noise(self) -> Array:
        """The noise variance to expect of a new run."""
        return self.nugget + self.scale**2 * jnp.mean(self.runs.noise, where=self.runs.mask > 0)

    def _factor(self, nearby: Nearby) -> Array:
        """The calibration at each point's gap. It stops narrowing the variance well away from the runs."""
        log_gap = jnp.log(nearby.gap[:, 0] + eps(nearby.gap) ** 2)
        factor = self.calibration * jnp.exp(jnp.interp(log_gap, *self.widening))
        beyond = jnp.clip((jnp.max(nearby.gap / self.gap[None], 1) - 1) / 3, 0, 1)
        return factor * jnp.maximum(1 / factor, 1) ** beyond

    def variance(self, nearby: Nearby, of_trend: Array) -> Array:
        """The mean squared error of the response, given that of the trend.

        The trend's error is the residual. Near the runs they show its size; far from them only the trend's
        own variance does.
        """
        smooth = nearby.left * nearby.sigma2 + nearby.unexplained * of_trend
        return self._factor(nearby) * smooth + self.fine_share * self.nugget

    def between(self, a: tuple[Array, Nearby], b: tuple[Array, Nearby], of_trend: Array) -> Array:
        """The covariance (m, m′) of the errors at two sets of points, given that of the trend's.

        The exact one would cost O(neighbours²) a pair. A Gaussian correlation over `reach` stands for it.
        """

        def spread(share: Callable[[Nearby], Array]) -> Array:
            rows, columns = (jnp.sqrt(self._factor(near) * share(near)) for _, near in (a, b))
            return jnp.outer(rows, columns)

        alike = jnp.exp(-squared_distances(self.in_lengths(a[0]), self.in_lengths(b[0])) / self.reach)
        return alike * spread(lambda near: near.left * near.sigma2) + of_trend * spread(
            lambda near: near.unexplained
        )
