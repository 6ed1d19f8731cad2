"""The record of a study: its problem, and its finished and pending runs. Each change gives a new one."""

import reprlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr.loops.roles import Roles

_SHOWN = reprlib.Repr()
_SHOWN.maxstring = _SHOWN.maxother = _SHOWN.maxlist = _SHOWN.maxtuple = _SHOWN.maxdict = 10_000


class Run(NamedTuple):
    """One call of a solver. Until it has finished, it has neither outputs nor a failure."""

    id: int
    x: list[float]
    round: int = 0
    solver: int = -1  # among several, cheapest first
    y: list[float | None] | None = None  # the numbers that it returned, with None for any that is not finite
    failure: str | None = None
    asked: bool = False  # whether it has been handed out
    earlier: tuple[str, ...] = ()  # why it failed, before it was tried again

    @property
    def raised(self) -> bool:
        """Whether it ended in an error, and returned nothing."""
        return self.failure is not None and not self.failure.startswith(("returned", "given"))

    def ended(self, result: object, roles: Roles) -> "Run":
        """This run with what a simulator returned, which is kept as text if it is not numbers."""
        try:
            values = checks.array("a result", roles.in_order(result), "float64").ravel()
        except (TypeError, ValueError) as problem:
            return self._replace(failure=f"returned {_SHOWN.repr(result)}, but {problem}")
        sized = len(values) == len(roles.each or values) > 0
        sound = np.isfinite(values[roles.needed(len(values))] if sized else values).all() and len(values)
        y = [value if np.isfinite(value) else None for value in values.tolist()]
        return self._replace(y=y, failure=None if sound else f"returned {_SHOWN.repr(result)}")


class Table(NamedTuple):
    """Finished runs as arrays."""

    runs: list[Run]
    x: np.ndarray  # (n, d)
    y: np.ndarray  # (n, k): all the outputs; NaN where a run failed
    failures: dict[int, str]

    @property
    def succeeded(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.runs)), list(self.failures))

    def column(self, field: str) -> np.ndarray:
        return np.array([getattr(run, field) for run in self.runs], int)


@dataclass(frozen=True)
class Ledger:
    """`identity` is JSON that tells problems apart.

    It holds at least "inputs", the fields of `Roles` as "roles" and "names", "costs" and "given", the runs
    that the study starts from. Those have negative ids.
    """

    identity: dict[str, Any]
    finished: tuple[Run, ...] = ()  # in the order in which they did
    pending: tuple[Run, ...] = ()

    @property
    def roles(self) -> Roles:
        return Roles(self.identity["roles"], self.identity["names"])

    @cached_property
    def given(self) -> list[Run]:
        rows = self.identity["given"]
        return [Run(row - len(rows), x, y=y, failure=failure) for row, (x, y, failure) in enumerate(rows)]

    @cached_property
    def width(self) -> int:
        """How many numbers a run gives: as declared, or as given, or as most runs have given."""
        counts = Counter(len(run.y) for run in self.given if run.y and not run.failure)
        counts = counts or Counter(len(run.y) for run in self.finished if run.y and not run.failure)
        # A lone number beside several is likely to be an error code.
        return len(self.roles.each or ()) or max(
            counts, key=lambda k: (k > 1 < counts[k], counts[k], k), default=1
        )

    def failure(self, run: Run) -> str | None:
        """Why a finished run is of no use, if it is of none."""
        if run.failure or run.y is None or len(run.y) == self.width:
            return run.failure
        return f"returned {run.y}, which is {len(run.y)} numbers instead of {self.width}"

    def table(self, by_id: bool = False) -> Table:
        """The given runs, and then those that finished: in that order, or by their ids."""
        runs = self.given + (sorted(self.finished) if by_id else list(self.finished))
        failures = {row: why for row, run in enumerate(runs) if (why := self.failure(run))}
        y = [[None] * self.width if row in failures else run.y for row, run in enumerate(runs)]
        return Table(runs, self.points(runs), np.array(y, float).reshape(-1, self.width), failures)

    def points(self, runs: Iterable[Run]) -> np.ndarray:
        return np.reshape([run.x for run in runs], (-1, self.identity["inputs"]))

    def cost(self, runs: Iterable[Run]) -> float:
        """What runs take from the budget. Earlier tries count only if the last one failed too."""
        costs = self.identity["costs"] or [1]
        return sum(costs[run.solver] * (1 + len(run.earlier) * bool(run.failure)) for run in runs)

    @property
    def next_id(self) -> int:
        return 1 + max((run.id for run in self.finished + self.pending), default=-1)

    def planning(self, points: ArrayLike, solvers: ArrayLike = -1, first: bool = False) -> "Ledger":
        """With points (q, d) pending, as the `first` design or as a further round."""
        rows = np.asarray(points, float).tolist()
        turn = 0 if first else 1 + max((run.round for run in self.finished + self.pending), default=0)
        pairs = zip(rows, np.broadcast_to(solvers, len(rows)).tolist(), strict=True)  # type: ignore[arg-type]
        planned = (Run(self.next_id + row, x, turn, solver) for row, (x, solver) in enumerate(pairs))
        return replace(self, pending=(*self.pending, *planned))

    def asking(self, ids: Iterable[int], asked: bool = True) -> "Ledger":
        """With some pending runs handed out, or taken back."""
        chosen = set(ids)
        return replace(
            self,
            pending=tuple(run._replace(asked=asked) if run.id in chosen else run for run in self.pending),
        )

    def finishing(self, ended: Run) -> "Ledger":
        """With a pending run finished."""
        rest = tuple(run for run in self.pending if run.id != ended.id)
        return replace(self, finished=(*self.finished, ended), pending=rest)

    def retrying(self, ids: Iterable[int], remember: bool = True) -> "Ledger":
        """With some failed runs pending again. Each may `remember` why it failed."""
        chosen = set(ids)
        again = [
            Run(*run[:4], earlier=run.earlier + (str(self.failure(run)),) * remember)
            for run in self.finished
            if run.id in chosen
        ]
        kept = tuple(run for run in self.finished if run.id not in chosen)
        return replace(self, finished=kept, pending=(*again, *self.pending))

    @property
    def failed(self) -> list[int]:
        """The ids of the runs that failed."""
        return [run.id for run in self.finished if self.failure(run)]


def given_runs(x: ArrayLike | None, y: ArrayLike | None, inputs: int, space: Any, roles: Roles) -> list[Any]:
    """A user's existing runs, checked, as an identity holds them. A row of y with NaN is a failed run."""
    if x is None and y is None:
        return []
    checks.same_row_order(x, y=y)
    points, values = checks.existing_runs(
        x if x is None else checks.encoded(space, x), roles.in_order(y), inputs
    )
    if roles.each and values.shape[1] != len(roles.each):
        objectives = len(roles.signs)
        wanted = roles.names or f"{objectives} objectives and {len(roles.each) - objectives} constraints"
        raise ValueError(f"y has {values.shape[1]} columns, but must have {wanted}")
    runs = (Run(0, point).ended(row, roles) for point, row in zip(points.tolist(), values, strict=True))
    return [
        [run.x, None, f"given as {row}"] if run.failure else [run.x, run.y, None]
        for run, row in zip(runs, values.tolist(), strict=True)
    ]
