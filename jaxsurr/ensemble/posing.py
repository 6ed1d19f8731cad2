"""From a column of runs to the problem that the members of `js.fit` solve."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import bases, gls
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, rounding
from jaxsurr._model.dataset import Runs
from jaxsurr.bases import _conditioning as conditioning
from jaxsurr.ensemble.members import Categories, Member, members
from jaxsurr.ensemble.units import Units
from jaxsurr.space.box import Box


class Posed(NamedTuple):
    """The scales of a cleaned column, its problem on them, and the members that may suit it."""

    units: Units
    problem: ScaledProblem
    members: Member


@jit("categories", "known_noise", once=True)
def pose(runs: Runs, replicated: Array, left_out: Array, categories: Categories, known_noise: bool) -> Posed:
    """The problem without the row `left_out`, which may be −1, and whose y then no longer sets the range."""
    runs = runs.without(jnp.arange(len(runs.y), dtype=left_out.dtype) == left_out)
    runs, rows = (
        runs.replace(y=jnp.where(runs.mask > 0, runs.y, runs.y[jnp.argmax(runs.mask)])),
        runs.mask.sum(),
    )
    # A constant y has no span of its own, and gets that of its noise or its rounding.
    least = jnp.maximum(rounding(runs.y), jnp.sqrt(dot(runs.noise, runs.mask) / rows))
    units = Units(Box.around(runs.x), runs.y.min(), jnp.maximum(jnp.ptp(runs.y), lax.stop_gradient(least)))
    runs = units.runs(runs)
    box, one = Box.around(lax.stop_gradient(runs.x)), jnp.ones_like(rows)
    constant, nugget_weights = conditioning.plain(bases.monomial(0), box), replicated.astype(one.dtype)
    problem = ScaledProblem(runs, box, constant, 0 * one[None], one, gls.jitter(rows), False, nugget_weights)
    return Posed(units, problem, members(problem, categories, known_noise))
