"""Run by test_devices.py: work spread over a mesh gives the answer of one device.

Without arguments there are three devices. With a port and a rank, this is one of two processes.
"""

import sys

import jax
import numpy as np
from helpers import X_NEW, base_function, close, halton

import jaxsurr as js

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
if len(sys.argv) > 1:
    address = f"127.0.0.1:{sys.argv[1]}"
    jax.distributed.initialize(
        address, 2, int(sys.argv[2]), cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    mesh = jax.make_mesh((2,), ("processes",))
else:
    jax.config.update("jax_num_cpu_devices", 3)
    mesh = jax.make_mesh((3, 1), ("a", "b"))

x = halton(200)
y = base_function(x) + np.abs(x[:, 0] - x[:, 1])
sets = x.reshape(5, 40, 2), y.reshape(5, 40)
batch = js.many.fit(*sets, mesh=mesh)
close(js.predict_mean(batch, X_NEW[:7], mesh=mesh), js.predict_mean(js.many.fit(*sets), X_NEW[:7]), 1e-6)

kernel = js.kernels.matern(1.5)
found = js.predict(js.vecchia.fit(x, y, kernel, anchors=0, neighbours=10, mesh=mesh), X_NEW, mesh=mesh)
expected = js.predict(js.vecchia.fit(x, y, kernel, anchors=0, neighbours=10), X_NEW)
close(found.mean, expected.mean, 1e-6)
close(found.std, expected.std, 1e-4)
slopes = [
    jax.jit(jax.grad(lambda model, on=on: js.predict_mean(model, X_NEW[:7], mesh=on).sum()))(
        batch[0]
    ).kernel.theta
    for on in (mesh, None)
]
close(*slopes, 1e-6)

with jax.set_mesh(mesh):
    within = js.many.fit(*sets, mesh=mesh)
    close(js.predict_mean(within, X_NEW[:7], mesh=mesh), js.predict_mean(batch, X_NEW[:7]), 1e-6)
    close(
        jax.jit(lambda x: js.predict_mean(batch, x, mesh=mesh))(X_NEW[:7]),
        js.predict_mean(batch, X_NEW[:7]),
        1e-6,
    )

spread = jax.jit(lambda model, x: js.predict_mean(model, x, mesh=mesh)).lower(batch[0], X_NEW[:198])
assert f"f64[{198 // mesh.size},2]" in spread.compile().as_text()
print(f"{mesh.size} devices, {jax.process_count()} processes")
