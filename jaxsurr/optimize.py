"""The optimiser driver: bounded minimisation with optax, compiled as one loop, differentiable in the data."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr._jax.compile import by_platform, one_at_a_time
from jaxsurr._jax.numerics import as_array, dot, eps
from jaxsurr._jax.pytree import PyTree, choose, owned
from jaxsurr.factors import solve_lower

__all__ = ["minimize"]

# A function of the vector t and of any pytree of data.
Objective = Callable[[Array, PyTree], Array]

_MEMORY = 30  # L-BFGS pairs kept
_DIRECT = optax.scale_by_lbfgs(_MEMORY)
_LONGEST_STEP = 2.0  # in any one coordinate
_MOST_BACKTRACKS = 6  # failed trials along one direction, before rounding is taken to be the cause


class Minimum(NamedTuple):
    """The best finite point found. All fields are floating point, so that the record passes `grad`."""

    t: Array
    value: Array  # +inf if no point was finite
    converged: Array  # 0 if the search ran out of evaluations
    evaluations: Array


def _infinite_if_failed(value: Array, gradient: Array) -> tuple[Array, Array]:
    """Value and gradient, with +inf wherever either fails: a finite penalty would pass for a minimum."""
    finite = jnp.isfinite(value + gradient.sum())
    return jnp.where(finite, value, jnp.inf), jnp.where(finite, gradient, 0.0)


def _movable(t: Array, gradient: Array, bounds: Array) -> Array:
    """Which coordinates are not pressed against a bound."""
    return ~((t <= bounds[:, 0]) & (gradient >= 0) | (t >= bounds[:, 1]) & (gradient <= 0))


class _Iterate(NamedTuple):
    t: Array
    value: Array
    gradient: Array
    direction: Array
    memory: optax.OptState


def _compact_update(gradient: Array, memory: PyTree, t: Array) -> tuple[Array, PyTree]:
    """optax's update with its two loops over the memory as two triangular solves, for an accelerator.

    This is the compact form of Byrd, Nocedal and Schnabel (1994). optax still keeps the pairs.
    """
    revised: Any = _DIRECT.update(gradient, memory, t)[1]
    oldest_first = (memory.count + np.arange(_MEMORY)) % _MEMORY
    kept = revised.weights_memory[oldest_first] != 0
    s, y = (
        pairs[oldest_first] * kept[:, None]
        for pairs in (revised.diff_params_memory, revised.diff_updates_memory)
    )
    lower = jnp.tril(dot(y, s.T)) + jnp.diag(~kept).astype(t.dtype)
    scale = jnp.where(kept[-1], dot(s[-1], y[-1]) / dot(y[-1], y[-1]), 1.0)
    scale = jnp.where(memory.count > 0, scale, jnp.minimum(1.0, 1 / jnp.linalg.norm(gradient)))
    alpha = solve_lower(lower, dot(s, gradient), transposed=True)
    partly = scale * (gradient - dot(alpha, y))
    return partly + dot(solve_lower(lower, jnp.diag(lower) * alpha - dot(y, partly)), s), revised


def blank_curvature(t: Array | np.ndarray) -> optax.OptState:
    """What L-BFGS knows of an objective of t (p,) before it begins."""
    memory: Any = jax.eval_shape(_DIRECT.init, t)
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, t.dtype), memory)
    return blank._replace(count=np.zeros((), memory.count.dtype))


def scaled_curvature(memory: Any, factor: Array) -> optax.OptState:
    """What it has learnt of one objective, as a guess at another that is `factor` times as steep."""
    return memory._replace(
        diff_updates_memory=memory.diff_updates_memory * factor, weights_memory=memory.weights_memory / factor
    )


class Descent(NamedTuple):
    """Where L-BFGS has got to."""

    best: _Iterate
    step: Array
    backtracks: Array
    evaluations: Array
    done: Array

    @property
    def minimum(self) -> Minimum:
        t = self.best.t
        return Minimum(t, self.best.value, self.done.astype(t.dtype), self.evaluations.astype(t.dtype))


class LBFGS(NamedTuple):
    """Projected L-BFGS from the best of `starts` (k, p), a turn at a time. optax supplies the directions.

    Screening the starts, stepping and backtracking are all turns with one evaluation of the objective, so a
    loop of them compiles the objective once.

    Attributes:
        abandon_above: the search gives up once it is too slow to get below this.
        curvature: from a search of a like objective. Unless it is blank, this one goes on from the first
            start, and looks at the others only if that fails.
    """

    starts: Array
    bounds: Array
    tol: Array
    budget: Array
    abandon_above: Array | None = None
    curvature: Any = None

    def begin(self) -> Descent:
        zero, none = jnp.zeros_like(self.starts[0]), jnp.zeros((), int)
        first = _Iterate(self.starts[0], jnp.array(jnp.inf, zero.dtype), zero, zero, blank_curvature(zero))
        return Descent(first, jnp.ones((), zero.dtype), none, none, jnp.array(False))

    def goes_on(self, state: Descent) -> Array:
        return ~state.done & (state.evaluations < self.budget)

    def _screening(self, state: Descent) -> Array:
        screening = state.evaluations < len(self.starts)
        if self.curvature is not None:
            screening &= (self.curvature.count < 2) | ~jnp.isfinite(state.best.value)
        return screening

    def trial(self, state: Descent) -> Array:
        """The point (p,) to evaluate next."""
        stepped = jnp.clip(
            state.best.t + state.step * state.best.direction, self.bounds[:, 0], self.bounds[:, 1]
        )
        start = self.starts[jnp.minimum(state.evaluations, len(self.starts) - 1)]
        return jnp.where(self._screening(state), start, stepped)

    def after(self, state: Descent, t: Array, value: Array, gradient: Array) -> Descent:
        """The state once the `trial` t has given this value and gradient."""
        (_, bounds, tol, _, abandon_above, curvature), (best, step, backtracks, count, _) = self, state
        screening, (value, gradient) = self._screening(state), _infinite_if_failed(value, gradient)
        movable = _movable(t, gradient, bounds)
        move = t - best.t
        slope, end_slope, gain = jnp.sum(best.gradient * move), jnp.sum(gradient * move), best.value - value
        # Close to a minimum the values differ by rounding alone, while the slopes still tell.
        levelled = (gain >= -(eps(t) ** 0.6) * (1 + jnp.abs(value))) & (jnp.abs(end_slope) <= -0.5 * slope)
        improved = jnp.where(screening, gain > 0, (gain > -1e-4 * slope) | levelled)
        accepted = improved & jnp.isfinite(value) & (screening | (slope < 0))

        # Powell's damping keeps the curvature positive without a Wolfe search. With s = move, y the change
        # in the gradient and Bs = −step·gradient, y becomes w·y + (1 − w)·Bs, so that sᵀy ≥ 0.2·sᵀBs.
        weight = jnp.where(
            end_slope - slope < -0.2 * step * slope,
            0.8 * step * slope / (end_slope - slope + step * slope),
            1.0,
        )
        change = weight * (gradient - best.gradient) - (1 - weight) * step * best.gradient
        change = jnp.where(movable | (move != 0), change, 0.0)
        pull = jnp.where(movable, gradient, 0.0)
        memory = best.memory._replace(updates=pull - change, count=jnp.where(screening, 0, best.memory.count))
        if curvature is not None:  # optax stores a pair at every update, so it is shown the last one again
            last = (curvature.count - 2) % _MEMORY
            resumed = curvature._replace(
                count=jnp.maximum(curvature.count - 1, 0),
                params=t - curvature.diff_params_memory[last],
                updates=pull - curvature.diff_updates_memory[last],
            )
            memory = choose(screening, resumed, memory)
        direction, memory = by_platform(_DIRECT.update, _compact_update, pull, memory, t)
        direction = jnp.where(movable, -direction, 0.0)

        enough = tol if abandon_above is None else tol + 1e-3 * jnp.maximum(value - abandon_above, 0.0)
        settled = (-jnp.sum(pull * direction) <= 2 * enough) & (gain <= 10 * enough) | jnp.all(pull == 0)
        stuck = (backtracks >= _MOST_BACKTRACKS) | (slope <= 0) & (-slope <= 0.1 * tol)
        shorter = step * jnp.clip(jnp.nan_to_num(slope / (2 * (slope + gain))), 0.1, 0.5)
        return Descent(
            choose(accepted, _Iterate(t, value, gradient, direction, memory), best),
            jnp.where(
                accepted,
                jnp.minimum(1.0, _LONGEST_STEP / jnp.max(jnp.abs(direction))),
                jnp.where(screening, step, shorter),
            ),
            jnp.where(accepted | screening, 0, backtracks + 1),
            count + 1,
            ~screening & jnp.where(accepted, settled, stuck),
        )


def lbfgs(function: Callable[[Array], Array], search: LBFGS) -> tuple[Minimum, optax.OptState]:
    """The search's minimum of a function, and the curvature that it has learnt."""

    def turn(state: Descent) -> Descent:
        t = search.trial(state)
        return search.after(state, t, *jax.value_and_grad(function)(t))

    last = lax.while_loop(search.goes_on, turn, search.begin())
    return last.minimum, last.best.memory


def _descend(
    optimizer: optax.GradientTransformation,
    function: Callable[[Array], Array],
    starts: Array,
    bounds: Array,
    tol: Array,
    budget: Array,
) -> Minimum:
    """Any optax optimiser from the best of `starts`, projected onto the bounds."""
    optimizer = optax.with_extra_args_support(optimizer)

    def bounded(t: Array) -> Array:
        t = t.astype(starts.dtype)  # which a line search may have promoted
        value = function(
            jnp.where(t < bounds[:, 0], bounds[:, 0], jnp.where(t > bounds[:, 1], bounds[:, 1], t))
        )
        return jnp.where(jnp.isfinite(value), value, jnp.inf)

    def turn(state: tuple[Any, ...]) -> tuple[Any, ...]:
        best, t, memory, _ = state
        value, gradient = _infinite_if_failed(*jax.value_and_grad(function)(t))
        pull = jnp.where(_movable(t, gradient, bounds), gradient, 0.0)
        update, revised = optimizer.update(pull, memory, t, value=value, grad=pull, value_fn=bounded)
        update, memory = (
            update.astype(t.dtype),
            jax.tree.map(lambda new, old: new.astype(old.dtype), revised, memory),
        )
        stepped = jnp.clip(t + update, bounds[:, 0], bounds[:, 1])
        # A step of zero may be a warm-up or an accumulation, so it counts only if rounding hides the slope.
        stalled = jnp.all(stepped == t) & (jnp.sum(pull**2) <= eps(t) ** 0.5 * (1 + jnp.abs(value)))
        converged = jnp.isfinite(value) & ((jnp.sum(pull**2) <= tol) | stalled)
        kept, lowest = choose(value < best.value, (t, value), (best.t, best.value))
        best = Minimum(kept, lowest, converged.astype(t.dtype), best.evaluations + 1)
        return best, jnp.where(jnp.isfinite(value), stepped, (t + best.t) / 2), memory, converged

    t = starts[jnp.argmin(lax.map(bounded, starts))]
    zero = jnp.zeros((), t.dtype)
    state = Minimum(t, zero + jnp.inf, zero, zero), t, jax.tree.map(jnp.asarray, optimizer.init(t)), False
    return lax.while_loop(lambda state: ~state[3] & (state[0].evaluations < budget), turn, state)[0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def implicit_argmin(objective: Objective, t: Array, data: PyTree, bounds: Array) -> Array:
    """A minimiser t of `objective(t, data)`, given the derivative in `data` that a minimiser has.

    The gradient stays zero along coordinates strictly inside `bounds`, so dt = −H⁻¹·d(gradient) there
    (the implicit function theorem). The others stay at their bounds.
    """
    return t


@implicit_argmin.defjvp
def _implicit_argmin_jvp(
    objective: Objective, primals: tuple[Any, ...], tangents: tuple[Any, ...]
) -> tuple[Array, Array]:
    _, data, bounds = primals
    t = implicit_argmin(objective, *primals)
    gradient = jax.grad(objective)
    inside = ((t > bounds[:, 0]) & (t < bounds[:, 1])).astype(t.dtype)
    # A column at a time, so that memory does not grow with the number of parameters.
    hessian = lax.map(jax.linearize(lambda t: gradient(t, data), t)[1], jnp.diag(inside)) * inside[None]
    # The pseudo-inverse leaves still the directions in which the objective is flat.
    response = jnp.linalg.pinv((hessian + hessian.T) / 2, rtol=eps(t) ** 0.75, hermitian=True)
    push = jax.jvp(partial(gradient, t), (data,), (tangents[1],))[1]
    return t, -inside * dot(response, inside * push)


def minimize_no_grad(
    objective: Objective,
    data: PyTree,
    starts: Array,
    bounds: Array | np.ndarray,
    tol: Array | float,
    budget: Array | int,
    optimizer: optax.GradientTransformation | None = None,
) -> Minimum:
    """`minimize`, without derivatives in the data."""
    data, starts, bounds, tol = lax.stop_gradient((data, starts, bounds, tol))

    def one(starts: Array) -> Minimum:
        search: Any = starts, bounds, tol, budget
        if optimizer is None:
            return lbfgs(lambda t: objective(t, data), LBFGS(*search))[0]
        return _descend(optimizer, lambda t: objective(t, data), *search)

    if len(starts) == 1:
        return one(starts[0])
    found = lax.map(one, starts)
    best = jax.tree.map(lambda leaf: leaf[jnp.argmin(found.value)], found)
    return best._replace(evaluations=found.evaluations.sum())


def minimize(
    objective: Objective,
    data: PyTree,
    starts: ArrayLike,
    bounds: ArrayLike,
    tol: Array | float = 1e-6,
    budget: Array | int = 200,
    optimizer: optax.GradientTransformation | None = None,
) -> Minimum:
    """Minimise `objective(t, data)` over t (p,) within `bounds` (p, 2).

    Args:
        objective: a JAX function, which may be NaN or infinite in places. Whatever is traced must
            reach it through `data`.
        data: any pytree of floating-point arrays. The result's t is differentiable in it.
        starts: (searches, candidates, p). Each search begins at the best of its candidates.
        tol: L-BFGS stops when it expects the objective to fall by less than this; another optimiser
            stops when the squared gradient is less than this.
        budget: the most evaluations of one search; for another optimiser, the most steps.
        optimizer: an optax optimiser, or None for L-BFGS.

    Examples:
        >>> starts, limits = np.zeros((1, 1, 2)), np.array([[-1.0, 1.0]] * 2)
        >>> found = js.optimize.minimize(lambda t, aim: ((t - aim) ** 2).sum(), x[0], starts, limits)
    """
    data, starts, bounds = owned(data), as_array(starts), as_array(bounds)
    looped = one_at_a_time(lambda given: minimize_no_grad(objective, optimizer=optimizer, **given))
    found = looped(lax.stop_gradient(dict(data=data, starts=starts, bounds=bounds, tol=tol, budget=budget)))
    return found._replace(t=implicit_argmin(objective, found.t, data, bounds))
