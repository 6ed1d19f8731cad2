"""The adaptive method of the lecture's section 8.2, as written."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsurr import criteria, ensemble, inputs
from jaxsurr.loops.adaptive import Fit
from jaxsurr.loops.driver import Simulator, drive
from jaxsurr.loops.history import History
from jaxsurr.loops.ledger import Ledger, given_runs


@dataclass
class _Refinement:
    design: Any
    candidates: Callable[[np.ndarray], np.ndarray]
    tol: float
    fit: Fit
    measure: Callable[[Any, np.ndarray], Any]
    stop: Callable[[Any], Any] | None
    model: Any = None

    def first(self) -> Any:
        return self.design

    def next(self, ledger: Ledger, left: int) -> Any:
        x, y, succeeded = ledger.table()
        self.model = self.fit(x[succeeded], y[succeeded, 0] if y.shape[1] == 1 else y[succeeded])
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
        return points[order[:left]] if left else "spent its budget"


def refine(
    simulator: Simulator,
    x: Any,
    candidates: Any,
    tol: float,
    *,
    y: Any = None,
    fit: Fit = ensemble.fit,
    measure: Callable[[Any, np.ndarray], Any] = criteria.mse,
    stop: Callable[[Any], Any] | None = None,
    budget: int = 1000,
    executor: Executor | None = None,
    checkpoint: Any = None,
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

    The other arguments and the result are those of `js.explore`.
    """
    inputs.precision(None)
    names, x = inputs.names(x), inputs.finite("x", inputs.array("x", x, "float64"))
    layout = inputs.Layout(len(x), 1 if x.ndim == 1 else x.shape[-1], "float64", names)
    x, budget = inputs.points(x, layout, "x")[0], inputs.count("budget", budget)

    def offered(runs: np.ndarray) -> np.ndarray:
        return inputs.points(candidates(runs) if callable(candidates) else candidates, layout, "candidates")[
            0
        ]

    offered(x)  # bad candidates are an error now, not after the first design
    tol = float(inputs.number("tol", tol, "float64", zero=True))
    problem = {
        "loop": "refine",
        "label": str(label),
        "design": x.tolist(),
        "inputs": layout.inputs,
        "outputs": None,
    }
    problem |= {"constraints": 0, "given": [] if y is None else given_runs(x, y, layout.inputs)}
    strategy = _Refinement(x if y is None else [], offered, tol, fit, measure, stop)
    return drive(strategy, Ledger(problem, checkpoint), simulator, budget, executor, progress)
