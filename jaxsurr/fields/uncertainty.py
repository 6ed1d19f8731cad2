"""A field's errors taken together: their covariance, and a band that holds all of them at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax.batching import in_chunks
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot
from jaxsurr._model.boundary import as_regression_model
from jaxsurr._model.prediction import predict
from jaxsurr.fields.model import Field

_DRAWS = 2048


def _checked(model: object) -> Field:
    if not isinstance(checked := as_regression_model(model), Field):
        raise TypeError(f"this needs a model from js.fields.fit; got a {type(model).__name__}")
    return checked


@jit(once=True)
def _critical_value(modes: Array, largest: Array, level: Array) -> Array:
    """The `level` quantile of the largest standardised error: of normal ones, or of held-out ones if more."""
    normal = jax.random.normal(jax.random.key(0), (_DRAWS, len(modes)), modes.dtype)
    drawn = in_chunks(lambda rows: jnp.abs(dot(rows, modes)).max(1), normal, max(2**22 // modes.shape[1], 1))
    rows = jnp.sum(largest > 0)
    beyond = jnp.maximum(
        rows - jnp.ceil(level * (rows + 1)).astype(int), 0
    )  # the rank of conformal prediction
    return jnp.maximum(jnp.quantile(drawn, level), jnp.sort(largest)[::-1][beyond])


def band(model: Field, x_new: ArrayLike, level: float = 0.95, noisy: bool = False) -> tuple[Array, Array]:
    """Limits (lower, upper) within which the whole field at a point lies, with probability `level`.

    They are wider than `js.predict(model, x_new, noisy).interval(level)`, which holds each output alone.

    Examples:
        >>> model = js.fields.fit(x, np.sin(np.outer(y, np.linspace(1, 2, 50))))
        >>> lower, upper = js.fields.band(model, x_new[0], level=0.9)
    """
    model, prediction = _checked(model), predict(model, x_new, noisy)
    level = checks.probability("level", level, model.schema.dtype)
    half = _critical_value(model.error_modes, model.largest_errors, level) * prediction.std
    return prediction.mean - half, prediction.mean + half


def covariance(
    model: Field, x_new: ArrayLike, weights: ArrayLike | None = None, noisy: bool = False
) -> Array:
    """The covariance (m, k, k) of the errors of the k outputs, flattened, at each point; (k, k) for one.

    With `weights` of one field's shape, it is the variance (m,) of the weighted sum, such as an integral.

    Examples:
        >>> model = js.fields.fit(x, np.sin(np.outer(y, np.linspace(1, 2, 50))))
        >>> of_the_average = js.fields.covariance(model, x_new, np.full(50, 1 / 50))
    """
    model, std = _checked(model), predict(model, x_new, noisy).std
    shape, modes = model.schema.output_shape, model.error_modes
    std = std.reshape(*std.shape[: std.ndim - len(shape)], modes.shape[1])
    if weights is None:
        checks.check_covariance_size(modes.shape[1], "outputs")
        return jnp.einsum("...k,kl,...l->...kl", std, dot(modes.T, modes), std, precision="highest")
    if (given := checks.array("weights", weights, model.schema.dtype)).shape != shape:
        raise ValueError(f"weights must have the field's shape {shape}; got shape {np.shape(given)}")
    return jnp.sum(dot(std, modes.T * given.reshape(-1, 1)) ** 2, -1)
