"""Where to run next: the points of a box at which a criterion is highest."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import kernels, kriging, optimize
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import progress, stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, choose, is_concrete, namespace, on_host
from jaxsurr._jax.stages import staged
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.boundary import as_box, as_model_with_runs, working
from jaxsurr._model.compiled import BLOCK, Compiled
from jaxsurr.loops import acquisition
from jaxsurr.loops.acquisition import Acquisition, Goal
from jaxsurr.loops.believer import kriging_believer
from jaxsurr.space.box import Box

# Intervals wide enough to hold make plain expected improvement wander, so it sees half their width.
BOLDNESS = 0.5

MOST_PENDING = 1000  # points of one batch, each of which is conditioned on all before it

_BLOCKS = 16  # of random points, for one proposal
_ELITE = 24  # of a block: the points about which the next is drawn
_WIDTH = 12**0.5  # of a uniform distribution whose standard deviation is one
_ROUGH = kernels.matern(1.5)


@jit("blocks", "d", "dtype", once=True)
def _uniform(key: Array, turn: Array, blocks: int, d: int, dtype: str) -> Array:
    return jax.random.uniform(jax.random.fold_in(key, turn), (blocks, BLOCK, d), dtype)


def _around(centres: Array, uniform: Array) -> Array:
    """Points scattered about the first few `centres`, at distances from 0.0003 to 0.3.

    `uniform` (…, d + 2) chooses the centre, the distance and the direction of each.
    """
    xp = namespace(centres, uniform)
    rows = xp.minimum(xp.log1p(-uniform[..., 0]) / math.log(0.6), len(centres) - 1).astype(int)
    step = 0.3 * 1e-3 ** uniform[..., 1:2] * _WIDTH * (uniform[..., 2:] - 0.5)
    return xp.clip(xp.asarray(centres)[rows] + step, 0, 1)


@jit()
def _by_descent(loss: Acquisition, candidates: Array, losses: Array) -> Array:
    """The best point (d,) that L-BFGS finds from the best of each group of candidates (groups, m, d)."""
    d, own = candidates.shape[2], callable(loss.goal)
    # The built-in scores are logarithms. A user's may have any scale.
    spread = jnp.std(losses, where=jnp.isfinite(losses)) if own else 1.0
    spread = jnp.where(spread > 0, spread, 1.0)
    starts = jnp.take_along_axis(candidates, losses.argmin(1)[:, None, None], 1)
    cube = np.tile(np.array([0, 1], candidates.dtype), (d, 1))

    def search(start: Array) -> optimize.Minimum:
        return optimize.minimize_no_grad(
            lambda t, _: loss(t[None])[0] / spread, None, start[None], cube, 1e-8 if own else 1e-4, 40 + 4 * d
        )

    found = jax.vmap(search)(starts)
    best = jnp.argmin(found.value)
    return jnp.where(jnp.isfinite(found.value[best]), found.t[best], starts[losses.min(1).argmin(), 0])


def _by_cross_entropy(loss: Acquisition, candidates: Array, losses: Array, uniform: Array) -> Array:
    """The same by the cross-entropy method (Rubinstein, 1999), with a round for each block of `uniform`.

    It needs no derivative, and so no program beyond those that scored the candidates. That suits the
    integrated MSE, whose peaks are broad.
    """
    xp, d = namespace(losses), candidates.shape[2]

    def turn(state: tuple[Array, ...], uniform: Array) -> tuple[tuple[Array, ...], None]:
        best, least, centre, spread = state
        steps = _WIDTH * (uniform - 0.5) * spread[None] * (np.arange(BLOCK) > 0)[:, None]
        points = xp.clip(centre[None] + steps, 0, 1)
        losses = loss(points)
        elite = points[losses.argsort()[:_ELITE]]
        kept = choose(losses.min() < least, (elite[0], losses.min()), (best, least))
        return (*kept, elite.mean(0), elite.std(0)), None

    best = xp.reshape(candidates, (-1, d))[losses.argmin()]
    spread = np.full(d, min(losses.size ** (-1 / d), 0.25), best.dtype)
    first: tuple[Any, ...] = best, losses.min(), best, spread
    return stages.scan(turn, first, uniform)[0][0]


@staged("goal")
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
    if not is_concrete(model, box, pending, boldness):
        model, box, pending, boldness = lax.stop_gradient((model, box, pending, boldness))
    box, d, dtype = on_host(box), len(box.lower), model.schema.dtype
    base, seen, xp = model, Compiled.of(model), namespace(model, box, pending, key)
    clearance = xp.full(len(model.runs.x), acquisition.FROM_RUNS, dtype)
    if pending is not None:
        clearance = xp.concatenate([clearance, acquisition.FROM_PENDING * pending[1]])
        seen = model = kriging_believer(model, *pending)  # type: ignore[assignment]
    sites = model.sites
    taken, uniform = box.to_unit(sites), on_host(_uniform(key, turn, _BLOCKS, d + 2, dtype))
    spread_out = uniform[..., 2:]

    candidates = spread_out[: 2 if goal == "explore" else 8]
    target: PyTree = None
    if goal == "explore":
        # A Latin hypercube; but only the error where runs succeed is worth lowering.
        points = (spread_out[2].argsort(0).astype(dtype) + spread_out[3]) / BLOCK
        points = box.within(xp.concatenate([points, spread_out[4:].reshape(-1, d)]))
        target = seen.moments(points[(acquisition.margin(failure, points) < 0).argsort(stable=True)[:BLOCK]])
    elif goal == "minimize":
        target, runs = on_host(acquisition.incumbent(taken, base.means(sites), model.runs.mask, boldness))
        candidates = xp.concatenate([_around(runs, uniform[:4]), candidates[4:]])

    # A minimum often lies at the edge of failure, so that search needs the smaller margin. However many
    # runs have failed, the most promising candidates remain.
    margins = xp.sort(acquisition.margin(failure, box.within(candidates.reshape(-1, d))))
    least_margin = margins[-12].clip(max=1.0 if goal == "explore" else 0.25)
    loss = Acquisition(
        model if callable(goal) else seen, target, box, taken, clearance, failure, least_margin, goal
    )
    losses = stages.each(loss, candidates)
    if goal == "explore":
        best = _by_cross_entropy(loss, candidates, losses, spread_out[-min(4 + d // 4, 12) :])
    else:
        best = on_host(_by_descent(loss, candidates, losses))
    return on_host(model.status).or_nan(box.within(best[None])[0])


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
    slots = -(-(first + count - 1) // BLOCK) * BLOCK
    with working(f"Proposing {count} run{'s' * (count > 1)}", model.width):
        for turn in progress.steps(range(first, first + count)):
            # Empty slots are masked, so that a whole batch shares one compilation.
            points = stages.stack(chosen + [box.lower] * (slots - turn)) if slots else None
            waiting = (points, (np.arange(slots) < turn).astype(schema.dtype)) if slots else None
            chosen.append(_next(model, box, waiting, failure, boldness, key, turn, goal))
    return jax.device_put(stages.stack(chosen[first:]))
