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
_STALLED = _FIRST / 4  # the side from which the inputs that lie at their limits are checked
_AT_LIMIT, _INWARDS = 0.01, 0.25  # shares of an input's range
_TOWARDS_THE_MIDDLE = np.array([[1], [-1]])  # from the lower limit, and from the upper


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


def _moved(brief: Brief, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Points with each input moved by some shares of its range, on its own scale."""
    (lower, upper), logarithmic = brief.limits.T, _inputs(brief)[1]
    ratio = np.divide(upper, lower, out=np.ones_like(upper), where=logarithmic)
    return np.where(logarithmic, points * ratio**shares, points + (upper - lower) * shares)


def trust_region(brief: Brief, x: np.ndarray, losses: np.ndarray, chosen: np.ndarray) -> Brief:
    """The brief within the region. The losses (n,) of the runs x are infinite where they are not feasible."""
    moves, best = _inputs(brief)[0], np.clip(x[losses.argmin()], *brief.limits.T)
    ends = _moved(brief, best, -_side(losses, chosen, moves.sum()) / 2 * _TOWARDS_THE_MIDDLE)
    return brief.within(np.where(moves, np.clip(ends, *brief.limits.T), brief.limits.T).T)


def off_the_limits(
    brief: Brief, x: np.ndarray, losses: np.ndarray, chosen: np.ndarray, pending: np.ndarray
) -> np.ndarray:
    """Once the region has stalled: the best run with one input moved in from its limit, for each such input.

    A chance trend in the first design can send an input to a limit. No later run then varies it, so no model
    can find the mistake. Each limit is checked once.
    """
    moves, best = _inputs(brief)[0], np.clip(x[losses.argmin()], *brief.limits.T)
    if _side(losses, chosen, moves.sum()) > _STALLED:
        return x[:0]
    edges, inner = (
        _moved(brief, brief.limits.T, share * _TOWARDS_THE_MIDDLE) for share in (_AT_LIMIT, _INWARDS)
    )
    checked = (abs(np.r_[x[chosen], pending][:, None] - inner) <= 1e-9 * abs(inner - edges)).any(0)
    ends, inputs = np.nonzero(moves & ((best - edges) * _TOWARDS_THE_MIDDLE < 0) & ~checked)
    points = np.where(np.eye(len(best), dtype=bool)[inputs], inner[ends], best)
    return points[brief.space.allows(points)] if brief.space and len(points) else points
