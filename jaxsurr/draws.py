"""Draws from a Gaussian process, before or after it has seen data."""

from abc import ABC, abstractmethod

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import designs, factors, gls
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.batching import map_rows
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import Record, in_type
from jaxsurr._jax.stages import staged
from jaxsurr._model.base import Model, Moments
from jaxsurr._model.boundary import as_region, as_regression_model
from jaxsurr._model.compiled import Compiled
from jaxsurr._model.correlated import CorrelatedOutputs
from jaxsurr._model.encoded import on_points
from jaxsurr._model.outputs import map_outputs, outputs_first, outputs_last
from jaxsurr._model.prediction import as_result, over_points, predict
from jaxsurr.kernels.base import Kernel

__all__ = ["prior", "posterior", "paths"]

SUPPORT = 512  # points at which a path is drawn jointly


def standard(key: Array, shape: tuple[int, int], dof: Array | None, dtype: DTypeLike) -> Array:
    """Rows of uncorrelated errors of scale one: normal, or each row jointly Student's t with `dof`."""
    normal, spread = jax.random.split(key)
    errors = jax.random.normal(normal, shape, dtype)
    return (
        errors
        if dof is None
        else errors * jnp.sqrt(dof / jax.random.chisquare(spread, dof, (shape[0], 1), dtype))
    )


def _standard_by_output(key: Array, shape: tuple[int, ...], dof: Array | None, dtype: DTypeLike) -> Array:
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
    return dot(errors, map_rows(_factor, covariances).mT)


@jit()
def _mixed(drawn: Array, drawn_variance: Array, modes: Array, variance: Array) -> Array:
    """Errors (m, count, k) with a `variance` (m, k), from draws (m, count·q, 1) of an error process."""
    mixed = dot(drawn.reshape(len(drawn), -1, len(modes)), modes)
    return mixed * jnp.sqrt(variance / drawn_variance)[:, None]


def prior(
    kernel: Kernel,
    x: ArrayLike,
    count: int = 1,
    *,
    key: Array,
    sigma2: ArrayLike = 1.0,
    dtype: DTypeLike | None = None,
) -> Array:
    """Draws (count, m) at x (m, d) or (m,) from the process with mean zero and covariance σ²·kernel.

    The kernel's parameters must all be given.

    Examples:
        >>> values = js.draws.prior(js.kernels.matern(1.5, 0.3), x_new, 5, key=key)
    """
    dtype = checks.precision(dtype)
    x = checks.array("x", x, dtype)
    x = checks.finite("x", x[:, None] if x.ndim == 1 else x)
    checks.check_covariance_size(len(x))
    covariance = checks.number("sigma2", sigma2, dtype) * in_type(kernel, x)(x)
    return _errors(key, covariance[None], None, checks.count("count", count))[0]


def posterior(model: Model, x_new: ArrayLike, count: int = 1, *, key: Array, noisy: bool = False) -> Array:
    """Joint draws (count, m), or (count, m, k) for several outputs, of a fitted model's response.

    They have the mean and covariance of `js.predict(model, x_new, noisy, full_cov=True)`. Those of a field
    are correlated across its outputs too.

    Examples:
        >>> values = js.draws.posterior(js.kriging.fit(x, y), x_new, 5, key=key)
    """
    x, single = checks.points(x_new, model.schema)
    count = checks.count("count", count)
    if isinstance(model, CorrelatedOutputs):
        prediction, process = predict(model, x, noisy), predict(model.error_process, x, noisy, full_cov=True)
        drawn = _errors(key, outputs_first(process.cov), None, count * len(model.error_modes))  # type: ignore[arg-type]
        variance = prediction.var.reshape(len(x), -1)
        errors = _mixed(drawn.T, process.var, model.error_modes, variance).swapaxes(0, 1)
    else:
        prediction = predict(model, x, noisy, full_cov=True)
        covariances = jnp.reshape(prediction.cov, (len(x), len(x), -1))  # type: ignore[arg-type]
        errors = outputs_last(_errors(key, outputs_first(covariances), prediction.dof, count))
    values = prediction.mean[None] + model.schema.squeeze(errors)
    return values[:, 0] if single else values


class Functions(Record, ABC):
    """Functions drawn from a fitted model. Call it with points, as for `js.predict`."""

    model: Model

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers they hold in memory for each point."""

    @abstractmethod
    def at(self, x: Array) -> Array:
        """The paths (m, count, k) at checked points x (m, d)."""

    def __call__(self, x_new: ArrayLike) -> Array:
        """The paths (count, m), or (count, m, k) for several outputs. One point (d,) gives no m axis."""
        x, single = checks.points(x_new, self.model.schema)
        values = over_points(type(self).at, self, x, self.width)
        return as_result(values if single else values.swapaxes(0, 1), self.model.schema, single)


class Paths(Functions):
    """Those that are drawn jointly at some points, and kriged between them."""

    support: Moments
    lower: Array  # (k, s, s): the factor of the covariance at the support
    errors: Array  # (k, count, s + 1): standard draws, the last of them for what the support cannot explain

    @property
    def width(self) -> int:
        return self.model.width + self.lower.shape[1] + self.errors.shape[1]

    def at(self, x: Array) -> Array:
        moments = self.model.moments(x)
        covariance = self.model.cross_covariance(self.support, moments)
        return _kriged(self.lower, self.errors, self.support.var, covariance, moments.mean, moments.var)


class FieldPaths(Functions):
    """Those of a field, from a path of its error process for each mode of each."""

    process: Paths
    modes: Array

    @property
    def width(self) -> int:
        return self.process.width + self.process.errors.shape[1] // len(self.modes) * self.model.width

    def at(self, x: Array) -> Array:
        mean, variance = self.model.mean_and_variance(x, False)
        return mean[:, None] + _mixed(
            self.process.at(x), self.process.model.moments(x).var, self.modes, variance
        )


@jit()
def _kriged(
    lower: Array, errors: Array, at_support: Array, covariance: Array, mean: Array, var: Array
) -> Array:
    """Paths at m points, from the variances (s, k) at the support and its covariances (s, m, k) with them."""

    def of_output(lower: Array, errors: Array, covariance: Array, variance: Array, typical: Array) -> Array:
        # The last feature is negligible but far from the support, where it alone is left.
        far = 0.03 * variance / jnp.sqrt(variance + typical)
        features = jnp.concatenate([factors.solve_lower(lower, covariance), far[None]])
        # Between its points the support explains too little, so each variance is made up to the model's.
        floor = 1e-5 * typical
        stretch = jnp.sqrt((variance + floor) / (jnp.sum(features**2, 0) + floor))
        return dot(errors, features).T * stretch[:, None]

    drawn = map_outputs(of_output, lower, errors, outputs_first(covariance), var.T, at_support.mean(0))
    return mean[:, None] + outputs_last(drawn)


@jit("count", once=True)
def _at_support(covariance: Array, dof: Array | None, count: int, key: Array) -> tuple[Array, Array]:
    points, _, outputs = covariance.shape
    covariances, draw = outputs_first(covariance), jax.random.split(key)[1]
    errors = _standard_by_output(draw, (outputs, count, points + 1), dof, covariance.dtype)
    return map_rows(_factor, (covariances + covariances.mT) / 2), errors


@staged("count")
def paths_through(model: Model, points: Array, count: int, key: Array) -> Paths:
    """`paths` that are drawn jointly at some checked points."""
    model = Compiled.of(model)
    support = model.moments(points.astype(model.schema.dtype))
    return Paths(
        model, support, *_at_support(model.cross_covariance(support, support), model.dof, count, key)
    )


def paths(
    model: Model, count: int = 1, *, key: Array, bounds: Bounds | None = None, points: int = SUPPORT
) -> Functions:
    """Draws of a fitted model's response as smooth functions, to evaluate anywhere and to differentiate.

    Each is drawn jointly at quasi-random `points` and kriged between them. The paths have the model's mean
    and variance everywhere. Their correlations are the model's as far as those points resolve them.

    Args:
        bounds: where the points lie, as for `js.sobol_indices`; by default the box of the runs.

    Returns:
        A function from points (m, d) to values (count, m), which is also a pytree.

    Examples:
        >>> paths = js.draws.paths(js.kriging.fit(x, y), 10, key=key)
        >>> values = paths(x_new)
    """
    region, count = as_region(as_regression_model(model), bounds), checks.count("count", count)
    checks.check_covariance_size(points := checks.count("points", points))
    support = designs.sobol_in(region, points, key)

    def through(model: Model, count: int) -> Paths:
        return paths_through(on_points(model), support, count, key).replace(model=on_points(model))

    if not isinstance(model, CorrelatedOutputs):
        return through(model, count)
    process = through(model.error_process, count * len(model.error_modes))
    return FieldPaths(on_points(model), process, model.error_modes)
