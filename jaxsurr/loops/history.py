"""What a study hands back."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxsurr._model.prediction import Prediction
from jaxsurr.criteria import pareto
from jaxsurr.loops.checkpoint import parse
from jaxsurr.loops.ledger import Ledger, Table
from jaxsurr.loops.proposal import checked_reference
from jaxsurr.saving.codec import decode
from jaxsurr.space.space import Space
from jaxsurr.space.variables import Real

_DECADES = 3  # of an input's range, from which a logarithm may suit it


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Every run of a study, in the order in which they finished, after any that it was given.

    `stopped` says why a loop ended. `model` is of the outputs that are not merely recorded; when a loop was
    cut short, it is the last one fitted, if any. If the simulator is noisy, the best runs and their values
    are the model's.

    Examples:
        >>> result = js.minimize(simulator, bounds, 8, key=key, fit=js.kriging.fit)
        >>> result.x, result.y, result.best_x
    """

    _ledger: Ledger
    stopped: str
    model: Any = None
    space: Space | None = None
    _estimates: Prediction | None = None  # (n, k): of all the outputs at the runs, if they are noisy

    @cached_property
    def _table(self) -> Table:
        return self._ledger.table()

    @property
    def points(self) -> np.ndarray:
        """The inputs (n, d), encoded if there is a space."""
        return self._table.x

    def _decoded(self, points: np.ndarray) -> Any:
        return points if self.space is None else self.space.decode(points)

    @property
    def x(self) -> Any:
        """The inputs (n, d); with a space, as a dict of columns."""
        return self._decoded(self.points)

    @property
    def y(self) -> np.ndarray:
        """The objectives, or the outputs that are explored: (n,), or (n, k). NaN where a run failed."""
        y = self._ledger.roles.split(self._table.y)[0]
        return y[:, 0] if y.shape[1] == 1 else y

    @property
    def constraints(self) -> np.ndarray:
        """How far each limit is exceeded (n, c): at most zero where a run is feasible."""
        return self._ledger.roles.split(self._table.y)[1]

    @property
    def outputs(self) -> dict[str, np.ndarray]:
        """All that the simulator gave, as a dict of columns."""
        y = self._table.y
        names = self._ledger.roles.names or (
            ["y"] if y.shape[1] == 1 else [f"y[{j}]" for j in range(y.shape[1])]
        )
        return dict(zip(names, y.T, strict=True))

    @property
    def ids(self) -> np.ndarray:
        """The order (n,) in which the runs were planned; negative for those that were given."""
        return self._table.column("id")

    @property
    def round(self) -> np.ndarray:
        """0 for given runs and the first design, then one more for each batch (n,)."""
        return self._table.column("round")

    @property
    def solver(self) -> np.ndarray:
        """Which of several solvers made each run (n,), from 0 for the cheapest."""
        return self._table.column("solver") % len(self._ledger.identity["costs"] or [1])

    @property
    def cost(self) -> float:
        """What the finished runs took from the budget."""
        return self._ledger.cost(self._ledger.finished)

    @property
    def failures(self) -> dict[int, str]:
        """The reason for each row that failed."""
        return self._table.failures

    @property
    def table(self) -> dict[str, np.ndarray]:
        """The finished and then the pending runs as a dict of columns, which pandas and polars take."""
        pending, done = self._ledger.pending, self._table
        runs, points = [*done.runs, *pending], np.r_[done.x, self._ledger.points(pending)]
        status = np.where(done.succeeded, "done", "failed").tolist()
        inputs = self.space.decode(points) if self.space else {f"x[{j}]": x for j, x in enumerate(points.T)}
        about = {
            "id": [run.id for run in runs],
            "status": status + ["pending" if run.asked else "planned" for run in pending],
            "round": [run.round for run in runs],
            "failure": [done.failures.get(row, "") for row in range(len(runs))],
        }
        if costs := self._ledger.identity["costs"]:
            about["solver"] = [run.solver % len(costs) for run in runs]
        columns = inputs | {name: np.r_[y, [np.nan] * len(pending)] for name, y in self.outputs.items()}
        return {"run " * (name in columns) + name: np.array(each) for name, each in about.items()} | columns

    @cached_property
    def _judged(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The objectives (n, k) by which runs are judged, their signs, and which runs are feasible."""
        roles = self._ledger.roles
        y, excess = roles.split(
            self._table.y if self._estimates is None else np.asarray(self._estimates.mean)
        )
        return y, roles.signs if len(roles.signs) else np.ones(y.shape[1]), np.all(excess <= 0, 1)

    @property
    def feasible(self) -> np.ndarray:
        """Whether each run succeeded and met the constraints (n,)."""
        return self._table.succeeded & self._judged[2]

    @property
    def _losses(self) -> np.ndarray:
        """The objectives (n, k) as they are minimised; infinite where a run does not count."""
        counts = self.feasible & (self._table.column("solver") == -1)
        return np.where(counts[:, None], self._judged[0] * self._judged[1], np.inf)

    @property
    def _loss(self) -> np.ndarray:
        if self.y.ndim > 1:
            raise AttributeError("runs with several outputs have no one best; see .pareto")
        return self._losses[:, 0]

    @property
    def best_so_far(self) -> np.ndarray:
        """The best feasible y up to each run (n,); infinite before the first."""
        return self._judged[1][0] * np.minimum.accumulate(self._loss)

    @property
    def best_y(self) -> float:
        """The best y of a feasible run of the costliest solver; infinite if there is none."""
        return float(self._judged[1][0] * self._loss.min(initial=np.inf))

    @property
    def best_std(self) -> float:
        """The standard error of `best_y`, which is zero unless the simulator is noisy."""
        if self._estimates is None:
            return 0.0
        return float(
            self._ledger.roles.split(np.asarray(self._estimates.var))[0][self._loss.argmin(), 0] ** 0.5
        )

    @property
    def best_x(self) -> Any:
        """The inputs (d,) of that run, or with a space their dict; NaN if there is none."""
        if np.isfinite(self.best_y):
            return self._decoded(self.points[self._loss.argmin()])
        return (
            dict.fromkeys(self.space.names, np.nan) if self.space else np.full(self.points.shape[1], np.nan)
        )

    @property
    def pareto(self) -> np.ndarray:
        """The rows of the feasible runs that no other beats in every objective, in order of the first."""
        rows = np.flatnonzero(np.isfinite(self._losses[:, 0]))
        return rows[pareto.nondominated(self._losses[rows])]

    @property
    def pareto_x(self) -> Any:
        """Their inputs, as `x`."""
        return self._decoded(self.points[self.pareto])

    @property
    def pareto_y(self) -> np.ndarray:
        """Their objectives (p, k)."""
        return self._judged[0][self.pareto]

    def hypervolume(self, reference: ArrayLike) -> float:
        """The volume that those runs dominate, as far as a worst value (k,) of each objective."""
        signs = self._judged[1]
        if np.isnan(corner := checked_reference(reference, len(signs))).any():
            raise ValueError(f"a hypervolume needs a number for every objective; got {reference!r}")
        return pareto.hypervolume(self._losses[self.pareto], signs * corner)

    @property
    def advice(self) -> list[str]:
        """What the result suggests about how the problem is posed."""
        if len(self._ledger.roles.signs) != 1 or not np.isfinite(self.best_y):
            return []
        inputs = {f"x[{j}]": Real(*ends) for j, ends in enumerate(self._ledger.identity["bounds"])}
        pairs = zip(
            (self.space.inputs if self.space else inputs).items(),
            self.points[self._loss.argmin()],
            strict=True,
        )
        return [
            f"{name} ranges over {np.log10(each.upper / each.lower):.0f} decades, and its best value is "
            f"in the lowest hundredth of that range. Try js.space.log({each.lower:g}, {each.upper:g}) for it."
            for (name, each), best in pairs
            if isinstance(each, Real) and not each.logarithmic
            if each.lower > 0 and each.upper >= 10**_DECADES * each.lower and best < each.upper / 100
        ]

    def __repr__(self) -> str:
        pending = f", {len(self._ledger.pending)} pending" * bool(self._ledger.pending)
        text = f"History: {len(self.points)} runs, {len(self.failures)} failed{pending}; {self.stopped}"
        if self.y.ndim > 1:
            return text + f"\n  {len(self.pareto)} on the Pareto front" * bool(len(self._ledger.roles.signs))
        if not np.isfinite(self.best_y):
            return text + "\n  no run is feasible"
        where = self.best_x if self.space else np.array2string(self.best_x, precision=5)
        value = f"{self.best_y:.5g} ± {self.best_std:.2g}" if self.best_std else f"{self.best_y:.8g}"
        best = f"{'lowest' if self._judged[1][0] > 0 else 'highest'} {self.objective_names[0]} {value}"
        return "\n  ".join([text, f"{best} at x = {where}", *self.advice])

    @property
    def objective_names(self) -> list[str]:
        """A name for each column of `y`."""
        places = self._ledger.roles.sources(self._ledger.width)[0]
        return (
            [list(self.outputs)[j] for j in places] if self.y.ndim > 1 or self._ledger.roles.names else ["y"]
        )


def read_checkpoint(path: str | os.PathLike[str]) -> History:
    """The runs in a checkpoint, with no model. The loop that writes it may still be going.

    Examples:
        >>> js.explore(simulator, bounds, 6, key=key, initial=6, checkpoint="runs.json")
        >>> js.read_checkpoint("runs.json").y
    """
    ledger = parse(Path(path), Path(path).expanduser().read_bytes())
    return History(ledger, "read from a checkpoint", None, decode(ledger.identity["space"], {}))
