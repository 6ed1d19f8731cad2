"""`js.explore` and `js.minimize`: a first design, then runs where `js.propose` puts them."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import designs
from jaxsurr._checks.tables import Bounds
from jaxsurr._model.base import HasRuns, Model
from jaxsurr._model.prediction import predict
from jaxsurr._model.schema import Schema
from jaxsurr.analysis.cross_validation import loo
from jaxsurr.loops.acquisition import Goal
from jaxsurr.loops.history import History
from jaxsurr.loops.proposal import BOLDNESS, MOST_PENDING, propose
from jaxsurr.loops.refit import Refitter
from jaxsurr.loops.runner import Simulator, run_loop
from jaxsurr.loops.space_search import Exhausted
from jaxsurr.loops.study import Study, given_runs
from jaxsurr.space.inference import for_a_fit
from jaxsurr.space.space import Space

Fit = Callable[[np.ndarray, np.ndarray], Model]


def _estimated_error(model: HasRuns, points: Array) -> np.ndarray:
    """The RMS error of each output: by leave-one-out less the noise, or as predicted if that is more."""
    held_out, noisy = loo(model), loo(model, noisy=True)
    errors = np.asarray(model.y) - np.asarray(held_out.mean)
    measured = np.nanmean(errors**2 - np.asarray(noisy.var) + np.asarray(held_out.var), 0)
    return np.sqrt(np.maximum(measured, np.asarray(predict(model, points).var).mean(0)))


@dataclass
class _Adaptive:
    goal: Goal
    bounds: np.ndarray | Space
    key: Array
    design: Any  # the first points, or how many
    budget: int
    batch: int
    refitter: Refitter
    fit: Fit | None
    names: tuple[str, ...] | None
    target_error: ArrayLike | None = None
    model: Any = None

    def first(self) -> Any:
        if not isinstance(self.design, int):
            return self.design
        if not self.design:
            return []
        points = self._encoded(designs.latin_hypercube(self.bounds, self.design, key=self.key, maximin=True))
        return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]  # discrete inputs may repeat

    def _encoded(self, points: Any) -> np.ndarray:
        return np.asarray(checks.encoded(checks.as_space(self.bounds), points))

    def _learn(self, x: np.ndarray, y: np.ndarray, afresh: bool) -> None:
        y, space = y[:, 0] if y.shape[1] == 1 else y, checks.as_space(self.bounds)
        model = self.refitter(x, y, afresh) if self.fit is None else self.fit(for_a_fit(space, x), y)
        self.model = model if space else model.replace(schema=model.schema._replace(names=self.names))

    def _accurate(self) -> bool:
        points = designs.random(self.bounds, 1000, key=self.key)
        return bool(np.all(_estimated_error(self.model, points) <= self.target_error))

    def next(self, study: Study, left: int) -> Any:
        x, y, succeeded = study.table()
        key, count = jax.random.fold_in(self.key, len(x)), min(self.batch, left)
        if len(np.unique(x[succeeded], axis=0)) < 2:
            return self._encoded(designs.random(self.bounds, count, key=key)) if left else "spent its budget"
        self._learn(x[succeeded], y[succeeded], afresh=not left)
        if self.target_error is not None and self._accurate():
            self._learn(x[succeeded], y[succeeded], afresh=True)
            if self._accurate():
                return "reached the target error"
        if not left:
            return "spent its budget"
        options: dict[str, Any] = {
            "goal": self.goal,
            "constraints": study.identity["constraints"],
            "failed": x[~succeeded],
            # What is learned in the last quarter of the budget has less and less time to pay off.
            "boldness": BOLDNESS * np.clip(4 * left / self.budget, 0.2, 1),
        }
        for size in dict.fromkeys([count, 1]):  # the last points of a finite space may not fill a batch
            with suppress(Exhausted):
                return self._encoded(propose(self.model, self.bounds, size, key=key, **options))
        self._learn(x[succeeded], y[succeeded], afresh=True)
        return "ran every point of the space"


def _loop(
    goal: Literal["explore", "minimize"],
    simulator: Simulator,
    bounds: Bounds,
    budget: int,
    key: Array,
    x: ArrayLike | None,
    y: ArrayLike | None,
    initial: Any,
    batch: int,
    executor: Executor | None,
    checkpoint: str | os.PathLike[str] | None,
    label: str,
    progress: bool,
    fit: Fit | None,
    constraints: int = 0,
    target_error: ArrayLike | None = None,
) -> History:
    """Everything that can be checked is checked here, before the first costly run."""
    checks.precision(None)
    space, budget, batch = (
        checks.as_space(bounds),
        checks.count("budget", budget),
        checks.count("batch", batch),
    )
    if space is None:
        names = checks.names(x) or checks.names(initial)
        box = checks.whole_bounds(bounds, names)
        limits = np.stack([box.lower, box.upper], 1)
    else:
        names, limits = space.names, np.array([each.ends for each in space.inputs.values()])
    if batch > MOST_PENDING:
        raise ValueError(f"batch must be at most {MOST_PENDING:,}; got {batch:,}")
    d = len(limits)
    given = given_runs(x, y, d, space)
    if fit is None:
        checks.check_exact_size(len(given) + budget)
    elif not callable(fit):
        raise TypeError(f"fit must be a function (x, y) that returns a model; got {fit!r}")
    if constraints != 0:
        constraints = checks.count("constraints", constraints)
    outputs = 1 + constraints if goal == "minimize" else None
    if outputs and (wrong := {len(run.y) for run in given if run.y} - {outputs}):
        raise ValueError(
            f"y has {wrong.pop()} columns, but must have the objective and {constraints} constraints"
        )

    if initial is None:
        wanted = 2 * d + 2 if goal == "minimize" else 5 * d + 5 if target_error is not None else budget
        wanted += int(np.bincount(space.encoding.owners).max()) - 1 if space else 0  # to try every level
        wanted = max(min(wanted, (len(given) + budget) // 2), 3) - len(given)
        initial = min(-(-max(wanted, 0) // batch) * batch, budget)
    elif np.isscalar(initial) or getattr(initial, "shape", None) == ():
        initial = checks.count("initial", initial)
    else:
        initial = checks.points(initial, Schema(0, d, "float64", names, space=space), "initial")[0]
        if space and (barred := ~space.allows(initial)).any():
            raise ValueError(
                f"initial has a point that the space does not allow: {space.decode(initial[barred][0])}"
            )
    if (size := initial if isinstance(initial, int) else len(initial)) > budget:
        raise ValueError(f"the first design has {size} runs, which is more than the budget of {budget}")

    identity = {
        "loop": goal,
        "label": str(label),
        "bounds": limits.tolist(),
        "key": jax.random.key_data(key).tolist(),
    }
    identity |= {"inputs": d, "outputs": outputs, "constraints": constraints, "given": given}  # type: ignore[dict-item]
    refitter = Refitter(len(given) + budget, space)
    strategy = _Adaptive(
        goal, space or limits, key, initial, budget, batch, refitter, fit, checks.names(x), target_error
    )
    return run_loop(strategy, Study(identity, checkpoint, space), simulator, budget, executor, progress)


def explore(
    simulator: Simulator,
    bounds: Bounds,
    budget: int = 40,
    *,
    key: Array,
    target_error: ArrayLike | None = None,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    batch: int = 1,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    label: str = "",
    progress: bool = True,
    fit: Fit | None = None,
) -> History:
    """Run a simulator where that most improves a surrogate over the whole box.

    Args:
        simulator: any function from one point (d,) to a number, or to several outputs (k,). A run that
            raises or returns NaN is recorded as failed, and later runs keep away from it.
        bounds: (d, 2), a row (lower, upper) for each input. Or a `js.Space`, or a dict of its inputs; the
            simulator then takes a dict from names to values, and points come back as a dict of columns.
        budget: the most calls of the simulator, failed ones and those in the checkpoint included.
        target_error: stop once the estimated RMS error, in the units of y, is this low: one number or (k,).
        x, y: existing runs to start from. They cost none of the budget.
        initial: the first design, as a number of points or the points. By default it is a maximin Latin
            hypercube that takes half the runs, or at most 5d + 5 with a `target_error`.
        batch: the number of runs proposed at a time.
        executor: any `concurrent.futures.Executor`, to run each batch in parallel.
        checkpoint: a path to which every run is written as it finishes. The same call resumes from it.
        label: any text that tells this simulator from others. A checkpoint with another label is refused.
        progress: show a progress bar.
        fit: a function (x, y) that returns a model, in place of `js.fit`.

    Returns:
        `.x`, `.y`, `.failures` and `.model`. After Ctrl-C or an error in the loop, it holds the runs so
        far, and `.stopped` says what happened.

    Raises:
        RuntimeError: if the whole first design fails, from the simulator's own error.
    """
    if target_error is not None:
        target_error = checks.array("target_error", target_error, "float64")
        if target_error.ndim > 1 or not np.all(target_error > 0):
            raise ValueError(
                f"target_error must be above zero, one number or one per output; got {target_error}"
            )
    common = simulator, bounds, budget, key, x, y, initial, batch, executor, checkpoint, label, progress, fit
    return _loop("explore", *common, target_error=target_error)


def minimize(
    simulator: Simulator,
    bounds: Bounds,
    budget: int = 40,
    *,
    key: Array,
    constraints: int = 0,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    batch: int = 1,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    label: str = "",
    progress: bool = True,
    fit: Fit | None = None,
) -> History:
    """Find a simulator's lowest response in a box, by expected improvement.

    Args:
        simulator: any function from one point (d,) to the objective. With constraints, it returns the
            objective followed by their values, each at most zero where the point is feasible.
        constraints: their number.
        y: for existing runs, what the simulator returned.
        initial: by default 2d + 2 points, or half the runs if that is fewer.

    The other arguments are those of `js.explore`.

    Returns:
        As `js.explore`, and `.best_x`, `.best_y` and `.constraints`.
    """
    common = simulator, bounds, budget, key, x, y, initial, batch, executor, checkpoint, label, progress, fit
    return _loop("minimize", *common, constraints=constraints)
