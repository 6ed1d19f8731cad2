"""`js.failure_probability`: runs where the model is least sure whether likely inputs fail."""

import os
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from jaxsurr import _checks as checks
from jaxsurr import designs
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._model.base import Fitted, Model
from jaxsurr._model.prediction import means_and_variances
from jaxsurr.analysis import reliability
from jaxsurr.analysis.reliability import SURE, FailureProbability, LimitState, System
from jaxsurr.criteria.boundaries import Misclassification
from jaxsurr.loops.acquisition import Request
from jaxsurr.loops.brief import Brief, Fit
from jaxsurr.loops.campaign import Campaign
from jaxsurr.loops.history import History
from jaxsurr.loops.ledger import Ledger, Table
from jaxsurr.loops.roles import Roles
from jaxsurr.loops.runner import Schedule, Simulator, run_loop
from jaxsurr.loops.space_search import among
from jaxsurr.loops.strategy import Adaptive, Plan
from jaxsurr.space.distributions import Random
from jaxsurr.space.sampling import seed_of

_SIZE = 3000  # points of a level, in the simulation behind each step
_REACH = 3.5  # standard deviations from the centre, at which the first runs typically lie
_DOUBTS = SURE, SURE, 3.0  # in turn: how far below its prediction a response is taken to lie at worst


def _first_design(brief: Brief, size: int) -> np.ndarray:
    """A Latin hypercube of the inputs' normal scores, stretched into their tails."""
    d, stretch = brief.inputs, max(_REACH / brief.inputs**0.5, 1.2)
    unit = (
        np.asarray(designs.latin_hypercube([(0, 1)] * d, size, key=brief.key, maximin=True))
        if size
        else np.zeros((0, d))
    )
    # Where an input's range is finite, its tails are only its ends.
    tails = [isinstance(each, Random) for each in brief.space.inputs.values()] if brief.space else False
    ranks = (unit.argsort(0).argsort(0) + 0.5) / max(size, 1)
    points = reliability.from_normal(brief.region, ndtri(ranks) * np.where(tails, stretch, 1))
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    return points[brief.space.allows(points)] if brief.space else points


class _Reliability(Adaptive):
    found: FailureProbability | None = None  # once the loop has ended, which guards its runs meanwhile
    latest: FailureProbability | None = None  # which a loop that stops at its precision need not repeat

    def __init__(
        self,
        brief: Brief,
        initial: Any,
        batch: int,
        threshold: ArrayLike,
        system: System,
        precision: float | None,
    ) -> None:
        size = brief.first_size(max(10, 2 * brief.inputs, brief.budget // 5), batch)
        if np.ndim(initial) == 0 and not isinstance(initial, dict):
            size = size if initial is None else len(brief.first_points(initial))
            super().__init__(brief, _first_design(brief, size))
        else:
            super().__init__(brief, brief.first_points(initial))
        self.event = threshold, system
        self.precision = checks.number("precision", precision, "float64")

    def _estimate(self, model: Model) -> FailureProbability:
        if self.latest is None or self.latest.model.runs is not model.runs:  # type: ignore[attr-defined]
            self.latest = reliability.estimate(
                model, self.space or self.brief.limits, self.brief.key, *self.event
            )
        return replace(self.latest, model=model)

    def history(self, ledger: Ledger, stopped: str) -> History:
        history = super().history(ledger, stopped)
        self.found = history.model and self._estimate(history.model)
        return history

    def _is_precise(self, model: Model) -> bool:
        found = self._estimate(model)
        return found.conclusive and np.ptp(found.interval()) <= 2 * self.precision * found.probability

    def chosen(self, ledger: Ledger, table: Table, count: int, key: Array) -> Plan | str:
        model, rng = self.learn(table, table.succeeded), np.random.default_rng(seed_of(key))
        state = LimitState.of(model, self.space or self.brief.limits, *self.event)
        doubt = _DOUBTS[ledger.next_id // count % len(_DOUBTS)]
        outer, predicted, inner = state.simulated([-doubt, 0, SURE], _SIZE, rng)
        # The widest doubt must be settled too, or a region that no run has found could be missed.
        narrow = (
            self.precision
            and outer.probability - inner.probability < 2.5 * self.precision * predicted.probability
        )
        if narrow and doubt > SURE and self._is_precise(self.learn(table, table.succeeded, afresh=True)):
            return "reached the precision"

        x = state.points(np.unique(np.r_[outer.u, predicted.u[: len(outer.u) // 4]], axis=0))
        mean, variance = means_and_variances(state.model, x, False)
        fails = ndtr((state.threshold - mean) / np.sqrt(variance))
        # An output's doubt counts as far as the others leave the system's failure open.
        leaves_open = np.maximum(1 - fails if state.series else fails, 1e-9)
        weights = (fails * (1 - fails) + 1e-9) * leaves_open.prod(1, keepdims=True) / leaves_open
        rows = rng.choice(len(x), 2 * BLOCK, p=weights.sum(1) / weights.sum())
        criterion = Misclassification(
            x[rows[:BLOCK]], (weights / weights.sum(1, keepdims=True))[rows[:BLOCK]]
        )
        pending, failed = ledger.points(ledger.pending), table.x[~table.succeeded]
        offered = np.unique(np.r_[x[rows[: -2 * count - 8]], self.brief.random(2 * count + 8, key)], axis=0)
        offered = offered[~among(offered, failed)]
        return self.proposed(Request(model, criterion), self.brief, count, key, pending, failed, offered), -1


def failure_probability(
    simulator: Simulator | Model,
    space: Bounds | None = None,
    budget: int = 60,
    *,
    key: Array,
    threshold: ArrayLike = 0.0,
    system: System = "series",
    precision: float | None = None,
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
) -> FailureProbability:
    """The probability that a simulator's output is at most zero, from few runs. It may be as low as 1e-9.

    Args:
        simulator: as for `js.explore`. Or a fitted model, for the estimate from that alone.
        space: a `js.Space` with the inputs' distributions; or bounds, for uniform ones. A model's default is
            its own.
        threshold: in place of zero: one number, or one for each output.
        system: of several outputs, "series" fails when any does, and "parallel" when all do.
        precision: stop once half the interval is at most this share of the probability, such as 0.1.

    The other arguments are those of `js.explore`.

    Returns:
        `.probability`, `.interval()`, `.reliability_index`, `.likeliest`, `.importance`, `.x`, `.y`, `.model`
        and `.history`. Print it for a summary.

    Examples:
        >>> space = js.Space({"a": (0, 1), "b": (0, 1)})
        >>> found = js.failure_probability(lambda p: 1.9 - p["a"] - p["b"], space, 12, key=key)
        >>> found.probability, found.interval()
    """
    if isinstance(simulator, Fitted):
        return reliability.estimate(simulator, space, key, threshold, system)
    if space is None:
        raise ValueError("a simulator needs a space, which says how its inputs are distributed")
    reliability.checked_event(threshold, system)
    schedule = Schedule(batch, workers, executor, timeout, retry, progress).checked()
    brief = Brief.of(space, Roles(None), key, budget, x, y, initial, fit, noise)
    strategy = _Reliability(brief, initial, schedule.at_once, threshold, system, precision)
    history = run_loop(
        Campaign(strategy, brief.identity("failure_probability", label), checkpoint), [simulator], schedule
    )
    unknown = FailureProbability(
        np.nan, np.nan, False, None, np.full(brief.inputs, np.nan), history.model, (0.0, 1.0)
    )
    return replace(strategy.found or unknown, history=history)
