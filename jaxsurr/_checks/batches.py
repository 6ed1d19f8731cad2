"""Several data sets, to be fitted in one call."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxsurr._checks.alignment import same_row_order
from jaxsurr._checks.spaces import space_of
from jaxsurr._checks.tables import as_runs, numbered_outputs
from jaxsurr._checks.values import array, by_name, names, per_row, precision, row_mask
from jaxsurr._jax.pytree import is_concrete
from jaxsurr._jax.stages import stack
from jaxsurr._model.dataset import Runs
from jaxsurr._model.schema import Schema
from jaxsurr.space.tables import columns_of, stacked_columns


def is_per_set(value: Any) -> bool:
    """Whether an argument has rows for each data set, as opposed to being the same for all."""
    return np.ndim(value[0]) > 0 if isinstance(value, list | tuple) and value else np.ndim(value) == 2


def _entries(name: str, value: Any, count: int | None = None) -> Any:
    """An argument as a list or an array, with an entry for each data set."""
    if not is_per_set(value):
        raise ValueError(f"{name} must have an entry for each data set: a list of arrays, or shape (sets, n)")
    entries = list(columns.values()) if (columns := columns_of(value)) else value
    if count not in (None, len(entries)):
        raise ValueError(f"y holds {count} data sets, but {name} holds {len(entries)}")
    return entries


def _stacked(sets: list[dict[str, Any]]) -> dict[str, Any]:
    """The arrays of several data sets, with zeros up to the length of the longest."""
    longest = max(len(each["y"]) for each in sets)

    def padded(rows: Any) -> Any:
        widths = [(0, longest - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return rows if len(rows) == longest else (np if is_concrete(rows) else jnp).pad(rows, widths)

    if len(widths := {each["x"].shape[1] for each in sets}) > 1:
        raise ValueError(f"the data sets must have the same inputs, but have {sorted(widths)} of them")
    return {name: stack([padded(each[name]) for each in sets]) for name in sets[0]}


def data_sets(
    x: Any, y: Any, mask: Any, further: dict[str, Any], space: Any, dtype: DTypeLike | None, check: bool
) -> tuple[dict[str, Any], Schema, tuple[int, ...]]:
    """The arguments of each data set, stacked and masked to one length; their schema; and their sizes.

    In the schema each set is an output. Without `check`, bad values pass.
    """
    dtype, one_x = precision(dtype), not (isinstance(x, list | tuple) or np.ndim(x) == 3)
    if space := space_of(stacked_columns([x] if one_x else x), space):
        x = space.encode(x, "x") if one_x else [space.encode(each, "x") for each in x]
    labels, columns, y = names(y), names(x if one_x or not len(x) else x[0]), _entries("y", y)
    if not one_x and len(x) != len(y):
        raise ValueError(f"y holds {len(y)} data sets, but x holds {len(x)}; give one x for all as an array")
    common = {"x": array("x", x, dtype)} if one_x else {}
    if not is_per_set(mask):
        common["mask"] = True if mask is None else mask
    own = {
        name: _entries(name, value, len(y))
        for name, value in (further | {"mask": mask}).items()
        if name not in common
    }
    own |= {"y": y} if one_x else {"x": x, "y": y}

    def checked(entries: dict[str, Any], index: int = 0) -> dict[str, Any]:
        rest = common | entries
        try:
            same_row_order(x if one_x else rest["x"], **{name: rest[name] for name in rest if name != "x"})
            points = by_name("x", rest.pop("x"), columns, dtype)
            runs = as_runs(points, rest.pop("y"), None, rest["mask"] if check else False, dtype, False)
            return {"x": runs.x, "y": runs.y[:, 0]} | {
                name: row_mask(value, len(runs.x), dtype)
                if name == "mask"
                else per_row(name, value, len(runs.x), dtype)
                for name, value in rest.items()
            }
        except ValueError as error:
            raise ValueError(f"data set {index}: {error}") from None

    if is_concrete(own) or any(isinstance(value, list | tuple) for value in own.values()):
        sets = [checked({name: value[i] for name, value in own.items()}, i) for i in range(len(y))]
        rows, sizes = _stacked(sets), tuple(len(each["y"]) for each in sets)
    else:  # a loop over traced arrays would be compiled turn by turn
        rows, sizes = jax.vmap(checked)(own), (y.shape[1],) * len(y)
    outputs = labels or numbered_outputs(len(y))
    d, inputs = rows["x"].shape[2], space.names if space else columns
    schema = Schema(max(sizes), d, dtype, inputs, outputs, True, space=space)
    if space:
        every = Runs(schema.features(rows["x"].reshape(-1, d)), rows["y"], rows["y"], rows["mask"].ravel())
        schema = schema.around(every)
    return rows, schema, sizes
