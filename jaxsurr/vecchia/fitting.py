"""Fitting the model for many runs: compiled steps, between which the host finds the neighbours."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from tqdm import tqdm

from jaxsurr import gls, inputs
from jaxsurr.box import Box
from jaxsurr.ensemble.weighing import fine_share
from jaxsurr.estimation import unknown_covariance
from jaxsurr.kernels.base import Kernel, as_kernel
from jaxsurr.mapping import check_mesh
from jaxsurr.model import finish
from jaxsurr.numerics import in_type, pick, rounding
from jaxsurr.problem import Covariance
from jaxsurr.runs import Runs
from jaxsurr.screening import KNOWN_NOISE, noise_form
from jaxsurr.status import Status
from jaxsurr.vecchia import ordering, trends
from jaxsurr.vecchia.blocks import MaternBlend
from jaxsurr.vecchia.calibrating import calibrated
from jaxsurr.vecchia.estimating import estimate
from jaxsurr.vecchia.local import Local
from jaxsurr.vecchia.model import Vecchia
from jaxsurr.vecchia.preparing import indexed, require_values, screened

NEIGHBOURS = 100
_BLEND = MaternBlend(None, False, None)
_QUICK = 2000  # runs, whose fit needs no progress bar


def _odds_needed(form: str, replicated: bool, noisy: bool | None) -> float:
    """For `estimate`. Disagreeing repeats prove noise, and a trend sees more of the box than a block."""
    if form != "estimated":
        return np.inf
    return -np.inf if replicated else {None: 0.3, True: -0.1, False: 0.5}[noisy]


def _local(
    runs: Runs,
    start: trends.Start,
    shuffled: np.ndarray,
    replicated: bool,
    form: str,
    blank: Local,
    **search: Any,
) -> tuple[Local, Status]:
    """`blank`, filled in for one output, but for its leaves and calibration."""
    rows, errors = shuffled[runs.mask[shuffled] > 0], runs.y - start.held_out
    scale = np.sqrt(np.mean(errors[rows] ** 2) + runs.noise.mean()) + np.asarray(rounding(runs.y))
    unitless = runs.replace(y=(runs.y - start.fitted) / scale, noise=runs.noise / scale**2)
    unknowns = unknown_covariance(blank.covariance.kernel, blank.box, None, form in KNOWN_NOISE, True)
    odds = _odds_needed(form, replicated, start.noisy)
    covariance, status = estimate(unknowns, unitless, errors / scale, start, rows, odds, **search)
    nugget = covariance.nugget * covariance.sigma2 * scale**2
    # What the trend took for exact can only be the response's own.
    fine = 0.0 if replicated else 1.0 if start.noisy is False else fine_share(runs, nugget)
    local = blank.replace(
        covariance=covariance, runs=unitless, scale=scale, anchors=start.anchored, fine_share=fine
    )
    return local, status


def fit_runs(
    given: Runs,
    layout: inputs.Layout,
    form: str,
    anchors: int,
    kernel: Kernel = _BLEND,
    neighbours: int = NEIGHBOURS,
    tol: Any = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Vecchia:
    """The model of checked runs, whose trend is the exact fit of so many `anchors`, or a constant."""
    require_values(given, kernel)
    check_mesh(mesh)
    given, pins = inputs.padded(given), kernel.parameters["theta"] is None
    runs, status, replicated = screened(given, form != "estimated")
    used = np.flatnonzero(runs.mask.any(0))
    shuffled, box = used[ordering.shuffled(given.x[used], given.y[used])], Box.around(given.x[used])
    if pins:
        runs = runs.replace(x=np.where(box.varies, runs.x, box.lower))
    blank = Local(Covariance(in_type(kernel, given.y)), box, neighbours, pins)

    title, shown = f"Fitting {layout.rows:,} runs", "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    quiet = not progress or layout.rows <= _QUICK
    with tqdm(desc=title, total=1, bar_format=shown, disable=quiet, leave=False, miniters=0) as bar:
        trend, rows, starts = (
            trends.from_anchors(
                given, runs, shuffled, anchors, form, tol, mesh, lambda share: bar.update(0.7 * share)
            )
            if anchors
            else trends.from_mean(runs)
        )
        found, weight = [], (0.9 - bar.n) / len(starts)
        for k, start in enumerate(starts):
            column = jax.device_get(pick(runs, k))
            search = {"status": status, "mesh": mesh, "advance": lambda share: bar.update(weight * share)}
            local, status = _local(column, start, shuffled, replicated[k], form, blank, **search)
            status.raise_if_failed()
            found.append(local)
        locals = indexed(jax.tree.map(lambda *leaves: np.stack(leaves).astype(layout.dtype), *found))
        status = status.replace(jitter=gls.jitter(in_type(neighbours, given.y)))
        trend = trend.replace(layout=layout._replace(rows=trend.layout.rows))
        model = Vecchia(layout, status, given, trend, rows, locals, None, form)
        return finish(jax.device_put(calibrated(model, shuffled, mesh)), layout)


def fit(
    x: Any,
    y: Any,
    kernel: Kernel = _BLEND,
    noise: Any = None,
    *,
    anchors: int = 400,
    neighbours: int = NEIGHBOURS,
    mask: Any = None,
    mesh: Mesh | None = None,
    progress: bool = True,
    dtype: Any = None,
) -> Vecchia:
    """Kriging of any number of runs, in time and memory nearly proportional to that number.

    `js.fit` uses this method above 2,000 runs, with 2,000 anchors: it is slower, and more accurate.

    Args:
        x, y, noise, mask, dtype: as for `js.fit`.
        kernel: of the residuals, from `js.kernels`. The default is a Matérn that learns its smoothness.
        anchors: the number of runs whose exact `js.fit` is the trend. Zero gives a constant trend, for one
            output. That is the quickest, but fails where all of a point's neighbours lie on one line or site.
        neighbours: the number of runs from which each prediction is made, at a cost of its cube.
        mesh: a `jax.sharding.Mesh`, over whose devices the blocks are spread.
        progress: show a progress bar, if there are more than 2,000 runs.

    Returns:
        A model for `js.predict`, with `.kernel`, `.sigma2`, `.noise`, `.trend`, `.importance` and `.status`.
        Its predictions work under `jit`, `vmap` and `grad`; the fit does not.
    """
    anchors = 0 if inputs.is_zero(anchors) else max(inputs.count("anchors", anchors), 2)
    runs, layout = inputs.training(x, y, noise, mask, dtype, several_outputs=anchors > 0, exact=False)
    settings = anchors, as_kernel(kernel), inputs.count("neighbours", neighbours)
    return fit_runs(runs, layout, noise_form(noise), *settings, None, mesh, progress)
