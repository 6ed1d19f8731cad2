"""Draws from a Gaussian process, before or after it has seen data (slides 7 and 12)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import designs, factors, gls, inputs
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.kernels.base import Kernel
from jaxsurr.mapping import each
from jaxsurr.model import Model, outputs_first, outputs_last, region, regression
from jaxsurr.numerics import dot, in_type
from jaxsurr.prediction import over_points, predict
from jaxsurr.process import Probe
from jaxsurr.records import Record

SUPPORT = 512  # points at which a path is drawn jointly


def standard(key: Array, shape: tuple[int, int], dof: Array | None, dtype: Any) -> Array:
    """Rows of uncorrelated errors of scale one: normal, or each row jointly Student's t with `dof`."""
    normal, spread = jax.random.split(key)
    errors = jax.random.normal(normal, shape, dtype)
    return (
        errors
        if dof is None
        else errors * jnp.sqrt(dof / jax.random.chisquare(spread, dof, (shape[0], 1), dtype))
    )


def _standard_by_output(key: Array, shape: tuple[int, ...], dof: Array | None, dtype: Any) -> Array:
    """`standard` for each of shape[0] outputs."""
    keys = key[None] if shape[0] == 1 else jax.random.split(key, shape[0])
    dofs = None if dof is None else jnp.broadcast_to(dof, shape[0])
    return jax.vmap(lambda key, dof: standard(key, (shape[1], shape[2]), dof, dtype))(keys, dofs)


def _factor(covariance: Array) -> Array:
    """The lower factor of a covariance (m, m), with as little added to its diagonal as rounding allows."""
    size, dtype = len(covariance), covariance.dtype
    # A posterior covariance is a small difference of large terms, so rounding can leave it indefinite
    # by far more than its own size suggests. Its lowest eigenvalue says by how much.
    spectrum = jnp.linalg.eigvalsh(lax.stop_gradient(covariance))
    shift = gls.jitter(jnp.asarray(size, dtype)) * spectrum[-1] - 2 * jnp.minimum(spectrum[0], 0)
    return factors.cholesky(covariance + (shift + jnp.finfo(dtype).tiny) * jnp.eye(size, dtype=dtype))


@jit("count")
def _errors(key: Array, covariances: Array, dof: Array | None, count: int) -> Array:
    """Draws (k, count, m) of mean zero from covariances (k, m, m)."""
    outputs, size, _ = covariances.shape
    errors = _standard_by_output(key, (outputs, count, size), dof, covariances.dtype)
    return dot(errors, each(_factor, covariances).mT)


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
    covariance = inputs.number("sigma2", sigma2, dtype) * in_type(kernel, x)(x)
    return _errors(key, covariance[None], None, inputs.count("count", count))[0]


def posterior(model: Model, x_new: Any, count: int = 1, *, key: Array, noisy: bool = False) -> Array:
    """Joint draws (count, m), or (count, m, k) for several outputs, of a fitted model's response.

    They have the mean and covariance of `js.predict(model, x_new, noisy, full_cov=True)`.
    """
    x, single = inputs.points(x_new, model.layout)
    prediction = predict(model, x, noisy, full_cov=True)
    errors = _errors(key, outputs_first(prediction.cov, 2), prediction.dof, inputs.count("count", count))
    values = prediction.mean[None] + outputs_last(errors, model.layout)
    return values[:, 0] if single else values


class Paths(Record):
    """Functions drawn from a fitted model. Call it with points, as for `js.predict`."""

    model: Model
    support: Probe
    lower: Array  # (k, s, s): the factor of the covariance at the support
    errors: Array  # (k, count, s + 1): standard draws, the last of them for what the support cannot explain

    def at(self, x: Array) -> Array:
        """The paths (m, count) or (m, count, k) at checked points x (m, d)."""

        def of_output(row: tuple[Array, ...]) -> Array:
            lower, errors, covariance, variance, typical = row
            # The last feature is negligible but far from the support, where it alone is left.
            far = 0.03 * variance / jnp.sqrt(variance + typical)
            features = jnp.concatenate([factors.solve_lower(lower, covariance), far[None]])
            # Between its points the support explains too little, so each variance is made up to the model's.
            floor = 1e-5 * typical
            stretch = jnp.sqrt((variance + floor) / (jnp.sum(features**2, 0) + floor))
            return dot(errors, features).T * stretch[:, None]

        def of_points(model: Model, x: Array) -> Array:
            probe = model.probe(x)
            covariance = outputs_first(model.between(self.support, probe), 2)
            variances = outputs_first(probe.var), outputs_first(self.support.var).mean(1)
            errors = each(of_output, (self.lower, self.errors, covariance, *variances))
            return probe.mean[:, None] + outputs_last(errors, model.layout)

        return over_points(of_points, self.model, x, width=self.lower.shape[1] + self.errors.shape[1])

    def __call__(self, x_new: Any) -> Array:
        """The paths (count, m), or (count, m, k) for several outputs. One point (d,) gives no m axis."""
        x, single = inputs.points(x_new, self.model.layout)
        return _values(self.replace(model=self.model.compiled_form()), x, single)


@jit("single")
def _values(paths: Paths, x: Array, single: bool) -> Array:
    return paths.at(x)[0] if single else paths.at(x).swapaxes(0, 1)


@jit("count", "points")
def paths_in(model: Model, box: Box, count: int, points: int, key: Array) -> Paths:
    """`paths`, for checked arguments."""
    place, draw = jax.random.split(key)
    support = model.probe(box.from_unit(designs.net(points, len(box.lower), place, box.lower.dtype)))
    covariances = outputs_first(model.between(support, support), 2)
    errors = _standard_by_output(draw, (len(covariances), count, points + 1), model.dof, box.lower.dtype)
    return Paths(model, support, each(_factor, (covariances + covariances.mT) / 2), errors)


def paths(model: Model, count: int = 1, *, key: Array, bounds: Any = None, points: int = SUPPORT) -> Paths:
    """Draws of a fitted model's response as smooth functions, to evaluate anywhere and to differentiate.

    Each is drawn jointly at quasi-random `points` and kriged between them. The paths have the model's mean
    and variance everywhere. Their correlations are the model's as far as those points resolve them.

    Args:
        bounds: where the points lie, as for `js.sobol_indices`; by default the box of the runs.

    Returns:
        A function from points (m, d) to values (count, m), which is also a pytree.
    """
    compiled, box = regression(model), region(model, bounds)
    inputs.check_covariance_size(points := inputs.count("points", points))
    return paths_in(compiled, box, inputs.count("count", count), points, key).replace(model=model)
