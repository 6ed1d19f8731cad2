"""Failure probabilities against exact ones."""

import jax
import numpy as np
import pytest
from helpers import X, close, halton
from scipy import stats

import jaxsurr as js
from jaxsurr.analysis.subset_simulation import Population, nested_events

KEY, NORMAL = jax.random.key(0), stats.norm()
PLANE = js.Space({"a": NORMAL, "b": NORMAL})
WIDE = 20 * X - 10


def holds(found, truth, within=0.1):
    lower, upper = found.interval(0.99)
    return found.conclusive and lower < truth < upper and abs(found.probability / truth - 1) < within


@pytest.mark.parametrize("inputs", [2, 100])
def test_subset_simulation_reaches_one_in_a_billion_and_gives_up_on_the_impossible(inputs):
    def margins(u):
        return np.c_[np.array([3.0, 6.0]) - u.sum(1, keepdims=True) / inputs**0.5, np.ones(len(u))]

    rng = np.random.default_rng(0)
    starts = rng.normal(size=(12, 4000, inputs))
    found = np.array(
        [
            [each.probability for each in nested_events(margins, Population(u, margins(u)), rng)]
            for u in starts
        ]
    )
    assert (np.abs(found.mean(0) - [*NORMAL.sf([3, 6]), 0]) <= 3 * found.std(0) / 12**0.5).all()
    assert found[:, 1].std() < 0.5 * NORMAL.sf(6)


@pytest.mark.slow
def test_a_rare_failure_of_a_plane_with_correlated_inputs():
    space = js.Space(PLANE.inputs, correlation={("a", "b"): 0.5})
    found = js.failure_probability(js.linear.fit(WIDE, 15 - WIDE @ [1, 2]), space, key=KEY)
    index = 15 / 7**0.5
    assert holds(found, NORMAL.sf(index)) and abs(found.reliability_index - index) < 0.02
    close(list(found.likeliest.values()), np.array([[2], [2.5]]) * 15 / 7, 1e-3)
    assert found.importance[1] > found.importance[0] and "likeliest failure" in str(found)


@pytest.mark.slow
def test_series_and_parallel_systems_and_their_separate_regions():
    model, tails = (
        js.kriging.fit(WIDE, np.c_[-WIDE[:, 0], -100 * WIDE[:, 1]], space=PLANE),
        NORMAL.sf([3, 2.5]),
    )
    series = js.failure_probability(model, key=KEY, threshold=[-3, -250])
    assert holds(series, 1 - np.prod(1 - tails))
    close(list(series.likeliest.values()), [[0, 3], [2.5, 0]], 0.01)
    assert holds(
        js.failure_probability(model, key=KEY, threshold=[-3, -250], system="parallel"), tails.prod()
    )


def test_the_importance_of_a_plane_s_inputs_is_alpha_squared():
    found = js.failure_probability(js.linear.fit(WIDE, 15 - WIDE @ [3, 4]), PLANE, key=KEY)
    close(found.importance, [9 / 25, 16 / 25], 0.02)


def test_runs_far_from_failure_cannot_tell():
    found = js.failure_probability(js.linear.fit(X, 50 + X[:, 0]), [(0, 1)] * 2, key=KEY)
    assert not found.conclusive and np.isnan(found.probability) and "cannot tell" in str(found)
    assert found.interval() == (0, 3 / 15)


def four_branches(point):
    a, b = point.values()
    return min(3 + 0.1 * (a - b) ** 2 - abs(a + b) / 2**0.5, 6 / 2**0.5 - abs(a - b))


@pytest.mark.slow
def test_the_loop_finds_four_regions_resumes_and_stops_at_a_precision(tmp_path):
    calls = []

    def simulator(point):
        calls.append(point)
        if len(calls) == 15:
            raise KeyboardInterrupt
        return np.nan if len(calls) == 3 else four_branches(point)

    options = {"key": KEY, "checkpoint": tmp_path / "runs", "progress": False}
    cut = js.failure_probability(simulator, PLANE, 80, **options)
    assert len(cut.y) == 14 and "cannot tell" in str(cut)
    found = js.failure_probability(simulator, PLANE, 80, precision=0.1, **options)
    assert holds(found, 4.457331e-3) and found.history.stopped == "reached the precision"
    assert len(found.x["a"]) == len(calls) - 1 < 80 and len(found.likeliest["a"]) == 4


@pytest.mark.slow
def test_the_contour_criterion_proposes_on_the_boundary():
    x = halton(15)
    model = js.kriging.fit(x, np.sum(x**2, 1))
    point = js.propose(model, [(0, 1)] * 2, key=KEY, goal=js.criteria.contour(0.5))
    assert abs(np.sum(point**2) - 0.5) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"system": "serial"}, "system must be"),
        ({"threshold": np.nan}, "threshold is NaN"),
        ({"precision": 0}, "precision must"),
        ({"space": None}, "needs a space"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(options, message):
    with pytest.raises(ValueError, match=message):
        js.failure_probability(pytest.fail, **{"space": PLANE, "key": KEY} | options)
