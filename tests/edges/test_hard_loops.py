"""Responses on which a plain search by expected improvement goes wrong, under the default settings."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import branin
from scipy.spatial.distance import pdist

import jaxsurr as js
from jaxsurr.loops.failures import penalised
from jaxsurr.loops.trust_region import _side, off_the_limits

SQUARE, SEEDS = [(0, 1)] * 2, range(3)


def results(simulator, bounds=SQUARE, budget=30, seeds=SEEDS, **options):
    return [
        js.minimize(simulator, bounds, budget, key=jax.random.key(seed), progress=False, **options)
        for seed in seeds
    ]


@pytest.mark.long
def test_awkward_responses_of_two_inputs():
    for penalty in 1e3, 1e10:
        for result in results(
            lambda x, high=penalty: high if x.sum() > 1.2 else (x - [0.3, 0.4]) ** 2 @ [1, 2], seeds=[0]
        ):
            assert result.best_y < 1e-4 and result.y.max() == penalty and not result.failures
    for result in results(lambda x: np.nan if x.sum() > 1.4 else np.sum((x - 0.9) ** 2)):
        assert result.best_y < 0.09 and len(result.failures) <= 15
    for result in results(lambda x: (x.sum(), np.hypot(*(x - [0.7, 0.6])) > 0.2), constraints=1):
        assert result.best_y < 1.05
    for result in results(lambda x: x[0] + 2 * x[1], seeds=[0]):
        assert result.best_y == 0 and pdist(result.x).min() > 1e-4


@pytest.mark.long
def test_awkward_responses_of_one_input():
    gap = results(lambda x: np.nan if 0.4 < x[0] < 0.6 else (x[0] - 0.48) ** 2, [(0, 1)], 20)
    assert max(result.best_y for result in gap) < 0.008

    rng = np.random.default_rng(0)
    for result in results(lambda x: (x[0] - 1) ** 2 + rng.normal(0, 8), [(-9, 11)], 40):
        expected = js.predict(result.model, result.best_x)
        assert np.allclose(
            [result.best_y, result.best_std], np.r_[expected.mean, expected.std]
        ) and "±" in str(result)
        assert abs(result.best_y - (result.best_x[0] - 1) ** 2) < 3 * result.best_std < 12
        assert abs(result.best_x[0] - 1) < 2 and len(np.unique(result.x)) < 40

    (rough,) = results(lambda x: (x[0] - 1) ** 2 + 8 * np.sin(1e4 * x[0]), [(-9, 11)], 40, [0])
    assert rough.best_y == rough.y.min() and rough.best_std == 0 and len(np.unique(rough.x)) >= 39

    (plain,) = results(lambda x: (np.log10(x[0]) + 2) ** 2, [(1e-6, 1e6)], seeds=[0])
    (scaled,) = results(lambda p: (np.log10(p["x"]) + 2) ** 2, {"x": js.space.log(1e-6, 1e6)}, seeds=[0])
    assert "js.space.log(1e-06, 1e+06)" in str(plain) and scaled.best_y < 0.1 and not scaled.advice


@pytest.mark.slow
def test_a_cheap_solver_shares_a_budget_of_cost():
    def costly(x):
        return branin(x[None])[0], 0.5 - x[0]

    def cheap(x):
        return 0.9 * branin(x[None])[0] + 5 * x[0] - 8, 0.48 - x[0]

    (result,) = results([cheap, costly], budget=16, seeds=[0], costs=[0.25, 1], constraints=1)
    cheap_runs, costly_runs = np.bincount(result.solver)
    assert 15 < result.cost == cheap_runs / 4 + costly_runs <= 16 and cheap_runs > costly_runs > 3
    assert result.best_y == costly(result.best_x)[0] < 0.45 and result.best_x[0] >= 0.5


@pytest.mark.long
def test_two_solvers_find_a_front_in_a_space():
    def costly(point):
        return (
            np.array([0.2, 0.8]) ** 2
            - np.array([0.4, 1.6]) * point["a"]
            + point["a"] ** 2
            + (point["b"] != "good")
        )

    space = js.Space({"a": (0, 1), "b": js.space.categorical(["poor", "good"])})
    solvers = [lambda point: 0.9 * costly(point) + 0.1, costly]
    result = js.minimize(
        solvers, space, 14, key=jax.random.key(0), costs=[0.2, 1], objectives=2, progress=False
    )
    assert result.cost <= 14 and set(result.solver) == {0, 1}
    assert set(result.pareto_x["b"]) == {"good"} and np.ptp(result.pareto_x["a"]) > 0.4
    assert js.predict_mean(result.model, result.pareto_x).shape == result.pareto_y.shape


def test_a_cliff_is_told_from_runs_that_gather_at_a_minimum():
    first = np.arange(9) < 4
    assert penalised(np.array([1e3, 1, 2, 1e10, 3, 0.1, 0.1001, 0.1002, 1e3]), first).tolist() == [
        1,
        0,
        0,
        1,
        0,
        0,
        0,
        0,
        1,
    ]
    assert not penalised(np.array([5, 1, 2, 9, 3, 0.1, 0.1001, 0.1002, 0.1003]), first).any()


def test_a_trust_region_shrinks_after_failures_and_grows_after_successes():
    def side(*losses):
        return _side(np.array([10.0, *losses]), np.arange(len(losses) + 1) > 0, 4)

    assert [side(11, 11, 11), side(11, 11, 11, 11), side(9, 8, 7), side(11, 11, 9, 11, 11)] == [
        0.8,
        0.4,
        1.6,
        0.8,
    ]


def test_each_input_at_a_limit_is_moved_in_once_when_a_trust_region_stalls():
    inputs = {"a": js.space.log(1, 1e4), "b": (0.0, 2.0), "n": js.space.integer(0, 3)}
    space = js.Space(inputs | {f"x{j}": (-1.0, 1.0) for j in range(9)})
    brief = SimpleNamespace(space=space, limits=np.array([[1, 1e4], [0, 2], [0, 3]] + [[-1, 1]] * 9))
    best = np.r_[1, 1.99, 0, np.zeros(9)]

    def checks(failures, pending):
        order = np.arange(failures + 1.0)
        return off_the_limits(brief, np.tile(best, (len(order), 1)), order, order > 0, pending)

    none = np.zeros((0, 12))
    assert not len(checks(21, none))
    found = checks(22, none)
    np.testing.assert_allclose(found, [np.r_[10, best[1:]], np.r_[1, 1.5, best[2:]]])
    np.testing.assert_array_equal(checks(22, found[:1]), found[1:])
    assert not len(checks(22, found))


@pytest.mark.long
def test_a_stalled_search_checks_each_limit_and_keeps_its_best():
    (result,) = results(np.sum, [(0, 1)] * 11, 90, [0], batch=2)
    checks = result.x[(result.x == 0.25).any(1)]
    np.testing.assert_array_equal(checks, 0.25 * np.eye(11))
    assert result.best_y == 0
