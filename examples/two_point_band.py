"""Lambe (2012, section 7.1): Scheffé's band for a line through two points, and then three."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)

grid = np.linspace(-1.5, 1.5, 201)
figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for axes, x in zip(panels, ([-1.0, 1.0], [-1.0, 0.0, 1.0]), strict=True):
    # Two points leave no residual from which to estimate σ², so it is given.
    model = js.linear.fit(x, np.add(x, 1), sigma2=0.05)
    prediction = js.predict(model, grid)
    axes.fill_between(grid, *js.linear.band(model, grid), color="C0", alpha=0.2, label="95% band")
    axes.fill_between(grid, *prediction.interval(), color="C0", alpha=0.4, label="95% pointwise")
    axes.plot(grid, prediction.mean, label="least squares")
    axes.plot(model.x, model.y, "ko", label="runs")
    axes.set(title=f"{len(x)} runs", xlabel="x")
    print(f"{len(x)} runs: ‖S(x)‖² at x = -1, 0, 1 is", np.sum(js.linear.smoother(model, [-1, 0, 1]) ** 2, 1))
panels[0].set_ylabel("y")
panels[0].legend()
figure.savefig("two_point_band.png")
