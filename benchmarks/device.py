"""The main workloads on whatever back end JAX finds: python benchmarks/device.py [float32]

It needs no peer. On a TPU, pass float32.
"""

import sys
from functools import partial

import jax
import numpy as np
from programs import print_row
from scale import arm, data_sets
from speed import timed

import jaxsurr as js

dtype = sys.argv[1] if len(sys.argv) > 1 else "float64"
jax.config.update("jax_enable_x64", dtype == "float64")
device = jax.devices()[0]
print(f"{jax.device_count()} × {device.device_kind} ({device.platform}), jax {jax.__version__}, {dtype}\n")
print_row("Work", "First call (s)", "Warm (s)", "Error", "Coverage", header=True)


def report(name, work, x_test=None, truth=None):
    first, warm, result = timed(lambda: jax.block_until_ready(work()), 1)
    cells = "", ""
    if truth is not None:
        prediction = js.predict(result, x_test)
        errors = np.asarray(prediction.mean) - truth
        cells = (
            f"{np.sqrt(np.mean(errors**2)) / truth.std():.3f}",
            f"{np.mean(abs(errors) < 1.96 * prediction.std):.3f}",
        )
    print_row(name, f"{first:.2f}", f"{warm:.2f}", *cells)
    return result


x, y, x_test, truth = data_sets()
report("js.many.fit, 1,000 sets of 50 runs", partial(js.many.fit, x, y, dtype=dtype), x_test, truth.T)
points = np.random.default_rng(0).random((20_000, 8))
for name, fit, runs in (
    ("js.kriging.fit", js.kriging.fit, 1000),
    ("js.fit", js.fit, 300),
    ("js.vecchia.fit", partial(js.vecchia.fit, progress=False), 100_000),
):
    data = arm(runs)
    model = report(
        f"{name}, {runs:,} runs", partial(fit, data.x, data.y, dtype=dtype), data.x_test, data.y_test
    )
    report("its predictions at 20,000 points", partial(js.predict, model, points))
