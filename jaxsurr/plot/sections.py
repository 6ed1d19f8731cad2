"""A model along one input or two, with the others held."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxsurr import inputs as checks
from jaxsurr.model import Model, region, regression
from jaxsurr.plot import canvas
from jaxsurr.prediction import Prediction, predict


def _layout(model: Model) -> checks.Layout:
    regression(model)
    return model.layout


def _runs(model: Model) -> tuple[np.ndarray, np.ndarray]:
    used = np.asarray(model.runs.mask) > 0
    return np.asarray(model.runs.x)[used], np.asarray(model.runs.y)[used]


def _held(model: Model, at: Any) -> np.ndarray:
    """The point (d,) through which a section passes."""
    if at is not None and not isinstance(at, Mapping):
        return np.array(checks.points(at, model.layout, "at")[0]).reshape(model.layout.inputs)
    # A run, since the medians themselves may lie far from any if the inputs are tied or take few values.
    x = _runs(model)[0]
    point = x[np.argmin(np.sum(((x - np.median(x, 0)) / np.asarray(model.extent.width)) ** 2, 1))]
    for name, value in (at or {}).items():
        point[checks.position("at", name, model.layout.labels)] = value
    return point


def _section(
    model: Model, moving: list[int], count: int, bounds: Any, at: Any, noisy: bool
) -> tuple[Any, Prediction]:
    """The values of the moving inputs on a grid, and the prediction at its points."""
    box = region(model, bounds)
    grid = np.meshgrid(*(np.linspace(float(box.lower[j]), float(box.upper[j]), count) for j in moving))
    x = np.tile(_held(model, at), (grid[0].size, 1))
    x[:, moving] = np.reshape(grid, (len(moving), -1)).T
    return grid, predict(model, x, noisy)


def curve(
    model: Model,
    input: int | str = 0,
    *,
    bounds: Any = None,
    at: Any = None,
    output: int | str = 0,
    level: float = 0.95,
    noisy: bool = False,
    ax: Any = None,
) -> Any:
    """The mean and its band along one input, with the runs if the model has no other input.

    Args:
        bounds: as for `js.sobol_indices`; by default the range of the runs.
        at: where the other inputs are held: a point, or a dict from names to values. The default is the
            run nearest to their medians.
        level, noisy: of the band, as for `js.predict`.
    """
    layout = _layout(model)
    j = checks.position("input", input, layout.labels)
    (x,), prediction = _section(model, [j], 300, bounds, at, noisy)
    name, mean, lower, upper = canvas.column(layout, output, prediction.mean, *prediction.interval(level))
    ax = canvas.single(ax)
    canvas.band(ax, x, mean, lower, upper, level)
    if layout.inputs == 1:
        sites, y = _runs(model)
        ax.plot(sites, canvas.column(layout, output, y)[1], color="k", label="runs", **canvas.dots(len(y)))
        ax.legend()
    ax.set(xlabel=layout.labels[j], ylabel=name)
    return ax


def slices(
    model: Model, inputs: Any = None, *, at: Any = None, axes: Any = None, **options: Any
) -> np.ndarray:
    """A `curve` along each of `inputs`, by default all that vary, through one point, which a line marks."""
    labels, point = _layout(model).labels, _held(model, at)
    inputs = np.flatnonzero(region(model, options.get("bounds")).varies) if inputs is None else inputs
    axes = canvas.panels(axes, len(inputs))
    for ax, input in zip(axes, inputs, strict=True):
        curve(model, input, at=point, ax=ax, **options)
        ax.axvline(point[checks.position("inputs", input, labels)], color="0.5", lw=0.8, ls=":")
    canvas.label_outer_rows(axes)
    return axes


def _map(model: Model, error: bool, inputs: Any, bounds: Any, at: Any, output: Any, ax: Any) -> Any:
    layout = _layout(model)
    moving = [checks.position("inputs", each, layout.labels) for each in inputs]
    if len(set(moving)) != 2 or len(moving) != 2:
        raise ValueError(f"a map needs two different inputs; got {inputs!r}")
    (a, b), prediction = _section(model, moving, 80, bounds, at, False)
    name, values = canvas.column(layout, output, prediction.std if error else prediction.mean)
    ax = canvas.single(ax, 4.4)
    filled = ax.contourf(a, b, values.reshape(a.shape), 14, cmap="magma" if error else "viridis")
    ax.figure.colorbar(filled, ax=ax, label=f"standard error of {name}" if error else name)
    if layout.inputs == 2:
        x = _runs(model)[0][:, moving]
        ax.plot(*x.T, color="w", scalex=False, scaley=False, **canvas.dots(len(x)))
    ax.set(xlabel=layout.labels[moving[0]], ylabel=layout.labels[moving[1]])
    return ax


def mean_map(
    model: Model,
    inputs: Any = (0, 1),
    *,
    bounds: Any = None,
    at: Any = None,
    output: int | str = 0,
    ax: Any = None,
) -> Any:
    """The mean over two inputs, with the runs if the model has no other input. Arguments as for `curve`."""
    return _map(model, False, inputs, bounds, at, output, ax)


def error_map(
    model: Model,
    inputs: Any = (0, 1),
    *,
    bounds: Any = None,
    at: Any = None,
    output: int | str = 0,
    ax: Any = None,
) -> Any:
    """The predicted standard error over two inputs; otherwise as `mean_map`."""
    return _map(model, True, inputs, bounds, at, output, ax)
