"""The space of a table that was given without one."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxsurr._jax.pytree import is_concrete
from jaxsurr.space.space import Space, about
from jaxsurr.space.tables import Table, cells, columns_of, declared_categories
from jaxsurr.space.variables import Discrete, Integer, Real, Variable, categorical, levels

_SHARED = 5  # levels in common, which show that two columns draw on one list


class InferredSpace(Space):
    """A space whose ranges are those of the runs, and so may be single values."""

    @staticmethod
    def _declared(name: str, value: Any, like: Variable | None = None) -> Variable:
        return value

    def around(self, points: np.ndarray) -> "InferredSpace":
        """This space with the ranges of some encoded points (n, d)."""
        ranges = zip(self.inputs.items(), points.min(0).tolist(), points.max(0).tolist(), strict=True)
        return self.changed(
            inputs={
                name: each if isinstance(each, Discrete) else each.within(ends)
                for (name, each), *ends in ranges
            }
        )


class WithSpace(Table):
    """A table that carries its space to whichever fit a user's function calls."""

    def __init__(self, space: Space, points: np.ndarray) -> None:
        super().__init__(space.decode(points))
        self.space = space


def for_a_fit(space: Space | None, points: np.ndarray) -> Any:
    """Encoded points (n, d), as a user's own function of x and y gets them."""
    return points if space is None else WithSpace(space, points)


def _variable(column: Any) -> Variable:
    if not is_concrete(column) or np.asarray(column).dtype.kind in "Mmc":
        return Real(0.0, 0.0)
    values, declared = cells(column), declared_categories(column)
    if declared is None and values.dtype != object:
        if (
            all(isinstance(cell, bool | np.bool_) for cell in np.asarray(column)[~np.isnan(values)].flat)
            and values.size
        ):
            return levels([False, True])
        return Integer(0.0, 0.0) if values.dtype.kind in "iu" else Real(0.0, 0.0)
    found = categorical(sorted(set(values.flat) - {None}, key=str) if declared is None else declared)
    found.check()
    if declared is None and len(found.labels) > max(0.9 * values.size, 10):
        raise ValueError(
            f"its text, such as {found.labels[-1]!r}, differs in nearly every row. Drop it if it only names "
            "the runs, make it numeric if it holds numbers, or declare its levels in space=."
        )
    return found


def _with_shared_levels(variable: Variable, inputs: Iterable[Variable]) -> Variable:
    """Text with the further levels of each column that draws on the same list, as two parts' materials do."""
    if not (isinstance(variable, Discrete) and isinstance(variable.labels[0], str)):
        return variable
    own = set(variable.labels)
    lists = [set(each.labels) for each in inputs if isinstance(each, Discrete)]
    further = set().union(*(labels for labels in lists if len(labels & own) >= _SHARED)) - own
    return dataclasses.replace(categorical([*variable.labels, *sorted(further)]), borrowed=len(further))


def infer_space(table: Any, name: str = "x") -> Space | None:
    """The space of a table with a text, categorical or boolean column, before it is put `around` the runs."""
    if isinstance(table, WithSpace):
        return table.space
    inputs = {}
    for key, column in (columns_of(table) or {}).items():
        with about(key, name):
            inputs[key] = _variable(column)
    inputs = {key: _with_shared_levels(each, inputs.values()) for key, each in inputs.items()}
    return InferredSpace(inputs) if any(isinstance(each, Discrete) for each in inputs.values()) else None
