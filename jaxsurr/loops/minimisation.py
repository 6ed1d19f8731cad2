"""The strategy that seeks the best feasible runs, by expected improvement."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import multifidelity
from jaxsurr._model.prediction import Prediction, predict
from jaxsurr.criteria.improvement import Improvement, NoisyFront
from jaxsurr.loops import solvers
from jaxsurr.loops.acquisition import FROM_RUNS, Request
from jaxsurr.loops.brief import Brief
from jaxsurr.loops.failures import is_flag, penalised
from jaxsurr.loops.history import History
from jaxsurr.loops.ledger import Ledger, Table
from jaxsurr.loops.proposal import checked_reference
from jaxsurr.loops.refit import Refitter
from jaxsurr.loops.space_search import among
from jaxsurr.loops.strategy import Adaptive, Plan, can_fit
from jaxsurr.loops.trust_region import NEAREST, has_many_inputs, nearby, off_the_limits, trust_region

_BOLDNESS = 0.25  # less than a lone proposal's, since a loop looks elsewhere once it has converged
_AUDIBLE = 0.003  # of an output's standard deviation: noise that is worth a repeated run to confirm
_NEGLIGIBLE = 1e-8  # and a gain that is not worth a run
_REPLICATE, _BESIDE, _ELSEWHERE = 0.002, 0.01, 0.05  # distances from a run, in the unit cube


class _Posed(NamedTuple):
    """Runs as a problem of minimisation."""

    values: np.ndarray  # (n, k): the objectives, then the constraints that are more than flags
    sources: list[int]  # the output behind each column
    usable: np.ndarray  # (n,): the runs that gave true values
    barred: np.ndarray  # (n,): those to keep away from


class Minimisation(Adaptive):
    def __init__(self, brief: Brief, initial: Any, batch: int, reference: ArrayLike | None = None) -> None:
        self.signs = brief.roles.signs
        self.reference = self.signs * checked_reference(reference, len(self.signs))
        super().__init__(brief, brief.limits.T[:0])
        self.searched = self.refitter
        if has_many_inputs(brief) and len(self.signs) == 1 and brief.budget > NEAREST:
            self.searched = Refitter(NEAREST, brief.space, brief.fit)
        if brief.costs:
            self.design = solvers.first_design(brief, brief.costs, initial)
            most = len(brief.given) + brief.budget / np.sqrt(brief.costs[0] * brief.costs[-1])
            self.searched = Refitter(most, solvers.with_fidelity(brief.space), None)
        elif initial is None:
            self.design = brief.hypercube(brief.first_size(2 * brief.inputs + 2, batch)), -1
        else:
            self.design = brief.first_points(initial), -1

    def _posed(self, table: Table) -> _Posed:
        (y, excess), usable = self.brief.roles.split(table.y), table.succeeded
        y, solver, first = y * self.signs, table.column("solver"), table.column("round") == 0
        for rows in [usable & (solver == each) for each in np.unique(solver[usable])]:
            wild = np.all([penalised(column, first[rows]) for column in y[rows].T], 0)
            for column in excess[rows].T:
                wild |= penalised(column, first[rows]) & (column > 0)
            usable[rows] = ~wild
        usable = usable if can_fit(table, usable) else table.succeeded
        flags = np.array([is_flag(column) for column in excess[usable].T], bool)
        objectives, limited = self.brief.roles.sources(table.y.shape[1])
        sources = objectives + [j for j, flag in zip(limited, flags, strict=True) if not flag]
        return _Posed(np.c_[y, excess[:, ~flags]], sources, usable, ~usable | (excess[:, flags] > 0).any(1))

    def _is_noisy(self, table: Table) -> bool | None:
        """Whether a repeated run gives another result; None until that is known."""
        if self.brief.noise is not None:
            return bool((self.brief.noise > 0).any())
        rows = table.succeeded
        sites = np.c_[table.x, table.column("solver")][rows]
        outputs = table.y[rows][:, self.brief.roles.needed(0)]
        distinct = [len(np.unique(each, axis=0)) for each in (sites, np.c_[sites, outputs])]
        return None if distinct[0] == len(sites) else distinct[1] > distinct[0]

    def _audible(self, model: Any) -> np.ndarray:
        """Which of a model's outputs (k,) it takes to have noise that matters."""
        y = np.asarray(model.runs.y)[np.asarray(model.runs.mask) > 0]
        return np.asarray(model.noise) > _AUDIBLE**2 * y.var(0)

    def _is_futile(self, model: Any, point: np.ndarray, x: np.ndarray, feasible: np.ndarray) -> bool:
        """Whether a run would lie beside another, with no real hope of beating the feasible values."""
        if self.brief.distances(point[None], x).min() > _BESIDE:
            return False
        count, expected = len(self.signs), predict(model, point)
        hoped = np.ravel(expected.mean) - 2 * np.sqrt(np.ravel(expected.var))
        least = _NEGLIGIBLE * np.asarray(model.runs.y)[:, :count].std(0)
        return bool((feasible[:, :count] <= hoped[:count] + least).all(1).any() or (hoped[count:] > 0).any())

    def _splits_hairs(self, point: np.ndarray, table: Table, barred: np.ndarray) -> bool:
        """Whether a run would only place the edge of failure more finely. Every other run may."""
        beside = self.brief.distances(point[None], table.x)[0] < _BESIDE
        return len(barred) % 2 == 0 and bool(beside[barred].any() and beside[~barred].any())

    def _check_on_noise(
        self, table: Table, model: Any, losses: np.ndarray, pending: np.ndarray, last: bool
    ) -> np.ndarray:
        """The best point (1, d), if it is time to repeat it, since no model tells noise from roughness."""
        due = np.isfinite(losses).any() and (last or len(losses) > 4 * self.brief.inputs + 6)
        if not due or self._is_noisy(table) is not None or among(pending, table.x).any():
            return pending[:0]
        return table.x[[losses.argmin()]][: int(self._audible(model).any())]

    def _fitted(self, table: Table, posed: _Posed, rows: np.ndarray) -> Any:
        """The model of some rows that the search works on. With several solvers, it is that of them all."""
        x, values, costs = table.x[rows], posed.values[rows], self.brief.costs
        x = solvers.fidelities(x, table.column("solver")[rows], len(costs)) if costs else x
        model = self.searched(x, values, self.noise_of(table, posed.sources))
        if not costs and np.array_equal(values, table.y[posed.usable]):
            self.model = self.labelled(model)
        return model

    def _criterion(self, left: float, noisy: bool | None) -> Improvement:
        # What is learned in the last quarter of the budget has less and less time to pay off.
        boldness = np.clip(4 * left / self.budget, 0.1, 1) if self.budget < np.inf else 1
        boldness *= 1.0 if noisy else _BOLDNESS
        kind = NoisyFront if noisy and len(self.signs) > 1 else Improvement
        return kind(np.array(boldness), np.array(float(noisy is not False)), len(self.signs), self.reference)

    def _check_on_limits(
        self, table: Table, losses: np.ndarray, pending: np.ndarray, left: float
    ) -> np.ndarray:
        """Runs that move an input in from its limit, while there is time to follow one up."""
        if not self._is_local(losses) or left <= 2 * self.brief.inputs:
            return pending[:0]
        return off_the_limits(self.brief, table.x, losses, table.column("round") > 0, pending)

    def _is_local(self, losses: np.ndarray) -> bool:
        """Whether the search keeps to a trust region."""
        return len(self.signs) == 1 and bool(np.isfinite(losses).any()) and has_many_inputs(self.brief)

    def _focus(self, table: Table, posed: _Posed, losses: np.ndarray) -> tuple[Brief, np.ndarray]:
        """Where to search, and the rows to model: with many inputs, only those about the best run."""
        brief, rows = self.brief, np.flatnonzero(posed.usable)
        if not self._is_local(losses):
            return brief, rows
        region = trust_region(brief, table.x, losses, table.column("round") > 0)
        return region, rows[nearby(brief, table.x[rows], losses[rows])]

    def chosen(self, ledger: Ledger, table: Table, count: int, key: Array) -> Plan:
        brief, posed, objectives = self.brief, self._posed(table), len(self.signs)
        pending, left, noisy = ledger.points(ledger.pending), self.left(ledger), self._is_noisy(table)
        if posed.barred.all():
            return brief.in_gaps(count, key, np.r_[table.x, pending]), -1
        counted = ~posed.barred & (table.column("solver") == -1) & (posed.values[:, objectives:] <= 0).all(1)
        losses = np.where(counted, posed.values[:, 0], np.inf)
        region, rows = self._focus(table, posed, losses)
        fitted, last = self._fitted(table, posed, rows), left < (count + 1) * (brief.costs or [1])[-1]
        on_noise = self._check_on_noise(table, fitted, losses, pending, last)
        checks = np.r_[on_noise, self._check_on_limits(table, losses, pending, left)][:count]
        if len(checks) == count:
            return checks, -1

        model = solvers.Costliest.of(fitted, self.space) if brief.costs else fitted
        others = count - len(checks), key, np.r_[pending, checks], table.x[posed.barred]
        criterion, x = self._criterion(left, noisy), table.x[rows]
        points = self.proposed(Request(model, criterion, None, 0.0 if noisy else FROM_RUNS), region, *others)
        may_stall = len(points) and not (noisy or brief.costs)
        if noisy and objectives == 1:
            distances = brief.distances(points, x)
            points = np.where(distances.min(1, keepdims=True) < _REPLICATE, x[distances.argmin(1)], points)
        elif may_stall and (
            self._splits_hairs(points[0], table, posed.barred)
            or self._is_futile(model, points[0], x, posed.values[counted])
        ):
            bolder = Request(model, criterion.replace(boldness=np.array(2.0)), None, _ELSEWHERE)
            points = elsewhere if len(elsewhere := self.proposed(bolder, brief, *others)) else points
        chosen = [
            -1 if last or not brief.costs else solvers.best_value(fitted, point, brief.costs)
            for point in points
        ]
        return np.r_[checks, points], [-1] * len(checks) + chosen

    def history(self, ledger: Ledger, stopped: str) -> History:
        table = ledger.table()
        if not can_fit(table, table.succeeded):
            return History(ledger, stopped, None, self.space)
        posed, solver = self._posed(table), table.column("solver")
        usable = posed.usable
        if self.brief.costs:
            self._learn_solvers(
                table, [usable & (solver == each) for each in [*range(len(self.brief.costs) - 1), -1]]
            )
        else:
            self.learn(table, usable, afresh=True)
        return History(ledger, stopped, self.model, self.space, self._estimates(table, posed))

    def _estimates(self, table: Table, posed: _Posed) -> Prediction | None:
        """The outputs (n, k) at the runs, with the model's values for those that are noisy, if any is."""
        if self.model is None or (noisy := self._is_noisy(table)) is False:
            return None
        columns, rows = np.flatnonzero(self.brief.roles.needed(0)), posed.usable
        chosen = (np.ravel(self.model.noise) > 0 if noisy else self._audible(self.model)) & np.isin(
            columns, posed.sources
        )
        if not chosen.any():
            return None
        expected, estimates = predict(self.model, table.x[rows]), np.stack([table.y, np.zeros_like(table.y)])
        for whole, part in zip(estimates, (expected.mean, expected.var), strict=True):
            whole[np.ix_(rows, columns[chosen])] = np.reshape(part, (rows.sum(), -1))[:, chosen]
        return Prediction(*estimates)

    def _learn_solvers(self, table: Table, levels: list[np.ndarray]) -> None:
        """Make `model` that of the costliest solver, from the rows of each."""
        y = table.y[:, self.brief.roles.needed(0)]
        if min(map(np.sum, levels)) >= 3:
            noise = None if self._is_noisy(table) else 0.0
            self.model = self.labelled(
                multifidelity.fit(
                    [table.x[rows] for rows in levels],
                    [y[rows, 0] if y.shape[1] == 1 else y[rows] for rows in levels],
                    noise=noise,
                    space=self.space,
                )
            )
        elif can_fit(table, levels[-1]):
            self.learn(table, levels[-1], afresh=True)
