"""Matching by label, wherever a user's data carry labels."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxsurr._checks.values import array
from jaxsurr.space.tables import columns_of


def _index(value: Any) -> list[Any] | None:
    """The labels of a pandas object's rows."""
    return list(value.index) if hasattr(value, "iloc") else None


def same_row_order(x: Any, **others: Any) -> None:
    """Refuse arguments that have the row labels of x, or of one another, in another order."""
    indices = {name: value.index for name, value in ({"x": x} | others).items() if hasattr(value, "iloc")}
    for (first, index), (name, other) in itertools.combinations(indices.items(), 2):
        if len(index) == len(other) and not index.equals(other) and index.isin(other).all():
            raise ValueError(
                f"{name} has the index of {first} in another order, and rows are paired by position. "
                f"To pair them by label, pass {name}.loc[{first}.index]; by position, {name}.to_numpy()."
            )


def row_by_name(name: str, row: Any, wanted: tuple[str, ...] | None) -> Any:
    """A Series that is one row of a table, as its values in the order `wanted`. Anything else as it is."""
    labels = None if hasattr(row, "columns") else _index(row)
    if wanted is None or labels is None:
        return row
    if len(wanted) == 1 and not (
        wanted[0] in labels or len(labels) == 1 and isinstance(labels[0], str) and row.name != wanted[0]
    ):
        return row  # a column of values, whatever its index
    found = {str(label): value for label, value in zip(labels, row, strict=True)}
    if not (missing := [key for key in wanted if key not in found]):
        return [found[key] for key in wanted]
    if any(isinstance(label, str) for label in labels):
        raise ValueError(f"{name} lacks the label{'s' * (len(missing) > 1)} {missing}; it has {list(found)}")
    return row


def ranges_by_name(limits: Any, names: tuple[str, ...], named: bool) -> Any:
    """A table of bounds whose rows or columns are labelled, as a dict. Anything else as it is.

    Labels that are not among `names` are kept if the inputs are `named`, to be refused later.
    """
    if isinstance(limits, Mapping) or (columns := columns_of(limits)) is None:
        return limits
    if set(columns) <= set(names):
        return columns
    labels, ends = _index(limits) or [], list(columns.values())
    if len(ends) == 3 and all(
        isinstance(entry, str) for entry in ends[0]
    ):  # as in polars, which has no index
        labels, ends = list(ends[0]), ends[1:]
    rows = np.column_stack([array("bounds", end, "float64") for end in ends])
    if labels and (
        set(map(str, labels)) <= set(names)
        or named
        and all(isinstance(each, str) for each in labels)
        and set(columns).isdisjoint(names)
    ):
        return dict(zip(map(str, labels), rows, strict=True))
    return columns if named and not set(columns).isdisjoint(names) else rows
