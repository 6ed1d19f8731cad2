"""The worth of a run at each point of the unit cube, as a loss: infinite where no run should go."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr

from jaxsurr import criteria
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, Record, namespace, on_host, static
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.compiled import BLOCK, Compiled
from jaxsurr._model.prediction import means_and_variances
from jaxsurr.kernels._pairwise import squared_distances
from jaxsurr.loops.believer import kriging_believer
from jaxsurr.space.box import Box, ScaledBox

Goal = Literal["explore", "minimize"] | Callable[[Model, Array], Array]

# Distances are in the unit cube.
FROM_RUNS = 1e-5  # any closer, and a run would be a repeat
FROM_PENDING = 0.02  # between runs that are under way at the same time


class Incumbent(NamedTuple):
    """What a run must beat. Until some run is feasible, only the probability of feasibility counts."""

    value: Array
    exists: Array
    boldness: Array


@jit(once=True)
def incumbent(unit: Array, values: Array, mask: Array, boldness: Array) -> tuple[Incumbent, Array]:
    """From runs (n, d) and their predicted outputs (n, k), the incumbent and the runs, best first."""
    violation = jnp.sum(jnp.maximum(values[:, 1:], 0) / (jnp.ptp(values[:, 1:], 0, keepdims=True) + 1e-30), 1)
    violation += jnp.abs(unit - 0.5).max(1) > 0.5 + FROM_RUNS
    best = jnp.min(jnp.where(violation == 0, values[:, 0], jnp.inf))
    found = jnp.isfinite(best)
    # Where no run lies in the box and nothing constrains it, any run is one to beat.
    target = Incumbent(jnp.where(found, best, values[:, 0].max()), found | (values.shape[1] == 1), boldness)
    return target, unit[jnp.lexsort((values[:, 0], violation, -mask))]


@jit()
def _log_feasible_improvement(mean: Array, variance: Array, target: Incumbent) -> Array:
    std = jnp.sqrt(variance)
    improvement = criteria.log_improvement(target.value - mean[:, 0], target.boldness * std[:, 0])
    return jnp.where(target.exists, improvement, 0.0) + jnp.sum(log_ndtr(-mean[:, 1:] / std[:, 1:]), 1)


@jit("goal")
def _own_score(goal: Callable[[Model, Array], Array], model: Model, x: Array) -> Array:
    return goal(model, x).reshape(len(x))


@jit()
def _barred(score: Array, safe: Array, unit: Array, taken: Array, clearance: Array) -> Array:
    clear = jnp.all(squared_distances(lax.stop_gradient(unit), taken) >= clearance[None] ** 2, 1)
    return jnp.where(safe & clear & jnp.isfinite(score), -score, jnp.inf)


def margin(failure: Model | None, x: Array) -> Array:
    """In how many standard deviations a model that is positive at failures predicts success at x (m, d)."""
    if failure is None:
        return np.full(len(x), np.inf, x.dtype)  # type: ignore[return-value]
    mean, variance = means_and_variances(failure, x, False)
    return -mean[:, 0] / variance[:, 0] ** 0.5


class Acquisition(Record):
    """A goal on a box, and where it may not go."""

    model: Model
    target: PyTree  # under "explore" the `Moments` of the reference points; under "minimize" an `Incumbent`
    box: Box | ScaledBox
    taken: Array  # (n, d): the runs, made or pending, in the unit cube
    clearance: Array  # (n,): the distance to keep from each
    failure: Model | None
    least_margin: Array
    goal: Goal = static()

    def _score(self, x: Array) -> Array:
        if callable(self.goal):
            return _own_score(self.goal, self.model, x)
        if self.goal == "minimize":
            return _log_feasible_improvement(*self.model.moments(x)[:2], self.target)
        # The share of the MSE at the reference points that a run would remove, averaged over the outputs.
        reduction, variance = on_host((self.model.mse_reduction(x, self.target), self.target.var))
        return (reduction / variance.mean(0, keepdims=True)).mean(1)

    def __call__(self, unit: Array) -> Array:
        """The losses (m,) at points (m, d) of the unit cube."""
        x = self.box.within(unit)
        safe = margin(self.failure, x) >= self.least_margin
        return on_host(
            _barred(self._score(x), safe, unit * self.box.varies[None], self.taken, self.clearance)
        )


class Request(Record):
    """What a proposal is asked for."""

    model: HasRuns
    pending: tuple[Array, Array] | None  # points and their mask
    failure: Model | None
    boldness: Array
    goal: Goal = static()

    def acquisition(
        self, box: Box | ScaledBox, spread: Array, apart: float = FROM_PENDING
    ) -> tuple[Acquisition, Any]:
        """The loss on a box; and under "minimize", the runs in its unit cube, best first.

        `spread` holds at least `BLOCK` points that stand for the whole region, the first of them most evenly.
        """
        model, seen, xp = self.model, Compiled.of(self.model), namespace(self, box, spread)
        clearance = xp.full(len(model.runs.x), FROM_RUNS, model.schema.dtype)
        if self.pending is not None:
            clearance = xp.concatenate([clearance, apart * self.pending[1]])
            seen = model = kriging_believer(model, *self.pending)  # type: ignore[assignment]
        sites, margins, ranked = model.sites, margin(self.failure, spread), None
        target: PyTree = None
        taken = box.to_unit(sites)
        if self.goal == "explore":  # only the error where runs succeed is worth lowering
            target = seen.moments(xp.asarray(spread)[(margins < 0).argsort(stable=True)[:BLOCK]])
        elif self.goal == "minimize":
            target, ranked = on_host(
                incumbent(taken, self.model.means(sites), model.runs.mask, self.boldness)
            )
        # A minimum often lies at the edge of failure, so that search needs the smaller margin. However many
        # runs have failed, the most promising hundredth of the region remains.
        least_margin = xp.sort(margins)[-len(spread) // 100].clip(max=1.0 if self.goal == "explore" else 0.25)
        scored = model if callable(self.goal) else seen
        return Acquisition(
            scored, target, box, taken, clearance, self.failure, least_margin, self.goal
        ), ranked
