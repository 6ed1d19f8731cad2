"""Runs and a trend in the unitless form that the objectives work on."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import gls, trend
from jaxsurr.bases.base import Basis
from jaxsurr.box import Box
from jaxsurr.kernels.base import Kernel
from jaxsurr.numerics import dot, eps, peak
from jaxsurr.records import Record, static
from jaxsurr.runs import Runs


class Covariance(Record):
    """The covariance σ²·(kernel + nugget·I), with σ² in units of a problem's `scale` squared.

    A `sigma2` of None stands for its best value given the rest, which has a closed form when the
    problem has no known noise and no prior on β.
    """

    kernel: Kernel
    sigma2: Any = None
    nugget: Any = 0.0


class Problem(Record):
    """The model y = trend(x)·(offset + scale·γ) + scale·z(x) + noise, to be solved for γ and z.

    Taking out `offset` and `scale` first keeps the digits of a y that is tiny or far from zero.
    """

    runs: Runs
    box: Box
    trend: trend.Trend
    offset: Array  # (p,)
    scale: Array
    jitter: Array
    has_prior: bool = static()
    scatter: Any = None  # (n,): each row's multiple of the nugget, if the rows differ
    inherited: Array | None = None  # (n, n): a known part of the response's covariance, in units of y squared

    @property
    def terms(self) -> Array:
        """F (n, p), zero in masked rows."""
        return self.trend(self.runs.x) * self.runs.mask[:, None]

    @property
    def y(self) -> Array:
        """The unitless responses (n,), zero in masked rows."""
        return (self.runs.y * self.runs.mask - dot(self.terms, self.offset)) / self.scale

    @property
    def rows(self) -> Array:
        """The number of rows in use."""
        return self.runs.mask.sum()

    def nuggets(self, covariance: Covariance) -> Array:
        """Each row's nugget (n,)."""
        return covariance.nugget * (jnp.ones_like(self.runs.mask) if self.scatter is None else self.scatter)

    def diagonal(self, covariance: Covariance) -> Array:
        """Each row's noise over σ², with the jitter (n,)."""
        known = 0.0 if covariance.sigma2 is None else self.runs.noise / self.scale**2 / covariance.sigma2
        return self.nuggets(covariance) + known + self.jitter

    def ridge(self, covariance: Covariance) -> Array:
        """The penalty on γ (p,): its prior, or what holds the dropped terms at zero."""
        if self.has_prior:
            return jnp.broadcast_to(self.scale * jnp.sqrt(covariance.sigma2), self.offset.shape)
        return self.trend.dropped

    def arrays(self, covariance: Covariance) -> tuple[Array, Array, Array, Array]:
        """R, F, y and the ridge, as `gls.factorise` takes them."""
        correlation = covariance.kernel(self.runs.x)
        if self.inherited is not None:
            correlation += self.inherited / self.scale**2 / covariance.sigma2
        correlation = gls.masked(correlation, self.runs.mask, self.diagonal(covariance))
        return correlation, self.terms, self.y, self.ridge(covariance)


def pose(runs: Runs, basis: Basis, beta_prior: Any = None, jitter: Any = None) -> Problem:
    """The problem for cleaned `runs`, under a flat prior on β or a Gaussian one (mean, covariance)."""
    box, rows = Box.around(runs.x), runs.mask.sum()
    y = runs.y * runs.mask
    if beta_prior is None:
        working = trend.orthonormal(basis, box, runs.x, runs.mask)
        offset = lax.stop_gradient(dot(y, working(runs.x)))
    else:
        working, offset = trend.whitened(basis, box, beta_prior)
    # The scale is that of the residuals, but no less than the rounding of y itself.
    unit = peak(y)
    jitter = gls.jitter(rows) if jitter is None else jitter
    problem = Problem(runs, box, working, offset, unit, jitter, beta_prior is not None)
    variance = jnp.sum(problem.y**2 + runs.noise / unit / unit) / rows
    return problem.replace(scale=unit * jnp.sqrt(variance + eps(y) ** 2))
