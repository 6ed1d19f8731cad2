"""How a study chooses its runs, and the strategy that lowers the error everywhere."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr._model.base import HasRuns
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import predict
from jaxsurr.analysis.cross_validation import loo
from jaxsurr.criteria.base import IntegratedError
from jaxsurr.loops.acquisition import Request
from jaxsurr.loops.brief import Brief
from jaxsurr.loops.failures import failure_model
from jaxsurr.loops.history import History
from jaxsurr.loops.ledger import Ledger, Table
from jaxsurr.loops.proposal import proposals, to_explore
from jaxsurr.loops.refit import Refitter
from jaxsurr.loops.space_search import Exhausted
from jaxsurr.space.space import Space

Plan = tuple[Any, Any]  # points (q, d), and the solver of each or of all

_MOST_VALUES = 2**24  # that are predicted to estimate the error

SPENT = "spent its budget"


class Strategy(ABC):
    """All that a strategy knows of the runs is in the ledger, so a study can be resumed by another."""

    space: Space | None
    budget: float
    design: Plan
    model: Any = None  # the latest one

    @abstractmethod
    def next(self, ledger: Ledger, count: int) -> Plan | str:
        """About `count` further runs that the budget allows, or the reason to stop."""

    def rehearse(self, ledger: Ledger) -> None:  # noqa: B027
        """Compile what `next` will need, while the first runs are under way."""

    def history(self, ledger: Ledger, stopped: str) -> History:
        """The result, with a model of all the runs."""
        return History(ledger, stopped, self.model, self.space)

    def left(self, ledger: Ledger) -> float:
        """The budget that no finished or pending run has taken."""
        return self.budget - ledger.cost(ledger.finished + ledger.pending) + 1e-9


class Adaptive(Strategy):
    """A first design, and then the runs that a criterion of the model proposes."""

    def __init__(self, brief: Brief, points: np.ndarray) -> None:
        self.brief, self.space, self.budget, self.design = brief, brief.space, brief.budget, (points, -1)
        self.refitter = Refitter(
            len(brief.given) + brief.budget, brief.space, brief.fit, brief.roles.each is None
        )

    @abstractmethod
    def chosen(self, ledger: Ledger, table: Table, count: int, key: Array) -> Plan | str:
        """`next`, once two or more runs have succeeded."""

    def noise_of(self, table: Table, outputs: Any) -> np.ndarray | None:
        """The known noise variances of some of the outputs."""
        noise = self.brief.noise
        return None if noise is None else np.broadcast_to(noise, table.y.shape[1:])[outputs]

    def learn(self, table: Table, rows: np.ndarray, afresh: bool = False) -> Any:
        """Bring `model` up to date with some of the rows, for the outputs that are not merely recorded."""
        brief = self.brief
        needed = brief.roles.needed(table.y.shape[1])
        model = self.refitter(table.x[rows], table.y[rows][:, needed], self.noise_of(table, needed), afresh)
        self.model = self.labelled(model)
        return model

    def labelled(self, model: Any) -> Any:
        """A model with the user's names."""
        schema, roles = model.schema, self.brief.roles
        if roles.names:
            schema = schema._replace(outputs=tuple(np.array(roles.names)[roles.needed(0)].tolist()))
        return model.replace(schema=schema if self.space else schema._replace(names=self.brief.names))

    def proposed(
        self,
        request: Request,
        brief: Brief,
        count: int,
        key: Array,
        pending: np.ndarray,
        failed: np.ndarray,
        offered: np.ndarray | None = None,
    ) -> np.ndarray:
        """Up to `count` encoded points in a brief's region; none, if it is finite and has run out."""
        model = on_points(request.model)
        request = request.replace(model=model, failures=failure_model(model, failed) if len(failed) else None)
        region = (
            brief.region
            if model.space is None or brief.space
            else checks.space_for(brief.limits, model.schema, lambda: model.extent)
        )
        for size in dict.fromkeys([count, 1]):  # the last points of a finite space may not fill a batch
            with suppress(Exhausted):
                return proposals(request, region, size, key, pending, failed, offered)
        return pending[:0]

    def next(self, ledger: Ledger, count: int) -> Plan | str:
        table, key = (
            ledger.table(by_id=True),
            jax.random.fold_in(self.brief.key, len(ledger.given) + ledger.next_id),
        )
        count = int(min(count, self.left(ledger) / (self.brief.costs or [1])[-1]))
        if count < 1:
            return SPENT
        if not can_fit(table, table.succeeded):
            return self.brief.in_gaps(count, key, np.r_[table.x, ledger.points(ledger.pending)]), -1
        plan = self.chosen(ledger, table, count, key)
        return plan if isinstance(plan, str) or len(plan[0]) else "ran every point of the space"

    def rehearse(self, ledger: Ledger) -> None:
        if self.brief.fit is None and len(ledger.pending) > 2 and not ledger.finished:
            rng, kept = np.random.default_rng(0), self.model
            made_up = [run._replace(y=rng.random(ledger.width).tolist()) for run in ledger.pending]
            with suppress(ValueError):  # as when the number of outputs is not yet known
                self.next(replace(ledger, finished=tuple(made_up[1:]), pending=ledger.pending[:1]), 1)
            self.model = kept

    def history(self, ledger: Ledger, stopped: str) -> History:
        if can_fit(table := ledger.table(), table.succeeded):
            self.learn(table, table.succeeded, afresh=True)
        return super().history(ledger, stopped)


def can_fit(table: Table, rows: np.ndarray) -> bool:
    """Whether some rows hold two different points, of which one is of the costliest solver."""
    return len(np.unique(table.x[rows], axis=0)) >= 2 and bool((table.column("solver")[rows] == -1).any())


def _estimated_error(model: HasRuns, points: np.ndarray) -> np.ndarray:
    """The RMS error of each output: by leave-one-out less the noise, or as predicted if that is more."""
    held_out, noisy = loo(model), loo(model, noisy=True)
    errors = np.asarray(model.y) - np.asarray(held_out.mean)
    measured = np.nanmean(errors**2 - np.asarray(noisy.var) + np.asarray(held_out.var), 0)
    points = points[: max(_MOST_VALUES // measured.size, 16)]
    return np.sqrt(np.maximum(measured, np.asarray(predict(model, points).var).mean(0))).ravel()


class Exploration(Adaptive):
    """Runs that lower the integrated MSE."""

    def __init__(self, brief: Brief, initial: Any, batch: int, target_error: ArrayLike | None = None) -> None:
        self.target = None if target_error is None else checks.array("target_error", target_error, "float64")
        if self.target is not None and (self.target.ndim > 1 or not np.all(self.target > 0)):
            raise ValueError(
                f"target_error must be above zero, one number or one per output; got {self.target}"
            )
        if initial is None:
            open_ended = self.target is not None or brief.budget == np.inf
            size = brief.first_size(5 * brief.inputs + 5 if open_ended else brief.budget, batch)
        super().__init__(brief, brief.hypercube(size) if initial is None else brief.first_points(initial))

    def _accurate(self, table: Table) -> bool:
        if self.target is None or not can_fit(table, table.succeeded):
            return False
        points = self.brief.random(1000, self.brief.key)
        models = (self.learn(table, table.succeeded, afresh) for afresh in (False, True))
        return all(np.all(_estimated_error(model, points) <= self.target) for model in models)

    def next(self, ledger: Ledger, count: int) -> Plan | str:
        if self._accurate(ledger.table(by_id=True)):
            return "reached the target error"
        return super().next(ledger, count)

    def chosen(self, ledger: Ledger, table: Table, count: int, key: Array) -> Plan:
        request = Request(to_explore(self.learn(table, table.succeeded)), IntegratedError())
        pending, failed = ledger.points(ledger.pending), table.x[~table.succeeded]
        return self.proposed(request, self.brief, count, key, pending, failed), -1
