"""With many inputs, a box about the best run that shrinks while runs fail to improve on it.

The rule is that of Eriksson and others (2019). It is replayed from the runs, so it has no state to save.
"""

import numpy as np

from jaxsurr.loops.brief import Brief
from jaxsurr.space.variables import Real

MANY_INPUTS = 10  # real ones, above which a search of the whole box mostly explores its corners

_FIRST, _WIDEST, _NARROWEST = 0.8, 1.6, 2.0**-7  # sides, as shares of each input's range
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


def trust_region(brief: Brief, x: np.ndarray, losses: np.ndarray, chosen: np.ndarray) -> Brief:
    """The brief within the region. The losses (n,) of the runs x are infinite where they are not feasible."""
    space = brief.space
    inputs = {"": Real(0.0, 1.0)} if space is None else space.inputs
    moves = np.broadcast_to(
        [isinstance(each, Real) and not (space and name in space.only_when) for name, each in inputs.items()],
        brief.inputs,
    )
    if moves.sum() <= MANY_INPUTS or not np.isfinite(losses).any():
        return brief
    (lower, upper), best = brief.limits.T, np.clip(x[losses.argmin()], *brief.limits.T)
    half = _side(losses, chosen, moves.sum()) / 2 * np.array([[-1], [1]])
    logarithmic = np.broadcast_to([each.logarithmic for each in inputs.values()], brief.inputs)
    ratio = np.divide(upper, lower, out=np.ones_like(upper), where=logarithmic)
    ends = np.where(logarithmic, best * ratio**half, best + (upper - lower) * half)
    return brief.within(np.where(moves, np.clip(ends, lower, upper), brief.limits.T).T)
