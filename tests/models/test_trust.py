"""Designs and responses on which a fit could be confidently wrong. Most share the shape of 40 rows by 2."""

import jax
import numpy as np
import optax
import pytest
from helpers import X_NEW, base_function, branin, close, coverage, error, halton
from numpy.polynomial import legendre
from scipy.stats import qmc

import jaxsurr as js
from jaxsurr._model.summary import error_range
from jaxsurr.linear import selection

TRUTH = base_function(X_NEW)


def hypercube(n, seed=0):
    return qmc.LatinHypercube(2, seed=seed).random(n)


def grid(*levels):
    return np.asarray(js.designs.grid([(0, 1)] * len(levels), levels))


@pytest.mark.parametrize("function", [lambda x: np.sum(x**2, 1), lambda x: x[:, 0] * x[:, 1], base_function])
@pytest.mark.parametrize("levels", [(13, 3), (10, 4)])
def test_a_simple_response_on_a_few_levels(function, levels):
    model = js.fit(grid(*levels), function(grid(*levels)))
    prediction, truth = js.predict(model, X_NEW), function(X_NEW)
    assert error(prediction.mean, truth) < 1e-3 and coverage(prediction, truth) > 0.9
    assert np.median(prediction.std) < 0.11 * truth.std()
    assert "cannot check the model between the few levels of x[1]" in str(model)


def test_three_levels_that_a_parabola_fits_by_force_leave_doubt_between_them():
    x = grid(3, 13)
    model = js.fit(x, base_function(x))
    assert coverage(js.predict(model, X_NEW), TRUTH) > 0.7
    assert js.predict(model, X_NEW * [0, 1] + [0.5, 0]).std.max() < 1e-3


def test_a_plane_and_a_power_law_hold_beyond_the_box():
    x, beyond = hypercube(30), 1.8 * X_NEW - 0.4
    far = js.predict(js.fit(x, x @ [1, 2]), X_NEW + 2)
    close(far.mean, (X_NEW + 2) @ [1, 2], 1e-9)
    assert coverage(far, (X_NEW + 2) @ [1, 2]) == 1

    def power_law(x):
        return (x[:, 0] + 1) ** 2.3 / (x[:, 1] + 1) ** 1.4

    assert coverage(js.predict(js.fit(x, power_law(x)), beyond), power_law(beyond)) > 0.9
    close(js.predict_mean(js.fit(x + 1, power_law(x)), beyond + 1), power_law(beyond), 1e-8)


def test_ten_runs_of_a_wiggly_response_claim_little():
    def wiggly(unit):
        x = 20 * unit - 10
        return np.abs(x * np.sin(x) + 0.1 * x).sum(1)

    models = [js.fit(x, wiggly(x)) for x in (hypercube(10, seed) for seed in range(20))]
    assert np.mean([coverage(js.predict(model, X_NEW), wiggly(X_NEW)) for model in models]) > 0.8
    assert "10 runs can show little" in str(models[0])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spoil", [lambda y: y + 5, lambda y: -999.0])
def test_one_wild_run_is_named_and_spoils_nothing(seed, spoil):
    rng, x = np.random.default_rng(seed), hypercube(40, seed)
    y, row = base_function(x) + 0.02 * rng.normal(size=40), rng.integers(40)
    assert js.fit(x, y).outliers == []
    expected = js.predict_mean(js.fit(x, y, mask=np.arange(40) != row), X_NEW)
    true, y[row] = y[row], spoil(y[row])
    model = js.fit(x, y)
    assert model.outliers == [row] and f"row {row} is left out as wild" in str(model)
    assert error(js.predict_mean(model, X_NEW), TRUTH) < 1.5 * error(expected, TRUTH)
    beside = js.predict(model, x[row] + 0.002 * X_NEW)
    assert (beside.std > 0.9 * abs(y[row] - true)).all() and np.median(js.predict(model, X_NEW).std) < 0.05
    assert abs(js.loo(model).mean[row] - true) < 0.2
    if seed == 0:
        close(js.predict_mean(js.fit(x, y, noise=0.0), x), y, 1e-5)


def test_a_wild_run_stays_out_after_an_update():
    x = hypercube(39)
    model = js.fit(x, np.where(np.arange(39) == 7, -999, base_function(x)))
    grown = js.update(model, X_NEW[0], TRUTH[0])
    assert grown.outliers == [7] and grown.y[7] == -999 and error(js.predict_mean(grown, X_NEW), TRUTH) < 1e-3


@pytest.mark.parametrize("decades", [3, 5, 9])
def test_runs_spread_over_decades(decades):
    def spread(unit):
        return np.c_[10 ** (decades * unit[:, 0]), unit[:, 1]]

    for x in hypercube(40), hypercube(40, 1):
        model = js.fit(spread(x), base_function(x))
        assert error(js.predict_mean(model, spread(X_NEW)), TRUTH) < 1e-3 and model.noise == 0


@pytest.mark.slow
def test_the_summary_s_range_holds_the_error():
    held = []
    for seed in range(30):
        rng, x = np.random.default_rng(seed), hypercube(20 + seed // 2, seed)
        a, b = rng.uniform(2, 8, 2)

        def function(x, a=a, b=b):
            return np.sin(a * x[:, 0] + b * x[:, 1] ** 2) + np.abs(x[:, 0] - 2 / a)

        model = js.fit(x, function(x))
        lower, upper = error_range(np.asarray(model.y - js.loo(model).mean))
        held.append(
            lower < np.std(function(X_NEW)) * error(js.predict_mean(model, X_NEW), function(X_NEW)) < upper
        )
    assert np.mean(held) >= 0.85 and f"likely {lower:.2g} to {upper:.2g}" in str(model)


def test_the_selection_finds_sparse_terms_and_their_leave_one_out_errors():
    x, terms = 2 * halton(60, 5) - 1, [(0, 0, 0, 0, 0), (2, 0, 0, 0, 0), (1, 1, 0, 0, 0), (0, 0, 0, 4, 0)]
    table = legendre.legvander(x, 6) * np.sqrt(2 * np.arange(7) + 1)
    matrix = np.array([np.prod(table[:, np.arange(5), term], 1) for term in terms]).T
    y, mask = matrix @ [1, 3, -2, 1] + 1e-3 * np.random.default_rng(0).normal(size=60), np.arange(60) < 50
    found = jax.jit(selection.select, static_argnums=4)(
        table, np.where(mask, y, 9), 1.0 * mask, np.full(5, 6), 30
    )
    chosen = np.asarray(found.degrees[: found.size])
    assert set(terms) <= set(map(tuple, chosen)) and len(chosen) <= 6
    hat = (f := np.asarray(selection.products(table, chosen))[:50]) @ np.linalg.pinv(f)
    close(found.errors[:50], (y[:50] - hat @ y[:50]) / (1 - np.diag(hat)), 1e-6)


def test_terms_among_many_inputs_are_the_products_of_their_factors():
    rng = np.random.default_rng(0)
    table, degrees = legendre.legvander(rng.uniform(-1, 1, (7, 60)), 3), np.zeros((10, 60), int)
    for count, term in enumerate(degrees):
        term[rng.choice(60, count + 1, replace=False)] = rng.integers(1, 4, count + 1)
    close(selection.products(table, degrees), np.prod(table[:, np.arange(60), degrees], 2))


NOISES = {
    "rare events": (lambda x: 0.02 + 0.2 * x[:, 0] * x[:, 1], lambda rng, p: 1.0 * (rng.random(len(p)) < p)),
    "lognormal": (lambda x: 1 + x @ [2, 1], lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean))),
    "exponential": (lambda x: 1 + x @ [2, 1], lambda rng, mean: rng.exponential(mean)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NOISES)
def test_skewed_noise_does_not_bias_stochastic_kriging(name):
    (mean, draw), ratios, covered = NOISES[name], [], []
    for seed in range(12):
        x = np.repeat(hypercube(30, seed), 10, 0)
        y = draw(np.random.default_rng(seed), mean(x))
        prediction = js.predict(js.stochastic.fit(x, y), X_NEW)
        ratios.append(prediction.mean.mean() / mean(X_NEW).mean() / (y.mean() / mean(x).mean()))
        covered.append(coverage(prediction, mean(X_NEW)))
    assert abs(np.mean(ratios) - 1) < 0.1 and np.mean(covered) > 0.85


@pytest.mark.slow
def test_five_costly_runs_claim_little():
    pairs = [
        (base_function, lambda x: 1.5 * base_function(x) + np.sin(3 * x[:, 1])),
        (lambda x: 0.7 * branin(0.9 * x + 0.03) + 20 * x[:, 0], branin),
        (base_function, lambda x: base_function(x) + 0.3 * x[:, 0] * x[:, 1]),
    ]
    for seed in range(15):
        (low, high), cheap, costly = pairs[seed % 3], hypercube(30, seed), hypercube(5, seed + 50)
        model = js.multifidelity.fit([cheap, costly], [low(cheap), high(costly)])
        assert coverage(js.predict(model, X_NEW), high(X_NEW)) >= 0.7, seed


def test_classes_that_separate_get_probabilities_near_one():
    def label(x):
        return x[:, 0] + 0.3 * np.sin(5 * x[:, 1]) > 0.5

    model = js.classification.fit(halton(40), label(halton(40)))
    losses = [
        -np.log(js.classification.predict_proba(each, X_NEW)[np.arange(200), label(X_NEW) * 1]).mean()
        for each in (model, model.replace(sharpness=None))
    ]
    assert losses[0] < 0.8 * losses[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "dtype"),
    [
        (optax.rprop(0.1), None),
        (optax.MultiSteps(optax.adam(0.1), 3), None),
        (optax.adam(lambda step: 0.1 * (step >= 2)), None),
        (optax.lbfgs(), np.float32),
    ],
)
def test_a_step_of_zero_is_not_convergence(optimizer, dtype):
    x = np.linspace(0, 1, 15)
    model, expected = (
        js.kriging.fit(x, np.sin(9 * x) + x, optimizer=o, dtype=dtype) for o in (optimizer, None)
    )
    assert model.status.converged
    close(model.kernel.theta, expected.kernel.theta, 0.02 if dtype else 1e-3)
