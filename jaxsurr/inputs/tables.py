"""Runs to fit, and points to predict at."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsurr.box import Box
from jaxsurr.inputs.sizes import check_exact_size
from jaxsurr.inputs.values import (
    array,
    by_name,
    columns_of,
    finite,
    names,
    not_finite,
    per_row,
    position,
    precision,
    response_name,
    some_rows,
)
from jaxsurr.numerics import is_concrete
from jaxsurr.runs import Runs


class Layout(NamedTuple):
    """The form in which a model's data came."""

    rows: int
    inputs: int
    dtype: str
    names: tuple[str, ...] | None = None  # of the inputs, from a DataFrame
    outputs: tuple[str, ...] | None = None  # a label for each column of y, if it has several
    response: str = "y"  # the label of y, if it has one column

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for each input."""
        return self.names or tuple(f"x[{j}]" for j in range(self.inputs))


def as_runs(x: Any, y: Any, noise: Any, mask: Any, dtype: str, several_outputs: bool) -> Runs:
    """Runs from an x that is an array already. With several outputs, y and noise are (n, k)."""
    y = array("y", y, dtype)
    given = f"x has shape {x.shape} and y has shape {y.shape}"
    x = x[:, None] if x.ndim == 1 else x
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y) or 0 in x.shape[1:] + y.shape[1:]:
        hint = " Is x transposed?" if x.ndim == 2 and x.shape[1:] == y.shape[:1] else ""
        raise ValueError(f"{given}, but they must be (n, d) and (n,), with one row for each run.{hint}")
    if y.ndim == 2 and not several_outputs:
        raise ValueError(f"{given}, but this model takes one output, shape (n,). js.fit takes several.")

    noise = array("noise", 0.0 if noise is None else noise, dtype)
    if y.ndim == 1:
        noise = per_row("noise", noise, len(y), dtype)
    elif noise.shape != y.shape:
        noise = per_row("noise", noise, len(y), dtype)[:, None] * np.ones((1, y.shape[1]), dtype)
    mask = per_row("mask", True if mask is None else mask, len(y), dtype)

    if is_concrete(mask):
        if not np.isin(mask, (0, 1)).all():
            raise ValueError("mask must be True or False for each row")
        for name, values in (("x", x), ("y", y), ("noise", noise)):
            if is_concrete(values) and (bad := not_finite(values) & (mask > 0)).any():
                raise ValueError(
                    f"{name} is NaN or infinite in {some_rows(bad)}. To leave failed runs out, pass mask=, "
                    "False in those rows: for example mask=np.isfinite(y)."
                )
        if is_concrete(noise) and (bad := (noise < 0).any(tuple(range(1, noise.ndim))) & (mask > 0)).any():
            raise ValueError(f"noise is a variance, but it is negative in {some_rows(bad)}")
    return Runs(x, y, noise, mask)


def training(
    x: Any,
    y: Any,
    noise: Any = None,
    mask: Any = None,
    dtype: Any = None,
    *,
    several_outputs: bool = False,
    exact: bool = True,
) -> tuple[Runs, Layout]:
    """A user's training data, checked. `exact` says that the model will hold an (n, n) matrix."""
    dtype = precision(dtype)
    inputs, outputs = names(x), names(y)
    runs = as_runs(array("x", x, dtype), y, noise, mask, dtype, several_outputs)
    rows = len(runs.x)
    used = int(runs.mask.sum()) if is_concrete(runs.mask) else rows
    if used < 2:
        raise ValueError(f"a fit needs at least 2 runs; got {used} (x has shape {runs.x.shape})")
    if exact:
        check_exact_size(rows)
    labels = tuple(outputs or (f"y[{j}]" for j in range(runs.y.shape[1]))) if runs.y.ndim == 2 else None
    return runs, Layout(rows, runs.x.shape[1], dtype, inputs, labels, response_name(y))


def _points(name: str, x: Any, layout: Layout) -> tuple[Any, bool]:
    dtype = precision(layout.dtype)
    labels = getattr(x, "index", ())
    is_row = not (callable(labels) or hasattr(x, "columns"))  # of a DataFrame, or else with no labels
    if layout.names and is_row and set(layout.names) <= set(map(str, labels)):
        x = [x[key] for name in layout.names for key in labels if str(key) == name]
    x = by_name(name, x, layout.names, dtype)
    d = layout.inputs
    single = x.shape == ((d,) if d > 1 else ())
    if not (single or x.shape[1:] == (d,) or x.ndim == d == 1 or x.shape == (0,)):
        raise ValueError(
            f"{name} has shape {x.shape}, but the model was fitted to x of shape {(layout.rows, d)}: "
            f"give points as (m, {d})"
        )
    return x.reshape(-1, d), single


def points(x_new: Any, layout: Layout, name: str = "x_new", check: bool = True) -> tuple[Any, bool]:
    """Points to predict at, as an array (m, d), and whether the user gave one point with no row axis."""
    x, single = _points(name, x_new, layout)
    return finite(name, x) if check else x, single


def further_runs(x: Any, y: Any, noise: Any, mask: Any, layout: Layout) -> Runs:
    """More runs for a fitted model, checked against the form of its data."""
    x, single = _points("x", x, layout)
    named = layout.outputs if layout.outputs and layout.outputs[0] != "y[0]" else None
    y = by_name("y", y, named, layout.dtype)
    y = y[None] if single and y.ndim == bool(layout.outputs) else y
    runs = as_runs(x, y, noise, mask, layout.dtype, layout.outputs is not None)
    if runs.y.shape[1:] != ((len(layout.outputs),) if layout.outputs else ()):
        raise ValueError(f"y has shape {y.shape}, but the model has {len(layout.outputs or 'y')} outputs")
    return runs


def bounds(limits: Any, layout: Layout, default: Callable[[], Box]) -> Box:
    """A user's box for a model's inputs. Those that a dict or None leaves out take the `default`."""
    if hasattr(limits, "columns") and set(map(str, limits.index)) <= set(layout.labels):
        limits = limits.T
    if (columns := columns_of(limits)) and set(columns) <= set(layout.labels):
        limits = columns
    if limits is None or isinstance(limits, Mapping):
        box = default()
        for name, pair in (limits or {}).items():
            j, given = position("each name in bounds", name, layout.labels), Box.of("bounds", pair)
            box = jax.tree.map(lambda ends, end, j=j: ends.at[j].set(end.astype(ends.dtype)[0]), box, given)
        return box
    box = Box.of("bounds", limits)
    if len(box.lower) != layout.inputs:
        raise ValueError(f"bounds has shape {(len(box.lower), 2)}, but the model has {layout.inputs} inputs")
    return jax.tree.map(lambda ends: array("bounds", ends, precision(layout.dtype)), box)
