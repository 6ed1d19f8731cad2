"""Lambe (2012, section 8.2): the adaptive method on Runge's function, whose runs gather at the ends."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)

TOL = 0.01


def runge(x: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(1 + 25 * x**2)


def fit(x: np.ndarray, y: np.ndarray) -> js.kriging.Kriging:
    # Eleven runs and eleven Legendre terms leave nothing from which to estimate θ and σ², so both are given.
    return js.kriging.fit(x, y, js.kernels.gaussian(0.35), js.bases.legendre(10, domain=(-1, 1)), sigma2=1.0)


def midpoints(x: np.ndarray) -> np.ndarray:
    ordered = np.sort(x[:, 0])
    return (ordered[1:] + ordered[:-1]) / 2


first, grid = np.linspace(-1, 1, 11), np.linspace(-1, 1, 801)
result = js.refine(runge, first, midpoints, TOL, fit=fit)
added = np.sort(result.x[result.round > 0, 0])
print(f"{result.stopped}; runs were added at {np.round(added, 3)}")

figure, (top, bottom) = plt.subplots(2, figsize=(8, 7), sharex=True, layout="constrained")
top.plot(grid, runge(grid), "k--", label="truth")
for name, model in (("first", fit(first, runge(first))), ("last", result.model)):
    top.plot(grid, js.predict_mean(model, grid), label=f"{name} model")
    bottom.semilogy(grid, js.criteria.mse(model, grid))
top.plot(first, runge(first), "C0o", label="first runs")
top.plot(added, runge(added), "C1s", label="added runs")
top.legend()
bottom.axhline(TOL, color="k", linestyle=":")
bottom.set(xlabel="x", ylabel="MSE, and TOL (dotted)", ylim=(1e-10, None))
figure.savefig("adaptive_runge.png")
