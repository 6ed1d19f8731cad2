"""`js.Study`: ask for runs, make them yourself, and tell their results."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr.loops.brief import Brief, Fit
from jaxsurr.loops.campaign import Campaign
from jaxsurr.loops.history import History
from jaxsurr.loops.ledger import Run
from jaxsurr.loops.minimisation import Minimisation
from jaxsurr.loops.proposal import MOST_PENDING
from jaxsurr.loops.roles import Roles
from jaxsurr.loops.strategy import Exploration


class Trial(NamedTuple):
    """A run to make: its id, its point as a simulator takes it, and with several solvers, which one."""

    id: int
    x: Any
    solver: int


class Study:
    """A study that is asked for runs and told their results, in any order, by any number of processes.

    Args:
        bounds: as for `js.explore`.
        outputs: "minimize" or "maximize" for one objective; "explore" for accuracy everywhere; or a dict from
            each output's name to one of those words, "record" or limits (lower, upper).
        path: the study's file, which the same call opens again. It is a checkpoint, as the loops write.
        budget: if given, `ask` hands out no more, and the last runs refine rather than explore.

    The other arguments are those of `js.minimize`.

    Examples:
        >>> study = js.Study(bounds, "minimize", key=key, path="study.json")
        >>> for trial in study.ask(3):
        ...     study.tell(trial.id, simulator(trial.x))
    """

    def __init__(
        self,
        bounds: Bounds,
        outputs: str | Mapping[str, Any] = "minimize",
        *,
        key: Array,
        path: str | os.PathLike[str] | None = None,
        budget: float | None = None,
        reference: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        initial: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        label: str = "",
        fit: Fit | None = None,
    ) -> None:
        brief = Brief.of(bounds, Roles.of(outputs), key, budget, x, y, initial, fit, noise, costs)
        seeks = len(brief.roles.signs) > 0
        strategy = Minimisation(brief, initial, 1, reference) if seeks else Exploration(brief, initial, 1)
        self._campaign = Campaign(strategy, brief.identity("minimize" if seeks else "explore", label), path)
        file = self._campaign.file
        self._lock: AbstractContextManager[Any] = FileLock(f"{file.path}.lock") if file else RLock()
        with self._current() as campaign:
            campaign.change(lambda ledger: ledger)

    @contextmanager
    def _current(self) -> Iterator[Campaign]:
        """The study with all that other processes have told it, which they cannot change meanwhile."""
        with self._lock:
            self._campaign.read()
            yield self._campaign

    def _trial(self, run: Run) -> Trial:
        solvers = len(self._campaign.ledger.identity["costs"] or [1])
        return Trial(run.id, self._campaign.argument(run), run.solver % solvers)

    def ask(self, count: int = 1) -> list[Trial]:
        """The next runs, chosen with the pending ones in mind. There are fewer once the budget is spent."""
        if checks.count("count", count) > MOST_PENDING:
            raise ValueError(f"count must be at most {MOST_PENDING:,}; got {count:,}")
        with self._current() as campaign:
            while (short := count - len(campaign.waiting())) > 0 and not campaign.plan(short):
                pass
            runs = campaign.waiting()[:count]
            campaign.change(lambda ledger: ledger.asking(run.id for run in runs))
        return [self._trial(run) for run in runs]

    def tell(self, id: int, y: Any = None, *, failure: str | None = None) -> None:
        """Record a pending run's outputs, as a dict or in order; or why it failed. NaN is a failure too."""
        if (y is None) == (failure is None):
            raise ValueError("tell takes either the run's outputs, or failure= with the reason")
        with self._current() as campaign:
            ledger = campaign.ledger
            if not (runs := [run for run in ledger.pending if run.id == id]):
                asked = [run.id for run in ledger.pending if run.asked]
                told = any(run.id == id for run in ledger.finished)
                raise ValueError(
                    f"run {id} has been told already; if it failed, retry([{id}]) makes it pending again"
                    if told
                    else f"there is no run {id!r}; those pending are {asked}"
                )
            ended = (
                runs[0].ended(y, ledger.roles)
                if failure is None
                else runs[0]._replace(failure=f"told: {failure}")
            )
            sized = ended.y is not None and (len(ended.y) == ledger.width or not ledger.roles.each)
            if failure is None and not sized and ended.y != [None]:
                raise ValueError(f"run {id} {ledger.failure(ended)}; it is still pending")
            campaign.change(lambda ledger: ledger.finishing(ended))

    def retry(self, ids: Iterable[int] | None = None) -> None:
        """Have `ask` hand out some failed or pending runs again; by default, all that failed."""
        with self._current() as campaign:
            ledger = campaign.ledger
            chosen = set(ledger.failed if ids is None else np.ravel(list(ids)).tolist())
            if others := chosen - {*ledger.failed, *(run.id for run in ledger.pending)}:
                raise ValueError(f"the runs {sorted(others)} have neither failed nor are pending")
            campaign.change(lambda ledger: ledger.retrying(chosen, remember=False).asking(chosen, False))

    @property
    def pending(self) -> list[Trial]:
        """The runs that have been asked for, and not told."""
        with self._current() as campaign:
            return [self._trial(run) for run in campaign.ledger.pending if run.asked]

    @property
    def table(self) -> dict[str, np.ndarray]:
        """Every run so far, as `History.table`. It needs no fit."""
        with self._current() as campaign:
            return History(campaign.ledger, "", None, campaign.strategy.space).table

    def result(self) -> History:
        """The runs so far, their model and the best of them, as a loop returns them."""
        with self._current() as campaign:
            ledger = campaign.ledger
        return campaign.strategy.history(ledger, "still open")

    def __repr__(self) -> str:
        status = self.table["run status" if "run status" in self.table else "status"].tolist()
        return "Study: " + ", ".join(f"{status.count(word)} {word}" for word in ("done", "failed", "pending"))
