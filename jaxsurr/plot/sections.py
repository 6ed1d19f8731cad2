"""A model along one input or two, with the others held."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._model.base import HasRuns
from jaxsurr._model.boundary import as_model_with_runs, as_region
from jaxsurr._model.prediction import Prediction, predict
from jaxsurr._model.schema import Schema
from jaxsurr.plot import canvas
from jaxsurr.space.box import Box
from jaxsurr.space.space import about
from jaxsurr.space.tables import cells
from jaxsurr.space.variables import Discrete

Section: TypeAlias = (
    ArrayLike | Mapping[int | str, float | str] | None
)  # a point, or the values of some inputs


def _schema(model: HasRuns) -> Schema:
    return as_model_with_runs(model).schema


def _runs(model: HasRuns) -> tuple[np.ndarray, np.ndarray]:
    used = np.asarray(model.runs.mask) > 0
    return np.asarray(model.schema.points(model.runs.x))[used], np.asarray(
        model.schema.squeeze(model.runs.y)
    )[used]


def _held(model: HasRuns, at: Section) -> np.ndarray:
    """The point (d,) through which a section passes."""
    if at is not None and not isinstance(at, Mapping):
        return np.array(checks.points(at, model.schema, "at")[0]).reshape(model.schema.inputs)
    # A run, since the medians themselves may lie far from any if the inputs are tied or take few values.
    x = _runs(model)[0]
    point = x[np.argmin(np.sum(((x - np.median(x, 0)) / Box.around(x).width) ** 2, 1))]
    for name, value in (at or {}).items():
        j = checks.position("at", name, model.schema.labels)
        with about(model.schema.labels[j]):
            point[j] = canvas.variable(model.schema, j).encode(cells([value]))[0]
    return point


def _values(model: HasRuns, bounds: Bounds | None, count: int) -> list[np.ndarray]:
    """For each input, about so many encoded values over its range, or all its levels."""
    region, unit = as_region(model, bounds), np.linspace(0, 1, count)
    if isinstance(region, Box):
        return list(np.asarray(region.within(unit[:, None])).T)
    return [
        np.sort(each.codes)
        if isinstance(each, Discrete)
        else np.unique(each.snap(each.within(each.ends).from_unit(unit)))
        for each in region.inputs.values()
    ]


def _section(
    model: HasRuns, moving: list[int], count: int, bounds: Bounds | None, at: Section, noisy: bool
) -> tuple[Any, Prediction]:
    """The values of the moving inputs on a grid, and the prediction at its points."""
    values = _values(model, bounds, count)
    grid = np.meshgrid(*(values[j] for j in moving))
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

    Examples:
        >>> ax = js.plot.curve(js.fit(x, y), 0, at={1: 0.25})
    """
    schema = _schema(model)
    j = checks.position("input", input, schema.labels)
    (x,), prediction = _section(model, [j], 300, bounds, at, noisy)
    name, mean, lower, upper = canvas.column(schema, output, prediction.mean, *prediction.interval(level))
    ax = canvas.single(ax)
    canvas.response(ax, schema, j, x, [mean, lower, upper], level)
    if schema.inputs == 1:
        sites, y = _runs(model)
        ax.plot(
            canvas.positions(canvas.variable(schema, j), sites),
            canvas.column(schema, output, y)[1],
            color="k",
            label="runs",
            **canvas.dots(len(y)),
        )
        ax.legend()
    ax.set(ylabel=name)
    return ax


def slices(
    model: HasRuns, inputs: Any = None, *, at: Section = None, axes: Any = None, **options: Any
) -> np.ndarray:
    """A `curve` along each of `inputs`, by default all that vary, through one point, which a line marks.

    Examples:
        >>> axes = js.plot.slices(js.fit(x, y))
    """
    labels, point = _schema(model).labels, _held(model, at)
    if inputs is None:
        inputs = np.flatnonzero([np.ptp(values) for values in _values(model, options.get("bounds"), 2)])
    axes = canvas.panels(axes, len(inputs))
    for ax, input in zip(axes, inputs, strict=True):
        curve(model, input, at=point, ax=ax, **options)
        j = checks.position("inputs", input, labels)
        ax.axvline(
            canvas.positions(canvas.variable(model.schema, j), point[j]).item(), color="0.5", lw=0.8, ls=":"
        )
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
    kinds = [canvas.variable(schema, j) for j in moving]
    a, b = canvas.positions(kinds[0], a[0]), canvas.positions(kinds[1], b[:, 0])
    image = np.sort(a), np.sort(b), values.reshape(len(b), len(a))[np.ix_(b.argsort(), a.argsort())]
    colours = "magma" if error else "viridis"
    smooth = all(kind.continuous for kind in kinds)
    filled = ax.contourf(*image, 14, cmap=colours) if smooth else ax.pcolormesh(*image, cmap=colours)
    ax.figure.colorbar(filled, ax=ax, label=f"standard error of {name}" if error else name)
    if schema.inputs == 2:
        x = _runs(model)[0][:, moving]
        ax.plot(
            *map(canvas.positions, kinds, x.T), color="w", scalex=False, scaley=False, **canvas.dots(len(x))
        )
    for which, j in zip("xy", moving, strict=True):
        canvas.name_axis(ax, which, schema, j)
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
    """The mean over two inputs, with the runs if the model has no other input. Arguments as for `curve`.

    Examples:
        >>> ax = js.plot.mean_map(js.fit(x, y))
    """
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
    """The predicted standard error over two inputs; otherwise as `mean_map`.

    Examples:
        >>> ax = js.plot.error_map(js.fit(x, y))
    """
    return _map(model, True, inputs, bounds, at, output, ax)
