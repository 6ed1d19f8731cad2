"""Lambe (2012, section 8.1): a function with a kink, under least squares and under two kernels."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)


def piecewise(x: np.ndarray) -> np.ndarray:
    return np.where(x < 1 / 3, x**2 - x / 2 + 17 / 16, -17.875 * x**2 + 17.854 * x - 2.9583)


line, whole, halves = js.bases.monomial(1), [(0, 2 / 3)], [(0, 1 / 3), (1 / 3, 2 / 3)]
gaussian, cubic = js.kernels.gaussian(), js.kernels.cubic()
cases = [
    ("Least squares on each piece, 15 runs each", halves, 15, js.linear.fit, (line,)),
    ("Gaussian kernel on each piece, 5 runs each", halves, 5, js.kriging.fit, (gaussian, line)),
    ("Gaussian kernel across the kink, 20 runs", whole, 20, js.kriging.fit, (gaussian, line)),
    ("Cubic kernel across the kink, 20 runs", whole, 20, js.kriging.fit, (cubic, line)),
    ("Gaussian kernel across the kink, 40 runs", whole, 40, js.kriging.fit, (gaussian, line)),
    ("Cubic kernel across the kink, 40 runs", whole, 40, js.kriging.fit, (cubic, line)),
]

figure, panels = plt.subplots(3, 2, figsize=(10, 9), sharex=True, sharey=True, layout="constrained")
for axes, (title, pieces, runs, fit, arguments) in zip(panels.flat, cases, strict=True):
    errors = []
    for piece in pieces:
        x, grid = np.linspace(*piece, runs), np.linspace(*piece, 400)
        mean = js.predict_mean(fit(x, piecewise(x), *arguments), grid)
        errors.append(mean - piecewise(grid))
        curves = axes.plot(grid, piecewise(grid), "C7--", grid, mean, "C0", x, piecewise(x), "k.")
    error = np.sqrt(np.mean(np.square(errors)))
    axes.set_title(f"{title}\nRMS error {error:.2g}")
    print(f"{title}: RMS error {error:.2g}")
panels[0, 0].legend(curves, ["truth", "model", "runs"])
figure.supxlabel("x")
figure.savefig("piecewise.png")
