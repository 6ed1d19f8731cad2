"""Several data sets, to be fitted in one call."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsurr.inputs.sizes import stack
from jaxsurr.inputs.tables import Layout, as_runs
from jaxsurr.inputs.values import array, by_name, columns_of, names, per_row, precision
from jaxsurr.numerics import is_concrete


def is_per_set(value: Any) -> bool:
    """Whether an argument has rows for each data set, as opposed to being the same for all."""
    return np.ndim(value[0]) > 0 if isinstance(value, list | tuple) and value else np.ndim(value) == 2


def _listed(name: str, value: Any, count: int | None = None) -> list[Any]:
    if not is_per_set(value):
        raise ValueError(f"{name} must have an entry for each data set: a list of arrays, or shape (sets, n)")
    entries = list(columns.values() if (columns := columns_of(value)) else value)
    if count not in (None, len(entries)):
        raise ValueError(f"y holds {count} data sets, but {name} holds {len(entries)}")
    return entries


def data_sets(
    x: Any, y: Any, mask: Any, further: dict[str, Any], dtype: Any, check: bool
) -> tuple[dict[str, Any], dict[str, Any], Layout, tuple[int, ...]]:
    """The arguments that differ between the sets, stacked and masked to one length; and those that do not.

    Also their layout, in which each set is an output, and their sizes. Without `check`, bad values pass.
    """
    dtype, one_x = precision(dtype), not (isinstance(x, list | tuple) or np.ndim(x) == 3)
    labels, columns = names(y), names(x if one_x or not len(x) else x[0])
    y = _listed("y", y)
    if not one_x and len(x) != len(y):
        raise ValueError(f"y holds {len(y)} data sets, but x holds {len(x)}; give one x for all as an array")
    x = [array("x", x, dtype)] * len(y) if one_x else list(x)
    masks = _listed("mask", mask, len(y)) if is_per_set(mask) else [mask] * len(y)
    further = {name: _listed(name, value, len(y)) for name, value in further.items()}
    sets: list[dict[str, Any]] = []
    for index, (points, values, used) in enumerate(zip(x, y, masks, strict=True)):
        try:
            points = by_name("x", points, columns, dtype)
            runs = as_runs(points, values, None, used if check else False, dtype, several_outputs=False)
            if sets and runs.x.shape[1] != sets[0]["x"].shape[1]:
                raise ValueError(
                    f"x has shape {runs.x.shape}, but that of the first has {sets[0]['x'].shape}"
                )
            rest = {name: value[index] for name, value in further.items()}
            rest["mask"] = True if used is None else used
            rows = {name: per_row(name, value, len(runs.x), dtype) for name, value in rest.items()}
        except ValueError as error:
            raise ValueError(f"data set {index}: {error}") from None
        sets.append({"x": runs.x, "y": runs.y, **rows})
    sizes = tuple(len(each["y"]) for each in sets)
    longest = max(sizes)

    def padded(rows: Any) -> Any:
        widths = [(0, longest - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return rows if len(rows) == longest else (np if is_concrete(rows) else jnp).pad(rows, widths)

    common = {"x": sets[0]["x"]} if one_x else {}
    stacked = {name: stack([padded(each[name]) for each in sets]) for name in sets[0] if name not in common}
    outputs = labels or tuple(f"y[{index}]" for index in range(len(sets)))
    return stacked, common, Layout(longest, sets[0]["x"].shape[1], dtype, columns, outputs), sizes
