"""Runs in parallel, and what may befall them: interruptions, lost workers, outages and time limits."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import close
from scipy.spatial.distance import pdist
from simulators import bowl, crashing_bowl

import jaxsurr as js

SQUARE = [(0, 1)] * 2
QUICK = {"key": jax.random.key(0), "fit": js.kriging.fit, "progress": False}


def minimize(simulator, budget=12, **options):
    return js.minimize(simulator, SQUARE, budget, **QUICK | options)


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """Even in a background job, which starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def by_turn(behaviours):
    """A bowl that does something else at some of its calls."""
    turns = itertools.count()
    return lambda x: behaviours.get(next(turns), bowl)(x)


def raising(error):
    def simulator(x):
        raise error

    return simulator


def test_free_workers_go_on_while_one_run_is_slow():
    others, running, most = threading.Semaphore(0), set(), []

    def slow(x):
        assert all(others.acquire(timeout=100) for _ in range(13))
        return bowl(x)

    def counted(x, inner=by_turn({0: slow})):  # noqa: B008
        running.add(x.tobytes())
        most.append(len(running))
        value = inner(x)
        running.remove(x.tobytes())
        others.release()
        return value

    result = minimize(counted, 14, workers=3)
    assert not result.failures and len(result.y) == 14 and 0 in result.ids[-2:] and max(most) <= 3
    assert result.best_y < 1e-2 and pdist(result.x).min() > 0


def check_pool(executor):
    for options, rounds in ({"batch": 4}, [8, 4, 4, 2]), ({"workers": 2}, [8] + [1] * 10):
        result = js.explore(
            crashing_bowl, SQUARE, 18, initial=8, executor=executor, timeout=100, **QUICK | options
        )
        assert np.bincount(result.round).tolist() == rounds and "diverged" in str(result.failures)
        close(result.y[result.feasible], bowl(result.x[result.feasible].T), 1e-14)


@pytest.mark.slow
def test_a_process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        check_pool(executor)


@pytest.mark.slow
def test_a_local_dask_cluster_keeps_the_runs_under_way_at_ctrl_c():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as client:
        check_pool(client.get_executor(pure=False))
        parent = os.getpid()

        def interrupting(x):
            time.sleep(0.3)
            if x[0] < 0.5:
                os.kill(parent, signal.SIGINT)
            time.sleep(0.7)
            return 1.0

        result = minimize(
            interrupting, initial=[[0.1, 0.1], [0.9, 0.9]], executor=client.get_executor(pure=False)
        )
    assert result.stopped == "interrupted" and result.y.tolist() == [1, 1]


def test_batches_do_not_depend_on_the_order_in_which_runs_finish():
    def jittery(x):
        time.sleep(0.05 * x[1])
        return bowl(x)

    with ThreadPoolExecutor(4) as pool:
        parallel, serial = minimize(jittery, 16, batch=4, executor=pool), minimize(bowl, 16, batch=4)
    assert parallel.ids.tolist() != serial.ids.tolist()
    close(parallel.x[parallel.ids.argsort()], serial.x, 0)


@pytest.mark.parametrize("workers", [None, 1])
def test_a_late_run_fails_and_the_loop_goes_on(workers):
    released = threading.Event()
    result = minimize(by_turn({1: lambda x: released.wait()}), 6, timeout=0.5, workers=workers)
    released.set()
    assert result.failures == {1: "TimeoutError: the run took more than 0.5 s"} and len(result.y) == 6


class KilledWorker(Exception):
    pass


@pytest.mark.parametrize("error", [KilledWorker(), subprocess.CalledProcessError(-signal.SIGINT, "solver")])
def test_a_run_that_was_cut_off_stays_planned(error, tmp_path):
    cut = minimize(by_turn({2: raising(error)}), workers=1, checkpoint=tmp_path / "runs")
    assert len(cut.y) == 2 and not cut.failures and type(error).__name__ in cut.stopped
    close(minimize(bowl, 6, checkpoint=tmp_path / "runs").x, minimize(bowl, 6, initial=6).x, 0)


def test_solvers_that_die_of_the_same_ctrl_c_have_not_failed(tmp_path):
    def dying(x):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        raise RuntimeError("the solver wrote no output")

    cut = minimize(by_turn({3: dying}), workers=1, checkpoint=tmp_path / "runs")
    assert (
        cut.stopped == "interrupted"
        and not cut.failures
        and not js.read_checkpoint(tmp_path / "runs").failures
    )


def test_a_pool_that_is_shut_down_ends_the_loop():
    pool = ThreadPoolExecutor(1)

    def closing(x):
        time.sleep(0.2)
        pool.shutdown(wait=False, cancel_futures=True)
        return 1.0

    result = minimize(by_turn({1: closing}), executor=pool)
    assert len(result.y) == 2 and not result.failures and "stopped by" in result.stopped


def test_an_outage_counts_for_nothing(tmp_path):
    outage = dict.fromkeys(range(7, 13), raising(OSError("no licence")))
    result = minimize(by_turn(outage), 20)
    assert not result.failures and len(result.y) == result.cost == 20

    assert len(minimize(by_turn(outage), 13, checkpoint=tmp_path / "runs").failures) == 6
    assert len(minimize(bowl, 13, checkpoint=tmp_path / "runs").failures) == 6
    result = minimize(bowl, 13, checkpoint=tmp_path / "runs", retry=True)
    assert not result.failures and len(result.y) == 13


def test_failures_in_a_row_that_are_real_cost_one_more_run():
    points, calls = np.c_[[0.1, 0.75, 0.8, 0.85, 0.9, 0.95, 0.2, 0.3], np.linspace(0.3, 1, 8)], []
    result = minimize(lambda x: calls.append(x) or crashing_bowl(x), 12, initial=points)
    assert len(calls) == 12 and len(result.y) == 11 and len(result.failures) >= 5


def test_an_error_code_first_is_one_failed_run():
    result = js.explore(
        by_turn({0: lambda x: -1} | dict.fromkeys(range(1, 8), lambda x: x)), SQUARE, 8, initial=8, **QUICK
    )
    assert result.failures == {0: "returned [-1.0], which is 1 numbers instead of 2"}
    close(result.y[1:], result.x[1:], 0)


@pytest.mark.parametrize(("returned", "calls"), [(lambda x: x, 2), (lambda x: "converged", 3)])
def test_results_of_the_wrong_form_stop_the_loop_and_are_kept(returned, calls, tmp_path):
    with pytest.raises(RuntimeError, match=f"all {calls} runs failed") as raised:
        minimize(returned, checkpoint=tmp_path / "runs")
    kept = raised.value.history
    assert kept.failures == js.read_checkpoint(tmp_path / "runs").failures
    assert repr(np.asarray(returned(kept.x[0])).tolist()) in kept.failures[0]
    if calls == 2:  # and they count, once the second number is declared
        mended = minimize(raising(KeyboardInterrupt()), constraints=1, checkpoint=tmp_path / "runs")
        close(np.c_[mended.y, mended.constraints], kept.x, 0)


PROGRAM = """
import sys, time, jax, numpy as np, jaxsurr as js, simulators
jax.config.update("jax_enable_x64", True)
def simulator(x):
    sys.stdout.write(f"{x[0]} {x[1]}\\n")
    time.sleep(0.1 + 0.5 * x[1])
    return simulators.bowl(x)
js.explore(
    simulator, [(0, 1)] * 2, 38, key=jax.random.key(0), initial=8, workers=3, fit=js.linear.fit,
    checkpoint=sys.argv[1], progress=False,
)
"""


@pytest.mark.slow
def test_kills_and_interruptions_at_random_moments_lose_and_repeat_nothing(tmp_path):
    rng, path, finished = np.random.default_rng(0), tmp_path / "runs", []
    for stop in [signal.SIGKILL, signal.SIGINT] * 3 + [None]:
        command = [sys.executable, "-u", "-c", PROGRAM, path]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]
        ) as process:
            lines = [process.stdout.readline() for _ in range(rng.integers(1, 6))]
            if stop:
                time.sleep(rng.uniform(0, 0.5))
                process.send_signal(stop)
            started = [tuple(map(float, line.split())) for line in lines + process.stdout.readlines() if line]
        history = js.read_checkpoint(path)
        stored = list(map(tuple, history.x.tolist()))
        assert (
            stored[: len(finished)] == finished and not set(started) & set(finished) and not history.failures
        )
        # A kill may cut off the three runs under way. An interruption waits for them.
        assert len(set(started) - set(stored)) <= (3 if stop == signal.SIGKILL else 0)
        finished = stored
    assert len(set(finished)) == len(finished) == 38 and process.returncode == 0
