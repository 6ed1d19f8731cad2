"""Goals that map where a response crosses a threshold."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, on_host
from jaxsurr._model.base import Model
from jaxsurr.criteria.base import Criterion, Survey


class Contour(Criterion):
    threshold: Any  # (k,) or (1,); NaN for an output that does not count
    variance: Any = None  # (k,): of each output over the runs

    logarithmic = True

    def prepared(self, model: Model, survey: Survey) -> tuple[Self, None]:
        if len(self.threshold) not in (1, outputs := survey.values.shape[1]):
            raise ValueError(
                f"threshold has {len(self.threshold)} entries, but the model has {outputs} outputs"
            )
        return self.replace(variance=survey.values.var(0) + 1e-300), None

    def score(self, model: Model, x: Array) -> Array:
        return _near_contour(self, *model.moments(x)[:2])


@jit()
def _near_contour(goal: Contour, mean: Array, variance: Array) -> Array:
    counts = ~jnp.isnan(goal.threshold)[None]
    squares = (mean - jnp.nan_to_num(goal.threshold)[None]) ** 2 / variance
    return logsumexp(jnp.where(counts, jnp.log(variance / goal.variance[None]) - squares, -jnp.inf) / 2, 1)


def contour(threshold: ArrayLike = 0.0) -> Criterion:
    """A goal for `js.propose` that maps where the response equals `threshold`, such as the edge of stall.

    It is σ·φ((μ − threshold)/σ): large where the model is both unsure and near the contour. For several
    outputs, give one threshold for all or one for each, with None for those that do not count.

    Examples:
        >>> points = js.propose(js.kriging.fit(x, y), bounds, key=key, goal=js.criteria.contour(0.5))
    """
    values = checks.array("threshold", threshold, "float64").ravel()
    if np.isinf(values).any() or np.isnan(values).all():
        raise ValueError(f"threshold must be a finite number, or one for each output; got {threshold!r}")
    return Contour(values)


class Misclassification(Criterion):
    """How much of the variance at some doubtful points a run would remove, each weighted by its doubt."""

    points: Array  # (m, d)
    weights: Array  # (m, k)
    reference: PyTree = None

    broad = True

    def prepared(self, model: Model, survey: Survey) -> tuple[Self, None]:
        return self.replace(reference=model.moments(self.points)), None

    def score(self, model: Model, x: Array) -> Array:
        own = model.moments(x)
        covariance, variance, there = on_host(
            (model.cross_covariance(own, self.reference), model.variance(x, own, True), self.reference.var)
        )
        shares = (covariance**2 / variance[:, None] / there[None]).clip(max=1)
        return (shares * self.weights[None]).sum((1, 2))
