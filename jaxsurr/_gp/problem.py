"""Runs and a trend in the unitless form that the objectives work on."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import gls
from jaxsurr._jax.numerics import dot, eps, peak
from jaxsurr._jax.pytree import Record, static
from jaxsurr._model.dataset import Runs
from jaxsurr.bases import _conditioning as conditioning
from jaxsurr.bases._conditioning import Trend
from jaxsurr.bases.base import Basis
from jaxsurr.kernels.base import Kernel, mean_variance
from jaxsurr.kernels.parameters import Parameter
from jaxsurr.space.box import Box


class Covariance(Record):
    """The covariance σ²·(kernel + nugget·I), with σ² in units of a problem's `scale` squared.

    A `sigma2` of None stands for its best value given the rest, which has a closed form when the
    problem has no known noise and no prior on β.
    """

    kernel: Kernel
    sigma2: Parameter = None
    nugget: Parameter = 0.0


class ScaledProblem(Record):
    """The model y = trend(x)·(offset + scale·γ) + scale·z(x) + noise, to be solved for γ and z.

    Taking out `offset` and `scale` first keeps the digits of a y that is tiny or far from zero.
    """

    runs: Runs  # a column
    box: Box
    trend: Trend
    offset: Array  # (p,)
    scale: Array
    jitter: Array
    has_prior: bool = static()
    nugget_weights: Any = None  # (n,): each row's multiple of the nugget; None for ones
    known_covariance: Array | None = None  # (n, n): a part of the response's own, in units of y squared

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
        return covariance.nugget * (
            jnp.ones_like(self.runs.mask) if self.nugget_weights is None else self.nugget_weights
        )

    def rounding(self, covariance: Covariance) -> Array:
        """The jitter on the scale of the kernel."""
        return self.jitter * mean_variance(covariance.kernel, self.runs.x, self.runs.mask)

    def diagonal(self, covariance: Covariance) -> Array:
        """Each row's noise over σ², with the jitter (n,)."""
        known = 0.0 if covariance.sigma2 is None else self.runs.noise / self.scale**2 / covariance.sigma2
        return self.nuggets(covariance) + known + self.rounding(covariance)

    def ridge(self, covariance: Covariance) -> Array:
        """The penalty on γ (p,): its prior, or what holds the dropped terms at zero."""
        if self.has_prior:
            return jnp.broadcast_to(self.scale * jnp.sqrt(covariance.sigma2), self.offset.shape)
        return self.trend.dropped

    def arrays(self, covariance: Covariance) -> tuple[Array, Array, Array, Array]:
        """R, F, y and the ridge, as `gls.factorise` takes them."""
        correlation = covariance.kernel(self.runs.x)
        if self.known_covariance is not None:
            correlation += self.known_covariance / self.scale**2 / covariance.sigma2
        correlation = gls.masked(correlation, self.runs.mask, self.diagonal(covariance))
        return correlation, self.terms, self.y, self.ridge(covariance)


def standardise(
    runs: Runs, basis: Basis, beta_prior: tuple[Array, Array] | None = None, jitter: Array | None = None
) -> ScaledProblem:
    """The problem for a cleaned column, under a flat prior on β or a Gaussian one (mean, covariance)."""
    box, rows = Box.around(runs.x), runs.mask.sum()
    y = runs.y * runs.mask
    if beta_prior is None:
        working = conditioning.orthonormal(basis, box, runs.x, runs.mask)
        offset = lax.stop_gradient(dot(y, working(runs.x)))
    else:
        working, offset = conditioning.whitened(basis, box, beta_prior)
    # The scale is that of the residuals, but no less than the rounding of y itself.
    unit = peak(y)
    jitter = gls.jitter(rows) if jitter is None else jitter
    problem = ScaledProblem(runs, box, working, offset, unit, jitter, beta_prior is not None)
    variance = jnp.sum(problem.y**2 + runs.noise / unit / unit) / rows
    return problem.replace(scale=unit * jnp.sqrt(variance + eps(y) ** 2))
