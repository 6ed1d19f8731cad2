"""Small probabilities of standard normal inputs, by subset simulation (Au and Beck, 2001).

Each level keeps the tenth of the points with the lowest values, and Markov chains from those make up the
number again. Their step is autoregressive, which leaves the normal distribution as it is in any dimension.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]

SMALLEST = 1e-13  # probability, below which the search gives up
_CHAIN = 10  # steps, and so the inverse of the share that a level keeps
_ACCEPTED = 0.44  # the share of steps to aim for


class Population(NamedTuple):
    """Points that are distributed as the inputs, given an event of this probability."""

    u: np.ndarray  # (m, d)
    values: np.ndarray  # (m, c): of several functions, which are NaN where a point is not allowed
    probability: float = 1.0
    step: float = 0.6  # of the chains


def _regrown(
    function: Function, seeds: Population, size: int, inside: Function, rng: np.random.Generator
) -> Population:
    """So many points, from chains that start at the seeds and stay where their values are `inside`."""
    rows = np.resize(rng.permutation(len(seeds.u)), size // _CHAIN)
    u, values, step, states = seeds.u[rows], seeds.values[rows], seeds.step, []
    for _ in range(_CHAIN):
        moved = np.sqrt(1 - step**2) * u + step * rng.standard_normal(u.shape)
        there = function(moved)
        accepted = inside(there)[:, None]
        u, values = np.where(accepted, moved, u), np.where(accepted, there, values)
        step = float(np.clip(step * np.exp(accepted.mean() - _ACCEPTED), 0.01, 1))
        states.append((u, values))
    u, values = map(np.concatenate, zip(*states, strict=True))
    return Population(u, values, seeds.probability, step)


def nested_events(function: Function, start: Population, rng: np.random.Generator) -> list[Population]:
    """The points where each column of `function` is at most zero. Each such event must lie in the one before.

    An event that is out of reach has the probability zero, and the points that came nearest to it.
    """
    found, now, size = [], start, len(start.u)
    for column in range(start.values.shape[1]):
        limit = np.inf

        def inside(values: np.ndarray) -> np.ndarray:
            return (values[:, :column] <= 0).all(1) & (values[:, column] <= limit)  # noqa: B023

        while limit > 0 and now.probability > SMALLEST:
            if len(now.u) < size // 2:
                now = _regrown(function, now, size, inside, rng)
            values = now.values[:, column]
            level = max(np.quantile(values, 1 / _CHAIN, method="lower"), 0)
            if level >= limit:  # a plateau, which is passed if any point lies below it
                level = max(values[values < limit].max(), 0) if (values < limit).any() else np.nan
            limit = level
            kept = values <= limit
            if kept.any():
                now = Population(now.u[kept], now.values[kept], now.probability * kept.mean(), now.step)
        now = now if limit == 0 else now._replace(probability=0.0)
        found.append(now)
    return found
