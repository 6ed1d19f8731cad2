"""Reading the columns of a user's table."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from jaxsurr._jax.pytree import is_concrete

Table: TypeAlias = dict[str, Any]  # a column for each name; or for one point, a value


def columns_of(table: Any) -> Table | None:
    """The columns of a DataFrame, a dict of columns or a list of dicts; None for anything else."""
    if isinstance(table, Mapping):
        return {str(name): column for name, column in table.items()}
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        return {str(name): [row.get(name) for row in table] for name in table[0]}
    if not hasattr(table, "columns"):
        return None
    labels = [str(name) for name in table.columns]
    if repeated := sorted({label for label in labels if labels.count(label) > 1}):
        raise ValueError(f"the columns {repeated} appear more than once")
    return {
        str(column.name): column.to_native()
        for column in nw.from_native(table, eager_only=True).iter_columns()
    }


def stacked_columns(tables: Any) -> Table | None:
    """The rows of several tables, in the columns of the first; None unless they all have those."""
    each = [columns_of(table) or {} for table in tables]
    if not (each and each[0] and all(set(each[0]) <= set(other) for other in each) and is_concrete(each)):
        return None
    return {name: np.concatenate([np.asarray(columns[name]) for columns in each]) for name in each[0]}


def chosen_columns(name: str, columns: Table, wanted: tuple[str, ...]) -> Table:
    """Some of the columns, in the order `wanted`."""
    if missing := [key for key in wanted if key not in columns]:
        raise ValueError(
            f"{name} lacks the column{'s' * (len(missing) > 1)} {missing}; it has {list(columns)}"
        )
    return {key: columns[key] for key in wanted}


def cells(column: Any) -> np.ndarray:
    """A column as numbers, with NaN where one is missing; or if it has text, as objects, with None there."""
    values = np.asarray(np.ma.filled(column.astype(object), None) if np.ma.isMaskedArray(column) else column)
    if values.dtype.kind in "biuf":
        return values
    values = np.array(column if isinstance(column, list | tuple) else values, object)
    # NaN differs from itself, and pandas' missing value does not compare to a bool.
    present = [
        value is not None and isinstance(same := value == value, bool | np.bool_) and same
        for value in values.flat
    ]
    values[~np.array(present, bool).reshape(values.shape)] = None
    return values if any(isinstance(value, str) for value in values.flat) else values.astype(float)


def declared_categories(column: Any) -> list[Any] | None:
    """The levels that a categorical column declares, used or not; None for another column."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series) or series.dtype not in (nw.Categorical, nw.Enum):
        return None
    if series.implementation.is_pandas_like():
        return series.cat.get_categories().to_list()
    return list(series.dtype.categories) if isinstance(series.dtype, nw.Enum) else None
