"""Scaling the variances of the model for many runs by its leave-one-out errors."""

from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr import inputs, quantiles
from jaxsurr.compiling import jit
from jaxsurr.mapping import in_chunks, on_mesh, spread
from jaxsurr.status import Code
from jaxsurr.vecchia.model import CHUNK, Vecchia

_CHECKED = 4000  # runs, whose errors are measured
_FEWEST = 20  # errors, from which to tell their 95% quantile
_KNOTS = 5
_LEVEL = 0.95


@jit("mesh")
def _left_out(model: Vecchia, rows: Array, mesh: Mesh | None) -> tuple[Array, ...]:
    """At `rows`, each from the other runs: the mean and variance of a new run, the reach and the gaps."""

    def of_rows(shared: tuple[Vecchia, Any], rows: Array) -> tuple[Array, ...]:
        model, of_trend = shared
        mean, variance, reach, gap = in_chunks(lambda rows: model.left_out(rows, of_trend), rows, CHUNK)
        return mean, variance + model.row_noise(rows), reach, gap

    return spread(of_rows, (model, model.trend_held_out()), rows, mesh)


def _widening(ratios: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """`Local.widening`, from the factor that each run's variance would need to hold its error.

    The runs of a dense cluster outvote the others, though most of the box lies among those. So the factor
    at a gap is the one that the most isolated runs need, of which half lie beyond that gap.
    """
    order = np.argsort(-gaps, kind="stable")
    groups = [order[: round(size)] for size in np.geomspace(max(len(order), _FEWEST), _FEWEST, _KNOTS)]
    factors = [1.0, *(np.quantile(ratios[group], _LEVEL, method="higher") for group in groups[1:])]
    return np.log(np.stack([[np.median(gaps[group]) for group in groups], np.maximum.accumulate(factors)]))


def calibrated(model: Vecchia, shuffled: np.ndarray, mesh: Mesh | None) -> Vecchia:
    """The model with its variances scaled so that 95% of its leave-one-out errors lie in their intervals."""
    rows = shuffled[-_CHECKED:]  # the anchors, which are unlike new points, come from the other end
    padded = np.resize(rows, inputs.capacity(len(rows)))
    y = np.asarray(model.given.y)[rows].reshape(len(rows), -1)
    ones, least = np.ones(y.shape[1], y.dtype), np.finfo(y.dtype).eps ** 2

    def scaled(**fields: np.ndarray) -> tuple[Vecchia, list[np.ndarray]]:
        locals = model.locals.replace(**jax.tree.map(lambda field: field.astype(y.dtype), fields))
        found = on_mesh(_left_out, mesh, (result := model.replace(locals=locals)).compiled_form(), padded)
        return result, [np.asarray(values)[: len(rows)].reshape(len(rows), -1) for values in found]

    plain = np.zeros((len(ones), 2, _KNOTS))
    _, (mean, variance, reach, gaps) = scaled(
        calibration=ones, widening=plain, reach=ones, gap=plain[..., 0] + 1
    )
    ratios = (y - mean) ** 2 / variance / float(quantiles.two_sided(_LEVEL)) ** 2
    gaps = gaps.reshape(len(rows), 2, -1).T + least
    # A quantile of few errors is trusted less.
    factor = np.maximum(np.quantile(ratios, _LEVEL, 0), 1e-4) ** (len(rows) / (len(rows) + 40))
    model, (mean, variance, *_) = scaled(
        calibration=factor,
        widening=np.stack(list(map(_widening, (ratios / factor).T, gaps[:, 0]))),
        reach=np.median(reach, 0) + least,
        gap=np.quantile(gaps, 0.99, 2),
    )
    checked = np.stack([y, mean, variance])
    return model.replace(
        status=model.status.flag(~np.isfinite(checked).all(), Code.NOT_POSITIVE_DEFINITE),
        checked=checked if model.layout.outputs else checked[..., 0],
    )
