"""Where to run next: the points of a box at which a criterion is highest."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import progress, stages
from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._jax.pytree import is_eager
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.boundary import as_model_with_runs, as_region, working
from jaxsurr._model.correlated import CorrelatedOutputs
from jaxsurr._model.encoded import on_points
from jaxsurr.criteria.base import Criterion, IntegratedError, OwnFunction
from jaxsurr.criteria.improvement import Improvement, NoisyFront
from jaxsurr.criteria.pointwise import imse_reduction
from jaxsurr.designs import Points
from jaxsurr.loops.acquisition import Request
from jaxsurr.loops.box_search import best_in_box
from jaxsurr.loops.failures import failure_model
from jaxsurr.loops.space_search import among, best_candidate, best_in_space
from jaxsurr.space.box import Box
from jaxsurr.space.sampling import seed_of
from jaxsurr.space.space import Space

Goal = Literal["explore", "minimize"] | Criterion | Callable[[Model, Array], Array]

# Intervals wide enough to hold make plain expected improvement wander, so it sees half their width.
BOLDNESS = 0.5

MOST_OBJECTIVES = 4  # beyond which the boxes of a front, and the front itself, grow too fast
MOST_PENDING = 1000  # points of one batch, each of which is conditioned on all before it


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


def check_objectives(count: object) -> int:
    """A user's number of objectives."""
    if (checked := checks.count("objectives", count)) > MOST_OBJECTIVES:
        raise ValueError(
            f"{count} objectives are above the limit of {MOST_OBJECTIVES}. Make the others constraints."
        )
    return checked


def checked_reference(reference: ArrayLike | None, objectives: int) -> Any:
    """A user's reference point, with NaN where it is left to the default."""
    values = np.array([None] * objectives if reference is None else reference, float)
    if values.shape != (objectives,) or np.isinf(values).any():
        raise ValueError(f"reference needs a number for each of {objectives} objectives; got {reference!r}")
    return values


def _criterion(
    goal: Goal,
    model: HasRuns,
    objectives: int,
    constraints: int,
    reference: ArrayLike | None,
    boldness: ArrayLike,
) -> Criterion:
    """A user's goal, checked."""
    outputs, dtype = len(model.schema.outputs), model.schema.dtype
    if not (callable(goal) or isinstance(goal, Criterion) or goal in ("explore", "minimize")):
        raise ValueError(
            f"goal must be 'explore', 'minimize', a criterion or a function (model, x); got {goal!r}"
        )
    objectives = check_objectives(objectives)
    if objectives + constraints != (outputs if goal == "minimize" else 1) or constraints < 0:
        raise ValueError(
            "goal='minimize' takes a model of the objectives followed by the constraints, and other goals "
            f"take neither; got objectives={objectives} and constraints={constraints} "
            f"for a model of {outputs} output(s)"
        )
    if goal == "minimize":
        boldness, one = checks.number("boldness", boldness, dtype), np.ones((), dtype)
        noisy = objectives > 1 and is_eager(model) and np.any(model.noise)
        return (NoisyFront if noisy else Improvement)(
            boldness, one, objectives, checked_reference(reference, objectives)
        )  # type: ignore[arg-type]
    if goal == "explore" or goal is imse_reduction:
        return IntegratedError()
    return goal if isinstance(goal, Criterion) else OwnFunction(goal)  # type: ignore[arg-type]


def to_explore(model: Any) -> HasRuns:
    """The model whose integrated MSE stands for this one's: for a field, its one error process."""
    return model.error_process if isinstance(model, CorrelatedOutputs) else model


def proposals(
    request: Request,
    region: Box | Space,
    count: int,
    key: Array,
    pending: Any,
    failed: Any,
    offered: np.ndarray | None = None,
) -> Any:
    """Encoded points (count, d), each the best given those that are pending and those before it."""
    model, chosen, first = request.model, list(pending), len(pending)
    slots, dtype = -(-(first + count - 1) // BLOCK) * BLOCK, model.schema.dtype
    with working(f"Proposing {count} run{'s' * (count > 1)}", model.width):
        for turn in progress.steps(range(first, first + count)):
            if slots:  # empty ones are masked, so that a whole batch shares one compilation
                points = stages.stack(chosen + [model.sites[0]] * (slots - turn)).astype(dtype)
                request = request.replace(pending=(points, (np.arange(slots) < turn).astype(dtype)))
            if offered is not None:
                chosen.append(best_candidate(request, region, offered, seed_of(key, turn)))
            elif isinstance(region, Box):
                chosen.append(best_in_box(request, region, key, turn))
            else:
                chosen.append(best_in_space(request, region, failed, seed_of(key, turn)))
    return stages.stack(chosen[first:])


def propose(
    model: Model,
    bounds: Bounds | None = None,
    count: int = 1,
    *,
    key: Array,
    goal: Goal = "explore",
    objectives: int = 1,
    constraints: int = 0,
    reference: ArrayLike | None = None,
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
            expected improvement. A `js.criteria.Criterion`, or a JAX function from a model and points (m, d)
            to (m,), is maximised.
        objectives: under "minimize", how many of the first outputs are minimised. With two to four, the
            improvement is that of the hypervolume.
        constraints: under "minimize", the number of outputs after those, which must each be at most zero.
        reference: for several objectives, the worst value of each that is of any use. By default, and where
            it is None, that lies a little beyond the present front.
        pending: points whose runs are under way.
        failed: points whose runs failed. Proposals keep to where success is more likely than not.
        boldness: under "minimize", a scale on the objective's standard deviation. One is plain expected
            improvement; less favours refining the best run over looking elsewhere.
        candidates: a table of the only points that may be run. Those outside any `bounds` that you pass, or
            that a space does not allow, are passed over.

    Raises:
        ValueError: if too few points remain that are neither run nor pending.

    Examples:
        >>> points = js.propose(js.fit(x, y), bounds, count=4, key=key)
    """
    region = as_region(as_model_with_runs(model), bounds)
    model = on_points(to_explore(model) if goal == "explore" else as_model_with_runs(model))
    schema, count = model.schema, checks.count("count", count)
    criterion = _criterion(goal, model, objectives, constraints, reference, boldness)
    pending, failed = (
        checks.points([] if x is None else x, schema, name)[0]
        for name, x in (("pending", pending), ("failed", failed))
    )
    if len(pending) + count > MOST_PENDING:
        raise ValueError(
            f"{len(pending) + count:,} proposed and pending points are above the limit of {MOST_PENDING:,}. "
            "For so many at once, use js.designs.latin_hypercube or sobol."
        )
    needs_values = len(failed) or candidates is not None or isinstance(region, Space) or objectives > 1
    if needs_values and not is_eager(model, failed, pending, key):
        raise ValueError(
            "with failed=, candidates=, objectives= or a space, js.propose cannot be used "
            "under jit, vmap or grad"
        )
    request = Request(model, criterion, failure_model(model, failed) if len(failed) else None)
    offered = None if candidates is None else _offered(candidates, model, region, bounds is not None, failed)
    points = proposals(request, region, count, key, pending, failed, offered)
    return region.decode(points) if isinstance(region, Space) else jax.device_put(points)
