"""A field at one point, and its Sobol indices along it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxsurr import fields
from jaxsurr._model.prediction import predict
from jaxsurr.analysis.sensitivity import SobolIndices
from jaxsurr.plot import canvas


def _coordinates(shape: tuple[int, ...], along: Any) -> list[np.ndarray]:
    """The positions along each of a field's one or two axes."""
    if len(shape) not in (1, 2):
        raise ValueError(f"only a curve or a map can be drawn; this response has the shape {shape}")
    given = [np.arange(size) for size in shape] if along is None else [along] if len(shape) == 1 else along
    if (sizes := tuple(np.size(each) for each in given)) != shape:
        raise ValueError(f"along must have a position for each entry of each axis, {shape}; got {sizes}")
    return [np.asarray(each) for each in given]


def _map(ax: Axes, places: list[np.ndarray], values: ArrayLike, title: str, **style: Any) -> None:
    ax.figure.colorbar(ax.pcolormesh(*places, np.transpose(values), rasterized=True, **style), ax=ax)
    ax.set(title=title)


def field(
    model: fields.Field,
    x: ArrayLike,
    *,
    along: Any = None,
    observed: ArrayLike | None = None,
    level: float = 0.95,
    axes: Any = None,
) -> np.ndarray:
    """The field at one point: a curve with its two bands, or maps of the mean and its error.

    Args:
        along: the outputs' positions, such as times; for a map, a pair of them, across and up.
        observed: values to draw beside a curve.

    Examples:
        >>> model = js.fields.fit(x, np.sin(np.outer(y, np.linspace(1, 2, 50))))
        >>> axes = js.plot.field(model, x_new[0], along=np.linspace(1, 2, 50))
    """
    shape, limits = model.schema.output_shape, fields.band(model, x, level)
    places, prediction = _coordinates(shape, along), predict(model, x)
    if np.size(prediction.mean) != np.prod(shape):
        raise ValueError(f"a field is drawn at one point; got {len(prediction.mean)}")
    mean, std, *bands = (
        np.reshape(v, shape) for v in (prediction.mean, prediction.std, *prediction.interval(level), *limits)
    )
    axes = canvas.panels(axes, len(shape), (5.0, 3.5), sharey=False)
    if len(shape) == 2:
        _map(axes[0], places, mean, "mean", cmap="viridis")
        _map(axes[1], places, std, "standard error", cmap="magma")
        return axes
    canvas.band(axes[0], places[0], mean, bands[0], bands[1], level)
    colour = axes[0].lines[-1].get_color()
    axes[0].fill_between(places[0], *bands[2:], color=colour, alpha=0.12, lw=0, label="for the whole curve")
    if observed is not None:
        axes[0].plot(places[0], observed, color="k", label="observed", **canvas.dots(len(mean)))
    axes[0].legend()
    return axes


def field_sensitivity(
    indices: SobolIndices, *, along: Any = None, most: int = 6, axes: Any = None
) -> np.ndarray:
    """The total Sobol indices of the `most` important inputs: as lines along a curve, or a map for each.

    Examples:
        >>> model = js.fields.fit(x, np.sin(np.outer(y, np.linspace(1, 2, 50))))
        >>> axes = js.plot.field_sensitivity(js.sobol_indices(model, key=key))
    """
    places, total = _coordinates(indices.schema.output_shape, along), np.asarray(indices.total)
    order = np.argsort(-total.reshape(len(total), -1).mean(1), kind="stable")[:most]
    if len(places) == 2:
        axes = canvas.panels(axes, len(order), (3.2, 2.6))
        for ax, j in zip(axes, order, strict=True):
            _map(ax, places, total[j], indices.names[j], vmin=0, vmax=1)
        return axes
    axes, varies = canvas.panels(axes, 1, (5.0, 3.5)), np.where(total.any(0), 1, np.nan)
    for j in order:
        mean, error = total[j] * varies, 2 * np.asarray(indices.total_std[j])
        (line,) = axes[0].plot(places[0], mean, label=indices.names[j])
        axes[0].fill_between(places[0], mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)
    axes[0].set(ylabel="total share of the variance", ylim=(0, 1.02))
    axes[0].legend()
    return axes
