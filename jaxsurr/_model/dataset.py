"""Training data as arrays, and what compiled code does about missing and repeated rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import Record, namespace, on_host
from jaxsurr._model.noise import Noise
from jaxsurr.kernels._pairwise import squared_distances
from jaxsurr.space.box import Box

FEW_LEVELS = 6  # an input with fewer cannot show a warp, nor a length below their spacing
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
    """Inputs, responses, known noise variances, and a mask of ones and zeros.

    A model's runs have a last axis for the outputs. A `column` has none, and is what one process fits.

    Examples:
        >>> first_output = js.models.training(x, y)[0].column(0)
    """

    x: Array  # (n, d)
    y: Array  # (n, k), or (n,) in a column
    noise: Array  # as y; infinite in a cell that is left out of a row
    mask: Array  # (n,): zero in padding, and in rows that are left out

    @property
    def observed(self) -> Array:
        """The mask (n, k) of each output."""
        mask, noise = on_host((self.mask, self.noise))
        return mask[:, None] * (noise != np.inf)

    def column(self, output: int) -> "Runs":
        """The runs of one output."""
        return self.replace(y=self.y[:, output], noise=self.noise[:, output], mask=self.observed[:, output])

    @property
    def columns(self) -> "Runs":
        """The `column` of every output, stacked along a first axis."""
        xp, count = namespace(self), self.y.shape[1]
        return Runs(xp.broadcast_to(self.x, (count, *self.x.shape)), self.y.T, self.noise.T, self.observed.T)

    @property
    def sites(self) -> Array:
        """The inputs (n, d), with a run in use in place of each masked row."""
        xp, (x, mask) = namespace(self.x, self.mask), on_host((self.x, self.mask))
        return xp.where(mask[:, None] > 0, x, xp.asarray(x)[mask.argmax()][None])

    def cleaned(self) -> tuple["Runs", Array]:
        """This column with harmless values in every unused row, and whether all the used rows are sound."""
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

    def first_at_site(self, unit: Array) -> Array:
        """For each used row of zero noise, the first such row at its place in `unit` (n, d); else its own."""
        unit, rows, exact = (
            lax.stop_gradient(unit),
            jnp.arange(len(unit)),
            (self.mask > 0) & (self.noise == 0),
        )
        near = (squared_distances(unit, unit) <= SAME_SITE**2) & exact[:, None] & exact[None, :]
        return jnp.min(jnp.where(near, rows[:, None], rows[None, :]), 0)

    def repeats(self, box: Box, first: Array | None = None) -> Repeats:
        """Which of this column's used rows of zero noise lie at the site of an earlier such row.

        `first` (n,) may stand for `first_at_site`, which takes O(n²).
        """
        unit, y = lax.stop_gradient((box.to_unit(self.x), self.y))
        rows, first = jnp.arange(len(y)), self.first_at_site(unit) if first is None else first
        distance = jnp.sqrt(jnp.sum((unit - unit[first]) ** 2, 1))
        allowed = (1e-6 + 1e3 * distance) * jnp.ptp(y) + 8 * eps(y) * jnp.abs(y)
        conflicts = jnp.abs(y - y[first]) > allowed
        return Repeats(first, (first < rows) & ~conflicts, conflicts)

    def without(self, rows: Array | np.ndarray) -> "Runs":
        """These runs with the rows where `rows` (n,) is true masked."""
        return self.replace(mask=jnp.where(rows, 0.0, self.mask))

    def appended(self, new: "Runs", at: Array | int, capacity: int, noise: Noise) -> "Runs":
        """These runs in `capacity` rows, with `new` from row `at` on."""
        if not noise.per_row:
            held = jnp.max(self.noise, 0, keepdims=True, where=self.observed > 0, initial=0)
            new = new.replace(noise=jnp.where(new.noise == jnp.inf, jnp.inf, held))

        def join(old: Array, rows: Array) -> Array:
            grown = jnp.pad(old, [(0, capacity - len(old))] + [(0, 0)] * (old.ndim - 1))
            return lax.dynamic_update_slice_in_dim(grown, rows, at, 0)

        return jax.tree.map(join, self, new)
