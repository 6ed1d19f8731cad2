"""Where a search begins when the objective has many minima in some parameters, as it has in a period."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import gls, optimize
from jaxsurr._gp.priors import free_nugget
from jaxsurr._gp.problem import Covariance
from jaxsurr._jax.numerics import dot, peak
from jaxsurr._jax.pytree import PyTree, choose
from jaxsurr.kernels.base import Kernel
from jaxsurr.kernels.parameters import ParameterVector
from jaxsurr.space.box import Box

_SCREENING_NUGGET = -2.0  # its log: enough noise that a period which is nearly right fits well
_FINE_STEP = 0.002  # a change in a log period that matters as much as a change of one in another parameter


def with_candidates(kernel: Kernel, x: Array, y: Array, mask: Array) -> Kernel:
    """A kernel of free parameters, with the candidates that cleaned runs x (n, d) and y (n, k) suggest."""
    if not ParameterVector(kernel).has_candidates.any():
        return kernel
    x, y, mask = lax.stop_gradient((x, y, mask))
    # A drift would hide the waves, so a quadratic in each input is taken out first.
    unit = 2 * Box.around(x).to_unit(x) - 1
    terms = jnp.concatenate([jnp.ones_like(unit[:, :1]), unit, unit**2], 1) * mask[:, None]
    y = (y - jnp.mean(y, 0, keepdims=True, where=mask[:, None] > 0)) * mask[:, None]
    q = gls.least_squares(terms, mask, jnp.full_like(terms[0], 0.01)).q
    return kernel.with_candidates(x, (y - dot(q, dot(q.T, y))) / jax.vmap(peak, 1)(y)[None], mask)


def best_candidates(objective: optimize.Objective, data: PyTree, vector: ParameterVector, t: Array) -> Array:
    """t with each entry that has candidates moved, in turn, to the one that gives the least objective."""
    data, vector = lax.stop_gradient((data, vector))

    def trial(best: tuple[Array, Array], candidate: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        t = best[0].at[candidate[0]].set(candidate[1])
        value = objective(t, (data, vector))
        return choose(value < best[1], (t, value), best), None

    return lax.scan(trial, (t, jnp.array(jnp.inf, t.dtype)), vector.candidates())[0][0]


def smoothed_start(objective: optimize.Objective, data: PyTree, free: Covariance, box: Box) -> Array | None:
    """The minimum with a nugget, from the best candidates, as a start for `free`; None if it has none.

    Without noise, the well about the right period is too narrow to find.
    """
    vector = ParameterVector(free)
    if not vector.has_candidates.any():
        return None
    data, smooth = lax.stop_gradient(
        (data, ParameterVector(free.replace(nugget=free_nugget(free.kernel, box))))
    )
    t = np.where(smooth.entries("nugget"), _SCREENING_NUGGET, smooth.setting("start")).astype(box.lower.dtype)
    start = best_candidates(objective, data, smooth, jnp.asarray(t))
    steps = np.where(smooth.has_candidates, _FINE_STEP, 1.0).astype(t.dtype)
    found = optimize.minimize(
        lambda u, data: objective(u * steps, data),
        (data, smooth),
        (start / steps)[None, None],
        smooth.setting("bounds").astype(t.dtype) / steps[:, None],
        1e-3,
    )
    return (found.t * steps)[: len(vector.names)]  # the nugget comes last
