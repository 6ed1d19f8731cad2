"""Predictions from any regression model."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax import quantiles
from jaxsurr._jax.batching import in_chunks, on_mesh, shard_rows
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import Record
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import as_regression_model

T = TypeVar("T")

_CHUNK = 2**20  # numbers held at a time


class Prediction(Record):
    """Predicted responses and their mean squared errors: (m,), or (m, k) for several outputs."""

    mean: Array
    var: Array
    cov: Array | None = None  # (m, m) or (m, m, k), if it was asked for
    dof: Array | None = None  # of Student's t; None for the normal distribution

    @property
    def std(self) -> Array:
        """The square root of `var`."""
        return jnp.sqrt(self.var)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Limits (lower, upper) that hold the truth with probability `level`, point by point."""
        width = quantiles.two_sided(checks.probability("level", level, self.var.dtype.name), self.dof)
        half = jnp.broadcast_to(width, self.var.shape) * self.std
        return self.mean - half, self.mean + half


def over_points(
    function: Callable[[Model, Array], T], model: Model, x: Array, mesh: Mesh | None = None, width: int = 0
) -> T:
    """`function(model, x)` for a function of independent points, in bounded memory on each device.

    `width` is what the function holds for each point, beyond what the model does.
    """
    size = max(_CHUNK // (model.width + width), 256)
    return shard_rows(lambda model, x: in_chunks(partial(function, model), x, size), model, x, mesh)


def means(model: Model, x: Array, mesh: Mesh | None = None) -> Array:
    """`model.mean` any number of points."""
    return over_points(lambda model, x: model.mean(x), model, x, mesh)


@jit("single", "mesh")
def _mean(model: Model, x: Array, single: bool, mesh: Mesh | None) -> Array:
    mean = model.schema.squeeze(means(model, x, mesh))
    return mean[0] if single else mean


@jit("single", "noisy", "full_cov", "mesh")
def _predict(
    model: Model, x: Array, single: bool, noisy: bool, full_cov: bool, mesh: Mesh | None
) -> Prediction:
    if full_cov:
        moments = model.moments(x)
        mean, var, cov = moments.mean, model.variance(x, moments, noisy), model.covariance(x, moments, noisy)
    else:
        (mean, var), cov = (
            over_points(lambda model, x: model.mean_and_variance(x, noisy), model, x, mesh),
            None,
        )
    mean, var, cov = model.schema.squeeze((mean, var, cov))
    return Prediction(mean[0], var[0], cov, model.dof) if single else Prediction(mean, var, cov, model.dof)


def predict(
    model: Model, x_new: ArrayLike, noisy: bool = False, *, full_cov: bool = False, mesh: Mesh | None = None
) -> Prediction:
    """The response at new points, with its uncertainty.

    Args:
        model: any fitted regression model.
        x_new: points (m, d), or (m,) for one input. One point (d,) gives results with no row axis. A
            DataFrame's columns are matched by name.
        noisy: add the noise of one new observation. Where the noise differs by row, that is its mean.
        full_cov: also give the covariance between the points, as `.cov`.
        mesh: a `jax.sharding.Mesh`, over whose devices the points are spread, unless `full_cov` is set.

    Returns:
        `.mean`, `.var`, `.std` and `.interval(level)`.
    """
    model, (x, single) = as_regression_model(model), checks.points(x_new, model.schema)
    if full_cov:
        checks.check_covariance_size(len(x))
    return on_mesh(_predict, mesh, model, x, single, bool(noisy), bool(full_cov))


def predict_mean(model: Model, x_new: ArrayLike, *, mesh: Mesh | None = None) -> Array:
    """`predict(model, x_new).mean` alone, which for kriging needs no solve: O(n) a point."""
    return on_mesh(_mean, mesh, as_regression_model(model), *checks.points(x_new, model.schema))
