"""The plots hold the numbers that they claim to, on the axes that they are given."""

from functools import cache

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import X, Y, close

import jaxsurr as js
from jaxsurr import plot

KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def drawn_and_closed():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@cache
def model():
    return js.kriging.fit(pd.DataFrame(X, columns=["span", "sweep"]), pd.Series(Y, name="drag"))


def labels(ax):
    return ax.get_xlabel(), ax.get_ylabel()


def test_a_curve_and_its_band():
    ax = plt.subplots()[1]
    assert plot.curve(model(), "sweep", at={"span": 0.3}, bounds={"sweep": (-1, 2)}, level=0.8, ax=ax) is ax
    x, mean = ax.lines[0].get_data()
    expected = js.predict(model(), np.c_[np.full_like(x, 0.3), x])
    close(mean, expected.mean)
    close(ax.collections[0].get_paths()[0].vertices[:, 1].max(), expected.interval(0.8)[1].max())
    assert labels(ax) == ("sweep", "drag") and (x[0], x[-1]) == (-1, 2)
    one = plot.curve(js.linear.fit(X[:, 0], Y, mask=np.arange(15) > 0))
    close(one.lines[1].get_ydata(), Y[1:])
    with pytest.raises(ValueError, match=r"one of \['span', 'sweep'\]"):
        plot.curve(model(), "twist")


def test_slices_and_maps():
    assert [labels(ax) for ax in plot.slices(model())] == [("span", "drag"), ("sweep", "")]
    mean, error = plot.mean_map(model(), ("sweep", "span")), plot.error_map(model())
    assert labels(mean) == ("sweep", "span") and error.figure.axes[1].get_ylabel() == "standard error of drag"
    close(mean.lines[0].get_xdata(), X[:, 1])
    # The top band of colour lies where sin(5·span) + sweep² is highest.
    close(mean.collections[0].get_paths()[-1].vertices.mean(0), [0.87, np.pi / 10], 0.05)
    with pytest.raises(ValueError, match="needs 2 axes"):
        plot.slices(model(), axes=mean)


def test_leave_one_out_of_a_chosen_output():
    both = js.kriging.fit(X, pd.DataFrame({"lift": X[:, 0] ** 3, "drag": Y}))
    left, right = plot.loo(both, output="drag")
    held_out = js.loo(both)
    close(np.array(left.lines[0].get_data(), float), [Y, held_out.mean[:, 1]])
    close(right.lines[0].get_ydata(), np.sort((Y - held_out.mean[:, 1]) / held_out.std[:, 1]))
    assert left.get_xlabel() == "observed drag"


def test_sensitivity_and_main_effects():
    indices, effects = js.sobol_indices(model(), key=KEY), js.main_effects(model(), key=KEY)
    ax = plot.sensitivity(indices)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sweep", "span"]
    close([bar.get_width() for bar in ax.patches], np.r_[indices.total[::-1], indices.first[::-1]])
    close(plot.main_effects(effects)[1].lines[0].get_ydata(), effects.mean[1])


def test_a_history_with_failed_and_infeasible_runs():
    results = [3, -1], np.nan, [0, 1], [2, -1]
    study = js.Study(
        [(0, 1)] * 2, {"y": "minimize", "g": (None, 0)}, key=KEY, initial=X[:4], fit=js.kriging.fit
    )
    for trial, result in zip(study.ask(4), results, strict=True):
        study.tell(trial.id, result)
    ax = plot.history(study.result())
    lines = {line.get_label(): line for line in ax.lines}
    assert [lines[name].get_xdata().tolist() for name in ("first design", "failed", "infeasible")] == [
        [1, 4],
        [2],
        [3],
    ]
    assert lines["best so far"].get_ydata().tolist() == [3, 3, 3, 2]
