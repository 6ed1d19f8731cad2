"""The pieces from which models write their summaries."""

from typing import Any

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._model.schema import Schema
from jaxsurr.bases._conditioning import Trend


def heading(kind: str, schema: Schema, used: int | Array | np.integer) -> str:
    """The first line of a summary."""
    left_out = schema.rows - int(used)
    note = f" ({left_out} masked or repeated)" if left_out else ""
    return f"{kind}: {schema.rows} runs{note}, {schema.inputs} input{'s' * (schema.inputs > 1)}"


def numbers(values: ArrayLike, most: int = 8) -> str:
    """The first few entries of an array."""
    flat = np.ravel(np.asarray(values))
    return ", ".join([f"{value:.4g}" for value in flat[:most]] + ["…"] * (len(flat) > most)) or "none"


def table(rows: list[list[str]]) -> list[str]:
    """Indented lines with the cells in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]


def fields(values: dict[str, str]) -> list[str]:
    """A line for each name and value."""
    return table([list(item) for item in values.items()])


def input_table(labels: tuple[str, ...], columns: dict[str, ArrayLike], varies: np.ndarray) -> list[str]:
    """A line for each input with its entry in each column, or the remark that it never varied."""
    values = [np.ravel(np.asarray(column)) for column in columns.values()]
    rows = [
        [
            label,
            *(f"{value[j]:.4g}" if varies[j] else "" for value in values),
            "" if varies[j] else "never varied",
        ]
        for j, label in enumerate(labels)
        if columns or not varies[j]
    ]
    return ["", *table([["input", *columns, ""], *rows])] if rows else []


def kernel_parameters(
    parameters: dict[str, Any], schema: Schema, varies: ArrayLike
) -> tuple[dict[str, str], list[str]]:
    """Fields for the parameters that all inputs share, and a table of those with a value for each."""
    by_input = {
        name: value
        for name, value in parameters.items()
        if np.shape(value) == (len(schema.feature_names),) or np.size(value) == len(schema.feature_names) == 1
    }
    shared = {name: numbers(value) for name, value in parameters.items() if name not in by_input}
    return shared, input_table(schema.feature_names, by_input, np.asarray(varies))


def dependent_terms(trend: Trend) -> str:
    """A remark on redundant terms, if there are any."""
    count = int(np.asarray(trend.dropped).sum())
    return f" ({count} of {len(trend.dropped)} terms depend on the others)" if count else ""
