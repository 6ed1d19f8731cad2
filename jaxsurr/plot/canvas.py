"""What the plots share: axes, the choice of an output, and a line with its band."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._model.schema import Schema
from jaxsurr.space.variables import Discrete, Real, Variable


def single(ax: Axes | None, height: float = 3.8) -> Axes:
    """The user's axes, or those of a new figure."""
    return plt.subplots(figsize=(5.6, height), layout="constrained")[1] if ax is None else ax


def panels(axes: Any, count: int, size: tuple[float, float] = (2.8, 2.4), sharey: bool = True) -> np.ndarray:
    """So many of the user's axes, or those of a new grid, as an array (count,)."""
    if axes is not None:
        if np.size(axes) < count:
            raise ValueError(f"this plot needs {count} axes; got {np.size(axes)}")
        return np.ravel(axes)[:count]
    rows = -(-count // max(4, round(count**0.5)))
    columns = -(-count // rows)
    figsize = size[0] * columns + 0.6, size[1] * rows + 0.3
    grid = plt.subplots(rows, columns, figsize=figsize, sharey=sharey, squeeze=False, layout="constrained")[1]
    for ax in grid.flat:
        ax.locator_params("x", nbins=4)
    for spare in grid.flat[count:]:
        spare.remove()
    return grid.ravel()[:count]


def column(schema: Schema, output: int | str, *arrays: ArrayLike) -> tuple[Any, ...]:
    """The name of one output, and its part of each array."""
    k = checks.position("output", output, schema.outputs)
    index: Any = ..., *np.unravel_index(k, schema.output_shape)
    return schema.outputs[k], *(np.asarray(each)[index] for each in arrays)


def variable(schema: Schema, j: int) -> Variable:
    """What input j is."""
    return Real(0.0, 1.0) if schema.space is None else schema.space.inputs[schema.labels[j]]


def positions(variable: Variable, values: ArrayLike) -> np.ndarray:
    """Where an input's encoded values lie along an axis."""
    return variable.places(np.asarray(values)) if isinstance(variable, Discrete) else np.asarray(values)


def name_axis(ax: Axes, which: str, schema: Schema, j: int) -> None:
    """Give the "x" or "y" axis the name, the scale and the levels of input j."""
    own, axis = variable(schema, j), ax.xaxis if which == "x" else ax.yaxis
    axis.set_label_text(schema.labels[j])
    if own.logarithmic:
        ax.set(**{f"{which}scale": "log"})
    elif isinstance(own, Discrete):
        labels = list(map(str, own.labels))
        slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(
            range(len(labels)), labels, **slanted if which == "x" and len("".join(labels)) > 18 else {}
        )
        ax.set(**{f"{which}lim": (-0.5, len(labels) - 0.5)})
    elif not own.continuous:
        axis.set_major_locator(MaxNLocator(6, integer=True))


def response(ax: Axes, schema: Schema, j: int, x: ArrayLike, lines: ArrayLike, level: float) -> None:
    """A mean and its two limits (3, m) along input j: as a band, or as a bar at each discrete value."""
    own = variable(schema, j)
    x, first = np.unique(positions(own, x), return_index=True)
    mean, lower, upper = np.asarray(lines)[:, first]
    if own.continuous or len(x) > 30 and not isinstance(own, Discrete):
        band(ax, x, mean, lower, upper, level)
    else:
        ax.errorbar(
            x, mean, [mean - lower, upper - mean], fmt="o", ms=4, label=f"mean, {100 * level:g}% interval"
        )
    name_axis(ax, "x", schema, j)


def band(ax: Axes, x: ArrayLike, mean: ArrayLike, lower: ArrayLike, upper: ArrayLike, level: float) -> None:
    """A line, and a band of its colour."""
    (line,) = ax.plot(x, mean, label="mean")
    ax.fill_between(
        x, lower, upper, color=line.get_color(), alpha=0.25, lw=0, label=f"{100 * level:g}% interval"
    )


def label_outer_rows(axes: np.ndarray) -> None:
    """Keep the name of the response on the first column alone."""
    for ax in axes:
        if (place := ax.get_subplotspec()) and not place.is_first_col() and ax is not axes[0]:
            ax.set_ylabel("")


def dots(count: int) -> dict[str, Any]:
    """A style in which so many points can be told apart."""
    return {
        "marker": "o",
        "ls": "",
        "ms": np.clip(40 / count**0.5, 1, 4),
        "mew": 0,
        "rasterized": count > 2000,
    }
