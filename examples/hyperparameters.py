"""One draw from a Gaussian process, explained by five covariances (Rasmussen and Williams, 2006)."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)


def held(length: float, signal: float, noise: float) -> dict:
    """They write exp(−h²/2ℓ²) and standard deviations, so θ = √2·ℓ and the variances are squares."""
    return {"kernel": js.kernels.gaussian(np.sqrt(2) * length), "sigma2": signal**2, "noise": noise**2}


keys = jax.random.split(jax.random.key(3), 4)
x, grid = js.designs.random([(-7.5, 7.5)], 20, key=keys[0]), np.linspace(-7.5, 7.5, 301)
draw = js.draws.prior(js.kernels.gaussian(np.sqrt(2)), np.r_[x[:, 0], grid], key=keys[1])[0]
y, truth = draw[:20] + 0.1 * jax.random.normal(keys[2], (20,)), draw[20:]
cases = {
    "1. The true covariance, ℓ = 1": held(1, 1, 0.1),
    "2. Too short, ℓ = 0.3": held(0.3, 1.08, 0.00005),
    "3. Too long, ℓ = 3": held(3, 1.16, 0.89),
    "4. Gaussian, posterior mode": {"kernel": js.kernels.gaussian(), "noise": None},
    "5. Matérn 3/2, posterior mode": {"kernel": js.kernels.matern(1.5), "noise": None},
}

figure, panels = plt.subplots(2, 3, figsize=(13, 7), sharex=True, sharey=True, layout="constrained")
for axes, (title, options) in zip(panels.flat, cases.items(), strict=False):
    model = js.kriging.fit(x, y, trend=None, **options)
    prediction = js.predict(model, grid)
    axes.fill_between(grid, *prediction.interval(), alpha=0.25, label="95% interval")
    axes.plot(grid, prediction.mean, label="mean")
    axes.plot(grid, truth, "C7--", label="truth")
    axes.plot(x, y, "k+", label="runs")
    axes.set_title(title)
    error = np.sqrt(np.mean((prediction.mean - truth) ** 2))
    print(f"{title}: noise standard deviation {np.sqrt(model.noise):.2g}, RMS error {error:.3f}")
panels[0, 0].legend()
panels[1, 2].plot(grid, js.draws.posterior(model, grid, 5, key=keys[3]).T, linewidth=0.8)
panels[1, 2].plot(x, y, "k+")
panels[1, 2].set_title("Five posterior draws from case 5")
figure.supxlabel("x")
figure.savefig("hyperparameters.png")
