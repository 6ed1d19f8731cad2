"""The leaves of a KD-tree as arrays, so that compiled code finds a point's neighbours by itself."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._jax.pytree import Record, static
from jaxsurr.vecchia import neighbours


class Leaves(Record):
    """Points in groups, each with the box that holds it."""

    rows: Array  # (leaves, size), in floating point; −1 in empty places
    points: Array  # (leaves, d, size); infinite in empty places
    lower: Array  # (d, leaves)
    upper: Array
    oversampling: int = static()  # how many runs are searched for each neighbour that is wanted

    @staticmethod
    def of(tables: list[np.ndarray], used: list[np.ndarray]) -> "Leaves":
        """The stacked leaves of several tables of points (n, d), each for the rows where `used` is true."""
        total = len(tables[0])
        # Halving gives a power of two of leaves, which are full if their size is chosen to match.
        size = -(-total // 2 ** max(round(np.log2(total / max(24, total**0.5 / 8))), 0)) + 1
        found = [
            np.append(np.flatnonzero(keep), -1)[neighbours.leaf_rows(points[keep], size)]
            for points, keep in zip(tables, used, strict=True)
        ]
        count = max(map(len, found))
        count += -count % 2 ** max(count.bit_length() - 3, 0)  # so that similar data share a compilation
        rows = np.stack(
            [np.pad(each, ((0, count - len(each)), (0, 0)), constant_values=-1) for each in found]
        )
        empty = rows[:, :, None] < 0
        points = np.stack([table[each].swapaxes(1, 2) for table, each in zip(tables, rows, strict=True)])
        lower, upper = np.where(empty, np.inf, points).min(3), np.where(empty, -np.inf, points).max(3)
        points = np.where(empty, np.inf, points)
        oversampling = 4 + 3 * min(tables[0].shape[1], 8)
        fields: Any = (
            rows.astype(points.dtype),
            points,
            lower.swapaxes(1, 2),
            upper.swapaxes(1, 2),
            oversampling,
        )
        return Leaves(*fields)

    def nearest(self, point: Array, count: int, allowed: Array, excluded: Array) -> tuple[Array, Array]:
        """The `count` rows nearest to a point (d,) in the leaves nearest to it, and which of them exist.

        Only rows where `allowed` (n,) is above zero count, and never the row `excluded`.
        """
        point, (leaves, size) = lax.stop_gradient(point)[:, None], self.rows.shape
        below, above = self.lower - point, point - self.upper
        # A leaf that holds the point comes first. Among near ones, the distance to the centre tells more.
        distance = jnp.sum(jnp.maximum(jnp.maximum(below, above), 0) ** 2, 0)
        distance += jnp.where(distance > 0, jnp.sum(below**2 + above**2, 0) / 8, 0.0)
        chosen = _least(distance, min(leaves, -(-count * self.oversampling // size)))
        rows = self.rows[chosen].astype(int).ravel()
        squares = jnp.sum((self.points[chosen] - point[None]) ** 2, 1).ravel()
        exists = (rows >= 0) & (rows != excluded) & (allowed[rows] > 0)
        best = _least(jnp.where(exists, squares, jnp.inf), min(count, len(rows)))
        return rows[best], exists[best]


def _least(values: Array, count: int) -> Array:
    """The places of the least values. XLA selects float32 numbers quickly, and would sort any others."""
    return lax.top_k(-values.astype(jnp.float32), count)[1]
