"""A small network's features, trained through the REML objective.

The response has a steep front that lies across the inputs, which no choice of lengths suits. The network
bends the inputs until one stationary kernel does.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsurr as js

jax.config.update("jax_enable_x64", True)


def simulator(x: jax.Array) -> jax.Array:
    return jnp.tanh(12 * (x[:, 0] + x[:, 1] - x[:, 2] - 0.2)) + 0.3 * x[:, 0]


def features(weights: list[jax.Array], x: jax.Array) -> jax.Array:
    return jnp.tanh(x @ weights[0] + weights[1]) @ weights[2]


keys, bounds = jax.random.split(jax.random.key(0), 4), [(-1, 1)] * 3
x, x_test = js.designs.latin_hypercube(bounds, 80, key=keys[0]), js.designs.random(bounds, 1000, key=keys[1])
y, truth = simulator(x), simulator(x_test)
kernel, optimizer = js.kernels.matern(2.5, theta=1.0), optax.adam(optax.cosine_decay_schedule(0.05, 1000))


def loss(weights: list[jax.Array]) -> jax.Array:
    # The network sets the lengths. The nugget keeps the objective smooth when features come close.
    return js.objectives.reml(kernel, features(weights, x), y, nugget=1e-5)


@jax.jit
def step(weights: list[jax.Array], state: optax.OptState) -> tuple[list[jax.Array], optax.OptState]:
    updates, state = optimizer.update(jax.grad(loss)(weights), state)
    return optax.apply_updates(weights, updates), state


weights = [jax.random.normal(keys[2], (3, 6)) / 2, jnp.zeros(6), jax.random.normal(keys[3], (6, 3))]
state = optimizer.init(weights)
for _ in range(1000):
    weights, state = step(weights, state)


def error(x: jax.Array, x_test: jax.Array) -> float:
    mean = js.predict_mean(js.kriging.fit(x, y, noise=None), x_test)
    return float(np.sqrt(np.mean((mean - truth) ** 2)) / truth.std())


plain, learned = error(x, x_test), error(features(weights, x), features(weights, x_test))
print(f"Error as a share of the response's spread: {plain:.1%} on the inputs, {learned:.1%} on the features")
