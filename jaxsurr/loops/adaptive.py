"""`js.explore` and `js.minimize`: a first design, then runs where a criterion puts them."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._checks.tables import Bounds
from jaxsurr.loops.brief import Brief, Fit
from jaxsurr.loops.campaign import Campaign
from jaxsurr.loops.history import History
from jaxsurr.loops.minimisation import Minimisation
from jaxsurr.loops.roles import Roles
from jaxsurr.loops.runner import Schedule, Simulator, run_loop
from jaxsurr.loops.strategy import Exploration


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
    workers: int | None = None,
    executor: Executor | None = None,
    timeout: float | None = None,
    retry: bool = False,
    noise: ArrayLike | None = None,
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
        workers: the number of runs to keep under way. A free worker gets a new run at once.
        executor: any `concurrent.futures.Executor`, to make the runs in parallel. With `workers`, the
            default is a pool of threads.
        timeout: the most seconds for one run. A late one is recorded as failed, and is not stopped.
        retry: try the checkpoint's failed runs again, as after an outage. Their failures are forgotten.
        noise: the variance of the simulator's noise, for all its outputs or for each. None finds it out.
        checkpoint: a path to which every run is written as it finishes. The same call resumes from it.
        label: any text that tells this simulator from others. A checkpoint with another label is refused.
        progress: show a progress bar.
        fit: a function (x, y) that returns a model, in place of `js.fit`.

    Returns:
        `.x`, `.y`, `.failures` and `.model`. After Ctrl-C or an error in the loop, it holds the runs so
        far, and `.stopped` says what happened.

    Raises:
        RuntimeError: if the whole first design fails, or its first results have the wrong form. Its cause is
            the simulator's own error, and its `.history` holds the runs.

    Examples:
        >>> model = js.explore(simulator, bounds, budget=12, key=key).model
    """
    schedule = Schedule(batch, workers, executor, timeout, retry, progress).checked()
    brief = Brief.of(bounds, Roles(None), key, budget, x, y, initial, fit, noise)
    strategy = Exploration(brief, initial, schedule.at_once, target_error)
    return run_loop(Campaign(strategy, brief.identity("explore", label), checkpoint), [simulator], schedule)


def minimize(
    simulator: Simulator | Sequence[Simulator],
    bounds: Bounds,
    budget: float = 40,
    *,
    key: Array,
    objectives: int = 1,
    constraints: int = 0,
    outputs: Mapping[str, Any] | None = None,
    reference: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    batch: int = 1,
    workers: int | None = None,
    executor: Executor | None = None,
    timeout: float | None = None,
    retry: bool = False,
    noise: ArrayLike | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    label: str = "",
    progress: bool = True,
    fit: Fit | None = None,
) -> History:
    """Find a simulator's best feasible runs, by expected improvement.

    Args:
        simulator: any function from one point (d,) to the objectives, followed by the constraints' values,
            each at most zero where the point is feasible. Or a list of solvers, cheapest first.
        objectives: their number, up to four. With several, the loop seeks their Pareto front.
        constraints: their number.
        outputs: in place of those two, a dict from each output's name to "minimize", "maximize", "record" or
            its limits (lower, upper), of which one may be None. The simulator returns a dict, or the values
            in that order.
        reference: for several objectives, the worst value of each that is of any use.
        costs: that of a run of each solver, in the units of `budget`. The loop chooses each run's solver,
            and only the costliest one's runs can be the best.
        y: for existing runs, what the simulator returned.
        initial: by default 2d + 2 points, or half the runs if that is fewer.

    The other arguments are those of `js.explore`.

    Returns:
        As `js.explore`, and `.best_x`, `.best_y` and `.constraints`; or for several objectives, `.pareto_x`,
        `.pareto_y` and `.hypervolume(reference)`.

    Examples:
        >>> result = js.minimize(simulator, bounds, budget=12, key=key)
        >>> result.best_x, result.best_y
    """
    if outputs is not None and (objectives, constraints) != (1, 0):
        raise ValueError("outputs= says what each output is, so it takes no objectives= or constraints=")
    roles = Roles.counted(objectives, constraints) if outputs is None else Roles.of(outputs)
    if not len(roles.signs):
        raise ValueError(f"outputs needs one to 'minimize' or 'maximize'; got {outputs!r}")
    schedule = Schedule(batch, workers, executor, timeout, retry, progress).checked()
    brief = Brief.of(bounds, roles, key, budget, x, y, initial, fit, noise, costs)
    simulators: Any = simulator if isinstance(simulator, list | tuple) else [simulator]
    if len(simulators) != len(brief.costs or [1]):
        raise ValueError(f"{len(simulators)} solver(s) need as many costs; got costs={costs!r}")
    strategy = Minimisation(brief, initial, schedule.at_once, reference)
    return run_loop(Campaign(strategy, brief.identity("minimize", label), checkpoint), simulators, schedule)
