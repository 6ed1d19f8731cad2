"""Classification against scikit-learn's answers, a dense Laplace approximation and real data."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, close, halton, matern52
from scipy import integrate, optimize, special, stats

import jaxsurr as js
from jaxsurr.classification import laplace

X = halton(40)
LABELS = X[:, 0] + 0.2 * np.random.default_rng(0).normal(size=40) > X[:, 1]


@pytest.mark.parametrize("index", range(3))
def test_scikit_learn_at_fixed_parameters(reference, index):
    case = reference("sklearn_gpc")[index]

    def fit(logs):
        theta = jax.numpy.exp(logs[1:])
        kernel = (
            js.kernels.gaussian(theta * 2**0.5) if case["kernel"] == "rbf" else js.kernels.matern(2.5, theta)
        )
        model = js.classification.fit(case["X"], case["y"], kernel, sigma2=jax.numpy.exp(logs[0]))
        return model.log_evidence, model

    gradient, model = jax.jit(jax.grad(fit, has_aux=True))(np.log([case["sigma2"], *case["length_scale"]]))
    close(model.log_evidence, case["log_marginal_likelihood"], 1e-10)
    close(gradient, case["log_marginal_likelihood_grad"], 1e-8)
    close(js.classification.latent(model, case["X_new"]).mean[:, 0], case["latent_mean"], 1e-9)
    close(js.classification.latent(model, case["X_new"]).var[:, 0], case["latent_var"], 1e-9)
    close(js.classification.predict_proba(model, case["X_new"])[:, 1], case["probability"], 2e-4)


def test_the_probit_link_against_a_dense_approximation():
    k, r, sign = 3 * matern52(X, X, 0.4), 3 * matern52(X_NEW, X, 0.4), 2.0 * LABELS - 1

    def slope(f):
        return sign * stats.norm.pdf(f) / stats.norm.cdf(sign * f)

    f = optimize.fsolve(lambda f: f - k @ slope(f), np.zeros(40), xtol=1e-12)
    w = slope(f) * (slope(f) + f)
    variance = 3 - np.sum(r * np.linalg.solve(k + np.diag(1 / w), r.T).T, 1)
    model = js.classification.fit(X, LABELS, js.kernels.matern(2.5, 0.4), "probit", 3.0)
    close(
        js.classification.predict_proba(model, X_NEW)[:, 1],
        stats.norm.cdf(r @ slope(f) / np.sqrt(1 + variance)),
    )
    close(
        model.log_evidence,
        stats.norm.logcdf(sign * f).sum() - (slope(f) @ f + np.linalg.slogdet(np.eye(40) + k * w)[1]) / 2,
    )


@pytest.mark.parametrize("std", [0.01, 0.99, 1.01, 30.0])
def test_the_logistic_integral(std):
    expected = integrate.quad(
        lambda z: special.expit(2 + std * z) * stats.norm.pdf(z), -9, 9, points=[0], epsabs=1e-12
    )[0]
    close(
        jax.jit(laplace.probability, static_argnums=0)("logistic", np.array([2.0]), np.array([std**2])),
        [expected],
        1e-8,
    )


def test_separable_data_give_sane_probabilities_in_any_units():
    model = js.classification.fit(X, X[:, 0] > 0.5)
    found = np.asarray(js.classification.predict_proba(model, X_NEW))
    right = found[np.arange(200), (X_NEW[:, 0] > 0.5) * 1]
    assert model.status.converged and found.min() > 0 and found.max() < 1 and np.median(right) > 0.9
    assert right[np.abs(X_NEW[:, 0] - 0.5) > 0.1].min() > 0.6
    moved = js.classification.fit(X[::-1] * [1e-6, 1e6] + [0, 1e9], X[::-1, 0] > 0.5)
    close(js.classification.predict_proba(moved, X_NEW * [1e-6, 1e6] + [0, 1e9]), found, 1e-5)


def test_three_classes_with_any_labels():
    def regime(x):
        return np.where(x[:, 0] < 0.35, "laminar", np.where(x[:, 1] < 0.5, "stalled", "attached"))

    labels = pd.Series(regime(X), dtype="string").mask(np.arange(40) == 7)
    with pytest.raises(ValueError, match="missing.*row 7.*mask="):
        js.classification.fit(X, labels)
    model = js.classification.fit(pd.DataFrame(X, columns=["speed", "angle"]), labels, mask=labels.notna())
    assert model.classes.tolist() == ["attached", "laminar", "stalled"] and "angle" in str(model)
    close(js.classification.predict_proba(model, X_NEW).sum(1), np.ones(200))
    assert np.mean(js.classification.predict(model, X_NEW) == regime(X_NEW)) > 0.9
    assert js.classification.predict(model, [0.1, 0.5]) == "laminar"


@pytest.mark.long
@pytest.mark.parametrize("count", [2, 3])
def test_jit_vmap_and_grad(count):
    def output(x, labels):
        model = js.classification.fit(x, labels, classes=range(count), tol=1e-12)
        return js.classification.predict_proba(model, X_NEW[0])[1]

    labels, direction = (
        (LABELS + (X[:, 0] > 0.6) * 1)[:20] % count,
        np.random.default_rng(0).normal(size=(20, 2)),
    )
    batch = X[:20] + np.array([0, 1e-4, -1e-4, np.nan])[:, None, None] * direction
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(output), (0, None)))(batch, labels)
    close(np.vdot(gradients[0], direction), (values[1] - values[2]) / 2e-4, 1e-3)
    assert np.isnan(values[3])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="different classes"):
        js.classification.fit(X, np.ones(40))
    with pytest.raises(ValueError, match=r"\(40, 2\).*\(39,\)"):
        js.classification.fit(X, LABELS[1:])
    with pytest.raises(ValueError, match="link must be"):
        js.classification.fit(X, LABELS, link="softmax")
    with pytest.raises(TypeError, match="predict_proba"):
        js.predict(js.classification.fit(X, LABELS), X_NEW)


@pytest.mark.slow
@pytest.mark.parametrize(("stem", "theirs"), [("pima", 0.4345), ("synth", 0.2344)])
def test_log_loss_on_real_data(table, stem, theirs):
    train, test = table(f"{stem}_train"), table(f"{stem}_test")
    found = np.asarray(
        js.classification.predict_proba(js.classification.fit(train[:, :-1], train[:, -1]), test[:, :-1])
    )
    assert -np.log(found[np.arange(len(test)), test[:, -1].astype(int)]).mean() < theirs + 0.005
