"""The work of a fit that is done on the host, with SciPy's KD-tree: orders of runs, and their neighbours."""

from typing import TYPE_CHECKING

import numpy as np

from jaxsurr._model.dataset import SAME_SITE

if TYPE_CHECKING:
    from scipy.spatial import cKDTree


def tree(points: np.ndarray, leafsize: int = 16) -> "cKDTree":
    """The KD-tree of points (n, d)."""
    from scipy.spatial import cKDTree  # slow to import, and needed for large fits alone

    return cKDTree(points, leafsize)


def shuffled_rows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A random order of the runs that depends neither on the order in which they came nor on their units."""
    return np.lexsort(np.column_stack([y, x]).T)[np.random.default_rng(0).permutation(len(x))]


def farthest(points: np.ndarray, first: np.ndarray, count: int) -> np.ndarray:
    """The rows `first` of points (n, d), and `count` more, each the farthest from those before it."""
    rows, distance = list(first), tree(points[first]).query(points, workers=-1)[0] ** 2
    for _ in range(count):
        rows.append(distance.argmax())
        apart = points - points[rows[-1]]
        distance = np.minimum(distance, np.einsum("ij,ij->i", apart, apart))
    return np.array(rows)


def first_at_site(unit: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each of the points (n, d) of the unit cube where `among` is true, the first such at its site."""
    first, rows = np.arange(len(unit)), np.flatnonzero(among)
    if len(rows):
        sites, earliest, site = np.unique(unit[rows] + 0.0, axis=0, return_index=True, return_inverse=True)
        near = tree(sites).query(sites, 2, distance_upper_bound=SAME_SITE, workers=-1)[1]
        first[rows] = rows[np.append(earliest, len(rows))[near].min(1)[site.ravel()]]
    return first


def spacing(points: np.ndarray) -> float:
    """The median distance from each distinct one of the points (n, d) to the nearest other."""
    sites = np.unique(points, axis=0)
    return np.median(tree(sites).query(sites, 2, workers=-1)[0][:, 1])


def coarse_to_fine(points: np.ndarray) -> np.ndarray:
    """An order of points (n, d) in which the first 2ᵏ come one from each of 2ᵏ cells with equal counts.

    It spreads the early points as a maximin order does, in O(n log n). The tree lists each cell's points
    together, so it is enough to read that list in the order of its positions' reversed bits.
    """
    position, reversed_bits = np.arange(len(points)), np.zeros(len(points), int)
    for bit in range(len(points).bit_length()):
        reversed_bits = 2 * reversed_bits + (position >> bit & 1)
    return tree(points, 2).indices[np.argsort(reversed_bits)]


def earlier_neighbours(points: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """For each of the rows `targets` of points (n, d), the `count` nearest earlier rows, or −1 for none."""
    found, end = np.full((len(targets), count), -1), len(points)
    while end > 1:
        # At least half of the first `end` rows come before each of these targets.
        start = end // 2 if end > 3 * count else 1
        which = np.flatnonzero((targets >= start) & (targets < end))
        if len(which):
            near = tree(points[:end]).query(points[targets[which]], 3 * count, workers=-1)[1]
            earlier = near < targets[which, None]
            first = np.argsort(~earlier, axis=1, kind="stable")[:, :count]
            found[which] = np.take_along_axis(np.where(earlier, near, -1), first, 1)
        end = start
    return found


def leaf_rows(points: np.ndarray, size: int) -> np.ndarray:
    """The rows (leaves, size) of points (n, d) in each leaf of their tree, with −1 in the empty places."""
    leaves, nodes = [], [tree(points, size).tree]
    while nodes:
        node = nodes.pop()
        if node.lesser is not None:
            nodes += [node.greater, node.lesser]
        else:  # a leaf of equal points can exceed the size
            rows = np.append(node.indices, np.full(-len(node.indices) % size, -1))
            leaves.append(rows.reshape(-1, size))
    return np.concatenate(leaves)
