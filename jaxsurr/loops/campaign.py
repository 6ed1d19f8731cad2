"""A ledger, its file and a strategy, kept in step for any number of threads."""

import json
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsurr.loops.checkpoint import CheckpointFile
from jaxsurr.loops.ledger import Ledger, Run
from jaxsurr.loops.strategy import Strategy
from jaxsurr.saving.codec import Encoder

_OUTAGE = 5  # errors in a row, whose cause may lie outside the points


def _outage(ledger: Ledger) -> list[int]:
    """Runs to try again, once a success has ended many errors in a row: one, and if it works the rest."""
    streak: list[Run] = []
    mended = [run.id for run in ledger.finished if run.earlier and not run.failure]
    tried = [run.id for run in ledger.finished + ledger.pending if run.earlier]
    for run in sorted(ledger.finished + tuple(run for run in ledger.pending if run.earlier)):
        if run.raised or run.earlier:
            streak.append(run)
            continue
        ids = [each.id for each in streak]
        if len(streak) >= _OUTAGE and not run.failure:
            untried = [id for id in ids if id not in tried]
            if untried and (set(ids) & set(mended) or untried == ids):
                return untried if untried != ids else ids[:1]
        streak = []
    return []


class Campaign:
    """The runs of one problem. With a `path`, it resumes from that file, and writes each change there."""

    def __init__(
        self, strategy: Strategy, identity: dict[str, Any], path: str | os.PathLike[str] | None
    ) -> None:
        self.strategy, self._lock = strategy, threading.RLock()
        self.ledger = Ledger(json.loads(json.dumps(identity | {"space": Encoder().encode(strategy.space)})))
        self.file = None if path is None else CheckpointFile(path)

    def read(self) -> None:
        """Take up what the file holds. A study without runs plans its first design."""
        ledger = self.ledger if self.file is None else self.file.read(self.ledger)
        self.ledger = ledger if ledger.next_id else ledger.planning(*self.strategy.design, first=True)

    def change(self, function: Callable[[Ledger], Ledger]) -> None:
        """Make a change in memory, and then in the file."""
        with self._lock:
            self.ledger = function(self.ledger)
            if self.file is not None:
                self.file.write(self.ledger)

    def argument(self, run: Run) -> Any:
        """A run's point, as the simulator takes it."""
        return np.array(run.x) if self.strategy.space is None else self.strategy.space.decode(run.x)

    def waiting(self) -> list[Run]:
        """The planned runs that have not been handed out, as far as the budget goes."""
        ledger = self.ledger
        runs = [run for run in ledger.pending if not run.asked]
        left = self.strategy.left(ledger) + ledger.cost(runs)
        return [
            run
            for run, total in zip(runs, np.cumsum([ledger.cost([run]) for run in runs]), strict=True)
            if total <= left
        ]

    def plan(self, count: int) -> str | None:
        """Plan about `count` further runs, or give the reason to stop."""
        ledger = self.ledger
        if (again := _outage(ledger)) and (len(again) > 1 or self.strategy.left(ledger) >= 1):
            return self.change(lambda ledger: ledger.retrying(again))  # type: ignore[func-returns-value]
        if isinstance(plan := self.strategy.next(ledger, count), str):
            return plan
        return self.change(lambda ledger: ledger.planning(*plan))  # type: ignore[func-returns-value]
