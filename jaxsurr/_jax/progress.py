"""A progress bar for eager calls that prove slow. Nested work reports to the bar of the outermost call."""

import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 3.0  # seconds, before a bar appears
_TICK, _LOG_TICK = 0.25, 2.0  # seconds between its updates, and where each one stays in a file


@dataclass
class _Work:
    done: float = 0.0  # the share of the whole
    width: float = 1.0  # the share of the part in hand
    end: float = 1.0  # where that part ends: no work within it counts for more, so the bar never goes back


_CURRENT: ContextVar[_Work | None] = ContextVar("work", default=None)


def _show(title: str, work: _Work, finished: threading.Event, in_logs: bool, patience: float) -> None:
    """Keep a bar moving until the work has finished, even while it is inside one compiled program."""
    start = time.time()
    if patience and finished.wait(patience):
        return
    with warnings.catch_warnings(action="ignore"):  # of a notebook without widgets, which gets text
        from tqdm.auto import tqdm
    timer, meter = "{desc}: {elapsed}", "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(desc=title, total=1, bar_format=timer, disable=False if in_logs else None, leave=False) as bar:
        bar.start_t = start
        while not finished.wait(_LOG_TICK if in_logs and not sys.stderr.isatty() else _TICK):
            bar.n, bar.bar_format = work.done, meter if work.done else timer
            bar.refresh()


@contextmanager
def task(title: str | None, in_logs: bool = False, at_once: bool = False) -> Iterator[None]:
    """Work that gets a bar after `PATIENCE`, unless it has no title or lies within another task.

    The bar goes to a terminal or a notebook; and with `in_logs`, wherever standard error leads.
    """
    if _CURRENT.get() is not None:
        yield
        return
    work, finished = _Work(), threading.Event()
    shown = title, work, finished, in_logs, 0 if at_once else PATIENCE
    watcher, token = threading.Thread(target=_show, args=shown, daemon=True), _CURRENT.set(work)
    if title:
        watcher.start()
    try:
        yield
    finally:
        finished.set()
        _CURRENT.reset(token)
        if title:
            watcher.join()


@contextmanager
def part(share: float) -> Iterator[None]:
    """Work that makes up this share of the part in hand."""
    work = _CURRENT.get() or _Work()
    width, end = work.width, work.end
    work.width, work.end = share * width, min(work.done + share * width, end)
    try:
        yield
    finally:
        work.done, work.width, work.end = work.end, width, end


def advance(share: float) -> None:
    """Count this share of the part in hand as done."""
    work = _CURRENT.get() or _Work()
    work.done = min(work.done + share * work.width, work.end)


def steps(items: Sequence[T]) -> Iterator[T]:
    """Items that are equal parts of the part in hand."""
    for item in items:
        with part(1 / len(items)):
            yield item
