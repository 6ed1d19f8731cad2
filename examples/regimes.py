"""Classification: which of three regimes a simulation ends in, with probabilities."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxsurr as js

jax.config.update("jax_enable_x64", True)

SQUARE = [(0, 1), (0, 1)]


def regime(x: np.ndarray) -> np.ndarray:
    speed, angle = np.asarray(x).T
    return np.where(
        angle > 0.85 - 0.5 * speed**2, "stalled", np.where(speed + 0.3 * angle > 0.7, "turbulent", "laminar")
    )


x, grid = (
    js.designs.latin_hypercube(SQUARE, 40, key=jax.random.key(0), maximin=True),
    js.designs.grid(SQUARE, 60),
)
model = js.classification.fit(x, regime(x))
print(model)
print(f"\nRight on {np.mean(js.classification.predict(model, grid) == regime(grid)):.0%} of a grid")

probabilities = js.classification.predict_proba(model, grid)
figure, panels = plt.subplots(1, 3, figsize=(12, 3.8), sharey=True, layout="constrained")
for axes, label, probability in zip(panels, model.classes, probabilities.T, strict=True):
    image = axes.tricontourf(*grid.T, probability, np.linspace(0, 1, 11), cmap="Blues")
    axes.scatter(*x.T, c=np.where(regime(x) == label, "C1", "w"), edgecolors="k")
    axes.set(title=f"P({label}), with its runs in orange", xlabel="speed")
panels[0].set_ylabel("angle")
figure.colorbar(image, ax=panels)
figure.savefig("regimes.png")
