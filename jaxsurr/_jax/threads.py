"""Keeping BLAS to one thread for small matrices.

After each call its idle threads spin, and take the cores on which XLA would build the next matrix.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_FEW_ROWS = 600  # up to which a factorisation gains less from further threads than the rest loses

_LOCK, _LIMIT = threading.Lock(), ExitStack()
_HOLDERS: list[None] = []  # the calls, of any thread, that are under the limit


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # whose BLAS jaxlib calls

    return ThreadpoolController()


@contextmanager
def blas_threads_for(rows: int) -> Iterator[None]:
    """A scope for work on matrices of so many rows. The last one to end restores the user's setting."""
    if rows > _FEW_ROWS:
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
