"""Every verb on every model, first call and warm: python benchmarks/verbs.py [small | large] [model ...]

Each model has a fresh process, in which the verbs are called in the order of the columns.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from programs import print_row
from speed import alone, timed

SIZES = {"small": (60, 4), "large": (300, 10)}  # runs and inputs


def response(x):
    return np.sin(3 * x[:, 0]) * x[:, 1] + np.exp(x @ np.linspace(1, 0, x.shape[1]) / 3)


def fits(js, runs, inputs):
    rng = np.random.default_rng(0)
    x, many = rng.random((runs, inputs)), rng.random((20 * runs, inputs))
    y, few = response(x), x[: runs // 6]
    slopes = np.stack(
        [(response(few + step) - response(few - step)) / 2e-6 for step in 1e-6 * np.eye(inputs)], 1
    )
    scattered = np.repeat(y, 3) + 0.1 * np.repeat(x[:, 0], 3) * rng.normal(size=3 * runs)
    return {
        "js.fit": partial(js.fit, x, y, progress=False),
        "kriging": partial(js.kriging.fit, x, y),
        "linear": partial(js.linear.fit, x, y, js.bases.legendre(2)),
        "chaos": partial(js.chaos.fit, x, y),
        "field (1,000 outputs)": partial(js.fields.fit, x, np.sin(np.outer(y, np.linspace(0.5, 1, 1000)))),
        "stochastic": partial(js.stochastic.fit, np.repeat(x, 3, 0), scattered),
        "multi-fidelity": partial(js.multifidelity.fit, [x, few], [y / 2 + x[:, 0], response(few)]),
        "gradients": partial(js.gradients.fit, few, response(few), slopes),
        "many (× 10)": partial(js.many.fit, x, [y + k * x[:, 0] for k in range(10)]),
        "Vecchia (runs × 20)": partial(js.vecchia.fit, many, response(many), progress=False),
        "classification": partial(js.classification.fit, x, y > np.median(y)),
    }


VERBS = (
    "fit",
    "print",
    "predict",
    "loo",
    "update",
    "sobol_indices",
    "main_effects",
    "paths",
    "propose",
    "save, load",
)


def measure(name, runs, inputs):
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    points, key = np.random.default_rng(1).random((10_000, inputs)), jax.random.key(0)
    first, warm, model = timed(lambda: jax.block_until_ready(fits(js, runs, inputs)[name]()), 0)
    predict = js.classification.predict_proba if name == "classification" else js.predict
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model")
        new = js.predict_mean(model, points[:1]) if name.startswith("field") else response(points[:1])
        goal = "explore" if name.startswith("field") else "minimize"
        calls = (
            lambda: str(model),
            lambda: predict(model, points),
            lambda: js.loo(model),
            lambda: js.update(model, points[:1], new),
            lambda: js.sobol_indices(model, key=key),
            lambda: js.main_effects(model, key=key),
            lambda: js.draws.paths(model, 8, key=key)(points[:1000]),
            lambda: js.propose(model, count=2, key=key, goal=goal),
            lambda: (js.save(model, file), js.load(file)),
        )
        times = [(first, warm)]
        for call in calls:
            try:
                times.append(timed(lambda call=call: jax.block_until_ready(call()), 0)[:2])
            except TypeError:  # the verb does not take this model
                times.append(None)
    return [f"{each[0]:.2g} / {each[1]:.2g}" if each else "" for each in times]


if __name__ == "__main__":
    import jaxsurr

    for size in [size for size in SIZES if size in sys.argv] or SIZES:
        print("\n{} runs of {} inputs: seconds for the first call / a later one\n".format(*SIZES[size]))
        print_row("Model", *VERBS, header=True)
        names = list(fits(jaxsurr, 10, 2))
        for name in [name for name in names if name.split()[0] in sys.argv] or names:
            print_row(name, *alone(measure, name, *SIZES[size]))
