"""The last step in the search for a proposal: L-BFGS in the unit cube, from several starts in step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr._jax import stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._jax.pytree import choose, namespace, on_host
from jaxsurr.loops.acquisition import Acquisition
from jaxsurr.optimize import LBFGS, Descent

_STEPS = np.array([1e-5, -1e-5])  # of a finite difference: a tenth of the least distance to a run


def by_differences(loss: Acquisition, points: Array) -> tuple[Array, Array]:
    """The losses (s,) at points (s, d) and their gradients, from one call of the loss.

    A difference is central, or one-sided where the cube ends or the loss is infinite.
    """
    xp, (count, d) = namespace(loss, points), points.shape
    steps = xp.clip(points[:, None] + _STEPS[None, :, None], 0, 1) - points[:, None]
    moved = points[:, None, None] + steps[..., None] * np.eye(d)[None, None]
    stencil = xp.concatenate([points, moved.reshape(-1, d)])
    losses = loss(stencil if loss.criterion.costly else xp.resize(stencil, (BLOCK, d)))
    centre, beside = losses[:count, None, None], losses[count : count + steps.size].reshape(steps.shape)
    usable = xp.isfinite(centre) & xp.isfinite(beside)
    rises, squares = xp.where(usable, beside, 0) - xp.where(usable, centre, 0), (usable * steps**2).sum(1)
    return losses[:count], (rises * steps).sum(1) / xp.where(squares > 0, squares, 1)


@jit()
def by_derivative(loss: Acquisition, points: Array) -> tuple[Array, Array]:
    """The same, by automatic differentiation."""
    return jax.vmap(jax.value_and_grad(lambda point: loss(point[None])[0]))(points)


@jit("logarithmic", once=True)
def _begin(candidates: Array, losses: Array, held: Array, logarithmic: bool) -> tuple[Any, ...]:
    """A search from the best of each group, the scale of the loss, and the searches' first states."""
    spread = jnp.ones((), losses.dtype) if logarithmic else jnp.std(losses, where=jnp.isfinite(losses))
    starts = jnp.take_along_axis(candidates, losses.argmin(1)[:, None, None], 1)

    def search(start: Array) -> LBFGS:
        cube = jnp.where(held[:, None], start.T, np.array([[0, 1]], start.dtype))
        limits: Any = 1e-4 if logarithmic else 1e-8, 40 + 4 * len(held)
        return LBFGS(start, cube, *limits)

    searches = jax.vmap(search)(starts)
    return searches, jnp.where(spread > 0, spread, 1.0), jax.vmap(LBFGS.begin)(searches)


@jit()
def _advance(
    searches: LBFGS, scale: Array, states: Descent, points: Array, losses: Array, gradients: Array
) -> tuple[Descent, Array, Array]:
    """The states after one more turn of the searches that go on, their next points, and whether any do."""

    def one(search: LBFGS, state: Descent, *trial: Array) -> tuple[Descent, Array, Array]:
        state = choose(search.goes_on(state), search.after(state, *trial), state)
        return state, search.trial(state), search.goes_on(state)

    states, points, going = jax.vmap(one)(searches, states, points, losses / scale, gradients / scale)
    return states, points, going.any()


def by_descent(loss: Acquisition, candidates: Array, losses: Any, held: np.ndarray) -> Array:
    """The best point (d,) that L-BFGS finds from the best of each group of candidates (groups, m, d).

    It does not move the inputs where `held` (d,) is true.
    """
    # An ensemble's derivative takes seconds to compile. The program that scored the candidates is at hand,
    # but each turn of it costs more, and with many inputs the turns of a long study outweigh the compilation.
    groups, _, d = candidates.shape
    differences_serve = groups * (2 * d + 1) <= BLOCK and candidates.dtype == np.float64
    evaluate = by_differences if differences_serve and loss.model.slow_to_compile else by_derivative
    searches, scale, states = _begin(candidates, losses, held, loss.criterion.logarithmic)
    starts = on_host(searches.starts)[:, 0]

    def turn(state: tuple[Any, ...]) -> tuple[Any, ...]:
        points = on_host(state[1])
        return _advance(searches, scale, state[0], points, *evaluate(loss, points))

    first: tuple[Any, ...] = states, starts, np.True_
    best = stages.while_loop(lambda state: state[2], turn, first)[0].best
    points, values = on_host((best.t, best.value))
    return choose(values.min() < np.inf, points[values.argmin()], starts[losses.min(1).argmin()])
