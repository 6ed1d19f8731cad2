"""Running every candidate above a tolerance: the adaptive method of Lambe (2012, section 8.2)."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import criteria, ensemble
from jaxsurr._model.base import Model
from jaxsurr._model.schema import Schema
from jaxsurr.loops.brief import Fit
from jaxsurr.loops.campaign import Campaign
from jaxsurr.loops.history import History
from jaxsurr.loops.ledger import Ledger, given_runs
from jaxsurr.loops.roles import Roles
from jaxsurr.loops.runner import Schedule, Simulator, run_loop
from jaxsurr.loops.strategy import SPENT, Plan, Strategy
from jaxsurr.space.inference import for_a_fit
from jaxsurr.space.space import Space


@dataclass
class _Refinement(Strategy):
    space: Space | None
    budget: float
    design: Plan
    candidates: Callable[[np.ndarray], np.ndarray]
    tol: float
    fit: Fit
    measure: Callable[[Model, np.ndarray], ArrayLike]
    stop: Callable[[Model], object] | None

    def next(self, ledger: Ledger, count: int) -> Plan | str:
        table, left = ledger.table(by_id=True), int(self.left(ledger))
        x, y, succeeded = table.x, table.y, table.succeeded
        self.model = self.fit(
            for_a_fit(self.space, x[succeeded]), y[succeeded, 0] if y.shape[1] == 1 else y[succeeded]
        )
        if self.stop is not None and self.stop(self.model):
            return "met the stopping rule"
        points = np.unique(self.candidates(x), axis=0)
        goodness = np.asarray(self.measure(self.model, points)).reshape(len(points), -1).max(1)
        if np.isnan(goodness).any():
            raise ValueError(f"the measure is NaN at the candidate {points[np.isnan(goodness)][0]}")
        rounding = 1e-12 * np.abs(x).max(0)
        order = [row for row in np.argsort(-goodness, kind="stable") if goodness[row] > self.tol]
        order = [row for row in order if (np.abs(x - points[row]) > rounding).any(1).all()]
        if not order:
            return "no candidate exceeds tol"
        return (points[order[:left]], -1) if left > 0 else SPENT


def refine(
    simulator: Simulator,
    x: ArrayLike,
    candidates: ArrayLike | Callable[[Any], ArrayLike],
    tol: float,
    *,
    y: ArrayLike | None = None,
    fit: Fit = ensemble.fit,
    measure: Callable[[Model, np.ndarray], ArrayLike] = criteria.mse,
    stop: Callable[[Model], object] | None = None,
    budget: int = 1000,
    space: Space | None = None,
    executor: Executor | None = None,
    timeout: float | None = None,
    retry: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    label: str = "",
    progress: bool = True,
) -> History:
    """Run every candidate whose measure of goodness exceeds `tol`, refit, and repeat until none does.

    Args:
        x: the first design (n, d) or (n,).
        candidates: points (m, d), or a function from the runs so far (n, d) to points. None is run twice.
        y: the responses at x, if those runs exist already.
        fit: a function (x, y) that returns a model.
        measure: a function (model, points) that gives one value for each point, or for each output there.
        stop: a function of the model, true when it is good enough.
        budget: the most calls of the simulator. If it is short, the worst candidates come first.
        space: a `js.Space`, which tables with text need. Candidates that it does not allow are passed over.

    The other arguments and the result are those of `js.explore`.

    Examples:
        >>> result = js.refine(simulator, x, candidates=x_new, tol=0.01, y=y, fit=js.kriging.fit)
    """
    checks.precision(None)
    checks.same_row_order(x, y=y)
    space = checks.as_space(space)
    names = checks.names(x) if space is None else space.names
    x = checks.finite("x", checks.array("x", checks.encoded(space, x), "float64"))
    schema = Schema(len(x), 1 if x.ndim == 1 else x.shape[-1], "float64", names, space=space)
    x, budget = checks.points(x, schema, "x")[0], checks.count("budget", budget)

    def offered(runs: Any) -> Any:
        table = (
            candidates(runs if space is None else space.decode(runs)) if callable(candidates) else candidates
        )
        points = checks.points(table, schema, "candidates")[0]
        return points if space is None else points[space.allows(points)]

    offered(x)  # bad candidates are an error now, not after the first design
    tol = float(checks.number("tol", tol, "float64", zero=True))
    identity = {
        "loop": "refine",
        "label": str(label),
        "design": x.tolist(),
        "inputs": schema.inputs,
        "roles": None,
        "names": None,
        "costs": None,
        "given": [] if y is None else given_runs(x, y, schema.inputs, space, Roles(None)),
    }
    schedule = Schedule(1, None, executor, timeout, retry, progress).checked()
    strategy = _Refinement(space, budget, (x if y is None else [], -1), offered, tol, fit, measure, stop)
    return run_loop(Campaign(strategy, identity, checkpoint), [simulator], schedule)
