"""The trend whose residuals are kriged: the exact fit of some of the runs, or a constant."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr import bases, ensemble, linear
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.model import Model, outputs_first, outputs_last
from jaxsurr.runs import Runs
from jaxsurr.vecchia import ordering
from jaxsurr.vecchia.preparing import Advance, trend_at


class Start(NamedTuple):
    """What a trend makes of one output."""

    anchored: np.ndarray  # (n,): whether the trend passes through each run
    fitted: np.ndarray  # (n,)
    held_out: np.ndarray  # (n,): the same, but for each anchor from the others
    noisy: bool | None = None  # whether it found noise, if it can tell
    longest: np.ndarray | None = None  # (d,): a limit on the residuals' lengths


@jit()
def _held_out(trend: Model) -> Array:
    return outputs_first(trend.held_out(None, False)[0])


@jit()
def _pooled(trend: ensemble.Ensemble, means: Array, counts: Array) -> ensemble.Ensemble:
    return trend.pooled(*outputs_last((means, counts), trend.layout))


def _anchor_rows(given: Runs, shuffled: np.ndarray, count: int) -> np.ndarray:
    """Random rows, but for the extremes of each column, and a tenth that fill the largest gaps."""
    x, table = given.x[shuffled], np.column_stack([given.x, given.y])[shuffled]
    ends = np.concatenate([table.argmin(0), table.argmax(0)])
    # Rounding settles the ties of a grid in the same way whatever its units.
    unit = np.round(np.asarray(Box.around(x).to_unit(x)), 6)
    chosen = np.isin(np.arange(len(x)), ordering.farthest(unit, ends, count // 10))
    return shuffled[np.argsort(~chosen, kind="stable")[:count]]


def from_anchors(
    given: Runs,
    runs: Runs,
    shuffled: np.ndarray,
    count: int,
    form: str,
    tol: Any,
    mesh: Mesh | None,
    advance: Advance,
) -> tuple[Model, np.ndarray, list[Start]]:
    """The exact `js.fit` of `count` runs, which finds what no few neighbours could; and its rows."""
    anchors = _anchor_rows(given, shuffled, count)
    x, y, known = given.x[anchors], given.y[anchors], {"estimated": None, "zero": 0.0}
    trend = ensemble.fit(x, y, known.get(form, given.noise[anchors]), tol=tol, dtype=x.dtype)
    advance(0.5)
    fitted = trend_at(trend, runs.x[0], mesh, lambda share: advance(share / 4))
    noise, anchored = np.ravel(trend.noise), np.isin(np.arange(len(given.x)), anchors) & (runs.mask > 0)

    # Distances that count each input by its effect on each output.
    units = np.asarray(Box.around(x).width[None] / (np.sqrt(outputs_first(trend.importance)) + 1e-3))

    # While most runs are anchors, whose residuals are zero, the likelihood cannot tell good lengths from
    # harmful ones. Each run then corrects the trend only as far as its nearest neighbours.
    few = len(shuffled) < 2 * count
    longest = [3 * unit * ordering.spacing(given.x[shuffled] / unit) if few else None for unit in units]

    # Where the residuals are mostly noise, each anchor takes their mean over the runs nearest to it, so
    # that the trend gains from all the runs. A plain mean suits only runs of equal noise.
    residuals = runs.y - fitted
    alike = np.ptp(runs.noise[:, shuffled], 1) == 0
    pooled = (np.mean(residuals**2, 1, where=runs.mask > 0) < 2 * noise) & alike & (not few)
    if pooled.any():
        means, counts = np.array(outputs_first(y)), np.ones_like(outputs_first(y))
        for k in np.flatnonzero(pooled):
            points = runs.x[0] / units[k]
            cell = ordering.tree(points[anchors]).query(points, workers=-1)[1]
            cell[anchors] = np.arange(count)
            counts[k] = np.maximum(np.bincount(cell, runs.mask[k]), 1)
            means[k] = fitted[k, anchors] + np.bincount(cell, residuals[k] * runs.mask[k]) / counts[k]
        trend, anchored = (
            _pooled(trend.compiled_form(), means, counts).replace(layout=trend.layout),
            anchored & ~pooled[:, None],
        )
        fitted = trend_at(trend, runs.x[0], mesh, lambda share: advance(share / 4))
    else:
        advance(0.25)
    held_out = fitted.copy()
    held_out[:, anchors] = np.asarray(_held_out(trend.compiled_form()))[:, : len(anchors)]
    padded = np.resize(anchors, len(trend.runs.x)).astype(x.dtype)
    columns = anchored, fitted, np.where(anchored, held_out, fitted), (noise > 0).tolist(), longest
    return trend, padded, [Start(*each) for each in zip(*columns, strict=True)]


def from_mean(runs: Runs) -> tuple[Model, None, list[Start]]:
    """The mean of one output, as a linear model."""
    x = runs.x[0]
    trend = linear.fit(x, runs.y[0], bases.monomial(0), mask=runs.mask[0], dtype=x.dtype)
    fitted = np.full(len(x), trend.beta[0])
    return trend, None, [Start(np.zeros(len(x), bool), fitted, fitted)]
