"""A laminated cantilever with a material and a count of plies. Run it to write beam_runs.csv again."""

import jax
import numpy as np
import pandas as pd

import jaxsurr as js

MATERIALS = {"carbon": (135e9, 1600), "glass": (40e9, 1900), "aramid": (75e9, 1380), "flax": (25e9, 1300)}
SPACE = js.Space(
    {
        "span": (0.3, 0.9),
        "width": (0.03, 0.08),
        "plies": js.space.integer(4, 16),
        "material": js.space.categorical(MATERIALS),
    }
)


def beam(span, width, plies, material):
    """The tip's deflection in mm under its own weight and a mass of 200 g, and its frequency in Hz."""
    (modulus, density), depth, mass = MATERIALS[material], 6e-4 * plies, 0.2
    stiffness, own = modulus * width * depth**3 / 4 / span**3, density * width * depth * span
    linear = 9.81 * (mass + 3 / 8 * own) / stiffness
    deflection = 1e3 * span * np.tanh(linear / span)  # which a large rotation limits
    return {"deflection": deflection, "frequency": np.sqrt(stiffness / (mass + 0.24 * own)) / 2 / np.pi}


if __name__ == "__main__":
    js.setup()
    table = pd.DataFrame(js.designs.latin_hypercube(SPACE, 40, key=jax.random.key(0), maximin=True)).round(4)
    table = table.join(pd.DataFrame([beam(**run) for run in table.to_dict("records")]))
    table.loc[11, "frequency"] = np.nan  # as when an eigensolver fails
    table.to_csv("beam_runs.csv", index=False, float_format="%.6g")
