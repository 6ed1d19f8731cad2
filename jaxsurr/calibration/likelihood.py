"""The likelihood of measurements: Gaussian, with their noise, the surrogate's error and any discrepancy.

It works on c cells, each of which is scaled so that its noise is one.
"""

from typing import NamedTuple

import jax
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
    """The log likelihood of some measurements, as a JAX function of the unknown inputs.

    Examples:
        >>> likelihood = js.calibration.log_likelihood(js.kriging.fit(x, y), [0.8, 0.7, 0.9])
        >>> value = likelihood(x_new[0], np.zeros(likelihood.nuisances))
    """

    view: Model  # of checked points
    settings: Array  # (s, d)
    placing: Array  # (u, d): from the unknown inputs to all
    cells: Array  # (2, c): the setting of each, and its output of the view
    factor: Array  # (c,): on that output
    target: Array  # (c,)
    error_pattern: Array  # (c, c): the errors' correlations across outputs; if held, their whole covariance
    error_links: Array | None  # (k, c): each output's correlation with the cells; None if the error is held
    discrepancy: Discrepancy | None
    rest: Array  # (3,): the sum of squares outside the cells, its degrees of freedom, the model's part
    constant: Array
    estimates_noise: bool = static()
    noisy: bool = static()  # whether what the model took for noise counts as its error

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
        if self.error_links is None:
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

    def reality(self, model: Model, x: Array, z: Array, new: Array, sites: Array) -> tuple[Array, Array]:
        # The real response's mean and variance (m, k) at `new` settings with these `sites`, given x and z.
        nuisance, (place, output), points = self.nuisance(z), self.cells, new + dot(x, self.placing)[None]
        own = model.moments(points)
        mean, variance = own.mean, model.variance(points, own, self.noisy)
        links, modes = (
            [],
            [],
        )  # covariances (m, c, b) with the cells of some coefficients, and their modes (b, k)
        if (bias := self.discrepancy) is not None:
            between = nuisance.bias**2 * bias.correlation(sites, nuisance.lengths)[:, place]
            links, modes = [between[:, :, None] * bias.at_cells.T[None]], [bias.modes]
            variance += nuisance.bias**2 * jnp.sum(bias.modes**2, 0, keepdims=True)
        if self.error_links is not None:  # the measurements then tell of the surrogate's error too
            measured = model.moments(self.points(x))
            stds = [
                model.variance(at, each, self.noisy) ** 0.5
                for at, each in ((points, own), (self.points(x), measured))
            ]
            between = (model.cross_covariance(own, measured) / (stds[0][:, None] * stds[1][None])).mean(-1)
            sizes = between[:, place] * (self.factor * stds[1][place, output])[None]
            links.append(sizes[:, :, None] * stds[0][:, None] * self.error_links.T[None])
            modes.append(jnp.eye(mean.shape[1], dtype=mean.dtype))
        if not links:
            return mean, variance
        (lower, whitened), shapes = self.residual(x, nuisance), jnp.concatenate(modes)
        explained = jax.vmap(factors.solve_lower, (None, 0))(lower, jnp.concatenate(links, 2))
        mean += dot(jnp.einsum("c,mcb->mb", whitened, explained, precision="highest"), shapes)
        removed = jnp.einsum(
            "ak,mab,bk->mk", shapes, dot(explained.mT, explained), shapes, precision="highest"
        )
        return mean, jnp.maximum(variance - removed, eps(mean) * variance)

    def __call__(self, x: ArrayLike, nuisance: ArrayLike | None = None) -> Array:
        """At unknown inputs x (u,), and `nuisance` parameters, whose prior is standard normal."""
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
