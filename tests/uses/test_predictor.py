"""`js.predictor`, as optimisers, samplers and ODE solvers call it."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, base_function, close, halton, slope
from scipy import integrate, optimize

import jaxsurr as js


@pytest.mark.parametrize("fit", [js.fit, js.kriging.fit, js.linear.fit])
def test_it_is_the_mean_with_its_gradient(fit):
    model, point = fit(X, Y), X_NEW[0]
    mean = js.predictor(model)
    # Each program rounds its own way, and the weights of so smooth a response are large.
    close(np.array([mean(each) for each in X_NEW]), js.predict_mean(model, X_NEW), 1e-7)
    close(mean.gradient(point), [slope(mean, point, axis, 1e-3) for axis in np.eye(2)], 1e-4)
    value, gradient = mean.value_and_gradient(list(point))
    close(np.r_[value, gradient], np.r_[mean(point), mean.gradient(point)], 1e-7)


def test_several_outputs_names_and_transformations():
    model = js.kriging.fit(pd.DataFrame(X, columns=["a", "b"]), np.c_[Y, X[:, 0], Y**2])
    mean = js.predictor(model)
    close(mean(pd.Series({"b": 0.2, "a": 0.7})), js.predict_mean(model, [0.7, 0.2]), 1e-7)
    close(jax.jit(jax.vmap(mean))(X_NEW), js.predict_mean(model, X_NEW), 1e-7)
    close(mean.gradient(X_NEW[0]), jax.jacfwd(mean)(X_NEW[0]), 1e-7)
    with pytest.raises(ValueError, match="takes one point"):
        mean(X_NEW)


def test_eager_derivatives_of_a_prediction_at_one_point():
    model, point = js.kriging.fit(X, Y, js.kernels.matern(2.5, 0.5)), X_NEW[0]

    def bound(x):
        return js.predict_mean(model, x) + js.predict(model, x).std

    close(jax.grad(bound)(point), [slope(bound, point, axis) for axis in np.eye(2)], 1e-4)
    close(jax.hessian(bound)(point), [slope(jax.grad(bound), point, axis) for axis in np.eye(2)], 1e-4)


def test_scipy_minimises_and_integrates_it():
    mean = js.predictor(js.kriging.fit(halton(40), base_function(halton(40))))
    found = optimize.minimize(mean.value_and_gradient, [0.7, 0.5], jac=True, bounds=[(0, 1), (0.2, 1)])
    close(found.x, [0.3 * np.pi, 0.2], 0.01)
    area = integrate.solve_ivp(lambda t, _: mean([t, 0.5]), (0, 1), [0.0], rtol=1e-6).y[0, -1]
    close(area, (1 - np.cos(5)) / 5 + 0.25, 0.01)


def test_a_trend_that_calls_back_to_python():
    def terms(point):
        return [1.0, jax.pure_callback(np.sin, point[0], point[0], vmap_method="expand_dims")]

    model = js.linear.fit(X, 2 + 3 * np.sin(X[:, 0]), js.bases.custom(terms))
    close(js.predictor(model)(X_NEW[0]), 2 + 3 * np.sin(X_NEW[0, 0]), 1e-7)


def test_a_float64_model_is_refused_once_float64_is_off():
    model, point = js.kriging.fit(X, Y), np.asarray(X_NEW[0])
    mean = js.predictor(model)
    calls = lambda: mean(point), lambda: mean.gradient(point), jax.jit(lambda: mean(point))
    for call in *calls, lambda: js.loo(model), lambda: model.importance:
        with jax.enable_x64(False), pytest.raises(RuntimeError, match="needs float64"):
            call()


def test_a_first_call_within_a_mesh_does_not_tie_it_to_the_mesh():
    model = js.kriging.fit(X, Y)
    mean = js.predictor(model)
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("rows",))):
        within = float(mean(X_NEW[0]))
    close(np.array([within, mean(X_NEW[0])]), np.full(2, js.predict_mean(model, X_NEW[0])), 1e-7)
