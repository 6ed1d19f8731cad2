"""The covariance of one output's residuals, from the blocks of a subsample of the runs."""

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr._gp.priors import NO_NUGGET
from jaxsurr._gp.problem import Covariance
from jaxsurr._gp.starts import with_candidates
from jaxsurr._jax import progress
from jaxsurr._jax.batching import on_mesh
from jaxsurr._model.dataset import Runs
from jaxsurr._model.status import Code, Status
from jaxsurr.kernels.base import has_lengths_by_input
from jaxsurr.kernels.parameters import ParameterVector
from jaxsurr.optimize import Minimum
from jaxsurr.space.box import Box
from jaxsurr.vecchia import likelihood, neighbours
from jaxsurr.vecchia.trend import TrendFit

_BLOCKS = 2000
_EARLIER = 30  # runs on which each is conditioned
_PASSES = 3  # each finds the neighbours again, in the lengths of the one before
# The first search starts from the best of these shifts of the log lengths and of the log nugget.
_SHIFTS = np.array([[0.0, -4.0], [-1.5, -4.0], [-3.0, -4.0], [-1.5, 6.0]])


def _block_rows(points: np.ndarray, shuffled: np.ndarray, anchored: np.ndarray, count: int) -> np.ndarray:
    """The rows (blocks, m + 1) of each block, its target last. The anchors come first in the order."""
    groups = shuffled[anchored[shuffled]], shuffled[~anchored[shuffled]]
    order = np.concatenate([rows[neighbours.coarse_to_fine(points[rows])] for rows in groups if len(rows)])
    place = np.zeros(len(points), int)
    place[order] = np.arange(len(order))
    targets = place[np.concatenate(groups[::-1])[:count]]
    rows = np.column_stack([neighbours.earlier_neighbours(points[order], targets, _EARLIER), targets])
    missing = min(_BLOCKS, len(points)) - len(rows)
    return np.pad(np.append(order, -1)[rows], ((0, missing), (0, 0)), constant_values=-1)


def estimate_from_blocks(
    free: Covariance,
    box: Box,
    runs: Runs,
    held_out: np.ndarray,
    trend: TrendFit,
    shuffled: np.ndarray,
    odds_needed: float,
    status: Status,
    mesh: Mesh | None,
) -> tuple[Covariance, Status]:
    """The covariance of unitless residuals, and `status` with how its search went.

    Args:
        held_out: (n,), the residuals, with that of each anchor from a trend that lacks it.
        shuffled: the rows in use, in a random order.
        odds_needed: the log odds, in units of √blocks, by which a nugget must beat interpolation. It may
            be infinite, either way.
    """
    sample = jax.tree.map(lambda rows: rows[shuffled[:_BLOCKS]], runs.replace(y=held_out))
    free = free.replace(kernel=with_candidates(free.kernel, sample.x, sample.y[:, None], sample.mask))
    vector, dtype = ParameterVector(free), runs.y.dtype
    bounds, is_length, is_nugget = vector.setting("bounds"), vector.entries("theta"), vector.entries("nugget")
    if trend.longest is not None and has_lengths_by_input(free.kernel, len(trend.longest)):
        limits = np.log(trend.longest / free.kernel.parameters["theta"].unit)
        bounds[is_length] = np.column_stack([limits - 6, limits])
    starts = np.clip(vector.setting("start"), *bounds.T) + _SHIFTS @ np.stack([is_length, is_nugget])
    for place, value in zip(*vector.candidates(), strict=True) if vector.has_candidates.any() else ():
        starts = np.vstack([starts, np.where(np.arange(len(bounds)) == place, value, starts[3])])
    # Anchors are targets only where there are too few other runs. Without noise their residuals are zero,
    # and say nothing about the lengths.
    count = min(
        len(shuffled),
        _BLOCKS if trend.noisy else int(np.clip(np.sum(~trend.anchored[shuffled]), 100, _BLOCKS)),
    )

    def mode(rows: np.ndarray, starts: np.ndarray, nugget: bool) -> tuple[Minimum, Covariance, Array]:
        limits = np.where(is_nugget[:, None] & (not nugget), NO_NUGGET, bounds).astype(dtype)
        starts = np.clip(starts, *limits.T).astype(dtype)
        arguments = vector, runs, rows, held_out[rows[:, -1]], starts, limits, dtype.type(1e-4 * count)
        found, covariance, value = jax.device_get(on_mesh(likelihood.posterior_mode, mesh, *arguments))
        progress.advance(1 / (_PASSES + 1))
        return found, covariance.replace(nugget=covariance.nugget * nugget), value

    kernel, evaluations = vector.fill(starts[0].astype(dtype)).kernel, 0.0
    for _ in range(_PASSES):
        rows = _block_rows(
            np.asarray(runs.x - runs.x[0]) / np.asarray(kernel.lengths(box)), shuffled, trend.anchored, count
        )
        found, covariance, value = mode(rows, starts, odds_needed < np.inf)
        kernel, evaluations = covariance.kernel, evaluations + float(found.evaluations)
        starts = found.t + np.outer([0.0, -1.5, 1.0, -0.5], is_length)
    if np.isfinite(odds_needed):
        exact = mode(rows, starts, False)
        evaluations += float(exact[0].evaluations)
        if exact[2] - value <= odds_needed * np.sqrt(count):
            found, covariance, value = exact
    else:
        progress.advance(1 / (_PASSES + 1))
    status = status.replace(evaluations=status.evaluations + evaluations)
    status = status.flag(found.converged == 0, Code.OUT_OF_EVALUATIONS)
    return covariance, status.flag(~np.isfinite(found.value), Code.NOT_POSITIVE_DEFINITE)
