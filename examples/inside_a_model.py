"""A surrogate inside a larger model, trained end to end with optax.

A valve's flow comes from a costly simulator. A controller must choose the opening that gives a wanted flow
at any pressure. It is a small network, trained through the surrogate and checked on the simulator.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsurr as js

jax.config.update("jax_enable_x64", True)


def flow(x: np.ndarray) -> np.ndarray:
    """The simulator, which JAX cannot see into. Its inputs are the opening and the pressure."""
    opening, pressure = np.asarray(x).T
    return np.sqrt(pressure) * opening**2 / np.sqrt(0.2 + opening**4)


def controller(weights: list[jax.Array], demands: jax.Array) -> jax.Array:
    """The simulator's inputs for rows of (wanted flow, pressure)."""
    hidden = jnp.tanh((demands - jnp.array([0.5, 2.0])) @ weights[0] + weights[1])
    return jnp.column_stack([jax.nn.sigmoid(hidden @ weights[2]), demands[:, 1]])


keys = jax.random.split(jax.random.key(0), 5)
x = js.designs.latin_hypercube([(0, 1), (1, 3)], 30, key=keys[0], maximin=True)
surrogate = js.kriging.fit(x, flow(x))
DEMANDS = [(0.2, 0.8), (1, 3)]
demands, optimizer = js.designs.random(DEMANDS, 100, key=keys[1]), optax.adam(0.02)


def loss(weights: list[jax.Array]) -> jax.Array:
    """The expected squared miss. Its variance term keeps the controller where the surrogate is sure."""
    prediction = js.predict(surrogate, controller(weights, demands))
    return jnp.mean((prediction.mean - demands[:, 0]) ** 2 + prediction.var)


@jax.jit
def step(weights: list[jax.Array], state: optax.OptState) -> tuple[list[jax.Array], optax.OptState]:
    updates, state = optimizer.update(jax.grad(loss)(weights), state)
    return optax.apply_updates(weights, updates), state


weights = [jax.random.normal(keys[2], (2, 16)), jax.random.normal(keys[3], (16,)), jnp.zeros(16)]
state = optimizer.init(weights)
for _ in range(1500):
    weights, state = step(weights, state)

unseen = js.designs.random(DEMANDS, 1000, key=keys[4])
miss = np.sqrt(np.mean((flow(controller(weights, unseen)) - unseen[:, 0]) ** 2))
print(f"On the simulator, the controller misses flows of 0.2 to 0.8 by {miss:.4f} (RMS)")
