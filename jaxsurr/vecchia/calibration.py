"""Scaling the variances of the model for many runs by its leave-one-out errors."""

from typing import Any

import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr._jax import quantiles
from jaxsurr._jax.batching import in_chunks, on_mesh, shard_rows
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree
from jaxsurr._model.padding import capacity
from jaxsurr._model.status import Code
from jaxsurr.vecchia.model import CHUNK, Vecchia
from jaxsurr.vecchia.predictor import VarianceFactors

_CHECKED = 4000  # runs, whose errors are measured
_FEWEST = 20  # errors, from which to tell their 95% quantile
_KNOTS = 5
_LEVEL = 0.95


@jit("mesh")
def _left_out(model: Vecchia, rows: Array, mesh: Mesh | None) -> tuple[Array, ...]:
    """At `rows`, each from the others: a new run's mean and variance, error range and nearest distance."""

    def of_rows(shared: tuple[Vecchia, PyTree], rows: Array) -> tuple[Array, ...]:
        model, of_trend = shared
        mean, variance, local = in_chunks(lambda rows: model.left_out(rows, of_trend), rows, CHUNK)
        return mean, variance + model.row_noise(rows), local.error_range2, local.nearest_distance2

    return shard_rows(of_rows, (model, model.trend_held_out()), rows, mesh)


def _widening(ratios: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """`VarianceFactors.widening`, from the factor that each run's variance would need to hold its error.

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
    all_rows = np.resize(rows, capacity(len(rows)))
    y = np.asarray(model.runs.y)[rows]
    ones, least = np.ones(y.shape[1], y.dtype), np.finfo(y.dtype).eps ** 2

    def scaled(*fields: Any) -> tuple[Vecchia, list[np.ndarray]]:
        calibration = VarianceFactors(*(field.astype(y.dtype) for field in fields))
        result = model.replace(residuals=model.residuals.replace(calibration=calibration))
        return result, [
            np.asarray(values)[: len(rows)] for values in on_mesh(_left_out, mesh, result, all_rows)
        ]

    plain = np.zeros((len(ones), 2, _KNOTS))
    _, (mean, variance, error_range2, gaps) = scaled(ones, plain, ones, plain[..., 0] + 1)
    ratios = (y - mean) ** 2 / variance / float(quantiles.two_sided(_LEVEL)) ** 2
    gaps = gaps.T + least  # (k, 2, rows)
    # A quantile of few errors is trusted less.
    factor = np.maximum(np.quantile(ratios, _LEVEL, 0), 1e-4) ** (len(rows) / (len(rows) + 40))
    widening = np.stack(list(map(_widening, (ratios / factor).T, gaps[:, 0])))
    model, (mean, variance, *_) = scaled(
        factor, widening, np.median(error_range2, 0) + least, np.quantile(gaps, 0.99, 2)
    )
    checked = np.stack([y, mean, variance])
    return model.replace(
        status=model.status.flag(~np.isfinite(checked).all(), Code.NOT_POSITIVE_DEFINITE),
        checked=checked,
    )
