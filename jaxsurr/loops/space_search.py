"""The search of a space, or of a table of candidates, for the valid point of least loss."""

from functools import partial
from typing import Any

import numpy as np

from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._jax.threads import side_by_side
from jaxsurr.loops.acquisition import FROM_PENDING, Acquisition, Request
from jaxsurr.loops.box_search import around
from jaxsurr.loops.descent import by_descent
from jaxsurr.space.box import Box, ScaledBox
from jaxsurr.space.sampling import sobol_sequence
from jaxsurr.space.space import Space
from jaxsurr.space.variables import is_category

_SPREAD = 4 * BLOCK  # points from the whole space, with which a search begins
_GENERATIONS = 4
_APART = 1e-7  # in the unit cube: points that are not the same
_DESCENTS = 4  # from different values of the discrete inputs


class Exhausted(ValueError):
    """No point is left to propose."""

    def __init__(self) -> None:
        super().__init__(
            "every point that may be run has been run, has failed, is pending or proposed, or has no score"
        )


def among(points: np.ndarray, others: Any) -> np.ndarray:
    """Whether each of the points (m, d) is one of the others."""
    known = set(map(tuple, np.asarray(others, points.dtype).tolist()))
    return np.array([tuple(point) in known for point in points.tolist()], bool)


def _scaled(region: Box | Space, ends: np.ndarray, dtype: str) -> ScaledBox:
    logarithmic = (
        [each.logarithmic for each in region.inputs.values()]
        if isinstance(region, Space)
        else [0] * ends.shape[1]
    )
    return ScaledBox.of(Box.around(ends.astype(dtype)), logarithmic)


def _losses(loss: Acquisition, points: np.ndarray) -> np.ndarray:
    unit: Any = loss.box.to_unit(points.astype(loss.clearance.dtype))  # type: ignore[arg-type]
    blocks = unit[np.arange(len(points) + -len(points) % BLOCK) % max(len(points), 1)].reshape(
        -1, BLOCK, points.shape[1]
    )
    return np.ravel(side_by_side([partial(loss, block) for block in blocks], loss.model.width))[: len(points)]


def _least(points: np.ndarray, losses: np.ndarray) -> np.ndarray:
    if not np.isfinite(losses).any():
        raise Exhausted
    return points[losses.argmin()]


def _unless_all_barred(loss: Acquisition, points: np.ndarray) -> tuple[Acquisition, np.ndarray]:
    """A loss and its values. If it bars all the points, it is eased to bar only the runs, made or pending."""
    if np.isfinite(losses := _losses(loss, points)).any():
        return loss, losses
    loss = loss.replace(
        least_margin=np.full_like(loss.least_margin, -np.inf), clearance=loss.clearance.clip(max=_APART)
    )
    return loss, _losses(loss, points)


def best_candidate(request: Request, region: Box | Space, candidates: np.ndarray, seed: list[int]) -> Any:
    """The best of some encoded points (m, d), which also stand for the region."""
    if not len(candidates):
        raise Exhausted
    spread: Any = np.resize(
        np.random.default_rng(seed).permutation(candidates), (_SPREAD, candidates.shape[1])
    )
    request = request.replace(clearance=min(request.clearance, _APART))
    loss, _ = request.acquisition(_scaled(region, candidates, candidates.dtype.name), spread, _APART)
    return _least(candidates, _unless_all_barred(loss, candidates)[1])


def best_in_space(request: Request, space: Space, failed: Any, seed: list[int]) -> Any:
    """The best encoded point (d,), by an evolutionary search and then descent in the continuous inputs."""
    d, dtype, rng = len(space.inputs), request.model.schema.dtype, np.random.default_rng(seed)
    discrete = np.array([not each.continuous for each in space.inputs.values()])
    unordered = np.array([is_category(each) for each in space.inputs.values()])
    box: Any = _scaled(space, np.transpose([each.ends for each in space.inputs.values()]), dtype)
    spread: Any = space.sample(_SPREAD, sobol_sequence(d, seed))
    loss, ranked = request.acquisition(box, spread.astype(dtype), _APART if discrete.all() else FROM_PENDING)

    def valid(points: Any) -> np.ndarray:
        points = np.unique(space.snap(points), axis=0)
        return points[space.allows(points) & ~among(points, failed)]

    def offspring(parents: Any, count: int) -> np.ndarray:
        """Points near the first few parents in the unit cube, with about one discrete input drawn afresh."""
        moved = box.within(around(parents, rng.random((count, d + 2)), ~unordered))
        fresh = discrete & (rng.random((count, d)) < 1 / (1 + discrete.sum()))
        return valid(np.where(fresh, space.marginals(rng.random((count, d))), moved))

    points = valid(spread[: _SPREAD if ranked is not None or discrete.all() else 2 * BLOCK])
    points = points if ranked is None else np.r_[points, offspring(ranked, 2 * BLOCK)]
    loss, losses = _unless_all_barred(loss, points)
    _least(points, losses)
    for _ in range(_GENERATIONS + d // 4):
        further = offspring(box.to_unit(points[losses.argsort()[:32]]), BLOCK)
        further = further[~among(further, points)]
        points, losses = np.r_[points, further], np.r_[losses, _losses(loss, further)]

    if not request.criterion.broad and not discrete.all():
        order = losses.argsort()
        firsts = np.sort(np.unique(points[order] * discrete, axis=0, return_index=True)[1])
        starts = np.resize(order[firsts] if discrete.any() else order[:: max(len(order) // 32, 1)], _DESCENTS)
        unit = box.to_unit(points[starts].astype(dtype))[:, None]
        further = valid(
            box.within(np.asarray(by_descent(loss, unit, losses[starts, None].astype(dtype), discrete))[None])
        )
        points, losses = np.r_[points, further], np.r_[losses, _losses(loss, further)]
    return _least(points, losses)
