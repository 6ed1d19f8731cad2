"""Work made of several small programs: joined by Python in an eager call, and into one under `jit`.

XLA compiles a nested `jit` again in every program that holds it. Called from Python it is compiled once,
whoever needs it, and not at all on a branch that is not taken. Between the programs, a staged function keeps
to these loops and to the `namespace` of its arrays, since each eager JAX operation is a compilation.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax

from jaxsurr._jax import batching, progress
from jaxsurr._jax.compile import one_at_a_time, without_labels
from jaxsurr._jax.pytree import PyTree, is_concrete, is_eager, namespace, on_host
from jaxsurr._jax.threads import side_by_side

T = TypeVar("T")
S = TypeVar("S")


def staged(*static: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """A function that an eager call runs in Python, and that is otherwise `jax.jit`."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        whole = jax.jit(function, static_argnames=static)

        @wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            return (function if is_eager(arguments, named) else whole)(*without_labels(arguments), **named)

        return call

    return decorate


def stack(trees: list[T]) -> T:
    """Pytrees of one shape as one, with a new first axis."""
    xp = namespace(trees)
    return jax.tree.map(lambda *leaves: xp.stack(leaves), *trees)


def row(tree: T, index: int | Array) -> T:
    """Entry `index` of every array in a pytree."""
    xp = namespace(tree, index)
    return jax.tree.map(lambda leaf: xp.asarray(leaf)[on_host(index)], tree)


def with_rows(tree: T, indices: Array, rows: T) -> T:
    """A pytree with `rows` in place of its entries at `indices`."""
    xp, own = namespace(tree, indices, rows), np.arange(count := batching.row_count(tree))
    matches = own[:, None] == indices[None]
    source = xp.where(matches.any(1), count + matches.argmax(1), own)
    return jax.tree.map(lambda *leaves: xp.concatenate(leaves)[source], tree, rows)


def scan(step: Callable[[S, PyTree], tuple[S, T]], state: S, rows: PyTree) -> tuple[S, T]:
    """`lax.scan`."""
    if not is_eager(state, rows):
        return lax.scan(step, state, rows)
    rows, results = on_host(rows), []
    for index in progress.steps(range(batching.row_count(rows))):
        state, result = step(state, row(rows, index))
        results.append(on_host(result))
    return state, stack(results)


def transposable(results: T) -> T:
    """A scan's results behind a barrier: jax 0.10 cannot transpose a cotangent that is a symbolic zero."""
    return results if is_concrete(results) else jax.tree.map(lax.optimization_barrier, results)


def each(function: Callable[[PyTree], T], rows: PyTree, size: float = np.inf) -> T:
    """`lax.map`. Given the `size` of the function's matrices, an eager call may work `side_by_side`."""
    if not is_eager(rows):
        return transposable(batching.map_rows(function, rows))
    rows = on_host(rows)

    def turn(index: int) -> T:
        return on_host(function(row(rows, index)))

    return stack(side_by_side([partial(turn, index) for index in range(batching.row_count(rows))], size))


def each_index(function: Callable[[Array], T], indices: Array, size: float = np.inf) -> T:
    """`each`, for whole numbers that may repeat."""
    if not is_eager(indices):
        return each(function, indices)
    distinct, places = np.unique(indices, return_inverse=True)
    return jax.tree.map(lambda leaf: leaf[places], each(function, distinct, size))


def cond(condition: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """`lax.cond`."""
    if not is_concrete(condition):
        return lax.cond(condition, if_true, if_false)
    return if_true() if condition else if_false()


def while_loop(goes_on: Callable[[S], Array], turn: Callable[[S], S], state: S) -> S:
    """`lax.while_loop`."""
    while is_eager(state):
        if not goes_on(state):
            return state
        state = turn(state)
    return lax.while_loop(goes_on, turn, state)


def search(function: Callable[..., T], *arguments: PyTree) -> T:
    """`function(*arguments)`, through which no derivative passes, and which a CPU does not batch."""
    if is_eager(arguments):
        return function(*arguments)
    return one_at_a_time(lambda *each: function(*each))(*lax.stop_gradient(arguments))
