"""Fronts and their hypervolume against moocore, and its expected improvement against sampling."""

import jax
import numpy as np
import pytest
from helpers import X, close

import jaxsurr as js
from jaxsurr.criteria import pareto
from jaxsurr.criteria.improvement import _log_gain, _mean_gain

moocore = pytest.importorskip("moocore")


@pytest.mark.parametrize("objectives", [2, 3, 4])
@pytest.mark.parametrize("digits", [1, 9], ids=["ties", "none"])
def test_the_open_boxes_and_the_hypervolume_fill_the_cube(objectives, digits):
    for rng in map(np.random.default_rng, range(10)):
        values = (1.2 * rng.dirichlet(np.ones(objectives), 40) + rng.random((40, objectives)) / 5).round(
            digits
        )
        reference = np.ones(objectives)
        assert sorted(pareto.nondominated(values)) == np.flatnonzero(moocore.is_nondominated(values)).tolist()
        volume = moocore.hypervolume(values, ref=reference)
        close(pareto.hypervolume(values, reference), volume, 1e-12)
        lower, upper = pareto.open_boxes(values, reference)
        close(np.prod(upper - lower.clip(0), 1).sum(), 1 - volume, 1e-12)
    assert pareto.hypervolume(values + 2, reference) == 0


def test_the_expected_gain_is_the_mean_gain_and_has_a_slope_far_behind_the_front():
    rng = np.random.default_rng(0)
    front, reference = rng.dirichlet(np.ones(3), 6), np.ones(3)
    boxes, mean, std = (
        pareto.open_boxes(front, reference),
        np.array([[0.3, 0.5, 0.2]]),
        np.array([[0.1, 0.3, 0.2]]),
    )
    volumes = [
        moocore.hypervolume(np.r_[front, [y]], ref=reference) for y in rng.normal(mean, std, (20_000, 3))
    ]
    gains = np.array(volumes) - moocore.hypervolume(front, ref=reference)
    gain = jax.jit(jax.value_and_grad(lambda mean: _log_gain(mean, std, *boxes)[0]))
    assert abs(np.exp(gain(mean)[0]) - gains.mean()) < 3 * gains.std() / len(gains) ** 0.5
    value, slope = gain(mean + 30)
    assert -1e6 < value < -1e4 and (slope < 0).all()


def test_the_gain_of_a_draw_is_its_volume_and_falls_off_behind_the_front():
    front, reference = np.random.default_rng(0).dirichlet(np.ones(3), 6), np.ones(3)
    points = np.array([[0.3, 0.2, 0.2], [0.1, 0.1, 0.9], [2, 2, 2], [9, 9, 9]])
    boxes = (corners[None] for corners in pareto.open_boxes(front, reference))
    gains = (
        np.exp(_mean_gain(points[:, None], np.full(3, 1e-8), *boxes)) * 1e-18
    )  # which is the blurs' volume
    volumes = [moocore.hypervolume(np.r_[front, [y]], ref=reference) for y in points]
    close(gains, np.array(volumes) - moocore.hypervolume(front, ref=reference), 1e-6)
    assert gains[2] > gains[3] > 0


def test_the_default_reference_ignores_an_end_that_gains_nothing_and_keeps_the_other():
    line = np.c_[np.linspace(0, 1, 6), np.linspace(1, 0, 6)]
    front = np.r_[line, [[500, -1e-6]]]  # beside whose range the line's first end would gain nothing too
    close(pareto.default_reference(front, front, False), [1.25, 1.25])
    close(pareto.default_reference(front, front, True), [3, 3])
    front[-1] = 3, -0.05
    assert pareto.default_reference(front, front, False)[0] > 3
    close(pareto.default_reference(front, front, False, np.array([0.1, 0.1])), [1.25, 1.25])
    assert (pareto.default_reference(line[:2], front, True) > front.max(0)).all()


@pytest.mark.long
def test_a_loop_spreads_noisy_runs_along_the_true_front():
    rng = np.random.default_rng(0)

    def simulator(x):
        return np.sum((x - [[0.2, 0.3], [0.8, 0.3]]) ** 2, 1) + rng.normal(0, 0.01, 2)

    result = js.minimize(
        simulator, [(0, 1)] * 2, 30, key=jax.random.key(0), objectives=2, noise=1e-4, progress=False
    )
    late = result.x[-12:]
    assert np.median(abs(late[:, 1] - 0.3)) < 0.05 and np.ptp(late[:, 0]) > 0.35


@pytest.mark.slow
def test_a_proposal_for_two_objectives_lies_on_the_true_front():
    def objectives(x):
        return np.c_[np.sum((x - [0.2, 0.3]) ** 2, 1), np.sum((x - [0.8, 0.3]) ** 2, 1)]

    model = js.kriging.fit(X, objectives(X))
    points = js.propose(
        model, [(0, 1)] * 2, key=jax.random.key(0), goal="minimize", objectives=2, reference=[0.4, None]
    )
    assert abs(points[0, 1] - 0.3) < 0.03 and 0.2 < points[0, 0] < 0.8
    with pytest.raises(ValueError, match="number for each of 2"):
        js.propose(model, key=jax.random.key(0), goal="minimize", objectives=2, reference=[1.0])
