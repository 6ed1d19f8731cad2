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
from jaxsurr._jax.pytree import choose, is_concrete, on_host
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.schema import Schema
from jaxsurr.space.box import Box

Bounds: TypeAlias = ArrayLike | Mapping[str | int, ArrayLike]  # (d, 2), or a range for each name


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


def as_runs(
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike | None,
    mask: ArrayLike | None,
    dtype: str,
    several_outputs: bool,
) -> Runs:
    """A user's runs, checked. Their y and noise are (n, k)."""
    noise = by_name("noise", noise, names(y), dtype) if len(names(noise) or ()) > 1 else noise
    as_given = {"x": x, "y": y, "noise": noise}
    x, y = array("x", x, dtype), array("y", y, dtype)
    given = f"x has shape {x.shape} and y has shape {y.shape}"
    x, y = (table[:, None] if table.ndim == 1 else table for table in (x, y))
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y) or 0 in x.shape[1:] + y.shape[1:]:
        hint = " Is x transposed?" if x.ndim == 2 and x.shape[1:] == y.shape[:1] else ""
        raise ValueError(f"{given}, but they must be (n, d) and (n,), with one row for each run.{hint}")
    if y.shape[1] > 1 and not several_outputs:
        raise ValueError(f"{given}, but this model takes one output, shape (n,). js.fit takes several.")

    noise = array("noise", 0.0 if noise is None else noise, dtype)
    if noise.shape != y.shape:
        noise = per_row("noise", noise, len(y), dtype)[:, None] * np.ones((1, y.shape[1]), dtype)
    mask = row_mask(mask, len(y), dtype)

    if is_concrete(mask):
        for name, values in (("x", x), ("y", y), ("noise", noise)):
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
) -> tuple[Runs, Schema]:
    """A user's training data, checked. `exact` says that the model will hold an (n, n) matrix."""
    dtype = precision(dtype)
    same_row_order(x, y=y, noise=noise, mask=mask)
    runs = as_runs(x, y, noise, mask, dtype, several_outputs)
    rows = len(runs.x)
    used = int(runs.mask.sum()) if is_concrete(runs.mask) else rows
    if used < 2:
        raise ValueError(f"a fit needs at least 2 runs; got {used} (x has shape {runs.x.shape})")
    if exact:
        check_exact_size(rows)
    count = runs.y.shape[1]
    outputs = names(y) or (numbered_outputs(count) if count > 1 else (response_name(y),))
    return runs, Schema(rows, runs.x.shape[1], dtype, names(x), outputs, count > 1, noise_treatment(noise))


def numbered_outputs(count: int) -> tuple[str, ...]:
    """Names for outputs that came without any."""
    return tuple(f"y[{j}]" for j in range(count))


def _points(name: str, x: Any, schema: Schema) -> tuple[Array, bool]:
    dtype = precision(schema.dtype)
    x = by_name(name, row_by_name(name, x, schema.names), schema.names, dtype)
    d = schema.inputs
    single = x.shape == ((d,) if d > 1 else ())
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
    x: ArrayLike, y: ArrayLike, noise: ArrayLike | None, mask: ArrayLike | None, schema: Schema
) -> Runs:
    """More runs for a fitted model, checked against the form of its data."""
    if np.ndim(x) == 2 or schema.inputs == 1:  # else x is one run, and a Series is labelled by columns
        same_row_order(x, y=y, noise=noise, mask=mask)
    x, single = _points("x", x, schema)
    count = len(schema.outputs)
    outputs = schema.outputs if schema.output_axis and schema.outputs != numbered_outputs(count) else None

    def by_output(name: str, values: Any) -> Array:
        table = by_name(name, row_by_name(name, values, outputs) if single else values, outputs, schema.dtype)
        return table[None] if single and table.ndim == schema.output_axis else table

    y, noise = by_output("y", y), None if noise is None else by_output("noise", noise)
    runs = as_runs(x, y, noise, mask, schema.dtype, schema.output_axis)
    if runs.y.shape[1] != count:
        raise ValueError(f"y has shape {y.shape}, but the model has {count} outputs")
    return runs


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
