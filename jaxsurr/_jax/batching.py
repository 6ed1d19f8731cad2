"""Applying a function to many independent rows: in bounded memory, and on many devices."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxsurr._jax.compile import by_platform
from jaxsurr._jax.pytree import PyTree, is_concrete, pick

T = TypeVar("T")

_SYMBOLIC_CHUNK = 32  # rows: the least that an exported program computes
AT_ONCE = 2**25  # numbers that the rows of one batch may hold on an accelerator


def row_count(rows: PyTree) -> int:
    """The length of the arrays in a pytree of rows."""
    return jax.tree.leaves(rows)[0].shape[0]


def _filled(rows: PyTree, count: int) -> PyTree:
    """A pytree of rows with its last one repeated until there are `count`."""
    return jax.tree.map(
        lambda leaf: jnp.pad(leaf, [(0, count - len(leaf))] + [(0, 0)] * (leaf.ndim - 1), mode="edge"), rows
    )


def _in_symbolic_chunks(function: Callable[[PyTree], T], rows: PyTree, size: int) -> T:
    """`in_chunks` for a count that `jax.export` leaves open. The function sees only chunks of known size."""
    total = row_count(rows)
    places = jnp.arange((total + size - 1) // size)[:, None] * size + np.arange(size)[None]
    results = lax.map(jax.checkpoint(function), pick(rows, jnp.minimum(places, total - 1)))
    return jax.tree.map(lambda leaf: leaf[jnp.divmod(jnp.arange(total), size)], results)


def in_chunks(function: Callable[[PyTree], T], rows: PyTree, size: int) -> T:
    """`function(rows)` for a function of independent rows, with about `size` rows in memory at a time."""
    total = row_count(rows)
    if jax.export.is_symbolic_dim(total):
        return _in_symbolic_chunks(function, rows, min(size, _SYMBOLIC_CHUNK))
    if total <= size:
        return function(rows)
    count = -(-total // size)
    size = -(-total // count)
    chunks = jax.tree.map(
        lambda leaf: leaf.reshape(count, size, *leaf.shape[1:]), _filled(rows, count * size)
    )
    results = lax.map(jax.checkpoint(function), chunks)
    return jax.tree.map(lambda leaf: leaf.reshape(count * size, *leaf.shape[2:])[:total], results)


def map_rows(function: Callable[[PyTree], T], rows: PyTree) -> T:
    """`lax.map`, with no loop to compile for a single row."""
    if row_count(rows) > 1:
        return lax.map(function, rows)
    return jax.tree.map(lambda leaf: leaf[None], function(pick(rows, 0)))


def map_in_batches(function: Callable[[PyTree], T], rows: PyTree, width: int, on_cpu: int = 1) -> T:
    """A function of one row, which holds about `width` numbers in memory, applied to each.

    An accelerator takes as many rows under `vmap` as fit in its share of memory. A CPU takes `on_cpu` at a
    time, since it gains little from a batch, and loses its cache.
    """
    function = jax.jit(function)  # traced once for both platforms

    def in_batches(size: int) -> Callable[[PyTree], T]:
        if size == 1:
            return partial(map_rows, function)
        return partial(in_chunks, jax.vmap(function), size=size)

    return by_platform(in_batches(on_cpu), in_batches(max(AT_ONCE // width, 1)), rows)


def shard_rows(function: Callable[[PyTree, PyTree], T], shared: PyTree, rows: PyTree, mesh: Mesh | None) -> T:
    """`function(shared, rows)`, with the rows divided among the devices of a mesh. All get every result."""
    total = row_count(rows)
    if mesh is None or not total:
        return function(shared, rows)
    # Within `jax.set_mesh`, the mesh must be the one that is set. Elsewhere its axes must not be explicit.
    mesh = Mesh(mesh.devices.ravel(), ("rows",)) if jax.sharding.get_abstract_mesh().empty else mesh
    axes, share = mesh.axis_names, -(-total // mesh.size)

    def on_device(shared: PyTree, rows: PyTree) -> T:
        first = share * lax.axis_index(axes)
        own = jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, first, share), rows)
        return lax.all_gather(function(shared, own), axes, tiled=True)

    sharded = jax.shard_map(
        on_device, mesh=mesh, in_specs=PartitionSpec(), out_specs=PartitionSpec(), check_vma=False
    )
    results = sharded(shared, _filled(rows, share * mesh.size))
    return jax.tree.map(lambda leaf: leaf[:total], results)


def check_mesh(mesh: object) -> None:
    """Refuse a user's `mesh` argument that is neither a mesh nor None."""
    if not isinstance(mesh, Mesh | None):
        raise TypeError(f"mesh must be a jax.sharding.Mesh, as from jax.make_mesh; got {mesh!r}")


def on_mesh(function: Callable[..., T], mesh: Mesh | None, *arguments: Any) -> T:
    """`function(*arguments, mesh)`, whose results, if they can be read, become each process's own arrays."""
    check_mesh(mesh)
    results = function(*arguments, mesh)
    if mesh is None or not is_concrete(results):
        return results
    return jax.device_put(jax.tree.map(np.asarray, results))
