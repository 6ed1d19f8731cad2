"""Where to run next: the points of a box at which a criterion is highest."""

from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import kernels, kriging
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import progress, stages
from jaxsurr._jax.pytree import is_eager
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.boundary import as_model_with_runs, as_region, working
from jaxsurr._model.compiled import BLOCK
from jaxsurr._model.encoded import on_points
from jaxsurr.designs import Points
from jaxsurr.loops.acquisition import Goal, Request
from jaxsurr.loops.box_search import best_in_box
from jaxsurr.loops.space_search import among, best_candidate, best_in_space
from jaxsurr.space.box import Box
from jaxsurr.space.sampling import seed_of
from jaxsurr.space.space import Space

# Intervals wide enough to hold make plain expected improvement wander, so it sees half their width.
BOLDNESS = 0.5

MOST_PENDING = 1000  # points of one batch, each of which is conditioned on all before it

_ROUGH = kernels.matern(1.5)


def _failure_model(model: HasRuns, failed: Array) -> Model:
    """A model that is 1 at failed runs and −1 at the others. Where a point did both, it failed."""
    x = np.concatenate([failed, np.asarray(model.runs.x)[np.asarray(model.runs.mask) > 0]])
    label = np.where(np.arange(len(x)) < len(failed), 1.0, -1.0)
    return on_points(kriging.fit(x, label, _ROUGH, noise=1e-4, space=model.space, dtype=model.schema.dtype))


def _offered(
    candidates: ArrayLike, model: Model, region: Box | Space, bounded: bool, failed: Array
) -> np.ndarray:
    """A user's `candidates`, checked, less those that have failed, are not allowed, or are out of bounds."""
    points = np.asarray(checks.points(candidates, model.schema, "candidates")[0])
    if bounded:
        nearest = (
            region.snap(points) if isinstance(region, Space) else np.clip(points, region.lower, region.upper)
        )
        points = points[np.isclose(points, nearest, 1e-6, 0).all(1)]
    points = points[region.allows(points)] if isinstance(region, Space) else points
    return points[~among(points, failed)]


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
    candidates: ArrayLike | None = None,
) -> Points:
    """The points (count, d) at which to run the simulator next; with a space, as a dict of columns.

    Each is the best given the runs so far, the `pending` ones and the earlier ones of the batch. To
    `grad`, the points are constants.

    Args:
        model: any fitted regression model.
        bounds: (d, 2), a row (lower, upper) for each input, a dict from names to such rows, or a
            `js.Space`. By default, and for names left out, it is the model's space, or else the range of the
            runs.
        goal: "explore" lowers the integrated MSE of all the outputs; "minimize" seeks the lowest y, by
            expected improvement. A JAX function from a model and points (m, d) to (m,) is maximised.
        constraints: under "minimize", the number of outputs after the first, which must each be at most zero.
        pending: points whose runs are under way.
        failed: points whose runs failed. Proposals keep to where success is more likely than not.
        boldness: under "minimize", a scale on the objective's standard deviation. One is plain expected
            improvement; less favours refining the best run over looking elsewhere.
        candidates: a table of the only points that may be run. Those outside any `bounds` that you pass, or
            that a space does not allow, are passed over.

    Raises:
        ValueError: if too few points remain that are neither run nor pending.
    """
    region, model = as_region(as_model_with_runs(model), bounds), on_points(as_model_with_runs(model))
    schema, count = model.schema, checks.count("count", count)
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
    needs_values = len(failed) or candidates is not None or isinstance(region, Space)
    if needs_values and not is_eager(model, failed, pending, key):
        raise ValueError(
            "with failed=, candidates= or a space, js.propose cannot be used under jit, vmap or grad"
        )
    failure = _failure_model(model, failed) if len(failed) else None
    offered = None if candidates is None else _offered(candidates, model, region, bounds is not None, failed)

    chosen, first = list(pending), len(pending)
    slots = -(-(first + count - 1) // BLOCK) * BLOCK
    with working(f"Proposing {count} run{'s' * (count > 1)}", model.width):
        for turn in progress.steps(range(first, first + count)):
            # Empty slots are masked, so that a whole batch shares one compilation.
            waiting: Any = None
            if slots:
                points = stages.stack(chosen + [model.sites[0]] * (slots - turn)).astype(schema.dtype)
                waiting = points, (np.arange(slots) < turn).astype(schema.dtype)
            request = Request(model, waiting, failure, boldness, goal)  # type: ignore[arg-type]
            if offered is not None:
                chosen.append(best_candidate(request, region, offered, seed_of(key, turn)))
            elif isinstance(region, Box):
                chosen.append(best_in_box(request, region, key, turn))
            else:
                chosen.append(best_in_space(request, region, failed, seed_of(key, turn)))
    points = stages.stack(chosen[first:])
    return region.decode(points) if isinstance(region, Space) else jax.device_put(points)
