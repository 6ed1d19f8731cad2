"""A user's measurements, checked, with the repeats at each setting averaged."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxsurr import _checks as checks
from jaxsurr._model.schema import Schema
from jaxsurr.space.space import about
from jaxsurr.space.tables import cells, columns_of
from jaxsurr.space.variables import Real

_FEWEST_REPEATS = 5  # beyond the first, from which an output's own noise is estimated


def checked_settings(settings: Any, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Which inputs (d,) a user's `settings` hold; and their encoded values (m, d), zero elsewhere."""
    columns: Any = settings if isinstance(settings, Mapping) else columns_of(settings)
    if columns is None:
        table: Any = np.zeros((1, 0)) if settings is None else checks.array("settings", settings, "float64")
        columns = dict(enumerate(table.reshape(len(np.atleast_1d(table)), -1).T if table.size else ()))
    known, values = np.zeros(schema.inputs, bool), [np.zeros(1)] * schema.inputs
    for name, column in columns.items():
        known[j := checks.position("each name in settings", name, schema.labels)] = True
        with about(schema.labels[j], "settings"):
            own = Real(0.0, 1.0) if schema.space is None else schema.space.inputs[schema.labels[j]]
            values[j] = np.atleast_1d(own.encode(cells(column)))
    if len(shapes := {each.shape for each in values} - {(1,)}) > 1 or any(shape[1:] for shape in shapes):
        raise ValueError(f"the columns of settings must have one length; got the shapes {sorted(shapes)}")
    if known.all():
        raise ValueError(f"settings holds every input of {list(schema.labels)}, so none is left to calibrate")
    table = np.stack(np.broadcast_arrays(*values), 1)
    return known, np.asarray(checks.finite("settings", table))


def _by_output(name: str, values: Any, schema: Schema) -> np.ndarray:
    """A user's table of some of the outputs as an array of all, with NaN for the others."""
    named = schema.outputs if schema.output_axis else None
    columns = columns_of(values)
    if columns is None and named and hasattr(values, "keys") and set(values.keys()) <= set(named):  # a Series
        columns = dict(values.items())
    if columns is None or not set(columns) & set(schema.outputs):
        if columns and named and named[0] != "y[0]":
            raise ValueError(
                f"{name} has the columns {list(columns)[:8]}, but the outputs are {list(named)[:8]}"
            )
        return checks.array(name, values, "float64")
    table = checks.array(name, {each: columns.get(each, np.nan) for each in schema.outputs}, "float64")
    return schema.squeeze(table)


class Observed(NamedTuple):
    """m measurements of k outputs, at s distinct settings."""

    y: np.ndarray  # (m, k), with NaN where nothing was measured
    shape: tuple[int, ...]  # as the user gave them
    known: np.ndarray  # (d,): whether each input is a setting
    settings: np.ndarray  # (s, d)
    groups: np.ndarray  # (s, m): one where a measurement is at a setting

    @staticmethod
    def of(observed: Any, settings: Any, schema: Schema) -> "Observed":
        shape, given = schema.output_shape, _by_output("observed", observed, schema)
        given = given[:, 0] if not shape and given.shape[1:] == (1,) else given
        if shape not in (given.shape, given.shape[1:]):
            raise ValueError(
                f"observed has shape {given.shape}, but one measurement has the model's shape {shape}. Give "
                "several along a first axis, and NaN for a value that was not measured."
            )
        if np.isinf(y := given.reshape(-1, len(schema.outputs))).any() or np.isnan(y).all():
            raise ValueError("observed must hold at least one number, and no infinity")
        checks.same_row_order(settings, observed=observed)
        known, points = checked_settings(settings, schema)
        if len(points) not in (1, len(y)):
            raise ValueError(f"settings has {len(points)} rows, but observed has {len(y)} measurements")
        distinct, place = np.unique(
            np.broadcast_to(points, (len(y), len(known))), axis=0, return_inverse=True
        )
        return Observed(y, given.shape, known, distinct, np.eye(len(distinct))[place.ravel()].T)


class Measurements(NamedTuple):
    """Those at each setting, as their weighted mean."""

    known: np.ndarray  # (d,): whether each input is a setting
    settings: np.ndarray  # (s, d)
    mean: np.ndarray  # (s, k), and zero where there is none
    precision: np.ndarray  # (s, k): of that mean, if the noise factor is one
    variance: np.ndarray  # (k,): of a typical measurement, likewise
    scatter: float  # the weighted sum of squares of the repeats about their means
    values: int  # that were measured
    log_det: float  # the sum of the logarithms of their variances

    @staticmethod
    def of(given: Observed, noise: Any, schema: Schema, scale: np.ndarray) -> "Measurements":
        """An unknown `noise` is in proportion to `scale` (k,), unless repeats show each output's."""
        known, distinct, groups, seen = given.known, given.settings, given.groups, np.isfinite(given.y)
        y = np.where(seen, given.y, 0)

        def averaged(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            totals = groups @ weights
            mean = groups @ (weights * y) / np.where(totals > 0, totals, 1)
            return mean, totals, (weights * (y - groups.T @ mean) ** 2).sum(0)

        if noise is None:
            _, counts, squares = averaged(seen.astype(float))
            repeats, variance = seen.sum(0) - (counts > 0).sum(0), scale[None] ** 2
            if np.all((repeats >= _FEWEST_REPEATS * max(1, len(scale) / 40)) & (squares > 0) | ~seen.any(0)):
                variance = np.where(seen.any(0), squares / np.maximum(repeats, 1), 1)[None]
        else:
            variance = _noise(_by_output("noise", noise, schema), given.shape, y.shape, seen)
            variance = np.maximum(variance, (1e-7 * scale[None]) ** 2)
        variance = np.where(seen, variance, 1)
        mean, precision, squares = averaged(seen / variance)
        typical = np.where(
            seen.any(0), (variance * seen).sum(0) / np.maximum(seen.sum(0), 1), np.median(variance[seen])
        )
        return Measurements(
            known, distinct, mean, precision, typical, squares.sum(), seen.sum(), np.log(variance).sum()
        )


def _noise(noise: np.ndarray, given: tuple[int, ...], shape: tuple[int, ...], seen: np.ndarray) -> np.ndarray:
    """A user's variances for measurements of the `given` shape, as a table of `shape` (m, k)."""
    if noise.shape == given[len(given) - noise.ndim :] or noise.shape == (1, *given):
        variance = np.broadcast_to(noise, (1, *given)).reshape(shape)
    elif noise.shape == shape[:1]:
        variance = np.broadcast_to(noise[:, None], shape)
    else:
        raise ValueError(
            f"noise must be one variance, or one for each output, measurement or value; got shape "
            f"{noise.shape} for observed of shape {given}"
        )
    if not np.all(np.isfinite(variance) & (variance >= 0) | ~seen):
        raise ValueError(
            "noise is a variance, so it must be finite, and zero or more, for every value measured"
        )
    return np.where(seen, variance, 1)
