"""Training data as arrays, and what compiled code does about missing and repeated rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurr.box import Box
from jaxsurr.kernels.pairs import squared_distances
from jaxsurr.numerics import eps
from jaxsurr.records import Record

SAME_SITE = 1e-6  # of the box: no correlation function in floating point tells closer points apart


class Repeats(NamedTuple):
    """Rows that stand at the site of an earlier row."""

    first: Array  # (n,): the first row at each row's site
    agrees: Array  # (n,): a later row that only repeats the first one's y
    conflicts: Array  # (n,): a later row with another y

    @property
    def shared(self) -> Array:
        """Whether each row has its site in common with another."""
        return jnp.bincount(self.first, length=len(self.first))[self.first] > 1

    @property
    def pair(self) -> Array:
        """The first two rows that conflict."""
        row = jnp.argmax(self.conflicts)
        return jnp.stack([self.first[row], row])


class Runs(Record):
    """Inputs x (n, d), responses y (n,), known noise variances (n,), and a mask (n,) of ones and zeros."""

    x: Any
    y: Any
    noise: Any
    mask: Any

    def cleaned(self) -> tuple["Runs", Array]:
        """These runs with harmless values in every unused row, and whether all the used rows are sound."""
        sound = (
            jnp.isfinite(self.x).all(1) & jnp.isfinite(self.y) & jnp.isfinite(self.noise) & (self.noise >= 0)
        )
        used = sound & (self.mask > 0)
        # A copy of a used row leaves the data's box and range as they are.
        row = jnp.argmax(used)
        runs = Runs(
            jnp.where(used[:, None], self.x, self.x[row][None]),
            jnp.where(used, self.y, self.y[row]),
            jnp.where(used, self.noise, 0.0),
            used.astype(self.y.dtype),
        )
        return runs, jnp.all(sound | (self.mask == 0))

    def repeats(self, box: Box, first: Array | None = None) -> Repeats:
        """Which used rows of zero noise lie at the site of an earlier such row.

        `first` (n,) may give the first row at each row's site, which otherwise takes O(n²) to find.
        """
        unit, y = lax.stop_gradient((box.to_unit(self.x), self.y))
        rows, exact = jnp.arange(len(y)), (self.mask > 0) & (self.noise == 0)
        if first is None:
            near = (squared_distances(unit, unit) <= SAME_SITE**2) & exact[:, None] & exact[None, :]
            first = jnp.min(jnp.where(near, rows[:, None], rows[None, :]), 0)
        distance = jnp.sqrt(jnp.sum((unit - unit[first]) ** 2, 1))
        allowed = (1e-6 + 1e3 * distance) * jnp.ptp(y) + 8 * eps(y) * jnp.abs(y)
        conflicts = jnp.abs(y - y[first]) > allowed
        return Repeats(first, (first < rows) & ~conflicts, conflicts)

    def without(self, rows: Array) -> "Runs":
        """These runs with the rows where `rows` (n,) is true masked."""
        return self.replace(mask=jnp.where(rows, 0.0, self.mask))

    def appended(self, new: "Runs", at: Array | int, capacity: int, same_noise: bool) -> "Runs":
        """These runs in `capacity` rows, with `new` from row `at` on; `same_noise` copies row 0's."""
        if same_noise:
            new = new.replace(noise=jnp.broadcast_to(self.noise[:1], new.noise.shape))

        def join(old: Array, rows: Array) -> Array:
            grown = jnp.pad(old, [(0, capacity - len(old))] + [(0, 0)] * (old.ndim - 1))
            return lax.dynamic_update_slice_in_dim(grown, rows, at, 0)

        return jax.tree.map(join, self, new)
