"""The search of a box for the point of least loss, which may be traced."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from jaxsurr._jax import stages
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pointwise import BLOCK
from jaxsurr._jax.pytree import choose, is_concrete, namespace, on_host
from jaxsurr._jax.stages import staged
from jaxsurr.loops.acquisition import Acquisition, Request
from jaxsurr.loops.descent import by_descent
from jaxsurr.space.box import Box

_BLOCKS = 16  # of random points, for one proposal
_ELITE = 24  # of a block: the points about which the next is drawn
_WIDTH = 12**0.5  # of a uniform distribution whose standard deviation is one


@jit("blocks", "d", "dtype", once=True)
def _uniform(key: Array, turn: Array, blocks: int, d: int, dtype: str) -> Array:
    return jax.random.uniform(jax.random.fold_in(key, turn), (blocks, BLOCK, d), dtype)


def around(centres: Array, uniform: Any, moving: Any = True) -> Array:
    """Points scattered about the first few `centres`, at distances from 0.0003 to 0.3.

    `uniform` (…, d + 2) chooses the centre, the distance and the direction of each. Only the inputs that are
    `moving` (d,) change.
    """
    xp = namespace(centres, uniform)
    rows = xp.minimum(xp.log1p(-uniform[..., 0]) / math.log(0.6), len(centres) - 1).astype(int)
    step = 0.3 * 1e-3 ** uniform[..., 1:2] * _WIDTH * (uniform[..., 2:] - 0.5)
    return xp.clip(xp.asarray(centres)[rows] + step * moving, 0, 1)


def _by_cross_entropy(loss: Acquisition, candidates: Array, losses: Array, uniform: Array) -> Array:
    """The same by the cross-entropy method (Rubinstein, 1999), with a round for each block of `uniform`.

    It needs no derivative, and so no program beyond those that scored the candidates. That suits a
    criterion whose peaks are broad.
    """
    xp, d = namespace(losses), candidates.shape[2]

    def turn(state: tuple[Array, ...], uniform: Array) -> tuple[tuple[Array, ...], None]:
        best, least, centre, spread = state
        steps = _WIDTH * (uniform - 0.5) * spread[None] * (np.arange(BLOCK) > 0)[:, None]
        points = xp.clip(centre[None] + steps, 0, 1)
        losses = loss(points)
        elite = points[losses.argsort()[:_ELITE]]
        kept = choose(losses.min() < least, (elite[0], losses.min()), (best, least))
        return (*kept, elite.mean(0), elite.std(0)), None

    best = xp.reshape(candidates, (-1, d))[losses.argmin()]
    spread = np.full(d, min(losses.size ** (-1 / d), 0.25), best.dtype)
    first: tuple[Any, ...] = best, losses.min(), best, spread
    return stages.scan(turn, first, uniform)[0][0]


@staged()
def best_in_box(request: Request, box: Box, key: Array, turn: Array) -> Array:
    """The best point (d,)."""
    if not is_concrete(request, box):
        request, box = lax.stop_gradient((request, box))
    box, d, dtype, broad = on_host(box), len(box.lower), request.model.schema.dtype, request.criterion.broad
    xp, uniform = namespace(request, box, key), on_host(_uniform(key, turn, _BLOCKS, d + 2, dtype))
    spread_out = uniform[..., 2:]
    hypercube = (spread_out[2].argsort(0).astype(dtype) + spread_out[3]) / BLOCK
    loss, ranked = request.acquisition(box, box.within(xp.concatenate([hypercube, *spread_out[4:11]])))

    candidates = spread_out[: 2 if broad else 8]
    if ranked is not None:
        half = len(candidates) // 2
        candidates = xp.concatenate([around(ranked, uniform[:half]), candidates[half:]])
    losses = stages.each(loss, candidates, request.model.width)
    if broad:
        best = _by_cross_entropy(loss, candidates, losses, spread_out[-min(4 + d // 4, 12) :])
    else:
        best = on_host(by_descent(loss, candidates, losses, np.zeros(d, bool)))
    return on_host(request.model.status).or_nan(box.within(best[None])[0])
