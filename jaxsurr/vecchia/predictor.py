"""Kriging of one output's residuals, at each point from the runs nearest to it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurr import gls
from jaxsurr._gp.problem import Covariance
from jaxsurr._jax.batching import map_in_batches
from jaxsurr._jax.numerics import at_least, eps
from jaxsurr._jax.pytree import Record, pick, static
from jaxsurr._model.dataset import Runs
from jaxsurr.kernels._pairwise import squared_distances
from jaxsurr.kernels.base import mean_variance
from jaxsurr.space.box import Box
from jaxsurr.vecchia import likelihood

_POOLING = 5.0  # a block's own σ² is drawn towards the common one, as if by this many further runs
_RAMP = 3.0


class LocalMoments(NamedTuple):
    """What the runs nearest to each of m points say of the residual there."""

    mean: Array  # in the units of y
    relative_mse: Array  # k(x, x) − rᵀR⁻¹r
    sigma2: Array  # its variance before seeing them, in the units of y squared
    trend_fraction: (
        Array  # of the trend's variance that remains: relative_mse over that given the anchors alone
    )
    error_range2: Array  # Σ wᵢ²dᵢ²/Σ wᵢ², for kriging weights w and distances d in lengths
    nearest_distance2: Array  # (m, 2): the squared distance to the nearest run, in lengths and in box widths


class VarianceFactors(Record):
    """How the variances are scaled, so that the intervals hold the leave-one-out errors."""

    factor: Array  # on all the variances
    widening: Array  # (2, knots): logs of `nearest_distance2` in lengths, and of a further factor there
    error_range2: Array  # the typical one
    checked_distance2: Array  # (2,): about the largest `nearest_distance2` among those errors
    ramp: float = static(default=_RAMP)  # at 1 + ramp times that, a factor below one has risen to one
    unchecked_trend: float = static(default=1.0)  # the least share of the trend's variance that remains there

    def variances(self, local: LocalMoments) -> tuple[Array, Array]:
        """The residual's variance (m,), and the factor (m,) on the trend's.

        Well away from the runs, as between the lines of a sweep, no error has checked them. There the
        calibration no longer narrows the variance, and the neighbours no longer take from the trend's.
        """
        distance2 = local.nearest_distance2
        factor = self.factor * jnp.exp(
            jnp.interp(jnp.log(distance2[:, 0] + eps(distance2) ** 2), *self.widening)
        )
        checked = self.checked_distance2[None] + eps(distance2)  # which is only rounding if every run repeats
        beyond = jnp.clip((jnp.max(distance2 / checked, 1) - 1) / self.ramp, 0, 1)
        factor *= jnp.maximum(1 / factor, 1) ** beyond
        return factor * local.relative_mse * local.sigma2, jnp.maximum(
            factor * local.trend_fraction, self.unchecked_trend * beyond
        )


class LocalKriging(Record):
    """The process of one output's residuals. Its `runs` and `covariance` are in units of `scale`."""

    covariance: Covariance
    box: Box
    runs: Runs  # a column
    scale: Array
    anchors: Array  # (n,): one for the runs that the trend passes through, else zero
    microscale_fraction: Array  # of the nugget: what belongs to the response, not to its noise
    neighbours: int = static()
    ignores_constant_inputs: bool = static()
    pooling: float = static(default=_POOLING)
    # A fit fills these in last.
    leaves: Any = None  # the `Leaves` of the runs, in lengths
    calibration: Any = None  # a `VarianceFactors`

    def _kernel_inputs(self, x: Array) -> Array:
        return self.box.hold_constants(x) if self.ignores_constant_inputs else x

    def in_lengths(self, x: Array) -> Array:
        """Points (m, d) in units of the kernel's lengths."""
        return (self._kernel_inputs(x) - self.box.lower[None]) / self.covariance.kernel.lengths(self.box)[
            None
        ]

    def _at_point(self, point: Array, excluded: Array) -> LocalMoments:
        scaled = self.in_lengths(point[None])[0]
        rows, exists = self.leaves.nearest(scaled, self.neighbours, self.runs.mask, excluded)
        # With the anchors first, the leading entries of a solve are those of the anchors alone.
        anchors = (self.anchors[rows] > 0) & exists
        place = jnp.where(anchors, jnp.cumsum(anchors), anchors.sum() + jnp.cumsum(~anchors)) - 1
        rows, exists = (values.at[place].set(values) for values in (rows, exists))
        block = pick(self.runs, rows).replace(mask=exists.astype(point.dtype))

        system = likelihood.solved(likelihood.correlations(self.covariance, block), block.y * block.mask)
        seen = self._kernel_inputs(point[None])
        r = self.covariance.kernel(seen, block.x) * block.mask[None]
        errors, prior = system.errors(r, r[:, :0]), self.covariance.kernel.diagonal(seen)[0]
        floor = (gls.jitter(block.mask.sum()) + eps(point)) * mean_variance(
            self.covariance.kernel, block.x, block.mask
        )
        explained = errors.explained[:, 0] ** 2
        sigma2 = (self.pooling * self.covariance.sigma2 + system.fit.sum_of_squares) / (
            self.pooling + exists.sum()
        )
        weights = system.weights(errors)[:, 0] ** 2
        in_lengths = jnp.sum((self.in_lengths(block.x) - scaled[None]) ** 2, 1)
        in_widths = jnp.sum((self.box.to_unit(block.x) - self.box.to_unit(seen)) ** 2, 1)
        relative_mse = at_least(errors.mse(prior)[0], floor)
        return LocalMoments(
            self.scale * system.mean(r, r[:, :0])[0],
            relative_mse,
            self.scale**2 * sigma2,
            relative_mse / at_least(prior - jnp.sum(explained * self.anchors[rows]), floor),
            jnp.sum(weights * in_lengths) / (weights.sum() + eps(point)),
            jnp.stack([in_lengths.min(), in_widths.min()]),
        )

    def moments(self, x: Array, excluded: Array | None = None) -> LocalMoments:
        """What the nearest runs say at points (m, d), each without its row in `excluded` (m,)."""
        rows = x, jnp.full(len(x), -1) if excluded is None else excluded
        return map_in_batches(lambda row: self._at_point(*row), rows, 10 * self.neighbours**2)

    @property
    def nugget(self) -> Array:
        """The estimated variance of a run about the smooth response, in the units of y squared."""
        return self.calibration.factor * self.covariance.nugget * self.covariance.sigma2 * self.scale**2

    @property
    def noise(self) -> Array:
        """The noise variance to expect of a new run."""
        return self.nugget + self.scale**2 * jnp.mean(self.runs.noise, where=self.runs.mask > 0)

    def variance(self, local: LocalMoments, of_trend: Array) -> Array:
        """The mean squared error of the response, given that of the trend.

        The trend's error is the residual. Near the runs they show its size; far from them only the trend's
        own variance does.
        """
        own, trend_factor = self.calibration.variances(local)
        return own + trend_factor * of_trend + self.microscale_fraction * self.nugget

    def cross_covariance(
        self, a: tuple[Array, LocalMoments], b: tuple[Array, LocalMoments], of_trend: Array
    ) -> Array:
        """The covariance (m, m′) of the errors at two sets of points, given that of the trend's.

        The exact one would cost O(neighbours²) a pair. The correlation exp(−d²/error_range2) stands for it.
        """
        rows, columns = (map(jnp.sqrt, self.calibration.variances(local)) for _, local in (a, b))
        own, trend_factors = map(jnp.outer, rows, columns)
        distance2 = squared_distances(self.in_lengths(a[0]), self.in_lengths(b[0]))
        return jnp.exp(-distance2 / self.calibration.error_range2) * own + of_trend * trend_factors
