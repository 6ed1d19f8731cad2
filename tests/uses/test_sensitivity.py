"""Sobol indices, main effects, propagation and sample paths, against exact values."""

import itertools
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, close, halton, slope
from scipy import stats
from tiers import tiered

import jaxsurr as js

KEY = jax.random.key(0)
CUBE = [(-np.pi, np.pi)] * 3


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def ishigami_indices():
    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    return np.array([[first, second, 0], [first + joint, second, joint]]) / (first + second + joint)


@cache
def ishigami_model(runs):
    x = np.asarray(js.designs.latin_hypercube(CUBE, 200, key=KEY))
    return js.kriging.fit(
        x, ishigami(x), js.kernels.weighted_product(js.kernels.gaussian()), mask=np.arange(200) < runs
    )


@pytest.mark.parametrize("default", tiered([False, True], long=[True]))
def test_ishigami_from_200_runs(default):
    model = ishigami_model(200)
    for seed in range(3):
        if default:
            x = js.designs.latin_hypercube(CUBE, 200, key=jax.random.key(seed))
            model = js.fit(x, ishigami(np.asarray(x)))
        found = js.sobol_indices(model, CUBE, key=jax.random.key(seed))
        assert np.abs(np.array([found.first, found.total]) - ishigami_indices()).max() < 0.01
        assert max(found.first_std.max(), found.total_std.max()) < 0.02


def test_the_errors_grow_with_fewer_runs_and_hold_the_truth():
    found = js.sobol_indices(ishigami_model(50), CUBE, key=KEY)
    errors, stds = (
        np.array([found.first, found.total]) - ishigami_indices(),
        np.array([found.first_std, found.total_std]),
    )
    assert (np.abs(errors) < 3 * stds).all() and 0.02 < stds.max() < 0.3


def product_indices(bounds):
    """Those of a·b² + a, from the moments of uniform inputs."""
    (a, a2), (b, b2) = (
        [(upper ** (p * k + 1) - lower ** (p * k + 1)) / (p * k + 1) / (upper - lower) for k in (1, 2)]
        for p, (lower, upper) in zip((1, 2), bounds, strict=True)
    )
    first = np.array([(a2 - a * a) * (b + 1) ** 2, a * a * (b2 - b * b)])
    joint = (a2 - a * a) * (b2 - b * b)
    return np.array([first, first + joint]) / (first.sum() + joint)


@pytest.mark.slow
@pytest.mark.parametrize(
    "basis",
    [js.bases.legendre(3), js.bases.hermite(3, domain=(0, 3)), js.bases.monomial(terms=[(1, 2), (1, 0)])],
    ids=["Legendre", "Hermite", "sparse"],
)
def test_a_polynomial_s_indices_are_exact_on_any_box(basis):
    model = js.linear.fit(pd.DataFrame(X, columns=["a", "b"]), X[:, 0] * (X[:, 1] ** 2 + 1), basis)
    bounds = [(-1.0, 2.0), (0.2, 3.0)]
    table = pd.DataFrame(bounds, index=["a", "b"])
    for form in bounds, {"b": bounds[1], "a": bounds[0]}, table[::-1], table.T:
        found = js.sobol_indices(model, form, key=KEY)
        close([found.first, found.total], product_indices(bounds), 1e-10)
    assert found.total_std.max() < 1e-9 and found.names == ("a", "b") and "first order" in str(found)
    default = js.sobol_indices(model, {"a": (0, 1)}, key=KEY)
    close(default.total, product_indices([(0, 1), (X[:, 1].min(), X[:, 1].max())])[1], 1e-10)
    with pytest.raises(ValueError, match=r"one of \['a', 'b'\]"):
        js.sobol_indices(model, {"c": (0, 1)}, key=KEY)


def test_a_polynomial_s_errors_match_the_scatter_of_refits():
    x, basis, rng = halton(40), js.bases.legendre(3), np.random.default_rng(0)
    found = [
        js.sobol_indices(js.linear.fit(x, x[:, 0] + x[:, 1] + rng.normal(0, 0.05, 40), basis), key=KEY)
        for _ in range(200)
    ]
    close(np.mean([each.first_std for each in found], 0), np.std([each.first for each in found], 0), 0.2)


def test_constant_inputs_and_outputs_have_no_share():
    x = np.c_[X[:, 0], np.full(15, 3.0)]
    for model in js.linear.fit(x, X[:, 0] ** 2, js.bases.legendre(3)), js.kriging.fit(x, X[:, 0] ** 2):
        for bounds in None, [(0, 1), (2, 4)]:
            close(js.sobol_indices(model, bounds, key=KEY).total, [1, 0], 2e-3)
    found = js.sobol_indices(js.kriging.fit(X, np.full(15, 5.0)), key=KEY)
    assert not np.any(found.total) and np.isfinite(found.total_std).all()


def test_several_outputs_under_jit():
    model = js.kriging.fit(halton(40), np.c_[halton(40) @ [1, 2], halton(40)[:, 0] ** 2])
    found = jax.jit(lambda model, key: js.sobol_indices(model, [(0, 1)] * 2, key=key, samples=1024))(
        model, KEY
    )
    close(found.first, [[0.2, 1], [0.8, 0]], 5e-3)
    assert "y[1]" in str(found)


def test_main_effects_of_ishigami():
    for runs, slack in (200, 0.05), (50, 0.0):
        effects = js.main_effects(ishigami_model(runs), CUBE, key=KEY)
        a, b, c = np.asarray(effects.x)
        exact = [np.sin(a) * (1 + 0.02 * np.pi**4) + 3.5, 7 * np.sin(b) ** 2, 0 * c + 3.5]
        assert np.mean(np.abs(effects.mean - np.array(exact)) < slack + 3 * effects.std) > 0.95
        assert effects.std.max() < (0.2 if slack else 3)


def test_propagation_through_a_line_with_normal_inputs():
    rng = np.random.default_rng(0)
    model = js.linear.fit(X, X @ [1, 2] + rng.normal(0, 0.1, 15))
    sample = rng.multivariate_normal([0.5, 0.5], [[0.04, 0.03], [0.03, 0.09]], 200)
    found, each = js.propagate(model, sample, noisy=True), js.predict(model, sample, noisy=True)
    outputs = stats.t(12, each.mean, each.std)
    close(found.mean, model.beta @ np.r_[1, sample.mean(0)])
    close(found.var, np.var(sample @ model.beta[1:]) + each.var.mean())
    close(found.exceedance(2.0), outputs.sf(2.0).mean())
    close(found.exceedance_range(2.0), [np.mean(outputs.ppf(q) > 2) for q in (0.025, 0.975)])
    exact = js.propagate(js.kriging.fit(X, Y), X_NEW)
    close(exact.exceedance(0.5), stats.norm(exact.prediction.mean, exact.prediction.std).sf(0.5).mean())
    assert "200 points" in str(exact)
    with pytest.raises(ValueError, match="sample must hold points"):
        js.propagate(model, [0.5, 0.5])


@pytest.mark.slow
@pytest.mark.parametrize("fit", [js.fit, js.kriging.fit], ids=["fit", "kriging"])
def test_paths_have_the_model_s_moments_and_slopes(fit):
    model = fit(X, Y + np.abs(X[:, 0] - 0.6))
    paths, x = js.draws.paths(model, 4000, key=KEY), np.r_[X_NEW[:198], [[3.0, -2.0]], X[:1]]
    values, expected = np.asarray(paths(x)), js.predict(model, x, full_cov=True)
    assert values.shape == (4000, 200) and np.abs(values[:, -1] - model.y[0]).max() < 1e-4
    standard = ((values - expected.mean[None]) / expected.std[None])[:, :-1]
    assert np.abs(standard.mean(0)).max() < 0.06 and np.abs(standard.std(0) - 1).max() < 0.05
    correlation = (expected.cov / np.outer(expected.std, expected.std))[:-2, :-2]
    assert np.abs(np.corrcoef(standard[:, :-1].T) - correlation).mean() < 0.02

    first, direction = jax.jit(jax.value_and_grad(lambda x: paths(x)[0])), np.array([0.6, -0.8])
    close(first(x[5])[0], values[0, 5], 1e-6)
    for point in x[5], x[-1]:
        close(first(point)[1] @ direction, slope(lambda x: first(x)[0], point, direction, 1e-4), 2e-2)


def test_any_model_has_a_noise_and_an_importance():
    model = js.linear.fit(halton(40), halton(40) @ [1, 2] + 1e-3 * np.cos(np.arange(40)))
    close(model.noise, model.sigma2)
    close(model.importance, [0.2, 0.8], 0.1)


def test_every_use_refuses_a_classifier_by_name():
    model = js.classification.fit(X, Y > 0.5)
    for use in js.loo, js.kfold, lambda m: js.sobol_indices(m, key=KEY), lambda m: js.propose(m, key=KEY):
        with pytest.raises(TypeError, match="predict_proba"):
            use(model)


@pytest.mark.slow
def test_pairs_and_groups_by_sampling_and_from_coefficients():
    x = 2 * halton(40, 3) - 1
    y = x[:, 0] + 3 * x[:, 0] * x[:, 1] + x[:, 2]  # whose parts are 1/3, 1 and 1/3
    model, cube = js.linear.fit(x, y, js.bases.legendre(2)), [(-1, 1)] * 3
    for bounds, tol in (cube, 1e-9), (js.Space(dict(zip("abc", cube, strict=True))), 0.01):
        indices = js.sobol_indices(model, bounds, key=KEY, second_order=True)
        close(indices.second, [[0, 0.6, 0], [0.6, 0, 0], [0, 0, 0]], tol)
    grouped = js.sobol_indices(model, cube, key=KEY, groups={"loads": [1, "x[2]"]})
    close([grouped.first, grouped.total], [[0.2, 0.2], [0.8, 0.8]], 1e-9)
    assert grouped.names == ("loads", "x[0]")


def test_shapley_effects_of_a_plane_with_correlated_normal_inputs():
    slopes, scales = np.array([1.0, -2, 0, 0.5]), np.array([1, 0.5, 2, 3])
    correlation = np.array([[1, 0.7, -0.5, 0], [0.7, 1, -0.3, 0.2], [-0.5, -0.3, 1, 0.6], [0, 0.2, 0.6, 1]])
    covariance, exact = correlation * np.outer(scales, scales), np.zeros(4)

    def explained(known):
        shared = (covariance @ slopes)[known]
        return shared @ np.linalg.solve(covariance[np.ix_(known, known)], shared) if known else 0

    for order in map(list, itertools.permutations(range(4))):
        exact[order] += np.diff([explained(order[:count]) for count in range(5)])
    space = js.Space(
        {name: stats.norm(0, scale) for name, scale in zip("abcd", scales, strict=True)},
        correlation=correlation,
    )
    effects = js.shapley_effects(js.linear.fit(halton(15, 4), halton(15, 4) @ slopes), space, key=KEY)
    errors = np.abs(effects.shares - exact / exact.sum())
    assert errors.max() < 0.01 and (errors < 4 * effects.std).all() and "Shapley" in str(effects)


def test_quantiles_and_the_lower_tail():
    space = js.Space({"a": stats.norm(1, 0.3), "b": stats.norm(0, 0.2)})
    output, truth = js.propagate(js.linear.fit(X, X @ [1, 2]), space), stats.norm(1, 0.5)
    close(output.quantile([0.01, 0.5]), truth.ppf([0.01, 0.5]), 0.005)
    close([output.shortfall(0.2), *output.shortfall_range(0.2)], [truth.cdf(0.2)] * 3, 0.01)
    rough = js.propagate(js.linear.fit(X, Y), space)
    assert rough.quantile_range(0.9)[0] < rough.quantile(0.9) < rough.quantile_range(0.9)[1]
    tails = js.plot.distribution(output, threshold=0.2)[1].lines[0]
    close(tails.get_xdata()[50:150], truth.ppf(tails.get_ydata()[50:150]), 0.01)
