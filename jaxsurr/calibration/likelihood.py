"""The likelihood of measurements: Gaussian, with their noise, the surrogate's error and any discrepancy.

It works on c cells, each of which is scaled so that its noise is one.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import factors, kernels
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import Record, static
from jaxsurr._model.base import Model

# Each nuisance parameter is standard normal, and stands for median·exp(spread·z).
NOISE = 0.1, 2.5  # its standard deviation, in the outputs' own or in that of the repeats
BIAS = 0.2, 1.2  # the discrepancy's standard deviation, in the outputs' own
_LENGTH = 1.0, 0.7  # its length along each setting, in that setting's range


class Nuisance(NamedTuple):
    """What the likelihood depends on, besides the inputs."""

    noise: Array
    bias: Array
    lengths: Array


class Discrepancy(Record):
    """Kennedy and O'Hagan's: a process over the settings, for each of some modes over the outputs."""

    modes: Array  # (b, k)
    at_cells: Array  # (b, c)
    sites: Array  # (s, q): the features of the settings, over their ranges

    def correlation(self, sites: Array, lengths: Array) -> Array:
        """Between other `sites` and its own."""
        if not sites.shape[1]:
            return jnp.ones((len(sites), len(self.sites)), sites.dtype)
        return kernels.matern(2.5, 1.0)(sites / lengths[None], self.sites / lengths[None])


class Likelihood(Record):
    """The log likelihood of some measurements, as a JAX function of the unknown inputs."""

    view: Model  # of checked points
    settings: Array  # (s, d)
    placing: Array  # (u, d): from the unknown inputs to all
    cells: Array  # (2, c): the setting of each, and its output of the view
    factor: Array  # (c,): on that output
    target: Array  # (c,)
    error_pattern: Array  # (c, c)
    discrepancy: Discrepancy | None
    rest: Array  # (3,): the sum of squares outside the cells, its degrees of freedom, and the model's part of it
    constant: Array
    estimates_noise: bool = static()
    noisy: bool = static()  # whether what the model took for noise counts as its error
    error_is_held: bool = static(default=False)  # if so, `error_pattern` is its whole covariance

    @property
    def nuisances(self) -> int:
        """The number of further parameters: of the noise and of a discrepancy."""
        bias = 0 if self.discrepancy is None else 1 + self.discrepancy.sites.shape[1]
        return self.estimates_noise + bias

    def nuisance(self, z: Array) -> Nuisance:
        # Their values, for standard normal numbers.
        values, one = iter(z), jnp.ones((), z.dtype)
        present = self.estimates_noise, self.discrepancy is not None
        single = [
            median * jnp.exp(spread * next(values)) if used else one
            for used, (median, spread) in zip(present, (NOISE, BIAS), strict=True)
        ]
        return Nuisance(*single, _LENGTH[0] * jnp.exp(_LENGTH[1] * z[sum(present) :]))  # type: ignore[call-arg]

    def points(self, x: Array) -> Array:
        # All the inputs (s, d) at each setting.
        return self.settings + dot(x, self.placing)[None]

    def predicted(self, x: Array) -> tuple[Array, Array]:
        # The view's mean (s, p), and the covariance (c, c) of its errors in the cells.
        points, (place, output) = self.points(x), self.cells
        if self.error_is_held:
            return self.view.mean(points), self.error_pattern
        moments = self.view.moments(points)
        std = jnp.sqrt(self.view.variance(points, moments, self.noisy))
        size = self.factor * std[place, output]
        covariance = jnp.outer(size, size) * self.error_pattern
        if len(points) > 1:
            between = self.view.covariance(points, moments, self.noisy) / (std[:, None] * std[None])
            covariance *= between.mean(-1)[place][:, place]
        return moments.mean, covariance

    def residual(self, x: Array, nuisance: Nuisance) -> tuple[Array, Array]:
        # The lower factor (c, c) of the cells' covariance, and their residuals (c,) whitened by it.
        (mean, covariance), (place, output) = self.predicted(x), self.cells
        if (bias := self.discrepancy) is not None:
            between = bias.correlation(bias.sites, nuisance.lengths)[place][:, place]
            covariance += nuisance.bias**2 * between * dot(bias.at_cells.T, bias.at_cells)
        diagonal = nuisance.noise**2 + 1e4 * eps(mean) * jnp.diag(covariance)
        lower = factors.cholesky(covariance + jnp.diag(diagonal))
        return lower, factors.solve_lower(lower, self.target - self.factor * mean[place, output])

    def __call__(self, x: ArrayLike, nuisance: ArrayLike | None = None) -> Array:
        """At unknown inputs x (u,), and `nuisance` parameters (nuisances,), whose prior is standard normal."""
        dtype = self.target.dtype
        x = jnp.asarray(x, dtype)
        z = jnp.zeros(self.nuisances, dtype) if nuisance is None else jnp.asarray(nuisance, dtype)
        if x.shape != self.placing.shape[:1] or z.shape != (self.nuisances,):
            raise ValueError(
                f"the likelihood takes {len(self.placing)} inputs and {self.nuisances} nuisance parameters; "
                f"got shapes {x.shape} and {z.shape}"
            )
        return _log_likelihood(self, x, z)


@jit()
def _log_likelihood(likelihood: Likelihood, x: Array, z: Array) -> Array:
    nuisance, (squares, dof, _) = likelihood.nuisance(z), likelihood.rest
    lower, whitened = likelihood.residual(x, nuisance)
    rest = squares / nuisance.noise**2 + 2 * dof * jnp.log(nuisance.noise)
    return likelihood.constant - (dot(whitened, whitened) + factors.log_det(lower) + rest) / 2
