"""Several devices and processes, float32, and the programs that accelerators would get."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import X_NEW, base_function, close, coverage, error, halton
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr
from tiers import tiered

import jaxsurr as js
from jaxsurr._jax.compile import PLATFORM

SCRIPT = [sys.executable, str(Path(__file__).parents[1] / "on_devices.py")]
X, TRUTH = halton(40), base_function(X_NEW)
Y = base_function(X)
GRADIENTS = np.c_[5 * np.cos(5 * X[:, 0]), 2 * X[:, 1]]
F32 = {"dtype": jnp.float32}
FITS = {
    "fit": lambda x, y: js.fit(x, y, **F32),
    "kriging": lambda x, y: js.kriging.fit(x, y, trend=js.bases.monomial(1), **F32),
    "linear": lambda x, y: js.linear.fit(x, y, js.bases.legendre(5), **F32),
    "many": lambda x, y: js.many.fit(x, [y, y], **F32),
    "shared": lambda x, y: js.kriging.fit(x, jnp.stack([y, y], 1), **F32),
    "gradients": lambda x, y: js.gradients.fit(x, y, GRADIENTS, js.kernels.matern(2.5), **F32),
    "stochastic": lambda x, y: js.stochastic.fit_sites(x, y, 1e-4, 4, fit=js.kriging.fit, **F32),
    "multifidelity": lambda x, y: js.multifidelity.fit([x, x[:12]], [y / 2 + x[:, 0], y[:12]], **F32),
}


each_fit = pytest.mark.parametrize(
    "name", tiered(FITS, slow=set(FITS) - {"linear", "many"}, long=["multifidelity"])
)


@pytest.mark.slow
def test_three_devices():
    assert "3 devices, 1 processes" in subprocess.check_output(SCRIPT, text=True, timeout=600)


@pytest.mark.long
def test_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    with ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen([*SCRIPT, port, rank], stdout=subprocess.PIPE, text=True))
            for rank in "01"
        ]
        for process in processes:
            stack.callback(process.kill)
        assert all("2 devices, 2 processes" in process.communicate(timeout=600)[0] for process in processes)


@each_fit
def test_float32_stays_float32_and_its_intervals_cover(name):
    model = FITS[name](X, Y)
    prediction = js.predict(model, X_NEW, noisy=name == "linear")
    assert {leaf.dtype.name for leaf in jax.tree.leaves((model, prediction))} == {"float32"}
    truth = np.broadcast_to(TRUTH, prediction.mean.shape[::-1]).T
    assert error(prediction.mean, truth) < 0.03 and coverage(prediction, truth) > 0.85


def lowered(function, *arguments):
    """The text of a function's program for GPUs and TPUs, which must never call back to the host."""
    arguments = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, jnp.float32), arguments)
    with jax.enable_x64(False):
        exported = jax.export.export(jax.jit(function), platforms=("cuda", "tpu"))(*arguments)
    text = exported.mlir_module()
    assert exported.platforms == ("cuda", "tpu") and "callback" not in text and "lapack" not in text
    return text


@each_fit
def test_fit_and_predict_lower_for_gpus_and_tpus(name):
    assert "f64" not in lowered(lambda x, y, new: js.predict(FITS[name](x, y), new).interval(), X, Y, X_NEW)


@pytest.mark.long
def test_classifiers_and_vecchia_models_in_float32_and_lowered():
    def probabilities(x, labels, new):
        return js.classification.predict_proba(js.classification.fit(x, labels, classes=(0, 1), **F32), new)

    assert np.mean((probabilities(X, Y > 0.5, X_NEW)[:, 1] > 0.5) == (TRUTH > 0.5)) > 0.85
    assert "cholesky" in lowered(probabilities, X, Y, X_NEW)
    model = js.vecchia.fit(halton(1000), base_function(halton(1000)), anchors=40, **F32)
    prediction = js.predict(model, X_NEW)
    assert error(prediction.mean, TRUTH) < 0.003 and coverage(prediction, TRUTH) > 0.9
    assert "cholesky" in lowered(lambda model, new: js.predict(model, new).interval(), model, X_NEW)


def test_an_accelerator_s_batches_give_the_loop_s_answers():
    sets = X.reshape(2, 20, 2), Y.reshape(2, 20)
    expected = [js.predict_mean(js.kriging.fit(x, y), X_NEW) for x, y in zip(*sets, strict=True)]
    with PLATFORM("cuda"):
        close(js.predict_mean(js.many.fit(*sets), X_NEW).T, expected, 1e-5)


def test_an_accelerator_s_search_takes_the_same_steps():
    def rosenbrock(t, _):
        return jnp.sum(100 * (t[1:] - t[:-1] ** 2) ** 2 + (1 - t[:-1]) ** 2)

    def search(budget):
        return js.optimize.minimize(rosenbrock, None, -np.ones((1, 1, 12)), [(-2.0, 2.0)] * 12, 1e-12, budget)

    def points(platform):  # before and after its memory has filled, and at the end
        with PLATFORM(platform):
            return jax.lax.map(search, np.array([3, 20, 45, 300])).t

    close(points("cuda"), points("cpu"), 1e-6)
    close(points("cuda")[-1], np.ones(12), 1e-5)


@pytest.mark.long
def test_an_accelerator_s_wide_blocks_give_the_same_model():
    x, points = halton(230, 3), np.random.default_rng(0).random((3000, 3))
    y = np.abs(x[:, 0] - 0.4) + np.sin(9 * x[:, 1] * x[:, 2])
    model = js.fit(x, y)
    expected = js.predict(model, points)
    with PLATFORM("cuda"):
        same, refitted = js.predict(model, points), js.predict(js.fit(x, y), points)
    # The kink takes weights of 10¹⁰ on the correlations, whose rounding differs between the two programs.
    close(same.mean, expected.mean, 1e-5)
    close(same.std, expected.std, 1e-3)
    assert np.mean(np.abs(refitted.mean - expected.mean) / expected.std) < 0.05


def serial_steps(jaxpr):
    """The steps of a program's loops, with one turn of each search, and the longer side of each branch."""
    total = 0
    for equation in jaxpr.eqns:
        inner = [serial_steps(each) for each in jaxprs_in_params(equation.params)]
        turns = equation.params["length"] if equation.primitive.name == "scan" else 0
        total += turns + max(turns, 1) * max(inner, default=0)
    return total


@pytest.mark.slow
def test_an_accelerator_s_loops_do_not_grow_with_the_rows():
    def steps(platform, runs):
        x, points = np.zeros((runs, 8)), np.zeros((10 * runs, 8))
        with PLATFORM(platform):
            traced = jax.make_jaxpr(lambda x, y: js.predict(js.fit(x, y), points))(x, x[:, 0])
        return serial_steps(dce_jaxpr(traced.jaxpr, True)[0])

    assert steps("cuda", 400) <= steps("cuda", 80) < 1100


def test_a_compiled_fit_moves_nothing_to_or_from_the_host():
    fit = jax.jit(lambda x, y: js.predict(js.kriging.fit(x, y, js.kernels.gaussian()), x).mean)
    x, y = jax.device_put((X, Y))
    compiled = fit.lower(x, y).compile()
    with jax.transfer_guard("disallow"):
        mean = compiled(x, y)
    close(mean, Y, 1e-4)
