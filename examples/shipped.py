"""A predictor shipped with jax.export, for a program that has JAX but not jaxsurr.

This example needs `pip install flatbuffers`, with which JAX writes the file.
"""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)

x = js.designs.latin_hypercube([(0, 1), (0, 1)], 30, key=jax.random.key(0))
model = js.fit(x, np.sin(5 * x[:, 0]) + x[:, 1] ** 2)


@jax.jit
def predictor(point: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The model's arrays become constants of the program. For a batch, export a shape (m, 2)."""
    prediction = js.predict(model, point)
    return prediction.mean, prediction.std


exported = jax.export.export(predictor)(jax.ShapeDtypeStruct((2,), np.float64))
Path("predictor.bin").write_bytes(exported.serialize(vjp_order=1))  # with its gradient

CUSTOMER = """
import pathlib, jax, jax.numpy as jnp
jax.config.update("jax_enable_x64", True)
jnp.linalg.cholesky(jnp.eye(1))  # loads the LAPACK routines that the predictor calls on a CPU
predictor = jax.export.deserialize(pathlib.Path("predictor.bin").read_bytes())
(mean, std), slope = jax.value_and_grad(predictor.call, has_aux=True)(jnp.array([0.3, 0.6]))
print(mean, std, *slope)
"""
there = np.array(subprocess.check_output([sys.executable, "-c", CUSTOMER], text=True).split(), float)
here = np.array(predictor(np.array([0.3, 0.6])))
print(f"Mean and standard error here: {here}; in the other program: {there[:2]}, with slope {there[2:]}")
