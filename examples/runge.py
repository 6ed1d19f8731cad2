"""Lambe (2012, section 8.2): interpolating Runge's function on uniform and on Chebyshev points."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)

functions = {
    "1/(1 + 25x²)": lambda x: 1 / (1 + 25 * x**2),
    "1/√(1 + 25x²), as in Lambe (2012)": lambda x: 1 / np.sqrt(1 + 25 * x**2),
}
designs = {"uniform": js.designs.grid([(-1, 1)], 11), "Chebyshev": js.designs.chebyshev([(-1, 1)], 11)}
grid = np.linspace(-1, 1, 401)

figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for axes, (title, function) in zip(panels, functions.items(), strict=True):
    axes.plot(grid, function(grid), "k--", label="truth")
    for name, x in designs.items():
        # Eleven terms through eleven points leave no residual, so σ² is given. The curve ignores it.
        model = js.linear.fit(x, function(x), js.bases.legendre(10, domain=(-1, 1)), sigma2=1.0)
        mean = js.predict_mean(model, grid)
        (curve,) = axes.plot(grid, mean, label=f"degree 10 on {name} points")
        axes.plot(x, function(x), "o", color=curve.get_color())
        print(f"{title}, {name} points: largest error {np.abs(mean - function(grid)).max():.3f}")
    axes.set(title=title, xlabel="x")
panels[0].legend()
figure.savefig("runge.png")
