"""Predictions from any regression model."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax import quantiles
from jaxsurr._jax.batching import check_mesh, on_mesh
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pointwise import over_points
from jaxsurr._jax.pytree import Record, is_concrete, is_eager, on_host
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import as_regression_model
from jaxsurr._model.compiled import moments_of
from jaxsurr._model.encoded import on_points
from jaxsurr._model.schema import Schema

T = TypeVar("T")


class Prediction(Record):
    """Predicted responses and their mean squared errors: (m,), or (m, k) for several outputs.

    Examples:
        >>> prediction = js.predict(js.fit(x, y), x_new)
        >>> lower, upper = prediction.interval(0.9)
    """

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


def _latent(model: Model, x: Array) -> tuple[Array, Array]:
    return model.mean_and_variance(x, False)


def _latent_of_block(model: Model, x: Array) -> tuple[Array, Array]:
    return moments_of(model, x)[:2]


def _observed(model: Model, x: Array) -> tuple[Array, Array]:
    return model.mean_and_variance(x, True)


def means_and_variances(model: Model, x: Array, noisy: bool, mesh: Mesh | None = None) -> tuple[Array, Array]:
    """`model.mean_and_variance` at any number of points."""
    if noisy:
        return over_points(_observed, model, x, model.width, mesh)
    return over_points(
        _latent, model, x, model.width, mesh, _latent_of_block if model.slow_to_compile else None
    )


def _for_user(model: Model, x: Array, single: bool, noisy: bool | None, mesh: Mesh | None) -> Any:
    """The mean, and its variance unless `noisy` is None."""
    values = model.means(x, mesh) if noisy is None else means_and_variances(model, x, noisy, mesh)
    return as_result(values, model.schema, single)


_as_one_program = jit("single", "noisy", "mesh")(_for_user)

# An eager derivative at one point takes longer to pass on its many intermediates than to compute them again.
_recomputed = jit("single", "noisy", "mesh")(jax.checkpoint(_for_user, static_argnums=(2, 3, 4)))


def _pointwise(model: Model, x: Array, single: bool, noisy: bool | None, mesh: Mesh | None) -> Any:
    if mesh is None and is_eager(model, x) and len(x) > 1:
        return _for_user(model, x, single, noisy, mesh)
    is_transformed_eagerly = single and is_eager(model) and not is_concrete(x)
    return on_mesh(_recomputed if is_transformed_eagerly else _as_one_program, mesh, model, x, single, noisy)


@jit("noisy")
def _jointly(model: Model, x: Array, noisy: bool) -> tuple[Array, Array, Array]:
    moments = model.moments(x)
    return moments.mean, model.variance(x, moments, noisy), model.covariance(x, moments, noisy)


def as_result(values: T, schema: Schema, single: bool) -> T:
    """Arrays (m, …, k) as a user gets them: JAX's own, without the axes that their data had none of."""
    values = schema.squeeze(on_host(values))
    values = jax.tree.map(lambda leaf: leaf[0, ...], values) if single else values
    return jax.device_put(values) if is_concrete(values) else values


def predict(
    model: Model, x_new: ArrayLike, noisy: bool = False, *, full_cov: bool = False, mesh: Mesh | None = None
) -> Prediction:
    """The response at new points, with its uncertainty.

    Args:
        model: any fitted regression model.
        x_new: points (m, d), or (m,) for one input. One point (d,) gives results with no row axis. The
            columns of a DataFrame or a dict are matched by name, and a dict of single values is one point.
        noisy: add the noise of one new observation. Where the noise differs by row, that is its mean.
        full_cov: also give the covariance between the points, as `.cov`.
        mesh: a `jax.sharding.Mesh`, over whose devices the points are spread, unless `full_cov` is set.

    Returns:
        `.mean`, `.var`, `.std` and `.interval(level)`.

    Examples:
        >>> prediction = js.predict(js.fit(x, y), x_new)
        >>> prediction.mean, prediction.std
    """
    model, (x, single) = on_points(as_regression_model(model)), checks.points(x_new, model.schema)
    if not full_cov:
        mean, var = _pointwise(model, x, single, bool(noisy), mesh)
        return Prediction(mean, var, None, model.dof)
    checks.check_covariance_size(len(x))
    check_mesh(mesh)
    mean, var, cov = _jointly(model, x, bool(noisy))
    mean, var = as_result((mean, var), model.schema, single)
    return Prediction(mean, var, as_result(cov, model.schema, False), model.dof)


def predict_mean(model: Model, x_new: ArrayLike, *, mesh: Mesh | None = None) -> Array:
    """`predict(model, x_new).mean` alone, which for kriging needs no solve: O(n) a point.

    Examples:
        >>> slope = jax.grad(js.predict_mean, 1)(js.kriging.fit(x, y), x_new[0])
    """
    model, (x, single) = on_points(as_regression_model(model)), checks.points(x_new, model.schema)
    return _pointwise(model, x, single, None, mesh)
