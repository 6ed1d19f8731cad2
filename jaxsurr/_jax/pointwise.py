"""A function of a model at any number of independent points, from one compiled program."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from jaxsurr._jax import progress
from jaxsurr._jax.batching import AT_ONCE, in_chunks, on_mesh, shard_rows
from jaxsurr._jax.compile import PLATFORM, by_platform, jit, platform_of, without_labels
from jaxsurr._jax.pytree import PyTree, is_eager, on_host
from jaxsurr._jax.threads import blas_threads_for, side_by_side

T = TypeVar("T")

BLOCK = 256  # points: the staged uses of a model keep to this many, so that each program is compiled once

_CHUNK = 2**20  # numbers that a CPU holds at a time under a caller's `jit`
_STEP, _BLOCK = 128, 2048  # points that a CPU's eager program takes at a time, and at the most
_BLOCK_NUMBERS = 2**23  # the most that those may hold, as for a large field
_WIDEST = 2**14  # points that an accelerator's takes


@jit("function", "width", "mesh")
def _whole(function: Callable[..., T], model: PyTree, x: Array, width: int, mesh: Mesh | None) -> T:
    """The program for just this number of points, which every transformation can pass through."""

    def on_device(model: PyTree, x: Array) -> T:
        sizes = max(_CHUNK // width, 256), max(AT_ONCE // width, 256)
        if not jax.export.is_symbolic_dim(x.shape[0]) and len(x) <= sizes[0]:
            return function(model, x)
        return by_platform(*(partial(in_chunks, partial(function, model), size=size) for size in sizes), x)

    return shard_rows(on_device, model, x, mesh)


@jit("function", "step")
def _block(function: Callable[..., T], model: PyTree, x: Array, count: Array, step: int) -> T:
    """The results at the first `count` rows of x. Its time grows with the count, and its shape does not."""
    compute = jax.jit(function)  # traced once, for its shapes and for the loop

    def turn(index: Array, results: T) -> T:
        found = compute(model, lax.dynamic_slice_in_dim(x, index * step, step))
        return jax.tree.map(lambda whole, part: whole.at[index].set(part), results, found)

    shapes = compute.eval_shape(model, x[:step])
    blank = jax.tree.map(lambda leaf: jnp.zeros((len(x) // step, *leaf.shape), leaf.dtype), shapes)
    results = lax.fori_loop(0, -(-count // step), turn, blank)
    return jax.tree.map(lambda leaf: leaf.reshape(len(x), *leaf.shape[2:]), results)


def _points_within(limit: int, most: int) -> int:
    """The largest power of two, from one up to `most`, that is within a limit."""
    return min(2 ** max(limit.bit_length() - 1, 0), most)


def _joined(results: list[T]) -> T:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)


def over_points(
    function: Callable[..., T],
    model: PyTree,
    x: Array,
    width: int,
    mesh: Mesh | None = None,
    shared: Callable[..., T] | None = None,
) -> T:
    """`function(model, x)` in bounded memory; in NumPy arrays, if the call is eager.

    `function` holds about `width` numbers for each point. Define it once: it is compiled for each object.
    `shared` does the same for `BLOCK` points by a program that has other uses, which a CPU prefers.
    """
    if x.shape[0] == 0:  # which not every function takes
        shapes = jax.eval_shape(function, model, np.zeros((1, *x.shape[1:]), x.dtype))
        return jax.tree.map(lambda leaf: np.zeros((0, *leaf.shape[1:]), leaf.dtype), shapes)
    if mesh is not None or not is_eager(model, x) or len(x) <= 1:
        return on_host(on_mesh(_whole, mesh, function, model, x, width))
    if (platform := platform_of(model)) == "cpu":
        size = _points_within(_BLOCK_NUMBERS // width, _BLOCK)
        step = min(_STEP, size)
    else:
        step = size = _points_within(AT_ONCE // width, _WIDEST)
    (model,), rows, starts = without_labels((model,)), np.asarray(x), range(0, len(x), size)

    def at(start: int) -> T:
        points = rows[start : start + size]
        filled = np.pad(points, ((0, size - len(points)), (0, 0)), mode="edge")
        with PLATFORM(platform):
            if shared and platform == "cpu" and size == _BLOCK:
                found = _joined([shared(model, filled[i : i + BLOCK]) for i in range(0, len(points), BLOCK)])
            else:
                found = on_host(_block(function, model, filled, len(points), step))
        return jax.tree.map(lambda leaf: leaf[: len(points)], found)

    if len(starts) == 1:
        with blas_threads_for(width):
            return at(0)
    # One block keeps one core busy; but a large field's keeps them all, and takes much memory.
    with progress.task(f"Predicting at {len(x):,} points"):
        done = side_by_side([partial(at, start) for start in starts], 0 if size >= _STEP else width)
    return _joined(done)
