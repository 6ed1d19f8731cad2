"""Pareto fronts of objectives that are minimised, and the boxes that make up what a front leaves open."""

import numpy as np

_TRADE = 0.01  # the least gain that is worth a loss of one, in shares of the front's ranges
_MOST_TRADE = 0.2  # to which the doubt about noisy values may raise that


def nondominated(values: np.ndarray) -> np.ndarray:
    """The rows of values (n, k) that no other beats, in order of the first column. Of equals, the first."""
    order, kept = np.lexsort(values.T[::-1]), []  # type: ignore[var-annotated]
    for row in order:
        if not (values[kept] <= values[row]).all(1).any():
            kept.append(row)
    return np.array(kept, int)


def open_boxes(values: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Disjoint boxes, as lower and upper corners (c, k), that fill what no row dominates below `reference`.

    There is one under each local upper bound (Lacour, Klamroth and Fonseca, 2017): n + 1 for two objectives
    and at most 2n + 1 for three. The work is on ranks, which have no ties.
    """
    values = values[(values < reference).all(1)]
    front = values[nondominated(values)]
    (n, k), axes = front.shape, np.arange(len(reference))
    # Row j of a bound's matrix is the point that holds it back in objective j, so its diagonal is the bound.
    bounds = ((n + 1) * np.eye(k, dtype=int))[None]
    for point in 1 + front.argsort(0, stable=True).argsort(0):
        beaten = (point < bounds[:, axes, axes]).all(1)
        held = bounds[beaten]
        which, j = np.nonzero(point > np.where(np.eye(k, dtype=bool), 0, held).max(1))
        lowered = held[which]
        lowered[np.arange(len(j)), j] = point
        bounds = np.concatenate([bounds[~beaten], lowered])
    levels = np.vstack([np.full(k, -np.inf), np.sort(front, 0), reference])
    lower, upper = levels[np.triu(bounds, 1).max(1), axes], levels[bounds[:, axes, axes], axes]
    solid = (lower < upper).all(1)
    return lower[solid], upper[solid]


def hypervolume(values: np.ndarray, reference: np.ndarray) -> float:
    """The volume below `reference` (k,) that the rows of values (n, k) dominate."""
    lower, upper = open_boxes(values, reference)
    behind = upper[:, 0] < reference[0]  # each such box has a dominated one behind it
    return float((reference[0] - upper[behind, 0]) @ (upper - lower)[behind, 1:].prod(1))


def _trimmed(front: np.ndarray, doubt: np.ndarray | float) -> np.ndarray:
    """A front without the points that gain next to nothing in one objective, at a great cost in another.

    The worst go first, since they distort the ranges by which the rest are judged. A gain within the `doubt`
    (k,) about the values is next to nothing too.
    """
    for share in np.geomspace(1e-4, 1, 9):
        ranges = np.where(np.ptp(front, 0) > 0, np.ptp(front, 0), np.inf)
        scaled, trade = front / ranges, share * np.clip(doubt / ranges, _TRADE, _MOST_TRADE)
        front = front[nondominated(scaled + trade * scaled.sum(1, keepdims=True))]
    return front


def shows_no_scale(front: np.ndarray) -> bool:
    """Whether a front (n, k) has too few points for its ranges to mean anything."""
    return len(front) <= 2 * front.shape[1]


def default_reference(
    front: np.ndarray, values: np.ndarray, wide: bool, doubt: np.ndarray | float = 0.0
) -> np.ndarray:
    """A point a little beyond a front's worst values, or if `wide` far beyond them.

    A front of very few points shows no scale, and then it lies beyond all the `values`.
    """
    span = np.where(np.ptp(values, 0) > 0, np.ptp(values, 0), 1.0)
    few, front = shows_no_scale(front), _trimmed(front, doubt)
    reference = front.max(0) + np.ptp(front, 0) * (2 if wide else 1 / 4) + span * (len(front) == 1) / 10
    return np.maximum(reference, values.max(0) + span / 10) if few and wide else reference
