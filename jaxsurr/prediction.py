"""Predictions from any regression model, and its update with new runs."""

from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxsurr import inputs, quantiles
from jaxsurr.compiling import jit
from jaxsurr.model import Model, finish
from jaxsurr.numerics import in_chunks, is_concrete
from jaxsurr.records import Record
from jaxsurr.runs import Runs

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
        half = (
            quantiles.two_sided(inputs.probability("level", level, self.var.dtype.name), self.dof) * self.std
        )
        return self.mean - half, self.mean + half


def _chunk_rows(model: Model) -> int:
    if not isinstance(model, Model):
        raise TypeError(
            "this is not a regression model; for a classifier, use js.classification.predict_proba"
        )
    return max(_CHUNK // model.width, 256)


@jit("single")
def _mean(model: Model, x: Array, single: bool) -> Array:
    mean = in_chunks(model.mean_at, x, _chunk_rows(model))
    return mean[0] if single else mean


@jit("single", "noisy", "full_cov")
def _predict(model: Model, x: Array, single: bool, noisy: bool, full_cov: bool) -> Prediction:
    mean, var = in_chunks(lambda rows: model.moments_at(rows, noisy), x, _chunk_rows(model))
    cov = model.covariance_at(x, noisy) if full_cov else None
    return Prediction(mean[0], var[0], cov, model.dof) if single else Prediction(mean, var, cov, model.dof)


def predict(model: Model, x_new: Any, noisy: bool = False, *, full_cov: bool = False) -> Prediction:
    """The response at new points, with its uncertainty.

    Args:
        model: any fitted regression model.
        x_new: points (m, d), or (m,) for one input. One point (d,) gives results with no row axis. A
            DataFrame's columns are matched by name.
        noisy: add the noise of one new observation. Where the noise differs by row, that is its mean.
        full_cov: also give the covariance between the points, as `.cov`.

    Returns:
        `.mean`, `.var`, `.std` and `.interval(level)`.
    """
    x, single = inputs.points(x_new, model.layout)
    if full_cov:
        inputs.check_covariance_size(len(x))
    return _predict(model.compiled_form(), x, single, bool(noisy), bool(full_cov))


def predict_mean(model: Model, x_new: Any) -> Array:
    """`predict(model, x_new).mean` alone, which needs no solve: O(n) a point."""
    return _mean(model.compiled_form(), *inputs.points(x_new, model.layout))


@jit("capacity")
def _update(model: M, runs: Runs, at: Array, capacity: int) -> M:
    return model.extended(runs, at, capacity)


def update(model: M, x: Any, y: Any, *, noise: Any = None, mask: Any = None) -> M:
    """The model with further runs, in O(n²) for each.

    The kernel, σ² and the noise level are held, and the trend is estimated again.

    Args:
        model: a model from `js.fit` or `js.kriging.fit`.
        x, y: the new runs, in the form of the fitted ones, or one run as a point (d,) and its response.
        noise: their noise variances, if the model was given one for each row.
        mask: False for rows to leave out.
    """
    if model.needs_noise != (noise is not None):
        raise ValueError(
            "the model has a noise variance for each row, so the new runs need noise= too"
            if model.needs_noise
            else "noise= is for models with a noise variance for each row; this one keeps its own noise level"
        )
    runs = inputs.further_runs(x, y, noise, mask, model.layout)
    rows = model.layout.rows + len(runs.x)
    inputs.check_exact_size(rows)
    capacity = max(inputs.capacity(rows) if is_concrete(model, runs) else rows, len(model.runs.x))
    grown = _update(model.compiled_form(), runs, model.layout.rows, capacity)
    return finish(grown, model.layout._replace(rows=rows))
