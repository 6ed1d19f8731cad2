"""Fronts and their hypervolume against moocore, and its expected improvement against sampling."""

import jax
import numpy as np
import pytest
from helpers import X, close

import jaxsurr as js
from jaxsurr.criteria import pareto
from jaxsurr.criteria.improvement import _log_gain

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
