"""The loop itself: plan, run and record, and hand back the runs whatever goes wrong."""

import logging
import queue
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from tqdm import tqdm

from jaxsurr import _checks as checks
from jaxsurr._jax.progress import task
from jaxsurr.loops.campaign import Campaign
from jaxsurr.loops.history import History
from jaxsurr.loops.ledger import Ledger, Run
from jaxsurr.loops.proposal import MOST_PENDING

Simulator = Callable[[Any], Any]  # of a point (d,); with a space, of a dict

# Not warnings, which a filter can turn into exceptions that would lose the runs.
_log = logging.getLogger("jaxsurr")

_LOST_WORKER = "KilledWorker", "CommClosedError", "FutureCancelledError"  # Dask's errors
_MISSHAPEN = 3  # results of the wrong form, with no good one, that stop a loop; two, if they differ


class Schedule(NamedTuple):
    """How runs are made."""

    batch: int = 1
    workers: int | None = None
    executor: Executor | None = None
    timeout: float | None = None
    retry: bool = False
    progress: bool = True

    def checked(self) -> "Schedule":
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures.Executor; got {self.executor!r}")
        for name, value in ("batch", self.batch), ("workers", 1 if self.workers is None else self.workers):
            if checks.count(name, value) > MOST_PENDING:
                raise ValueError(f"{name} must be at most {MOST_PENDING:,}; got {value:,}")
        if self.workers and self.batch > 1:
            raise ValueError(
                "pass workers=, to start each run as one ends, or batch=, to wait for all; not both"
            )
        timeout = checks.number("timeout", self.timeout, "float64")
        return self._replace(timeout=None if timeout is None else float(timeout))

    @property
    def at_once(self) -> int:
        """How many runs are made at the same time."""
        return self.workers or self.batch


def _within(seconds: float, simulator: Simulator, point: Any) -> Any:
    """A simulator's result, unless it is late. Its thread is then left behind, which frees the worker."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(simulator(point))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([future], seconds).done:
        raise TimeoutError(f"the run took more than {seconds:g} s")
    return future.result()


def _is_interruption(error: BaseException) -> bool:
    """Whether an error says nothing about the point: Ctrl-C, here or in a solver, or a lost worker."""
    return (
        not isinstance(error, Exception)
        or isinstance(error, BrokenExecutor | CancelledError)
        or type(error).__name__ in _LOST_WORKER
        or getattr(error, "returncode", None) in (-signal.SIGINT, 128 + signal.SIGINT)
    )


class _Hopeless(Exception):
    """No run has succeeded, and none is likely to."""


class _Runner:
    """Makes a campaign's planned runs. The thread that sees one end records it, and starts the next."""

    def __init__(
        self, campaign: Campaign, simulators: Sequence[Simulator], schedule: Schedule, bar: tqdm
    ) -> None:
        self.campaign, self.simulators, self.schedule, self.bar = campaign, simulators, schedule, bar
        self.lock = threading.RLock()
        self.under_way: dict[int, Future[Any]] = {}
        self.events: queue.Queue[int | BaseException] = queue.Queue()  # ids, or causes to stop
        self.unseen: set[int] = set()  # finished runs that the loop has not yet heard of
        self.first_error: BaseException | None = None
        self.stopping, self.count = False, 0

    def _record(self, run: Run, outcome: Callable[[], Any]) -> None:
        try:
            ended = run._replace(asked=True).ended(outcome(), self.campaign.ledger.roles)
        except Exception as error:
            if _is_interruption(error):
                raise
            ended = run._replace(asked=True, failure=f"{type(error).__name__}: {error}")
            self.first_error = self.first_error or error
        with self.lock:
            self.unseen.add(run.id)
            self.count += 1
            self.campaign.change(lambda ledger: ledger.finishing(ended))
            if failures := len(self.campaign.ledger.failed):
                self.bar.set_postfix(failed=failures, refresh=False)
            self.bar.update(self.campaign.ledger.cost([ended]))

    def _ended(self, run: Run, future: Future[Any]) -> None:
        with self.lock:
            try:
                self._record(run, future.result)
                self.events.put(run.id)
            except BaseException as error:
                self.stopping = True
                self.events.put(error)
            del self.under_way[run.id]

    def _call(self, run: Run) -> Any:
        call = self.simulators[run.solver], self.campaign.argument(run)
        return (_within, self.schedule.timeout, *call) if self.schedule.timeout else call

    def _refill(self, _: Future[Any]) -> None:
        try:
            if self.schedule.workers and not _is_misshapen(self.campaign.ledger):
                self._submit()
        except RuntimeError as error:  # of a pool that has been shut down
            self.events.put(error)

    def _submit(self) -> None:
        with self.lock:
            while not self.stopping and len(self.under_way) < (self.schedule.workers or MOST_PENDING):
                runs = [run for run in self.campaign.waiting() if run.id not in self.under_way]
                if not runs:
                    return
                self.campaign.change(lambda ledger, id=runs[0].id: ledger.asking([id]))  # type: ignore[misc]
                future = self.under_way[runs[0].id] = self.schedule.executor.submit(*self._call(runs[0]))  # type: ignore[union-attr]
                future.add_done_callback(partial(self._ended, runs[0]))
                future.add_done_callback(self._refill)

    def _hear(self, block: bool) -> None:
        """Take in what has happened, and with `block` wait until something has."""
        while block or not self.events.empty():
            if isinstance(event := self.events.get(), BaseException):
                raise event
            self.unseen.discard(event)
            block = False

    def run(self) -> str:
        """Go on until the strategy gives a reason to stop."""
        campaign, schedule, reason = self.campaign, self.schedule, None
        if schedule.workers:
            self._submit()
            campaign.strategy.rehearse(campaign.ledger)
        while True:
            with self.lock:
                self._hear(False)
                if _is_misshapen(campaign.ledger):
                    raise _Hopeless
                if schedule.executor is not None:
                    self._submit()
                busy, waiting = len(self.under_way), campaign.waiting()
            if waiting and schedule.executor is None:
                self._record(waiting[0], partial(*self._call(waiting[0])))
                self.unseen.clear()
            elif busy and (reason or busy >= (schedule.workers or 1) or _has_no_success(campaign.ledger)):
                self._hear(True)
            elif _is_hopeless(campaign):
                raise _Hopeless
            elif (reason := campaign.plan(1 if schedule.workers else schedule.batch)) and not busy:
                return reason

    def wind_down(self, interrupted: bool) -> None:
        """Cancel the runs that have not started, and keep what the others give."""
        with self.lock:
            self.stopping, futures = True, list(self.under_way.values())
        # Other executors, such as Dask's, may cancel a run that is under way, and never say that one is.
        tells = isinstance(self.schedule.executor, ThreadPoolExecutor | ProcessPoolExecutor)
        if tells or any(future.running() for future in futures):
            futures = [future for future in futures if not future.cancel()]
        if not all(future.done() for future in futures):
            _log.warning("jaxsurr is waiting for the runs under way. Press Ctrl-C to abandon them.")
        try:
            while self.under_way:
                self.events.get()
                with self.lock:  # which the thread that sent it holds until its run is off the list
                    pass
        except KeyboardInterrupt:
            for future in futures:
                future.cancel()
        # Whatever stopped the loop may also have stopped the solvers, so their failures prove nothing.
        doubtful = self.unseen & set(self.campaign.ledger.failed) if interrupted else ()
        try:
            self.campaign.change(lambda ledger: _taken_back(ledger.retrying(doubtful, remember=False)))
        except Exception as error:
            _log.warning("jaxsurr stopped recording: %r", error)


def _taken_back(ledger: Ledger) -> Ledger:
    return ledger.asking([run.id for run in ledger.pending], False)


def _has_no_success(ledger: Ledger) -> bool:
    return 0 < len(ledger.finished) == len(ledger.failed)


def _is_misshapen(ledger: Ledger) -> bool:
    """Whether the results so far have the wrong form, unlike an error code, which is always the same."""
    if not _has_no_success(ledger):
        return False
    wrong = [ledger.failure(run) for run in ledger.finished if not run.raised and not (run.y and run.failure)]
    return len(wrong) >= _MISSHAPEN or len(set(wrong)) > 1


def _is_hopeless(campaign: Campaign) -> bool:
    """Whether the whole first design has failed; or, if given runs took its place, the whole budget."""
    ledger = campaign.ledger
    first_design = len(ledger.finished) > 2 and not any(run.round for run in ledger.finished)
    return _has_no_success(ledger) and (
        first_design or campaign.strategy.left(ledger) < 1 or all(run.failure for run in ledger.given)
    )


def _opened(campaign: Campaign, retry: bool) -> None:
    """Take up any checkpoint. If all its runs failed, try them again: the simulator may be mended."""
    campaign.read()
    again = campaign.ledger.failed if retry or _has_no_success(campaign.ledger) else []
    campaign.change(lambda ledger: _taken_back(ledger.retrying(again, remember=False)))


def run_loop(campaign: Campaign, simulators: Sequence[Simulator], schedule: Schedule) -> History:
    """Follow a campaign's strategy until it stops, which it must once its budget is spent."""
    if not all(map(callable, simulators)):
        raise TypeError(f"simulator must be a function from one point (d,) to its result; got {simulators!r}")
    _opened(campaign, schedule.retry)
    strategy, spent = campaign.strategy, campaign.ledger.cost(campaign.ledger.finished)
    with ExitStack() as stack:
        if schedule.workers and schedule.executor is None:
            schedule = schedule._replace(executor=(pool := ThreadPoolExecutor(schedule.workers)))
            stack.callback(pool.shutdown, wait=False)
        unit = "run" if len(simulators) == 1 else "cost"
        bar = stack.enter_context(
            tqdm(total=strategy.budget, initial=spent, unit=unit, disable=not schedule.progress)
        )
        stack.enter_context(task(None))  # that bar stands for those of the fits and proposals within
        runner = _Runner(campaign, simulators, schedule, bar)
        try:
            stopped = runner.run()
            history = strategy.history(campaign.ledger, stopped)
            for advice in history.advice:
                _log.warning(advice)
            return history
        except _Hopeless:
            runner.wind_down(False)
        except BaseException as error:
            runner.wind_down(interrupted := _is_interruption(error))
            if isinstance(error, SystemExit) or not (interrupted or runner.count):
                raise
            stopped = "interrupted" if isinstance(error, KeyboardInterrupt) else f"stopped by {error!r}"
            runs, trace = len(campaign.ledger.table().runs), None if interrupted else error
            _log.warning("jaxsurr was %s, and returns the %d runs so far.", stopped, runs, exc_info=trace)
            return History(campaign.ledger, stopped, strategy.model, strategy.space)
    ledger = campaign.ledger
    failed = [run for run in ledger.finished if ledger.failure(run)]
    where = failed[0].x if strategy.space is None else campaign.argument(failed[0])
    raised = RuntimeError(f"all {len(failed)} runs failed. At x = {where}: {ledger.failure(failed[0])}")
    raised.history = History(ledger, "all its runs failed", None, strategy.space)  # type: ignore[attr-defined]
    raise raised from runner.first_error
