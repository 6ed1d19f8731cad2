"""The mean wait in a queue, by stochastic kriging and by residual kriging."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)


def mean_wait(load: np.ndarray) -> np.ndarray:
    """One replicate a load: the mean wait of 2,000 customers of an M/M/1 queue, after Lindley."""
    wait, total = np.zeros_like(load), 0.0
    for _ in range(2000):
        wait = np.maximum(wait + rng.exponential(size=len(load)) - rng.exponential(1 / load), 0)
        total += wait
    return total / 2000


x, grid = np.repeat(np.linspace(0.2, 0.85, 14), 3), np.linspace(0.2, 0.85, 200)
y = mean_wait(x)
model = js.stochastic.fit(x, y, fit=js.kriging.fit)

extra = js.stochastic.allocate(model, 100, grid)
print("100 further replicates, by site:", extra)
more = np.repeat(np.asarray(model.x)[:, 0], extra)
x, y = np.r_[x, more], np.r_[y, mean_wait(more)]
model = js.stochastic.fit(x, y, fit=js.kriging.fit)
residual = js.kriging.fit(model.x, model.y, trend=js.bases.monomial(2), noise=None, residual=True)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
left.fill_between(grid, *js.predict(model, grid, noisy=True).interval(), alpha=0.2, label="95% of replicates")
left.plot(x, y, "k.", markersize=3, label="replicates")
left.plot(grid, grid / (1 - grid), "k--", label="steady state")
for name, each in (("stochastic kriging", model), ("residual kriging", residual)):
    mean = js.predict_mean(each, grid)
    left.plot(grid, mean, label=name)
    print(f"{name}: RMS error {np.sqrt(np.mean((mean - grid / (1 - grid)) ** 2)):.3f}")
left.set(xlabel="load", ylabel="mean wait")
left.legend()
intrinsic, extrinsic = js.stochastic.variances(model, grid)
right.semilogy(grid, intrinsic, label="intrinsic: of one replicate")
right.semilogy(grid, extrinsic, label="extrinsic: of the predicted mean")
right.set(xlabel="load", ylabel="variance")
right.legend()
figure.savefig("noisy_queue.png")
