"""Where to run next: the points of a box at which a criterion is highest."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import criteria, kernels, kriging, optimize
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import is_concrete
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.boundary import as_box, as_model_with_runs
from jaxsurr._model.padding import stack
from jaxsurr._model.prediction import means
from jaxsurr.kernels._pairwise import squared_distances
from jaxsurr.loops.believer import kriging_believer
from jaxsurr.space.box import Box

Goal = Literal["explore", "minimize"] | Callable[[Model, Array], Array]
Score = Callable[[Array], Array]  # from points (m, d) to their worth (m,)

# Intervals wide enough to hold make plain expected improvement wander, so it sees half their width.
BOLDNESS = 0.5

MOST_PENDING = 1000  # points of one batch, each of which is conditioned on all before it

# Distances are in the unit cube.
_FROM_RUNS = 1e-5  # any closer, and a run would be a repeat
_FROM_PENDING = 0.02  # between runs that are under way at the same time
_ROUGH = kernels.matern(1.5)


def _imse_score(model: Model, points: Array) -> Score:
    """The log of the share of the MSE at `points` that a run would remove, averaged over the outputs."""
    reference = model.moments(points)
    total = reference.var.mean(0, keepdims=True)
    return lambda x: jnp.log(jnp.mean(model.mse_reduction(x, reference) / total, 1))


def _improvement_score(model: HasRuns, box: Box, boldness: Array) -> tuple[Score, Array]:
    """The log of the expected feasible improvement, and the runs in the box, best first.

    Until a run is feasible, only the probability of feasibility counts.
    """
    x = model.sites
    values = means(model, x)
    violation = jnp.sum(jnp.maximum(values[:, 1:], 0) / (jnp.ptp(values[:, 1:], 0, keepdims=True) + 1e-30), 1)
    violation += jnp.abs(box.to_unit(x) - 0.5).max(1) > 0.5 + _FROM_RUNS
    best = jnp.min(jnp.where(violation == 0, values[:, 0], jnp.inf))
    found = jnp.isfinite(best)
    # Where no run lies in the box and nothing constrains it, any run is one to beat.
    best = jnp.where(found, best, values[:, 0].max())
    found |= values.shape[1] == 1

    def score(x: Array) -> Array:
        moments = model.moments(x)
        mean, std = moments.mean, jnp.sqrt(moments.var)
        improvement = criteria.log_improvement(best - mean[:, 0], boldness * std[:, 0])
        return jnp.where(found, improvement, 0.0) + jnp.sum(log_ndtr(-mean[:, 1:] / std[:, 1:]), 1)

    return score, x[jnp.lexsort((values[:, 0], violation, -model.runs.mask))]


def _around(centres: Array, count: int, key: Array) -> Array:
    """Points of the unit cube scattered about the first few `centres`, at distances from 0.0003 to 0.3."""
    which, size, direction = jax.random.split(key, 3)
    rows = jnp.minimum(jax.random.geometric(which, 0.4, (count,)) - 1, len(centres) - 1)
    step = 0.3 * 1e-3 ** jax.random.uniform(size, (count, 1), centres.dtype)
    return jnp.clip(
        centres[rows] + step * jax.random.normal(direction, (count, centres.shape[1]), centres.dtype), 0, 1
    )


@jit("goal")
def _next(
    model: HasRuns,
    box: Box,
    pending: tuple[Array, Array] | None,
    failure: Model | None,
    boldness: Array,
    key: Array,
    turn: Array,
    goal: Goal,
) -> Array:
    """The best point (d,). `pending` is None, or points and their mask."""
    model, box, pending, boldness = lax.stop_gradient((model, box, pending, boldness))
    dtype, d = box.lower.dtype, len(box.lower)
    keys = jax.random.split(jax.random.fold_in(key, turn), 3)
    taken: list[tuple[Array, Array | float]] = [(box.to_unit(model.sites), _FROM_RUNS**2)]
    if pending is not None:
        taken.append((box.to_unit(pending[0]), jnp.where(pending[1] > 0, _FROM_PENDING**2, 0.0)[None]))
        model = kriging_believer(model, *pending)

    def margin(unit: Array) -> Array:
        """In how many standard deviations success is predicted."""
        if failure is None:
            return jnp.full(len(unit), jnp.inf, dtype)
        mean, variance = failure.mean_and_variance(box.from_unit(unit), False)
        return -mean[:, 0] / jnp.sqrt(variance[:, 0])

    # The candidates come in groups, and a search starts from the best of each.
    groups, size, steps = (2, 200, 20) if goal == "explore" else (8, 250, 40 + 4 * d)
    candidates = jax.random.uniform(keys[0], (groups * size, d), dtype)
    if goal == "explore":
        # Only the error where runs succeed is worth lowering.
        points = jax.random.uniform(keys[1], (400 if failure is None else 4000, d), dtype)
        score = _imse_score(model, box.from_unit(points[jnp.argsort(margin(points) < 0)[:400]]))
    elif goal == "minimize":
        score, runs = _improvement_score(model, box, boldness)
        candidates = candidates.at[: 4 * size].set(_around(box.to_unit(runs), 4 * size, keys[1]))
    else:
        score = lambda x: goal(model, x).reshape(len(x))  # type: ignore[operator]  # noqa: E731

    # A minimum often lies at the edge of failure, so that search needs the smaller margin. However many
    # runs have failed, the most promising candidates remain.
    needed = jnp.minimum(1.0 if goal == "explore" else 0.25, jnp.sort(margin(candidates))[-size // 20])

    def loss(unit: Array) -> Array:
        value, fixed = -score(box.from_unit(unit)), lax.stop_gradient(unit * box.varies[None])
        allowed = (margin(fixed) >= needed) & jnp.isfinite(value)
        for points, square in taken:
            allowed &= jnp.all(squared_distances(fixed, points) >= square, 1)
        return jnp.where(allowed, value, jnp.inf)

    losses = loss(candidates).reshape(groups, size)
    # The built-in scores are logarithms. A user's may have any scale.
    spread = jnp.std(losses, where=jnp.isfinite(losses)) if callable(goal) else 1.0
    spread = jnp.where(spread > 0, spread, 1.0)
    starts = candidates[jnp.argmin(losses, 1) + size * jnp.arange(groups)]
    cube = np.tile(np.array([0, 1], dtype), (d, 1))
    tol = 1e-8 if callable(goal) else 1e-4
    found = optimize.minimize_no_grad(
        lambda t, _: loss(t[None])[0] / spread, None, starts[:, None], cube, tol, steps
    )
    best = jnp.where(jnp.isfinite(found.value), found.t, candidates[jnp.argmin(losses)])
    return model.status.or_nan(box.from_unit(best[None])[0])


def _failure_model(model: HasRuns, failed: Array) -> Model:
    """A model that is 1 at failed runs and −1 at the others. Where a point did both, it failed."""
    x = np.concatenate([failed, np.asarray(model.runs.x)[np.asarray(model.runs.mask) > 0]])
    label = np.where(np.arange(len(x)) < len(failed), 1.0, -1.0)
    return kriging.fit(x, label, _ROUGH, noise=1e-4, dtype=model.schema.dtype)


def propose(
    model: Model,
    bounds: Bounds | None = None,
    count: int = 1,
    *,
    key: Array,
    goal: Goal = "explore",
    constraints: int = 0,
    pending: ArrayLike | None = None,
    failed: ArrayLike | None = None,
    boldness: ArrayLike = BOLDNESS,
) -> Array:
    """The points (count, d) at which to run the simulator next.

    Each is the best given the runs so far, the `pending` ones and the earlier ones of the batch. To
    `grad`, the points are constants.

    Args:
        model: any fitted regression model.
        bounds: (d, 2), a row (lower, upper) for each input, or a dict from names to such rows. By default,
            and for names left out, it is the range of the runs.
        goal: "explore" lowers the integrated MSE of all the outputs; "minimize" seeks the lowest y, by
            expected improvement. A JAX function from a model and points (m, d) to (m,) is maximised.
        constraints: under "minimize", the number of outputs after the first, which must each be at most zero.
        pending: points whose runs are under way.
        failed: points whose runs failed. Proposals keep to where success is more likely than not.
        boldness: under "minimize", a scale on the objective's standard deviation. One is plain expected
            improvement; less favours refining the best run over looking elsewhere.
    """
    model = as_model_with_runs(model)
    schema = model.schema
    box, count = as_box(model, bounds), checks.count("count", count)
    if not callable(goal) and goal not in ("explore", "minimize"):
        raise ValueError(f"goal must be 'explore', 'minimize' or a function (model, x); got {goal!r}")
    outputs = len(schema.outputs)
    if constraints != (outputs - 1 if goal == "minimize" else 0):
        raise ValueError(
            "goal='minimize' takes a model of the objective followed by each constraint, and other goals "
            f"take no constraints; got constraints={constraints} for a model of {outputs} output(s)"
        )
    boldness = checks.number("boldness", boldness, schema.dtype)
    pending, failed = (
        checks.points([] if x is None else x, schema, name)[0]
        for name, x in (("pending", pending), ("failed", failed))
    )
    if len(pending) + count > MOST_PENDING:
        raise ValueError(
            f"{len(pending) + count:,} proposed and pending points are above the limit of {MOST_PENDING:,}. "
            "For so many at once, use js.designs.latin_hypercube or sobol."
        )
    if len(failed) and not is_concrete(model, failed):
        raise ValueError("failed= fits a model of its own, so it cannot be used under jit, vmap or grad")
    failure = _failure_model(model, failed) if len(failed) else None

    chosen, first = list(pending), len(pending)
    slots = 0 if first + count == 1 else max(16, 1 << (first + count - 2).bit_length())
    for turn in range(first, first + count):
        # Empty slots are masked, so that a whole batch shares one compilation.
        points = stack(chosen + [box.lower] * (slots - turn)) if slots else None
        waiting = (points, (np.arange(slots) < turn).astype(schema.dtype)) if slots else None
        chosen.append(_next(model, box, waiting, failure, boldness, key, turn, goal))
    return jax.device_put(stack(chosen[first:]))
