"""With many inputs, a box about the best run that shrinks while runs fail to improve on it.

The rule is that of Eriksson and others (2019). It is replayed from the runs, so it has no state to save.
"""

import numpy as np

from jaxsurr.loops.brief import Brief
from jaxsurr.space.variables import Real

_MANY = 10  # real inputs, above which a search of the whole box mostly explores its corners

_FIRST, _WIDEST, _NARROWEST = 0.8, 1.6, 2.0**-7  # sides, as shares of each input's range
NEAREST, _FURTHER = 184, 16  # runs that the model of a region is fitted to, and that it then takes in
_SUCCESSES = 3  # in a row, which double the side
_GAIN = 0.02  # of all that has been gained since the first design: the least that is a success


def _side(losses: np.ndarray, chosen: np.ndarray, patience: int) -> float:
    """The side after runs with these losses (n,), of which some were `chosen` by the criterion."""
    side, streak = _FIRST, 0
    first = best = losses[~chosen].min(initial=np.inf)
    for loss in losses[chosen]:
        first = loss if first == np.inf else first
        success = best == np.inf or loss < best - _GAIN * (first - best)
        streak, best = max(streak, 0) + 1 if success else min(streak, 0) - 1, min(best, loss)
        if streak in (_SUCCESSES, -patience):
            side, streak = min(2 * side, _WIDEST) if success else side / 2, 0
        side = _FIRST if side < _NARROWEST else side
    return side


def _inputs(brief: Brief) -> tuple[np.ndarray, np.ndarray]:
    """Which inputs (d,) a region narrows, and which have a log scale."""
    if brief.space is None:
        return np.ones(brief.inputs, bool), np.zeros(brief.inputs, bool)
    inputs, conditional = brief.space.inputs.items(), brief.space.only_when
    kinds = [(isinstance(each, Real) and name not in conditional, each.logarithmic) for name, each in inputs]
    return tuple(np.transpose(kinds))


def has_many_inputs(brief: Brief) -> bool:
    return bool(_inputs(brief)[0].sum() > _MANY)


def nearby(brief: Brief, x: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Which runs (n,) the model needs: the latest few, and of the rest those nearest to their best."""
    settled = len(x) - (len(x) - NEAREST) % _FURTHER
    if len(x) <= NEAREST:
        return np.ones(len(x), bool)
    distances = brief.distances(x[:settled], x[[losses[:settled].argmin()]])[:, 0]
    return np.r_[distances.argsort().argsort() < NEAREST, np.ones(len(x) - settled, bool)]


def trust_region(brief: Brief, x: np.ndarray, losses: np.ndarray, chosen: np.ndarray) -> Brief:
    """The brief within the region. The losses (n,) of the runs x are infinite where they are not feasible."""
    moves, logarithmic = _inputs(brief)
    (lower, upper), best = brief.limits.T, np.clip(x[losses.argmin()], *brief.limits.T)
    half = _side(losses, chosen, moves.sum()) / 2 * np.array([[-1], [1]])
    ratio = np.divide(upper, lower, out=np.ones_like(upper), where=logarithmic)
    ends = np.where(logarithmic, best * ratio**half, best + (upper - lower) * half)
    return brief.within(np.where(moves, np.clip(ends, lower, upper), brief.limits.T).T)
