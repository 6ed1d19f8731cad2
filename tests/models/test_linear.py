"""Linear models against NIST, R and dense formulas."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import X_NEW, X, Y, close, halton, slope
from scipy import optimize, stats

import jaxsurr as js

QUADRATIC = js.bases.monomial(2)
WEIGHTS = np.linspace(0.5, 3, 15)


def terms(x):
    a, b = x.T
    return np.c_[a**0, a, b, a * a, a * b, b * b]


F, F_NEW = terms(X), terms(X_NEW)


@pytest.mark.parametrize("name", ["norris", "longley", "filip", "wampler1", "wampler2", "wampler3"])
def test_nist_certified_values(data_folder, table, name):
    case, rows = json.loads((data_folder / "nist.json").read_text())[name], table(f"nist_{name}")
    model = js.linear.fit(rows[:, :-1], rows[:, -1], js.bases.monomial(case["degree"]))
    np.testing.assert_allclose(model.beta, case["coefficients"], rtol=1e-8)
    np.testing.assert_allclose(
        model.beta_std, case["standard_errors"], rtol=1e-8, atol=1e-8 * (not case["residual_sd"])
    )
    close(model.r_squared, case["r_squared"], 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(("index", "degree"), list(enumerate([1, 3, 2, 1])))
def test_r_lm(reference, index, degree):
    case = reference("r_lm")[index]
    model = js.linear.fit(case["X"], case["y"], js.bases.monomial(degree))
    prediction = js.predict(model, case["X_new"])
    found = {
        "beta": model.beta,
        "beta_se": model.beta_std,
        "sigma": np.sqrt(model.sigma2),
        "df": model.dof,
        "r_squared": model.r_squared,
        "leverage": model.leverage,
        "loo_residual": case["y"] - js.loo(model).mean,
        "mean": prediction.mean,
        "se_mean": prediction.std,
        "confidence": np.transpose(prediction.interval(case["level"])),
        "prediction": np.transpose(js.predict(model, case["X_new"], noisy=True).interval(case["level"])),
        "scheffe_band": np.transpose(js.linear.band(model, case["X_new"], case["level"])),
    }
    for name, value in found.items():
        close(value, case[name], 1e-9)


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_weighted_and_ridge_fits_match_the_normal_equations(ridge):
    model = js.linear.fit(X, Y, QUADRATIC, ridge, weights=WEIGHTS)
    inverse = np.linalg.inv(F.T * WEIGHTS @ F + ridge * np.eye(6))
    solver = inverse @ F.T * WEIGHTS
    sigma2 = WEIGHTS @ (Y - F @ solver @ Y) ** 2 / (15 - np.trace(F @ solver))
    close(model.beta, solver @ Y)
    close(model.beta_cov, sigma2 * inverse)
    close(model.leverage, np.diag(F @ solver))
    close(js.linear.smoother(model, X_NEW), F_NEW @ solver)
    close(js.predict(model, X_NEW, full_cov=True).cov, sigma2 * F_NEW @ inverse @ F_NEW.T)

    for found, labels in (
        (js.loo(model, noisy=True), np.arange(15)),
        (js.kfold(model, 4, True), np.arange(15) % 4),
    ):
        for out in (labels == label for label in set(labels)):
            weights = WEIGHTS * ~out
            inverse = np.linalg.inv(F.T * weights @ F + ridge * np.eye(6))
            close(np.asarray(found.mean)[out], F[out] @ inverse @ F.T @ (weights * Y))
            close(
                np.asarray(found.var)[out], sigma2 * (np.diag(F[out] @ inverse @ F[out].T) + 1 / WEIGHTS[out])
            )


@pytest.mark.parametrize("degree", [3, 5], ids=["10 terms", "21 terms for 15 runs"])
def test_cross_validated_ridge_beats_every_other_under_refitting(degree):
    y = Y + 0.2 * np.random.default_rng(0).normal(size=15)
    model = js.linear.fit(X, y, js.bases.legendre(degree), ridge=None)
    f = np.asarray(model.basis(X))

    def press(ridge):
        fits = [
            np.linalg.solve(f[o].T @ f[o] + ridge * np.eye(f.shape[1]), f[o].T @ y[o])
            for o in ~np.eye(15, dtype=bool)
        ]
        return np.sum((np.sum(f * fits, 1) - y) ** 2)

    assert press(float(model.ridge)) <= min(map(press, np.logspace(-6, 4, 200))) * (1 + 1e-6)


def test_bayesian_regression_matches_the_dense_posterior():
    mean, variances = np.arange(6) / 5, np.linspace(1, 4, 6)

    def loss(sigma2):
        return -stats.multivariate_normal(F @ mean, F * variances @ F.T + sigma2 * np.eye(15)).logpdf(Y)

    model = js.linear.fit(X, Y, QUADRATIC, beta_prior=(mean, variances))
    close(model.sigma2, optimize.minimize_scalar(loss, bounds=(1e-3, 10), options={"xatol": 1e-10}).x, 1e-6)
    cov = np.linalg.inv(F.T @ F / float(model.sigma2) + np.diag(1 / variances))
    beta = cov @ (F.T @ Y / float(model.sigma2) + mean / variances)
    close(model.beta, beta)
    close(js.predict(model, X_NEW).var, np.diag(F_NEW @ cov @ F_NEW.T))


def test_the_two_point_band_of_section_7_1():
    model, x = js.linear.fit([-1, 1], [0, 2], sigma2=0.25), np.linspace(-1, 1, 5)
    close(js.linear.smoother(model, x), np.c_[1 - x, 1 + x] / 2)
    half = np.sqrt(stats.chi2.ppf(0.95, 2) * 0.25 * (1 + x**2) / 2)
    close(js.linear.band(model, x), [1 + x - half, 1 + x + half])
    assert np.isnan(js.loo(model).mean).all()


@pytest.mark.slow
def test_the_band_holds_the_whole_curve_and_pointwise_intervals_do_not():
    x, grid, trials = np.linspace(-1, 1, 20), np.linspace(-1, 1, 101), 4000
    curve = np.polynomial.Polynomial([1, -2, 0.5, 3])

    def holds(y):
        model = js.linear.fit(x, y, js.bases.monomial(3))
        limits = js.linear.band(model, grid), js.predict(model, grid).interval()
        return [jnp.all((lower <= curve(grid)) & (curve(grid) <= upper)) for lower, upper in limits]

    band, pointwise = np.mean(
        jax.jit(jax.vmap(holds))(curve(x) + np.random.default_rng(1).normal(size=(trials, 20))), 1
    )
    assert 0.95 - 2 * np.sqrt(0.95 * 0.05 / trials) <= band < 0.99
    assert pointwise < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"ridge": None}, {"beta_prior": (0.0, 4.0)}], ids=["least squares", "ridge", "Bayesian"]
)
def test_gradients_through_the_fit(options):
    def output(data):
        prediction = js.predict(
            js.linear.fit(data[:, :2], data[:, 2], js.bases.legendre(2), weights=data[:, 3], **options), X_NEW
        )
        return jnp.sum(prediction.mean + prediction.std)

    data, direction = np.c_[X, Y, WEIGHTS], np.random.default_rng(2).normal(size=(15, 4))
    close(np.vdot(jax.jit(jax.grad(output))(data), direction), slope(output, data, direction, 1e-4), 1e-4)


def test_dependent_terms_leave_the_fit_without_them():
    def widen(x):
        return np.c_[x, x[:, 0] - 2 * x[:, 1]]

    model, plain = js.linear.fit(widen(X), Y), js.linear.fit(X, Y)
    close(js.linear.band(model, widen(X_NEW)), js.linear.band(plain, X_NEW))
    close(model.basis(widen(X_NEW)) @ model.beta, js.predict_mean(plain, X_NEW))
    assert "1 of 4 terms depend" in str(model)


def test_an_input_that_never_varied_is_ignored():
    model = js.linear.fit(np.c_[X, np.full(15, 3.0)], Y, QUADRATIC)
    close(js.predict_mean(model, np.c_[X_NEW, np.full(200, 3.5)]), F_NEW @ np.linalg.lstsq(F, Y)[0])
    assert "never varied" in str(model)


def test_units_masks_and_a_constant_y():
    expected, scale = F_NEW @ np.linalg.lstsq(F, Y)[0], np.array([1e-6, 1e6])
    close(js.predict_mean(js.linear.fit(X * scale, Y * 1e-12, QUADRATIC), X_NEW * scale), expected * 1e-12)
    close(js.predict_mean(js.linear.fit(X + 1e6, Y + 1e6, QUADRATIC), X_NEW + 1e6) - 1e6, expected, 1e-7)
    y = np.r_[Y, np.nan, 7.0]
    model = js.linear.fit(halton(17), y, QUADRATIC, mask=np.isfinite(y), weights=np.arange(17) < 16)
    close(js.predict_mean(model, X_NEW), expected)
    flat = js.linear.fit(X, np.full(15, 5.0), QUADRATIC)
    close(js.predict_mean(flat, X_NEW), np.full(200, 5.0))
    assert np.isfinite(jax.grad(lambda x: js.predict(flat, x).std)(X[0])).all() and flat.r_squared == 1


def test_nan_under_jit_gives_a_failed_status():
    model = jax.jit(js.linear.fit)(X, np.r_[np.nan, Y[1:]])
    assert not model.status.ok and np.isnan(js.predict(model, X_NEW).mean).all()


def test_float32():
    model = js.linear.fit(X, Y, QUADRATIC, dtype=jnp.float32)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((model, js.linear.band(model, X_NEW)))} == {"float32"}
    close(model.beta, np.linalg.lstsq(F, Y)[0], 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.linear.fit(X, Y, js.bases.monomial(5)), "21 terms for 15 runs"),
        (lambda: js.linear.fit(X[:6], Y[:6], QUADRATIC), "6 terms for 6 runs"),
        (
            lambda: js.linear.fit(halton(15, 21), Y, js.bases.monomial(10)),
            "44,352,165 terms.*limit of 10,000",
        ),
        (
            lambda: js.linear.fit(np.zeros((10**5, 21)), np.zeros(10**5), js.bases.monomial(3)),
            "above the limit",
        ),
        (lambda: js.linear.fit(X, Y, ridge=-1.0), "ridge must be"),
        (lambda: js.linear.fit(X, Y, weights=-WEIGHTS), "weights must be"),
        (lambda: js.linear.fit(X, Y, ridge=1.0, beta_prior=(0, 1)), "not both"),
        (lambda: js.linear.fit(X, Y, beta_prior=(0, -1)), "positive definite"),
        (lambda: js.linear.fit(X, Y, beta_prior=([0, 0], 1)), "3 terms"),
        (lambda: js.linear.fit(X, Y, lambda point: jnp.log(point - 0.5)), "basis is NaN"),
        (lambda: js.linear.band(js.linear.fit(X, Y), X_NEW, 95), "level must"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_tall_fit_with_weights_over_twelve_decades():
    rng = np.random.default_rng(0)
    x, weights = rng.random((4300, 2)), 10 ** rng.uniform(-6, 6, 4300)
    y, root = x @ [1.0, -2.0] + rng.normal(size=4300), np.sqrt(weights)
    expected = np.linalg.lstsq(np.c_[np.ones(4300), x] * root[:, None], y * root)[0]
    close(js.linear.fit(x, y, weights=weights).beta, expected)


@pytest.mark.parametrize("apart", [1.0, 1e-7, 0.0], ids=["independent", "nearly dependent", "dependent"])
def test_a_tall_table_gives_the_least_squares_fit(apart):
    rng = np.random.default_rng(0)
    x = rng.random((4500, 3))
    x[:, 2] = x[:, 1] + apart * x[:, 2]
    y, terms = np.sin(x.sum(1)) + rng.normal(size=len(x)), np.c_[np.ones(len(x)), x]
    close(js.predict_mean(js.linear.fit(x, y), x[:50]), terms[:50] @ np.linalg.lstsq(terms, y)[0], 1e-6)
