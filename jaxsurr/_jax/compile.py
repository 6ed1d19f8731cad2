"""How the package's functions meet XLA's CPU back end: sooner compiled, and batched without stalling."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import jax
from jax import lax
from jax.custom_batching import custom_vmap

from jaxsurr._jax.pytree import Record, is_eager

T = TypeVar("T")

# A fit is hundreds of small loops, which these options compile in under half the time.
OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ <= (0, 10, 2):  # later versions lack this option
    OPTIONS["xla_cpu_use_fusion_emitters"] = False


def jit(*static: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` with `static` arguments, and with `OPTIONS` where it is outermost, as JAX requires.

    Records among the positional arguments lose their labels, which would each cause a compilation.
    """

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        nested = jax.jit(function, static_argnames=static)
        outermost = jax.jit(function, static_argnames=static, compiler_options=OPTIONS)

        @wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            arguments = tuple(each.unlabelled() if isinstance(each, Record) else each for each in arguments)
            eager = jax.default_backend() == "cpu" and is_eager(arguments, named)
            return (outermost if eager else nested)(*arguments, **named)

        return call

    return decorate


def one_at_a_time(function: Callable[..., T]) -> Callable[..., T]:
    """A function that `vmap` turns into a loop on a CPU. No derivative may pass through it.

    A batched search waits for its slowest member and takes both sides of every branch. And jaxlib's
    batched LAPACK calls wait for the threads on which they run, so that as many as there are cores
    can wait for one another for ever.
    """
    looped: Any = custom_vmap(function)

    @looped.def_vmap
    def rule(_: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        leaves, tree = jax.tree.flatten(arguments)
        flags = jax.tree.leaves(batched)

        def on(each: Callable[..., Any]) -> Callable[[list[Any]], Any]:
            return lambda row: each(
                *jax.tree.unflatten(tree, [v if r is None else r for r, v in zip(row, leaves, strict=True)])
            )

        result = lax.platform_dependent(
            [leaf if flag else None for leaf, flag in zip(leaves, flags, strict=True)],
            cpu=lambda rows: lax.map(on(looped), rows),
            default=jax.vmap(on(function)),
        )
        return result, jax.tree.map(lambda _: True, result)

    return looped
