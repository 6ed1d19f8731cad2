"""The worth of a run at each point of the unit cube, as a loss: infinite where no run should go."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr

from jaxsurr._jax.compile import jit
from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._jax.pytree import Record, namespace, on_host
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.compiled import Compiled
from jaxsurr.criteria.base import Criterion, Survey
from jaxsurr.kernels._pairwise import squared_distances
from jaxsurr.loops.believer import kriging_believer
from jaxsurr.loops.failures import Failures
from jaxsurr.space.box import Box, ScaledBox

# Distances are in the unit cube.
FROM_RUNS = 1.01e-4  # any closer, and a run would be a repeat
FROM_PENDING = 0.02  # between runs that are under way at the same time

_ROUNDING = 1e-5  # of an output's range, or of the cube


@jit("logarithmic")
def _loss(
    score: Array, margin: Array, least: Array, unit: Array, taken: Array, clearance: Array, logarithmic: bool
) -> Array:
    clear = jnp.all(squared_distances(lax.stop_gradient(unit), taken) >= clearance[None] ** 2, 1)
    worth = score + log_ndtr(margin) if logarithmic else score
    return jnp.where((margin >= least) & clear & jnp.isfinite(score), -worth, jnp.inf)


def _margin(failure: Model | None, x: Array) -> Array:
    """In how many standard deviations a model that is positive at failures predicts success at x (m, d)."""
    if failure is None:
        return np.full(len(x), 10, x.dtype)  # type: ignore[return-value]
    mean, variance = on_host(Compiled.of(failure).moments(x)[:2])
    return -mean[:, 0] / variance[:, 0] ** 0.5


def _values_at_runs(model: HasRuns) -> Array:
    """The outputs (n, k) as observed, unless the model takes them to be noisy."""
    means, y = model.means(model.sites), on_host(model.runs.y)
    xp = namespace(means, y)
    return xp.where(abs(means - y) <= _ROUNDING * xp.ptp(means, 0, keepdims=True), y, means)


class Acquisition(Record):
    """A prepared criterion on a box, and where it may not go."""

    model: Model
    criterion: Criterion
    box: Box | ScaledBox
    taken: Array  # (n, d): the runs, made or pending, in the unit cube
    clearance: Array  # (n,): the distance to keep from each
    failure: Model | None
    least_margin: Array

    def __call__(self, unit: Array) -> Array:
        """The losses (m,) at points (m, d) of the unit cube."""
        x, place = self.box.within(unit), unit * self.box.varies[None]
        worth = self.criterion.score(self.model, x), _margin(self.failure, x), self.least_margin
        return on_host(_loss(*worth, place, self.taken, self.clearance, self.criterion.logarithmic))


class Request(Record):
    """What a proposal is asked for."""

    model: HasRuns
    criterion: Criterion
    failures: Failures | None = None
    clearance: Any = FROM_RUNS  # from the runs that have been made
    pending: tuple[Array, Array] | None = None  # points and their mask

    def acquisition(
        self, box: Box | ScaledBox, spread: Array, apart: float = FROM_PENDING
    ) -> tuple[Acquisition, Any]:
        """The loss on a box; and any runs to search near, in its unit cube, best first.

        `spread` holds blocks of points that stand for the whole region, the first of them most evenly.
        """
        model, seen, xp = self.model, Compiled.of(self.model), namespace(self, box, spread)
        clearance = xp.full(len(model.runs.x), self.clearance, model.schema.dtype)
        if self.pending is not None:
            clearance = xp.concatenate([clearance, apart * self.pending[1]])
            seen = model = kriging_believer(model, *self.pending)  # type: ignore[assignment]
        failure, sound = self.failures or (None, np.ones(0, bool))
        blocks = spread.reshape(-1, BLOCK, spread.shape[1])
        margins, taken = xp.concatenate([_margin(failure, x) for x in blocks]), box.to_unit(model.sites)
        survey = Survey(
            model.sites,
            xp.concatenate([_values_at_runs(self.model), model.runs.y[len(self.model.runs.y) :]]),
            on_host(model.runs.mask),
            (abs(taken - 0.5).max(1) <= 0.5 + _ROUNDING)
            & np.r_[sound, np.ones(len(taken) - len(sound), bool)],
            xp.asarray(spread)[(margins < 0).argsort(stable=True)[:BLOCK]],
        )
        criterion, near = self.criterion.prepared(seen, survey)
        # However many runs have failed, the most promising hundredth of the region remains.
        least_margin = xp.sort(margins)[-len(spread) // 100].clip(max=criterion.least_margin)
        loss = Acquisition(seen, criterion, box, taken, clearance, failure, least_margin)
        return loss, None if near is None else xp.asarray(taken)[near]
