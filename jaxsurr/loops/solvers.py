"""Several solvers of one problem: a model that takes the solver as one more input, and the choice of one."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._model.base import HasRuns, Model, Moments
from jaxsurr._model.compiled import Compiled
from jaxsurr._model.encoded import on_points
from jaxsurr.loops.brief import Brief
from jaxsurr.space.space import Space
from jaxsurr.space.variables import Real

# Only the costliest solver's runs can be the result, so what another's tell of it counts for this much.
_WORTH = 0.5


def _worth(costs: list[float]) -> np.ndarray:
    """That of each solver's information for its cost, if it can ever beat the costliest one's; else zero."""
    worth = np.r_[[_WORTH] * (len(costs) - 1), 1] * costs[-1] / costs
    return worth * (worth >= 1)


def first_design(brief: Brief, costs: list[float], initial: Any) -> tuple[np.ndarray, np.ndarray]:
    """The cheaper solvers' first points, and a few of the same for the costliest; and the solver of each."""
    useful, d = _worth(costs)[:-1] > 0, brief.inputs
    if useful.any():
        costly = int(np.clip(brief.budget / (5 * costs[-1]), 3, max(d + 1, 3)))
        cheap = int(np.clip(brief.budget / (4 * useful @ costs[:-1]), costly, 5 * d + 5))
    else:
        cheap = costly = int(np.clip(brief.budget / (2 * costs[-1]), 3, 2 * d + 2))
    points = brief.hypercube(cheap) if initial is None else brief.first_points(initial)
    counts = np.r_[len(points) * useful, np.clip(costly - len(brief.given), 0, len(points))]
    if (total := counts @ costs) > brief.budget:
        raise ValueError(
            f"the first design costs {total:g}, which is more than the budget of {brief.budget:g}"
        )
    return np.concatenate([points[:count] for count in counts]), np.repeat([*range(len(useful)), -1], counts)


def with_fidelity(space: Space | None) -> Space | None:
    """A space with a last input for `fidelities`."""
    return space and space.changed(
        inputs=space.inputs | {" ".join(space.names) + " fidelity": Real(0.0, 1.0)}
    )


def fidelities(x: np.ndarray, solvers: Any, count: int) -> np.ndarray:
    """Points (n, d) with a further input, from zero for the cheapest of so many solvers to one."""
    return np.c_[x, np.broadcast_to(solvers, len(x)) % count / (count - 1)]


class Costliest(HasRuns):
    """The costliest solver's part of a model of `fidelities`. Its `runs` are those of all the solvers."""

    joint: Model

    @staticmethod
    def of(joint: Any, space: Space | None) -> "Costliest":
        schema, sites = joint.schema, joint.sites[:, :-1]
        schema = schema._replace(inputs=schema.inputs - 1, names=space and space.names, space=space)
        return Costliest(schema, joint.status, joint.runs.replace(x=sites), joint)

    @property
    def slow_to_compile(self) -> bool:
        return self.joint.slow_to_compile

    def _lifted(self, x: Array) -> Array:
        return jnp.concatenate([x, jnp.ones_like(x[:, :1])], 1)

    def mean(self, x: Array) -> Array:
        return self.joint.mean(self._lifted(x))

    def moments(self, x: Array) -> Moments:
        return self.joint.moments(self._lifted(x))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.joint.noise_variance(self._lifted(x), moments)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self.joint.cross_covariance(a, b)


def best_value(joint: Model, point: np.ndarray, costs: list[float]) -> int:
    """The solver whose run at a point removes most of the costliest one's variance there, for its cost."""
    model, count = Compiled.of(on_points(joint)), len(costs)
    x: Any = fidelities(np.tile(point, (BLOCK, 1)), np.arange(BLOCK), count)
    moments = model.moments(x)
    covariance, variance = np.asarray(model.cross_covariance(moments, moments)), np.asarray(moments.var)
    observed = np.asarray(model.variance(x, moments, True))
    covariance = np.r_[covariance[count - 1, : count - 1], variance[count - 1 : count]]
    shares = np.minimum(covariance**2 / observed[:count] / variance[count - 1], 1)
    best = int(np.argmax(shares.mean(1) * _worth(costs)))
    return -1 if best == count - 1 else best
