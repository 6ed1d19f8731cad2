"""A model along one input or two, with the others held."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._model.base import HasRuns
from jaxsurr._model.boundary import as_box, as_model_with_runs
from jaxsurr._model.prediction import Prediction, predict
from jaxsurr._model.schema import Schema
from jaxsurr.plot import canvas

Section: TypeAlias = ArrayLike | Mapping[int | str, float] | None  # a point, or the values of some inputs


def _schema(model: HasRuns) -> Schema:
    return as_model_with_runs(model).schema


def _runs(model: HasRuns) -> tuple[np.ndarray, np.ndarray]:
    used = np.asarray(model.runs.mask) > 0
    return np.asarray(model.runs.x)[used], np.asarray(model.schema.squeeze(model.runs.y))[used]


def _held(model: HasRuns, at: Section) -> np.ndarray:
    """The point (d,) through which a section passes."""
    if at is not None and not isinstance(at, Mapping):
        return np.array(checks.points(at, model.schema, "at")[0]).reshape(model.schema.inputs)
    # A run, since the medians themselves may lie far from any if the inputs are tied or take few values.
    x = _runs(model)[0]
    point = x[np.argmin(np.sum(((x - np.median(x, 0)) / np.asarray(model.extent.width)) ** 2, 1))]
    for name, value in (at or {}).items():
        point[checks.position("at", name, model.schema.labels)] = value
    return point


def _section(
    model: HasRuns, moving: list[int], count: int, bounds: Bounds | None, at: Section, noisy: bool
) -> tuple[Any, Prediction]:
    """The values of the moving inputs on a grid, and the prediction at its points."""
    box = as_box(model, bounds)
    grid = np.meshgrid(*(np.linspace(float(box.lower[j]), float(box.upper[j]), count) for j in moving))
    x = np.tile(_held(model, at), (grid[0].size, 1))
    x[:, moving] = np.reshape(grid, (len(moving), -1)).T
    return grid, predict(model, x, noisy)


def curve(
    model: HasRuns,
    input: int | str = 0,
    *,
    bounds: Bounds | None = None,
    at: Section = None,
    output: int | str = 0,
    level: float = 0.95,
    noisy: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The mean and its band along one input, with the runs if the model has no other input.

    Args:
        bounds: as for `js.sobol_indices`; by default the range of the runs.
        at: where the other inputs are held: a point, or a dict from names to values. The default is the
            run nearest to their medians.
        level, noisy: of the band, as for `js.predict`.
    """
    schema = _schema(model)
    j = checks.position("input", input, schema.labels)
    (x,), prediction = _section(model, [j], 300, bounds, at, noisy)
    name, mean, lower, upper = canvas.column(schema, output, prediction.mean, *prediction.interval(level))
    ax = canvas.single(ax)
    canvas.band(ax, x, mean, lower, upper, level)
    if schema.inputs == 1:
        sites, y = _runs(model)
        ax.plot(sites, canvas.column(schema, output, y)[1], color="k", label="runs", **canvas.dots(len(y)))
        ax.legend()
    ax.set(xlabel=schema.labels[j], ylabel=name)
    return ax


def slices(
    model: HasRuns, inputs: Any = None, *, at: Section = None, axes: Any = None, **options: Any
) -> np.ndarray:
    """A `curve` along each of `inputs`, by default all that vary, through one point, which a line marks."""
    labels, point = _schema(model).labels, _held(model, at)
    inputs = np.flatnonzero(as_box(model, options.get("bounds")).varies) if inputs is None else inputs
    axes = canvas.panels(axes, len(inputs))
    for ax, input in zip(axes, inputs, strict=True):
        curve(model, input, at=point, ax=ax, **options)
        ax.axvline(point[checks.position("inputs", input, labels)], color="0.5", lw=0.8, ls=":")
    canvas.label_outer_rows(axes)
    return axes


def _map(
    model: HasRuns,
    error: bool,
    inputs: Sequence[int | str],
    bounds: Bounds | None,
    at: Section,
    output: int | str,
    ax: Axes | None,
) -> Axes:
    schema = _schema(model)
    moving = [checks.position("inputs", each, schema.labels) for each in inputs]
    if len(set(moving)) != 2 or len(moving) != 2:
        raise ValueError(f"a map needs two different inputs; got {inputs!r}")
    (a, b), prediction = _section(model, moving, 80, bounds, at, False)
    name, values = canvas.column(schema, output, prediction.std if error else prediction.mean)
    ax = canvas.single(ax, 4.4)
    filled = ax.contourf(a, b, values.reshape(a.shape), 14, cmap="magma" if error else "viridis")
    ax.figure.colorbar(filled, ax=ax, label=f"standard error of {name}" if error else name)
    if schema.inputs == 2:
        x = _runs(model)[0][:, moving]
        ax.plot(*x.T, color="w", scalex=False, scaley=False, **canvas.dots(len(x)))
    ax.set(xlabel=schema.labels[moving[0]], ylabel=schema.labels[moving[1]])
    return ax


def mean_map(
    model: HasRuns,
    inputs: Sequence[int | str] = (0, 1),
    *,
    bounds: Bounds | None = None,
    at: Section = None,
    output: int | str = 0,
    ax: Axes | None = None,
) -> Axes:
    """The mean over two inputs, with the runs if the model has no other input. Arguments as for `curve`."""
    return _map(model, False, inputs, bounds, at, output, ax)


def error_map(
    model: HasRuns,
    inputs: Sequence[int | str] = (0, 1),
    *,
    bounds: Bounds | None = None,
    at: Section = None,
    output: int | str = 0,
    ax: Axes | None = None,
) -> Axes:
    """The predicted standard error over two inputs; otherwise as `mean_map`."""
    return _map(model, True, inputs, bounds, at, output, ax)
