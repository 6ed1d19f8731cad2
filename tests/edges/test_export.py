"""A model handed on: to ONNX Runtime, to a float32 program and to OpenMDAO."""

import json
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, close
from saved_models import CUSTOM, FIXTURES
from tiers import tiered

import jaxsurr as js
from jaxsurr.export.to_onnx import _metadata

RUNTIME = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
numpy.save("found", session.run(["mean", "std"], {"x": numpy.load("x.npy")}))
assert session.run(None, {"x": numpy.load("x.npy")[:1]})[0].shape[0] == 1 and "jax" not in sys.modules
print(session.get_modelmeta().custom_metadata_map["categories"])
"""


def saved(name):
    return js.load(next(FIXTURES.glob(f"models-*/{name}.jaxsurr")), CUSTOM)


@pytest.mark.parametrize(
    "name", tiered(["fit", "declared", "ridge", "chaos", "field"], slow=["fit"], long=["field"])
)
def test_onnx_runtime_alone_predicts_as_the_model_does(name, tmp_path):
    model = saved(name)
    x = model.space.from_unit(np.resize(X_NEW, (1500, 4))) if model.space else np.resize(X_NEW, (1500, 2))
    js.export.onnx(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x", x)
    categories = json.loads(subprocess.check_output([sys.executable, "-c", RUNTIME], cwd=tmp_path))
    assert categories == ({"d": {"p": 0, "q": 1}} if model.space else {})
    (mean, std), expected = np.load(tmp_path / "found.npy"), js.predict(model, x)
    close(mean, expected.mean, 1e-7)
    np.testing.assert_allclose(std, expected.std, 0.01)


@pytest.mark.parametrize("length", [1.0, 3.0, 10.0])
def test_the_small_standard_deviations_of_a_smooth_model_are_kept(length, tmp_path):
    import onnxruntime

    x, x_new = np.split(np.random.default_rng(0).random((560, 3)), [60])
    model = js.kriging.fit(x, np.sin(1 + x[:, 0]) * np.exp(x[:, 1] * x[:, 2]), js.kernels.gaussian(length))
    js.export.onnx(model, tmp_path / "model.onnx")
    std = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["std"], {"x": x_new})[0]
    # At the longest length, the model itself is 0.6% from the answer in extended precision.
    expected, moved = (js.predict(model, each).std for each in (x_new, np.nextafter(x_new, 1)))
    np.testing.assert_allclose(std, expected, 0.01 + float(abs(moved / expected - 1).max()))


def test_the_ranges_in_the_metadata_are_those_of_the_runs():
    space = js.Space({"a": js.space.log(1, 100), "d": js.space.categorical([9, 5, 7, 2, 1]), "b": (-2, 2)})
    table = {"a": 2 + 9 * X[:, 0], "d": np.resize([2, 5, 7], len(X)), "b": X[:, 1] - 1}
    model, points = js.linear.fit(table, Y, space=space), space.encode(table)
    ranges = json.loads(_metadata(model, False)["ranges"])
    close(ranges, np.c_[points.min(0), points.max(0)], 1e-12)
    assert ranges[1] == [2, 7]


@pytest.mark.slow
def test_what_cannot_be_exported_is_refused_and_a_wrong_file_is_not_written(tmp_path, monkeypatch):
    for name, kind in ("vecchia", "Vecchia"), ("classifier", "Classifier"):
        with pytest.raises(TypeError, match=kind):
            js.export.onnx(saved(name), tmp_path / "model")
    from jaxsurr.export import graph

    right, other = graph.serialised, js.linear.fit(X, 1.001 * Y)
    monkeypatch.setattr(graph, "serialised", lambda model, *rest: right(other, *rest))
    with pytest.raises(ValueError, match="Nothing was written"):
        js.export.onnx(js.linear.fit(X, Y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_float64_model_works_in_a_float32_program(tmp_path):
    def uses(model, x):
        def loss(point):
            prediction = js.predict(model, point, noisy=True)
            return prediction.mean + prediction.std

        return (
            js.predict_mean(model, x),
            jax.jit(jax.vmap(jax.grad(loss)))(x),
            jax.hessian(js.predictor(model))(x[0]),
        )

    js.save(js.kriging.fit(X, Y, js.kernels.gaussian(1.0)), tmp_path / "model")  # all but singular
    x = X_NEW[:5].astype(np.float32)
    with jax.enable_x64(False):
        single = js.load(tmp_path / "model")
        found = uses(single, x)
        assert "In float32" in str(single) and 1e-8 < single.rounding_error < 1e-5
        js.save(single, tmp_path / "again")
        with pytest.raises(RuntimeError, match="needs float64"):
            saved("classifier")
    for ours, exact in zip(found, uses(js.load(tmp_path / "again"), x.astype(float)), strict=True):
        assert ours.dtype == np.float32
        close(ours, exact, 1e-5)
    with pytest.warns(UserWarning, match="varies little beside its size"):
        js.export.float32(js.kriging.fit(X + 1e5, Y))


@pytest.mark.slow
@pytest.mark.parametrize("trained", ["by OpenMDAO", "before"])
def test_openmdao_finds_a_constrained_optimum_with_exact_derivatives(trained, tmp_path):
    import openmdao.api as om

    table = pd.DataFrame(X, columns=["a", "b"])
    results = pd.DataFrame({"f": (table.a - 0.8) ** 2 + (table.b - 0.6) ** 2, "g": table.a + table.b})
    if trained == "before":
        component = js.openmdao.Component(js.kriging.fit(table, results))
    else:
        component = om.MetaModelUnStructuredComp(default_surrogate=js.openmdao.Surrogate(eval_rmse=True))
        for add, columns in (component.add_input, table), (component.add_output, results):
            for name in columns:
                add(name, 0.5, training_data=columns[name].to_numpy())
    problem = om.Problem(
        driver=om.ScipyOptimizeDriver(optimizer="SLSQP", disp=False), reports=False, work_dir=str(tmp_path)
    )
    problem.model.add_subsystem("surrogate", component, promotes=["*"])
    for name in table:
        problem.model.add_design_var(name, lower=0, upper=1)
    problem.model.add_objective("f")
    problem.model.add_constraint("g", upper=1)
    problem.setup()
    with jax.numpy_rank_promotion("allow"):
        assert problem.run_driver().success
    close(np.r_[problem["a"], problem["b"]], [0.6, 0.4], 0.01)
    close(problem.compute_totals(["f", "g"], ["a", "b"], return_format="array"), [[-0.4, -0.4], [1, 1]], 0.01)
