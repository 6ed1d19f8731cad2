"""What the plots share: axes, the choice of an output, and a line with its band."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._model.schema import Schema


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
    return schema.outputs[k], *(
        np.asarray(each)[..., k] if schema.output_axis else np.asarray(each) for each in arrays
    )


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
