"""Predictions from any regression model, and its update with new runs."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jaxsurr import inputs, quantiles
from jaxsurr.compiling import jit
from jaxsurr.mapping import in_chunks, on_mesh, spread
from jaxsurr.model import Model, regression
from jaxsurr.records import Record

M = TypeVar("M", bound=Model)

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
        width = quantiles.two_sided(inputs.probability("level", level, self.var.dtype.name), self.dof)
        half = jnp.broadcast_to(width, self.var.shape) * self.std
        return self.mean - half, self.mean + half


def over_points(
    function: Callable[[Any, Array], Any], model: Model, x: Array, mesh: Mesh | None = None, width: int = 0
) -> Any:
    """`function(model, x)` for a function of independent points, in bounded memory on each device.

    `width` is what the function holds for each point, beyond what the model does.
    """
    size = max(_CHUNK // (model.width + width), 256)
    return spread(lambda model, x: in_chunks(partial(function, model), x, size), model, x, mesh)


def means(model: Model, x: Array, mesh: Mesh | None = None) -> Array:
    """`model.mean_at` any number of points."""
    return over_points(lambda model, x: model.mean_at(x), model, x, mesh)


@jit("single", "mesh")
def _mean(model: Model, x: Array, single: bool, mesh: Mesh | None) -> Array:
    mean = means(model, x, mesh)
    return mean[0] if single else mean


@jit("single", "noisy", "full_cov", "mesh")
def _predict(
    model: Model, x: Array, single: bool, noisy: bool, full_cov: bool, mesh: Mesh | None
) -> Prediction:
    if full_cov:
        probe = model.probe(x)
        mean, var, cov = probe.mean, model.variance_at(x, probe, noisy), model.covariance_at(x, probe, noisy)
    else:
        (mean, var), cov = over_points(lambda model, x: model.moments_at(x, noisy), model, x, mesh), None
    return Prediction(mean[0], var[0], cov, model.dof) if single else Prediction(mean, var, cov, model.dof)


def predict(
    model: Model, x_new: Any, noisy: bool = False, *, full_cov: bool = False, mesh: Mesh | None = None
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
    compiled, (x, single) = regression(model), inputs.points(x_new, model.layout)
    if full_cov:
        inputs.check_covariance_size(len(x))
    return on_mesh(_predict, mesh, compiled, x, single, bool(noisy), bool(full_cov))


def predict_mean(model: Model, x_new: Any, *, mesh: Mesh | None = None) -> Array:
    """`predict(model, x_new).mean` alone, which for kriging needs no solve: O(n) a point."""
    return on_mesh(_mean, mesh, regression(model), *inputs.points(x_new, model.layout))


def update(model: M, x: Any, y: Any, *, noise: Any = None, mask: Any = None) -> M:
    """The model with further runs, in O(n²) for each.

    The kernel, σ² and the noise level are held, and the trend is estimated again.

    Args:
        model: a model from `js.fit`, `js.kriging.fit` or `js.vecchia.fit`.
        x, y: the new runs, in the form of the fitted ones, or one run as a point (d,) and its response.
        noise: their noise variances, if the model was given one for each row.
        mask: False for rows to leave out.
    """
    if regression(model).needs_noise != (noise is not None):
        raise ValueError(
            "the model has a noise variance for each row, so the new runs need noise= too"
            if model.needs_noise
            else "noise= is for models with a noise variance for each row; this one keeps its own noise level"
        )
    return model.updated(inputs.further_runs(x, y, noise, mask, model.layout))
