"""Ask and tell, named outputs, and the formats of a study's file."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X, close
from scipy.spatial.distance import pdist
from simulators import bowl, tell_from_another_process

import jaxsurr as js

SQUARE, KEY = [(0, 1)] * 2, jax.random.key(0)
OUTPUTS = {"mass": "minimize", "time": "record", "range": "maximize", "stress": (0.2, 0.9)}


def study(path=None, outputs="minimize", **options):
    return js.Study(SQUARE, outputs, key=KEY, path=path, fit=js.kriging.fit, **options)


def aircraft(x):
    return {"stress": x[1], "range": x[0] - (x[1] - 0.5) ** 2, "mass": x[0] ** 2, "log": "unused"}


def test_results_come_in_any_order_across_days(tmp_path):
    path, asked = tmp_path / "study.json", []
    for _ in range(5):
        trials = study(path).ask(4)
        asked += trials
        waiting = study(path).pending
        assert [trial.id for trial in waiting[-4:]] == [trial.id for trial in trials]
        for trial in waiting[:0:-1]:  # the first job never comes back
            study(path).tell(trial.id, bowl(trial.x))
    result = study(path).result()
    assert [trial.id for trial in asked] == list(range(20)) and pdist([trial.x for trial in asked]).min() > 0
    assert result.best_y < 1e-3 and repr(study(path)) == "Study: 19 done, 0 failed, 1 pending"
    table = pd.DataFrame(study(path).table).set_index("id").sort_index()
    close(table[["x[0]", "x[1]"]], [trial.x for trial in asked], 0)
    assert table.status.tolist() == ["pending"] + ["done"] * 19 and np.isnan(table.y[0])
    close(js.read_checkpoint(path).y, result.y, 0)


@pytest.mark.slow
def test_processes_that_tell_at_once_lose_nothing(tmp_path):
    trials = study(tmp_path / "study", initial=40).ask(40)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(tell_from_another_process, [tmp_path / "study"] * 40, trials))
    result = js.read_checkpoint(tmp_path / "study")
    assert sorted(result.ids) == list(range(40))
    close(result.y, bowl(result.x.T), 1e-14)


def test_failures_are_retried_and_mistakes_change_nothing():
    own = study(budget=8)
    first, second, *rest = own.ask(6)
    own.tell(first.id, failure="no licence")
    own.tell(second.id, np.nan)
    for mistake, message in [
        (lambda: own.tell(first.id, 1.0), "told already"),
        (lambda: own.tell(99, 1.0), r"no run 99.*\[2, 3, 4, 5\]"),
        (lambda: own.tell(2, [1.0, 2.0]), "2 numbers instead of 1.*still pending"),
        (lambda: own.tell(2, "3.1"), "text.*still pending"),
        (lambda: own.tell(2), "either"),
        (lambda: own.retry([99]), "neither failed"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    assert "no licence" in own.table["failure"][0] and len(own.pending) == len(rest) == 4
    own.retry()
    again = own.ask(9)
    close([trial.x for trial in again[:2]], [first.x, second.x], 0)
    assert len(again) == 4 and own.ask() == [] and not own.result().failures


def test_named_outputs_are_minimised_maximised_bounded_and_recorded():
    given = pd.DataFrame(map(aircraft, X)).drop(columns="log").assign(time=[np.nan] + [2.0] * 14)
    result = study(outputs=OUTPUTS, x=X, y=given).result()
    close(result.y, given[["mass", "range"]], 0)
    close(result.constraints, np.c_[0.2 - X[:, 1], X[:, 1] - 0.9])
    assert not result.failures and result.outputs["time"][1] == 2
    assert result.model.schema.outputs == ("mass", "range", "stress")
    feasible = given[given.stress.between(0.2, 0.9)]
    front = [
        i
        for i, run in feasible.iterrows()
        if ((feasible.mass <= run.mass) & (feasible.range >= run.range)).sum() == 1
    ]
    assert sorted(result.pareto) == front and f"{len(front)} on the Pareto front" in str(result)
    mass, reach = result.pareto_y.T
    close(result.hypervolume([1, -1]), np.diff(np.r_[mass, 1]) @ (reach + 1))
    highest = study(outputs="maximize", x=X, y=X[:, 0]).result()
    assert highest.best_y == X[:, 0].max() and "highest y" in str(highest)


@pytest.mark.slow
def test_a_loop_finds_a_constrained_front_and_plots_it():
    result = js.minimize(aircraft, SQUARE, 24, key=KEY, outputs=OUTPUTS, progress=False)
    # The front is range = √mass, which leaves 2/3 of the unit square dominated. 18 runs can reach about 96%.
    assert result.hypervolume([1, 0]) > 0.94 * 2 / 3 and len(result.pareto) > 14
    (ax,) = js.plot.pareto(result)
    close(np.transpose(ax.lines[-1].get_data()), result.pareto_y, 0)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mass", "range")


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        ("lowest", {}, "outputs must be"),
        ({"a": "minimise"}, {}, "'a' must be one of"),
        ({"a": "minimize", "b": (2, 1)}, {}, "'b' must be one of"),
        ({"a": "record", "b": (0, 1)}, {}, "needs one to"),
        (dict.fromkeys("abcde", "minimize"), {}, "limit of 4"),
        ("minimize", {"costs": [2, 1]}, "cheapest first"),
        ("minimize", {"noise": -1}, "noise must be"),
        (OUTPUTS, {"x": X, "y": {"mass": X[:, 0]}}, r"\['range', 'stress'\] are missing"),
    ],
)
def test_bad_declarations_are_named(outputs, options, message):
    with pytest.raises(ValueError, match=message):
        js.Study(SQUARE, outputs, key=KEY, **options)


def test_the_planned_runs_of_format_1_are_pending(tmp_path):
    problem = {"loop": "minimize", "label": "", "bounds": [[0.0, 1.0]] * 2, "key": [0, 0], "inputs": 2}
    whole = {
        "format": "jaxsurr checkpoint",
        "version": 1,
        "problem": problem | {"outputs": 1, "constraints": 0, "given": []},
        "round": 0,
        "planned": [[0.5, 0.25]],
        "runs": [{"x": [0.1, 0.2], "y": [3.0], "failure": None, "round": 0}],
    }
    (tmp_path / "old").write_text(json.dumps(whole))
    (trial,) = study(tmp_path / "old").ask()
    assert (trial.id, trial.x.tolist()) == (1, [0.5, 0.25]) and js.read_checkpoint(
        tmp_path / "old"
    ).best_y == 3
