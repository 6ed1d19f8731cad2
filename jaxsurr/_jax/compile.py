"""How the package's functions meet XLA: soon compiled, shaped for the platform, and safe to batch."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxsurr._jax.pytree import PyTree, Record, at_top_level, is_eager

T = TypeVar("T")

# A fit is hundreds of small loops, which these options compile in under half the time.
OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ <= (0, 10, 2):  # later versions lack this option
    OPTIONS["xla_cpu_use_fusion_emitters"] = False

# A GPU's matrix products go to its own library, and no time is spent on trying out others.
_GPU_OPTIONS = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_autotune_level": 0}

# The platform that is compiled for, where an eager call knows it. JAX's caches tell its values apart.
PLATFORM: Any = jax.make_user_context(None)

EXPORT = "export"  # its value while a predictor is traced for a runtime that has no linear solvers

_SMALL = 256  # rows, up to which a program that runs once takes longer to optimise than to run


def platform_of(*trees: PyTree) -> str:
    """The platform on which an eager call with these arguments runs."""
    if PLATFORM.value or jax.default_backend() == "cpu":  # which is the default only if there is no other
        return PLATFORM.value or "cpu"
    held = [leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, Array)]
    return next(iter((held[0] if held else jax.device_put(0)).devices())).platform


def by_platform(on_cpu: Callable[..., T], elsewhere: Callable[..., T], *arguments: PyTree) -> T:
    """One of two ways to the same result. Under a caller's `jit` both are traced, and lowering chooses."""
    if PLATFORM.value is None:
        return lax.platform_dependent(*arguments, cpu=on_cpu, default=elsewhere)
    return (on_cpu if PLATFORM.value == "cpu" else elsewhere)(*arguments)


def without_labels(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Arguments whose records have lost their labels, which would each cause a compilation."""
    return tuple(each.unlabelled() if isinstance(each, Record) else each for each in arguments)


def jit(*static: str, once: bool = False) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` with `static` arguments, and with `OPTIONS` where it is outermost, as JAX requires.

    A program that runs only `once` for a user's call is not optimised at all while its arrays are small.
    """

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        plain, on_gpu, optimised, unoptimised = (
            jax.jit(function, static_argnames=static, compiler_options=options)
            for options in (None, _GPU_OPTIONS, OPTIONS, OPTIONS | {"xla_backend_optimization_level": 0})
        )

        @wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            arguments = without_labels(arguments)
            if not is_eager(arguments, named):
                return plain(*arguments, **named)
            platform = platform_of(arguments)
            small = once and all(
                max(np.shape(leaf), default=0) <= _SMALL for leaf in jax.tree.leaves(arguments)
            )
            program = {"cpu": unoptimised if small else optimised, "gpu": on_gpu}.get(platform, plain)
            with PLATFORM(platform):
                return program(*arguments, **named)

        return call

    return decorate


def with_constants(function: Callable[[Any], T], argument: jax.ShapeDtypeStruct) -> Callable[[Any], T]:
    """`jax.jit`, but an eager call on a CPU does not repeat the work on what the function closes over.

    Later versions of JAX pass large constants as arguments, which XLA cannot fold. An export holds them.
    """
    plain = jax.jit(function)

    @cache
    def eager() -> Callable[[Any], T]:
        if jax.default_backend() == "cpu" and jax.sharding.get_abstract_mesh().empty:  # an export keeps it
            with suppress(NotImplementedError, ValueError):  # a user's callback or foreign function
                return jax.jit(jax.export.export(plain)(argument).call)
        return plain

    return lambda x: (eager() if at_top_level() else plain)(x)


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
