"""Expected improvement of the lowest value or of the hypervolume, times the probability of feasibility.

The model's first outputs are the objectives, and each of the others must be at most zero.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr, logsumexp

from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import namespace, static
from jaxsurr._model.base import Model
from jaxsurr.criteria import pareto
from jaxsurr.criteria.base import Criterion, Survey
from jaxsurr.criteria.pointwise import log_improvement

_WIDE_EVERY = 4  # runs
_BOXES = 128  # times a power of four: the numbers of boxes that are compiled for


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
        front = rows[pareto.nondominated(values[rows])]  # type: ignore[arg-type]
        # Nothing beyond the reference counts. A far one finds the front's ends, and a near one fills it in.
        wide = bool(survey.mask.sum() % _WIDE_EVERY == 0 or len(front) <= 2 * count)
        reference = pareto.default_reference(values[front], values[np.flatnonzero(survey.mask)], wide)  # type: ignore[arg-type]
        if self.reference is not None:
            reference = np.where(np.isnan(self.reference), reference, self.reference)
        lower, upper = pareto.open_boxes(values[front], reference)  # type: ignore[arg-type]
        spare = _BOXES * 4 ** int(np.ceil(max(np.log2(len(upper) / _BOXES), 0) / 2)) - len(upper)
        lower, upper = (np.r_[each, [reference] * spare].astype(values.dtype) for each in (lower, upper))
        # The spread is random, so each proposal looks closely at another part of the front.
        shuffled = front[np.resize(survey.spread.sum(1), len(front)).argsort()]
        return self.replace(lower=lower, upper=upper, exists=exists), shuffled if feasible.any() else order

    def score(self, model: Model, x: Array) -> Array:
        moments = model.moments(x)
        return _score(self, moments.mean, moments.var, model.noise_variance(x, moments))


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
