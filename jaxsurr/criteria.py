"""How much a run at a point would be worth. Higher is better.

Each criterion takes any regression model and points as `js.predict` does, gives one value for each point
and output, and is differentiable in the points and the model.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, ndtr
from jax.scipy.stats import norm

from jaxsurr import inputs
from jaxsurr.compiling import jit
from jaxsurr.mapping import in_chunks
from jaxsurr.model import Model, regression
from jaxsurr.prediction import means, predict

_TAIL = 4.0  # standard deviations, beyond which φ(u) + uΦ(u) cancels


def mse(model: Model, x_new: Any) -> Array:
    """The mean squared error: the lecture's measure of goodness."""
    return predict(model, x_new).var


@jit("single")
def _imse_reduction(model: Model, x: Array, single: bool, reference: Array) -> Array:
    probe = model.probe(reference)
    values = in_chunks(lambda rows: model.mse_reduction(rows, probe), x, 256)
    return values[0] if single else values


def imse_reduction(model: Model, x_new: Any, reference: Any) -> Array:
    """How far one more run at each point would lower the mean of the MSE over the `reference` points."""
    compiled, (reference, _) = regression(model), inputs.points(reference, model.layout)
    return _imse_reduction(compiled, *inputs.points(x_new, model.layout), reference)


@jit()
def log_improvement(gain: Array, std: Array) -> Array:
    """log E[max(G, 0)] for a normal G with mean `gain`: log(std) + log(φ(u) + uΦ(u)), u = gain/std."""
    u = gain / std
    near, far = jnp.where(u > -_TAIL, u, 0.0), jnp.where(u > -_TAIL, _TAIL, -u)
    # Laplace's continued fraction is Φ(−z)/φ(z) = 1/(z + c), so that 1 − z·Φ(−z)/φ(z) = c/(z + c).
    c = jnp.zeros_like(far)
    for k in range(30, 0, -1):
        c = k / (far + c)
    tail = norm.logpdf(far) + jnp.log(c / (far + c))
    return jnp.log(std) + jnp.where(u > -_TAIL, jnp.log(norm.pdf(near) + near * ndtr(near)), tail)


@jit()
def _lowest(model: Model) -> Array:
    return jnp.min(means(model, model.runs.x[model.used_rows]), 0)


def log_expected_improvement(model: Model, x_new: Any, best: Any = None) -> Array:
    """log E[max(best − y, 0)], accurate however small the improvement.

    By default `best` is the lowest predicted response at a run, which is the lowest y if there is no noise.
    """
    prediction = predict(model, x_new)
    best = _lowest(model.compiled_form()) if best is None else best
    return log_improvement(jnp.broadcast_to(best, prediction.mean.shape) - prediction.mean, prediction.std)


def log_probability_of_feasibility(model: Model, x_new: Any, limit: Any = 0.0) -> Array:
    """log P(y ≤ limit), accurate however small the probability."""
    prediction = predict(model, x_new)
    return log_ndtr((jnp.broadcast_to(limit, prediction.mean.shape) - prediction.mean) / prediction.std)


def probability_of_feasibility(model: Model, x_new: Any, limit: Any = 0.0) -> Array:
    """P(y ≤ limit)."""
    return jnp.exp(log_probability_of_feasibility(model, x_new, limit))
