"""Expected improvement of the lowest value or of the hypervolume, times the probability of feasibility.

The model's first outputs are the objectives, and each of the others must be at most zero.
"""

from functools import reduce
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr, logsumexp

from jaxsurr import draws
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._jax.pytree import namespace, static
from jaxsurr._model.base import Model
from jaxsurr.criteria import pareto
from jaxsurr.criteria.base import Criterion, Survey
from jaxsurr.criteria.pointwise import log_improvement

_WIDE_EVERY = 4  # runs
_PATHS, _BLUR = 16, 0.01  # of a noisy front; and in standard deviations, how far each is smoothed
_BOXES = 32  # times a power of four: the numbers of boxes that are compiled for


class Improvement(Criterion):
    """The objectives' gain is the volume that a run would take from some boxes: for one, all below the best.

    Until some run is feasible, only the probability of feasibility counts.
    """

    boldness: Any  # the scale on the objectives' standard deviations
    noisy: Any  # one if the model's noise would differ in a repeated run, and zero if it is only roughness
    objectives: int = static(default=1)
    reference: Array | None = None  # the worst of each objective that is of use; NaN for the default
    lower: Any = None  # (c, objectives): the boxes' corners
    upper: Any = None
    exists: Any = None  # whether there is anything to beat

    logarithmic = True

    @property
    def costly(self) -> bool:
        return self.objectives > 1

    def prepared(self, model: Model, survey: Survey) -> tuple[Self, Any]:
        xp, count = namespace(survey), self.objectives
        values, limits = survey.values[:, :count], survey.values[:, count:]
        violation = xp.sum(xp.maximum(limits, 0) / (xp.ptp(limits, 0, keepdims=True) + 1e-30), 1)
        violation = xp.where(survey.mask > 0, violation + ~survey.inside, np.inf)
        feasible, order = violation == 0, xp.lexsort((values[:, 0], violation))
        # Where no run lies in the region and nothing constrains it, any run is one to beat.
        exists = feasible.any() | (limits.shape[1] == 0)
        if count == 1:
            best = xp.where(feasible.any(), values[order[0], 0], values.max())
            return self.replace(upper=best.reshape(1, 1), exists=exists), order

        rows = np.flatnonzero(feasible if feasible.any() else survey.mask)
        front, reference = self._front(survey, rows)
        lower, upper = _padded([pareto.open_boxes(np.asarray(values)[front], reference)], values.dtype)
        return self.replace(lower=lower[0], upper=upper[0], exists=exists), front if feasible.any() else order

    def _front(self, survey: Survey, rows: np.ndarray, doubt: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Those of some rows that are on their front, in random order; and the reference point."""
        values, mask = np.asarray(survey.values)[:, : self.objectives], np.asarray(survey.mask)
        front = rows[pareto.nondominated(values[rows])]
        # Nothing beyond the reference counts. A far one finds the front's ends, and a near one fills it in.
        wide = bool(mask.sum() % _WIDE_EVERY == 0 or pareto.shows_no_scale(values[front]))
        reference = pareto.default_reference(values[front], values[mask > 0], wide, doubt)
        if self.reference is not None:
            reference = np.where(np.isnan(self.reference), reference, self.reference)
        # The spread is random, so each proposal looks closely at another part of the front.
        return front[np.resize(survey.spread.sum(1), len(front)).argsort()], reference

    def score(self, model: Model, x: Array) -> Array:
        moments = model.moments(x)
        return _score(self, moments.mean, moments.var, model.noise_variance(x, moments))


class NoisyFront(Improvement):
    """The same for several noisy objectives, whose front is itself uncertain (Daulton and others, 2021).

    The gain is averaged over sample paths of the model, each against its own values at the runs. A repeated
    run so gains nothing, however little is known there.
    """

    paths: Any = None

    def prepared(self, model: Model, survey: Survey) -> tuple[Self, Any]:
        count, sites, used = self.objectives, np.asarray(survey.sites), np.flatnonzero(survey.mask)
        feasible = used[np.asarray(survey.inside & (survey.values[:, count:] <= 0).all(1))[used]]
        support = np.r_[sites[used[-BLOCK // 2 :]], survey.spread][:BLOCK]
        paths = draws.paths_through(model, support, _PATHS, jax.random.key(int(survey.mask.sum())))
        blocks = sites[np.resize(used, (-(-len(used) // BLOCK), BLOCK))]
        drawn = np.concatenate([paths.at(block) for block in blocks])[: len(used)].swapaxes(0, 1)
        doubt = np.median(drawn.std(0), 0)[:count]
        front, reference = self._front(survey, feasible if len(feasible) else used, doubt)
        boxes = [pareto.open_boxes(each[(each[:, count:] <= 0).all(1), :count], reference) for each in drawn]
        lower, upper = _padded(boxes, sites.dtype)
        return self.replace(lower=lower, upper=upper, paths=paths), front

    def score(self, model: Model, x: Array) -> Array:
        return _mean_gain(self.paths.at(x), self.paths.support.var.mean(0), self.lower, self.upper)


def _padded(fronts: list[tuple[np.ndarray, np.ndarray]], dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """The corners (fronts, c, k) of fronts' boxes, with empty ones up to a size that is compiled for."""
    size = _BOXES * (4 if len(fronts) == 1 else 1)
    while size < max(len(upper) for _, upper in fronts):
        size *= 4
    filled = [
        [np.r_[corners, np.tile(pair[1][0], (size - len(corners), 1))] for corners in pair] for pair in fronts
    ]
    return tuple(np.array(filled, dtype).swapaxes(0, 1))


@jit()
def _mean_gain(drawn: Array, variance: Array, lower: Array, upper: Array) -> Array:
    """The log of the mean gain of draws (m, paths, k), each blurred a little so that it has a slope."""
    count, blurs = lower.shape[2], _BLUR * jnp.sqrt(variance)
    drawn, lower, upper = (each / blurs[None, None, : each.shape[2]] for each in (drawn, lower, upper))
    sides = (_covered(drawn[:, :, j, None], lower[None, ..., j], upper[None, ..., j]) for j in range(count))
    volumes = reduce(jnp.multiply, sides).sum(2) + jnp.finfo(drawn.dtype).tiny
    return logsumexp(jnp.log(volumes) + log_ndtr(-drawn[..., count:]).sum(2), 1)


def _covered(y: Array, lower: Array, upper: Array) -> Array:
    """The length of [lower, upper] that lies above y, with max(t, 0) smoothed to s(t) = (t + √(t² + 4))/2.

    That falls only as 1/|t|, so no logarithms are needed far behind the front. Neither form here cancels.
    """

    def smoothed(t: Array) -> tuple[Array, Array]:
        root = jnp.sqrt(t * t + 4)
        return jnp.maximum(t, 0) + 2 / (root + jnp.abs(t)), root

    bounded = jnp.isfinite(lower)
    lower = jnp.where(bounded, lower, upper)
    (high, high_root), (low, low_root) = smoothed(upper - y), smoothed(lower - y)
    return jnp.where(bounded, (upper - lower) * (high + low) / (high_root + low_root), high)


def _log_gain(mean: Array, std: Array, lower: Array | None, upper: Array) -> Array:
    """log E[the volume of the boxes that y dominates] (m,), for independent normal objectives (m, k)."""
    mean, std = mean[:, None], std[:, None]
    below_upper = log_improvement(upper[None] - mean, std)
    if lower is None:
        return below_upper[:, 0, 0]
    solid = (lower < upper).all(1)
    bounded = jnp.isfinite(lower) & solid[:, None]
    below_lower = log_improvement(jnp.where(bounded, lower, upper)[None] - mean, std)
    gap = jnp.where(bounded[None], jnp.minimum(below_lower - below_upper, -eps(mean)), -1e3)
    sides = below_upper + jnp.log(-jnp.expm1(gap))
    return logsumexp(jnp.where(solid[None], sides.sum(2), -jnp.inf), 1)


@jit()
def _score(goal: Improvement, mean: Array, variance: Array, noise: Array) -> Array:
    count, std = goal.objectives, jnp.sqrt(variance)
    gain = _log_gain(mean[:, :count], goal.boldness * std[:, :count], goal.lower, goal.upper)
    # A noisy run tells little where the response is known better than the noise: 1 − τ/√(s² + τ²), as in
    # Huang, Allen, Notz and Zeng (2006).
    tau = lax.stop_gradient(goal.noisy * jnp.sqrt(noise[:, :count]))
    total = jnp.sqrt(variance[:, :count] + tau**2)
    gain += jnp.log(jnp.mean(variance[:, :count] / total / (total + tau), 1))
    return jnp.where(goal.exists, gain, 0.0) + jnp.sum(log_ndtr(-mean[:, count:] / std[:, count:]), 1)
