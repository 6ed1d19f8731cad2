"""The padding by which data of similar sizes share a compilation."""

from typing import TypeVar

import jax
import numpy as np

from jaxsurr._jax.pytree import is_concrete

T = TypeVar("T")


def capacity(rows: int) -> int:
    """The size to which so many rows are padded, so that data of similar sizes share one compilation."""
    step = 40 if rows <= 200 else 50 if rows <= 500 else 100 if rows <= 2000 else 250
    return -(-rows // step) * step


def padded(rows: T) -> T:
    """Runs, or any pytree of rows, with zeros added up to their `capacity`. Traced rows stay as they are."""
    if not is_concrete(rows):
        return rows

    def pad(leaf: np.ndarray) -> np.ndarray:
        if type(leaf) is np.ndarray and len(leaf) == capacity(len(leaf)):  # which may be a large field
            return leaf
        return np.concatenate(
            [leaf, np.zeros((capacity(len(leaf)) - len(leaf), *leaf.shape[1:]), leaf.dtype)]
        )

    return jax.tree.map(pad, rows)


def unpadded(values: T, rows: int) -> T:
    """The first `rows` rows of each array in a pytree."""
    if is_concrete(values):  # slicing on the device would compile once for every size
        return jax.tree.map(lambda leaf: jax.device_put(np.asarray(leaf)[:rows]), values)
    return jax.tree.map(lambda leaf: leaf[:rows], values)
