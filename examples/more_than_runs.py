"""Four costly runs of Forrester's function: alone, with their gradients, and with eleven cheap runs."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)


def costly(x: np.ndarray) -> jax.Array:
    return (6 * x - 2) ** 2 * jnp.sin(12 * x - 4)


def cheap(x: np.ndarray) -> jax.Array:
    return costly(x) / 2 + 10 * x - 10


x, x_cheap, grid = np.array([0, 0.4, 0.6, 1]), np.linspace(0, 1, 11), np.linspace(0, 1, 200)
models = {
    "The runs alone": js.fit(x, costly(x)),
    "With gradients": js.gradients.fit(x, costly(x), jax.vmap(jax.grad(costly))(x), js.kernels.gaussian()),
    "With a cheap fidelity": js.multifidelity.fit([x_cheap, x], [cheap(x_cheap), costly(x)]),
}

figure, panels = plt.subplots(1, 3, figsize=(12, 3.8), sharey=True, layout="constrained")
for axes, (title, model) in zip(panels, models.items(), strict=True):
    prediction = js.predict(model, grid)
    axes.fill_between(grid, *prediction.interval(), alpha=0.25, label="95% interval")
    axes.plot(grid, prediction.mean, label="mean")
    axes.plot(grid, costly(grid), "C7--", label="truth")
    axes.plot(x, costly(x), "ko", label="costly runs")
    axes.set(title=title, xlabel="x")
    print(f"{title}: RMS error {np.sqrt(np.mean((prediction.mean - costly(grid)) ** 2)):.2f}")
axes.plot(x_cheap, cheap(x_cheap), "C1x", label="cheap runs")
axes.legend()
figure.savefig("more_than_runs.png")
