"""The worth of a run at each of some points, as plain functions of a model."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr, ndtr
from jax.scipy.stats import norm
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import designs
from jaxsurr._jax.batching import in_chunks
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import is_eager
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.boundary import as_model_with_runs, as_region, as_regression_model
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import predict

_REFERENCE = 1024  # points
_TAIL = 4.0  # standard deviations, beyond which φ(u) + uΦ(u) cancels


def mse(model: Model, x_new: ArrayLike) -> Array:
    """The mean squared error of the prediction.

    Examples:
        >>> variance = js.criteria.mse(js.kriging.fit(x, y), x_new)
    """
    return predict(model, x_new).var


@jit("single")
def _imse_reduction(model: Model, x: Array, single: bool, reference: Array) -> Array:
    moments = model.moments(reference)
    values = model.schema.squeeze(in_chunks(lambda rows: model.mse_reduction(rows, moments), x, 256))
    return values[0] if single else values


def _only_exact_runs(model: Model, points: Array) -> bool:
    """Whether points can be seen to be runs of a model that interpolates, which leaves no error there."""
    if not (isinstance(model, HasRuns) and is_eager(model, points)):
        return False
    sites = {
        site.tobytes() for site in np.asarray(model.runs.x, np.float32)
    }  # but for a logarithm's rounding
    return all(point.tobytes() in sites for point in np.asarray(points, np.float32)) and not np.any(
        model.noise
    )


def imse_reduction(model: Model, x_new: ArrayLike, reference: ArrayLike | None = None) -> Array:
    """How far one more run at each point would lower the mean of the MSE over the `reference` points.

    By default they fill the model's space, or the box of its runs. The same stands in for the runs of a model
    that interpolates, where no error is left to lower.

    Examples:
        >>> worth = js.criteria.imse_reduction(js.kriging.fit(x, y), x_new)
    """
    model = on_points(as_regression_model(model))
    points = None if reference is None else checks.points(reference, model.schema, "reference")[0]
    if points is None or _only_exact_runs(model, points):
        points = designs.sobol_in(as_region(model, None), _REFERENCE, jax.random.key(0)).astype(
            model.schema.dtype
        )
    return _imse_reduction(model, *checks.points(x_new, model.schema), points)


def _far_tail(z: Array) -> Array:
    """1 − z·Φ(−z)/φ(z) for z ≥ `_TAIL`, from Laplace's continued fraction Φ(−z)/φ(z) = 1/(z + c).

    c/z is multiplied out into p/q, polynomials in 1/z², which spares a chain of divisions.
    """
    p, q, w = Polynomial([0]), Polynomial([1]), Polynomial([0, 1])
    for k in range(30, 0, -1):
        p, q = k * w * q, q + p
    small = (1 / z) ** 2
    above, below = (
        reduce(lambda total, term: total * small + term, each.coef[::-1].tolist()) for each in (p, p + q)
    )
    return above / below


@jit()
def log_improvement(gain: Array, std: Array) -> Array:
    """log E[max(G, 0)] for a normal G with mean `gain`: log(std) + log(φ(u) + uΦ(u)), u = gain/std."""
    u = gain / std
    near, far = jnp.where(u > -_TAIL, u, 0.0), jnp.where(u > -_TAIL, _TAIL, -u)
    tail = norm.logpdf(far) + jnp.log(_far_tail(far))
    return jnp.log(std) + jnp.where(u > -_TAIL, jnp.log(norm.pdf(near) + near * ndtr(near)), tail)


@jit()
def _lowest(model: HasRuns) -> Array:
    # By its place: the derivative of `jnp.min` is NaN where XLA computes the values twice and rounds apart.
    values = model.means(model.sites)
    return model.schema.squeeze(jnp.take_along_axis(values, jnp.argmin(values, 0)[None], 0)[0])


def log_expected_improvement(
    model: Model, x_new: ArrayLike, best: jax.typing.ArrayLike | None = None
) -> Array:
    """log E[max(best − y, 0)], accurate however small the improvement.

    By default `best` is the lowest predicted response at a run, which is the lowest y if there is no noise.

    Examples:
        >>> worth = js.criteria.log_expected_improvement(js.kriging.fit(x, y), x_new)
    """
    prediction = predict(model, x_new)
    best = _lowest(as_model_with_runs(model)) if best is None else best
    return log_improvement(jnp.broadcast_to(best, prediction.mean.shape) - prediction.mean, prediction.std)


def log_probability_of_feasibility(
    model: Model, x_new: ArrayLike, limit: jax.typing.ArrayLike = 0.0
) -> Array:
    """log P(y ≤ limit), accurate however small the probability.

    Examples:
        >>> logs = js.criteria.log_probability_of_feasibility(js.kriging.fit(x, y), x_new)
    """
    prediction = predict(model, x_new)
    return log_ndtr((jnp.broadcast_to(limit, prediction.mean.shape) - prediction.mean) / prediction.std)


def probability_of_feasibility(model: Model, x_new: ArrayLike, limit: jax.typing.ArrayLike = 0.0) -> Array:
    """P(y ≤ limit).

    Examples:
        >>> chance = js.criteria.probability_of_feasibility(js.kriging.fit(x, y), x_new, limit=1.0)
    """
    return jnp.exp(log_probability_of_feasibility(model, x_new, limit))
