"""Fitting the model for many runs: compiled steps, between which the host finds the neighbours."""

from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import gls
from jaxsurr._gp.priors import free_covariance
from jaxsurr._gp.problem import Covariance
from jaxsurr._jax.batching import check_mesh
from jaxsurr._jax.numerics import rounding
from jaxsurr._jax.progress import part, task
from jaxsurr._jax.pytree import in_type, pick
from jaxsurr._jax.threads import blas_threads_for
from jaxsurr._model.boundary import raise_or_attach_schema
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.padding import padded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Status
from jaxsurr.ensemble.calibration import microscale_fraction
from jaxsurr.kernels.base import Kernel, as_kernel
from jaxsurr.kernels.matern_family import MaternBlend
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space
from jaxsurr.vecchia.calibration import calibrated
from jaxsurr.vecchia.dataset import cleaned_columns, require_values, with_leaves
from jaxsurr.vecchia.estimation import estimate_from_blocks
from jaxsurr.vecchia.model import Vecchia
from jaxsurr.vecchia.neighbours import shuffled_rows
from jaxsurr.vecchia.predictor import LocalKriging
from jaxsurr.vecchia.trend import TrendFit, anchored_trend, constant_trend

NEIGHBOURS = 100
_BLEND = MaternBlend(None, False, None)
_QUICK = 2000  # runs, whose fit needs no progress bar


def _odds_needed(noise: Noise, replicated: bool, noisy: bool | None) -> float:
    """The log odds for a nugget. Repeats that disagree prove noise, and a trend sees more than a block."""
    if not noise.estimated:
        return np.inf
    return -np.inf if replicated else {None: 0.3, True: -0.1, False: 0.5}[noisy]


def _fit_residuals(
    runs: Runs,
    trend: TrendFit,
    shuffled: np.ndarray,
    replicated: bool,
    noise: Noise,
    free: Covariance,
    box: Box,
    **search: Any,
) -> tuple[dict[str, Any], Status]:
    """The fields of one output's `LocalKriging` that its column of runs decides."""
    rows, errors = shuffled[runs.mask[shuffled] > 0], runs.y - trend.held_out
    scale = np.sqrt(np.mean(errors[rows] ** 2) + runs.noise.mean()) + np.asarray(rounding(runs.y))
    unitless = runs.replace(y=(runs.y - trend.fitted) / scale, noise=runs.noise / scale**2)
    odds = _odds_needed(noise, replicated, trend.noisy)
    covariance, status = estimate_from_blocks(
        free, box, unitless, errors / scale, trend, rows, odds, **search
    )
    nugget = covariance.nugget * covariance.sigma2 * scale**2
    # What the trend took for exact can only be the response's own.
    fine = 0.0 if replicated else 1.0 if trend.noisy is False else microscale_fraction(runs, nugget)
    return dict(
        covariance=covariance, runs=unitless, scale=scale, anchors=trend.anchored, microscale_fraction=fine
    ), status


def fit_runs(
    given: Runs,
    schema: Schema,
    anchors: int,
    kernel: Kernel = _BLEND,
    neighbours: int = NEIGHBOURS,
    tol: Array | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Vecchia:
    """The model of checked runs, whose trend is the exact fit of so many `anchors`, or a constant."""
    require_values(given, kernel)
    check_mesh(mesh)
    given, ignores_constant_inputs = padded(given), kernel.estimates_lengths
    runs, status, replicated = cleaned_columns(given, not schema.noise.estimated)
    used = np.flatnonzero(runs.mask.any(0))
    shuffled, box = (
        used[shuffled_rows(np.asarray(given.x[used]), np.asarray(given.y[used]))],
        Box.around(given.x[used]),
    )
    if ignores_constant_inputs:
        runs = runs.replace(x=np.where(box.varies, runs.x, box.lower))
    free = free_covariance(in_type(kernel, given.y), box, None, schema.noise.known, True)

    title = f"Fitting {schema.rows:,} runs" if progress else None
    with task(title, in_logs=schema.rows > _QUICK, at_once=schema.rows > _QUICK):
        with part(0.7 * bool(anchors)):
            trend, rows, fits = (
                anchored_trend(given, runs, shuffled, anchors, schema.noise, tol, mesh)
                if anchors
                else constant_trend(runs)
            )
        found, weight = [], (0.2 if anchors else 0.9) / len(fits)
        for k, own in enumerate(fits):
            column = jax.device_get(pick(runs, k))
            with part(weight), blas_threads_for(neighbours):
                fields, status = _fit_residuals(
                    column, own, shuffled, replicated[k], schema.noise, free, box, status=status, mesh=mesh
                )
            status.raise_if_failed()
            found.append(
                LocalKriging(
                    box=box, neighbours=neighbours, ignores_constant_inputs=ignores_constant_inputs, **fields
                )
            )
        residuals = with_leaves(jax.tree.map(lambda *leaves: np.stack(leaves).astype(schema.dtype), *found))
        status = status.replace(jitter=gls.jitter(in_type(neighbours, given.y)))
        trend = trend.described_by(schema._replace(rows=trend.schema.rows))
        model = Vecchia(schema, status, given, trend, rows, residuals, checked=given.y[:0])
        with blas_threads_for(neighbours):
            return raise_or_attach_schema(jax.device_put(calibrated(model, shuffled, mesh)), schema)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    kernel: Kernel = _BLEND,
    noise: ArrayLike | None = None,
    *,
    anchors: int = 400,
    neighbours: int = NEIGHBOURS,
    mask: ArrayLike | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Vecchia:
    """Kriging of any number of runs, in time and memory nearly proportional to that number.

    `js.fit` uses this method above 2,000 runs, with 2,000 anchors: it is slower, and more accurate.

    Args:
        x, y, noise, mask, space, dtype: as for `js.fit`.
        kernel: of the residuals, from `js.kernels`. The default is a Matérn that learns its smoothness.
        anchors: the number of runs whose exact `js.fit` is the trend. Zero gives a constant trend, for one
            output. That is the quickest, but fails where all of a point's neighbours lie on one line or site.
        neighbours: the number of runs from which each prediction is made, at a cost of its cube.
        mesh: a `jax.sharding.Mesh`, over whose devices the blocks are spread.
        progress: show a progress bar, if the fit takes more than a few seconds.

    Returns:
        A model for `js.predict`, with `.kernel`, `.sigma2`, `.noise`, `.trend`, `.importance` and `.status`.
        Its predictions work under `jit`, `vmap` and `grad`; the fit does not.

    Examples:
        >>> model = js.vecchia.fit(x_new, [simulator(point) for point in x_new], anchors=0)
    """
    anchors = 0 if checks.is_zero(anchors) else max(checks.count("anchors", anchors), 2)
    runs, schema = checks.training(
        x, y, noise, mask, dtype, several_outputs=anchors > 0, exact=False, space=space
    )
    settings = anchors, as_kernel(kernel, schema.feature_names), checks.count("neighbours", neighbours)
    return fit_runs(runs, schema, *settings, None, mesh, progress)
