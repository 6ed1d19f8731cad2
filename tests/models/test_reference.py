"""Kriging against the answers of DiceKriging, nlme and the DACE manual, and on real data."""

import jax
import numpy as np
import pytest
from helpers import close, error
from tiers import tiered

import jaxsurr as js


def trend(case):
    return js.bases.monomial({"constant": 0, "linear": 1}[case["trend"]])


def dice_kernel(name, ranges=None, power=None):
    if name == "gauss":
        return js.kernels.gaussian(None if ranges is None else ranges * np.sqrt(2))
    if name == "powexp":
        return js.kernels.power_exponential(ranges, power)
    return js.kernels.matern({"exp": 0.5, "matern3_2": 1.5, "matern5_2": 2.5}[name], ranges, form="product")


def check_prediction(model, case):
    prediction = js.predict(model, case["X_new"], full_cov=True)
    close(model.beta, case["beta"], 1e-8)
    close(prediction.mean, case["mean"], 1e-8)
    close(prediction.std, case["sd"], 1e-8)
    close(prediction.cov, case["cov"], 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("index", tiered(range(30), long=set(range(30)) - {1, 12, 15, 26, 29}))
def test_dicekriging_at_fixed_ranges(reference, index):
    case = reference("dicekriging_fixed")[index]
    x, y, parameters = case["X"], case["y"], (case["range"], case.get("power"))
    model = js.kriging.fit(x, y, dice_kernel(case["kernel"], *parameters), trend(case), "ml")
    close(model.sigma2, case["sigma2"], 1e-8)
    check_prediction(model, case)
    close(js.loo(model).mean, case["loo_mean"], 1e-8)
    close(js.loo(model).std, case["loo_sd"], 1e-8)

    def log_likelihood(parameters):
        return -js.objectives.ml(dice_kernel(case["kernel"], *parameters), x, y, trend=trend(case))

    value, gradient = jax.jit(jax.value_and_grad(log_likelihood))(parameters)
    close(value, case["loglik"], 1e-8)
    close(np.concatenate(jax.tree.leaves(gradient)), case["loglik_grad"], 1e-8)


@pytest.mark.parametrize("index", range(4))
def test_dicekriging_with_known_noise(reference, index):
    case = reference("dicekriging_noisy")[index]
    kernel = dice_kernel(case["kernel"], case["range"])
    options = {"trend": trend(case), "noise": case["noise_var"], "sigma2": case["sigma2"]}
    check_prediction(js.kriging.fit(case["X"], case["y"], kernel, **options), case)
    close(-js.objectives.ml(kernel, case["X"], case["y"], **options), case["loglik"], 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("index", range(6))
def test_dicekriging_maximum_likelihood(reference, index):
    case = reference("dicekriging_mle")[index]
    kernel, noise = dice_kernel(case["kernel"]), case.get("noise_var", 0.0)
    model = js.kriging.fit(case["X"], case["y"], kernel, trend(case), "ml", noise, tol=1e-12)
    assert model.status.converged
    np.testing.assert_allclose(
        model.kernel.theta, dice_kernel(case["kernel"], case["range"]).theta, rtol=1e-4
    )
    close(model.sigma2, case["sigma2"], 1e-4)
    close(model.beta, case["beta"], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("index", tiered(range(10), long=[1, 2, 4, 5, 7, 8]))
def test_nlme(reference, index):
    case = reference("nlme_gls")[index]
    x, y, method = case["X"], case["y"], case["method"].lower()
    kernel = (
        js.kernels.gaussian(isotropic=True)
        if case["kernel"] == "corGaus"
        else js.kernels.matern(0.5, isotropic=True)
    )
    model = js.kriging.fit(x, y, kernel, trend(case), method, None if case["nugget"] else 0.0, tol=1e-12)
    n, p = len(y), len(case["beta"])
    close(model.kernel.theta, case["range"], 1e-4)
    close(model.sigma2, (1 - case["nugget"]) * case["sigma"] ** 2, 1e-4)
    close(model.noise, case["nugget"] * case["sigma"] ** 2, 1e-4)
    close(model.beta, case["beta"], 1e-4)
    close(model.beta_std * np.sqrt(n / (n - p) if method == "ml" else 1), case["beta_se"], 1e-4)
    held, nugget = kernel.replace(theta=case["range"]), case["nugget"] / (1 - case["nugget"])
    close(-getattr(js.objectives, method)(held, x, y, trend=trend(case), nugget=nugget), case["loglik"], 1e-8)


def test_dace_manual(reference, table):
    case, rows = reference("dace_manual"), table("dace_data1")
    x, y, point = rows[:, :2], rows[:, 2], np.array(case["x"], float)
    model = js.kriging.fit(
        x, y, js.kernels.gaussian(x.std(0, ddof=1) / np.sqrt(case["theta"])), objective="ml"
    )
    gradient = jax.grad(js.predict_mean, 1)
    found = {
        "beta": (model.beta[0] - y.mean()) / y.std(ddof=1),
        "sigma2": model.sigma2,
        "mean": js.predict_mean(model, point),
        "mse": js.predict(model, point).var,
        "mean_grad": gradient(model, point),
        "mse_grad": jax.grad(lambda point: js.predict(model, point).var)(point),
        "mean_grad_at_first_site": gradient(model, x[0]),
    }
    for name, value in found.items():
        np.testing.assert_allclose(value, case[name], rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objective", "limit"), [("posterior", 0.3), ("reml", 0.3), ("ml", 0.3), ("cv", 0.5)]
)
def test_nuclear_criticality(table, objective, limit):
    train, test = table("irsn_train"), table("irsn_test")
    model = js.kriging.fit(train[:, :5], train[:, 5], objective=objective)
    assert model.status.converged
    assert error(js.predict_mean(model, test[:, :5]), test[:, 5]) < limit


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("squar_exp", lambda s, theta: js.kernels.gaussian(s / theta**0.5)),
        ("abs_exp", lambda s, theta: js.kernels.matern(0.5, s / theta, "product")),
        ("matern32", lambda s, theta: js.kernels.matern(1.5, s / theta, "product")),
        ("matern52", lambda s, theta: js.kernels.matern(2.5, s / theta, "product")),
        ("pow_exp", lambda s, theta: js.kernels.power_exponential(s / theta ** (1 / 1.9), 1.9)),
    ],
)
def test_the_documented_conversions_of_smt_s_theta(name, kernel):
    theirs = pytest.importorskip("smt.surrogate_models").KRG(corr=name, n_start=1, print_global=False)
    x, x_new = np.split(np.random.default_rng(0).random((30, 2)) * [1, 50], 2)
    y = np.abs(x[:, 0] - 0.5) + np.sin(x[:, 1] / 5)
    theirs.set_training_values(x, y)
    theirs.train()
    ours = js.kriging.fit(x, y, kernel(x.std(0, ddof=1), theirs.optimal_theta), objective="ml")
    np.testing.assert_allclose(js.predict_mean(ours, x_new), theirs.predict_values(x_new)[:, 0], atol=1e-5)
