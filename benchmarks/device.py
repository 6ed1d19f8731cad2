"""A short suite, and the comparison with BoTorch, on the device that JAX finds: python benchmarks/device.py

It needs no outside data, but pytest, pytest-xdist and BoTorch. On a TPU, pass `float32`, which runs only the
workloads of jaxsurr.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from programs import PROGRAMS, print_row, score
from speed import alone, split, timed

SUITE = "mathematics/test_gls mathematics/test_kernels mathematics/test_optimize uses/test_predictor"


def describe():
    import jax

    device = jax.devices()[0]
    print(f"{jax.device_count()} × {device.device_kind} ({device.platform}), jax {jax.__version__}\n")
    return device.platform


def suite():
    files = [f"tests/{name}.py" for name in SUITE.split()]
    command = [sys.executable, "-m", "pytest", "-q", "-n0", *files]
    return subprocess.call(command, cwd=Path(__file__).parents[1], env=os.environ | {"XLA_FLAGS": ""})


def time_program(program, options, runs):
    fit, data = PROGRAMS[program](**options), split("piston", runs)
    first, warm, predict = timed(lambda: fit(data.x, data.y, False), 1)
    points = np.random.default_rng(0).random((10**5, data.x.shape[1]))
    return first, warm, timed(lambda: predict(points), 1)[1], score(predict, data)[0]


def beside_botorch(platform):
    columns = "First fit (s)", "Warm fit (s)", "100,000 points (s)", "Error"
    print_row("Piston", "Runs", *columns, header=True)
    programs = {
        "js.fit": {},
        "js.kriging.fit": {},
        "BoTorch": {"device": "cpu" if platform == "cpu" else "cuda"},
    }
    for runs in 80, 300, 1000:
        for program, options in programs.items():
            print_row(
                program, runs, *(f"{value:.3g}" for value in alone(time_program, program, options, runs))
            )


def workloads(dtype):
    import jax
    from scale import arm, data_sets

    import jaxsurr as js

    jax.config.update("jax_enable_x64", dtype == "float64")
    print_row(f"Work in {dtype}", "First call (s)", "Warm (s)", "Error", "Coverage", header=True)

    def report(name, fit, x, y, x_test, truth):
        first, warm, model = timed(lambda: jax.block_until_ready(fit(x, y, dtype=dtype)), 1)
        prediction = js.predict(model, x_test)
        errors = np.asarray(prediction.mean) - truth
        error, coverage = (
            np.sqrt(np.mean(errors**2)) / truth.std(),
            np.mean(abs(errors) < 1.96 * prediction.std),
        )
        print_row(name, *(f"{value:.3g}" for value in (first, warm, error, coverage)))

    x, y, x_test, truth = data_sets()
    report("js.many.fit, 1,000 sets of 50 runs", js.many.fit, x, y, x_test, truth.T)
    for name, fit, runs in (
        ("js.fit", js.fit, 300),
        ("js.vecchia.fit", partial(js.vecchia.fit, progress=False), 100_000),
    ):
        data = arm(runs)
        report(f"{name}, {runs:,} runs", fit, data.x, data.y, data.x_test, data.y_test)


if __name__ == "__main__":
    platform, failed = alone(describe), 0  # each part has a process, and so the device's memory, to itself
    if "float32" not in sys.argv:
        failed = suite()
        beside_botorch(platform)
        print()
    alone(workloads, "float32" if "float32" in sys.argv else "float64")
    sys.exit(failed)
