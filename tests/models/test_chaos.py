"""Sparse polynomial chaos against known polynomials, exact moments and exact indices."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import close, coverage, error
from scipy import special, stats

import jaxsurr as js
from jaxsurr.chaos.polynomials import Orthonormal, Quadrature

KEY, CUBE = jax.random.key(0), [(-np.pi, np.pi)] * 3
POINTS = np.random.default_rng(0).uniform(-np.pi, np.pi, (2000, 3))
# Of Ishigami's function: the variances of the first input, the second, and the first with the third.
PARTS = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225])


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def design(seed):
    return 2 * np.pi * (stats.qmc.LatinHypercube(3, seed=seed).random(110) - 0.5)


@cache
def model():
    return js.chaos.fit(design(0), ishigami(design(0)), CUBE)


def test_the_polynomials_are_the_classical_ones_and_end_where_the_moments_do():
    inputs = {
        "a": (-1, 1),
        "b": stats.norm(),
        "c": stats.expon(),
        "d": js.space.integer(0, 3),
        "e": stats.t(7),
    }
    polynomials, highest = jax.jit(Orthonormal.of)(Quadrature.of(js.Space(inputs)), np.zeros(5))
    x, k = np.linspace(0.1, 0.9, 5)[:, None], np.arange(5)[None]
    table = polynomials.table(np.tile(x, 5))[..., :5]
    close(table[:, 0], special.eval_legendre(k, x) * np.sqrt(2 * k + 1))
    close(table[:, 1], special.eval_hermitenorm(k, x) / np.sqrt(special.factorial(k)), 1e-7)
    close(table[:, 2], special.eval_laguerre(k, x) * (-1) ** k, 1e-4)
    assert highest[0] == 14 and highest[3] == highest[4] == 3


def test_moments_and_indices_of_any_order_are_exact():
    assert error(js.predict_mean(model(), POINTS), ishigami(POINTS)) < 1e-4
    close([model().output_mean, model().output_var], [3.5, PARTS.sum()], 1e-4)
    a, b, ac = PARTS / PARTS.sum()
    indices = js.sobol_indices(model(), key=KEY, second_order=True)
    close([indices.first, indices.total], [[a, b, 0], [a + ac, b, ac]], 1e-4)
    close(indices.second, [[0, 0, ac], [0, 0, 0], [ac, 0, 0]], 1e-4)
    close([model().interaction([0, "x[2]"]), model().interaction([0, 1, 2])], [ac, 0], 1e-4)
    assert "x[0] × x[2]" in str(indices) and "P4(x[1])" in str(model())
    # Other bounds are other distributions, for which the coefficients say nothing.
    assert js.sobol_indices(model(), {0: (-0.1, 0.1)}, key=KEY).total[1] > 0.98


def test_noise_never_leaves_it_worse_than_the_mean_and_the_intervals_hold():
    for seed, ratio in enumerate([0.5, 0.5, 2, 2, 20, 20]):
        x, rng, variance = design(seed), np.random.default_rng(seed), ratio * PARTS.sum()
        y = ishigami(x) + rng.normal(0, variance**0.5, 110)
        prediction = js.predict(js.chaos.fit(x, y, CUBE, noise=variance), POINTS, noisy=True)
        assert (
            error(prediction.mean, ishigami(POINTS))
            <= error(0 * POINTS[:, 0] + y.mean(), ishigami(POINTS)) + 1e-9
        )
        assert coverage(prediction, ishigami(POINTS) + rng.normal(0, variance**0.5, 2000)) > 0.9


@pytest.mark.slow
def test_any_distributions_and_a_category(tmp_path):
    space = js.Space(
        {"e": stats.lognorm(0.3), "p": stats.gumbel_r(5, 1), "m": js.space.categorical(["Al", "Ti", "Mg"])}
    )

    def response(table):
        return table["p"] * np.log(table["e"]) + np.select(
            [table["m"] == "Ti", table["m"] == "Mg"], [3.0, -1.0]
        )

    table, new = (js.designs.random(space, n, key=jax.random.key(n)) for n in (40, 200))
    js.save(js.chaos.fit(table, response(table), space), tmp_path / "model")
    found = js.load(tmp_path / "model")
    close(js.predict_mean(found, new), response(new), 1e-7)
    close(
        [found.output_mean, found.output_var], [2 / 3, 0.09 * stats.gumbel_r(5, 1).moment(2) + 26 / 9], 1e-7
    )
    close(js.sobol_indices(found, key=KEY).first[2], 26 / 9 / found.output_var, 1e-7)
    with pytest.raises(ValueError, match=r"independent inputs, unlike \['e', 'p'\]"):
        js.chaos.fit(table, response(table), js.Space(space.inputs, correlation={("e", "p"): 0.5}))


@pytest.mark.slow
def test_its_basis_is_a_trend_and_the_fit_is_differentiable():
    x = design(1)
    y = ishigami(x) + 0.3 * np.abs(x[:, 0] - 1)
    sparse = js.chaos.fit(x, y, CUBE)
    close(js.linear.fit(x, y, sparse.basis).beta, sparse.coefficients, 0.01)
    close(js.predict_mean(js.kriging.fit(x, y, trend=sparse.basis), x), y, 1e-6)
    weights = jax.jit(jax.grad(lambda y: js.chaos.fit(x, y, CUBE).output_mean))(jnp.asarray(y))
    close([weights @ y, weights.sum()], [sparse.output_mean, 1], 1e-8)  # as y's scale and level carry through
