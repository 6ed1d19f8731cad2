"""Runs to fit, and points to predict at."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr._checks.alignment import ranges_by_name, row_by_name, same_row_order
from jaxsurr._checks.limits import check_exact_size
from jaxsurr._checks.spaces import space_of
from jaxsurr._checks.values import (
    array,
    by_name,
    finite,
    is_zero,
    names,
    not_finite,
    per_row,
    position,
    precision,
    response_name,
    row_mask,
    some_rows,
)
from jaxsurr._jax.pytree import choose, is_concrete, namespace, on_host
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.schema import Schema
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space
from jaxsurr.space.tables import columns_of

Bounds: TypeAlias = ArrayLike | Mapping[str | int, Any] | Space  # (d, 2), a range for each name, or a space


def noise_treatment(noise: ArrayLike | None) -> Noise:
    """What a user's `noise` argument asks for."""
    if noise is None:
        return Noise(estimated=True)
    return Noise(known=not is_zero(noise), per_row=np.ndim(noise) > 0)


def _finite_test(name: str, value: Any) -> str:
    """An expression for where an argument is finite. `np.isfinite` refuses some, such as a list with None."""
    try:
        np.isfinite(value)
    except TypeError:
        return f"np.isfinite(np.array({name}, float))"
    return f"np.isfinite({name})"


def encoded(space: Space | None, x: Any, mask: Any = None, name: str = "x") -> Any:
    """A user's inputs as the encoded points of a space, if there is one. Masked rows may hold anything."""
    if space is None:
        return x
    if mask is not None and is_concrete(mask, x) and (columns := columns_of(x)):
        flags = np.nan_to_num(array("mask", mask, "float64")) > 0
        used = flags.any(1) if flags.ndim == 2 else flags
        x = {
            key: np.where(used, np.array(v, object), np.array(None)) if np.shape(v) == used.shape else v
            for key, v in columns.items()
        }
    return space.encode(x, name)


def _encoded_runs(space: Space | None, x: Any, mask: Any) -> Any:
    """`encoded`, which names an empty cell itself, since `np.isfinite` is no remedy for a table with text."""
    points = encoded(space, x, mask)
    if space is not None and mask is None and is_concrete(points) and points.ndim == 2:
        for name, column in zip(space.names, np.asarray(points).T, strict=True):
            if (bad := ~np.isfinite(column)).any():
                raise ValueError(
                    f"column {name!r} of x is missing or infinite in {some_rows(bad)}. "
                    "To leave those out, pass mask=, False in those rows."
                )
    return points


def _by_cell(x: Array, y: Array, noise: Array, mask: Any) -> tuple[Array, Any]:
    """The noise, infinite in the cells that a `mask` of y's shape leaves out; and the rows that remain."""
    if mask is None or y.shape[1] == 1 or (flags := array("mask", mask, y.dtype.name)).shape != y.shape:
        return noise, mask
    xp = namespace(x, noise, flags)
    whole, kept = row_mask(flags, len(y), y.dtype.name) > 0, xp.nan_to_num(flags) > 0
    rows = whole | kept.any(1) & xp.isfinite(x).all(1)  # since a mask for x may happen to have this shape
    return xp.where(kept | ~rows[:, None], noise, np.inf).astype(y.dtype), rows


def as_runs(
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike | None,
    mask: ArrayLike | None,
    dtype: str,
    several_outputs: bool,
    cells: bool = False,
) -> Runs:
    """A user's runs, checked. Their y and noise are (n, k). With `cells`, a mask may cut part of a row."""
    mask = by_name("mask", mask, names(y), dtype) if set(names(mask) or ()) == set(names(y) or [0]) else mask
    noise = by_name("noise", noise, names(y), dtype) if len(names(noise) or ()) > 1 else noise
    as_given = {"x": x, "y": y, "noise": noise}
    x, y = array("x", x, dtype), array("y", y, dtype)
    given = f"x has shape {x.shape} and y has shape {y.shape}"
    x, y = (table[:, None] if table.ndim == 1 else table for table in (x, y))
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y) or 0 in x.shape[1:] + y.shape[1:]:
        hint = " Is x transposed?" if x.ndim == 2 and x.shape[1:] == y.shape[:1] else ""
        hint += " For a response with several axes, use js.fields.fit." * (y.ndim > 2)
        raise ValueError(f"{given}, but they must be (n, d) and (n,), with one row for each run.{hint}")
    if y.shape[1] > 1 and not several_outputs:
        raise ValueError(f"{given}, but this model takes one output, shape (n,). js.fit takes several.")

    noise = array("noise", 0.0 if noise is None else noise, dtype)
    if noise.shape != y.shape:
        noise = per_row("noise", noise, len(y), dtype)[:, None] * np.ones((1, y.shape[1]), dtype)
    given_noise = noise
    if cells:
        noise, mask = _by_cell(x, y, noise, mask)
    mask = row_mask(mask, len(y), dtype)

    if is_concrete(mask):
        missing = (noise == np.inf) & (given_noise != np.inf) if is_concrete(noise) else np.False_
        for name, values in (("x", x), ("y", y), ("noise", noise)):
            values = np.where(missing, 0, values) if name != "x" and is_concrete(values) else values
            if is_concrete(values) and (bad := not_finite(values) & (mask > 0)).any():
                raise ValueError(
                    f"{name} is NaN or infinite in {some_rows(bad)}. To leave failed runs out, pass mask=, "
                    f"False in those rows: for example mask={_finite_test(name, as_given[name])}."
                )
        if is_concrete(noise) and (bad := (noise < 0).any(1) & (mask > 0)).any():
            raise ValueError(f"noise is a variance, but it is negative in {some_rows(bad)}")
    return Runs(x, y, noise, mask)


def training(
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    several_outputs: bool = False,
    exact: bool = True,
    space: Space | None = None,
    cells: bool = False,
) -> tuple[Runs, Schema]:
    """A user's training data, checked. With a space, given or inferred, the runs' x holds its features.

    `exact` says that the model will hold an (n, n) matrix, and `cells` that it can do without part of a row.

    Examples:
        >>> runs, schema = js.models.training(x, y)
    """
    dtype = precision(dtype)
    same_row_order(x, y=y, noise=noise, mask=mask)
    space = space_of(x, space)
    runs = as_runs(_encoded_runs(space, x, mask), y, noise, mask, dtype, several_outputs, cells)
    rows = len(runs.x)
    used = int(runs.mask.sum()) if is_concrete(runs.mask) else rows
    if used < 2:
        raise ValueError(f"a fit needs at least 2 runs; got {used} (x has shape {runs.x.shape})")
    if exact:
        check_exact_size(rows)
    count = runs.y.shape[1]
    outputs = names(y) or (numbered_outputs(count) if count > 1 else (response_name(y),))
    inputs = names(x) if space is None else space.names
    schema = Schema(rows, runs.x.shape[1], dtype, inputs, outputs, count > 1, noise_treatment(noise), space)
    runs = runs.replace(x=schema.features(runs.x))
    return runs, schema.around(runs)


def numbered_outputs(count: int) -> tuple[str, ...]:
    """Names for outputs that came without any."""
    return tuple(f"y[{j}]" for j in range(count))


def _points(name: str, x: Any, schema: Schema) -> tuple[Array, bool]:
    dtype = precision(schema.dtype)
    labelled, d = (
        isinstance(x, Mapping) or schema.space is not None and schema.inputs == 1 and np.ndim(x) == 0,
        schema.inputs,
    )
    x = encoded(schema.space, row_by_name(name, x, schema.names), None, name)
    x = by_name(name, x, schema.names, dtype)
    single = x.shape == ((d,) if d > 1 or labelled else ())
    if not (single or x.shape[1:] == (d,) or x.ndim == d == 1 or x.shape == (0,)):
        raise ValueError(
            f"{name} has shape {x.shape}, but the model was fitted to x of shape {(schema.rows, d)}: "
            f"give points as (m, {d})"
        )
    return x.reshape(-1, d), single


def points(x_new: ArrayLike, schema: Schema, name: str = "x_new", check: bool = True) -> tuple[Array, bool]:
    """Points to predict at, as an array (m, d), and whether the user gave one point with no row axis."""
    x, single = _points(name, x_new, schema)
    return finite(name, x) if check else x, single


def further_runs(
    x: ArrayLike, y: ArrayLike, noise: ArrayLike | None, mask: ArrayLike | None, schema: Schema, cells: bool
) -> Runs:
    """More runs for a fitted model, checked against the form of its data."""
    if (
        columns_of(x) or schema.inputs == 1 or len(getattr(x, "shape", ())) == 2
    ):  # else x is one run, and a Series is labelled by columns
        same_row_order(x, y=y, noise=noise, mask=mask)
    x, single = _points("x", encoded(schema.space, x, mask) if mask is not None else x, schema)
    count = len(schema.outputs)
    outputs = schema.outputs if schema.output_axis and schema.outputs != numbered_outputs(count) else None

    def by_output(name: str, values: Any) -> Array:
        table = by_name(name, row_by_name(name, values, outputs) if single else values, outputs, schema.dtype)
        if schema.shape and table.shape[-len(schema.shape) :] == schema.shape:
            table = table.reshape(*table.shape[: -len(schema.shape)], count)
        return table[None] if single and table.ndim == schema.output_axis else table

    y, noise = by_output("y", y), None if noise is None else by_output("noise", noise)
    if mask is not None and schema.output_axis and (single and np.size(mask) == count or names(mask)):
        mask = by_output("mask", mask)
    runs = as_runs(x, y, noise, mask, schema.dtype, schema.output_axis, cells)
    if runs.y.shape[1] != count:
        raise ValueError(f"y has shape {y.shape}, but the model has {count} outputs")
    return runs.replace(x=schema.features(runs.x))


def bounds(limits: Any, schema: Schema, default: Callable[[], Box]) -> Box:
    """A user's box for a model's inputs. Those that a dict or None leaves out take the `default`."""
    limits = ranges_by_name(limits, schema.labels, schema.names is not None)
    if limits is None or isinstance(limits, Mapping):
        box = default()
        for name, pair in (limits or {}).items():
            j, given = position("each name in bounds", name, schema.labels), Box.of("bounds", pair)
            box = choose(np.arange(schema.inputs) == j, given, on_host(box))
    else:
        box = Box.of("bounds", limits)
    if len(box.lower) != schema.inputs:
        raise ValueError(f"bounds has shape {(len(box.lower), 2)}, but the model has {schema.inputs} inputs")
    return jax.tree.map(lambda ends: array("bounds", ends, precision(schema.dtype)), box)


def whole_bounds(limits: Any, inputs: tuple[str, ...] | None) -> Box:
    """A user's box where no runs give a default. Labelled ranges are put in the order of `inputs`."""
    ranges = ranges_by_name(limits, inputs or (), inputs is not None)
    if inputs is not None and isinstance(ranges, Mapping):
        if set(ranges) != set(inputs):
            raise ValueError(f"bounds has ranges for {list(ranges)}, but the inputs are {list(inputs)}")
        ranges = [np.asarray(ranges[name], float) for name in inputs]
    return Box.of("bounds", ranges)
