"""The trend whose residuals are kriged: the exact fit of some of the runs, or a constant."""

from typing import NamedTuple

import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr import bases, ensemble, linear
from jaxsurr._jax import progress
from jaxsurr._jax.compile import jit
from jaxsurr._model.base import Model
from jaxsurr._model.base import held_out as cross_validated
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr.space.box import Box
from jaxsurr.vecchia import neighbours


class TrendFit(NamedTuple):
    """What a trend makes of one output."""

    anchored: np.ndarray  # (n,): whether the trend passes through each run
    fitted: np.ndarray  # (n,)
    held_out: np.ndarray  # (n,): the same, but for each anchor from the others
    noisy: bool | None = None  # whether it found noise, if it can tell
    longest: np.ndarray | None = None  # (d,): a limit on the residuals' lengths


@jit()
def _pooled(trend: ensemble.Ensemble, means: Array, counts: Array) -> ensemble.Ensemble:
    return trend.pooled(means.T, counts.T)


def _anchor_rows(given: Runs, shuffled: np.ndarray, count: int) -> np.ndarray:
    """Random rows, but for the extremes of each column, and a tenth that fill the largest gaps."""
    x, table = given.x[shuffled], np.column_stack([given.x, given.y])[shuffled]
    ends = np.concatenate([table.argmin(0), table.argmax(0)])
    # Rounding settles the ties of a grid in the same way whatever its units.
    unit = np.round(np.asarray(Box.around(x).to_unit(x)), 6)
    chosen = np.isin(np.arange(len(x)), neighbours.farthest(unit, ends, count // 10))
    return shuffled[np.argsort(~chosen, kind="stable")[:count]]


def anchored_trend(
    given: Runs,
    runs: Runs,
    shuffled: np.ndarray,
    count: int,
    noise_asked: Noise,
    tol: Array | None,
    mesh: Mesh | None,
) -> tuple[Model, np.ndarray, list[TrendFit]]:
    """The exact `js.fit` of `count` runs, which finds what no few neighbours could; and its rows."""
    anchors = _anchor_rows(given, shuffled, count)
    x, y = given.x[anchors], given.y[anchors]
    variances = given.noise[anchors] if noise_asked.known else None if noise_asked.estimated else 0.0
    with progress.part(0.5):
        trend = ensemble.fit(x, y, variances, tol=tol, dtype=x.dtype)
    with progress.part(0.25):
        fitted = trend.means(runs.x[0], mesh).T
    noise, anchored = np.ravel(trend.noise), np.isin(np.arange(len(given.x)), anchors) & (runs.mask > 0)

    # Distances that count each input by its effect on each output.
    importance = np.reshape(trend.importance, (x.shape[1], -1)).T
    units = np.asarray(Box.around(x).width[None] / (np.sqrt(importance) + 1e-3))

    # While most runs are anchors, whose residuals are zero, the likelihood cannot tell good lengths from
    # harmful ones. Each run then corrects the trend only as far as its nearest neighbours.
    few = len(shuffled) < 2 * count
    longest = [3 * unit * neighbours.spacing(given.x[shuffled] / unit) if few else None for unit in units]

    # Where the residuals are mostly noise, each anchor takes their mean over the runs nearest to it, so
    # that the trend gains from all the runs. A plain mean suits only runs of equal noise.
    residuals = runs.y - fitted
    alike = np.ptp(runs.noise[:, shuffled], 1) == 0
    pooled = (np.mean(residuals**2, 1, where=runs.mask > 0) < 2 * noise) & alike & (not few)
    if pooled.any():
        means, counts = np.array(y.T), np.ones_like(y.T)
        for k in np.flatnonzero(pooled):
            points = runs.x[0] / units[k]
            cell = neighbours.tree(points[anchors]).query(points, workers=-1)[1]
            cell[anchors] = np.arange(count)
            counts[k] = np.maximum(np.bincount(cell, runs.mask[k]), 1)
            means[k] = fitted[k, anchors] + np.bincount(cell, residuals[k] * runs.mask[k]) / counts[k]
        trend, anchored = (
            _pooled(trend, means, counts).labelled_like(trend),
            anchored & ~pooled[:, None],
        )
        with progress.part(0.25):
            fitted = trend.means(runs.x[0], mesh).T
    held_out = fitted.copy()
    held_out[:, anchors] = np.asarray(cross_validated(trend, None, False)[0]).T[:, : len(anchors)]
    rows = np.resize(anchors, len(trend.runs.x)).astype(x.dtype)
    columns = anchored, fitted, np.where(anchored, held_out, fitted), (noise > 0).tolist(), longest
    return trend, rows, [TrendFit(*each) for each in zip(*columns, strict=True)]


def constant_trend(runs: Runs) -> tuple[Model, None, list[TrendFit]]:
    """The mean of one output, as a linear model."""
    x = runs.x[0]
    trend = linear.fit(x, runs.y[0], bases.monomial(0), mask=runs.mask[0], dtype=x.dtype)
    fitted = np.full(len(x), trend.beta[0])
    return trend, None, [TrendFit(np.zeros(len(x), bool), fitted, fitted)]
