"""Multi-fidelity kriging against the dense formula, and on designs that are not nested."""

import jax
import numpy as np
import pytest
from helpers import X_NEW, close, coverage, error, halton

import jaxsurr as js

LOW, HIGH = halton(40), np.random.default_rng(1).random((10, 2))


def low(x):
    return np.sin(7 * x[:, 0] * (1 + x[:, 1] / 2)) + np.cos(5 * x[:, 1])


def high(x):
    return 2 * low(x) + x[:, 0] - x[:, 1] ** 2


@pytest.mark.slow
def test_a_cheap_level_cuts_the_error():
    model, truth = js.multifidelity.fit([LOW, HIGH], [low(LOW), high(HIGH)]), high(X_NEW)
    prediction = js.predict(model, X_NEW)
    assert error(prediction.mean, truth) < 0.1 * error(
        js.predict_mean(js.fit(HIGH, high(HIGH)), X_NEW), truth
    )
    assert coverage(prediction, truth) > 0.85 and "rho" in str(model)
    close(model.rho, 2, 0.05)
    close(js.predict_mean(model, HIGH), high(HIGH), 1e-5)
    close(js.predict_mean(model.lower, LOW), low(LOW), 1e-5)
    assert js.loo(model).mean.shape == (10,)
    assert js.propose(model, [(0, 1)] * 2, key=jax.random.key(0)).shape == (1, 2)


@pytest.mark.long
def test_the_lower_level_s_errors_are_carried_up():
    model = js.multifidelity.fit([LOW[:12], HIGH], [low(LOW[:12]), high(HIGH)]).replace(
        weights=np.array([1.0, 0])
    )
    points, process = np.r_[HIGH, X_NEW[:21]], model.level.posterior
    below = js.predict(model.lower, points, full_cov=True)
    rows = np.c_[points, below.mean]
    rows = (rows - rows[:10].min(0)) / np.ptp(rows[:10], axis=0)
    c = np.array(model.rho**2 * below.cov + process.sigma2 * process.covariance.kernel(rows, rows))
    f = np.c_[np.ones(31), rows if process.problem.trend.rank > 2 else rows[:, 2]]
    right = np.r_[c[:10, 10:], f[10:].T]
    weights = np.linalg.solve(
        np.block([[c[:10, :10], f[:10]], [f[:10].T, np.zeros((f.shape[1],) * 2)]]), right
    )
    prediction = js.predict(model, X_NEW[:21], full_cov=True)
    close(prediction.mean, weights[:10].T @ high(HIGH), 1e-4)
    close(prediction.cov, model.level.inflation * (c[10:, 10:] - right.T @ weights), 1e-4)


@pytest.mark.slow
def test_a_useless_level_does_no_harm():
    x, truth = np.random.default_rng(2).random((30, 2)), high(X_NEW)
    model = js.multifidelity.fit([LOW, x], [np.sin(11 * LOW[:, 1] ** 2), high(x)])
    assert error(js.predict_mean(model, X_NEW), truth) < 1.2 * error(
        js.predict_mean(js.fit(x, high(x)), X_NEW), truth
    )


@pytest.mark.slow
def test_a_curved_relation_between_levels():
    model = js.multifidelity.fit([LOW, HIGH], [low(LOW), np.exp(low(HIGH) / 2)])
    truth = np.exp(low(X_NEW) / 2)
    best_line = np.polyval(np.polyfit(low(X_NEW), truth, 1), low(X_NEW))
    assert error(js.predict_mean(model, X_NEW), truth) < 0.7 * error(best_line, truth)


@pytest.mark.long
def test_three_levels():
    middle = halton(55)[40:]
    model = js.multifidelity.fit([LOW, middle, HIGH[:5]], [low(LOW), high(middle), 3 - high(HIGH[:5]) / 2])
    close([model.rho, model.lower.rho], [-0.5, 2], 0.03)
    assert error(js.predict_mean(model, X_NEW), 3 - high(X_NEW) / 2) < 0.05


@pytest.mark.long
def test_jit_vmap_and_grad(monkeypatch):
    # Plain kriging stands in for js.fit, whose gradient has its own test and compiles for minutes.
    monkeypatch.setattr(js.ensemble, "fit", js.kriging.fit)

    def output(y):
        model = js.multifidelity.fit([LOW[:12], HIGH], [y[:12], y[12:]], tol=1e-12)
        return js.predict_mean(model, X_NEW[0])

    y = np.r_[low(LOW[:12]), high(HIGH) + np.abs(HIGH[:, 0] - 0.5)]
    direction = np.random.default_rng(0).normal(size=22)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(output)))(
        y + np.array([[0], [1e-5], [-1e-5]]) * direction[None]
    )
    close(values[0], output(y), 1e-3)
    close(gradients[0] @ direction, (values[1] - values[2]) / 2e-5, 2e-3)


def test_bad_levels_are_named():
    with pytest.raises(ValueError, match="two or more fidelities"):
        js.multifidelity.fit(LOW, low(LOW))
    with pytest.raises(ValueError, match="2 fidelities, but y has 1"):
        js.multifidelity.fit([LOW, HIGH], [low(LOW)])
    with pytest.raises(ValueError, match=r"x\[1\] has shape \(10, 1\)"):
        js.multifidelity.fit([LOW, HIGH[:, :1]], [low(LOW), high(HIGH)])
    with pytest.raises(ValueError, match="terms for 2 runs"):
        js.multifidelity.fit([LOW, HIGH[:2]], [low(LOW), high(HIGH[:2])])
