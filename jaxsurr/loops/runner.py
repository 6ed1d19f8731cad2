"""The loop itself: plan, run and record, and hand back the runs whatever goes wrong."""

import logging
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from typing import Any, Protocol

from tqdm import tqdm

from jaxsurr._jax.progress import task
from jaxsurr.loops.history import History
from jaxsurr.loops.study import Study

Simulator = Callable[[Any], Any]  # of a point (d,); with a space, of a dict

# Not warnings, which a filter can turn into exceptions that would lose the runs.
_log = logging.getLogger("jaxsurr")


class Strategy(Protocol):
    """How a loop chooses its runs."""

    model: Any

    def first(self) -> Any:
        """The first design (q, d)."""

    def next(self, study: Study, left: int) -> Any:
        """At most `left` further points (q, d), or the reason to stop. It leaves `model` up to date."""


class _Runner:
    """Runs a study's planned points, and records each as it finishes."""

    def __init__(self, simulator: Simulator, executor: Executor | None, study: Study, bar: tqdm) -> None:
        self.simulator, self.executor, self.study, self.bar = simulator, executor, study, bar
        self.under_way: dict[Future[Any], list[float]] = {}
        self.first_error: BaseException | None = None
        self.count = 0

    def _record(self, point: list[float], result: object, error: BaseException | None) -> None:
        self.study.record(point, result, error)
        self.first_error, self.count = self.first_error or error, self.count + 1
        self.study.save()
        if failures := sum(run.failure is not None for run in self.study.made):
            self.bar.set_postfix(failed=failures, refresh=False)
        self.bar.update()

    def _collect(self, future: Future[Any]) -> None:
        point, error = self.under_way.pop(future), future.exception()
        # An interrupted worker or a broken pool says nothing about the point, which stays planned.
        if isinstance(error, KeyboardInterrupt | BrokenExecutor):
            raise error
        self._record(point, None if error else future.result(), error)

    def run(self, most: int) -> None:
        """Run up to so many of the planned points."""
        for point in self.study.planned[:most]:
            if self.executor is not None:
                self.under_way[self.executor.submit(self.simulator, self.study.argument(point))] = point
                continue
            try:
                result, error = self.simulator(self.study.argument(point)), None
            except Exception as raised:
                result, error = None, raised
            self._record(point, result, error)
        for future in as_completed(list(self.under_way)):
            self._collect(future)

    def wind_down(self) -> None:
        """Cancel the runs that have not started, and keep what the others give."""
        started = [future for future in self.under_way if not future.cancel()]
        if not all(future.done() for future in started):
            _log.warning("jaxsurr is waiting for the runs under way. Press Ctrl-C to abandon them.")
        try:
            for future in as_completed(started):
                try:
                    self._collect(future)
                except (Exception, KeyboardInterrupt):
                    continue  # the cause of stopping, met again
            self.study.save()
        except (Exception, KeyboardInterrupt) as error:
            _log.warning("jaxsurr stopped recording: %r", error)


def _hopeless(study: Study, left: int) -> bool:
    """Whether the whole first design has failed; or, if given runs took its place, the whole budget."""
    if not study.made or not all(run.failure for run in study.made):
        return False
    return not left or all(run.failure for run in study.runs) or study.round == 0 and len(study.made) > 2


def run_loop(
    strategy: Strategy,
    study: Study,
    simulator: Simulator,
    budget: int,
    executor: Executor | None,
    progress: bool,
) -> History:
    """Follow a strategy until it stops, which it must once the study has made `budget` runs."""
    if not callable(simulator):
        raise TypeError(f"simulator must be a function from one point (d,) to its result; got {simulator!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor; got {executor!r}")
    if not study.planned and all(run.failure for run in study.made):
        study.made = []  # if every run failed, start again: the simulator may have been mended
        study.plan(strategy.first(), 0)
    study.save()

    # This bar stands for those of the fits and proposals within.
    with tqdm(total=budget, initial=len(study.made), unit="run", disable=not progress) as bar, task(None):
        runner = _Runner(simulator, executor, study, bar)
        try:
            while True:
                runner.run(max(budget - len(study.made), 0))
                left = max(budget - len(study.made), 0)
                if _hopeless(study, left):
                    break
                points = strategy.next(study, left)
                if isinstance(points, str):
                    return study.history(points, strategy.model)
                study.plan(points, study.round + 1)
        except (Exception, KeyboardInterrupt) as error:
            runner.wind_down()
            if isinstance(error, Exception) and not runner.count:
                raise
            stopped = f"stopped by {error!r}" if isinstance(error, Exception) else "interrupted"
            trace = error if isinstance(error, Exception) else None
            _log.warning(
                "jaxsurr was %s, and returns the %d runs so far.", stopped, len(study.runs), exc_info=trace
            )
            return study.history(stopped, strategy.model)
    first = study.made[0]
    where = first.x if study.space is None else study.argument(first.x)
    raise RuntimeError(
        f"all {len(study.made)} runs failed. At x = {where}: {first.failure}"
    ) from runner.first_error
