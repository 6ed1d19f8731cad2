"""Sharing the cores among small matrices: a thread for each piece of work, and only one for BLAS in each.

After each call BLAS's idle threads spin, and take the cores on which XLA would build the next matrix.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import jax
from threadpoolctl import ThreadpoolController

from jaxsurr._jax import progress
from jaxsurr._jax.compile import PLATFORM
from jaxsurr._jax.pytree import at_top_level

T = TypeVar("T")

FEW_ROWS = 600  # up to which a factorisation gains less from further threads than the rest loses
_MOST_THREADS = 8

_LOCK, _LIMIT = threading.Lock(), ExitStack()
_HOLDERS: list[None] = []  # the calls, of any thread, that are under the limit
_DEPTH = ContextVar("depth", default=0)  # of pools within pools


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # whose BLAS jaxlib calls

    return ThreadpoolController()


@contextmanager
def blas_threads_for(rows: float) -> Iterator[None]:
    """A scope for work on matrices of so many rows. The last one to end restores the user's setting."""
    if rows > FEW_ROWS:
        yield
        return
    with _LOCK:
        if not _HOLDERS:
            _LIMIT.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _HOLDERS.append(None)
    try:
        yield
    finally:
        with _LOCK:
            _HOLDERS.pop()
            if not _HOLDERS:
                _LIMIT.close()


def _threads_suit(rows: float) -> bool:
    return rows <= FEW_ROWS and _DEPTH.get() <= 1 and at_top_level()


def _runner() -> Callable[[Callable[[], T]], T]:
    """A function that runs a task on another thread with the settings of this one."""
    settings, platform, depth = jax.config.values, PLATFORM.value, _DEPTH.get()

    def run(task: Callable[[], T]) -> T:
        _DEPTH.set(depth + 1)
        with (
            jax.enable_x64(settings["jax_enable_x64"]),
            jax.default_device(settings["jax_default_device"]),
            PLATFORM(platform),
            progress.task(None),
        ):
            return jax.block_until_ready(task())

    return run


def side_by_side(tasks: Sequence[Callable[[], T]], rows: float) -> list[T]:
    """The results of independent tasks on matrices of so many rows: on threads, if small and eager."""
    if len(tasks) < 2 or not _threads_suit(rows):
        return [task() for task in progress.steps(tasks)]
    with blas_threads_for(rows), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        results = pool.map(_runner(), tasks)
        try:
            return [next(results) for _ in progress.steps(tasks)]
        finally:
            pool.shutdown(cancel_futures=True)  # so that an interrupt need not wait for them all


@contextmanager
def meanwhile(task: Callable[[], T], rows: float) -> Iterator[Callable[[], T]]:
    """A function that gives a task's result. If small and eager, a thread begins it before that is called."""
    if not _threads_suit(rows):
        yield task
        return
    with blas_threads_for(rows), ThreadPoolExecutor(1) as pool:
        yield pool.submit(_runner(), task).result
