"""The limits on sizes, and the padding by which data of similar sizes share a compilation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurr.numerics import is_concrete

MAX_EXACT_ROWS = 10_000
MAX_BASIS_ENTRIES = 200_000_000


def check_exact_size(rows: int) -> None:
    """Refuse a covariance matrix that would not fit in memory."""
    if rows > MAX_EXACT_ROWS:
        raise ValueError(
            f"{rows:,} rows are above the limit of {MAX_EXACT_ROWS:,} for exact kriging, which keeps several "
            f"n × n matrices of {8 * rows**2 / 2**30:,.1f} GiB each. "
            "Use js.fit, outside jit and with exact= left alone, or js.vecchia.fit."
        )


def check_covariance_size(points: int) -> None:
    """Refuse a covariance between points that would not fit in memory."""
    if points > MAX_EXACT_ROWS:
        raise ValueError(
            f"a full covariance of {points:,} points is above the limit of {MAX_EXACT_ROWS:,}; "
            "use fewer points, or the variances alone"
        )


def check_basis_size(rows: int, terms: int) -> None:
    """Refuse a matrix of basis functions that is empty or would not fit in memory."""
    if not terms:
        raise ValueError("the basis has no terms")
    if rows * terms > MAX_BASIS_ENTRIES:
        raise ValueError(
            f"{rows:,} rows of {terms:,} terms are above the limit of {MAX_BASIS_ENTRIES:,} entries. "
            "Use a smaller basis or a subset of the rows."
        )


def capacity(rows: int) -> int:
    """The size to which so many rows are padded, so that data of similar sizes share one compilation."""
    step = 40 if rows <= 200 else 50 if rows <= 500 else 100 if rows <= 2000 else 250
    return -(-rows // step) * step


def padded(rows: Any) -> Any:
    """Runs, or any pytree of rows, with zeros added up to their `capacity`. Traced rows stay as they are."""
    if not is_concrete(rows):
        return rows

    def pad(leaf: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [leaf, np.zeros((capacity(len(leaf)) - len(leaf), *leaf.shape[1:]), leaf.dtype)]
        )

    return jax.tree.map(pad, rows)


def unpadded(values: Any, rows: int) -> Any:
    """The first `rows` rows of each array in a pytree."""
    if is_concrete(values):  # slicing on the device would compile once for every size
        return jax.tree.map(lambda leaf: jax.device_put(np.asarray(leaf)[:rows]), values)
    return jax.tree.map(lambda leaf: leaf[:rows], values)


def stack(rows: list[Any]) -> Any:
    """Arrays of one shape as one array; in NumPy if they can be read, since JAX compiles for each count."""
    return (np if is_concrete(rows) else jnp).stack(rows)
