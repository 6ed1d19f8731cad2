"""The loops: what they find, and that they lose no run. Most use plain kriging, which compiles sooner."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, base_function, branin, close, error
from simulators import bowl, crashing_bowl

import jaxsurr as js
from jaxsurr.loops import checkpoint

SQUARE, KEY = [(0, 1)] * 2, jax.random.key(0)
QUICK = {"key": KEY, "fit": js.kriging.fit, "progress": False}


def minimize(simulator=bowl, budget=12, bounds=SQUARE, **options):
    return js.minimize(simulator, bounds, budget, **QUICK | options)


def counted(simulator, interrupt_at=None):
    """The simulator, and a list of the points at which it finished."""
    calls = []

    def wrapped(x):
        if len(calls) == interrupt_at:
            raise KeyboardInterrupt
        calls.append(x.copy())
        return simulator(x)

    return wrapped, calls


@pytest.mark.slow
def test_minimize_finds_a_minimum_of_branin_with_few_compilations(compilations, capsys):
    result = js.minimize(lambda x: branin(x[None]), SQUARE, 30, key=KEY)
    assert result.best_y - 5 / (4 * np.pi) < 1e-3 and result.stopped == "spent its budget"
    assert len(compilations) < 30 and "30/30" in capsys.readouterr().err
    close(result.y, branin(result.x), 1e-14)
    close(branin(result.best_x[None])[0], result.y.min(), 1e-14)
    close(result.model.x, result.x)
    assert js.loo(result.model).mean.shape == (30,) and "lowest y 0.39" in str(result)


@pytest.mark.long
def test_minimize_meets_a_constraint():
    result = js.minimize(
        lambda x: (bowl(x), 1.2 - x.sum()), SQUARE, 25, key=KEY, constraints=1, progress=False
    )
    assert result.best_x.sum() >= 1.2 and 0 <= result.best_y - 0.06 < 1e-3
    close(result.constraints, 1.2 - result.x.sum(1, keepdims=True))


@pytest.mark.slow
def test_explore_stops_at_the_target_error_from_existing_runs():
    simulator, calls = counted(lambda x: base_function(x[None]))
    table = pd.DataFrame(X[:8], columns=["span", "chord"])
    result = js.explore(simulator, SQUARE, 30, key=KEY, target_error=1e-3, x=table, y=Y[:8], progress=False)
    assert result.stopped == "reached the target error" and len(result.x) == 8 + len(calls) < 38
    close(result.x[:8], X[:8], 0)
    mean = js.predict_mean(result.model, pd.DataFrame({"chord": X_NEW[:, 1], "span": X_NEW[:, 0]}))
    assert error(mean, base_function(X_NEW)) * base_function(X_NEW).std() < 1e-3


@pytest.mark.parametrize("loop", [js.explore, js.minimize])
def test_failed_runs_are_recorded_and_avoided(loop):
    result = loop(crashing_bowl, SQUARE, 35, initial=10, **QUICK)
    failed = (result.x[:, 0] > 0.7) | (result.x[:, 1] < 0.25)
    assert sorted(result.failures) == np.flatnonzero(failed).tolist() and np.isnan(result.y[failed]).all()
    assert set(result.failures.values()) == {"FloatingPointError: the solver diverged", "returned nan"}
    assert failed[10:].mean() < 0.4  # by chance it would be 0.48, and an unsteered search keeps returning
    assert loop is js.explore or result.best_y < 1e-4


def test_a_first_design_that_fails_shows_the_error_and_can_be_run_again(tmp_path):
    with pytest.raises(RuntimeError, match="all 6 runs.*ZeroDivisionError") as raised:
        minimize(lambda x: 1 // 0, checkpoint=tmp_path / "runs")
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert not minimize(checkpoint=tmp_path / "runs").failures
    with pytest.raises(RuntimeError, match="2 numbers instead of 1"):
        minimize(lambda x: x)
    with pytest.raises(RuntimeError, match="all 2 runs failed.*returned None"):
        minimize(lambda x: None, 2, x=X, y=Y)


@pytest.mark.parametrize("interrupt_at", [0, 3, 9])
def test_ctrl_c_hands_back_the_runs_and_the_same_call_resumes(tmp_path, interrupt_at):
    simulator, calls = counted(bowl, interrupt_at)
    cut = minimize(simulator, checkpoint=tmp_path / "runs")
    assert cut.stopped == "interrupted" and np.array_equal(cut.x, np.reshape(calls, (-1, 2)))
    simulator, later = counted(bowl)
    whole = minimize(simulator, checkpoint=tmp_path / "runs")
    close(whole.x, calls + later, 0)
    close(whole.x, minimize().x, 0)
    assert minimize(simulator, checkpoint=tmp_path / "runs").model is not None and len(calls + later) == 12
    assert len(minimize(simulator, 14, checkpoint=tmp_path / "runs").x) == len(calls + later) == 14


def test_an_error_in_fitting_hands_back_the_runs(caplog):
    def fit(x, y):
        if len(x) == 8:
            raise MemoryError("no room")
        return js.kriging.fit(x, y)

    result = minimize(fit=fit)
    assert len(result.x) == 8 and "no room" in result.stopped and "no room" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        {"bounds": [(0, 1), (0, 2)]},
        {"key": jax.random.key(1)},
        {"label": "fine mesh"},
        {"constraints": 1},
        {"x": X, "y": Y},
    ],
    ids=lambda change: next(iter(change)),
)
def test_the_checkpoint_of_another_problem_is_refused(tmp_path, change):
    path = tmp_path / "runs"
    minimize(budget=6, checkpoint=path)
    before, (simulator, calls) = path.read_bytes(), counted(bowl)
    with pytest.raises(ValueError, match="another problem"):
        minimize(simulator, checkpoint=path, **change)
    assert path.read_bytes() == before and not calls


def test_files_that_are_not_ours_to_write_are_left_alone(tmp_path):
    path = tmp_path / "runs"
    minimize(budget=6, checkpoint=path)
    whole = path.read_text()
    newer = json.dumps(json.loads(whole) | {"version": 99})
    for contents, message in [
        (whole[:-40], "damaged"),
        ("x,y\n1,2", "not a jaxsurr"),
        ("[]", "not a"),
        (newer, "newer"),
    ]:
        path.write_text(contents)
        with pytest.raises(ValueError, match=message):
            minimize(checkpoint=path)
        assert path.read_text() == contents

    path.write_text(whole)
    result = minimize(lambda x: path.write_text("another loop's runs"), checkpoint=path)
    assert (
        len(result.x) == 7
        and "another program" in result.stopped
        and path.read_text() == "another loop's runs"
    )


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    path = tmp_path / "runs"
    path.write_bytes((Path(__file__).parents[1] / "fixtures" / "checkpoints-1/minimize.json").read_bytes())
    stored, (simulator, calls) = js.read_checkpoint(path), counted(crashing_bowl)
    result = minimize(simulator, 8, checkpoint=path)
    assert len(stored.x) == len(calls) == 4 and stored.failures
    close(result.x[:4], stored.x, 0)
    close(stored.y[stored.feasible], bowl(stored.x[stored.feasible].T))


def test_an_older_checkpoint_is_upgraded_before_its_problem_is_compared(tmp_path, monkeypatch):
    path = tmp_path / "runs"
    minimize(bowl, 6, checkpoint=path)
    old = json.loads(path.read_text())
    del old["problem"]["label"]
    path.write_text(json.dumps(old))
    upgrades = [*checkpoint.UPGRADES, lambda whole: whole | {"problem": whole["problem"] | {"label": ""}}]
    monkeypatch.setattr(checkpoint, "UPGRADES", upgrades)
    simulator, calls = counted(bowl)
    assert len(minimize(simulator, 7, checkpoint=path).x) == 7 and len(calls) == 1
    assert json.loads(path.read_text())["version"] == old["version"] + 1
    for version, cause in (0, "damaged"), ("1", "damaged"), (old["version"] + 2, "newer"):
        path.write_text(json.dumps(old | {"version": version}))
        with pytest.raises(ValueError, match=cause):
            js.read_checkpoint(path)


def test_a_relative_checkpoint_survives_a_simulator_that_changes_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "case").mkdir()
    minimize(lambda x: monkeypatch.chdir(tmp_path / "case") or bowl(x), 6, checkpoint="runs")
    assert len(js.read_checkpoint(tmp_path / "runs").x) == 6
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["case", "runs"]


def test_an_interrupted_batch_keeps_the_runs_that_finish_after_it(tmp_path):
    interrupted, finished, turns = threading.Event(), [], iter(range(99))

    def simulator(x):
        if next(turns) == 1:
            threading.Timer(0.3, interrupted.set).start()
            raise KeyboardInterrupt
        interrupted.wait()
        finished.append(x)
        return bowl(x)

    with ThreadPoolExecutor(2) as executor:
        result = minimize(simulator, executor=executor, checkpoint=tmp_path / "runs")
    assert result.stopped == "interrupted" and not result.failures
    assert len(result.x) == len(finished) == len(js.read_checkpoint(tmp_path / "runs").x) >= 1


@pytest.mark.long
def test_a_hundred_steps_on_ackley_finish():
    def ackley(x):
        return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))

    result = js.minimize(ackley, [(-5, 8)] * 2, 106, key=KEY, progress=False)
    assert result.stopped == "spent its budget" and len(result.x) == 106 and result.best_y < 0.01


def test_refine_runs_exactly_the_candidates_above_tol():
    def fit(x, y):
        return js.kriging.fit(x, y, js.kernels.matern(2.5, np.array([0.5, 0.9])), sigma2=2.0)

    options = {"y": Y, "fit": fit, "progress": False}
    before = np.asarray(js.criteria.mse(fit(X, Y), X_NEW))
    tol = np.sort(before)[-11]
    result = js.refine(lambda x: base_function(x[None]), X, np.r_[X_NEW, X], tol, **options)
    close(result.x[15:], X_NEW[np.argsort(-before)[:10]], 0)
    assert result.stopped == "no candidate exceeds tol" and js.criteria.mse(result.model, X_NEW).max() <= tol

    leftmost = {"measure": lambda model, x: 1 - x[:, 0], "budget": 3}
    close(js.refine(bowl, X, np.r_[X_NEW, X], 0.0, **options | leftmost).x[15:, 0], np.sort(X_NEW[:, 0])[:3])
    assert len(js.refine(bowl, X, X_NEW, 0.0, stop=lambda model: True, **options).x) == 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(1, 0), (0, 1)]}, "lower < upper"),
        ({"budget": 0}, "budget must be"),
        ({"initial": 13}, "13 runs.*budget of 12"),
        ({"x": X}, "both x and y"),
        ({"x": X[:, :1], "y": Y}, r"\(15, 1\).*\(2, 2\)"),
        ({"x": X, "y": Y, "constraints": 2}, "1 columns.*2 constraints"),
        ({"workers": 2, "batch": 2}, "not both"),
        ({"timeout": 0}, "timeout must be"),
        ({"objectives": 5}, "limit of 4"),
        ({"costs": [1, 2], "fit": None}, "as many costs"),
        ({"checkpoint": "no/such/folder/runs"}, "folder .* does not exist"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(options, message):
    simulator, calls = counted(bowl)
    with pytest.raises((ValueError, OSError), match=message):
        minimize(simulator, **options)
    assert not calls
