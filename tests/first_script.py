"""A user's first script, on two data sets. It prints what each call compiled, and needs a scratch folder."""

import json
import sys
from pathlib import Path

import jax
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_dump_ir_to", sys.argv[1])
PROGRAMS = Path(sys.argv[1])


def script(runs):
    rng, key, found = np.random.default_rng(runs), jax.random.key(runs), {}
    x, points = rng.random((runs, 2)), rng.random((3 * runs, 2))
    y = np.sin(5 * x[:, 0]) + x[:, 1] ** 2

    def call(name, verb, *arguments, **named):
        before = set(PROGRAMS.iterdir())
        result = verb(*arguments, **named)
        sizes = [path.read_text().count(" stablehlo.") for path in set(PROGRAMS.iterdir()) - before]
        found[name] = [len(sizes), sum(sizes)]
        return result

    model = call("fit", js.fit, x, y)
    call("print", str, model)
    call("predict", js.predict, model, points)
    call("predict_mean", js.predict_mean, model, points)
    call("loo", js.loo, model)
    call("sobol_indices", js.sobol_indices, model, key=key)
    call("propose", js.propose, model, count=3, key=key)
    call("propose a minimum", js.propose, model, key=key, goal="minimize")
    call("paths", lambda: js.draws.paths(model, 4, key=key)(points))
    call("main_effects", js.main_effects, model, key=key)
    call("update", js.update, model, x[:1] / 2, y[:1])
    call("kriging.fit", js.kriging.fit, x, y)
    call("linear.fit", js.linear.fit, x, y)
    call("classification.fit", js.classification.fit, x, y > 0.5)
    return found


print(json.dumps({"first": script(30), "next": script(27)}))
