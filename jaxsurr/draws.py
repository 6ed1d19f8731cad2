"""Draws from a Gaussian process at given points, before or after it has seen data (slides 7 and 12)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import factors, gls, inputs
from jaxsurr.compiling import jit
from jaxsurr.kernels.base import Kernel
from jaxsurr.model import Model
from jaxsurr.numerics import dot, in_type
from jaxsurr.prediction import predict


@jit("count")
def _errors(key: Array, covariance: Array, dof: Array | None, count: int) -> Array:
    """Draws (count, m) of mean zero from a covariance (m, m): normal, or Student's t with `dof`."""
    size, dtype = len(covariance), covariance.dtype
    # A posterior covariance is a small difference of large terms, so rounding can leave it indefinite
    # by far more than its own size suggests. Its lowest eigenvalue says by how much.
    spectrum = jnp.linalg.eigvalsh(lax.stop_gradient(covariance))
    shift = gls.jitter(jnp.asarray(size, dtype)) * spectrum[-1] - 2 * jnp.minimum(spectrum[0], 0)
    lower = factors.cholesky(covariance + (shift + jnp.finfo(dtype).tiny) * jnp.eye(size, dtype=dtype))
    normal, spread = jax.random.split(key)
    errors = dot(jax.random.normal(normal, (count, size), dtype), lower.T)
    return (
        errors
        if dof is None
        else errors * jnp.sqrt(dof / jax.random.chisquare(spread, dof, (count, 1), dtype))
    )


def prior(
    kernel: Kernel, x: Any, count: int = 1, *, key: Array, sigma2: Any = 1.0, dtype: Any = None
) -> Array:
    """Draws (count, m) at x (m, d) or (m,) from the process with mean zero and covariance σ²·kernel.

    The kernel's parameters must all be given.
    """
    dtype = inputs.precision(dtype)
    x = inputs.array("x", x, dtype)
    x = inputs.finite("x", x[:, None] if x.ndim == 1 else x)
    inputs.check_covariance_size(len(x))
    correlation = in_type(kernel, x)(x)
    return _errors(
        key, inputs.number("sigma2", sigma2, dtype) * correlation, None, inputs.count("count", count)
    )


def posterior(model: Model, x_new: Any, count: int = 1, *, key: Array, noisy: bool = False) -> Array:
    """Joint draws (count, m), or (count, m, k) for several outputs, of a fitted model's response.

    They have the mean and covariance of `js.predict(model, x_new, noisy, full_cov=True)`.
    """
    x, single = inputs.points(x_new, model.layout)
    prediction = predict(model, x, noisy, full_cov=True)
    draw = partial(_errors, dof=prediction.dof, count=inputs.count("count", count))
    if prediction.mean.ndim == 1:
        errors = draw(key, prediction.cov)
    else:
        errors = jax.vmap(draw, (0, -1), -1)(jax.random.split(key, prediction.mean.shape[1]), prediction.cov)
    values = prediction.mean[None] + errors
    return values[:, 0] if single else values
