"""Fit a simulator from 60 runs, and measure the error on 1,000 runs that the fit has not seen."""

import jax
import numpy as np

import jaxsurr as js

js.setup()

# Piston mass (kg), area (m²), gas volume (m³), spring stiffness (N/m) and pressure (Pa).
BOUNDS = [(30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90_000, 110_000)]


def cycle_time(x: np.ndarray) -> np.ndarray:
    """The seconds that a piston takes for one cycle."""
    mass, area, volume, spring, pressure = np.asarray(x).T
    load, gas = (pressure * area + 19.62 * mass) / spring - volume / area, 0.84 * pressure * volume / spring
    stroke = (np.sqrt(load**2 + 4 * gas) - load) / 2
    return 2 * np.pi * np.sqrt(mass / spring / (1 + gas / stroke**2))


x = js.designs.latin_hypercube(BOUNDS, 60, key=jax.random.key(0), maximin=True)
model = js.fit(x, cycle_time(x))
print(model)

x_test = js.designs.random(BOUNDS, 1000, key=jax.random.key(1))
truth, prediction = cycle_time(x_test), js.predict(model, x_test)
lower, upper = prediction.interval(0.95)
error = np.sqrt(np.mean((prediction.mean - truth) ** 2)) / truth.std()
print(f"\nHeld-out error: {error:.2%} of the response's standard deviation")
print(f"The 95% intervals hold {np.mean((lower <= truth) & (truth <= upper)):.0%} of the held-out runs")
