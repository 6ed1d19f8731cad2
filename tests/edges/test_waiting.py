"""What shortens the wait, and what shows it: `js.setup` and the progress bar."""

import os
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import jaxsurr as js
from jaxsurr._jax import progress
from jaxsurr._jax.threads import blas_threads_for, meanwhile, side_by_side


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache folder on Linux alone")
@pytest.mark.parametrize("folder", ["jaxsurr/jax", "own"])
def test_setup_turns_on_float64_and_keeps_programs_in_the_user_s_folder(folder, tmp_path):
    settings = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    settings["XDG_CACHE_HOME"] = str(tmp_path)
    if folder == "own":
        settings["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path / folder)
    program = """
import jax.numpy as jnp, jaxsurr as js
jnp.ones(2)
js.setup()
assert jnp.cos(1.0).dtype == "float64"
"""
    subprocess.run([sys.executable, "-c", program], env=settings, check=True)
    assert {path.parent for path in tmp_path.rglob("*cos*")} == {tmp_path / folder}


def test_nested_work_adds_up_on_one_bar_and_quick_work_has_none(capsys, monkeypatch):
    with progress.task("Quick", in_logs=True):
        pass
    assert capsys.readouterr().err == ""

    shown = threading.Event()
    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    monkeypatch.setattr(sys.stderr, "write", lambda text: "Outer:  75%" in text and shown.set())
    with progress.task("Outer", in_logs=True):
        progress.advance(0.5)
        with progress.part(0.5), progress.task("Inner", in_logs=True):
            progress.advance(0.5)
            assert shown.wait(60)


def test_work_that_was_given_no_share_stays_within_its_part():
    with progress.task(None):
        work, seen = progress._CURRENT.get(), []
        with progress.part(0.5):
            progress.advance(0.5)
            seen += [work.done for _ in progress.steps(range(4))]
            progress.advance(1.0)
            seen.append(work.done)
        seen += [work.done for _ in progress.steps(range(4))]
    assert seen == [0.25, 0.375, 0.5, 0.5, 0.5, 0.5, 0.75, 1.0, 1.0]


@pytest.mark.slow
def test_the_bar_is_a_widget_in_a_notebook():
    source = """
import numpy as np, jaxsurr as js
js.setup()
js._jax.progress.PATIENCE = 0.01
js.kriging.fit(np.linspace(0, 1, 9), np.arange(9.0) ** 2).status.message
"""
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    nbclient.NotebookClient(notebook).execute()
    outputs = notebook.cells[0].outputs
    assert any("application/vnd.jupyter.widget-view+json" in each.get("data", {}) for each in outputs)


def test_the_user_s_blas_threads_come_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        with blas_threads_for(10):
            with blas_threads_for(10):
                pass
            assert threads() == {1}
        assert threads() == before


def test_tasks_side_by_side_keep_their_order_the_caller_s_settings_and_their_errors():
    def where():
        return threading.get_ident(), jax.config.jax_enable_x64

    with jax.enable_x64(False):
        (thread, x64), inner = side_by_side([where, lambda: side_by_side([where] * 2, 0)], 0)
    assert thread != threading.get_ident() and not x64 and len(inner) == 2
    assert side_by_side([where] * 2, 5000) == [where()] * 2
    with pytest.raises(ZeroDivisionError):
        side_by_side([where, lambda: 1 / 0], 0)


def test_a_small_task_begins_meanwhile_and_a_large_one_only_when_asked():
    begun = threading.Event()
    with meanwhile(begun.set, 5000):
        pass
    assert not begun.is_set()
    with meanwhile(begun.set, 0), meanwhile(threading.get_ident, 5000) as here:
        assert begun.wait(60) and here() == threading.get_ident()
    with meanwhile(lambda: 1 / 0, 0) as result, pytest.raises(ZeroDivisionError):
        result()


def test_a_fit_is_the_same_without_threads(monkeypatch):
    x = np.random.default_rng(0).random((30, 2))
    y = np.sin(5 * x[:, 0]) + x[:, 1] ** 2
    wild = y + 50 * (np.arange(30) == 7)
    threaded = [js.fit(x, each) for each in (y, wild)]
    monkeypatch.setattr("jaxsurr._jax.threads._threads_suit", lambda rows: False)
    assert threaded[1].outliers == [7]
    for model, each in zip(threaded, (y, wild), strict=True):
        np.testing.assert_array_equal(js.predict(js.fit(x, each), x / 2).var, js.predict(model, x / 2).var)
