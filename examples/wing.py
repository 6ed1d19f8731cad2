"""Lambe (2012, section 2): the induced drag of a wing with 21 inputs. It takes several minutes.

A vortex lattice (lattice.py) stands in for Lambe's Euler solver. It is cheap, so the surrogate can be
checked against the truth.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np
from lattice import BOUNDS, REQUIRED_LIFT, SURFACES, drag_and_missing_lift, goland, least_drag

import jaxsurr as js

js.setup()

keys = jax.random.split(jax.random.key(0), 3)
figure, (errors, progress, shape) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")

# A surrogate of the drag over the whole box, and its measure of goodness against the true errors.
model = js.explore(lambda x: goland(x)[1], BOUNDS, 200, key=keys[0], batch=10).model
x_test = js.designs.random(BOUNDS, 1000, key=keys[1])
truth, prediction = jax.vmap(goland)(x_test)[:, 1], js.predict(model, x_test)
error = np.abs(prediction.mean - truth)
print(f"Error: {np.sqrt(np.mean(error**2)) / truth.std():.1%} of the drag's standard deviation")
print(f"The 95% intervals hold {np.mean(error < 1.96 * prediction.std):.0%} of 1,000 other designs")
ends = np.array([prediction.std.min(), prediction.std.max()])
errors.plot(1e4 * prediction.std, 1e4 * error, ".", markersize=3)
errors.plot(1e4 * ends, 1.96e4 * ends, "k--", label="95% limit")
errors.set(
    title="Surrogate of induced drag", xlabel="predicted √MSE (drag counts)", ylabel="true error (counts)"
)
errors.legend()

# The least drag at the required lift.
result, optimum = (
    js.minimize(drag_and_missing_lift, BOUNDS, 140, key=keys[2], constraints=1),
    least_drag(),
)
print(f"Least drag at a lift of {REQUIRED_LIFT}: {result.best_y:.6f}; a gradient solver finds {optimum:.6f}")
progress.semilogy(1 + np.arange(len(result.y)), 100 * (result.best_so_far / optimum - 1))
progress.set(
    title=f"Least drag at a lift coefficient of {REQUIRED_LIFT}", xlabel="runs", ylabel="% above the optimum"
)
shape.bar(np.arange(1, SURFACES + 1), result.best_x[:SURFACES])
shape.set(
    title=f"Best design, at α = {result.best_x[-1]:.1f}°",
    xlabel="surface, root to tip",
    ylabel="deflection (°)",
)
shape.set_xticks([1, 5, 10, 15, 20])
figure.savefig("wing.png")
